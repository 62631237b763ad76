//! One run on virtual time.
//!
//! The server's clock is set back by the way there, so that what a client sends takes effect at
//! once and the way back takes a whole round trip. No client can tell, and it halves the events.

use super::NEVER;
use super::consumer::{Consumer, Message};
use super::crew::{Crew, Held};
use super::scope::{self, Outside, Watch};
use ackwise_delivery::{Action, Delivery, DeliveryId, Ending, PullEnd};
use ackwise_experiment::Nanos;
use ackwise_experiment::arrivals::Schedule;
use ackwise_experiment::record::{Closing, Publish, Recorder};
use ackwise_experiment::result::Run;
use ackwise_experiment::scenario::{DeadLetters, Retention, Scenario};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

/// What is on its way to a worker.
#[derive(Clone, Copy, Debug)]
enum Inbound {
    Message(Message),
    PullEnd(PullEnd),
    Parked(DeliveryId),
}

/// What happens seldom enough for a heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Appointment {
    Sample,
    Kill { count: u32 },
    Revive { count: u32 },
    Wake { worker: u32 },
}

pub(crate) struct Simulation {
    recorder: Recorder,
    consumer: Consumer,
    crew: Crew,
    watch: Watch,
    schedule: Schedule,
    next_publish: Nanos,
    inbound: VecDeque<(Nanos, u32, Inbound)>,
    agenda: BinaryHeap<Reverse<(Nanos, Appointment)>>,
    sampled: Nanos,
    round_trip: Nanos,
    message_bytes: u32,
    load_ends: Nanos,
    /// Whether the advisory service runs.
    parks_exhausted: bool,
    /// Whether it also finds a terminated message still in the stream.
    parks_terminated: bool,
}

impl Simulation {
    pub(crate) fn new(scenario: &Scenario, seed: u64) -> Result<Self, Outside> {
        scope::check(scenario)?;
        let round_trip = scope::round_trip(scenario);
        let mut schedule = Schedule::new(&scenario.load, seed);
        let serves = scenario.workers.dead_letters() != DeadLetters::None;
        let mut simulation = Self {
            recorder: Recorder::new(scenario, seed),
            consumer: Consumer::new(&scenario.consumer.settings()),
            crew: Crew::new(scenario, seed, round_trip),
            watch: Watch::new(scenario),
            next_publish: schedule.next().unwrap_or(NEVER),
            schedule,
            inbound: VecDeque::new(),
            agenda: BinaryHeap::from([Reverse((0, Appointment::Sample))]),
            sampled: 0,
            round_trip,
            message_bytes: scope::message_bytes(scenario) as u32,
            load_ends: scenario.load.window_end().unwrap_or(0),
            parks_exhausted: serves,
            parks_terminated: serves && scenario.stream.retention == Retention::Limits,
        };
        for incident in scenario.incidents.iter().filter(|incident| incident.victims() > 0) {
            let (span, count) = (incident.span(&scenario.load), incident.victims());
            simulation.agenda.push(Reverse((span.start, Appointment::Kill { count })));
            simulation.agenda.push(Reverse((span.end, Appointment::Revive { count })));
        }
        (0..scenario.load.backlog).for_each(|_| simulation.publish(0, 0));
        (0..scenario.workers.count).for_each(|worker| simulation.drive(0, worker));
        simulation.deliver(0);
        Ok(simulation)
    }

    /// Plays up to the next sample of the counters. Returns `false` once the run is over.
    pub(crate) fn advance(&mut self) -> Result<bool, Outside> {
        while let Some(&Reverse((now, appointment))) = self.agenda.peek() {
            if !self.advance_to(now) {
                continue;
            }
            self.agenda.pop();
            match appointment {
                Appointment::Sample => return self.sample(now),
                Appointment::Kill { count } => self.kill(now, count),
                Appointment::Revive { count } => (0..count).for_each(|worker| {
                    self.recorder.worker_revived(now);
                    self.drive(now, worker);
                }),
                Appointment::Wake { worker } => {
                    let member = &mut self.crew.members[worker as usize];
                    if member.wakes == now {
                        member.wakes = NEVER;
                        member.core.handle_timeout(now);
                        self.drive(now, worker);
                    }
                }
            }
            self.deliver(now);
        }
        Ok(false)
    }

    /// The record so far, and its time.
    pub(crate) fn record(&self) -> (Nanos, &Recorder) {
        (self.sampled, &self.recorder)
    }

    fn sample(&mut self, now: Nanos) -> Result<bool, Outside> {
        let counters = self.consumer.counters();
        self.sampled = now;
        self.recorder.sample(now, counters);
        self.watch.sample(now, &self.consumer)?;
        let limit = self.recorder.longest_run();
        let next = (now + self.recorder.sample_period()).min(limit);
        self.agenda.push(Reverse((next, Appointment::Sample)));
        let drained = counters.num_pending + counters.num_ack_pending == 0
            && self.inbound.is_empty()
            && self.recorder.workers_are_idle();
        Ok(now < limit && (now < self.load_ends || !drained))
    }

    /// Plays every frequent event before `until`. Returns `false` if the agenda grew on the way.
    fn advance_to(&mut self, until: Nanos) -> bool {
        let appointments = self.agenda.len();
        while self.agenda.len() == appointments {
            let arrival = self.inbound.front().map_or(NEVER, |next| next.0);
            let (end, timer) = (self.crew.next_end(), self.consumer.timeout());
            let now = arrival.min(end).min(timer).min(self.next_publish);
            if now >= until {
                return true;
            } else if now == arrival {
                self.receive(now);
            } else if now == end {
                if let Some(worker) = self.crew.end_handler(now, &mut self.recorder) {
                    self.drive(now, worker);
                }
            } else if now == self.next_publish {
                self.publish(now, now + self.round_trip);
                self.next_publish = self.schedule.next().unwrap_or(NEVER);
            } else {
                let (inbound, arrives) = (&mut self.inbound, now + self.round_trip);
                self.consumer.handle_timeout(now, |worker, unused| {
                    inbound.push_back((
                        arrives,
                        worker,
                        Inbound::PullEnd(PullEnd::Expired { unused }),
                    ));
                });
            }
            self.deliver(now);
        }
        false
    }

    #[inline]
    fn publish(&mut self, now: Nanos, confirmed: Nanos) {
        let number = self.recorder.plan(now);
        self.recorder.published(confirmed, number, Publish::Stored(self.consumer.store()));
    }

    #[inline]
    fn deliver(&mut self, now: Nanos) {
        while let Some((worker, message)) = self.consumer.deliver(now) {
            self.inbound.push_back((now + self.round_trip, worker, Inbound::Message(message)));
        }
        self.park_exhausted(now);
    }

    #[inline]
    fn park_exhausted(&mut self, now: Nanos) {
        while let Some(number) = self.consumer.advisories.pop() {
            if self.parks_exhausted {
                self.park_by_advisory(now, number);
            }
        }
    }

    /// The service gets the advisory, fetches the message and stores its copy.
    fn park_by_advisory(&mut self, now: Nanos, number: u32) {
        self.recorder.dead_lettered(now + 3 * self.round_trip, number);
    }

    #[inline]
    fn receive(&mut self, now: Nanos) {
        let Some((_, worker, inbound)) = self.inbound.pop_front() else { return };
        let core = &mut self.crew.members[worker as usize].core;
        match inbound {
            Inbound::Message(message) => {
                let held = Held { message, arrived: now };
                self.recorder.delivered(now, held.at(worker), u64::from(message.number) + 1);
                let delivery = Delivery { attempt: message.attempt, bytes: self.message_bytes };
                core.handle_message(now, held, delivery);
            }
            Inbound::PullEnd(end) => core.handle_pull_end(now, end),
            Inbound::Parked(id) => core.handle_parked(now, id, true),
        }
        self.drive(now, worker);
    }

    /// Does what a worker's state machine asks for.
    fn drive(&mut self, now: Nanos, worker: u32) {
        self.crew.start_handlers(now, worker, &mut self.recorder);
        while let Some(action) = self.crew.members[worker as usize].core.poll_action(now) {
            match action {
                Action::Pull(pull) if self.consumer.pull(now, worker, pull) => {}
                Action::Pull(pull) => {
                    let refusal = Inbound::PullEnd(PullEnd::Refused { batch: pull.batch });
                    self.inbound.push_back((now + self.round_trip, worker, refusal));
                }
                Action::Settle(held, ending) => self.settle(now, worker, held, ending),
                Action::Progress(held) => {
                    self.consumer.reply(now, held.message, ackwise_delivery::Reply::Progress);
                }
                Action::Cancel(..) => self.crew.cancel_oldest(now, worker, &mut self.recorder),
                Action::Park(id, held, _) => {
                    self.recorder.dead_lettered(now, held.message.number);
                    self.inbound.push_back((now + self.round_trip, worker, Inbound::Parked(id)));
                }
                Action::CheckConnection => {
                    self.crew.members[worker as usize].core.handle_connected(now);
                }
                Action::StopPulling => self.consumer.drop_pulls(worker),
            }
        }
        let member = &mut self.crew.members[worker as usize];
        if let Some(at) = member.core.poll_timeout().filter(|at| *at < member.wakes) {
            member.wakes = at.max(now);
            self.agenda.push(Reverse((member.wakes, Appointment::Wake { worker })));
        }
    }

    #[inline]
    fn settle(&mut self, now: Nanos, worker: u32, held: Held, ending: Ending) {
        self.recorder.settled(now, held.at(worker), ending);
        if let Some(reply) = ending.reply() {
            self.consumer.reply(now, held.message, reply);
        }
        if self.parks_terminated && matches!(ending, Ending::Terminated) {
            self.park_by_advisory(now, held.message.number);
        }
    }

    fn kill(&mut self, now: Nanos, count: u32) {
        for worker in 0..count {
            self.recorder.worker_killed(now, worker);
            self.consumer.drop_pulls(worker);
        }
        self.crew.stop(now, count, &mut self.recorder);
        self.inbound.retain(|(_, worker, _)| *worker >= count);
    }

    /// Ends the run at its last sample.
    pub(crate) fn finish(mut self) -> Result<Run, Outside> {
        let now = self.sampled;
        self.crew.stop(now, self.crew.members.len() as u32, &mut self.recorder);
        self.consumer.notice_last_attempts();
        self.park_exhausted(now);
        let server = self.consumer.counters();
        let unsettled: FxHashSet<_> = self.consumer.unsettled().map(u64::from).collect();
        let in_stream = |sequence: u64| {
            sequence > server.delivered_stream_seq || unsettled.contains(&(sequence - 1))
        };
        let closing = Closing { at: now, server, in_stream: &in_stream, backlog_stored_in: None };
        let run = self.recorder.finish(&closing);
        self.watch.finish(&run)?;
        Ok(run)
    }
}
