//! The text that `nats consumer info` and `nats stream info` print, from any version of the CLI.

use crate::fields::{Fields, wrong};
use crate::{Consumer, Error, Saved, Setting, Stream, duration};
use bytesize::ByteSize;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::time::Duration;

/// No real list is near this; it bounds what a `(N total)` can make us build.
const MOST_BACKOFF_STEPS: usize = 10_000;

/// The rows under one title, by their label in lower case.
#[derive(Default)]
struct Block<'a> {
    stream: Option<&'a str>,
    consumer: Option<&'a str>,
    rows: HashMap<String, Row<'a>>,
}

#[derive(Clone, Copy)]
struct Row<'a> {
    line: usize,
    value: &'a str,
}

/// Labels that appear once for a consumer or a stream, so a repeat starts the next paste.
const ONCE: [&str; 8] = [
    "pull mode",
    "ack wait",
    "last delivered message",
    "outstanding acks",
    "redelivered messages",
    "unprocessed messages",
    "waiting pulls",
    "messages",
];

pub(super) fn collect(text: &str, saved: &mut Saved) -> Result<(), Error> {
    let (mut block, mut section) = (Block::default(), String::new());
    for (index, line) in text.lines().enumerate() {
        // Mail and Markdown quote with `>`.
        let line = line.trim_start_matches(['>', ' ', '\t']).trim_end();
        if let Some(next) = Block::titled(line) {
            std::mem::replace(&mut block, next).finish(saved)?;
            section.clear();
            continue;
        }
        let Some((label, value)) = line.split_once(':') else { continue };
        let (mut label, value) = (label.trim().to_lowercase(), value.trim());
        if value.is_empty() && label != "leader" {
            section = label;
            continue;
        }
        // These sections reuse labels, and the user chooses those of the metadata.
        if section == "metadata"
            || section.ends_with(" information")
            || section.ends_with(" target")
        {
            label = format!("{section}/{label}");
        }
        if ONCE.contains(&label.as_str()) && block.rows.contains_key(&label) {
            std::mem::take(&mut block).finish(saved)?;
        }
        block.rows.entry(label).or_insert(Row { line: index + 1, value });
    }
    block.finish(saved)
}

impl<'a> Block<'a> {
    /// Reads `Information for Consumer STREAM > NAME created ...` and its kin.
    fn titled(line: &'a str) -> Option<Self> {
        let is = |word: &str, expected: &str| word.eq_ignore_ascii_case(expected);
        let words: Vec<_> = line.split_whitespace().take(6).collect();
        let [first, second, kind, stream, rest @ ..] = words.as_slice() else { return None };
        if !(is(first, "information") || is(first, "state")) || !is(second, "for") {
            return None;
        }
        match rest {
            [">", name] if is(kind, "consumer") => {
                Some(Self { stream: Some(stream), consumer: Some(name), ..Self::default() })
            }
            _ => is(kind, "stream").then(|| Self { stream: Some(stream), ..Self::default() }),
        }
    }

    fn finish(self, saved: &mut Saved) -> Result<(), Error> {
        if self.has_any(&ONCE[..7]) || self.has_any(&["ack policy", "max ack pending"]) {
            saved.consumers.push(self.consumer()?);
        }
        if self.has_any(&["retention", "last sequence", "lastseq"]) {
            saved.streams.push(self.stream()?);
        }
        Ok(())
    }

    fn has_any(&self, labels: &[&str]) -> bool {
        labels.iter().any(|label| self.rows.contains_key(*label))
    }

    /// The first row with one of these labels, which `|` separates.
    fn row(&self, labels: &str) -> Option<Row<'a>> {
        labels.split('|').find_map(|label| self.rows.get(label).copied())
    }

    fn text(&self, labels: &str) -> Option<&'a str> {
        self.row(labels).map(|row| row.value)
    }

    fn list(&self, labels: &str) -> Option<Vec<&'a str>> {
        self.text(labels).map(|text| text.split(", ").collect())
    }

    /// The word after `marker` in a row, read by `parse`. An empty marker takes the first word.
    fn read<T>(
        &self,
        labels: &str,
        marker: &str,
        parse: fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        let Some(row) = self.row(labels) else { return Ok(None) };
        let value = row.value.to_lowercase();
        let Some((_, rest)) = value.split_once(marker) else { return Ok(None) };
        let mut words = rest.split_whitespace();
        let word = words.next().unwrap_or_default();
        // `18 240` must not be read as 18.
        let is_split =
            words.next().is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit()));
        match word {
            "unlimited" | "never" => Ok(None),
            _ => parse(word).filter(|_| !is_split).map(Some).ok_or_else(|| row.unreadable()),
        }
    }

    fn number(&self, labels: &str, marker: &str) -> Result<Option<i64>, Error> {
        self.read(labels, marker, |word| word.replace(',', "").parse().ok())
    }

    fn duration(&self, labels: &str, marker: &str) -> Result<Option<Duration>, Error> {
        self.read(labels, marker, |word| duration::parse(word).ok())
    }

    fn bytes(&self, labels: &str) -> Result<Option<u64>, Error> {
        let Some(row) = self.row(labels).filter(|row| row.value.contains(' ')) else {
            return Ok(None);
        };
        row.value.parse().map(|ByteSize(size)| Some(size)).map_err(|_| row.unreadable())
    }

    fn consumer(&self) -> Result<Consumer, Error> {
        const DELIVERED: &str = "last delivered message";
        const FLOOR: &str = "acknowledgment floor|acknowledgement floor";
        let sequences = |labels| -> Result<Value, Error> {
            Ok(json!({
                "consumer_seq": self.number(labels, "consumer sequence:")?,
                "stream_seq": self.number(labels, "stream sequence:")?,
            }))
        };
        let (backoff, abridged) = self.backoff()?;
        // The CLI rounds the deadline, down to `0s` for a nanosecond, but not the backoff steps.
        let ack_wait = match self.text("ack wait") {
            Some("never") => Some(Duration::from_nanos(i64::MAX as u64)),
            _ => self.duration("ack wait", "")?.map(|wait| wait.max(Duration::from_nanos(1))),
        };
        let ack_wait = backoff.first().copied().or(ack_wait);
        let window =
            self.number("max ack pending", "")?.or(self.number("outstanding acks", "maximum")?);
        let metadata = self.rows.iter().filter_map(|(label, row)| {
            Some((label.strip_prefix("metadata/")?.to_owned(), json!(row.value)))
        });
        let info = json!({
            "stream_name": self.stream,
            "name": self.consumer.or(self.text("durable name|name")),
            "config": {
                "ack_policy": self.text("ack policy"),
                "ack_wait": ack_wait.map(duration::format),
                "backoff": backoff.iter().copied().map(duration::format).collect::<Vec<_>>(),
                "max_deliver": self.number("maximum deliveries", "")?,
                "max_ack_pending": window.unwrap_or(-1),
                "max_waiting": self.number("max waiting pulls", "")?.or(self.number("waiting pulls", "maximum")?),
                "filter_subjects": self.list("filter subject|filter subjects"),
                "deliver_subject": self.text("delivery subject").or(self.text("active interest").map(|_| "(not shown)")),
                "metadata": Value::Object(metadata.collect()),
            },
            "delivered": sequences(DELIVERED)?,
            "ack_floor": sequences(FLOOR)?,
            "num_pending": self.number("unprocessed messages", "")?,
            "num_ack_pending": self.number("outstanding acks", "")?,
            "num_redelivered": self.number("redelivered messages", "")?,
            "num_waiting": self.number("waiting pulls", "")?,
            "push_bound": self.text("active interest").is_some_and(|text| text.starts_with("Active")),
            "cluster": self.text("cluster information/leader").map(|leader| json!({ "name": "", "leader": leader })),
        });
        let mut consumer = Consumer::read(Fields::of(&info), None)?;
        consumer.since_last_delivery = self.duration(DELIVERED, "last delivery:")?;
        consumer.since_last_ack = self.duration(FLOOR, "last ack:")?;
        consumer.server_version = self.text("host version").and_then(|text| text.parse().ok());
        let pause = self
            .text("paused until|paused until deadline")
            .filter(|text| text.contains("remaining"));
        if pause.is_some() {
            consumer.paused_for = self.duration("paused until|paused until deadline", "(")?;
        }

        // The CLI leaves out a row for "unlimited". That shows only between two rows that are there.
        let above = self.has_any(&["ack policy", "ack wait", "replay policy"]);
        let below =
            self.has_any(&["max ack pending", "max waiting pulls", "flow control", DELIVERED]);
        let shown = |setting| match setting {
            Setting::AckWait => ack_wait.is_some() || self.has_any(&["ack policy"]) && below,
            Setting::Backoff => !abridged && (above && below || !backoff.is_empty()),
            Setting::MaxDeliver => above && below || self.has_any(&["maximum deliveries"]),
            Setting::MaxAckPending => {
                above && below || window.is_some() || self.has_any(&["outstanding acks"])
            }
        };
        if let Some(config) = &mut consumer.config {
            config.unknown = Setting::ALL.into_iter().filter(|setting| !shown(*setting)).collect();
        }
        Ok(consumer)
    }

    /// The steps, and whether the middle ones were left out. Those are filled with their neighbour.
    fn backoff(&self) -> Result<(Vec<Duration>, bool), Error> {
        let Some(row) = self.row("backoff") else { return Ok((Vec::new(), false)) };
        let steps = |text: &str| -> Result<Vec<_>, Error> {
            let words = text.split([',', ' ']).filter(|word| !word.is_empty());
            words.map(|word| duration::parse(word).map_err(|_| row.unreadable())).collect()
        };
        let Some((head, rest)) = row.value.split_once("...") else {
            return Ok((steps(row.value)?, false));
        };
        let (tail, _) = rest.split_once('(').unwrap_or((rest, ""));
        let (mut all, tail) = (steps(head)?, steps(tail)?);
        let total = self.number("backoff", "(")?.and_then(|total| usize::try_from(total).ok());
        let before_tail =
            total.unwrap_or_default().min(MOST_BACKOFF_STEPS).saturating_sub(tail.len());
        all.resize(
            before_tail.max(all.len()),
            all.last().copied().ok_or_else(|| row.unreadable())?,
        );
        all.extend(tail);
        Ok((all, true))
    }

    fn stream(&self) -> Result<Stream, Error> {
        let mut info = json!({
            "name": self.stream,
            "state": {
                "messages": self.number("messages", "")?,
                "bytes": self.bytes("bytes")?,
                "first_seq": self.number("first sequence|firstseq", "")?,
                "last_seq": self.number("last sequence|lastseq", "")?,
                "num_deleted": self.number("deleted messages", "")?,
                "num_subjects": self.number("number of subjects", "")?,
                "consumer_count": self.number("active consumers", "")?,
            },
        });
        if self.has_any(&["retention"]) {
            // Old versions write `File - WorkQueue`.
            let retention = self.text("retention").unwrap_or_default();
            let (storage, retention) = retention.split_once(" - ").unwrap_or(("", retention));
            info["config"] = json!({
                "subjects": self.list("subjects"),
                "retention": retention,
                "storage": self.text("storage").unwrap_or(storage),
                "discard": self.text("discard policy"),
                "num_replicas": self.number("replicas", "")?,
                "max_age": self.duration("maximum age", "")?.map(duration::format),
                "max_msgs": self.number("maximum messages", "")?,
                "max_bytes": self.bytes("maximum bytes")?,
            });
        }
        Stream::read(Fields::of(&info))
    }
}

impl Row<'_> {
    fn unreadable(self) -> Error {
        wrong(
            &format!("line {}", self.line),
            format!("{:?} is not a value as the nats CLI prints it", self.value),
        )
    }
}
