//! JetStream requests, with their replies kept as the server sent them.

use crate::Error;
use ackwise_snapshot::Saved;
use async_nats::jetstream::Context;
use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) async fn request(context: &Context, subject: &str, body: Value) -> Result<Value, Error> {
    let reply = context.request(subject.to_owned(), &body).await;
    let mut reply: Value = reply.map_err(|cause| Error::request(subject, cause))?;
    if let Some(refusal) = reply["error"]["description"].as_str() {
        return Err(Error::request(subject, refusal));
    }
    stamp(&mut reply);
    Ok(reply)
}

pub(crate) async fn stream_info(context: &Context, stream: &str) -> Result<Value, Error> {
    request(context, &format!("STREAM.INFO.{stream}"), json!({})).await
}

pub(crate) async fn consumer_info(
    context: &Context,
    stream: &str,
    consumer: &str,
) -> Result<Value, Error> {
    request(context, &format!("CONSUMER.INFO.{stream}.{consumer}"), json!({})).await
}

/// Every page of a list: the items under `key`, and the names of those that did not answer.
pub(crate) async fn list(
    context: &Context,
    subject: &str,
    mut body: Value,
    key: &str,
) -> Result<(Vec<Value>, Vec<String>), Error> {
    let (mut items, mut missing) = (Vec::new(), Vec::new());
    loop {
        let offset = items.len() + missing.len();
        body["offset"] = offset.into();
        let mut page = request(context, subject, body.clone()).await?;
        let mut take = |key| page.get_mut(key).and_then(Value::as_array_mut).map(std::mem::take);
        items.extend(take(key).into_iter().flatten().map(|mut item| {
            stamp(&mut item);
            item
        }));
        let names = take("missing").into_iter().flatten();
        missing.extend(names.filter_map(|name| name.as_str().map(str::to_owned)));
        let seen = items.len() + missing.len();
        if seen == offset || page["total"].as_u64() <= Some(seen as u64) {
            return Ok((items, missing));
        }
    }
}

pub(crate) fn read(replies: &Value) -> Result<Saved, Error> {
    Saved::from_reply(replies, Timestamp::now())
        .map_err(|cause| Error::request("reading the server's reply", cause))
}

/// Servers before 2.10 do not date their replies.
fn stamp(reply: &mut Value) {
    if let Some(fields) = reply.as_object_mut() {
        fields.entry("ts").or_insert_with(|| json!(Timestamp::now()));
    }
}
