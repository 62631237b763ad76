//! `ackwise dlq purge`.

use super::drain::{Drain, watched};
use super::{failure, with_dead_letters};
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_dlq::Job;
use anyhow::anyhow;
use std::io::{IsTerminal, stdin};
use std::ops::ControlFlow;

/// Delete dead letters for good, after asking
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq purge ORDERS --reason permanent --until 720h")]
pub(super) struct Args {
    /// Do not ask
    #[arg(short, long, visible_alias = "force", short_alias = 'f')]
    yes: bool,
    #[command(flatten)]
    drain: Drain,
}

pub(super) async fn run(Args { yes, drain }: Args) -> Outcome {
    let filter = drain.filter()?;
    with_dead_letters(&drain.connect, &drain.stream, async |dead_letters, connection| {
        dead_letters.check(&filter).await.map_err(failure)?;
        let mut job = drain.job(filter, connection);
        if !yes && !job.dry_run {
            let counting = Job { dry_run: true, ..job.clone() };
            let count = dead_letters
                .purge(&counting, |_| ControlFlow::Continue(()))
                .await
                .map_err(failure)?;
            if count.done == 0 {
                return drain.conclude("purged", &count, None);
            }
            let what = format!(
                "{} of the {} dead letters of {} on {}",
                count.done, count.total, drain.stream, connection.target
            );
            if !stdin().is_terminal() {
                let refusal =
                    anyhow!("this would delete {what}; with no terminal to ask on, pass --yes");
                return Err(Failure::bad_input(refusal));
            }
            output::note(format_args!("Delete {what} for good? [y/N]"));
            let answer =
                tokio::task::spawn_blocking(|| stdin().lines().next()).await?.transpose()?;
            if !matches!(answer.unwrap_or_default().trim().to_lowercase().as_str(), "y" | "yes") {
                output::note("Nothing was purged.");
                return Ok(Exit::Failed);
            }
            // What was parked while the question stood was not agreed to.
            job.filter.through = Some(count.through);
        }
        let report = watched(async |progress| dead_letters.purge(&job, progress).await).await?;
        drain.conclude("purged", &report, None)
    })
    .await
}
