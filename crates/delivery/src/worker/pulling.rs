//! When to pull, and for how many.

use super::credit::Credit;
use super::pace::BYTE_BUDGET;
use super::{Action, MILLISECOND, NEVER, Nanos, Pull, PullEnd, SECOND, Worker, nanos};
use crate::{Prefetch, PullLimits};
use rand::RngExt;
use std::collections::VecDeque;
use std::time::Duration;

/// Short, because a pull that dies with its server is only missed when it should have expired.
const ADAPTIVE_EXPIRY: Duration = Duration::from_secs(2);
/// The default of nats.go, for `Consume` and `Fetch` alike.
const LIBRARY_EXPIRY: Duration = Duration::from_secs(30);
/// Well under what a subscription of async-nats holds before it drops messages.
const MAX_ASKED: u32 = 16_384;
const MAX_OPEN_PULLS: usize = 8;
/// Parking takes no handler slot up to this many messages. Beyond it, it slows the intake.
const FREE_PARKING: u32 = 256;
/// Room for the subjects, which count towards a pull's bytes but not towards `max_payload`.
const SUBJECT_BYTES: u64 = 16 << 10;

#[derive(Debug, Default)]
pub(super) struct Pulling {
    pub(super) credit: Credit,
    pub(super) limits: PullLimits,
    /// Reviews in a row that found a free slot and a message that had waited very long for it.
    pub(super) unstarted_reviews: u8,
    /// When a pull last left or a message last came.
    pub(super) last_activity: Nanos,
    suspended: bool,
    paused_until: Nanos,
    refusals: u32,
    arrivals: u64,
    /// A library learns of an expired pull only when it gets to that notice in its buffer. These
    /// are the arrivals before each unread notice, and the credit that it returns.
    unread_expiries: VecDeque<(u64, u32)>,
    unread_credit: u32,
}

impl Pulling {
    #[inline]
    pub(super) fn record_arrival(&mut self, now: Nanos) {
        self.credit.spend(1);
        self.arrivals += 1;
        self.refusals = 0;
        self.last_activity = now;
    }

    pub(super) fn suspend(&mut self) {
        self.credit.clear();
        self.suspended = true;
    }

    pub(super) fn resume(&mut self) {
        self.suspended = false;
    }

    /// Reads the notices that have at most `arrivals` messages in front of them.
    #[inline]
    fn read_expiries(&mut self, arrivals: u64) {
        while let Some((_, unused)) = self.unread_expiries.pop_front_if(|next| next.0 <= arrivals) {
            self.unread_credit -= unused;
        }
    }

    /// Large enough for any one message, or a pull could never be served.
    #[inline]
    fn max_bytes(&self, batch: u32) -> Option<u64> {
        let largest = self.limits.max_payload? + SUBJECT_BYTES;
        let budget = BYTE_BUDGET.max(largest).min(self.limits.max_bytes.unwrap_or(u64::MAX));
        (budget >= largest && u64::from(batch).saturating_mul(largest) > budget).then_some(budget)
    }
}

impl<T: Clone> Worker<T> {
    /// The server has ended a pull with a status.
    pub fn handle_pull_end(&mut self, now: Nanos, end: PullEnd) {
        let pulling = &mut self.pulling;
        match end {
            PullEnd::Expired { unused } => {
                let unused = pulling.credit.spend(unused);
                pulling.refusals = 0;
                if matches!(self.policy.prefetch, Prefetch::Buffer(_)) {
                    pulling.unread_expiries.push_back((pulling.arrivals, unused));
                    pulling.unread_credit += unused;
                }
                return;
            }
            PullEnd::Refused { batch } => pulling.credit.withdraw(batch),
            PullEnd::AllDropped => pulling.credit.clear(),
        }
        if now >= pulling.paused_until {
            let pause = (20 * MILLISECOND) << pulling.refusals.min(5);
            pulling.refusals = pulling.refusals.saturating_add(1);
            pulling.paused_until = now + self.jitter.random_range(pause / 2..=pause);
        }
        self.wake_by(self.pulling.paused_until);
    }

    /// The server has just said that no pull waits at the consumer.
    ///
    /// A new leader can drop a pull without a word, and under a backlog the slots that it was for
    /// would stay idle for good. If the messages were only on their way, they wait a moment here.
    pub fn handle_no_pull_waiting(&mut self, now: Nanos) {
        if self.is_adaptive() && self.pulling.credit.owed_for(now) > nanos(ADAPTIVE_EXPIRY) {
            self.pulling.credit.clear();
        }
    }

    pub(super) fn next_pull(&mut self, now: Nanos) -> Option<Pull> {
        let Pulling { suspended, paused_until, limits, .. } = self.pulling;
        if suspended || self.is_wedged() || now < paused_until || self.shutdown.is_some() {
            return None;
        }
        let (batch, expires) = match self.policy.prefetch {
            Prefetch::Adaptive => (self.adaptive_batch(now), ADAPTIVE_EXPIRY),
            Prefetch::Buffer(size) => (self.buffer_refill(size.max(1)), LIBRARY_EXPIRY),
            Prefetch::Batch(size) => {
                let done = self.pulling.credit.total() == 0 && self.unfinished() == 0;
                (if done { size.max(1) } else { 0 }, LIBRARY_EXPIRY)
            }
        };
        if batch == 0 {
            return None;
        }
        let batch = batch.min(limits.max_batch.unwrap_or(u32::MAX).max(1));
        let expires = expires.min(limits.max_expires.unwrap_or(expires));
        let overdue = now + nanos(expires) + SECOND + 2 * self.pace.round_trip();
        self.pulling.credit.add(batch, now, overdue);
        self.pulling.last_activity = now;
        self.wake_by(overdue);
        let max_bytes = self.pulling.max_bytes(batch).filter(|_| self.is_adaptive());
        Some(Pull { batch, max_bytes, expires })
    }

    pub(super) fn check_pulls(&mut self, now: Nanos) -> Nanos {
        if self.pulling.credit.overdue_at() <= now {
            self.pulling.suspend();
            self.actions.push_back(Action::CheckConnection);
        }
        let paused_until = self.pulling.paused_until;
        self.pulling.credit.overdue_at().min(if paused_until > now { paused_until } else { NEVER })
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.policy.prefetch == Prefetch::Adaptive
    }

    fn unfinished(&self) -> u32 {
        self.held.len() as u32 + self.table.running()
    }

    fn adaptive_batch(&self, now: Nanos) -> u32 {
        let credit = &self.pulling.credit;
        let lookahead = if self.held_bytes < BYTE_BUDGET { self.pace.lookahead() } else { 0 };
        let busy = self.table.running() + self.parking.saturating_sub(FREE_PARKING);
        let free = self.policy.concurrency.saturating_sub(busy);
        let stock = credit.total() + self.held.len() as u32;
        let missing = (self.policy.concurrency.saturating_add(lookahead))
            .saturating_sub(busy + stock)
            .min(MAX_ASKED.saturating_sub(credit.total()));
        if missing == 0 || credit.pulls() >= MAX_OPEN_PULLS {
            return 0;
        }
        // An older pull is waiting at the server, which shows that a further one would wait too.
        let flowing = || {
            let sent = credit.oldest_sent();
            sent.is_none_or(|sent| now <= sent + 2 * self.pace.round_trip())
        };
        let half_empty = missing >= stock.min(MAX_ASKED / 2);
        if half_empty || (stock < free && flowing()) { missing } else { 0 }
    }

    /// As in nats.go: a message counts until its handler returns, and the buffer is topped up
    /// when fewer than half, rounded up, are left.
    fn buffer_refill(&mut self, size: u32) -> u32 {
        let unfinished = self.unfinished();
        let pulling = &mut self.pulling;
        let finished = pulling.arrivals - u64::from(unfinished);
        pulling.read_expiries(finished + u64::from(self.policy.concurrency) - 1);
        let pending = pulling.credit.total() + pulling.unread_credit + unfinished;
        if pending < size.div_ceil(2) { size - pending } else { 0 }
    }
}
