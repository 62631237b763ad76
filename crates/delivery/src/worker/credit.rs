//! The messages that a worker has asked for and not yet received.
//!
//! A message does not say which pull it answers, and the server serves pulls in turn. Only the
//! total is exact, so arrivals count against the oldest pull. That errs towards the later expiry,
//! and it hides a lost pull for as long as newer ones are served.

use super::{NEVER, Nanos};
use std::collections::VecDeque;

#[derive(Debug)]
struct OpenPull {
    left: u32,
    sent: Nanos,
    overdue: Nanos,
}

#[derive(Debug, Default)]
pub(super) struct Credit {
    open: VecDeque<OpenPull>,
    total: u32,
    /// When the total last rose from zero.
    owed_since: Nanos,
}

impl Credit {
    #[inline]
    pub(super) fn total(&self) -> u32 {
        self.total
    }

    #[inline]
    pub(super) fn pulls(&self) -> usize {
        self.open.len()
    }

    #[inline]
    pub(super) fn oldest_sent(&self) -> Option<Nanos> {
        self.open.front().map(|pull| pull.sent)
    }

    /// When the oldest pull should have been answered, one way or the other.
    pub(super) fn overdue_at(&self) -> Nanos {
        self.open.front().map_or(NEVER, |pull| pull.overdue)
    }

    /// For how long the total has not been zero.
    pub(super) fn owed_for(&self, now: Nanos) -> Nanos {
        if self.total == 0 { 0 } else { now - self.owed_since }
    }

    #[inline]
    pub(super) fn add(&mut self, batch: u32, sent: Nanos, overdue: Nanos) {
        if self.total == 0 {
            self.owed_since = sent;
        }
        self.open.push_back(OpenPull { left: batch, sent, overdue });
        self.total += batch;
    }

    /// Takes off messages that arrived or expired. Returns how many were on the books.
    #[inline]
    pub(super) fn spend(&mut self, count: u32) -> u32 {
        let spent = count.min(self.total);
        self.total -= spent;
        let mut count = spent;
        while let Some(pull) = self.open.front_mut() {
            if pull.left > count {
                pull.left -= count;
                break;
            }
            count -= pull.left;
            self.open.pop_front();
        }
        spent
    }

    /// Takes off a pull that was refused, which is a recent one.
    pub(super) fn withdraw(&mut self, batch: u32) {
        let mut count = batch.min(self.total);
        self.total -= count;
        while let Some(pull) = self.open.back_mut() {
            if pull.left > count {
                pull.left -= count;
                break;
            }
            count -= pull.left;
            self.open.pop_back();
        }
    }

    pub(super) fn clear(&mut self) {
        self.open.clear();
        self.total = 0;
    }
}
