//! When each pending message expires.
//!
//! Deadlines of one length expire in the order in which they began, so each length has a plain
//! queue, and only delayed NAKs need a heap. Nothing is removed from the middle: an entry whose
//! ticket has been replaced is skipped when it reaches the front.

use super::NEVER;
use ackwise_delivery::ConsumerSettings;
use ackwise_experiment::{Nanos, nanos};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// Names a pending message in one state. Each change of state issues a new ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) slot: u32,
    pub(super) serial: u32,
}

#[derive(Debug)]
struct Step {
    length: Nanos,
    running: VecDeque<(Nanos, Ticket)>,
}

#[derive(Debug)]
pub(super) struct Deadlines {
    /// One per attempt; the last repeats.
    steps: Vec<Step>,
    delayed: BinaryHeap<Reverse<(Nanos, Ticket)>>,
}

impl Deadlines {
    pub(super) fn new(settings: &ConsumerSettings) -> Self {
        let step =
            |attempt| Step { length: nanos(settings.deadline(attempt)), running: VecDeque::new() };
        let attempts = 1..=settings.backoff.len().max(1) as u32;
        Self { steps: attempts.map(step).collect(), delayed: BinaryHeap::new() }
    }

    /// Starts the deadline of `attempt`, and returns its end.
    #[inline]
    pub(super) fn start(
        &mut self,
        now: Nanos,
        attempt: u32,
        ticket: Ticket,
        is_current: impl Fn(Ticket) -> bool,
    ) -> Nanos {
        let last = self.steps.len() - 1;
        let step = &mut self.steps[(attempt as usize - 1).min(last)];
        if step.running.len() == step.running.capacity() {
            step.running.retain(|entry| is_current(entry.1));
            // With at least half of it free again, the sweep costs a constant per message.
            step.running.reserve(step.running.len().max(256));
        }
        step.running.push_back((now + step.length, ticket));
        now + step.length
    }

    pub(super) fn delay_until(&mut self, due: Nanos, ticket: Ticket) {
        self.delayed.push(Reverse((due, ticket)));
    }

    /// Moves what has expired into `expired`, and returns when the next one will.
    pub(super) fn expire(
        &mut self,
        now: Nanos,
        is_current: impl Fn(Ticket) -> bool,
        expired: &mut Vec<Ticket>,
    ) -> Nanos {
        let mut next = NEVER;
        let mut is_over = |&(due, ticket): &(Nanos, Ticket)| {
            let current = is_current(ticket);
            if current && due > now {
                next = next.min(due);
                return false;
            }
            expired.extend(current.then_some(ticket));
            true
        };
        for step in &mut self.steps {
            while step.running.pop_front_if(|entry| is_over(entry)).is_some() {}
        }
        while self.delayed.peek().is_some_and(|entry| is_over(&entry.0)) {
            self.delayed.pop();
        }
        next
    }
}
