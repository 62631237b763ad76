//! What runs and drills keep on the user's servers: marking it, finding it and removing it.
//!
//! Each has one stream that is named by [`Kind::stream`] and carries [`DESCRIPTION`]. Its other
//! streams are named after that one, which is therefore created first and removed last.

use ackwise_api::{insist, streams_on};
use ackwise_dlq::{ApiError, Error};
use async_nats::jetstream::Context;
use async_nats::{Client, RequestErrorKind};
use futures_util::StreamExt;
use serde_json::json;
use tokio::task::JoinSet;

/// Tells such a stream from one of the user's with a similar name.
pub const DESCRIPTION: &str = "A test of Ackwise; `ackwise leftovers` removes it";

/// What makes streams for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A live run of a scenario.
    Run,
    /// A drill.
    Drill,
}

impl Kind {
    /// The name of its stream. `id` is a NUID.
    pub fn stream(self, id: &str) -> String {
        match self {
            Self::Run => format!("ACKWISE_RUN_{id}"),
            Self::Drill => format!("ACKWISE_DRILL_{id}"),
        }
    }

    /// The name of its consumer.
    pub fn consumer(self) -> &'static str {
        match self {
            Self::Run => "workers",
            Self::Drill => "drill",
        }
    }

    /// The kind and the id in a stream's name.
    fn of(stream: &str) -> Option<(Self, &str)> {
        let id = stream.rsplit('_').next().filter(|id| id.len() == nuid::TOTAL_LEN)?;
        let kind = [Self::Run, Self::Drill].into_iter().find(|kind| kind.stream(id) == stream)?;
        Some((kind, id))
    }
}

/// What one run or drill has on the user's servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    kind: Kind,
    /// Its id.
    pub run: String,
    /// Its streams.
    pub streams: Vec<String>,
    /// The bytes in them.
    pub bytes: u64,
    /// Whether the process that made them is still connected.
    pub running: bool,
}

impl Leftover {
    /// Lists those that have streams in this account. Changes nothing.
    pub async fn list(context: &Context) -> Result<Vec<Self>, Error> {
        let (all, mut found) = (streams_on(context, None).await?, Vec::new());
        for (kind, id) in all.iter().filter_map(|stream| Kind::of(stream)) {
            let own = kind.stream(id);
            let (mut streams, mut bytes, mut is_marked) = (Vec::new(), 0, false);
            for stream in streams_of(&own, kind.consumer()) {
                let info = match insist(context, &format!("STREAM.INFO.{stream}"), &json!({})).await
                {
                    Err(error) if error.is_not_found() => continue,
                    other => other?,
                };
                is_marked |= stream == own && info["config"]["description"] == DESCRIPTION;
                bytes += info["state"]["bytes"].as_u64().unwrap_or_default();
                streams.push(stream);
            }
            if is_marked {
                let answer = context.client().request(alive_subject(id), "".into()).await;
                let is_gone = answer.is_err_and(|it| it.kind() == RequestErrorKind::NoResponders);
                found.push(Self { kind, run: id.to_owned(), streams, bytes, running: !is_gone });
            }
        }
        Ok(found)
    }

    /// Removes its streams, and its readers of advisories.
    pub async fn remove(&self, context: &Context) -> Result<(), Error> {
        remove(context, &self.kind.stream(&self.run), self.kind.consumer()).await
    }
}

/// Advisories, dead letters, the idempotency guard's bucket and the stream itself.
fn streams_of(stream: &str, consumer: &str) -> [String; 4] {
    [
        ackwise_dlq::advisory_stream_name(stream, consumer),
        ackwise_dlq::stream_name(stream),
        format!("KV_{stream}"),
        stream.to_owned(),
    ]
}

/// Removes a stream, those that are named after it, and its consumer's readers of advisories.
pub async fn remove(context: &Context, stream: &str, consumer: &str) -> Result<(), Error> {
    let streams = streams_of(stream, consumer);
    let mut requests = Vec::new();
    for capture in ackwise_dlq::captures(context, stream, consumer).await? {
        if let Some(theirs) = capture.stream.filter(|stream| !streams.contains(stream)) {
            requests.push(format!("CONSUMER.DELETE.{theirs}.{}", capture.reader));
        }
    }
    requests.extend(streams.map(|stream| format!("STREAM.DELETE.{stream}")));
    for request in requests {
        match insist(context, &request, &json!({})).await {
            Err(error) if !error.is_not_found() => return Err(error.into()),
            _ => {}
        }
    }
    Ok(())
}

/// Tells [`Leftover::list`] that the run or drill goes on, for as long as the result is kept.
pub async fn answer_while_alive(client: Client, id: &str) -> Result<JoinSet<()>, ApiError> {
    let questions = client.subscribe(alive_subject(id)).await;
    let mut questions = questions.map_err(|cause| ApiError::no_answer("subscribing", cause))?;
    let mut task = JoinSet::new();
    task.spawn(async move {
        while let Some(question) = questions.next().await {
            if let Some(reply) = question.reply {
                // An unanswered question counts as a yes too.
                let _ = client.publish(reply, "".into()).await;
            }
        }
    });
    Ok(task)
}

fn alive_subject(id: &str) -> String {
    format!("ackwise.alive.{id}")
}
