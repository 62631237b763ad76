//! Where a backlog is going, and when silence is a stall.

use crate::case::Case;
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::Consumer;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// So many messages in flight with no ack among them need an explanation.
const MANY: u64 = 10;

/// Where a backlog is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trend {
    /// It shrinks.
    Draining,
    /// It changes no more than chance would make it.
    Steady,
    /// No ack came, but nothing waits for delivery and nothing suggests that the jobs are stuck.
    InFlight,
    /// There are no two snapshots to compare.
    Unknown,
    /// There is work and no ack came, for too short a time to call it a stall.
    Undecided,
    /// It grows.
    Growing,
    /// There has been work and no ack for a whole deadline, or the window is full of failing retries.
    Stalled,
}

impl Case<'_> {
    pub(crate) fn acked_in_interval(&self) -> bool {
        let (Some(before), Some(flow)) = (self.before, self.flow) else { return false };
        let last_ack = |view: &Consumer| view.at?.checked_sub(view.since_last_ack?).ok();
        match (last_ack(before), last_ack(self.now), self.now.since_last_ack, flow.interval()) {
            _ if !self.takes_acks() => flow.deliveries != Some(0),
            (Some(old), Some(new), ..) => new > old,
            (_, _, Some(since), Some(interval)) => since < interval,
            // Output that dates the last delivery would date an ack too.
            (_, _, None, _) if self.now.since_last_delivery.is_some() => false,
            _ => flow.settled != Some(0),
        }
    }

    /// Whether heartbeats or delayed NAKs came in the interval. The server dates each as the last
    /// delivery, so that time moves while the count of deliveries does not.
    pub(crate) fn is_kept_alive(&self) -> bool {
        let (Some(before), Some(flow)) = (self.before, self.flow) else { return false };
        let active = |view: &Consumer| view.at?.checked_sub(view.since_last_delivery?).ok();
        let recent = self.now.since_last_delivery.zip(flow.interval());
        flow.deliveries == Some(0)
            && recent.is_some_and(|(since, interval)| since < interval)
            && active(before).zip(active(self.now)).is_none_or(|(old, new)| new > old)
    }

    /// For how long, at least, there has been no ack, with work to do or not.
    pub(crate) fn since_ack(&self) -> Duration {
        let (now, counters) = (self.now, &self.now.counters);
        let interval = self.flow.and_then(|flow| flow.interval());
        let age = now
            .at
            .zip(now.created)
            .and_then(|(at, created)| Duration::try_from(at.duration_since(created)).ok());
        let never_acked = counters.ack_floor_consumer_seq == Some(0);
        let since_ack = (now.since_last_ack)
            .or(age.filter(|_| never_acked && self.takes_acks()))
            .or(now.since_last_delivery)
            .unwrap_or_default();
        match interval {
            Some(interval) if self.acked_in_interval() => {
                now.since_last_ack.unwrap_or_default().min(interval)
            }
            _ => since_ack.max(interval.unwrap_or_default()),
        }
    }

    /// For how long, at least, there has been work to do and no ack.
    pub(crate) fn silence(&self) -> Duration {
        let (now, counters) = (self.now, &self.now.counters);
        let interval = self.flow.and_then(|flow| flow.interval());
        // An hour without acks means nothing if the only job began five seconds ago.
        let above_floor = counters.deliveries.zip(counters.ack_floor_consumer_seq);
        let were_all_repeated = self.redelivered() > 0
            && above_floor
                .is_some_and(|(all, floor)| all.saturating_sub(floor) / 2 >= self.unacked());
        let waited = match (self.pending(), self.unacked()) {
            (0, 0) => Duration::ZERO,
            (_, 0) if self.before.is_none_or(|it| self.backlog_of(it) > Some(0)) => Duration::MAX,
            (_, 0) => Duration::ZERO,
            (1.., _) if were_all_repeated || self.is_kept_alive() => Duration::MAX,
            _ => {
                let was_held = self.before.is_some_and(|it| it.counters.num_ack_pending > Some(0));
                now.since_last_delivery.max(interval.filter(|_| was_held)).unwrap_or_default()
            }
        };
        self.since_ack().min(waited)
    }

    /// How long a healthy consumer may go without an ack: a whole deadline, or two whole jobs.
    pub(crate) fn patience(&self) -> Duration {
        let default = ConsumerSettings::default();
        let settings = self.deadlines().unwrap_or(&default);
        let longest = settings.backoff.iter().copied().max().filter(|_| self.redelivered() > 0);
        let job = self.known.handler_time.unwrap_or_default().saturating_mul(2);
        longest.unwrap_or(settings.deadline(1)).max(job)
    }

    pub(crate) fn is_silent(&self) -> bool {
        self.is_too_long(self.silence())
    }

    /// Acks are overdue, and what looks like a recent delivery may be a heartbeat.
    pub(crate) fn may_be_silent(&self) -> bool {
        self.unacked() > 0
            && (self.pending() > 0 || self.is_kept_alive())
            && self.flow.is_none_or(|flow| flow.deliveries == Some(0))
            && self.is_too_long(self.since_ack())
    }

    fn is_too_long(&self, silence: Duration) -> bool {
        // A deadline of a nanosecond passes between any two acks.
        let may_be_acking = self.flow.is_none() || self.acked_in_interval();
        let shortest = if may_be_acking { Duration::from_secs(1) } else { Duration::from_nanos(1) };
        silence >= self.patience().max(shortest)
    }

    /// Nothing waits, workers are free, and what is out is kept back by heartbeats or NAK delays.
    pub(crate) fn is_only_waiting(&self) -> bool {
        self.pending() == 0
            && self.is_asked() == Some(true)
            && self.flow.is_none_or(|flow| flow.redeliveries.unwrap_or_default() == 0)
    }

    /// Messages wait behind a full window, in which retries fail again and nothing else happens.
    /// That is a stall however recent the last ack.
    pub(crate) fn is_jammed(&self) -> bool {
        let Some(flow) = self.flow else { return false };
        // Each message's last repeat may still be running; any before it has failed.
        let superseded = flow.redeliveries.unwrap_or_default().saturating_sub(self.unacked());
        let failed = superseded.max(self.sample.map_or(0, |sample| sample.repeats_failed));
        self.pending() > 0
            && self.is_window_full()
            && !self.acked_in_interval()
            && flow.redeliveries == flow.deliveries
            && failed >= (self.unacked() / 2).max(3)
    }

    fn is_stalled(&self) -> bool {
        self.is_silent() && !self.is_only_waiting() || self.is_jammed()
    }

    /// All the work has been delivered, and it is no surprise that none of it ended just now.
    fn is_in_flight(&self) -> bool {
        let (Some(before), Some(flow)) = (self.before, self.flow) else { return false };
        let is_failing = flow.redeliveries > Some(0) || self.sample.is_some_and(|it| it.naks() > 0);
        let is_explained = self.unacked() < MANY
            || self.backlog_of(before) == Some(0)
            || self.known.handler_time.is_some_and(|job| self.silence() / 2 < job)
            // These have outlasted the deadline and not come back, so a worker is tending them.
            || self.is_silent() && !self.is_window_full();
        self.pending() == 0 && !is_failing && is_explained
    }

    /// There is work and no ack came, which proves neither a stall nor health.
    pub(crate) fn is_undecided(&self) -> bool {
        self.flow.is_some()
            && self.backlog() > Some(0)
            && !self.acked_in_interval()
            && !self.is_stalled()
            && !self.is_in_flight()
    }

    pub(crate) fn trend(&self) -> Trend {
        let (Some(flow), Some(before), Some(backlog)) = (self.flow, self.before, self.backlog())
        else {
            return Trend::Unknown;
        };
        let change = flow.backlog_change;
        let is_clear = change.abs() > flow.noise(backlog.max(self.backlog_of(before).unwrap_or(0)));
        let had_queue = before.counters.num_pending > Some(0);
        // Between two acks of slow jobs, any arrival would pass for growth.
        let only_rose = had_queue && flow.settled == Some(0) && self.acked_in_interval();
        if self.is_stalled() {
            Trend::Stalled
        } else if change > 0.0 && (is_clear || only_rose) {
            Trend::Growing
        } else if change < 0.0 && backlog > 0 && (is_clear || had_queue && flow.arrived == Some(0))
        {
            Trend::Draining
        } else if self.is_undecided() {
            Trend::Undecided
        } else if backlog > 0 && !self.acked_in_interval() {
            Trend::InFlight
        } else {
            Trend::Steady
        }
    }
}
