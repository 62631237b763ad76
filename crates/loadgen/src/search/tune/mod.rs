//! The cheapest settings that meet a scenario's expectations with headroom, by the model.
//!
//! Cheapest means the fewest workers; then the least repeated work, to the nearest percent; then
//! the fewest settings changed; then the most room under every limit.

mod conditions;
mod explore;
mod field;
mod space;

pub use conditions::{Check, Condition};

use super::{Shortfall, judge, searchable};
use crate::model::{self, Outside};
use ackwise_experiment::result::CaseResult;
use ackwise_experiment::scenario::{Case, Invalid, OnFailure, Scenario, Time};
use conditions::Conditions;
use field::Field;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value as Json, json};
use space::{DEADLINES, Space, Value};

/// The default number of candidates lies between these, and is less the longer a run is.
const USUAL_BUDGET: (f64, f64) = (300.0, 1_200.0);
const USUAL_MESSAGES: f64 = 2e8;

/// Called once for each candidate, from any thread.
pub type Progress<'a> = &'a (dyn Fn() + Sync);

/// Why a scenario cannot be tuned.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Untunable {
    /// It lacks something.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The model does not know it.
    #[error(transparent)]
    Outside(#[from] Outside),
}

/// A search over the settings of one case.
#[derive(Debug)]
pub struct Tuner {
    today: Scenario,
    conditions: Conditions,
    space: Space,
}

/// What the search found.
#[derive(Clone, Debug, Serialize)]
pub struct Tuning {
    /// Today's settings.
    pub current: Setting,
    /// The cheapest that pass or, if none does, the closest.
    pub best: Setting,
    /// The longest that a dead worker's messages may wait.
    pub crash_recovery: Time,
    /// The best with other deadlines: duplicates against crash recovery.
    pub by_deadline: Vec<Setting>,
    /// The best with other worker counts: workers against latency.
    pub by_workers: Vec<Setting>,
    /// How much was searched.
    pub effort: Effort,
}

/// Some settings, and how they did.
#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    /// What differs from today.
    pub changes: Vec<Difference>,
    /// Whether they broke no rule in any condition.
    pub passed: bool,
    /// Each condition.
    pub checks: Vec<Check>,
    /// Today's scenario with these settings.
    #[serde(skip)]
    pub scenario: Scenario,
}

/// A scenario key that changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The dotted key.
    pub key: &'static str,
    /// Today's value.
    pub from: Json,
    /// The new one.
    pub to: Json,
}

/// How much was searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Effort {
    /// The combinations within the ranges.
    pub possible: u64,
    /// Those that were looked at.
    pub considered: usize,
    /// Those of them that needed no run to fail.
    pub ruled_out: usize,
    /// Those whose run was cut short.
    pub dropped_early: usize,
    /// Whether none that was passed over could have won.
    pub exhaustive: bool,
}

impl Tuner {
    /// Checks that `today` can be tuned.
    pub fn new(today: &Scenario) -> Result<Self, Untunable> {
        model::check(today)?;
        searchable(today)?;
        if today.expect.is_empty() {
            let problem = "say what to aim for, as in [expect] latency_p99_ms = \"< 2s\"";
            return Err(Invalid::new("expect", problem).into());
        }
        let conditions = Conditions::new(today);
        model::check(&conditions.stressed(today))?;
        Ok(Self { space: Space::new(today, &conditions), conditions, today: today.clone() })
    }

    /// How many candidates to consider unless the user says.
    pub fn usual_budget(&self) -> usize {
        let messages = self.today.load.expected_messages() * f64::from(self.today.repeats);
        let affordable = USUAL_MESSAGES / messages;
        affordable.clamp(USUAL_BUDGET.0, USUAL_BUDGET.1) as usize
    }

    /// Searches on all cores. With no more combinations than `budget`, it finds the true best.
    pub fn search(&self, budget: usize, progress: Progress<'_>) -> Tuning {
        let mut field = Field::new(&self.space, &self.conditions, progress);
        let exhaustive = self.space.size() <= budget as u64;
        if exhaustive {
            explore::enumerate(&mut field);
        } else {
            explore::evolve(&mut field, budget, self.today.seed);
        }
        let best = field.best().or_else(|| Some(field.closest_misses().first()?.1));
        let best = best.map(|best| self.space.scenario(&best));
        let best = best.filter(|best| best.validate().is_ok()).unwrap_or(self.today.clone());
        Tuning {
            current: self.assess(&self.today),
            crash_recovery: self.conditions.crash_recovery,
            by_deadline: self.vary(&best, nearby_deadlines(&best)),
            by_workers: self.vary(&best, nearby_counts(best.workers.count)),
            best: self.assess(&best),
            effort: field.effort(exhaustive),
        }
    }

    /// Runs some settings to the end in every condition.
    pub fn assess(&self, setting: &Scenario) -> Setting {
        let conditions: Vec<_> = self.conditions.all().collect();
        let check = |&condition| self.conditions.check(setting, condition, f64::INFINITY);
        let checks: Vec<_> = conditions.par_iter().filter_map(check).collect();
        let pairs = described(&self.today).into_iter().zip(described(setting));
        let differs = |((key, from), (_, to))| (from != to).then_some(Difference { key, from, to });
        Setting {
            changes: pairs.filter_map(differs).filter(|change| !change.to.is_null()).collect(),
            passed: checks.iter().all(|check| check.shortfalls.is_empty()),
            checks,
            scenario: setting.clone(),
        }
    }

    fn vary(&self, best: &Scenario, values: Vec<Value>) -> Vec<Setting> {
        let assess = |value: &Value| {
            let mut setting = best.clone();
            value.apply(&mut setting);
            setting.validate().is_ok().then(|| self.assess(&setting))
        };
        values.par_iter().filter_map(assess).collect()
    }
}

impl Setting {
    /// These settings as a case, for either engine.
    pub fn case(&self, name: &str, baseline: bool) -> Case {
        let settings = self.changes.iter().map(|change| (change.key.into(), change.to.clone()));
        let scenario = self.scenario.clone();
        Case { name: name.into(), settings: settings.collect(), baseline, scenario }
    }

    /// The check of one condition.
    pub fn check(&self, condition: Condition) -> Option<&Check> {
        self.checks.iter().find(|check| check.condition == condition)
    }

    /// The rules that a run of these settings broke, such as a live one.
    pub fn shortfalls_of(&self, result: &CaseResult) -> Vec<Shortfall> {
        judge::shortfalls(result, &self.scenario, &conditions::bounds(&self.scenario))
    }
}

fn described(scenario: &Scenario) -> [(&'static str, Json); 9] {
    let Scenario { consumer, workers, .. } = scenario.resolved();
    let delays = workers.on_failure == OnFailure::Delay;
    // A budget that only follows MaxDeliver is no setting of its own.
    let follows = scenario.workers.max_attempts.is_none() && consumer.max_deliver != Some(-1);
    [
        ("consumer.ack_wait", json!(consumer.ack_wait)),
        ("consumer.backoff", json!(consumer.backoff)),
        ("consumer.max_deliver", json!(consumer.max_deliver)),
        ("consumer.max_ack_pending", json!(consumer.max_ack_pending)),
        ("workers.count", json!(workers.count)),
        ("workers.prefetch", json!(workers.prefetch)),
        ("workers.on_failure", json!(workers.on_failure)),
        ("workers.retry_delays", json!(workers.retry_delays.filter(|_| delays))),
        ("workers.max_attempts", json!(workers.max_attempts.filter(|_| !follows))),
    ]
}

/// The best's own deadline, with three round ones below it and two above.
fn nearby_deadlines(best: &Scenario) -> Vec<Value> {
    let own = Time(best.consumer.settings().deadline(1));
    let round = DEADLINES.map(Time::millis);
    let shorter = &round[..round.partition_point(|time| *time < own)];
    let longer = round.iter().filter(|time| **time > own).take(2);
    let plain = |time: &Time| Value::AckWait(*time);
    let shorter = shorter[shorter.len().saturating_sub(3)..].iter().map(plain);
    shorter.chain([Value::Kept]).chain(longer.map(plain)).collect()
}

fn nearby_counts(best: u32) -> Vec<Value> {
    let (best, step) = (best as i32, best.div_ceil(10) as i32);
    let mut counts = vec![best - 2 * step, best - 1, best, best + step, best * 3 / 2, best * 2];
    counts.retain(|&count| count > 0);
    counts.sort_unstable();
    counts.dedup();
    counts.into_iter().map(Value::Workers).collect()
}
