//! JSON: info objects, bare configurations, list replies and `/jsz`.

use super::nack;
use crate::fields::Fields;
use crate::{Consumer, Error, Saved, Stream};
use jiff::Timestamp;
use serde_json::Value;

/// Where `/jsz`, list replies, system requests and `kubectl` keep further objects.
const CONTAINERS: [&str; 7] = [
    "account_details",
    "stream_detail",
    "consumer_detail",
    "streams",
    "consumers",
    "data",
    "items",
];

/// What the enclosing objects say.
#[derive(Clone, Default)]
pub(super) struct Outer {
    pub(super) account: Option<String>,
    pub(super) now: Option<Timestamp>,
}

/// Separates JSON documents from the lines around them, which keep their line numbers.
pub(super) fn split(text: &str) -> Result<(Vec<Value>, String), Error> {
    let (mut documents, mut prose, mut rest) = (Vec::new(), String::new(), text);
    while !rest.is_empty() {
        let mut end = rest.find('\n').map_or(rest.len(), |at| at + 1);
        let line = rest.trim_start_matches([' ', '\t']);
        // A prompt such as `[root@host ~]$` opens with a bracket too.
        let opens = |bracket: char, next: char| {
            line.strip_prefix(bracket).is_some_and(|rest| rest.trim_start().starts_with(next))
        };
        if line.starts_with('{') || opens('[', '{') {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            documents.extend(values.next().transpose().map_err(|error| damaged(&error, &prose))?);
            end = values.byte_offset();
            prose.extend(rest[..end].matches('\n'));
        } else {
            prose.push_str(&rest[..end]);
        }
        rest = &rest[end..];
    }
    Ok((documents, prose))
}

fn damaged(error: &serde_json::Error, before: &str) -> Error {
    let line = before.matches('\n').count() + error.line();
    let words = error.to_string();
    let cause = words.split(" at line ").next().unwrap_or_default();
    let cause = if error.is_eof() { "it is cut off" } else { cause };
    Error::Syntax(format!("line {line}: the JSON cannot be read: {cause}"))
}

/// Whether this is `/jsz` or a list reply, whatever it lists.
pub(super) fn is_listing(document: &Value) -> bool {
    Fields::of(document).has_any(&["server_id", "account_details", "streams", "consumers"])
}

pub(super) fn collect(value: &Value, outer: &Outer, saved: &mut Saved) -> Result<(), Error> {
    if let Some(list) = value.as_array() {
        return list.iter().try_for_each(|value| collect(value, outer, saved));
    }
    let fields = Fields::of(value);
    fields.check_reply()?;
    if fields.has("kind") && fields.has("spec") {
        return nack::collect(fields, saved);
    }
    let mut outer = outer.clone();
    outer.now = fields.time("now").or(outer.now);
    if fields.has("stream_detail") {
        outer.account = fields.text("name");
    }
    let config = fields.object_or_self("config");
    if fields.has_any(&Consumer::COUNTER_KEYS) || config.has_any(&Consumer::CONFIG_KEYS) {
        let consumer = Consumer::read(fields, outer.now)?;
        saved.consumers.push(Consumer { account: outer.account, ..consumer });
        return Ok(());
    }
    if config.has_any(&Stream::CONFIG_KEYS) || fields.object_or_self("state").has("last_seq") {
        let stream = Stream::read(fields)?;
        saved.streams.push(Stream {
            account: outer.account.clone(),
            at: stream.at.or(outer.now),
            ..stream
        });
    }
    let mut inner = CONTAINERS.iter().filter_map(|key| fields.get(key));
    inner.try_for_each(|value| collect(value, &outer, saved))
}
