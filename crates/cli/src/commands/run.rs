//! `ackwise run`

use crate::exit::Outcome;
use crate::live::{LiveArgs, blame};
use crate::present::OutputArgs;
use crate::scenario::ScenarioArgs;

/// Measure every case of a scenario on a real server
///
/// The server is a throwaway one on loopback, unless --server or --context is on the command line.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise run tour
  ackwise run orders.toml --set consumer.ack_wait=5s --set repeats=3 --out results/five-seconds
  ackwise run orders.toml --server nats://staging:4222 --creds load.creds")]
pub(crate) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    /// Run this many times faster than the scenario's time, or "max" for the largest safe factor
    #[arg(long, value_name = "N", default_value = "1", value_parser = speedup)]
    speedup: Speedup,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    live: LiveArgs,
}

#[derive(Clone, Copy)]
enum Speedup {
    By(f64),
    Max,
}

fn speedup(text: &str) -> Result<Speedup, &'static str> {
    match text.trim_end_matches(['x', 'X']).parse() {
        Ok(factor @ 1.0..=1e6) => Ok(Speedup::By(factor)),
        _ if text.eq_ignore_ascii_case("max") => Ok(Speedup::Max),
        _ => Err("write a factor of 1 or more, or \"max\""),
    }
}

pub(crate) fn run(args: &Args) -> Outcome {
    let plan = args.scenario.plan()?;
    let presenter = args.output.prepare(&plan.source.name)?;
    let mut live = args.live.start(&plan)?;
    live.set_speedup(match args.speedup {
        Speedup::By(factor) => factor,
        Speedup::Max => {
            ackwise_loadgen::live::SafeSpeedup::of(plan.cases.iter().map(|case| &case.scenario))
                .factor
        }
    });
    let results = live.run(&plan).map_err(|error| blame(&plan, error))?;
    drop(live);
    presenter.present(&results)
}
