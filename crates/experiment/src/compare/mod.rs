//! Is a difference real, and does it matter?
//!
//! The run is the sample, because the messages within a run are correlated. `docs/comparing.md`
//! describes the method.

mod change;
mod conditions;
mod estimate;
mod options;
mod pair;
mod sample;
#[cfg(test)]
mod simulation;

pub use change::{Change, Doubt, Finding};
pub use conditions::Difference;
pub use options::{Choice, Margin, Options};
pub use pair::Pair;

use crate::result::{CaseResult, Results, Verdict};
use pair::Draft;
use serde::Serialize;

/// Candidates against their baselines, metric by metric.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// Failed for a regression or a lost message; unknown for invalid runs, results that are not
    /// comparable, and a gate that could not rule out a regression.
    pub verdict: Verdict,
    /// Whether passing needs proof that nothing is worse by more than its margin.
    pub gate: bool,
    /// The share of the baseline within which a metric counts as the same.
    pub margin: f64,
    /// Whether a result was stopped early, so that cases may be missing.
    pub interrupted: bool,
    /// The cases that only one of two results has.
    pub unmatched: Vec<String>,
    /// Each candidate with its baseline.
    pub pairs: Vec<Pair>,
}

impl Comparison {
    /// Compares every other case of a result with the case at index `baseline`.
    pub fn within(results: &Results, baseline: usize, options: &Options) -> Self {
        let others = results.cases.iter().enumerate().filter(|(index, _)| *index != baseline);
        let drafts = others.filter_map(|(_, candidate)| {
            let baseline = results.cases.get(baseline)?;
            let obstacles = conditions::other_load(baseline, candidate).into_iter().collect();
            Some(Draft::new(baseline, candidate, obstacles, options))
        });
        Self::of(drafts.collect(), Vec::new(), results.interrupted, options)
    }

    /// Compares the cases of two results by name. Results of one case each need not share it.
    pub fn between(baseline: &Results, candidate: &Results, options: &Options) -> Self {
        let single = baseline.cases.len() == 1 && candidate.cases.len() == 1;
        let matches = |a: &CaseResult, b: &CaseResult| single || a.name == b.name;
        let drafts = baseline.cases.iter().filter_map(|a| {
            let b = candidate.cases.iter().find(|b| matches(a, b))?;
            let mut obstacles = conditions::other_setup(baseline, candidate);
            obstacles.extend(conditions::other_server(a, b));
            obstacles.extend(conditions::other_load(a, b));
            Some(Draft::new(a, b, obstacles, options))
        });
        let unmatched =
            [(baseline, candidate), (candidate, baseline)].into_iter().flat_map(|(one, other)| {
                one.cases.iter().filter(|case| !other.cases.iter().any(|twin| matches(case, twin)))
            });
        let unmatched = unmatched.map(|case| case.name.clone()).collect();
        Self::of(
            drafts.collect(),
            unmatched,
            baseline.interrupted || candidate.interrupted,
            options,
        )
    }

    fn of(
        drafts: Vec<Draft>,
        unmatched: Vec<String>,
        interrupted: bool,
        options: &Options,
    ) -> Self {
        let bar = estimate::Bar::over(drafts.iter().flat_map(Draft::p_values));
        let pairs: Vec<Pair> = drafts.into_iter().map(|draft| draft.judge(bar)).collect();
        let incomplete = pairs.is_empty() || options.gate && (interrupted || !unmatched.is_empty());
        let floor = if incomplete { Verdict::Unknown } else { Verdict::Passed };
        let verdict = pairs.iter().map(|pair| pair.verdict(options.gate)).fold(floor, Verdict::max);
        Self { verdict, gate: options.gate, margin: options.margin, interrupted, unmatched, pairs }
    }
}
