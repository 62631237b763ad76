//! `ackwise dlq replay`.

use super::drain::{Drain, watched};
use super::{failure, with_dead_letters};
use crate::exit::Outcome;
use ackwise_dlq::Replay;

/// Publish dead letters again, and remove each once its copy is stored
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq replay ORDERS --reason exhausted --rate 100")]
pub(super) struct Args {
    /// Publish to this subject in place of each original one
    #[arg(long, value_name = "SUBJECT")]
    to: Option<String>,
    /// Go ahead even if other consumers receive the messages again
    #[arg(long)]
    allow_other_consumers: bool,
    /// Keep entries that have been replayed this often already
    #[arg(long, value_name = "N", default_value_t = Replay::default().max_replays)]
    max_replays: u32,
    #[command(flatten)]
    drain: Drain,
}

pub(super) async fn run(args: Args) -> Outcome {
    let Args { to, allow_other_consumers, max_replays, drain } = args;
    let replay = Replay { to, allow_other_consumers, max_replays };
    let filter = drain.filter()?;
    with_dead_letters(&drain.connect, &drain.stream, async |dead_letters, connection| {
        dead_letters.check(&filter).await.map_err(failure)?;
        let job = drain.job(filter, connection);
        let report =
            watched(async |progress| dead_letters.replay(&job, &replay, progress).await).await?;
        let warning = (report.from_advisory > 0).then(|| {
            format!(
                "{} came from an advisory, so a slow handler may have completed them already \
                 (--via worker leaves such entries out).",
                report.from_advisory
            )
        });
        drain.conclude("replayed", &report, warning)
    })
    .await
}
