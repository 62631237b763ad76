//! The runs of one case, taken together.

use super::histogram::percentiles;
use super::{Distribution, Interval, Limit, Measure, Run, Verdict, cause};
use crate::expect::Checked;
use crate::metric::{Metric, Metrics};
use crate::scenario::{Case, Scenario};
use crate::sizing;
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::collections::{BTreeMap, BTreeSet};

/// What the server said about itself and the consumer. The model has no server, and leaves it empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ServerFacts {
    /// The server's version.
    pub version: Option<String>,
    /// The consumer's configuration as read back.
    pub consumer: Option<Value>,
}

/// One combination of settings, and what it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    /// The variant's name, or the swept values.
    pub name: String,
    /// The dotted keys that set it apart.
    pub settings: Map<String, Value>,
    /// Whether the others are compared with it.
    pub baseline: bool,
    /// Whether every run can be trusted.
    pub valid: bool,
    /// Why not.
    pub problems: Vec<String>,
    /// What a reader should know about its settings.
    pub notes: Vec<String>,
    /// Why it cannot last, however well its runs went.
    pub unsustainable: Option<String>,
    /// What held it back.
    pub limit: Limit,
    /// The evidence for that, in a sentence.
    pub why: String,
    /// Counts and rates averaged over the runs, and percentiles of their merged histograms.
    pub metrics: Metrics,
    /// The metrics whose true value may be higher, because a run ended first.
    pub lower_bounds: BTreeSet<Metric>,
    /// 95% confidence intervals across runs, given at least two.
    pub intervals: BTreeMap<Metric, Interval>,
    /// How each bound of `[expect]` fared. They do not bind the baseline.
    pub expectations: Vec<Checked>,
    /// The server's version.
    pub server_version: Option<String>,
    /// The consumer's configuration as read back from the server.
    pub consumer: Option<Value>,
    /// Its scenario, with every default written out.
    pub scenario: Scenario,
    /// Changes with the contents of the payload and timing files.
    pub inputs_digest: String,
    /// Its repeats, in order.
    pub runs: Vec<Run>,
}

impl CaseResult {
    /// Sums up the runs of `case`.
    pub fn new(case: &Case, server: ServerFacts, runs: Vec<Run>) -> Self {
        let scenario = &case.scenario;
        use Measure::{Latency, RetryLateness, SendLateness, UnfinishedWait};
        let merged = [Latency, UnfinishedWait, RetryLateness, SendLateness].into_iter();
        let merged = merged.filter_map(|measure| Some((measure, merge(&runs, measure)?)));
        let (mut metrics, mut lower_bounds) = percentiles(&merged.collect());
        let mut intervals = BTreeMap::new();
        for &metric in Metric::ALL {
            let values = values(&runs, metric);
            if !values.is_empty() && !metrics.contains_key(&metric) {
                metrics.insert(metric, values.iter().sum::<f64>() / values.len() as f64);
                let open = runs.iter().any(|run| run.lower_bounds.contains(&metric));
                lower_bounds.extend(open.then_some(metric));
            }
            if let Some(Interval { low, high }) = Interval::of_mean(&values) {
                // A merged percentile is not the mean of the runs', and can lie outside.
                let (low, high) = (low.min(metrics[&metric]), high.max(metrics[&metric]));
                let low = if metric == Metric::BacklogGrowth { low } else { low.max(0.0) };
                intervals.insert(metric, Interval { low, high });
            }
        }
        let problems: Vec<String> = (1..)
            .zip(&runs)
            .flat_map(|(repeat, run)| run.problems.iter().map(move |problem| (repeat, problem)))
            .map(|(repeat, problem)| match runs.len() {
                1 => problem.clone(),
                _ => format!("Repeat {repeat}: {problem}"),
            })
            .collect();
        let mut result = Self {
            name: case.name.clone(),
            settings: case.settings.clone(),
            baseline: case.baseline,
            valid: problems.is_empty(),
            problems,
            notes: scenario.consumer.overruled_ack_wait().into_iter().collect(),
            unsustainable: sizing::unsustainable(scenario),
            limit: Limit::None,
            why: String::new(),
            metrics,
            lower_bounds,
            intervals,
            expectations: scenario.expect.bounds().iter().map(|bound| bound.check(&runs)).collect(),
            server_version: server.version,
            consumer: server.consumer,
            scenario: scenario.resolved(),
            inputs_digest: scenario.inputs.digest.clone(),
            runs,
        };
        (result.limit, result.why) = cause::explain(&result);
        result
    }

    /// A metric, if it could be measured.
    pub fn metric(&self, metric: Metric) -> Option<f64> {
        self.metrics.get(&metric).copied()
    }

    /// A metric in each run that has it.
    pub fn values(&self, metric: Metric) -> Vec<f64> {
        values(&self.runs, metric)
    }

    /// One distribution over all runs, in microseconds.
    pub fn histogram(&self, measure: Measure) -> Option<Histogram<u64>> {
        merge(&self.runs, measure)
    }

    /// Whether work piled up over the measured window, by more than a queue wanders.
    pub fn backlog_grows(&self) -> bool {
        self.metric(Metric::BacklogGrowth).unwrap_or(0.0) * self.window_seconds() > self.wandering()
    }

    /// How far a healthy backlog may move over the measured window: by 1% of the messages, or by
    /// twice the square root of their number.
    pub fn wandering(&self) -> f64 {
        let published = self.metric(Metric::PublishRate).unwrap_or(0.0) * self.window_seconds();
        (0.01 * published).max(2.0 * published.sqrt())
    }

    /// The mean length of the measured window.
    pub fn window_seconds(&self) -> f64 {
        self.runs.iter().map(|run| run.window_seconds).sum::<f64>() / self.runs.len().max(1) as f64
    }

    /// What it means for a gate. A lost message fails even an invalid run, since counts stay exact.
    pub fn verdict(&self) -> Verdict {
        let binding = if self.baseline { &[] } else { self.expectations.as_slice() };
        let any = |met| binding.iter().any(|checked| checked.met == met);
        if self.metric(Metric::Lost).is_some_and(|lost| lost > 0.0) {
            Verdict::Failed
        } else if !self.valid {
            Verdict::Unknown
        } else if any(Some(false)) || !binding.is_empty() && self.unsustainable.is_some() {
            Verdict::Failed
        } else if any(None) {
            Verdict::Unknown
        } else {
            Verdict::Passed
        }
    }
}

fn values(runs: &[Run], metric: Metric) -> Vec<f64> {
    runs.iter().filter_map(|run| run.metrics.get(&metric).copied()).collect()
}

fn merge(runs: &[Run], measure: Measure) -> Option<Histogram<u64>> {
    let all = runs.iter().filter_map(|run| run.histograms.get(&measure));
    all.map(Distribution::histogram).reduce(|sum, next| sum + next)
}
