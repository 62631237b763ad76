//! Looks at streams and consumers: the server's own replies, each with its time.

use crate::Error;
use ackwise_api::{Error as ApiError, Listing, ask};
use ackwise_snapshot::Saved;
use async_nats::jetstream::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) async fn stream_info(context: &Context, stream: &str) -> Result<Value, ApiError> {
    ask(context, &format!("STREAM.INFO.{stream}"), &json!({})).await.map(dated)
}

pub(crate) async fn consumer_info(
    context: &Context,
    stream: &str,
    consumer: &str,
) -> Result<Value, ApiError> {
    ask(context, &format!("CONSUMER.INFO.{stream}.{consumer}"), &json!({})).await.map(dated)
}

pub(crate) async fn list(
    context: &Context,
    request: &str,
    body: Value,
    key: &str,
) -> Result<Listing, ApiError> {
    let Listing { items, missing } = ackwise_api::list(context, request, body, key).await?;
    Ok(Listing { items: items.into_iter().map(dated).collect(), missing })
}

pub(crate) fn read(replies: &Value) -> Result<Saved, Error> {
    Saved::from_reply(replies, Timestamp::now())
        .map_err(|cause| Error::failed("reading the server's reply", cause))
}

/// Servers before 2.10 do not date their replies.
fn dated(mut reply: Value) -> Value {
    if let Some(fields) = reply.as_object_mut() {
        fields.entry("ts").or_insert_with(|| json!(Timestamp::now()));
    }
    reply
}
