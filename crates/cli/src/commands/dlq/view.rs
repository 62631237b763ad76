//! How entries are shown. All that they hold is untrusted text.

use crate::output::{printable_json, unless_gone};
use ackwise_dlq::Entry;
use ackwise_text::printable;
use jiff::Timestamp;
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{self, BufWriter, Stdout, Write};
use std::ops::ControlFlow;

/// An entry without its payload.
#[derive(Serialize)]
pub(super) struct Summary<'a> {
    id: u64,
    parked: Timestamp,
    stream: &'a str,
    consumer: &'a str,
    sequence: u64,
    subject: Option<&'a str>,
    published: Option<Timestamp>,
    reason: &'a str,
    via: &'a str,
    attempts: u64,
    key: Option<&'a str>,
    error: Option<&'a str>,
    payload_gone: bool,
    size: usize,
}

impl<'a> Summary<'a> {
    pub(super) fn of(entry: &'a Entry) -> Self {
        let letter = &entry.letter;
        Self {
            id: entry.id,
            parked: entry.parked,
            stream: &entry.stream,
            consumer: &letter.origin.consumer,
            sequence: letter.origin.sequence,
            subject: (!entry.payload_gone).then_some(&letter.subject),
            published: letter.origin.published,
            reason: letter.reason.as_str(),
            via: entry.via.as_str(),
            attempts: letter.attempts,
            key: letter.key.as_deref(),
            error: letter.error.as_deref(),
            payload_gone: entry.payload_gone,
            size: entry.size,
        }
    }
}

pub(super) fn headers(entry: &Entry) -> BTreeMap<&str, Vec<&str>> {
    let headers = entry.letter.headers.iter();
    headers
        .map(|(name, values)| (name.as_ref(), values.iter().map(|v| v.as_str()).collect()))
        .collect()
}

/// JSON on one line.
pub(super) fn json(value: &impl Serialize) -> io::Result<String> {
    Ok(printable_json(serde_json::to_string(value)?))
}

/// At most `width` characters of `text`, safe for a terminal.
pub(super) fn cell(text: &str, width: usize) -> String {
    let text = printable(text);
    match text.char_indices().nth(width - 1) {
        Some((end, _)) if text.chars().nth(width).is_some() => format!("{}…", &text[..end]),
        _ => text.into_owned(),
    }
}

/// Prints items as they come, as lines or as one JSON array, so that memory stays bounded.
pub(super) struct Listing {
    out: BufWriter<Stdout>,
    /// `None` for JSON.
    heading: Option<String>,
    pub(super) count: u64,
}

impl Listing {
    pub(super) fn new(is_json: bool, heading: &str) -> Self {
        let heading = (!is_json).then(|| heading.to_owned());
        Self { out: BufWriter::with_capacity(1 << 16, io::stdout()), heading, count: 0 }
    }

    /// Breaks when the reader, such as `head`, has gone.
    pub(super) fn add(
        &mut self,
        item: &impl Serialize,
        line: impl FnOnce() -> String,
    ) -> io::Result<ControlFlow<()>> {
        self.count += 1;
        unless_gone(match (&self.heading, self.count) {
            (None, 1) => write!(self.out, "[\n{}", json(item)?),
            (None, _) => write!(self.out, ",\n{}", json(item)?),
            (Some(heading), 1) => writeln!(self.out, "{heading}\n{}", line().trim_end()),
            (Some(_), _) => writeln!(self.out, "{}", line().trim_end()),
        })
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        let end = match (&self.heading, self.count) {
            (None, 0) => "[]\n",
            (None, _) => "\n]\n",
            (Some(_), _) => "",
        };
        unless_gone(self.out.write_all(end.as_bytes()).and_then(|()| self.out.flush())).map(drop)
    }
}
