//! The `[workers]` table.

use super::units::{Share, Time, plain, written_as};
use ackwise_delivery::{self as delivery, ConsumerSettings, Policy};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt;

/// How the workers fetch and settle. Keys that are not set follow `client`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Workers {
    /// Workers, each on its own connection, like a process.
    pub count: u32,
    /// Handlers at once in each worker: 16 for `ackwise`, otherwise 1.
    pub concurrency: Option<u32>,
    /// What kind of worker is measured. `ackwise` by default.
    pub client: Option<Client>,
    /// Messages fetched ahead: "auto" for `ackwise`, 500 for `buffered`, 10 for `batch`.
    pub prefetch: Option<Prefetch>,
    /// Whether deadlines are extended while a message is held.
    pub heartbeats: Option<bool>,
    /// Who parks what cannot succeed.
    pub dead_letters: Option<DeadLetters>,
    /// What a worker tells the server when an attempt fails.
    pub on_failure: OnFailure,
    /// The wait after each failed attempt; the last repeats.
    pub retry_delays: Option<Vec<Time>>,
    /// How far a retry's wait varies either way: 20% for `ackwise`, otherwise 0.
    pub jitter: Option<Share>,
    /// The worker's own attempt budget. By default a finite `max_deliver`.
    pub max_attempts: Option<u32>,
    /// When a handler is cancelled and its slot freed.
    pub handler_timeout: Option<Time>,
    /// For `external`: the program and arguments of one worker. Without it, start them by hand.
    pub command: Option<Vec<String>>,
}

impl Default for Workers {
    fn default() -> Self {
        Self {
            count: 4,
            concurrency: None,
            client: None,
            prefetch: None,
            heartbeats: None,
            dead_letters: None,
            on_failure: OnFailure::Delay,
            retry_delays: None,
            jitter: None,
            max_attempts: None,
            handler_timeout: None,
            command: None,
        }
    }
}

/// A kind of worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Client {
    /// The worker-pool crate with its defaults.
    Ackwise,
    /// A client library left alone: a local buffer, refilled at half, and no heartbeats.
    Buffered,
    /// Fetch some, work through them, fetch again; no heartbeats.
    Batch,
    /// Your own workers, observed from outside.
    External,
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Who parks what cannot succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeadLetters {
    /// The worker, with the advisory service behind it.
    Worker,
    /// The advisory service alone.
    Advisory,
    /// Nobody, so such a message is lost.
    None,
}

/// What a worker tells the server when an attempt fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    /// A delayed NAK.
    Delay,
    /// A plain NAK, redelivered at once.
    Nak,
    /// Nothing, so the deadline passes.
    Silence,
}

/// How many messages a worker fetches ahead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Free slots, plus what the handler gets through in a round trip.
    Auto,
    /// This many.
    Fixed(u32),
}

impl Prefetch {
    fn from_value(value: &Value) -> Result<Self, String> {
        let text = plain(value);
        match text.parse() {
            Ok(count @ 1..=1_000_000) => Ok(Self::Fixed(count)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(format!("{value} is not a prefetch; write 1 to 1000000, or \"auto\"")),
        }
    }

    fn to_value(self) -> Value {
        match self {
            Self::Auto => "auto".into(),
            Self::Fixed(count) => count.into(),
        }
    }
}

written_as!(Prefetch, { "anyOf": [{ "type": "integer", "minimum": 1 }, { "const": "auto" }] });

impl Workers {
    /// The kind of worker.
    pub fn client(&self) -> Client {
        self.client.unwrap_or(Client::Ackwise)
    }

    /// Who parks.
    pub fn dead_letters(&self) -> DeadLetters {
        let ours = self.client() == Client::Ackwise;
        self.dead_letters.unwrap_or(if ours { DeadLetters::Worker } else { DeadLetters::Advisory })
    }

    pub(super) fn policy(&self, consumer: &ConsumerSettings) -> Policy {
        let pool = Policy::default();
        let ours = self.client() == Client::Ackwise;
        let parks = self.dead_letters() == DeadLetters::Worker;
        let delays = self.retry_delays.as_ref().map(|list| list.iter().map(|d| d.0).collect());
        // A worker that does not park leaves the last attempt to the server.
        let budget = consumer.max_deliver.or(pool.max_attempts).filter(|_| parks);
        Policy {
            concurrency: self.concurrency.unwrap_or(if ours { pool.concurrency } else { 1 }),
            prefetch: match (self.client(), self.prefetch) {
                (Client::Ackwise, None) | (_, Some(Prefetch::Auto)) => delivery::Prefetch::Adaptive,
                (Client::Batch, None) => delivery::Prefetch::Batch(10),
                (Client::Batch, Some(Prefetch::Fixed(count))) => delivery::Prefetch::Batch(count),
                (_, None) => delivery::Prefetch::Buffer(500),
                (_, Some(Prefetch::Fixed(count))) => delivery::Prefetch::Buffer(count),
            },
            heartbeats: self.heartbeats.unwrap_or(ours),
            on_failure: match self.on_failure {
                OnFailure::Delay => delivery::OnFailure::Delay,
                OnFailure::Nak => delivery::OnFailure::Nak,
                OnFailure::Silence => delivery::OnFailure::Silence,
            },
            retry_delays: delays.unwrap_or_else(|| pool.retry_delays.clone()),
            jitter: self.jitter.map_or(if ours { pool.jitter } else { 0.0 }, |share| share.0),
            paced_naks: ours,
            max_attempts: self.max_attempts.or(budget),
            parks,
            handler_timeout: self.handler_timeout.map_or(pool.handler_timeout, |time| time.0),
        }
    }

    pub(super) fn resolved(&self, consumer: &ConsumerSettings) -> Self {
        let named = Self {
            client: Some(self.client()),
            dead_letters: Some(self.dead_letters()),
            ..self.clone()
        };
        if self.client() == Client::External {
            return named;
        }
        let policy = self.policy(consumer);
        Self {
            concurrency: Some(policy.concurrency),
            prefetch: Some(match policy.prefetch {
                delivery::Prefetch::Adaptive => Prefetch::Auto,
                delivery::Prefetch::Buffer(count) | delivery::Prefetch::Batch(count) => {
                    Prefetch::Fixed(count)
                }
            }),
            heartbeats: Some(policy.heartbeats),
            retry_delays: Some(policy.retry_delays.into_iter().map(Time).collect()),
            jitter: Some(Share(policy.jitter)),
            max_attempts: policy.max_attempts,
            handler_timeout: Some(Time(policy.handler_timeout)),
            ..named
        }
    }
}
