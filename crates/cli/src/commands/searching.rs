//! What `predict`, `capacity` and `tune` share.

use crate::exit::Failure;
use crate::scenario::case_index;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::scenario::{Case, Plan};
use ackwise_loadgen::search::Shortfall;
use ackwise_text::printable;
use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::time::Duration;

/// How many names a refusal lists.
const NAMES_SHOWN: usize = 10;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct CaseArgs {
    /// Which case to start from, by name or number, when there are several [default: the baseline]
    #[arg(long, value_name = "CASE")]
    case: Option<String>,
}

impl CaseArgs {
    pub(super) fn pick<'a>(&self, plan: &'a Plan) -> Result<&'a Case, Failure> {
        let cases = &plan.cases;
        let found = match &self.case {
            Some(name) => {
                case_index(cases.iter().map(|case| &case.name), name).map(|at| &cases[at])
            }
            None => cases.iter().find(|case| case.baseline || cases.len() == 1),
        };
        found.ok_or_else(|| {
            let line =
                |(number, case): (usize, &Case)| format!("\n  {number}  {}", printable(&case.name));
            let list: String = (1..).zip(cases).take(NAMES_SHOWN).map(line).collect();
            let more = if cases.len() > NAMES_SHOWN { "\n  ..." } else { "" };
            Failure::bad_input(anyhow!(
                "choose one of the scenario's cases with --case:{list}{more}"
            ))
        })
    }
}

/// A bar on a terminal, which clears itself when dropped.
pub(super) fn progress_bar(length: usize, things: &'static str) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:20} {pos}/{len} {msg}, about {eta} left")?;
    let bar = ProgressBar::new(length as u64).with_style(style).with_message(things);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// The load of all of a case's runs, without their drains.
pub(super) fn planned_time(case: &Case) -> Duration {
    Duration::from_nanos(case.scenario.load.window_end().unwrap_or(0)) * case.scenario.repeats
}

/// A count or a rate, with separators.
pub(super) fn number(value: impl Into<f64>) -> String {
    Metric::Published.show(value.into())
}

/// A share as a percentage, to a tenth of a point.
pub(super) fn percent(share: f64) -> String {
    format!("{}%", (share * 1e3).round() / 10.0)
}

/// The rules, each with what was found.
pub(super) fn broken(shortfalls: &[Shortfall]) -> String {
    shortfalls.iter().map(Shortfall::to_string).collect::<Vec<_>>().join("; ")
}
