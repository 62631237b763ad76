//! `ackwise tune`

mod advice;
mod given_up;
mod page;
mod trade_offs;

use super::searching::{CaseArgs, progress_bar};
use crate::exit::{Exit, Failure, Outcome};
use crate::live::{LiveArgs, blame};
use crate::output;
use crate::present::OutputArgs;
use crate::scenario::ScenarioArgs;
use ackwise_experiment::result::{CaseResult, Engine, Results};
use ackwise_experiment::scenario::{Case, Plan};
use ackwise_loadgen::live::SafeSpeedup;
use ackwise_loadgen::model;
use ackwise_loadgen::search::Shortfall;
use ackwise_loadgen::search::tune::{Tuner, Tuning, Untunable};
use ackwise_text::counted;
use advice::{Advice, Names};
use anyhow::anyhow;
use indicatif::HumanDuration;
use serde::Serialize;
use std::time::Instant;

/// Search for the cheapest settings that meet [expect] with headroom, and print the change
///
/// The model tries AckWait or BackOff, retry delays, MaxDeliver, MaxAckPending, prefetch and the
/// worker count, within the ranges of [tune]. The winner and today's settings then run on a real
/// server. No consumer of yours is ever edited.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise tune tune-me
  ackwise tune orders.toml --stream ORDERS --consumer shipping
  ackwise tune orders.toml --set 'tune.keep=[workers]' --no-confirm")]
pub(crate) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    case: CaseArgs,
    /// How many candidates to consider before the best is polished; a smaller grid is enumerated
    /// [default: 1200, and down to 300 for long scenarios]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    candidates: Option<u32>,
    /// Stop at the prediction, with no live run
    #[arg(long, conflicts_with_all = ["server", "context"])]
    no_confirm: bool,
    /// Confirm in the scenario's own time, and not at the largest safe speedup
    #[arg(long, conflicts_with = "no_confirm")]
    real_time: bool,
    #[command(flatten)]
    names: Names,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    live: LiveArgs,
}

/// How the search and its confirmation ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", content = "because", rename_all = "kebab-case")]
enum Status {
    Confirmed,
    /// No live run was asked for.
    Predicted,
    /// The live run did not happen, or cannot be trusted.
    Unconfirmed(String),
    /// The live run broke these rules.
    Refuted(Vec<Shortfall>),
    NothingPasses,
}

#[derive(Serialize)]
struct Answer<'a> {
    format: u32,
    #[serde(flatten)]
    status: &'a Status,
    #[serde(flatten)]
    tuning: &'a Tuning,
    /// The live metrics of `current` and `proposed`.
    measured: Option<serde_json::Map<String, serde_json::Value>>,
    advice: Option<&'a Advice>,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let plan = args.scenario.plan()?;
    let today = &args.case.pick(&plan)?.scenario;
    let tuner = Tuner::new(today).map_err(|untunable| match untunable {
        Untunable::Invalid(invalid) => Failure::bad_input(plan.blame(&invalid)),
        Untunable::Outside(outside) => {
            anyhow!("{outside}; measure a [sweep] with `ackwise run` instead").into()
        }
    })?;
    let presenter = args.output.prepare(&plan.source.name)?;
    let tuning = search(&tuner, args.candidates)?;

    let mut cases = vec![tuning.current.case("current", !tuning.best.changes.is_empty())];
    if !tuning.best.changes.is_empty() {
        cases.push(tuning.best.case(page::name_of(&tuning.best), false));
    }
    let predicted = model::predict_all(&cases, || {})?;
    let (status, measured) = match (tuning.best.passed, args.no_confirm) {
        (false, _) => (Status::NothingPasses, None),
        (true, true) => (Status::Predicted, None),
        (true, false) => match confirm(args, &plan, &cases, &predicted) {
            Ok(results) => (judge(&tuning, &results), Some(results)),
            Err(failure) => (Status::Unconfirmed(format!("{:#}", failure.error)), None),
        },
    };
    let results = measured.unwrap_or_else(|| Results::new(&plan, Engine::Model, predicted));
    let stands = !matches!(status, Status::Refuted(_) | Status::NothingPasses);
    let advice = Advice::new(&tuning, &args.names, &plan).filter(|_| stands);
    let page = page::page(&tuning, &status, advice.as_ref(), &results);
    let metrics =
        results.cases.iter().map(|case| (case.name.clone(), serde_json::json!(case.metrics)));
    let measured = (results.engine == Engine::Live).then(|| metrics.collect());
    let answer =
        Answer { format: 1, status: &status, tuning: &tuning, measured, advice: advice.as_ref() };
    presenter.present_answer(&results, &page, &answer)?;
    Ok(match status {
        Status::Confirmed | Status::Predicted => Exit::Fine,
        Status::Unconfirmed(_) => Exit::CouldNotTell,
        Status::Refuted(_) | Status::NothingPasses => Exit::Failed,
    })
}

fn search(tuner: &Tuner, candidates: Option<u32>) -> anyhow::Result<Tuning> {
    let budget = candidates.map_or_else(|| tuner.usual_budget(), |count| count as usize);
    let (bar, started) = (progress_bar(budget, "candidates")?, Instant::now());
    let tuning = tuner.search(budget, &|| {
        bar.update(|state| state.set_pos((state.pos() + 1).min(budget as u64)))
    });
    drop(bar);
    let (considered, seconds) =
        (counted(tuning.effort.considered, "candidate"), started.elapsed().as_secs_f64());
    output::note(format_args!("Considered {considered} in {seconds:.1} s."));
    Ok(tuning)
}

fn confirm(
    args: &Args,
    plan: &Plan,
    cases: &[Case],
    predicted: &[CaseResult],
) -> Result<Results, Failure> {
    let SafeSpeedup { factor, reason } = SafeSpeedup::of(cases.iter().map(|case| &case.scenario));
    let (factor, pace) = match args.real_time {
        true => (1.0, "in real time".into()),
        false => (factor, format!("at {factor} times real time (any faster, and {reason})")),
    };
    let mut live = args.live.start(plan)?;
    live.set_speedup(factor);
    let takes = HumanDuration(live.expect_as_long_as(predicted));
    output::note(format_args!(
        "Confirming live {pace}. It takes about {takes}; Ctrl-C stops it and shows the prediction."
    ));
    live.run(&Plan { cases: cases.to_vec(), ..plan.clone() }).map_err(|error| blame(plan, error))
}

fn judge(tuning: &Tuning, live: &Results) -> Status {
    let Some(proposed) = live.cases.last().filter(|_| !live.interrupted) else {
        return Status::Unconfirmed("it was stopped before every run had finished".into());
    };
    match (proposed.problems.first(), tuning.best.shortfalls_of(proposed)) {
        (Some(problem), _) => Status::Unconfirmed(problem.clone()),
        (None, shortfalls) if shortfalls.is_empty() => Status::Confirmed,
        (None, shortfalls) => Status::Refuted(shortfalls),
    }
}
