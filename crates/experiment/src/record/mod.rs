//! Accounts for every message of a run. Both engines report here.
//!
//! Messages are known by their own number, never by stream sequence, which a resent publish can
//! double. Times are on the run's clock, in the scenario's own time.

mod by_number;
mod closing;
mod figures;
mod flight;
mod floors;
mod ledger;
mod projection;
mod timeline;
mod times;

pub use closing::{Closing, Tally};
pub use flight::{Arrival, Started};
pub use ledger::Publish;

use crate::fate::Fates;
use crate::result::Measure;
use crate::scenario::Scenario;
use crate::{Nanos, nanos};
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::ConsumerCounters;
use by_number::ByNumber;
use flight::Flight;
use ledger::Ledger;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::SystemTime;
use timeline::{Sample, Timeline};
use times::Times;

const SHORTEST_SAMPLE_PERIOD: Nanos = 100_000_000;
const MOST_SAMPLES: Nanos = 20_000;
const SHORTEST_LOG_INTERVAL: Nanos = 1_000_000_000;
const MOST_LOG_INTERVALS: Nanos = 600;

/// The record of one run.
#[derive(Debug)]
pub struct Recorder {
    scenario: Scenario,
    seed: u64,
    fates: Fates,
    consumer: ConsumerSettings,
    /// The measured window. That of a fixed batch has no end until the run has.
    window: Range<Nanos>,

    ledger: Ledger,
    /// Delivered messages, until they are completed, acked and with no worker.
    flights: ByNumber<Flight>,
    /// When each dead letter with a payload was parked.
    dead_letters: FxHashMap<u32, Nanos>,
    times: Times,
    timeline: Timeline,
    counts: Counts,

    /// Deliveries that each worker has not settled.
    held: Vec<u32>,
    running: u32,
    hung: u32,
    /// Messages that wait for a redelivery after a failure.
    retrying: u64,
    /// When failed last attempts leave the window.
    last_waits: BinaryHeap<Reverse<Nanos>>,
    busy: Area,
    living_workers: Area,
    /// Both of those, for a fixed batch, whose window ends there.
    at_last_completion: Option<(Area, Area)>,
}

#[derive(Debug, Default)]
struct Counts {
    published: u64,
    published_in_window: u64,
    last_published: Nanos,
    refused: u64,
    blocked: Nanos,
    deliveries: u64,
    distinct_deliveries: u64,
    redeliveries_nak: u64,
    redeliveries_worker_lost: u64,
    last_worker_lost: Nanos,
    handler_runs: u64,
    handler_time: u128,
    wasted_time: u128,
    /// Of the handlers that ran to their end: how many, the time asked for and the time taken.
    timed_runs: u64,
    time_asked: u128,
    time_taken: u128,
    completed: u64,
    completed_in_window: u64,
    last_completed: Nanos,
    duplicates: u64,
}

/// The integral over time of a count that moves by steps.
#[derive(Clone, Copy, Debug, Default)]
struct Area {
    level: i64,
    weighted_steps: i128,
}

impl Area {
    #[inline]
    fn step(&mut self, at: Nanos, by: i64) {
        self.level += by;
        self.weighted_steps += i128::from(by) * i128::from(at);
    }

    fn until(&self, end: Nanos) -> f64 {
        (i128::from(self.level) * i128::from(end) - self.weighted_steps) as f64
    }
}

impl Recorder {
    /// An empty record of `scenario` under `seed`, with all its workers alive.
    pub fn new(scenario: &Scenario, seed: u64) -> Self {
        let window = scenario.load.window_start()..scenario.load.window_end().unwrap_or(Nanos::MAX);
        let mut living_workers = Area::default();
        living_workers.step(window.start, scenario.workers.count.into());
        Self {
            scenario: scenario.clone(),
            seed,
            fates: Fates::new(scenario, seed),
            consumer: scenario.consumer.settings(),
            window,
            ledger: Ledger::default(),
            flights: ByNumber::default(),
            dead_letters: FxHashMap::default(),
            times: Times::default(),
            timeline: Timeline::default(),
            counts: Counts::default(),
            held: vec![0; scenario.workers.count as usize],
            running: 0,
            hung: 0,
            retrying: 0,
            last_waits: BinaryHeap::new(),
            busy: Area::default(),
            living_workers,
            at_last_completion: None,
        }
    }

    /// Also keeps latency over time, for [`Run::interval_log`](crate::result::Run::interval_log).
    pub fn keep_interval_log(&mut self, started: SystemTime) {
        let period = (self.longest_run() / MOST_LOG_INTERVALS).max(SHORTEST_LOG_INTERVAL);
        self.times.keep_log(started, period);
    }

    /// When the run ends at the latest: at the end of the load, plus the drain.
    pub fn longest_run(&self) -> Nanos {
        let load = &self.scenario.load;
        load.window_end().unwrap_or(0) + nanos(load.drain)
    }

    /// How often to call [`sample`](Self::sample).
    pub fn sample_period(&self) -> Nanos {
        (self.longest_run() / MOST_SAMPLES).max(SHORTEST_SAMPLE_PERIOD)
    }

    /// The run's fates.
    pub fn fates(&self) -> &Fates {
        &self.fates
    }

    /// A message is due at `at`; a backlog at 0. Returns its number, which counts from 0.
    #[inline]
    pub fn plan(&mut self, at: Nanos) -> u32 {
        self.ledger.push(at)
    }

    /// The generator was `late` by its own fault for a message that was due at `planned`.
    #[inline]
    pub fn sent(&mut self, planned: Nanos, late: Nanos) {
        if self.window.contains(&planned) {
            self.times.record(Measure::SendLateness, late);
        }
    }

    /// The server held the generator back.
    pub fn blocked(&mut self, time: Nanos) {
        self.counts.blocked += time;
    }

    /// A publish has its outcome. It may come after the message's first delivery.
    #[inline]
    pub fn published(&mut self, now: Nanos, number: u32, publish: Publish) {
        let Some(line) = self.ledger.update(number, |line| line.publish = Some(publish)) else {
            return;
        };
        if matches!(publish, Publish::Stored(_))
            && line.planned > 0
            && self.window.contains(&line.planned)
        {
            self.times.record(Measure::PublishToStored, now.saturating_sub(line.planned));
        }
        match publish {
            _ if line.delivered => {}
            Publish::Stored(_) => self.count_published(now),
            Publish::Refused => self.counts.refused += 1,
            Publish::Unconfirmed => {}
        }
    }

    /// The consumer's counters at `now`.
    pub fn sample(&mut self, now: Nanos, server: ConsumerCounters) {
        while self.last_waits.peek().is_some_and(|ends| ends.0 <= now) {
            self.last_waits.pop();
        }
        self.timeline.0.push(Sample {
            at: now,
            server,
            published: self.counts.published,
            completed: self.counts.completed,
            retrying: self.retrying + self.last_waits.len() as u64,
            buffered: self.all_held().saturating_sub(self.running.into()),
        });
    }

    /// The message is in the dead-letter stream **with its payload**, since `at`.
    pub fn dead_lettered(&mut self, at: Nanos, number: u32) {
        if number < self.ledger.len() {
            self.dead_letters.entry(number).or_insert(at);
        }
    }

    /// Whether no worker has anything that could still end. A run is over once the load has ended,
    /// this holds, and the server has nothing outstanding.
    pub fn workers_are_idle(&self) -> bool {
        self.all_held() <= self.hung.into()
    }

    /// The messages completed so far.
    pub fn completed(&self) -> u64 {
        self.counts.completed
    }

    fn all_held(&self) -> u64 {
        self.held.iter().copied().map(u64::from).sum()
    }

    #[inline]
    fn count_published(&mut self, now: Nanos) {
        self.counts.published += 1;
        // A backlog is stored before the clock starts, and is no part of the rate.
        self.counts.published_in_window += u64::from(now > 0 && self.window.contains(&now));
        self.counts.last_published = now;
    }

    #[inline]
    fn clamped(&self, time: Nanos) -> Nanos {
        time.clamp(self.window.start, self.window.end)
    }
}
