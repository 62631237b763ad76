//! Everything that some saved output holds.

use crate::{Consumer, Error, Stream, forms, text};
use ackwise_delivery::ConsumerSettings;
use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::Path;

/// Room for the `/jsz` of some fifty thousand consumers.
const LIMIT_MIB: u64 = 128;

/// The consumers and streams in some output, in its order. One that appears twice is two snapshots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Saved {
    /// Every view of a consumer.
    pub consumers: Vec<Consumer>,
    /// Every view of a stream.
    pub streams: Vec<Stream>,
}

impl Saved {
    /// Reads a file in any of the forms.
    pub fn read_file(path: &Path) -> Result<Self, Error> {
        Self::parse(&text::read_file(path, LIMIT_MIB)?)
    }

    /// Reads any of the forms, from standard input for example.
    pub fn read(source: impl Read) -> Result<Self, Error> {
        Self::parse(&text::read(source, LIMIT_MIB)?)
    }

    /// Reads text in any of the forms. It must hold at least one consumer or stream.
    pub fn parse(text: &str) -> Result<Self, Error> {
        forms::read(text)
    }

    /// Reads the server's reply to an info or list request. `now` stands in for the time that
    /// servers before 2.10 leave out.
    pub fn from_reply(reply: &Value, now: Timestamp) -> Result<Self, Error> {
        forms::read_value(reply, now)
    }

    /// Adds what another file holds.
    pub fn append(&mut self, mut other: Self) {
        self.consumers.append(&mut other.consumers);
        self.streams.append(&mut other.streams);
    }

    /// The last view of the only consumer, or of the one called `name` or `STREAM/name`.
    pub fn consumer(&self, name: Option<&str>) -> Result<&Consumer, Error> {
        let path = |consumer: &Consumer| {
            let parts = [&consumer.stream, &consumer.name].into_iter().flatten();
            parts.map(String::as_str).collect::<Vec<_>>().join("/")
        };
        let is_named = |consumer: &&Consumer| {
            name.is_none_or(|name| consumer.name.as_deref() == Some(name) || path(consumer) == name)
        };
        let named: Vec<_> = self.consumers.iter().filter(is_named).collect();
        let distinct: BTreeSet<_> = named.iter().map(|one| (&one.account, path(one))).collect();
        let problem = match (named.last(), name) {
            (Some(last), _) if distinct.len() == 1 => return Ok(last),
            _ if self.consumers.is_empty() => return Err(Error::NoConsumer),
            (None, Some(name)) => format!("holds no consumer called {name:?}"),
            _ => "holds several consumers, so name one".into(),
        };
        let all: BTreeSet<_> = self.consumers.iter().map(path).collect();
        let mut found: Vec<_> = all.iter().take(10).map(|path| format!("{path:?}")).collect();
        found.extend((all.len() > 10).then(|| format!("and {} more", all.len() - 10)));
        Err(Error::WhichConsumer { problem, found })
    }

    /// The retry settings of the only consumer, or of the one called `name` or `STREAM/name`.
    pub fn settings(&self, name: Option<&str>) -> Result<ConsumerSettings, Error> {
        self.consumer(name)?.settings()
    }
}
