//! Real payloads, with their subjects and headers.

use crate::scenario::Size;
use crate::scenario::units::plain;
use crate::scenario::validate::is_plain_subject;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Map, Value};

const MOST_MESSAGES: usize = 1_000_000;

/// A message from the user's file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SampleMessage {
    /// Its subject, if the file gives one.
    pub subject: Option<String>,
    /// Its headers, without the `Nats-*` ones, which would act again.
    pub headers: Vec<(String, String)>,
    /// Its body.
    pub payload: Bytes,
}

impl SampleMessage {
    /// All its bytes. No header has an empty name, so an empty part ends the headers.
    pub(super) fn parts(&self) -> impl Iterator<Item = &[u8]> {
        let headers = self.headers.iter().flat_map(|(name, value)| [name.as_str(), value]);
        let texts = [self.subject.as_deref().unwrap_or_default()].into_iter().chain(headers);
        texts.chain([""]).map(str::as_bytes).chain([&self.payload[..]])
    }
}

/// One message, typed by hand or as `nats stream get --json` prints it.
#[derive(Deserialize)]
struct Saved {
    subject: Option<String>,
    #[serde(default)]
    headers: Map<String, Value>,
    payload: Option<Value>,
    hdrs: Option<String>,
    data: Option<String>,
    seq: Option<u64>,
}

pub(super) fn from_lines(text: &str) -> Result<Vec<SampleMessage>, String> {
    let lines = text.split(['\r', '\n']).filter(|line| !line.trim().is_empty());
    collect(lines.map(|line| {
        Ok(SampleMessage { payload: line.to_owned().into(), ..SampleMessage::default() })
    }))
}

pub(super) fn from_json(text: &str) -> Result<Vec<SampleMessage>, String> {
    let convert = |saved: Result<Saved, serde_json::Error>| {
        saved.map_err(|error| error.to_string()).and_then(Saved::into_message)
    };
    if text.trim_start().starts_with('[') {
        let list: Vec<Saved> = serde_json::from_str(text).map_err(|error| error.to_string())?;
        collect(list.into_iter().map(Saved::into_message))
    } else {
        collect(serde_json::Deserializer::from_str(text).into_iter().map(convert))
    }
}

fn collect(
    messages: impl Iterator<Item = Result<SampleMessage, String>>,
) -> Result<Vec<SampleMessage>, String> {
    let checked = messages.enumerate().map(|(index, message)| {
        let message = message.map_err(|problem| format!("message {}: {problem}", index + 1))?;
        if index == MOST_MESSAGES {
            Err(format!("the limit is {MOST_MESSAGES} messages; they are reused in turn"))
        } else if message.payload.len() as u64 > Size::LARGEST_PAYLOAD.0 {
            Err(format!("message {} is past the limit of {}", index + 1, Size::LARGEST_PAYLOAD))
        } else {
            Ok(message)
        }
    });
    let all = checked.collect::<Result<Vec<_>, _>>()?;
    if all.is_empty() { Err("it holds no messages".into()) } else { Ok(all) }
}

impl Saved {
    fn into_message(self) -> Result<SampleMessage, String> {
        let decode = |key, text: String| {
            BASE64_STANDARD
                .decode(text)
                .map_err(|_| format!("`{key}` is not base64; put text in `payload`"))
        };
        let payload = match (self.payload, self.data) {
            (Some(Value::String(text)), None) => text.into_bytes(),
            (Some(json), None) => json.to_string().into_bytes(),
            (None, Some(data)) => decode("data", data)?,
            (None, None) if self.seq.is_some() => Vec::new(),
            _ => {
                return Err("give either `payload`, or `data` in base64; \
                            if each line is itself a payload, use { lines = \"FILE\" }"
                    .into());
            }
        };
        let mut headers = Vec::new();
        for (name, value) in &self.headers {
            let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            headers.extend(values.iter().map(|value| (name.clone(), plain(value))));
        }
        let block = decode("hdrs", self.hdrs.unwrap_or_default())?;
        let block = String::from_utf8_lossy(&block);
        let pairs = block.lines().skip(1).filter_map(|line| line.split_once(':'));
        headers.extend(pairs.map(|(name, value)| (name.to_owned(), value.trim().to_owned())));
        headers.retain(|(name, _)| !name.to_ascii_lowercase().starts_with("nats-"));

        let sendable = |(name, value): &(String, String)| {
            let visible = name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':');
            visible && !name.is_empty() && !value.contains(['\r', '\n'])
        };
        if let Some((name, _)) = headers.iter().find(|header| !sendable(header)) {
            return Err(format!("the header {name:?} has a character that NATS cannot send"));
        }
        if let Some(subject) = self.subject.as_deref().filter(|subject| !is_plain_subject(subject))
        {
            return Err(format!("{subject:?} is not a subject to publish on"));
        }
        Ok(SampleMessage { subject: self.subject, headers, payload: payload.into() })
    }
}
