//! The server's side of a pull consumer, as nats-server 2.10.23 and later behave.

use super::deadlines::{Deadlines, Ticket};
use super::{MILLISECOND, NEVER};
use ackwise_delivery::{ConsumerSettings, Pull, Reply};
use ackwise_experiment::{Nanos, nanos};
use ackwise_snapshot::ConsumerCounters;
use rustc_hash::FxHashSet;
use slab::Slab;
use std::collections::VecDeque;

/// Every delayed NAK moves the consumer's one timer to this long from now, sooner or later.
const NAK_RESET: Nanos = ackwise_delivery::NAK_TIMER_RESET.as_nanos() as Nanos;
/// A delivery arms the timer this long after its deadline.
const TIMER_SLACK: Nanos = MILLISECOND;
/// With more messages pending, a timer pass gives way to any reply that arrives during it.
const LONG_PASS: usize = 1024;
const PASS_PER_MESSAGE: Nanos = 30;
const PASS_POSTPONED: Nanos = 100 * MILLISECOND;
/// The server's default, which a scenario cannot change.
const MAX_WAITING: usize = 512;

/// One delivery, as its reply subject names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Message {
    /// The stream sequence, from 0.
    pub(super) number: u32,
    pub(super) attempt: u32,
    slot: u32,
}

#[derive(Debug)]
struct Pending {
    number: u32,
    attempt: u32,
    serial: u32,
    /// Whether it only awaits a pull to be sent again.
    queued: bool,
}

#[derive(Debug)]
struct Waiting {
    worker: u32,
    left: u32,
    expires: Nanos,
}

#[derive(Debug)]
pub(super) struct Consumer {
    settings: ConsumerSettings,
    window: usize,
    stored: u32,
    /// The messages that have had their first delivery.
    sent: u32,
    deliveries: u64,
    pending: Slab<Pending>,
    serial: u32,
    deadlines: Deadlines,
    expired: Vec<Ticket>,
    redeliveries: VecDeque<Ticket>,
    timer: Nanos,
    last_reply: Nanos,
    waiting: VecDeque<Waiting>,
    /// Never later than the first expiry of a waiting pull.
    pulls_expire: Nanos,
    redelivered: u64,
    /// Exhausted messages stay in `num_redelivered` until somebody acks them.
    exhausted: FxHashSet<u32>,
    /// The messages of MAX_DELIVERIES advisories that nobody has taken yet.
    pub(super) advisories: Vec<u32>,
}

impl Consumer {
    pub(super) fn new(settings: &ConsumerSettings) -> Self {
        Self {
            settings: settings.clone(),
            window: settings.max_ack_pending.map_or(usize::MAX, |limit| limit as usize),
            stored: 0,
            sent: 0,
            deliveries: 0,
            pending: Slab::new(),
            serial: 0,
            deadlines: Deadlines::new(settings),
            expired: Vec::new(),
            redeliveries: VecDeque::new(),
            timer: NEVER,
            last_reply: 0,
            waiting: VecDeque::new(),
            pulls_expire: NEVER,
            redelivered: 0,
            exhausted: FxHashSet::default(),
            advisories: Vec::new(),
        }
    }

    /// Stores the next message, and returns its stream sequence.
    #[inline]
    pub(super) fn store(&mut self) -> u64 {
        self.stored += 1;
        self.stored.into()
    }

    /// Returns `false` if too many pulls are waiting already.
    #[inline]
    pub(super) fn pull(&mut self, now: Nanos, worker: u32, pull: Pull) -> bool {
        if self.waiting.len() >= MAX_WAITING {
            return false;
        }
        let expires = now + nanos(pull.expires);
        self.waiting.push_back(Waiting { worker, left: pull.batch, expires });
        self.pulls_expire = self.pulls_expire.min(expires);
        true
    }

    pub(super) fn drop_pulls(&mut self, worker: u32) {
        self.waiting.retain(|pull| pull.worker != worker);
    }

    /// A reply counts for the message's current attempt, whichever attempt it answers.
    #[inline]
    pub(super) fn reply(&mut self, now: Nanos, message: Message, reply: Reply) {
        self.last_reply = now;
        let slot = message.slot;
        let pending = self.pending.get(slot as usize).filter(|p| p.number == message.number);
        let Some(&Pending { attempt, queued, .. }) = pending else {
            if matches!(reply, Reply::Ack | Reply::Term) {
                self.exhausted.remove(&message.number);
            }
            return;
        };
        match reply {
            Reply::Ack | Reply::Term => self.remove(slot),
            Reply::Nak | Reply::Progress if queued => {}
            Reply::Nak => self.queue(slot),
            Reply::Progress => self.start_deadline(now, slot, attempt),
            Reply::DelayedNak { nanos } => {
                let gap = nanos.saturating_add(self.settings.nak_distortion_nanos(attempt));
                let ticket = self.renew(slot, false);
                self.deadlines.delay_until(now.saturating_add_signed(gap), ticket);
                self.timer = now + NAK_RESET;
            }
        }
    }

    /// The next delivery and its worker. Redeliveries go first, and pulls take turns.
    #[inline]
    pub(super) fn deliver(&mut self, now: Nanos) -> Option<(u32, Message)> {
        self.waiting.front()?;
        let message = self.next_redelivery().or_else(|| self.next_new())?;
        self.deliveries += 1;
        self.start_deadline(now, message.slot, message.attempt);
        let pull = self.waiting.pop_front()?;
        let worker = pull.worker;
        if pull.left > 1 {
            self.waiting.push_back(Waiting { left: pull.left - 1, ..pull });
        }
        Some((worker, message))
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    #[inline]
    pub(super) fn timeout(&self) -> Nanos {
        self.timer.min(self.pulls_expire)
    }

    /// Does what is due, and tells `pull_expired` the worker and the unused part of each such pull.
    pub(super) fn handle_timeout(&mut self, now: Nanos, mut pull_expired: impl FnMut(u32, u32)) {
        if self.timer <= now {
            self.check_pending(now);
        }
        if self.pulls_expire <= now {
            self.waiting.retain(|pull| {
                if pull.expires <= now {
                    pull_expired(pull.worker, pull.left);
                }
                pull.expires > now
            });
            self.pulls_expire = self.waiting.iter().map(|p| p.expires).min().unwrap_or(NEVER);
        }
    }

    /// Notices the failed last attempts that only wait for a pull, as the end of a live run does.
    pub(super) fn notice_last_attempts(&mut self) {
        let spent = |p: &Pending| p.queued && self.settings.is_last_attempt(p.attempt);
        let slots: Vec<_> = self.pending.iter().filter(|(_, p)| spent(p)).map(|p| p.0).collect();
        slots.into_iter().for_each(|slot| self.exhaust(slot as u32));
    }

    pub(super) fn counters(&self) -> ConsumerCounters {
        ConsumerCounters {
            num_pending: (self.stored - self.sent).into(),
            num_ack_pending: self.pending.len() as u64,
            num_redelivered: self.redelivered + self.exhausted.len() as u64,
            num_waiting: self.waiting.len() as u64,
            deliveries: self.deliveries,
            delivered_stream_seq: self.sent.into(),
            ..ConsumerCounters::default()
        }
    }

    /// The numbers of the messages that are delivered and not settled.
    pub(super) fn unsettled(&self) -> impl Iterator<Item = u32> {
        self.pending.iter().map(|(_, pending)| pending.number)
    }

    #[inline]
    fn next_redelivery(&mut self) -> Option<Message> {
        loop {
            let ticket = self.redeliveries.pop_front()?;
            if !is_current(&self.pending, ticket) {
                continue;
            }
            let pending = &mut self.pending[ticket.slot as usize];
            if self.settings.is_last_attempt(pending.attempt) {
                self.exhaust(ticket.slot);
                continue;
            }
            self.redelivered += u64::from(pending.attempt == 1);
            pending.attempt += 1;
            let (number, attempt) = (pending.number, pending.attempt);
            return Some(Message { number, attempt, slot: ticket.slot });
        }
    }

    #[inline]
    fn next_new(&mut self) -> Option<Message> {
        if self.sent == self.stored || self.pending.len() >= self.window {
            return None;
        }
        let number = self.sent;
        self.sent += 1;
        let slot = self.pending.insert(Pending { number, attempt: 1, serial: 0, queued: false });
        Some(Message { number, attempt: 1, slot: slot as u32 })
    }

    fn check_pending(&mut self, now: Nanos) {
        let count = self.pending.len();
        // A reply just before the pass stands in for one during it, which is as likely.
        if count > LONG_PASS && now - self.last_reply < count as Nanos * PASS_PER_MESSAGE {
            self.timer = now + PASS_POSTPONED;
            return;
        }
        let (pending, mut expired) = (&self.pending, std::mem::take(&mut self.expired));
        self.timer = self.deadlines.expire(now, |t| is_current(pending, t), &mut expired);
        expired.sort_unstable_by_key(|ticket| pending[ticket.slot as usize].number);
        for Ticket { slot, .. } in expired.drain(..) {
            // Only with a single attempt does the timer itself notice exhaustion.
            if self.settings.max_deliver == Some(1) { self.exhaust(slot) } else { self.queue(slot) }
        }
        self.expired = expired;
    }

    #[inline]
    fn start_deadline(&mut self, now: Nanos, slot: u32, attempt: u32) {
        let (ticket, pending) = (self.renew(slot, false), &self.pending);
        let due = self.deadlines.start(now, attempt, ticket, |t| is_current(pending, t));
        self.timer = self.timer.min(due + TIMER_SLACK);
    }

    fn queue(&mut self, slot: u32) {
        let ticket = self.renew(slot, true);
        self.redeliveries.push_back(ticket);
    }

    #[inline]
    fn renew(&mut self, slot: u32, queued: bool) -> Ticket {
        self.serial = self.serial.wrapping_add(1);
        let pending = &mut self.pending[slot as usize];
        (pending.serial, pending.queued) = (self.serial, queued);
        Ticket { slot, serial: self.serial }
    }

    fn exhaust(&mut self, slot: u32) {
        let Pending { number, attempt, .. } = self.pending[slot as usize];
        self.remove(slot);
        self.exhausted.extend((attempt > 1).then_some(number));
        self.advisories.push(number);
    }

    #[inline]
    fn remove(&mut self, slot: u32) {
        self.redelivered -= u64::from(self.pending.remove(slot as usize).attempt > 1);
    }
}

#[inline]
fn is_current(pending: &Slab<Pending>, ticket: Ticket) -> bool {
    pending.get(ticket.slot as usize).is_some_and(|pending| pending.serial == ticket.serial)
}
