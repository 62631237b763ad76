//! What happened between two snapshots, from their counters.

use crate::Sample;
use ackwise_snapshot::Consumer;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The share of deliveries that failures may repeat on a consumer that is doing its job.
const TOLERABLE_REDELIVERY: f64 = 0.25;
/// The share from which they are worth a note.
pub(crate) const MENTIONED_REDELIVERY: f64 = 0.1;

/// The messages that moved between two snapshots. Trimmed output leaves some of it unknown.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    /// The time between the two.
    pub seconds: Option<f64>,
    /// By how much `num_pending + num_ack_pending` grew.
    pub backlog_change: f64,
    /// New messages for this consumer.
    pub arrived: Option<u64>,
    /// Messages that were acked, terminated or exhausted.
    pub settled: Option<u64>,
    /// All deliveries.
    pub deliveries: Option<u64>,
    /// Those among them that were repeats.
    pub redeliveries: Option<u64>,
    /// False behind a filter or among deleted messages, where a skipped sequence can hide a repeat.
    /// There `redeliveries` may be too low, and `arrived` and `settled` too high by as much.
    pub exact: bool,
}

impl Flow {
    pub(crate) fn between(
        before: &Consumer,
        now: &Consumer,
        interval: Option<Duration>,
        is_filtered: bool,
        sample: Option<&Sample>,
    ) -> Self {
        let (old, new) = (&before.counters, &now.counters);
        let rise = |old: Option<u64>, new: Option<u64>| Some(new?.saturating_sub(old?));
        let change = |old: Option<u64>, new: Option<u64>| {
            new.unwrap_or_default() as f64 - old.unwrap_or_default() as f64
        };
        let deliveries = rise(old.deliveries, new.deliveries);
        let passed = rise(old.delivered_stream_seq, new.delivered_stream_seq);
        let may_skip = is_filtered || passed.is_none() || passed > deliveries;
        let exact = deliveries == Some(0) || passed == Some(0) || !may_skip;
        let redeliveries = deliveries.map(|deliveries| {
            let sampled = sample.filter(|_| !exact).map_or(0.0, Sample::repeat_share);
            (passed.map_or(0, |passed| deliveries.saturating_sub(passed)))
                .max(rise(old.num_redelivered, new.num_redelivered).unwrap_or_default())
                .max((sampled * deliveries as f64) as u64)
                .min(deliveries)
        });
        let first = deliveries.zip(redeliveries).map(|(all, repeats)| (all - repeats) as f64);
        let waiting = change(old.num_pending, new.num_pending);
        let held = change(old.num_ack_pending, new.num_ack_pending);
        let measured = before.at.zip(now.at).map(|(old, new)| new.duration_since(old));
        Self {
            seconds: (measured.map(|time| time.as_secs_f64()))
                .or(interval.map(|time| time.as_secs_f64()))
                .filter(|seconds| *seconds > 0.0),
            backlog_change: waiting + held,
            arrived: first.map(|first| (first + waiting) as u64),
            settled: first.map(|first| (first - held) as u64),
            deliveries,
            redeliveries,
            exact,
        }
    }

    /// A count of this interval, per second.
    pub fn per_second(&self, count: Option<u64>) -> Option<f64> {
        Some(count? as f64 / self.seconds?)
    }

    /// The share of deliveries that were repeats, if there were any deliveries.
    pub fn redelivery_share(&self) -> Option<f64> {
        Some(self.redeliveries? as f64 / self.deliveries.filter(|all| *all > 0)? as f64)
    }

    pub(crate) fn interval(&self) -> Option<Duration> {
        Duration::try_from_secs_f64(self.seconds?).ok()
    }

    /// How far chance alone moves a queue of about `size`: two standard deviations of its arrivals
    /// and departures, or of its own length where it is short enough to turn over.
    pub(crate) fn noise(&self, size: u64) -> f64 {
        let moved = self.arrived.zip(self.settled).map(|(came, went)| came as f64 + went as f64);
        2.0 * (2.0 * size as f64).min(moved.unwrap_or(f64::INFINITY)).sqrt()
    }

    /// Whether repeats lie three standard deviations above this share of deliveries.
    pub(crate) fn repeats_over(&self, share: f64) -> bool {
        let expected = share * self.deliveries.unwrap_or_default() as f64;
        let chance = 3.0 * (expected * (1.0 - share)).sqrt();
        self.redeliveries.is_some_and(|repeats| repeats >= 2 && repeats as f64 > expected + chance)
    }

    pub(crate) fn repeats_too_much(&self) -> bool {
        // With half of all deliveries repeated, a quiet consumer need not wait for better odds.
        self.repeats_over(TOLERABLE_REDELIVERY)
            || self.repeats_over(MENTIONED_REDELIVERY) && self.redelivery_share() >= Some(0.5)
    }
}
