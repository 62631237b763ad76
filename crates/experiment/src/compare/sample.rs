//! One metric in the runs of two cases.

use crate::metric::{Metric, Unit};
use crate::result::{CaseResult, Measure, Run};
use hdrhistogram::Histogram;

/// The width of a histogram's bucket, as a share of its value.
const LATENCY_GRAIN: f64 = 0.001;

/// One metric in the runs of a baseline and of a candidate, in that order.
#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub(super) metric: Metric,
    /// Each case's own figure.
    pub(super) figures: [f64; 2],
    /// Its value in each run.
    pub(super) values: [Vec<f64>; 2],
    /// The messages behind each value, where they can be counted.
    pub(super) messages: Option<[Vec<f64>; 2]>,
    /// Whether runs at the same index met the same arrivals and failures.
    pub(super) paired: bool,
    /// The smallest step between two values.
    pub(super) grain: f64,
}

/// The runs of a case, with their latencies decoded once.
pub(super) struct Side<'a> {
    pub(super) case: &'a CaseResult,
    latencies: Vec<Option<Histogram<u64>>>,
}

impl<'a> Side<'a> {
    pub(super) fn new(case: &'a CaseResult) -> Self {
        let latency = |run: &Run| run.histograms.get(&Measure::Latency).map(|d| d.histogram());
        Self { case, latencies: case.runs.iter().map(latency).collect() }
    }

    pub(super) fn shares_seeds(&self, other: &Self) -> bool {
        self.case.runs.iter().map(|run| run.seed).eq(other.case.runs.iter().map(|run| run.seed))
    }

    /// The messages of each run that took longer than `millis`.
    fn slower_than(&self, millis: f64) -> Option<Vec<f64>> {
        let count = |times: &Histogram<u64>| times.count_between((millis * 1e3) as u64, u64::MAX);
        self.latencies.iter().map(|times| Some(count(times.as_ref()?) as f64)).collect()
    }
}

impl Sample {
    /// `None` unless every run of both cases has the metric.
    pub(super) fn of(metric: Metric, sides: &[Side<'_>; 2]) -> Option<Self> {
        let [a, b] = sides;
        let figures = [a.case.metric(metric)?, b.case.metric(metric)?];
        let values = [a.case.values(metric), b.case.values(metric)];
        if values[0].len() < a.case.runs.len() || values[1].len() < b.case.runs.len() {
            return None;
        }
        let published = a.case.metric(Metric::Published).unwrap_or(0.0).max(1.0);
        let messages = match metric {
            Metric::WindowNeeded => None,
            Metric::RedeliveryOverhead => Some(
                values.clone().map(|runs| runs.iter().map(|share| share * published).collect()),
            ),
            _ if metric.unit() == Unit::Count => Some(values.clone()),
            _ if Metric::LATENCIES.iter().any(|(latency, _)| *latency == metric) => {
                let between = (figures[0] * figures[1]).sqrt();
                a.slower_than(between).zip(b.slower_than(between)).map(<[_; 2]>::from)
            }
            _ => None,
        };
        let grain = match metric.unit() {
            Unit::Count => 1.0,
            Unit::Share => 1.0 / published,
            Unit::PerSecond => 1.0 / a.case.window_seconds().max(1e-3),
            Unit::Millis => LATENCY_GRAIN * figures[0].min(figures[1]).max(1.0),
        };
        Some(Self { metric, figures, values, messages, paired: a.shares_seeds(b), grain })
    }
}
