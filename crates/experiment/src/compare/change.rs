//! The verdict on one metric.

use super::estimate::{Bar, Estimate};
use crate::metric::{Better, Metric};
use crate::result::Interval;
use serde::Serialize;
use std::fmt;

/// The numbers of repeats that may be advised.
const REPEATS: [usize; 11] = [3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100];

/// How a candidate stands against its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Finding {
    /// It differs beyond chance, and by more than the margin, in the good direction.
    Better,
    /// Likewise, in the bad direction.
    Worse,
    /// The whole interval lies within the margin.
    Same,
    /// None of those can be shown.
    Inconclusive,
    /// Of a case: better in some metrics and worse in others.
    Mixed,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a metric is inconclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Doubt {
    /// The runs vary too much.
    Noise,
    /// One run says nothing about noise.
    OneRun,
    /// A run ended first, so the true value may be higher.
    LowerBound,
    /// It improved, but the candidate does more harm to messages, which flatters every figure.
    Harm,
    /// Some run lacks the metric.
    Missing,
    /// A run was invalid.
    Invalid,
    /// The cases had another server, machine or load.
    NotComparable,
}

/// One metric of a candidate against its baseline. Figures are in the metric's unit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The metric.
    pub metric: Metric,
    /// The verdict.
    pub finding: Finding,
    /// Why it is inconclusive.
    pub doubt: Option<Doubt>,
    /// Whether a regression beyond the margin is ruled out, which is what a gate asks.
    pub no_worse: bool,
    /// The baseline's figure.
    pub baseline: Option<f64>,
    /// The candidate's figure.
    pub candidate: Option<f64>,
    /// Whether each of those two is only a lower bound.
    pub lower_bounds: [bool; 2],
    /// The 95% interval of candidate minus baseline.
    pub interval: Option<Interval>,
    /// The largest change that counts as the same.
    pub margin: f64,
    /// About how many repeats would settle it; `None` when a hundred would not, or none are needed.
    pub repeats_needed: Option<usize>,
}

impl Change {
    /// Candidate minus baseline.
    pub fn amount(&self) -> Option<f64> {
        Some(self.candidate? - self.baseline?)
    }

    pub(super) fn doubted(self, doubt: Doubt) -> Self {
        let repeats_needed = (doubt == Doubt::OneRun).then_some(REPEATS[2]);
        Self { finding: Finding::Inconclusive, doubt: Some(doubt), repeats_needed, ..self }
    }

    /// Gives the verdict.
    pub(super) fn judge(self, estimate: &Estimate, bar: Bar) -> Self {
        let Some((amount, interval)) = self.amount().zip(estimate.interval()) else {
            return self.doubted(Doubt::Missing);
        };
        // A case's figure is not the mean on the tests' scale, and can lie outside.
        let (low, high) = (interval.low.min(amount), interval.high.max(amount));
        let lower_is_better = self.metric.better() != Better::Higher;
        let [baseline_open, candidate_open] = self.lower_bounds;
        let not_above = high <= self.margin && !candidate_open;
        let not_below = low >= -self.margin && !baseline_open;
        let differs = amount.abs() > self.margin
            && amount * estimate.shift > 0.0
            && bar.is_cleared_by(estimate);
        let rose = amount > 0.0;
        let finding = if differs && !(if rose { baseline_open } else { candidate_open }) {
            if rose == lower_is_better { Finding::Worse } else { Finding::Better }
        } else if not_above && not_below {
            Finding::Same
        } else {
            Finding::Inconclusive
        };
        let no_worse = if lower_is_better { not_above } else { not_below };
        let judged = Self { finding, no_worse, interval: Some(Interval { low, high }), ..self };
        match finding {
            Finding::Inconclusive if baseline_open || candidate_open => {
                judged.doubted(Doubt::LowerBound)
            }
            Finding::Inconclusive => judged.doubted(Doubt::Noise),
            _ => judged,
        }
    }

    /// Adds how many repeats would see through the noise.
    pub(super) fn advise(self, estimate: &Estimate, bar: Bar) -> Self {
        if self.doubt != Some(Doubt::Noise) {
            return self;
        }
        let settles = |runs| {
            self.clone().judge(&estimate.with_runs(runs), bar).finding != Finding::Inconclusive
        };
        let enough = REPEATS.partition_point(|&runs| runs <= estimate.runs || !settles(runs));
        Self { repeats_needed: REPEATS.get(enough).copied(), ..self }
    }
}
