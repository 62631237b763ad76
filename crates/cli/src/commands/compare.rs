//! `ackwise compare`.

use crate::exit::{Failure, Outcome};
use crate::present::{self, FormatArgs};
use crate::scenario::case_index;
use ackwise_experiment::compare::{Choice, Comparison, Margin, Options};
use ackwise_experiment::result::Results;
use anyhow::{Context, bail};
use std::path::PathBuf;

/// Say whether a setting is better, worse or the same, or whether that is noise
///
/// With one result, its cases are compared with its baseline. With two, the cases of the second
/// are compared with those of the same name in the first.
///
/// A regression exits with 1; invalid runs and results that are not comparable with 3. With
/// --margin or --metric it is a gate, and exits with 3 too unless it can show that nothing is
/// worse by more than the margin.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ackwise compare before after --html change.html\n  ackwise compare results/gate --margin 10% --metric goodput,latency_p99_ms"
)]
pub(crate) struct Args {
    /// A result folder, or its result.json
    a: PathBuf,
    /// A second result, to judge against the first
    b: Option<PathBuf>,
    /// The case to compare the others with, by name or number [default: the baseline, or the first]
    #[arg(long, value_name = "CASE", conflicts_with = "b")]
    baseline: Option<String>,
    /// The largest change that does not matter, as a share of the baseline [default: 5%]
    #[arg(long, value_name = "SHARE", value_parser = Margin::share)]
    margin: Option<f64>,
    /// Judge only these, each maybe with its own margin, as in latency_p99_ms=50ms
    #[arg(long, visible_alias = "metrics", value_name = "NAME[=MARGIN]", value_delimiter = ',')]
    metric: Vec<Choice>,
    /// Judge even results of another server, machine or load
    #[arg(long)]
    force: bool,
    /// Write the comparison to this file, with the charts of both sides
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

pub(super) fn run(args: Args) -> Outcome {
    let options = Options {
        margin: args.margin.unwrap_or(Options::default().margin),
        gate: args.margin.is_some() || !args.metric.is_empty(),
        metrics: args.metric,
        force: args.force,
    };
    let a = present::read(&args.a)?;
    let b = args.b.as_deref().map(present::read).transpose()?;
    let comparison = match &b {
        Some(b) => Comparison::between(&a, b, &options),
        None if a.interrupted && a.cases.len() < 2 => {
            return Err(anyhow::anyhow!("the run was stopped before two cases had finished").into());
        }
        None => {
            let baseline = baseline(&a, args.baseline.as_deref()).map_err(Failure::bad_input)?;
            Comparison::within(&a, baseline, &options)
        }
    };
    let page = ackwise_report::comparison(&comparison, &a, b.as_ref());
    if let Some(path) = args.html {
        let html = ackwise_report::compared(&comparison, &a, b.as_ref());
        present::write_drawings(&[(path, html)])?;
    }
    args.format.print(&page, &comparison)?;
    Ok(present::exit(comparison.verdict))
}

fn baseline(results: &Results, wanted: Option<&str>) -> anyhow::Result<usize> {
    let cases = &results.cases;
    if cases.len() < 2 {
        bail!(
            "this result has no second case to compare; name a second result, or add a [[variant]]"
        );
    }
    let Some(wanted) = wanted else {
        return Ok(cases.iter().position(|case| case.baseline).unwrap_or(0));
    };
    case_index(cases.iter().map(|case| &case.name), wanted).with_context(|| {
        format!(
            "--baseline {wanted:?}: give a case's name, such as {:?}, or a number from 1 to {}",
            cases[0].name,
            cases.len()
        )
    })
}
