//! JetStream's API as plain JSON, so that what is read back is what the server said.

use super::error::{Doing, Error};
use async_nats::jetstream::Context;
use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long a cluster gets to elect its leaders.
const ELECTION: Duration = Duration::from_secs(30);
const STREAM_NOT_FOUND: u64 = 10059;
const CONSUMER_NOT_FOUND: u64 = 10014;
const MESSAGE_NOT_FOUND: u64 = 10037;
const UNAVAILABLE: u64 = 10008;

#[derive(Debug, thiserror::Error)]
pub(super) enum ApiError {
    #[error("{description} (error {code})")]
    Refused { code: u64, description: String },
    #[error("{0}")]
    NoAnswer(#[from] async_nats::jetstream::context::RequestError),
}

impl ApiError {
    pub(super) fn is_not_found(&self) -> bool {
        matches!(
            self,
            Self::Refused { code: STREAM_NOT_FOUND | CONSUMER_NOT_FOUND | MESSAGE_NOT_FOUND, .. }
        )
    }
}

/// Asks once.
pub(super) async fn ask(context: &Context, subject: &str, body: &Value) -> Result<Value, ApiError> {
    let reply: Value = context.request(subject.to_owned(), body).await?;
    let Some(error) = reply.get("error") else { return Ok(reply) };
    Err(ApiError::Refused {
        code: error["err_code"].as_u64().unwrap_or_default(),
        description: ackwise_text::printable(error["description"].as_str().unwrap_or_default())
            .into(),
    })
}

/// Asks until there is a leader to answer. Every request here is safe to repeat.
pub(super) async fn call(
    context: &Context,
    subject: &str,
    body: &Value,
) -> Result<Value, ApiError> {
    let started = Instant::now();
    loop {
        match ask(context, subject, body).await {
            Err(ApiError::NoAnswer(_) | ApiError::Refused { code: UNAVAILABLE, .. })
                if started.elapsed() < ELECTION => {}
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Deletes a stream or a consumer, unless it is gone already.
pub(super) async fn delete(context: &Context, subject: &str) -> Result<(), Error> {
    match call(context, subject, &json!({})).await {
        Err(error) if error.is_not_found() => Ok(()),
        other => other.map(drop).doing("remove the run's streams"),
    }
}

/// Every name that a paged request lists under `key`.
pub(super) async fn names(
    context: &Context,
    subject: &str,
    mut body: Value,
    key: &str,
) -> Result<Vec<String>, Error> {
    let mut names = Vec::new();
    loop {
        body["offset"] = names.len().into();
        let reply = ask(context, subject, &body).await.doing("list the server's streams")?;
        let page = reply[key].as_array().map_or(&[][..], Vec::as_slice);
        names.extend(page.iter().filter_map(Value::as_str).map(str::to_owned));
        if page.is_empty() || names.len() as u64 >= reply["total"].as_u64().unwrap_or_default() {
            return Ok(names);
        }
    }
}

/// The streams that store anything on `subject`, which may have wildcards.
pub(super) async fn streams_on(context: &Context, subject: &str) -> Result<Vec<String>, Error> {
    names(context, "STREAM.NAMES", json!({ "subject": subject }), "streams").await
}

/// Returns once the server has dealt with all that came before on this connection: nobody listens on a new
/// inbox, and it says so in turn.
pub(super) async fn round_trip(client: &async_nats::Client) {
    let _ =
        tokio::time::timeout(Duration::from_secs(5), client.request(client.new_inbox(), "".into()))
            .await;
}
