//! `ackwise capacity`

mod page;

use super::searching::{CaseArgs, planned_time};
use crate::exit::{Exit, Failure, Outcome};
use crate::live::{LiveArgs, blame};
use crate::output;
use crate::present::OutputArgs;
use crate::scenario::ScenarioArgs;
use ackwise_experiment::result::{CaseResult, Engine, Results};
use ackwise_experiment::scenario::{Case, Plan};
use ackwise_loadgen::search::capacity::{Attempt, Capacity, Headroom, Question, Search, Trial};
use ackwise_loadgen::{live, model};
use anyhow::anyhow;
use indicatif::{HumanDuration, ProgressBar};
use serde::Serialize;
use std::time::Duration;

/// Find the highest rate, or the fewest workers, at which a scenario meets [expect] for good
///
/// It runs the scenario on a real server at one rate or worker count after another, starting
/// where the model expects the limit. A growing backlog fails a trial, and so does parking good
/// messages.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise capacity orders.toml                    # how much can these workers take?
  ackwise capacity orders.toml --workers-for 3x   # how many for three times the traffic?
  ackwise capacity orders.toml --workers-for 5000 --model")]
pub(crate) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    case: CaseArgs,
    /// Find the fewest workers for this many messages a second, or for a multiple such as 3x
    #[arg(long, value_name = "RATE", value_parser = traffic)]
    workers_for: Option<Traffic>,
    /// With --workers-for: never raise MaxAckPending. One of 1 keeps order, and is always kept
    #[arg(long, requires = "workers_for")]
    keep_window: bool,
    /// How much more load the recommendation must take
    #[arg(long, value_name = "PERCENT", default_value = "20%", value_parser = percentage::<0, 1000>)]
    headroom: f64,
    /// How many workers the recommendation can lose
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(..=100))]
    spare_workers: u32,
    /// How closely to find a rate
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = percentage::<1, 100>)]
    precision: f64,
    /// Use the model alone: a prediction, in moments and with no server
    #[arg(long, conflicts_with_all = ["server", "context"])]
    model: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(Clone, Copy)]
enum Traffic {
    PerSecond(f64),
    Times(f64),
}

fn traffic(text: &str) -> Result<Traffic, &'static str> {
    let times = text.strip_suffix(['x', 'X', '×']);
    match times.unwrap_or(text.trim_end_matches("/s")).parse() {
        Ok(factor @ 1e-3..=1e6) if times.is_some() => Ok(Traffic::Times(factor)),
        Ok(rate @ 1e-3..=5e6) => Ok(Traffic::PerSecond(rate)),
        _ => Err(
            "write messages a second, such as 3600, or a multiple of the scenario's, such as 3x",
        ),
    }
}

fn percentage<const LEAST: u32, const MOST: u32>(text: &str) -> Result<f64, String> {
    // A bare 0.2 and a bare 20 would both be guesses.
    let digits = text.strip_suffix('%').or((text == "0").then_some(text));
    let percent = digits.and_then(|digits| digits.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| (LEAST.into()..=MOST.into()).contains(percent));
    percent
        .map(|percent| percent / 100.0)
        .ok_or(format!("write {LEAST}% to {MOST}%, with the sign"))
}

#[derive(Serialize)]
struct Answer<'a> {
    format: u32,
    engine: Engine,
    #[serde(flatten)]
    capacity: &'a Capacity,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let plan = args.scenario.plan()?;
    let case = args.case.pick(&plan)?;
    let search = Search::new(case, args.question(case), args.headroom(), args.precision)
        .map_err(|invalid| Failure::bad_input(plan.blame(&invalid)))?;
    let presenter = args.output.prepare(&plan.source.name)?;
    let known = model::check(&case.scenario);
    let spinner = ProgressBar::new_spinner().with_message("Searching with the model");
    spinner.enable_steady_tick(Duration::from_millis(100));
    let predicted = known.is_ok().then(|| search.predict());
    spinner.finish_and_clear();
    let (capacity, mut results) = match (&predicted, known) {
        (_, Err(outside)) if args.model => {
            return Err(anyhow!("{outside}; leave out --model").into());
        }
        (Some(predicted), _) if args.model => {
            (predicted.clone(), Results::new(&plan, Engine::Model, predicted.cases.clone()))
        }
        _ => measure(args, &plan, case, &search, predicted.as_ref())?,
    };
    let place = |case: &CaseResult| {
        (case.scenario.workers.count, case.scenario.load.mean_rate().unwrap_or(0.0) as u64)
    };
    results.cases.sort_by_key(place);
    let predicted = predicted.as_ref().filter(|_| !args.model);
    let page = page::page(&capacity, predicted, &case.scenario, &results);
    let answer = Answer { format: 1, engine: results.engine, capacity: &capacity };
    presenter.present_answer(&results, &page, &answer)?;
    Ok(match capacity.limit {
        _ if !capacity.is_conclusive() => Exit::CouldNotTell,
        None => Exit::Failed,
        Some(_) => Exit::Fine,
    })
}

impl Args {
    fn question(&self, case: &Case) -> Question {
        let today = case.scenario.load.mean_rate().unwrap_or(0.0);
        let rate = match self.workers_for {
            None => return Question::Rate,
            Some(Traffic::PerSecond(rate)) => rate,
            Some(Traffic::Times(factor)) => (today * factor * 1e6).round() / 1e6,
        };
        Question::Workers { rate, keep_window: self.keep_window }
    }

    fn headroom(&self) -> Headroom {
        Headroom { load: self.headroom, spare_workers: self.spare_workers }
    }
}

fn measure(
    args: &Args,
    plan: &Plan,
    case: &Case,
    search: &Search,
    predicted: Option<&Capacity>,
) -> Result<(Capacity, Results), Failure> {
    let mut live = args.live.start(plan)?;
    let planned = HumanDuration(planned_time(case));
    output::note(format_args!("Each trial takes {planned} or more, and a search needs about ten."));
    let (mut has_run, mut ending) = (false, None);
    let engine = |case: &Case| match live.measure(std::slice::from_ref(case)) {
        Ok(mut results) => {
            has_run = true;
            results.pop().map_or(Attempt::Stopped, |result| Attempt::Ran(Box::new(result)))
        }
        // The same scenario has run at another rate, so this one is too large for the machine.
        Err(live::Error::Invalid(invalid)) if has_run => Attempt::OutOfReach(invalid.problem),
        Err(error) => {
            ending = Some(error);
            Attempt::Stopped
        }
    };
    let capacity = search.run(engine, report, predicted);
    match ending {
        Some(error) if capacity.cases.is_empty() => return Err(blame(plan, error)),
        None | Some(live::Error::Interrupted) => {}
        Some(error) => output::note(format_args!("Stopped early: {error}")),
    }
    let interrupted = capacity.interrupted;
    let results = Results { interrupted, ..live.results(plan, capacity.cases.clone()) };
    Ok((capacity, results))
}

fn report(trial: &Trial) {
    let verdict =
        trial.shortfalls.first().map_or("passed".into(), |first| format!("failed, as {first}"));
    output::note(format_args!("{}: {verdict}", page::load_on(trial.point)));
}
