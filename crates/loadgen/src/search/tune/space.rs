//! The settings that may be tried: one ordered axis for each knob.

use super::conditions::Conditions;
use ackwise_delivery::Prefetch as Fetching;
use ackwise_experiment::fate::Fates;
use ackwise_experiment::scenario::{
    Choice, Consumer, Knob, OnFailure, Prefetch, Scenario, Time, Tune, Workers,
};
use std::iter::successors;

pub(super) const AXES: usize = 7;
/// The axis that decides the cost.
pub(super) const WORKERS: usize = 0;

/// A place on each axis.
pub(super) type Candidate = [usize; AXES];

/// In milliseconds, as are the schedules.
pub(super) const DEADLINES: [u64; 18] = [
    100, 250, 500, 1_000, 2_000, 5_000, 10_000, 15_000, 30_000, 45_000, 60_000, 120_000, 300_000,
    600_000, 1_200_000, 1_800_000, 3_600_000, 7_200_000,
];
const SCHEDULES: [&[u64]; 9] = [
    &[100, 250, 500, 1_000],
    &[250, 1_000, 2_000],
    &[500, 2_000, 5_000],
    &[1_000, 5_000, 10_000],
    &[1_000, 5_000, 15_000],
    &[1_000, 5_000, 15_000, 30_000],
    &[1_000, 5_000, 15_000, 30_000, 60_000],
    &[5_000, 30_000, 120_000],
    &[30_000, 120_000, 600_000],
];
const ATTEMPTS: [i32; 9] = [3, 5, 8, 12, 16, 20, 30, 50, 100];
const WINDOWS: [i32; 13] =
    [10, 20, 50, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000];
const PREFETCHES: [i32; 10] = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1_000];
const MOST_WORKERS: i32 = Workers::MOST as i32;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    /// Today's, of a kind that the others on its axis cannot say.
    Kept,
    Workers(i32),
    AckWait(Time),
    Backoff(Vec<Time>),
    RetryDelays(Vec<Time>),
    MaxDeliver(i32),
    MaxAttempts(i32),
    Window(i32),
    Prefetch(i32),
}

impl Value {
    pub(super) fn apply(&self, scenario: &mut Scenario) {
        let (consumer, workers) = (&mut scenario.consumer, &mut scenario.workers);
        match self {
            Self::Kept => {}
            Self::Workers(count) => workers.count = count.unsigned_abs(),
            Self::AckWait(time) => (consumer.ack_wait, consumer.backoff) = (Some(*time), None),
            Self::Backoff(list) => {
                (consumer.ack_wait, consumer.backoff) = (list.first().copied(), Some(list.clone()));
            }
            Self::RetryDelays(list) => {
                (workers.on_failure, workers.retry_delays) = (OnFailure::Delay, Some(list.clone()));
            }
            Self::MaxDeliver(most) => consumer.max_deliver = Some(*most),
            Self::MaxAttempts(most) => workers.max_attempts = Some(most.unsigned_abs()),
            Self::Window(most) => consumer.max_ack_pending = Some(*most),
            Self::Prefetch(count) => workers.prefetch = Some(Prefetch::Fixed(count.unsigned_abs())),
        }
    }

    /// Orders an axis so that neighbours behave alike.
    fn size(&self) -> u128 {
        match self {
            Self::Kept => 0,
            Self::AckWait(time) => time.0.as_nanos(),
            Self::Backoff(list) => list.first().map_or(0, |first| first.0.as_nanos()),
            Self::RetryDelays(list) => list.last().map_or(0, |last| last.0.as_nanos()),
            Self::Workers(n)
            | Self::MaxDeliver(n)
            | Self::MaxAttempts(n)
            | Self::Window(n)
            | Self::Prefetch(n) => u128::try_from(*n).unwrap_or(u128::MAX),
        }
    }
}

#[derive(Debug)]
pub(super) struct Axis {
    pub(super) values: Vec<Value>,
    /// The place of today's value, unless the user has ruled it out.
    pub(super) today: Option<usize>,
}

#[derive(Debug)]
pub(super) struct Space {
    today: Scenario,
    pub(super) axes: [Axis; AXES],
}

impl Space {
    pub(super) fn new(today: &Scenario, conditions: &Conditions) -> Self {
        let (tune, settings, policy) = (&today.tune, today.consumer.settings(), today.policy());
        let limit = Consumer::written;
        let axis = |knob, now: Value, mut values: Vec<Value>| {
            if tune.keep.contains(&knob) || values.is_empty() {
                values = vec![now.clone()];
            }
            let mut distinct: Vec<Value> = Vec::new();
            for value in values {
                distinct.extend((!distinct.contains(&value)).then_some(value));
            }
            distinct.sort_by_key(Value::size);
            Axis { today: distinct.iter().position(|value| *value == now), values: distinct }
        };
        // A ladder serves a range that the user gave and, if `usual`, a knob that they left open.
        let counts =
            |knob, wrap: fn(i32) -> Value, now, pin: &Option<Choice<i32>>, all: &[i32], usual| {
                let round = all.iter().copied().chain([now]);
                let values = match pin {
                    Some(choice) => choice.values(round),
                    None => round.filter(|_| usual).collect(),
                };
                axis(knob, wrap(now), values.into_iter().map(wrap).collect())
            };

        let own_budget =
            today.workers.max_attempts.is_some() || policy.parks && settings.max_deliver.is_none();
        let (count, window) = (limit(Some(today.workers.count)), limit(settings.max_ack_pending));
        let (deliveries, budget) = (limit(settings.max_deliver), limit(policy.max_attempts));
        let workers = worker_counts(today, conditions);
        let server_counts = deliveries > 0 || !own_budget;
        let (fetched, fixed) = match policy.prefetch {
            Fetching::Adaptive => (-1, false),
            Fetching::Buffer(size) | Fetching::Batch(size) => (limit(Some(size)), true),
        };
        let widens = !today.consumer.keeps_order();
        let (deadline, deadlines) = deadlines(today, conditions.crash_recovery);
        let (schedule, schedules) = schedules(today);
        let Tune { max_deliver, max_attempts, max_ack_pending, .. } = tune;
        let mut axes = [
            counts(Knob::Workers, Value::Workers, count, &tune.workers, &workers, true),
            axis(Knob::AckWait, deadline, deadlines),
            axis(Knob::RetryDelays, schedule, schedules),
            counts(
                Knob::MaxDeliver,
                Value::MaxDeliver,
                deliveries,
                max_deliver,
                &ATTEMPTS,
                server_counts,
            ),
            counts(
                Knob::MaxAttempts,
                Value::MaxAttempts,
                budget,
                max_attempts,
                &ATTEMPTS,
                own_budget,
            ),
            counts(Knob::MaxAckPending, Value::Window, window, max_ack_pending, &WINDOWS, widens),
            counts(Knob::Prefetch, Value::Prefetch, fetched, &tune.prefetch, &PREFETCHES, fixed),
        ];
        // A default that follows other settings, as the budget follows MaxDeliver, goes on doing so.
        for axis in &mut axes[1..] {
            axis.today.into_iter().for_each(|place| axis.values[place] = Value::Kept);
        }
        Self { today: today.clone(), axes }
    }

    pub(super) fn size(&self) -> u64 {
        self.axes.iter().fold(1, |size, axis| size.saturating_mul(axis.values.len() as u64))
    }

    /// Every candidate, those with the fewest workers first.
    pub(super) fn all(&self) -> impl Iterator<Item = Candidate> {
        successors(Some([0; AXES]), |previous: &Candidate| {
            let mut next = *previous;
            let axis = (0..AXES).rfind(|&axis| next[axis] + 1 < self.axes[axis].values.len())?;
            next[axis] += 1;
            next[axis + 1..].fill(0);
            Some(next)
        })
    }

    pub(super) fn scenario(&self, candidate: &Candidate) -> Scenario {
        let mut scenario = self.today.clone();
        let values = self.axes.iter().zip(candidate).map(|(axis, &place)| &axis.values[place]);
        values.for_each(|value| value.apply(&mut scenario));
        scenario
    }

    /// How many knobs other than the worker count differ from today, and by how many steps in all.
    pub(super) fn changes(&self, candidate: &Candidate) -> (usize, usize) {
        let steps = self.axes.iter().zip(candidate).skip(1);
        let steps = steps.map(|(axis, &place)| axis.today.map_or(1, |today| today.abs_diff(place)));
        steps.fold((0, 0), |(knobs, all), steps| (knobs + usize::from(steps > 0), all + steps))
    }
}

/// Every count up to 32 and then steps of 6%, from too few to plenty.
fn worker_counts(today: &Scenario, conditions: &Conditions) -> Vec<i32> {
    let all = successors(Some(1), |&n: &i32| Some(n + (n / 16).max(1)));
    let all = all.take_while(|&n| n < MOST_WORKERS).chain([MOST_WORKERS]);
    if today.tune.workers.is_some() {
        return all.collect();
    }
    let stressed = conditions.stressed(today);
    let busy = stressed.load.mean_rate().unwrap_or(0.0) * Fates::new(&stressed, 0).mean_seconds();
    let full_use = busy / f64::from(today.policy().concurrency);
    let spares = f64::from(today.tune.lost_workers);
    let fewest = (0.9 * full_use).max(spares + 1.0);
    let most = (8.0 * full_use).max(4.0 * f64::from(today.workers.count)).max(4.0 * fewest);
    all.filter(|&n| (fewest..=most).contains(&f64::from(n))).collect()
}

fn deadlines(today: &Scenario, longest: Time) -> (Value, Vec<Value>) {
    let (tune, settings) = (&today.tune, today.consumer.settings());
    let first = Time(settings.deadline(1));
    let now = match today.consumer.backoff.clone().filter(|list| !list.is_empty()) {
        Some(list) => Value::Backoff(list),
        None => Value::AckWait(first),
    };
    let round = DEADLINES.map(Time::millis).into_iter().chain([Time(settings.ack_wait)]);
    let plain = match &tune.ack_wait {
        Some(choice) => choice.values(round),
        None => {
            // The model has no pauses of its own, and real workers do.
            let shortest = Time(longest.0 / 12).min(Time::millis(5_000));
            round.filter(|time| (shortest..=longest).contains(time)).chain([longest]).collect()
        }
    };
    let mut lists = tune.backoff.as_ref().map(|choice| choice.values([])).unwrap_or_default();
    let mut values = Vec::new();
    if tune.ack_wait.is_some() || lists.is_empty() || lists.iter().any(Vec::is_empty) {
        values.extend(plain.iter().copied().map(Value::AckWait));
    }
    if tune.backoff.is_none() && tune.ack_wait.is_none() {
        values.push(now.clone());
        // Only for workers that fail in silence is a backoff list the retry schedule.
        if today.workers.on_failure == OnFailure::Silence {
            lists.extend(plain.iter().map(|first| [1, 2, 4].map(|n| Time(first.0 * n)).to_vec()));
        }
    }
    values.extend(lists.into_iter().filter(|list| !list.is_empty()).map(Value::Backoff));
    (now, values)
}

fn schedules(today: &Scenario) -> (Value, Vec<Value>) {
    let now = match today.workers.on_failure {
        OnFailure::Delay => {
            Value::RetryDelays(today.policy().retry_delays.into_iter().map(Time).collect())
        }
        OnFailure::Nak | OnFailure::Silence => Value::Kept,
    };
    let values = match &today.tune.retry_delays {
        Some(choice) => choice.values([]).into_iter().map(Value::RetryDelays).collect(),
        None => {
            let usual = SCHEDULES.map(|list| list.iter().copied().map(Time::millis).collect());
            usual.map(Value::RetryDelays).into_iter().chain([now.clone()]).collect()
        }
    };
    (now, values)
}
