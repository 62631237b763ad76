//! One thin file per command.

mod capacity;
mod compare;
mod completions;
mod dlq;
mod doctor;
mod drill;
mod init;
mod leftovers;
mod predict;
mod publish;
mod report;
mod run;
mod scenarios;
mod searching;
mod tune;
mod work;

use crate::exit::Outcome;
use clap::Subcommand;

#[derive(Subcommand)]
pub(crate) enum Command {
    // Measuring
    Run(run::Args),
    Compare(compare::Args),
    Report(report::Args),
    Predict(predict::Args),
    Capacity(capacity::Args),
    Tune(tune::Args),
    Scenarios(scenarios::Args),
    Leftovers(leftovers::Args),

    // Diagnosing
    Doctor(doctor::Args),
    Init(init::Args),
    Drill(drill::Args),

    // The reference system
    Publish(publish::Args),
    Work(work::Args),
    Dlq(dlq::Args),

    // The shell
    Completions(completions::Args),
}

impl Command {
    pub(crate) fn run(self) -> Outcome {
        match self {
            Self::Compare(args) => compare::run(args),
            Self::Capacity(args) => capacity::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::Dlq(args) => dlq::run(args),
            Self::Doctor(args) => block_on(doctor::run(args)),
            Self::Drill(args) => block_on(drill::run(args)),
            Self::Init(args) => block_on(init::run(args)),
            Self::Leftovers(args) => block_on(leftovers::run(args)),
            Self::Predict(args) => predict::run(&args),
            Self::Publish(args) => publish::run(args),
            Self::Report(args) => report::run(args),
            Self::Run(args) => run::run(&args),
            Self::Scenarios(args) => scenarios::run(&args),
            Self::Tune(args) => tune::run(&args),
            Self::Work(args) => block_on(work::run(args)),
        }
    }
}

/// Runs a command that needs the network, on all cores.
fn block_on(command: impl Future<Output = Outcome>) -> Outcome {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A read of standard input cannot be cancelled, so do not wait for it.
    runtime.shutdown_background();
    outcome
}

/// Runs a command on this thread alone, where handing a message to the connection wakes nothing.
fn on_one_thread(command: impl Future<Output = Outcome>) -> Outcome {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
