//! `ackwise report`.

use crate::exit::{Exit, Outcome};
use crate::output;
use crate::present::{self, FormatArgs};
use std::path::PathBuf;

/// Draw a stored result again
///
/// It prints the summary. With no option it also writes the folder's report.html anew. It exits
/// with 0 whatever the result's verdict.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ackwise report results/tour --markdown\n  ackwise report results/tour --html tour.html --svg pictures"
)]
pub(crate) struct Args {
    /// A result folder, or its result.json
    result: PathBuf,
    /// Write the report to this file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write each chart into this folder, as an SVG file
    #[arg(long, value_name = "DIR")]
    svg: Option<PathBuf>,
    /// Write result.json, cases.csv and report.html into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArgs,
}

pub(super) fn run(Args { result, html, svg, out, format }: Args) -> Outcome {
    let results = present::read(&result)?;
    let in_place = html.is_none() && svg.is_none() && format.is_for_terminal();
    let report = html.map(|path| (path, ackwise_report::report(&results)));
    let pictures = svg.iter().flat_map(|folder| {
        ackwise_report::pictures(&results).into_iter().map(|(name, svg)| (folder.join(name), svg))
    });
    present::write_drawings(&report.into_iter().chain(pictures).collect::<Vec<_>>())?;
    let saved = match out {
        Some(out) => present::copy(&results, &result, &out)?,
        None if in_place => present::redraw(&results, &result)?,
        None => None,
    };
    format.print(&ackwise_report::summary(&results), &results)?;
    if let Some(report) = saved {
        output::note(format_args!("Report: {}", report.display()));
    }
    Ok(Exit::Fine)
}
