//! What runs keep on a server: finding it, and removing it.

use super::error::{Doing, Error};
use super::names::{Names, STREAM_PREFIX};
use ackwise_api as api;
use async_nats::RequestErrorKind;
use async_nats::jetstream::Context;
use futures_util::StreamExt;
use serde_json::json;
use std::collections::BTreeSet;
use tokio_util::task::AbortOnDropHandle;

pub(super) const DESCRIPTION: &str = "A load test of Ackwise; `ackwise leftovers` removes it";
const ID_LENGTH: usize = 22;

/// What one run has on the user's servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Leftover {
    /// The run's id.
    pub run: String,
    /// Its streams.
    pub streams: Vec<String>,
    /// The bytes in them.
    pub bytes: u64,
    /// Whether the process that made them is still connected.
    pub running: bool,
}

impl Leftover {
    /// Lists the runs that have streams in this account. Changes nothing.
    pub async fn list(context: &Context) -> Result<Vec<Self>, Error> {
        let all = api::streams_on(context, None).await.doing("list the server's streams")?;
        let ids: BTreeSet<&str> =
            all.iter().filter_map(|name| name.strip_prefix(STREAM_PREFIX)).collect();
        let mut found = Vec::new();
        for id in ids.into_iter().filter(|id| id.len() == ID_LENGTH) {
            let names = Names::unique(id.to_owned());
            let mut leftover =
                Self { run: id.to_owned(), streams: Vec::new(), bytes: 0, running: false };
            let mut is_ours = false;
            for stream in streams_of(&names).into_iter().filter(|stream| all.contains(stream)) {
                let info = match api::insist(context, &format!("STREAM.INFO.{stream}"), &json!({}))
                    .await
                {
                    Err(error) if error.is_not_found() => continue,
                    other => other.doing("read a stream")?,
                };
                is_ours |= stream == names.stream && info["config"]["description"] == DESCRIPTION;
                leftover.bytes += info["state"]["bytes"].as_u64().unwrap_or_default();
                leftover.streams.push(stream);
            }
            let answer = context.client().request(names.alive_subject(), "".into()).await;
            leftover.running =
                !answer.is_err_and(|error| error.kind() == RequestErrorKind::NoResponders);
            found.extend(is_ours.then_some(leftover));
        }
        Ok(found)
    }

    /// Removes its streams, and its readers of advisories.
    pub async fn remove(&self, context: &Context) -> Result<(), Error> {
        remove(context, &Names::unique(self.run.clone())).await
    }
}

/// The run's own stream comes last, since it is what marks the others as a run's.
fn streams_of(names: &Names) -> [String; 3] {
    let Names { stream, consumer, .. } = names;
    [
        ackwise_dlq::advisory_stream_name(stream, consumer),
        ackwise_dlq::stream_name(stream),
        stream.clone(),
    ]
}

pub(super) async fn remove(context: &Context, names: &Names) -> Result<(), Error> {
    let streams = streams_of(names);
    let captures = ackwise_dlq::captures(context, &names.stream, &names.consumer).await;
    for capture in captures.doing("remove the run's streams")? {
        if let Some(theirs) = capture.stream.filter(|stream| !streams.contains(stream)) {
            delete(context, &format!("CONSUMER.DELETE.{theirs}.{}", capture.reader)).await?;
        }
    }
    for stream in streams {
        delete(context, &format!("STREAM.DELETE.{stream}")).await?;
    }
    Ok(())
}

/// Deletes a stream or a consumer, unless it is gone already.
async fn delete(context: &Context, request: &str) -> Result<(), Error> {
    match api::insist(context, request, &json!({})).await {
        Err(error) if error.is_not_found() => Ok(()),
        other => other.map(drop).doing("remove the run's streams"),
    }
}

/// Tells [`Leftover::list`] that the run goes on, for as long as the handle is kept.
pub(super) async fn answer_while_alive(
    context: &Context,
    names: &Names,
) -> Result<AbortOnDropHandle<()>, Error> {
    let client = context.client();
    let mut questions = client.subscribe(names.alive_subject()).await.doing("subscribe")?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(question) = questions.next().await {
            if let Some(reply) = question.reply {
                // An unanswered question counts as a yes too.
                let _ = client.publish(reply, "".into()).await;
            }
        }
    })))
}

/// The user's streams that would store advisories or API events of a run with these names.
pub(super) async fn capturing_streams(
    context: &Context,
    names: &Names,
) -> Result<Vec<String>, Error> {
    let Names { stream, consumer, .. } = names;
    let of_consumer = ["MAX_DELIVERIES", "MSG_TERMINATED", "MSG_NAKED", "CREATED", "DELETED"];
    let subjects = of_consumer.map(|kind| format!("CONSUMER.{kind}.{stream}.{consumer}"));
    let mut found = BTreeSet::new();
    for subject in subjects.into_iter().chain([format!("STREAM.CREATED.{stream}"), "API".into()]) {
        let streams =
            api::streams_on(context, Some(&format!("$JS.EVENT.ADVISORY.{subject}"))).await;
        found.extend(streams.doing("list the server's streams")?);
    }
    Ok(found.into_iter().collect())
}
