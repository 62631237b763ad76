//! `ackwise predict`

use super::searching::progress_bar;
use crate::exit::Outcome;
use crate::present::OutputArgs;
use crate::scenario::ScenarioArgs;
use ackwise_experiment::result::{Engine, Results};
use ackwise_loadgen::model;
use anyhow::anyhow;

/// Predict every case of a scenario with a model, in moments and with no server
///
/// The result is that of `ackwise run`, marked as a prediction. The same scenario always gives
/// the same bytes. For what the model does not know it gives no figures, and exits with 3.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise predict tour
  ackwise predict orders.toml --set load.duration=1h --set 'sweep.consumer.ack_wait=[5s,45s]'")]
pub(crate) struct Args {
    #[command(flatten)]
    scenario: ScenarioArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub(crate) fn run(args: &Args) -> Outcome {
    let plan = args.scenario.plan()?;
    let presenter = args.output.prepare(&plan.source.name)?;
    let bar = progress_bar(plan.cases.len(), "cases")?;
    let cases = model::predict_all(&plan.cases, || bar.inc(1))
        .map_err(|outside| anyhow!("{outside}; measure it with `ackwise run`"))?;
    drop(bar);
    presenter.present(&Results::new(&plan, Engine::Model, cases))
}
