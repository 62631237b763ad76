//! Drives a worker, keeps its own account of every delivery, and panics at any action that breaks
//! a promise.

use ackwise_delivery::{
    Action, ConsumerSettings, Delivery, DeliveryId, Ending, Nanos, Outcome, ParkReason, Policy,
    Pull, Worker,
};
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub(crate) struct Account {
    attempt: u32,
    /// When its deadline last began on the server.
    refreshed: Nanos,
    started: Option<Nanos>,
    outcome: Option<Outcome>,
    failed_at: Nanos,
    is_copied: bool,
    was_refused: bool,
    pub(crate) ending: Option<(Nanos, Ending)>,
}

pub(crate) struct Referee {
    pub(crate) worker: Worker<usize>,
    pub(crate) policy: Policy,
    pub(crate) consumer: ConsumerSettings,
    pub(crate) now: Nanos,
    pub(crate) accounts: Vec<Account>,
    pub(crate) running: Vec<(DeliveryId, usize)>,
    pub(crate) cancelled: Vec<DeliveryId>,
    pub(crate) parking: Vec<(DeliveryId, usize)>,
    pub(crate) pulls: Vec<Pull>,
    pub(crate) grace_ends: Option<Nanos>,
    pub(crate) awaits_connection: bool,
    /// Whether nothing has happened that excuses a missed deadline.
    pub(crate) is_undisturbed: bool,
}

impl Referee {
    pub(crate) fn new(policy: Policy, consumer: ConsumerSettings) -> Self {
        Self {
            worker: Worker::new(policy.clone(), &consumer, 7),
            policy,
            consumer,
            now: 0,
            accounts: Vec::new(),
            running: Vec::new(),
            cancelled: Vec::new(),
            parking: Vec::new(),
            pulls: Vec::new(),
            grace_ends: None,
            awaits_connection: false,
            is_undisturbed: true,
        }
    }

    pub(crate) fn arrive(&mut self, attempt: u32, bytes: u32) {
        self.worker.handle_message(self.now, self.accounts.len(), Delivery { attempt, bytes });
        self.accounts.push(Account { attempt, refreshed: self.now, ..Account::default() });
        self.act();
    }

    pub(crate) fn start(&mut self) -> bool {
        let started = self.worker.poll_start(self.now);
        if let Some((id, token)) = started {
            let account = &mut self.accounts[token];
            assert!(account.started.replace(self.now).is_none() && account.ending.is_none());
            assert!(self.policy.crash_limit().is_none_or(|limit| account.attempt <= limit));
            self.running.push((id, token));
            assert!(self.running.len() <= self.policy.concurrency as usize);
        }
        self.act();
        started.is_some()
    }

    pub(crate) fn finish(&mut self, place: usize, outcome: Outcome) {
        let (id, token) = self.running.remove(place);
        (self.accounts[token].outcome, self.accounts[token].failed_at) = (Some(outcome), self.now);
        assert!(self.worker.handle_outcome(self.now, id, outcome));
        self.act();
    }

    pub(crate) fn copy(&mut self, place: usize, is_stored: bool) {
        let (id, token) = self.parking.remove(place);
        self.accounts[token].is_copied |= is_stored;
        self.accounts[token].was_refused |= !is_stored;
        self.worker.handle_parked(self.now, id, is_stored);
        self.act();
    }

    pub(crate) fn shut_down(&mut self, grace: Duration) {
        let ends = self.now + grace.as_nanos() as Nanos;
        self.grace_ends = Some(self.grace_ends.map_or(ends, |earlier| earlier.min(ends)));
        self.worker.handle_shutdown(self.now, grace);
        self.act();
    }

    /// Lets time pass, and wakes the worker whenever it asks.
    pub(crate) fn wait(&mut self, nanos: Nanos) {
        let until = self.now + nanos;
        while let Some(due) = self.worker.poll_timeout().filter(|due| *due <= until) {
            self.now = self.now.max(due);
            self.check_deadlines();
            self.worker.handle_timeout(self.now);
            assert!(self.worker.poll_timeout().is_none_or(|due| due > self.now), "it spins");
            self.act();
        }
        self.now = until;
        self.check_deadlines();
        let timeout = self.policy.handler_timeout.as_nanos() as Nanos;
        for (_, token) in &self.running {
            assert!(self.now < self.accounts[*token].started.unwrap() + timeout, "it overran");
        }
    }

    pub(crate) fn act(&mut self) {
        while let Some(action) = self.worker.poll_action(self.now) {
            match action {
                Action::Pull(pull) => {
                    assert!(pull.batch > 0 && self.grace_ends.is_none() && !self.awaits_connection);
                    self.pulls.push(pull);
                }
                Action::Progress(token) => {
                    assert!(self.policy.heartbeats && self.accounts[token].ending.is_none());
                    self.accounts[token].refreshed = self.now;
                }
                Action::Cancel(id, token) => self.check_cancel(id, token),
                Action::Park(id, token, reason) => {
                    self.check_reason(token, reason);
                    assert!(self.parking.iter().all(|other| other.1 != token));
                    self.parking.push((id, token));
                }
                Action::Settle(token, ending) => {
                    self.check_ending(token, ending);
                    assert!(self.accounts[token].ending.replace((self.now, ending)).is_none());
                }
                Action::CheckConnection => self.awaits_connection = true,
                Action::StopPulling => assert!(self.grace_ends.is_some()),
            }
        }
        assert_eq!(self.worker.unsettled(), self.open().count());
    }

    fn open(&self) -> impl Iterator<Item = &Account> {
        self.accounts.iter().filter(|account| account.ending.is_none())
    }

    fn is_expired(&self, account: &Account) -> bool {
        u128::from(self.now - account.refreshed)
            > self.consumer.deadline(account.attempt).as_nanos()
    }

    fn is_past_grace(&self) -> bool {
        self.grace_ends.is_some_and(|ends| self.now >= ends)
    }

    fn check_deadlines(&self) {
        if self.policy.heartbeats && self.is_undisturbed {
            assert!(!self.open().any(|account| self.is_expired(account)), "a deadline passed");
        }
    }

    fn check_cancel(&mut self, id: DeliveryId, token: usize) {
        let place = self.running.iter().position(|running| *running == (id, token)).unwrap();
        self.running.remove(place);
        self.cancelled.push(id);
        let ran = Duration::from_nanos(self.now - self.accounts[token].started.unwrap());
        if ran >= self.policy.handler_timeout {
            self.accounts[token].outcome = Some(Outcome::Retry);
            self.accounts[token].failed_at = self.now;
        } else {
            assert!(self.is_past_grace(), "a handler was cancelled early");
        }
    }

    fn check_reason(&self, token: usize, reason: ParkReason) {
        let Account { attempt, outcome, started, was_refused, .. } = self.accounts[token];
        // The consumer may have been edited since the first try.
        let is_last = self.consumer.is_last_attempt(attempt) || was_refused;
        let is_spent = is_last || self.policy.max_attempts.is_some_and(|budget| attempt >= budget);
        let is_due = match reason {
            ParkReason::Exhausted => {
                is_spent && matches!(outcome, Some(Outcome::Retry | Outcome::RetryAfter(_)))
            }
            ParkReason::Permanent => outcome == Some(Outcome::Permanent),
            ParkReason::CrashLimit => {
                started.is_none() && Some(attempt) > self.policy.crash_limit()
            }
            ParkReason::Interrupted => is_last && outcome.is_none(),
        };
        assert!(self.policy.parks && is_due, "{reason:?} for {:?}", self.accounts[token]);
    }

    fn check_ending(&self, token: usize, ending: Ending) {
        let account = &self.accounts[token];
        assert!(self.running.iter().chain(&self.parking).all(|other| other.1 != token));
        assert_eq!(ending == Ending::Acked, account.outcome == Some(Outcome::Success));
        assert_eq!(matches!(ending, Ending::Parked(_)), account.is_copied);
        assert_eq!(ending == Ending::Abandoned, account.outcome == Some(Outcome::Abandon));
        match ending {
            Ending::Acked | Ending::Parked(_) | Ending::Abandoned => return,
            Ending::Terminated => return assert!(!self.policy.parks),
            Ending::Silent => {}
            // A stale NAK would hit the attempt that another worker has by now.
            _ => {
                assert!(!(self.policy.paced_naks && self.is_expired(account)), "a late {ending:?}")
            }
        }
        if self.policy.parks
            && self.is_undisturbed
            && self.consumer.is_last_attempt(account.attempt)
        {
            assert!(account.was_refused && self.is_past_grace(), "a last attempt was let go");
        }
        if let Ending::Delayed { gap, held, sent_nanos } = ending {
            let added = self.consumer.nak_distortion_nanos(account.attempt);
            let wait = sent_nanos + if self.policy.paced_naks { added } else { 0 };
            assert_eq!(wait as u128, gap.saturating_sub(held).as_nanos());
            assert!(
                account.was_refused || held.as_nanos() == (self.now - account.failed_at).into()
            );
        }
    }
}
