//! A discrete-event model of one pull consumer.
//!
//! The workers are the pool's own state machine, and the fates and the recorder are those of a live
//! run. Only the server, the network and the clock are modelled.
//!
//! ```
//! use ackwise_experiment::metric::Metric;
//! use ackwise_experiment::scenario::Scenario;
//!
//! let run = ackwise_loadgen::model::run(&Scenario::default(), 1)?;
//! assert_eq!(run.metrics[&Metric::Completed], run.metrics[&Metric::Published]);
//! # Ok::<(), ackwise_loadgen::model::Outside>(())
//! ```

mod consumer;
mod crew;
mod deadlines;
mod scope;
mod simulation;
#[cfg(test)]
mod tests;

pub use scope::{Outside, check};
pub(crate) use simulation::Simulation;

use ackwise_experiment::Nanos;
use ackwise_experiment::result::{CaseResult, Limit, Run, ServerFacts};
use ackwise_experiment::scenario::{Case, Scenario};
use rayon::prelude::*;

const MILLISECOND: Nanos = 1_000_000;
const NEVER: Nanos = Nanos::MAX;

/// Predicts one run. The same scenario and seed give the same run, bit for bit.
pub fn run(scenario: &Scenario, seed: u64) -> Result<Run, Outside> {
    let mut simulation = Simulation::new(scenario, seed)?;
    while simulation.advance()? {}
    simulation.finish()
}

/// Predicts every repeat of one case, on all cores.
pub fn predict(case: &Case) -> Result<CaseResult, Outside> {
    let scenario = &case.scenario;
    let repeat = |repeat| run(scenario, scenario.seed_of(repeat));
    let runs: Vec<_> = (0..scenario.repeats).into_par_iter().map(repeat).collect();
    Ok(CaseResult::new(case, ServerFacts::default(), runs.into_iter().collect::<Result<_, _>>()?))
}

/// Predicts each case, on all cores, and calls `done` as each one ends. A case that the model
/// does not know stays in the list, invalid and with no figures, unless it knows none.
pub fn predict_all(cases: &[Case], done: impl Fn() + Sync) -> Result<Vec<CaseResult>, Outside> {
    let all: Vec<_> = cases.par_iter().map(predict).inspect(|_| done()).collect();
    if let Some(Err(outside)) = all.first().filter(|_| all.iter().all(Result::is_err)) {
        return Err(outside.clone());
    }
    let pairs = cases.iter().zip(all);
    Ok(pairs.map(|(case, result)| result.unwrap_or_else(|why| unanswered(case, &why))).collect())
}

fn unanswered(case: &Case, outside: &Outside) -> CaseResult {
    let why = format!("Not predicted: {outside}.");
    let run = Run { problems: vec![why.clone()], ..Run::default() };
    CaseResult {
        limit: Limit::None,
        why,
        ..CaseResult::new(case, ServerFacts::default(), vec![run])
    }
}
