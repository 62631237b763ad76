//! The workers, and the handlers that they run.

use super::NEVER;
use super::consumer::Message;
use ackwise_delivery::{ConsumerSettings, DeliveryId, Outcome, Policy, Worker};
use ackwise_experiment::fate::Verdict;
use ackwise_experiment::record::{Arrival, Recorder, Started};
use ackwise_experiment::scenario::Scenario;
use ackwise_experiment::{Nanos, nanos};
use slab::Slab;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

/// A delivery that a worker has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Held {
    pub(super) message: Message,
    pub(super) arrived: Nanos,
}

impl Held {
    #[inline]
    pub(super) fn at(self, worker: u32) -> Arrival {
        Arrival { number: self.message.number, attempt: self.message.attempt, worker }
    }
}

#[derive(Debug)]
pub(super) struct Member {
    pub(super) core: Worker<Held>,
    /// The time of its one wake-up on the agenda that still counts.
    pub(super) wakes: Nanos,
    /// The handlers that will meet their timeout, oldest first, as the core cancels them.
    overrunning: VecDeque<Started>,
}

#[derive(Debug)]
struct Running {
    started: Started,
    worker: u32,
    id: DeliveryId,
}

#[derive(Debug)]
pub(super) struct Crew {
    policy: Policy,
    handler_timeout: Nanos,
    settings: ConsumerSettings,
    round_trip: Nanos,
    seed: u64,
    pub(super) members: Vec<Member>,
    running: Slab<Running>,
    /// The end of each running handler above its slot, so that one comparison orders both.
    ends: BinaryHeap<Reverse<u128>>,
}

impl Crew {
    pub(super) fn new(scenario: &Scenario, seed: u64, round_trip: Nanos) -> Self {
        let policy = scenario.policy();
        let mut crew = Self {
            handler_timeout: nanos(policy.handler_timeout),
            policy,
            settings: scenario.consumer.settings(),
            round_trip,
            seed,
            members: Vec::new(),
            running: Slab::new(),
            ends: BinaryHeap::new(),
        };
        crew.members = (0..scenario.workers.count).map(|worker| crew.recruit(worker)).collect();
        crew
    }

    /// Starts a handler in each of the worker's free slots that has a message.
    #[inline]
    pub(super) fn start_handlers(&mut self, now: Nanos, worker: u32, recorder: &mut Recorder) {
        let member = &mut self.members[worker as usize];
        while let Some((id, held)) = member.core.poll_start(now) {
            let started = recorder.started(now, held.at(worker), now - held.arrived);
            if started.fate.verdict == Verdict::Hang || started.fate.takes >= self.handler_timeout {
                member.overrunning.push_back(started);
            } else {
                let slot = self.running.insert(Running { started, worker, id });
                self.ends.push(Reverse(u128::from(now + started.fate.takes) << 64 | slot as u128));
            }
        }
    }

    /// When the next handler ends.
    #[inline]
    pub(super) fn next_end(&self) -> Nanos {
        self.ends.peek().map_or(NEVER, |end| (end.0 >> 64) as Nanos)
    }

    /// Ends that handler, and returns its worker.
    #[inline]
    pub(super) fn end_handler(&mut self, now: Nanos, recorder: &mut Recorder) -> Option<u32> {
        let slot = self.ends.pop()?.0 as u64 as usize;
        let Running { started, worker, id } = self.running.remove(slot);
        recorder.ended(now, started);
        let outcome = match started.fate.verdict {
            Verdict::Success => Outcome::Success,
            Verdict::LostAck => Outcome::Abandon,
            Verdict::Failure | Verdict::Hang => Outcome::Retry,
            Verdict::Permanent => Outcome::Permanent,
        };
        self.members[worker as usize].core.handle_outcome(now, id, outcome);
        Some(worker)
    }

    /// Cancels the worker's oldest handler, which has met its timeout.
    pub(super) fn cancel_oldest(&mut self, now: Nanos, worker: u32, recorder: &mut Recorder) {
        if let Some(started) = self.members[worker as usize].overrunning.pop_front() {
            recorder.cancelled(now, started);
        }
    }

    /// Ends the first `count` workers with all that they do. Their successors wait for a first turn.
    pub(super) fn stop(&mut self, now: Nanos, count: u32, recorder: &mut Recorder) {
        for worker in 0..count {
            let successor = self.recruit(worker);
            let stopped = std::mem::replace(&mut self.members[worker as usize], successor);
            stopped.overrunning.into_iter().for_each(|started| recorder.cancelled(now, started));
        }
        self.running.retain(|_, running| {
            if running.worker < count {
                recorder.cancelled(now, running.started);
            }
            running.worker >= count
        });
        self.ends.retain(|end| self.running.contains(end.0 as u64 as usize));
    }

    fn recruit(&self, worker: u32) -> Member {
        let seed = ackwise_experiment::fate::worker_seed(self.seed, worker);
        let mut core = Worker::new(self.policy.clone(), &self.settings, seed);
        core.handle_round_trip(Duration::from_nanos(self.round_trip));
        Member { core, wakes: NEVER, overrunning: VecDeque::new() }
    }
}
