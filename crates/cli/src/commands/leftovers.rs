//! `ackwise leftovers`

use crate::connect::ConnectArgs;
use crate::exit::{Exit, Outcome};
use crate::output;
use ackwise_experiment::scenario::Size;
use ackwise_leftovers::Leftover;
use ackwise_text::printable;
use anyhow::Context;
use serde_json::json;

/// List or remove the streams that killed runs and drills left on your servers
///
/// A run or drill with --server removes its streams itself, also after Ctrl-C. Those of one that is
/// still going are listed, and never removed.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ackwise leftovers --server nats://staging:4222
  ackwise leftovers --server nats://staging:4222 --remove")]
pub(crate) struct Args {
    /// Remove them
    #[arg(long)]
    remove: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let connection = args.connect.connect().await?;
    let jetstream = &connection.jetstream;
    let (mut lines, mut list) = (Vec::new(), Vec::new());
    let listing = async { Ok(Leftover::list(jetstream).await.context("cannot list streams")?) };
    for leftover in connection.unless_denied(listing).await? {
        let state = match leftover.running {
            true => "running",
            false if args.remove => {
                let removal = leftover.remove(jetstream);
                connection
                    .unless_denied(async { Ok(removal.await.context("cannot remove streams")?) })
                    .await?;
                "removed"
            }
            false => "left",
        };
        let Leftover { run, streams, bytes, .. } = leftover;
        lines.push(format!(
            "{state:7}  {:>10}  {}",
            Size(bytes).to_string(),
            printable(&streams.join(" "))
        ));
        list.push(json!({ "run": run, "state": state, "streams": streams, "bytes": bytes }));
    }
    match (args.json, lines.is_empty()) {
        (true, _) => output::json(&list)?,
        (false, true) => output::answer("No run or drill has left anything here.")?,
        (false, false) => output::answer(lines.join("\n"))?,
    }
    Ok(Exit::Fine)
}
