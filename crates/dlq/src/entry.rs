//! A dead letter, as it is handed in and as it is read back.

use async_nats::{HeaderMap, Subject};
use bytes::Bytes;
use jiff::Timestamp;
use std::fmt;

/// A message to park, with the story of its failure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Letter {
    /// The original subject.
    pub subject: Subject,
    /// The original headers, `Nats-*` included.
    pub headers: HeaderMap,
    /// The original payload.
    pub payload: Bytes,
    /// Where in the source stream it failed.
    pub origin: Origin,
    /// How often it was delivered.
    pub attempts: u64,
    /// Why it was given up.
    pub reason: Reason,
    /// The last error. Its first 2 KiB are kept.
    pub error: Option<String>,
    /// The business key. Its first 2 KiB are kept.
    pub key: Option<String>,
}

impl Letter {
    /// A letter with one attempt and no headers, error or key.
    pub fn new(
        subject: impl Into<Subject>,
        payload: impl Into<Bytes>,
        origin: Origin,
        reason: Reason,
    ) -> Self {
        Self {
            subject: subject.into(),
            headers: HeaderMap::new(),
            payload: payload.into(),
            origin,
            attempts: 1,
            reason,
            error: None,
            key: None,
        }
    }
}

/// A message's place in the source stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The consumer that gave it up.
    pub consumer: String,
    /// Its stream sequence.
    pub sequence: u64,
    /// When the server stored it, to the nanosecond, as in the ack subject. This tells it from a
    /// message with the same sequence in a stream that was deleted and created again.
    pub published: Option<Timestamp>,
}

/// Why a message was parked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    /// The handler failed on the last attempt of the worker's budget.
    Exhausted,
    /// The handler said that it can never succeed.
    Permanent,
    /// It came back so often with no verdict that it is taken to crash workers.
    CrashLimit,
    /// A shutdown cut its last attempt short.
    Interrupted,
    /// The worker's client cannot receive it.
    Undeliverable,
    /// The server used up the consumer's MaxDeliver.
    MaxDeliveries,
    /// A worker sent Term.
    Terminated,
    /// The server deleted it, by a limit or on request, while it awaited an ack.
    Deleted,
    /// It was found in a work queue after its consumer had moved past it.
    Stranded,
    /// A reason of the caller's own.
    Other(String),
}

impl Reason {
    pub(crate) const KNOWN: [Self; 9] = [
        Self::Exhausted,
        Self::Permanent,
        Self::CrashLimit,
        Self::Interrupted,
        Self::Undeliverable,
        Self::MaxDeliveries,
        Self::Terminated,
        Self::Deleted,
        Self::Stranded,
    ];

    /// The name under which it is stored, shown and filtered.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Exhausted => "exhausted",
            Self::Permanent => "permanent",
            Self::CrashLimit => "crash-limit",
            Self::Interrupted => "interrupted",
            Self::Undeliverable => "undeliverable",
            Self::MaxDeliveries => "max-deliveries",
            Self::Terminated => "terminated",
            Self::Deleted => "deleted",
            Self::Stranded => "stranded",
            Self::Other(name) => name,
        }
    }
}

impl From<&str> for Reason {
    fn from(name: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|known| known.as_str() == name);
        known.unwrap_or_else(|| Self::Other(name.to_owned()))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Who parked a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Via {
    /// The worker that held it.
    Worker,
    /// The advisory service, which cannot know whether a slow handler succeeded after all.
    Advisory,
}

impl Via {
    /// The name under which it is stored, shown and filtered.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Worker => "worker",
            Self::Advisory => "advisory",
        }
    }
}

/// A parked message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its sequence in the dead-letter stream.
    pub id: u64,
    /// The source stream.
    pub stream: String,
    /// When the server stored the entry.
    pub parked: Timestamp,
    /// Who parked it.
    pub via: Via,
    /// The original was no longer in the source stream, so subject, headers and payload are empty.
    pub payload_gone: bool,
    /// The payload's length, also when it was not read.
    pub size: usize,
    /// The message and its story.
    pub letter: Letter,
}
