//! Runs the scenario at one rate and worker count, once.

use super::{Question, Recommendation, Search};
use crate::search::{Shortfall, judge, round_up};
use ackwise_experiment::expect::Bound;
use ackwise_experiment::metric::{Metric, Metrics};
use ackwise_experiment::result::{CaseResult, Limit, Verdict};
use ackwise_experiment::scenario::{Case, Consumer, Incident, Scenario};
use ackwise_experiment::sizing;
use serde::Serialize;
use std::collections::BTreeSet;

/// What an engine made of a case.
#[derive(Clone, Debug)]
pub enum Attempt {
    /// It ran.
    Ran(Box<CaseResult>),
    /// The engine cannot go this far, for this reason.
    OutOfReach(String),
    /// The engine has stopped, and so does the search.
    Stopped,
}

/// Ends a search before it has its answer.
pub(super) struct Stopped;

/// What a trial varies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Point {
    /// Messages a second; with stages, their mean.
    pub rate: f64,
    /// Workers.
    pub workers: u32,
    /// MaxAckPending; `None` is unlimited.
    pub max_ack_pending: Option<u32>,
}

/// One point, and how it went.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trial {
    /// What was tried.
    #[serde(flatten)]
    pub point: Point,
    /// Whether it broke no rule.
    pub passed: bool,
    /// Whether it shows anything about the system, and not only about the engine.
    pub conclusive: bool,
    /// The rules that it broke.
    pub shortfalls: Vec<Shortfall>,
    /// What held it back.
    pub limit: Limit,
    /// The evidence for that, in a sentence.
    pub why: String,
    /// Its figures.
    pub metrics: Metrics,
    /// Those whose true value may be higher.
    pub lower_bounds: BTreeSet<Metric>,
    /// The most unsettled messages at any time.
    #[serde(skip)]
    window_peak: u64,
}

impl Trial {
    pub(super) fn metric(&self, metric: Metric) -> f64 {
        self.metrics.get(&metric).copied().unwrap_or(0.0)
    }

    pub(super) fn miss(&self) -> f64 {
        judge::total_miss(&self.shortfalls) + if self.conclusive { 0.0 } else { 100.0 }
    }

    pub(super) fn outgrows_window(&self) -> bool {
        let window = self.point.max_ack_pending.map_or(f64::INFINITY, f64::from);
        self.metric(Metric::WindowNeeded) > window
    }

    fn of(point: Point, scenario: &Scenario, case: &CaseResult, bounds: &[Bound]) -> Self {
        let shortfalls = judge::shortfalls(case, scenario, bounds);
        let points = case.runs.iter().flat_map(|run| &run.timeline);
        Self {
            point,
            passed: shortfalls.is_empty(),
            conclusive: case.valid,
            why: judge::why(case, &shortfalls),
            shortfalls,
            limit: case.limit,
            metrics: case.metrics.clone(),
            lower_bounds: case.lower_bounds.clone(),
            window_peak: points.map(|point| point.num_ack_pending).max().unwrap_or(0),
        }
    }

    fn out_of_reach(point: Point, why: String) -> Self {
        Self {
            point,
            passed: false,
            conclusive: false,
            shortfalls: vec![Shortfall::new("a run", &why, 1.0)],
            limit: Limit::Server,
            why: format!("It was not run: {why}."),
            metrics: Metrics::new(),
            lower_bounds: BTreeSet::new(),
            window_peak: 0,
        }
    }
}

pub(super) struct Trials<'a> {
    pub(super) search: &'a Search,
    engine: &'a mut dyn FnMut(&Case) -> Attempt,
    progress: &'a mut dyn FnMut(&Trial),
    pub(super) done: Vec<Trial>,
    pub(super) cases: Vec<CaseResult>,
}

impl<'a> Trials<'a> {
    pub(super) fn new(
        search: &'a Search,
        engine: &'a mut dyn FnMut(&Case) -> Attempt,
        progress: &'a mut dyn FnMut(&Trial),
    ) -> Self {
        Self { search, engine, progress, done: Vec::new(), cases: Vec::new() }
    }

    /// The scenario's own point.
    pub(super) fn today(&self) -> Point {
        let scenario = &self.search.case.scenario;
        let max_ack_pending = scenario.consumer.settings().max_ack_pending;
        Point { rate: self.search.rate, workers: scenario.workers.count, max_ack_pending }
    }

    /// The fewest workers that the scenario's incidents can be played on.
    pub(super) fn fewest_workers(&self) -> u32 {
        self.search.case.scenario.incidents.iter().map(Incident::victims).fold(1, u32::max)
    }

    pub(super) fn scenario(&self, point: Point) -> Scenario {
        let mut scenario = self.search.case.scenario.clone();
        scenario.load.scale_rates(point.rate / self.search.rate);
        scenario.workers.count = point.workers;
        scenario.consumer.max_ack_pending = Some(Consumer::written(point.max_ack_pending));
        scenario
    }

    /// The window that `rate` needs in the long run, with room for chance.
    pub(super) fn window_for(&self, rate: f64) -> Option<u32> {
        let needed = sizing::window_needed(&self.scenario(Point { rate, ..self.today() }))?;
        needed.is_finite().then(|| round_up(needed + 3.0 * needed.sqrt()) as u32)
    }

    pub(super) fn at(&mut self, point: Point) -> Result<Trial, Stopped> {
        if let Some(known) = self.done.iter().find(|trial| trial.point == point) {
            return Ok(known.clone());
        }
        let case = self.case(point);
        let mut attempt = match case.scenario.validate() {
            Ok(()) => (self.engine)(&case),
            Err(invalid) => Attempt::OutOfReach(invalid.to_string()),
        };
        // One stall of the machine must not pass for the generator's limit.
        if matches!(&attempt, Attempt::Ran(result) if !result.valid) {
            attempt = (self.engine)(&case);
        }
        let trial = match attempt {
            Attempt::Stopped => return Err(Stopped),
            Attempt::OutOfReach(why) => Trial::out_of_reach(point, why),
            Attempt::Ran(mut result) => {
                let bounds = judge::bounds(&case.scenario, |bound| self.binds(bound));
                let trial = Trial::of(point, &case.scenario, &result, &bounds);
                // The stored case must get the same verdict as its trial.
                result.expectations =
                    bounds.iter().map(|bound| bound.check(&result.runs)).collect();
                if result.verdict() == Verdict::Passed {
                    result.unsustainable = trial.shortfalls.first().map(Shortfall::to_string);
                }
                self.cases.push(*result);
                trial
            }
        };
        (self.progress)(&trial);
        self.done.push(trial.clone());
        Ok(trial)
    }

    /// The best pass so far, of the trials that answer the question.
    pub(super) fn best_so_far(&self) -> Option<Trial> {
        let passed = self.done.iter().filter(|trial| trial.passed);
        let best = match self.search.question {
            Question::Rate => (passed.filter(|trial| trial.point.workers == self.today().workers))
                .max_by(|a, b| a.point.rate.total_cmp(&b.point.rate)),
            Question::Workers { rate, .. } => (passed.filter(|trial| trial.point.rate == rate))
                .min_by_key(|trial| trial.point.workers),
        };
        best.cloned()
    }

    /// Recommends the point of `trial`. `proof` passed with the headroom used up.
    pub(super) fn recommend(&self, trial: Trial, proof: &Trial) -> Recommendation {
        let Point { rate, workers, max_ack_pending } = trial.point;
        let seen = round_up(proof.window_peak as f64) as u32;
        let needed = self.window_for(proof.point.rate).unwrap_or(0).max(seen);
        Recommendation {
            rate,
            workers,
            spare_workers: workers - proof.point.workers,
            max_ack_pending: needed.min(max_ack_pending.unwrap_or(u32::MAX)),
            trial,
        }
    }

    fn binds(&self, bound: &Bound) -> bool {
        match self.search.question {
            Question::Workers { rate, .. } if rate >= self.search.rate => {
                judge::binds_under_more_load(bound)
            }
            _ => !judge::is_on_throughput(bound),
        }
    }

    fn case(&self, point: Point) -> Case {
        let scenario = self.scenario(point);
        let mut name = format!("rate={} workers={}", point.rate, point.workers);
        let mut settings = self.search.case.settings.clone();
        settings.insert("load.rate".into(), point.rate.into());
        settings.insert("workers.count".into(), point.workers.into());
        if point.max_ack_pending != self.today().max_ack_pending {
            let window = Consumer::written(point.max_ack_pending);
            name += &format!(" max_ack_pending={window}");
            settings.insert("consumer.max_ack_pending".into(), window.into());
        }
        Case { name, settings, baseline: false, scenario }
    }
}

/// A rate cut to three significant digits.
pub(super) fn plain_rate(rate: f64) -> f64 {
    let decimals = 2 - rate.log10().floor() as i32;
    let scale = 10f64.powi(decimals.abs());
    // The nudge keeps 110 / 1.1 from becoming 99.9.
    let floor = |digits: f64| (digits + 1e-6).floor();
    if decimals > 0 { floor(rate * scale) / scale } else { floor(rate / scale) * scale }
}
