//! The `ackwise` command.

mod commands;
mod connect;
mod evidence;
mod exit;
mod live;
#[cfg(test)]
mod manual;
mod metrics;
mod output;
mod present;
mod scenario;
mod values;

use clap::Parser;
use std::process::ExitCode;

/// The system's allocator took a quarter of the time of parking and replaying.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measure, diagnose and run work queues on NATS JetStream.
#[derive(Parser)]
#[command(name = "ackwise", version, after_help = "Example:\n  ackwise run tour")]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    output::init_logging();
    match cli.command.run() {
        Ok(exit) => exit.into(),
        Err(failure) => {
            output::note(format_args!("error: {:#}", failure.error));
            failure.exit.into()
        }
    }
}
