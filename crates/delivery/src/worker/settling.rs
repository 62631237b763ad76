//! How a delivery ends when it does not succeed: retried, parked or handed back.

use super::table::Phase;
use super::{
    Action, DeliveryId, Ending, NAK_TICK, NEVER, Nanos, ParkReason, SECOND, Worker, nanos,
};
use crate::OnFailure;
use rand::RngExt;
use std::time::Duration;

const PARKING_PAUSE: Nanos = SECOND;
/// Enough to outlast a leader election without running the handler again.
const PARKING_TRIES: u8 = 5;
/// The wait before a message that could not be parked comes back.
const UNPARKED_GAP: Nanos = 5 * SECOND;

impl<T: Clone> Worker<T> {
    /// The copy asked for by [`Action::Park`] is confirmed as stored, or is not.
    pub fn handle_parked(&mut self, now: Nanos, id: DeliveryId, stored: bool) {
        let Some(Phase::Parking { reason, refusals }) = self.table.phase(id) else { return };
        self.parking -= 1;
        if stored {
            return self.settle(id, Ending::Parked(reason));
        }
        let refusals = refusals.saturating_add(1);
        // After the server's last attempt this worker is the message's only chance.
        let persists = refusals < PARKING_TRIES || self.is_last_attempt(id);
        if persists && !self.is_past_grace(now) {
            self.parking += 1;
            self.table[id].phase = Phase::Refused { reason, refusals };
            self.refused.push_back((now + PARKING_PAUSE, id));
            self.wake_by(now + PARKING_PAUSE);
        } else if self.is_late(id, now) {
            self.settle(id, Ending::Silent);
        } else {
            self.table[id].since = now;
            let scheduled = self.scheduled_gap(self.table[id].attempt);
            self.retry_after(now, id, scheduled.max(UNPARKED_GAP));
        }
    }

    pub(super) fn settle(&mut self, id: DeliveryId, ending: Ending) {
        let token = self.table.remove(id);
        self.actions.push_back(Action::Settle(token, ending));
    }

    pub(super) fn is_last_attempt(&self, id: DeliveryId) -> bool {
        self.consumer.is_last_attempt(self.table[id].attempt)
    }

    pub(super) fn fail(&mut self, now: Nanos, id: DeliveryId, asked_gap: Option<Nanos>) {
        let attempt = self.table[id].attempt;
        let last = self.is_last_attempt(id);
        let over_budget = self.policy.max_attempts.is_some_and(|budget| attempt >= budget);
        if last && self.policy.parks {
            self.park(id, ParkReason::Exhausted, 0);
        } else if self.is_late(id, now) {
            self.settle(id, Ending::Silent);
        } else if over_budget && !last {
            self.give_up(id, ParkReason::Exhausted);
        } else {
            match (asked_gap, self.policy.on_failure) {
                (Some(gap), _) => self.retry_after(now, id, gap),
                (None, OnFailure::Delay) => {
                    let gap = self.scheduled_gap(attempt);
                    self.retry_after(now, id, gap);
                }
                (None, OnFailure::Nak) => self.settle(id, Ending::Nacked),
                (None, OnFailure::Silence) => self.settle(id, Ending::Silent),
            }
        }
    }

    pub(super) fn give_up(&mut self, id: DeliveryId, reason: ParkReason) {
        if self.policy.parks {
            self.park(id, reason, 0);
        } else {
            self.settle(id, Ending::Terminated);
        }
    }

    pub(super) fn hand_back(&mut self, now: Nanos, id: DeliveryId) {
        if self.policy.parks && self.is_last_attempt(id) {
            self.park(id, ParkReason::Interrupted, 0);
        } else {
            self.settle(
                id,
                if self.is_late(id, now) { Ending::Silent } else { Ending::HandedBack },
            );
        }
    }

    pub(super) fn park(&mut self, id: DeliveryId, reason: ParkReason, refusals: u8) {
        let entry = &mut self.table[id];
        entry.phase = Phase::Parking { reason, refusals };
        self.parking += 1;
        self.actions.push_back(Action::Park(id, entry.token.clone(), reason));
    }

    pub(super) fn retry_parking(&mut self, now: Nanos) -> Nanos {
        while let Some((_, id)) = self.refused.pop_front_if(|next| next.0 <= now) {
            if let Phase::Refused { reason, refusals } = self.table[id].phase {
                self.parking -= 1;
                self.park(id, reason, refusals);
            }
        }
        self.refused.front().map_or(NEVER, |next| next.0)
    }

    pub(super) fn send_due_naks(&mut self, now: Nanos) -> Nanos {
        if now >= self.tick_at {
            self.tick_at = NEVER;
            let mut failed = std::mem::take(&mut self.failed);
            for id in failed.drain(..) {
                match self.table[id].phase {
                    Phase::Failed { gap } if !self.is_late(id, now) => self.send_nak(now, id, gap),
                    _ => self.settle(id, Ending::Silent),
                }
            }
            self.failed = failed;
        }
        self.tick_at
    }

    fn scheduled_gap(&mut self, attempt: u32) -> Nanos {
        let gap = nanos(self.policy.retry_delay(attempt));
        if self.policy.jitter > 0.0 {
            let swing = self.policy.jitter.min(1.0) * self.jitter.random_range(-1.0..=1.0);
            return (gap as f64 * (1.0 + swing)) as Nanos;
        }
        gap
    }

    fn retry_after(&mut self, now: Nanos, id: DeliveryId, gap: Nanos) {
        let tick = nanos(NAK_TICK);
        let tick_at = self.tick_at.min(now + tick - (now + self.clock_offset) % tick);
        // With no heartbeat to bridge the wait, the deadline matters more than the tick.
        let can_wait = self.policy.heartbeats || !self.is_late(id, tick_at + tick / 5);
        if self.policy.paced_naks && can_wait {
            self.table[id].phase = Phase::Failed { gap };
            self.failed.push(id);
            self.tick_at = tick_at;
            self.wake_by(tick_at);
        } else {
            self.send_nak(now, id, gap);
        }
    }

    fn send_nak(&mut self, now: Nanos, id: DeliveryId, gap: Nanos) {
        let entry = &self.table[id];
        let held = now.saturating_sub(entry.since);
        let mut sent_nanos = gap.saturating_sub(held) as i64;
        if self.policy.paced_naks {
            let distortion = self.consumer.nak_distortion_nanos(entry.attempt);
            sent_nanos = sent_nanos.saturating_sub(distortion);
        }
        let (gap, held) = (Duration::from_nanos(gap), Duration::from_nanos(held));
        self.settle(id, Ending::Delayed { gap, held, sent_nanos });
    }
}
