//! `ackwise dlq`: the dead letters of a stream.

mod audit;
mod drain;
mod list;
mod purge;
mod replay;
mod select;
mod serve;
mod show;
mod view;

use super::{block_on, on_one_thread};
use crate::connect::{ConnectArgs, Connection};
use crate::exit::{Failure, Outcome};
use ackwise_dlq::{DeadLetters, Error};
use ackwise_text::printable;
use anyhow::anyhow;
use clap::Subcommand;

/// Park, inspect, replay and purge dead letters
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq list ORDERS --group-by reason")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    List(list::Args),
    Show(show::Args),
    Replay(replay::Args),
    Purge(purge::Args),
    Audit(audit::Args),
}

/// The busy commands leave the other cores to the server. Those that print keep the connection
/// on another thread, so that it stays alive behind a pager.
pub(crate) fn run(args: Args) -> Outcome {
    match args.command {
        Command::Serve(args) => on_one_thread(serve::run(args)),
        Command::List(args) => block_on(list::run(args)),
        Command::Show(args) => block_on(show::run(args)),
        Command::Replay(args) => on_one_thread(replay::run(args)),
        Command::Purge(args) => block_on(purge::run(args)),
        Command::Audit(args) => block_on(audit::run(args)),
    }
}

/// Runs a command on the dead letters of `stream`, and creates nothing.
async fn with_dead_letters(
    connect: &ConnectArgs,
    stream: &str,
    command: impl AsyncFnOnce(DeadLetters, &Connection) -> Outcome,
) -> Outcome {
    let connection = connect.connect().await?;
    let outcome = connection.unless_denied(async {
        let found = DeadLetters::find(&connection.jetstream, stream).await.map_err(failure)?;
        let dead_letters = found.ok_or_else(|| {
            anyhow!(
                "{stream} has no dead-letter stream ({}) on {}: check the name, or start a worker \
                 pool or `ackwise dlq serve`",
                ackwise_dlq::stream_name(stream),
                connection.target
            )
        })?;
        command(dead_letters, &connection).await
    });
    let outcome = outcome.await;
    // Lets a reader that stopped early remove its consumer.
    connection.flush().await;
    outcome
}

fn failure(error: Error) -> Failure {
    let text = printable(&error.to_string()).into_owned();
    match error {
        Error::OtherConsumers(_) => Failure::bad_input(anyhow!(
            "{text}\nReplay --to a subject that they do not read, or pass --allow-other-consumers."
        )),
        Error::InvalidName(_)
        | Error::NoStream(_)
        | Error::Unsafe(_)
        | Error::UnknownValue { .. } => Failure::bad_input(anyhow!(text)),
        _ => anyhow!(text).into(),
    }
}
