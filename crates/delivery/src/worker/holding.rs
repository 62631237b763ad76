//! Keeping messages alive, and letting go of those that have waited too long.

use super::table::Entry;
use super::{Action, DeliveryId, Ending, MILLISECOND, NEVER, Nanos, SECOND, Worker, nanos};
use crate::ConsumerSettings;

/// The deadline of each attempt; the last repeats.
#[derive(Debug)]
pub(super) struct Deadlines(Vec<Nanos>);

impl Deadlines {
    pub(super) fn new(consumer: &ConsumerSettings) -> Self {
        let attempts = 1..=consumer.backoff.len().max(1) as u32;
        Self(attempts.map(|attempt| nanos(consumer.deadline(attempt))).collect())
    }

    /// How long the worker has. The server's clock runs while the message and the reply travel.
    #[inline]
    fn allowance(&self, attempt: u32, round_trip: Nanos) -> Nanos {
        let deadline = self.0[(attempt.saturating_sub(1) as usize).min(self.0.len() - 1)];
        deadline - round_trip.min(deadline / 2)
    }

    /// Three heartbeats in a row can be lost or late.
    #[inline]
    fn heartbeat_interval(&self, attempt: u32, round_trip: Nanos) -> Nanos {
        (self.allowance(attempt, round_trip) / 4).max(MILLISECOND)
    }

    fn has_lapsed<T>(&self, entry: &Entry<T>, time: Nanos, round_trip: Nanos) -> bool {
        entry.lapsed || time > entry.refreshed + self.allowance(entry.attempt, round_trip)
    }
}

impl<T: Clone> Worker<T> {
    /// Whether a reply sent at `time` could hit another worker's attempt, for a worker that cares.
    pub(super) fn is_late(&self, id: DeliveryId, time: Nanos) -> bool {
        self.policy.paced_naks
            && self.deadlines.has_lapsed(&self.table[id], time, self.pace.round_trip())
    }

    pub(super) fn watch_deadline(&mut self, now: Nanos, attempt: u32) {
        let interval = self.deadlines.heartbeat_interval(attempt, self.pace.round_trip());
        self.check_heartbeats_by(now + interval);
    }

    pub(super) fn check_heartbeats_by(&mut self, time: Nanos) {
        if self.policy.heartbeats {
            self.heartbeat_at = self.heartbeat_at.min(time);
            self.wake_by(time);
        }
    }

    /// One pass serves every message that is due or half-way there. So there are a few passes per
    /// deadline however many messages flow, and a message that ends sooner costs no timer.
    pub(super) fn send_due_heartbeats(&mut self, now: Nanos) -> Nanos {
        if now < self.heartbeat_at {
            return self.heartbeat_at;
        }
        self.heartbeat_at = NEVER;
        if !self.connected {
            return NEVER;
        }
        let round_trip = self.pace.round_trip();
        for entry in self.table.iter_mut() {
            let interval = self.deadlines.heartbeat_interval(entry.attempt, round_trip);
            if now >= entry.refreshed + interval / 2 {
                entry.lapsed = self.deadlines.has_lapsed(entry, now, round_trip);
                entry.refreshed = now;
                self.actions.push_back(Action::Progress(entry.token.clone()));
            }
            self.heartbeat_at = self.heartbeat_at.min(entry.refreshed + interval);
        }
        self.heartbeat_at
    }

    pub(super) fn hold(&mut self, now: Nanos, id: DeliveryId) {
        if self.refuses_arrival(id) {
            return self.hand_back(now, id);
        }
        self.held.push_back(id);
        self.held_bytes += u64::from(self.table[id].bytes);
        if self.review_at == NEVER && self.is_adaptive() {
            self.review_at = now + self.patience();
            self.wake_by(self.review_at);
        }
    }

    pub(super) fn next_held(&mut self, now: Nanos) -> Option<DeliveryId> {
        loop {
            let id = self.held.pop_front()?;
            self.held_bytes -= u64::from(self.table[id].bytes);
            // The server sends a lapsed message again, so running this copy would repeat the work.
            if !(self.is_adaptive() && self.is_late(id, now)) || self.is_last_attempt(id) {
                return Some(id);
            }
            self.settle(id, Ending::Silent);
        }
    }

    /// Hands back the held messages that `unwanted` picks by their place in the queue.
    pub(super) fn release_held(
        &mut self,
        now: Nanos,
        unwanted: impl Fn(&Self, usize, DeliveryId) -> bool,
    ) {
        for (place, id) in std::mem::take(&mut self.held).into_iter().enumerate() {
            if unwanted(self, place, id) {
                self.held_bytes -= u64::from(self.table[id].bytes);
                self.hand_back(now, id);
            } else {
                self.held.push_back(id);
            }
        }
    }

    /// The lookahead is a bet that handlers stay as fast as they were. This settles a lost bet.
    pub(super) fn review_held(&mut self, now: Nanos) -> Nanos {
        if now < self.review_at {
            return self.review_at;
        }
        let patience = self.patience();
        let waited = self.held.front().map(|&id| now.saturating_sub(self.table[id].since));
        // It takes two reviews in a row, so that a pause of the whole process returns nothing.
        let confirmed = std::mem::replace(&mut self.stalled, waited >= Some(patience));
        self.review_at = match waited {
            None => NEVER,
            Some(waited) if waited < patience => now + patience - waited,
            Some(waited) => {
                self.pace.record_stall(waited);
                // An open pull of ours would fetch them straight back, at the cost of an attempt.
                if confirmed && self.pulling.credit.total() == 0 {
                    self.release_stalled(now, waited);
                }
                now + patience / 4
            }
        };
        self.review_at
    }

    fn release_stalled(&mut self, now: Nanos, waited: Nanos) {
        let free = self.free_slots();
        let reviews = &mut self.pulling.unstarted_reviews;
        let is_unstarted = free > 0 && waited >= self.handler_timeout;
        *reviews = if is_unstarted { reviews.saturating_add(1) } else { 0 };
        self.release_held(now, |worker, place, id| {
            worker.is_wedged() || (place >= free && !worker.is_last_attempt(id))
        });
    }

    fn patience(&self) -> Nanos {
        SECOND.max(100 * self.pace.round_trip())
    }
}
