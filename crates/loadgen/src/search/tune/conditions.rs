//! What a setting must withstand.

use crate::model::{Outside, Simulation};
use crate::search::judge::{self, Shortfall};
use ackwise_experiment::expect::{Bound, Relation};
use ackwise_experiment::fate::Fates;
use ackwise_experiment::metric::{Metric, Metrics};
use ackwise_experiment::result::{CaseResult, Run, ServerFacts};
use ackwise_experiment::scenario::{
    Case, Downstream, Failures, HandlerTime, Incident, IncidentKind, Scenario, Time, Tune,
};
use serde::Serialize;
use std::collections::BTreeSet;
use std::time::Duration;

const USUAL_CRASH_RECOVERY: Time = Time::millis(60_000);
/// How many handler times are drawn to find a slow one.
const DRAWS: u32 = 10_000;
/// Asking whether a run has become hopeless costs about as much as playing this many messages.
const LOOK_COST: f64 = 100.0;
const MOST_LOOKS: f64 = 40.0;
/// Redeliveries per message from which retries are a storm, unless `[expect]` has its own bound.
const STORM: f64 = 3.0;

/// A circumstance in which a setting is tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// More load and a slower handler, both at once. `[expect]` must hold.
    Stressed,
    /// The scenario as written. `[expect]` must hold.
    AsWritten,
    /// Workers die early, for good. The rest must keep up, and lose and park nothing.
    WorkerLost,
}

impl Condition {
    /// The likeliest to fail comes first.
    pub(super) const ALL: [Self; 3] = [Self::Stressed, Self::AsWritten, Self::WorkerLost];
}

/// How a setting did in one condition, by the model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// The condition.
    pub condition: Condition,
    /// The rules that it broke.
    pub shortfalls: Vec<Shortfall>,
    /// What held it back, in a sentence.
    pub why: String,
    /// Its figures.
    pub metrics: Metrics,
    /// Those whose true value may be higher.
    pub lower_bounds: BTreeSet<Metric>,
}

#[derive(Debug)]
pub(super) struct Conditions {
    tune: Tune,
    pub(super) crash_recovery: Time,
    /// Today's scenario under stress, made once since it may copy a million handler times.
    stress: Scenario,
}

impl Conditions {
    pub(super) fn new(today: &Scenario) -> Self {
        let tune = today.tune.clone();
        let mut stress = today.clone();
        stress.load.scale_rates(1.0 + tune.more_load.0);
        slow_down(&mut stress, 1.0 + tune.slower_handler.0);
        let crash_recovery = tune.crash_recovery.unwrap_or_else(|| {
            let slowest = if today.policy().heartbeats { Duration::ZERO } else { slowest(&stress) };
            let minutes = crate::search::round_up(2.0 * slowest.as_secs_f64() / 60.0);
            Time(USUAL_CRASH_RECOVERY.0.mul_f64(minutes))
        });
        Self { tune, crash_recovery, stress }
    }

    pub(super) fn stressed(&self, setting: &Scenario) -> Scenario {
        let (consumer, workers) = (setting.consumer.clone(), setting.workers.clone());
        Scenario { consumer, workers, ..self.stress.clone() }
    }

    /// The conditions that differ from each other.
    pub(super) fn all(&self) -> impl Iterator<Item = Condition> {
        Condition::ALL.into_iter().filter(|condition| match condition {
            Condition::Stressed => self.tune.more_load.0 + self.tune.slower_handler.0 > 0.0,
            Condition::AsWritten => true,
            Condition::WorkerLost => self.tune.lost_workers > 0,
        })
    }

    /// What rules a setting out without a run.
    pub(super) fn objection(&self, setting: &Scenario) -> Option<Shortfall> {
        let invalid = setting.validate().err();
        let invalid = invalid.map(|why| Shortfall::new("valid settings", why.to_string(), 100.0));
        invalid
            .or_else(|| self.slow_recovery(setting))
            .or_else(|| judge::window(&self.stressed(setting)))
    }

    /// Runs a setting in one condition. `None` once it is sure to miss by more than `give_up_at`.
    pub(super) fn check(
        &self,
        setting: &Scenario,
        condition: Condition,
        give_up_at: f64,
    ) -> Option<Check> {
        let scenario = match condition {
            Condition::Stressed => self.stressed(setting),
            Condition::AsWritten => setting.clone(),
            Condition::WorkerLost => self.bereaved(setting),
        };
        let bounds = match condition {
            Condition::Stressed => {
                bounds(&scenario).into_iter().filter(judge::binds_under_more_load).collect()
            }
            Condition::AsWritten => bounds(&scenario),
            Condition::WorkerLost => judge::bounds(&scenario, |_| false),
        };
        let repeat = |repeat| run(&scenario, scenario.seed_of(repeat), &bounds, give_up_at);
        let runs = match (0..scenario.repeats).map(repeat).collect::<Result<Option<_>, _>>() {
            Ok(runs) => runs?,
            Err(outside) => {
                let why = outside.to_string();
                let shortfalls = vec![Shortfall::new("the model's reach", why, 50.0)];
                let (metrics, lower_bounds) = Default::default();
                let why = "It was not run to its end.".into();
                return Some(Check { condition, shortfalls, why, metrics, lower_bounds });
            }
        };
        let case =
            Case { name: String::new(), settings: Default::default(), baseline: false, scenario };
        let result = CaseResult::new(&case, ServerFacts::default(), runs);
        let mut shortfalls = judge::shortfalls(&result, &case.scenario, &bounds);
        // A dying worker may hold nothing at that moment, so a run alone would not show this.
        shortfalls
            .extend(self.slow_recovery(setting).filter(|_| Some(condition) == self.all().last()));
        let why = judge::why(&result, &shortfalls);
        let CaseResult { metrics, lower_bounds, .. } = result;
        Some(Check { condition, shortfalls, why, metrics, lower_bounds })
    }

    fn slow_recovery(&self, setting: &Scenario) -> Option<Shortfall> {
        let (wait, limit) = (Time(setting.consumer.settings().deadline(1)), self.crash_recovery);
        (wait > limit).then(|| {
            let rule = format!("crash recovery within {limit}");
            let miss = (wait.seconds() / limit.seconds()).ln().min(10.0);
            Shortfall::new(
                rule,
                format!("a dead worker's messages wait {wait} (expected <= {limit})"),
                miss,
            )
        })
    }

    fn bereaved(&self, setting: &Scenario) -> Scenario {
        let mut scenario = setting.clone();
        let length = scenario.load.window_length().unwrap_or_default();
        scenario.incidents.retain(|incident| incident.victims() == 0);
        scenario.incidents.push(Incident {
            kind: IncidentKind::KillWorkers,
            at: Time(length.0 / 10),
            lasts: None,
            share: None,
            factor: None,
            count: Some(self.tune.lost_workers.min(setting.workers.count)),
        });
        scenario
    }
}

/// Where `[expect]` holds, so does this: hammering a downstream through an outage is no answer.
pub(super) fn bounds(scenario: &Scenario) -> Vec<Bound> {
    let (mut bounds, metric) = (judge::bounds(scenario, |_| true), Metric::RedeliveryOverhead);
    if bounds.iter().all(|bound| bound.metric != metric) {
        bounds.push(Bound { metric, relation: Relation::AtMost, limit: STORM });
    }
    bounds
}

fn run(
    scenario: &Scenario,
    seed: u64,
    bounds: &[Bound],
    give_up_at: f64,
) -> Result<Option<Run>, Outside> {
    let mut simulation = Simulation::new(scenario, seed)?;
    let looks = (scenario.load.expected_messages() / LOOK_COST).clamp(2.0, MOST_LOOKS);
    let period = scenario.load.window_end().unwrap_or(0) / looks as u64;
    let mut next_look = period;
    while simulation.advance()? {
        let (now, recorder) = simulation.record();
        if now >= next_look && give_up_at.is_finite() {
            next_look = now + period;
            if certain_miss(&recorder.floors(), bounds) > give_up_at {
                return Ok(None);
            }
        }
    }
    simulation.finish().map(Some)
}

fn certain_miss(floors: &Metrics, bounds: &[Bound]) -> f64 {
    let upper = |bound: &&Bound| !matches!(bound.relation, Relation::AtLeast | Relation::Above);
    let miss = |bound: &Bound| {
        let floor = *floors.get(&bound.metric)?;
        // A storm takes long to play, however narrowly it misses.
        let storms = bound.metric == Metric::RedeliveryOverhead && floor > STORM;
        let miss = if storms { f64::INFINITY } else { judge::distance(bound, floor) };
        (floor > bound.limit).then_some(miss)
    };
    bounds.iter().filter(upper).filter_map(miss).sum()
}

fn slow_down(scenario: &mut Scenario, factor: f64) {
    let slower = |time: &mut Time| time.0 = time.0.mul_f64(factor);
    scenario.handler.failure_time.iter_mut().for_each(slower);
    match &mut scenario.handler.time {
        HandlerTime::Fixed(time) | HandlerTime::Exponential(time) => slower(time),
        HandlerTime::LogNormal { p50, p99 } => [p50, p99].into_iter().for_each(slower),
        HandlerTime::Samples(_) => {
            let times = scenario.inputs.times.iter();
            scenario.inputs.times = times.map(|&time| (time as f64 * factor) as u64).collect();
        }
    }
}

/// About the 99.99th percentile of an undisturbed handler.
fn slowest(scenario: &Scenario) -> Duration {
    let calm = Scenario {
        failures: Failures::default(),
        downstream: Downstream::default(),
        incidents: Vec::new(),
        ..scenario.clone()
    };
    let fates = Fates::new(&calm, 0);
    let slowest = (0..DRAWS).map(|number| fates.of(number, 1, 0, 1).takes).max().unwrap_or(0);
    Duration::from_nanos(slowest).min(scenario.policy().handler_timeout)
}
