//! A worker's decisions, as a state machine.

mod credit;
mod events;
mod holding;
mod pace;
mod pulling;
mod settling;
mod shutdown;
mod table;

pub use events::{Action, Delivery, DeliveryId, Ending, Outcome, ParkReason, Pull, PullEnd};

use crate::{ConsumerSettings, Policy, PullLimits};
use holding::Deadlines;
use pace::Pace;
use pulling::Pulling;
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;
use shutdown::Shutdown;
use std::collections::VecDeque;
use std::time::Duration;
use table::{Phase, Table};

/// Nanoseconds since any fixed moment. The time handed to a worker must never go back.
pub type Nanos = u64;

/// Delayed NAKs leave together at multiples of this on the server's clock. Each one postpones the
/// consumer's only timer by 10 ms, so without pauses between them nothing is ever redelivered.
pub const NAK_TICK: Duration = Duration::from_millis(25);

const MILLISECOND: Nanos = 1_000_000;
const SECOND: Nanos = 1000 * MILLISECOND;
const NEVER: Nanos = Nanos::MAX;

/// Caps a duration at some 36 years, so that sums of a few cannot overflow.
#[inline]
fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos().min(1 << 60) as Nanos
}

/// One worker on a pull consumer. `T` stands for a message, and should be cheap to clone.
///
/// After any `handle_*` call, take [`poll_start`](Self::poll_start) and then
/// [`poll_action`](Self::poll_action) until they give `None`, and call
/// [`handle_timeout`](Self::handle_timeout) when [`poll_timeout`](Self::poll_timeout) says.
///
/// ```
/// use ackwise_delivery::{Action, ConsumerSettings, Delivery, Ending, Outcome, Policy, Worker};
///
/// let mut worker = Worker::new(Policy::default(), &ConsumerSettings::default(), 1);
/// assert!(matches!(worker.poll_action(0), Some(Action::Pull(pull)) if pull.batch == 16));
///
/// worker.handle_message(100, "order-1", Delivery { attempt: 1, bytes: 64 });
/// let (id, _message) = worker.poll_start(100).expect("a slot is free");
/// worker.handle_outcome(900, id, Outcome::Success);
/// assert_eq!(worker.poll_action(900), Some(Action::Settle("order-1", Ending::Acked)));
/// ```
#[derive(Debug)]
pub struct Worker<T> {
    policy: Policy,
    handler_timeout: Nanos,
    crash_limit: u32,
    consumer: ConsumerSettings,
    deadlines: Deadlines,
    jitter: Xoshiro256PlusPlus,
    pace: Pace,
    pulling: Pulling,
    connected: bool,
    shutdown: Option<Shutdown>,

    table: Table<T>,
    held: VecDeque<DeliveryId>,
    held_bytes: u64,
    failed: Vec<DeliveryId>,
    /// Refused copies, with the time of their next try.
    refused: VecDeque<(Nanos, DeliveryId)>,
    parking: u32,
    actions: VecDeque<Action<T>>,

    /// What to add to our time to get the server's, within one tick.
    clock_offset: Nanos,
    tick_at: Nanos,
    heartbeat_at: Nanos,
    review_at: Nanos,
    /// Whether the last review found messages that had waited too long.
    stalled: bool,
    /// Never later than any timer. Only `handle_timeout` moves it later.
    wake_at: Nanos,
}

impl<T: Clone> Worker<T> {
    /// A worker that is about to send its first pull. `seed` decides the jitter of its retries.
    pub fn new(mut policy: Policy, consumer: &ConsumerSettings, seed: u64) -> Self {
        policy.concurrency = policy.concurrency.max(1);
        Self {
            handler_timeout: nanos(policy.handler_timeout),
            crash_limit: policy.crash_limit().unwrap_or(u32::MAX),
            consumer: consumer.clone(),
            deadlines: Deadlines::new(consumer),
            jitter: Xoshiro256PlusPlus::seed_from_u64(seed),
            pace: Pace::new(policy.concurrency),
            pulling: Pulling::default(),
            connected: true,
            shutdown: None,
            table: Table::new(),
            held: VecDeque::new(),
            held_bytes: 0,
            failed: Vec::new(),
            refused: VecDeque::new(),
            parking: 0,
            actions: VecDeque::new(),
            clock_offset: 0,
            tick_at: NEVER,
            heartbeat_at: NEVER,
            review_at: NEVER,
            stalled: false,
            wake_at: NEVER,
            policy,
        }
    }

    /// A message has arrived.
    pub fn handle_message(&mut self, now: Nanos, token: T, delivery: Delivery) {
        let Delivery { attempt, bytes } = delivery;
        self.pulling.record_arrival(now);
        let id = self.table.insert(now, token, attempt, bytes);
        self.watch_deadline(now, attempt);
        if attempt > self.crash_limit {
            self.park(id, ParkReason::CrashLimit, 0);
        } else {
            self.hold(now, id);
        }
    }

    /// The next message to run a handler on, if a slot is free. Its timeout starts now.
    pub fn poll_start(&mut self, now: Nanos) -> Option<(DeliveryId, T)> {
        self.pulling.unstarted_reviews = 0;
        if self.table.running() >= self.policy.concurrency {
            return None;
        }
        let id = self.next_held(now)?;
        self.table.start(now, id);
        self.wake_by(now + self.handler_timeout);
        Some((id, self.table[id].token.clone()))
    }

    /// A handler has ended. Returns `false`, and does nothing, if it had been cancelled.
    pub fn handle_outcome(&mut self, now: Nanos, id: DeliveryId, outcome: Outcome) -> bool {
        if self.table.phase(id) != Some(Phase::Running) {
            return false;
        }
        let took = self.table.stop(now, id);
        self.pace.record(took, self.table[id].bytes);
        match outcome {
            Outcome::Success => self.settle(id, Ending::Acked),
            Outcome::Abandon => self.settle(id, Ending::Abandoned),
            Outcome::Retry => self.fail(now, id, None),
            Outcome::RetryAfter(gap) => self.fail(now, id, Some(nanos(gap))),
            Outcome::Permanent => self.give_up(id, ParkReason::Permanent),
        }
        true
    }

    /// The next thing to do.
    pub fn poll_action(&mut self, now: Nanos) -> Option<Action<T>> {
        self.actions.pop_front().or_else(|| self.next_pull(now).map(Action::Pull))
    }

    /// When to call [`handle_timeout`](Self::handle_timeout). Between such calls it only moves
    /// earlier, so a driver seldom has to reset its timer. It may turn out that nothing is due.
    pub fn poll_timeout(&self) -> Option<Nanos> {
        (self.wake_at != NEVER).then_some(self.wake_at)
    }

    /// Does what is due. Calling it early or late is harmless.
    pub fn handle_timeout(&mut self, now: Nanos) {
        if now < self.wake_at {
            return;
        }
        // In this order, since each step can leave work for the ones below it.
        let timers = [
            self.cancel_overdue_handlers(now),
            self.advance_shutdown(now),
            self.review_held(now),
            self.retry_parking(now),
            self.send_due_naks(now),
            self.send_due_heartbeats(now),
            self.check_pulls(now),
        ];
        self.wake_at = timers.into_iter().fold(NEVER, Nanos::min);
    }

    /// The consumer's settings, as just read from the server.
    pub fn handle_consumer(&mut self, now: Nanos, consumer: &ConsumerSettings) {
        if self.consumer != *consumer {
            self.consumer = consumer.clone();
            self.deadlines = Deadlines::new(consumer);
            self.check_heartbeats_by(now);
        }
    }

    /// The limits that the consumer and the server put on pulls.
    pub fn handle_pull_limits(&mut self, limits: PullLimits) {
        self.pulling.limits = limits;
    }

    /// The time that a request takes to the server and back. It starts at 250 µs.
    pub fn handle_round_trip(&mut self, round_trip: Duration) {
        self.pace.set_round_trip(nanos(round_trip));
    }

    /// What is sent at `now` reaches the server when its clock reads `server`. Until this is
    /// called, the two clocks are taken to agree.
    pub fn handle_server_clock(&mut self, now: Nanos, server: Nanos) {
        let tick = nanos(NAK_TICK);
        self.clock_offset = (server % tick + tick - now % tick) % tick;
    }

    /// The connection is down: open pulls are gone, and pulls and heartbeats would only queue up.
    pub fn handle_disconnected(&mut self) {
        self.connected = false;
        self.pulling.suspend();
    }

    /// The server responds again.
    pub fn handle_connected(&mut self, now: Nanos) {
        self.pulling.resume();
        if !std::mem::replace(&mut self.connected, true) {
            self.check_heartbeats_by(now);
        }
    }

    /// The deliveries that have arrived and not ended.
    pub fn unsettled(&self) -> usize {
        self.table.len()
    }

    /// The messages that wait for a handler.
    pub fn held(&self) -> usize {
        self.held.len()
    }

    /// Whether slots are free and nothing starts, as when handlers that never yield have taken
    /// every thread. The worker then pulls nothing until [`poll_start`](Self::poll_start) is called.
    pub fn is_wedged(&self) -> bool {
        // At one review, the slot may have become free only just now.
        self.pulling.unstarted_reviews >= 2
    }

    /// The slots with no handler.
    pub fn free_slots(&self) -> usize {
        (self.policy.concurrency - self.table.running()) as usize
    }

    /// The recent mean time of a handler, once one has ended.
    pub fn handler_time(&self) -> Option<Duration> {
        self.pace.handler_time().map(Duration::from_nanos)
    }

    fn wake_by(&mut self, time: Nanos) {
        self.wake_at = self.wake_at.min(time);
    }

    fn cancel_overdue_handlers(&mut self, now: Nanos) -> Nanos {
        while let Some(id) = self.table.longest_running() {
            let due = self.table[id].since + self.handler_timeout;
            if due > now {
                return due;
            }
            self.actions.push_back(Action::Cancel(id, self.table[id].token.clone()));
            self.handle_outcome(now, id, Outcome::Retry);
        }
        NEVER
    }
}
