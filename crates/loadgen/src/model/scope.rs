//! What the model knows, and the few figures of a real machine that it takes as given.

use super::MILLISECOND;
use super::consumer::Consumer;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::Run;
use ackwise_experiment::scenario::{
    Client, Discard, IncidentKind, Payload, Rate, Retention, Scenario,
};
use ackwise_experiment::{Nanos, nanos};
use semver::Version;
use std::collections::VecDeque;

/// From a client through an idle server on the same machine to a client.
const LOOPBACK: Nanos = 250_000;
/// What a replicated stream adds to that, by waiting for a second node.
const QUORUM: Nanos = 500_000;
/// Up to these rates a small server adds no queue worth modelling.
const MESSAGES_PER_SECOND: f64 = 25_000.0;
const REPLICATED_MESSAGES_PER_SECOND: f64 = 8_000.0;
const BYTES_PER_SECOND: f64 = 100e6;
/// A server takes bursts above those rates, up to this many seconds' worth.
const BURST_SECONDS: f64 = 2.0;
/// What the stream keeps beside a payload: subject, headers and its own record.
const RECORD_BYTES: f64 = 128.0;
/// The first release whose redelivery timer is the one modelled.
const OLDEST_SERVER: Version = Version::new(2, 10, 23);

/// Why the model has no answer. `ackwise run` has.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Outside {
    /// The workers are the user's own.
    #[error("the model cannot know what external workers do")]
    ExternalWorkers,
    /// The server sets the rate.
    #[error("the model cannot know how fast a server stores, which `rate = \"max\"` asks")]
    MaxRate,
    /// An incident strikes the server.
    #[error("the model does not know what a server does in a {0} incident")]
    ServerIncident(IncidentKind),
    /// The scenario is about one particular server.
    #[error("the model knows nats-server {OLDEST_SERVER} and later, and not {0}")]
    Server(String),
    /// The load, or its redeliveries, come near what a server can do.
    #[error(
        "this needs more than {limit:.0} deliveries a second, where the server's own speed \
         matters, and the model does not know that"
    )]
    NearServerLimit {
        /// The highest rate that the model takes for this scenario's messages and stream.
        limit: f64,
    },
    /// A limit of the stream would refuse messages, or remove some that are still needed.
    #[error("the stream reaches its {0}, and the model does not know what is lost then")]
    StreamLimit(&'static str),
}

/// Checks what shows before a run. Bursts and stream limits show only during one.
pub fn check(scenario: &Scenario) -> Result<(), Outside> {
    let (load, server) = (&scenario.load, &scenario.server);
    let limit = highest_rate(scenario);
    if scenario.workers.client() == Client::External {
        Err(Outside::ExternalWorkers)
    } else if load.rate == Rate::Max && load.stages.is_empty() {
        Err(Outside::MaxRate)
    } else if let Some(incident) = scenario.incidents.iter().find(|i| i.kind.strikes_server()) {
        Err(Outside::ServerIncident(incident.kind))
    } else if let Some(binary) = &server.binary {
        Err(Outside::Server(format!("which release {} is", binary.display())))
    } else if let Some(old) = server.version.as_ref().filter(|version| **version < OLDEST_SERVER) {
        Err(Outside::Server(old.to_string()))
    } else if load.peak_rate().is_some_and(|rate| rate > limit) {
        Err(Outside::NearServerLimit { limit })
    } else {
        Ok(())
    }
}

pub(super) fn round_trip(scenario: &Scenario) -> Nanos {
    let quorum = if scenario.stream.replicas > 1 { QUORUM } else { 0 };
    LOOPBACK + quorum + nanos(scenario.network.round_trip)
}

/// The mean size of a stored message.
pub(super) fn message_bytes(scenario: &Scenario) -> f64 {
    let samples = &scenario.inputs.messages;
    let payload = match scenario.load.payload {
        Payload::Sized { min, max } => (min.0 + max.0) as f64 / 2.0,
        _ => samples.iter().map(|m| m.payload.len() as f64).sum::<f64>() / samples.len() as f64,
    };
    payload + RECORD_BYTES
}

fn highest_rate(scenario: &Scenario) -> f64 {
    let replicated = scenario.stream.replicas > 1;
    let messages = if replicated { REPLICATED_MESSAGES_PER_SECOND } else { MESSAGES_PER_SECOND };
    let copies = f64::from(scenario.stream.replicas);
    messages.min((BYTES_PER_SECOND / copies / message_bytes(scenario)).floor())
}

/// Notices when a run leaves what the model knows.
#[derive(Debug)]
pub(super) struct Watch {
    limit: f64,
    /// The deliveries that a server at `limit` would still owe, as of the last sample.
    owed: f64,
    last: (Nanos, u64),
    is_fixed_batch: bool,
    /// The most messages that the stream holds, and the key that says so.
    room: Option<(u64, &'static str)>,
    keeps_settled: bool,
    refuses: bool,
    max_age: Option<Nanos>,
    /// How many messages had been stored at each sample within `max_age`.
    history: VecDeque<(Nanos, u64)>,
    /// Never past the first message that is still needed.
    needed_from: u64,
}

impl Watch {
    pub(super) fn new(scenario: &Scenario) -> Self {
        let stream = &scenario.stream;
        let by_count = stream.max_msgs.and_then(|most| u64::try_from(most).ok());
        let by_bytes = stream.max_bytes.map(|size| size.0).filter(|&bytes| bytes > 0);
        let by_bytes = by_bytes.map(|bytes| (bytes as f64 / message_bytes(scenario)) as u64);
        let limits = [(by_count.filter(|&n| n > 0), "max_msgs"), (by_bytes, "max_bytes")];
        Self {
            limit: highest_rate(scenario),
            owed: 0.0,
            last: (0, 0),
            is_fixed_batch: scenario.load.is_fixed_batch(),
            room: limits.into_iter().filter_map(|(most, key)| Some((most?, key))).min(),
            keeps_settled: stream.retention == Retention::Limits,
            refuses: stream.discard == Discard::New,
            max_age: stream.max_age.map(nanos).filter(|&age| age > 0),
            history: VecDeque::new(),
            needed_from: 0,
        }
    }

    pub(super) fn sample(&mut self, now: Nanos, consumer: &Consumer) -> Result<(), Outside> {
        let counters = consumer.counters();
        let (then, before) = std::mem::replace(&mut self.last, (now, counters.deliveries));
        let served = self.limit * (now - then) as f64 / (1000 * MILLISECOND) as f64;
        self.owed = (self.owed + (counters.deliveries - before) as f64 - served).max(0.0);
        if self.owed > BURST_SECONDS * self.limit {
            return Err(Outside::NearServerLimit { limit: self.limit });
        }

        let sent = counters.delivered_stream_seq;
        let stored = sent + counters.num_pending;
        let mut removes_needed = |removed: u64| {
            if removed > self.needed_from {
                self.needed_from = consumer.unsettled().min().map_or(sent, u64::from);
            }
            removed > self.needed_from
        };
        if let Some((room, key)) = self.room {
            let full = match (self.keeps_settled, self.refuses) {
                (false, _) => counters.num_pending + counters.num_ack_pending > room,
                (true, true) => stored > room,
                (true, false) => removes_needed(stored.saturating_sub(room)),
            };
            if full {
                return Err(Outside::StreamLimit(key));
            }
        }
        if let Some(max_age) = self.max_age {
            self.history.push_back((now, stored));
            while let Some((_, old)) = self.history.pop_front_if(|(at, _)| *at + max_age <= now) {
                if removes_needed(old) {
                    return Err(Outside::StreamLimit("max_age"));
                }
            }
        }
        Ok(())
    }

    /// A small backlog can be gone within one burst, and then the server alone set its pace.
    pub(super) fn finish(&self, run: &Run) -> Result<(), Outside> {
        let goodput = run.metrics.get(&Metric::Goodput).copied().unwrap_or(0.0);
        if self.is_fixed_batch && goodput > self.limit {
            return Err(Outside::NearServerLimit { limit: self.limit });
        }
        Ok(())
    }
}
