//! `ackwise scenarios`

use crate::exit::{Exit, Outcome};
use crate::output;
use crate::scenario::{BUILT_IN, built_in, parse};
use ackwise_experiment::scenario::Plan;
use serde_json::json;

/// List the built-in scenarios, or print one to start your own from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise scenarios
  ackwise scenarios worker-loss > mine.toml")]
pub(crate) struct Args {
    /// The scenario to print
    name: Option<String>,
    /// Print the list as JSON
    #[arg(long, conflicts_with = "name")]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Outcome {
    if let Some(name) = &args.name {
        output::answer(built_in(name)?.trim_end())?;
        return Ok(Exit::Fine);
    }
    let width = BUILT_IN.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let (mut lines, mut list) = (Vec::new(), Vec::new());
    for &(name, text) in BUILT_IN {
        let Plan { base, cases, .. } = parse(name, text, Vec::new())?;
        lines.push(format!("{name:width$}  {}", base.description));
        list.push(json!({ "name": name, "description": base.description, "cases": cases.len() }));
    }
    if args.json {
        output::json(&list)?
    } else {
        output::answer(lines.join("\n"))?
    }
    Ok(Exit::Fine)
}
