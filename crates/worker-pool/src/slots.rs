//! The state that the driver shares with the runners, which are the tasks that run handlers.
//!
//! A task for each message would cost more than all the rest of the pool, so runners live on and
//! take one message after another. While handlers return within microseconds, one runner works
//! through the queue alone: waking a second thread would take longer than the work.
//!
//! Tokio keeps the task woken last for the current thread. So a runner wakes nobody just before a
//! handler, which might keep that thread, but only when it is about to leave the thread itself.

use crate::observer::Observers;
use crate::{Job, Verdict};
use ackwise_delivery::{DeliveryId, Nanos, Outcome, Worker};
use slab::Slab;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::task::AbortHandle;

/// One thread gets through 200,000 such handlers a second, which is about all that a server sends.
const QUICK: Duration = Duration::from_micros(5);
/// A handler that was expected to be quick and has run this long no longer holds up the others.
const OVERDUE: Nanos = 1_000_000;
/// A handler that keeps its thread this long is computing, and not waiting.
const COMPUTING: Nanos = 5_000_000;
/// For how many handlers after such a one, and at the start, the same is expected.
const WARY_STARTS: u32 = 64;

/// Starts the runner with this number, which waits on the `Notify` when it is idle.
pub(crate) type Spawn = Box<dyn Fn(usize, Arc<Notify>) -> Option<AbortHandle> + Send>;

struct Runner {
    task: AbortHandle,
    wake: Arc<Notify>,
}

pub(crate) struct State {
    pub(crate) worker: Worker<Job>,
    pub(crate) observers: Observers,
    pub(crate) origin: Instant,
    /// The latest time that anyone has brought. It never goes back.
    pub(crate) now: Nanos,
    pub(crate) driver: Option<Waker>,
    /// The pool's future is gone.
    pub(crate) is_dead: bool,

    spawn: Spawn,
    runners: Slab<Runner>,
    idle: Vec<usize>,
    /// Runners that are about to ask for a message.
    searching: usize,
    most_searching: usize,
    /// When a runner last started a handler that should be quick, until that runner pauses.
    sprint: Option<Nanos>,
    wary_starts: u32,
    /// The runner and start of each running handler, by the index of its delivery.
    running: Vec<(usize, Nanos)>,
}

impl State {
    pub(crate) fn new(
        worker: Worker<Job>,
        observers: Observers,
        origin: Instant,
        spawn: Spawn,
    ) -> Self {
        Self {
            worker,
            observers,
            origin,
            now: 0,
            driver: None,
            is_dead: false,
            spawn,
            runners: Slab::new(),
            idle: Vec::new(),
            searching: 0,
            most_searching: 2 * tokio::runtime::Handle::current().metrics().num_workers(),
            sprint: None,
            wary_starts: WARY_STARTS,
            running: Vec::new(),
        }
    }

    #[inline]
    pub(crate) fn advance(&mut self, to: Instant) {
        self.now = self.now.max((to - self.origin).as_nanos() as Nanos);
    }

    #[inline]
    pub(crate) fn instant(&self) -> Instant {
        self.origin + Duration::from_nanos(self.now)
    }

    /// Gets enough runners going for the messages that could start. Each does the same in turn.
    pub(crate) fn dispatch(&mut self) {
        let wanted = match self.sprint {
            _ if self.is_dead => return,
            _ if !self.is_quick() => self.most_searching,
            Some(since) if self.now - since < OVERDUE => return,
            _ => 1,
        };
        // A wedged worker holds nothing, and waits for a runner to show that threads are free again.
        let waiting = self.worker.held().max(self.worker.is_wedged().into());
        let wanted = wanted.min(waiting).min(self.worker.free_slots());
        // A lone task wakes no other thread, so nobody would watch the socket and the timers while
        // it computes. A spare runner wakes one.
        let spare = usize::from(wanted > self.searching && self.wary_starts > 0);
        while self.searching < wanted + spare {
            if let Some(runner) = self.idle.pop() {
                self.runners[runner].wake.notify_one();
            } else {
                let (place, wake) = (self.runners.vacant_entry(), Arc::new(Notify::new()));
                let Some(task) = (self.spawn)(place.key(), wake.clone()) else { return };
                place.insert(Runner { task, wake });
            }
            self.searching += 1;
        }
    }

    /// A runner that was woken, or that gave way to other tasks, is back.
    pub(crate) fn resume(&mut self) {
        self.searching -= 1;
    }

    /// The runner's next message. With none, the runner is idle.
    #[inline]
    pub(crate) fn start(&mut self, runner: usize) -> Option<(DeliveryId, Job)> {
        let Some((id, job)) = self.worker.poll_start(self.now) else {
            self.idle.push(runner);
            self.pause();
            return None;
        };
        if self.running.len() <= id.index() {
            self.running.resize(id.index() + 1, (0, 0));
        }
        self.running[id.index()] = (runner, self.now);
        let at = self.instant();
        self.observers.tell(|observer| observer.started(&job, at));
        self.sprint = self.is_quick().then_some(self.now);
        self.wary_starts = self.wary_starts.saturating_sub(1);
        Some((id, job))
    }

    /// The handler that started at `since` has returned, or waits for the first time.
    #[inline]
    pub(crate) fn note_first_poll(&mut self, since: Nanos) {
        if self.now - since >= COMPUTING {
            self.wary_starts = WARY_STARTS;
        }
    }

    /// Returns `false` if the handler had been cancelled, and its runner with it.
    #[inline]
    pub(crate) fn end(&mut self, id: DeliveryId, job: &Job, end: (Outcome, Verdict)) -> bool {
        let is_current = self.worker.handle_outcome(self.now, id, end.0);
        if is_current {
            self.report_end(id, job, end.1);
        }
        is_current
    }

    /// A runner gives way to other tasks, and will then ask for a message.
    pub(crate) fn give_way(&mut self) {
        self.searching += 1;
        self.pause();
    }

    /// A runner will start nothing for a while, so the others and the driver take over.
    pub(crate) fn pause(&mut self) {
        self.sprint = None;
        self.dispatch();
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }

    pub(crate) fn time_running(&self, id: DeliveryId) -> Duration {
        Duration::from_nanos(self.now - self.running[id.index()].1)
    }

    pub(crate) fn cancel(&mut self, id: DeliveryId, job: &Job, verdict: Verdict) {
        self.runners.remove(self.running[id.index()].0).task.abort();
        self.report_end(id, job, verdict);
    }

    pub(crate) fn kill(&mut self) {
        self.is_dead = true;
        self.idle.clear();
        self.runners.drain().for_each(|runner| runner.task.abort());
    }

    #[inline]
    fn report_end(&mut self, id: DeliveryId, job: &Job, verdict: Verdict) {
        let (at, took) = (self.instant(), self.time_running(id));
        self.observers.tell(|observer| observer.ended(job, at, took, verdict));
    }

    #[inline]
    fn is_quick(&self) -> bool {
        self.worker.handler_time().is_some_and(|mean| mean < QUICK)
    }
}
