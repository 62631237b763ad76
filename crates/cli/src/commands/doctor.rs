//! `ackwise doctor`: what a consumer's counters mean.

use crate::connect::ConnectArgs;
use crate::evidence::{KnownArgs, SourceArgs, blame};
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_doctor::{Diagnosis, Evidence, Folder, Observation, Scope, Verdict};
use ackwise_snapshot::duration;
use anyhow::anyhow;
use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// Say whether a consumer is draining, steady, growing or stalled, why, and what to do
///
/// It only reads. Name a consumer, a stream for all of its consumers, or nothing for the whole
/// account. Exits 1 on an error-level finding, and 3 when telemetry is missing or the look was too
/// short to see an ack.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise doctor ORDERS shipping --out incident\n  \
                        ackwise doctor --since incident\n  \
                        nats consumer info ORDERS shipping | ackwise doctor")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    workers: KnownArgs,
    /// Also listen to the workers' acks and NAKs, to tell why messages come back. It ends after
    /// the interval or 50,000 replies
    #[arg(long, requires = "consumer", conflicts_with = "from")]
    sample: bool,
    /// Keep the snapshots and the diagnosis in this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Check recovery against a folder from --out, by default for the consumers in it
    #[arg(long, value_name = "DIR")]
    since: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectArgs,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let earlier = args.since.as_deref().map(|path| Folder::at(path).diagnosis());
    let mut earlier = earlier.transpose().map_err(blame)?;
    let scope = match (args.source.stream.as_deref(), args.source.consumer.as_deref()) {
        (Some(stream), Some(consumer)) => Scope::Consumer(stream, consumer),
        (Some(stream), None) => Scope::Stream(stream),
        (None, _) => earlier.as_ref().map_or(Scope::Account, Diagnosis::scope),
    };
    let (evidence, observation, folder);
    let new_folder = || args.out.as_deref().map(Folder::create).transpose().map_err(blame);
    if let Some(saved) = saved_input(&args).await? {
        (evidence, observation, folder) = (saved, None, new_folder()?);
    } else {
        Observation::check(scope, args.workers.interval(), args.sample).map_err(blame)?;
        folder = new_folder()?;
        let seen = observe(&args, scope).await?;
        (evidence, observation) = (seen.evidence()?, Some(seen));
    }
    let mut diagnosis = Diagnosis::of(&evidence, args.workers.known());
    if let Some(earlier) = &mut earlier {
        let fits =
            |wanted: &Option<String>, name: &Option<String>| wanted.is_none() || wanted == name;
        let SourceArgs { stream, consumer, .. } = &args.source;
        earlier.consumers.retain(|one| fits(stream, &one.stream) && fits(consumer, &one.name));
        if !diagnosis.check_recovery(earlier) && diagnosis.verdict() != Verdict::CouldNotTell {
            return Err(Failure::bad_input(anyhow!("the --since folder is about other consumers")));
        }
    }
    if args.json { output::json(&diagnosis) } else { output::answer(&diagnosis) }?;
    if let Some(folder) = folder {
        observation.iter().try_for_each(|seen| folder.keep_observation(seen))?;
        folder.keep_diagnosis(&diagnosis)?;
        output::note(format_args!("The evidence is in {}.", folder.path().display()));
    }
    Ok(match diagnosis.verdict() {
        Verdict::Fine => Exit::Fine,
        Verdict::Failed => Exit::Failed,
        Verdict::CouldNotTell => Exit::CouldNotTell,
    })
}

/// The files that were named or, where nothing at all was, whatever is piped in.
async fn saved_input(args: &Args) -> Result<Option<Evidence>, Failure> {
    let is_saved = !args.source.from.is_empty()
        || args.source.stream.is_none()
            && args.connection.typed_target()?.is_none()
            && !io::stdin().is_terminal()
            && has_piped_input().await;
    is_saved.then(|| args.source.read()).transpose()
}

/// Schedulers and ssh leave a pipe open that nobody writes to, so this does not wait for ever.
async fn has_piped_input() -> bool {
    let peek = spawn_blocking(|| io::stdin().lock().fill_buf().is_ok_and(|it| !it.is_empty()));
    let has_input = timeout(Duration::from_secs(5), peek).await;
    if has_input.is_err() {
        output::note("Nothing came on standard input in 5s; `--from -` waits for it.");
    }
    matches!(has_input, Ok(Ok(true)))
}

async fn observe(args: &Args, scope: Scope<'_>) -> Result<Observation, Failure> {
    let connection = match args.connection.connect().await {
        Err(Failure { exit: Exit::CouldNotTell, error }) => {
            return Ok(Observation::unreachable(scope, format_args!("{error:#}")));
        }
        other => other?,
    };
    let interval = args.workers.interval();
    output::note(format_args!(
        "Watching {} for {}.",
        connection.target,
        duration::format(interval)
    ));
    let take = async |listener| {
        Observation::take(&connection.jetstream, scope, interval, listener).await.map_err(blame)
    };
    if !args.sample {
        return take(None).await;
    }
    let listener = connection.target.connect().await?;
    listener.unless_denied(take(Some(&listener.jetstream))).await
}
