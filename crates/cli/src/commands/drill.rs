//! `ackwise drill`: proof that a late ack repeats no side effect.

use crate::connect::ConnectArgs;
use crate::evidence::{SourceArgs, blame};
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use crate::values::positive;
use ackwise_delivery::ConsumerSettings;
use ackwise_doctor::drill::{Drill, OwnWorker};
use ackwise_doctor::{Folder, Known, Observation, Profile, Scope};
use ackwise_sandbox::{Locator, Sandbox};
use ackwise_snapshot::duration;
use ackwise_worker_pool::stop_requested;
use anyhow::anyhow;
use async_nats::jetstream;
use clap::value_parser;
use std::path::PathBuf;
use std::time::Duration;

/// Prove on an isolated consumer that a late ack repeats no side effect
///
/// It makes a stream and a consumer of its own, on a throwaway server unless --server or --context
/// is given, and removes them afterwards. A consumer that is named is only read, for its settings.
/// Exits 1 if a step fails.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise drill --ack-wait 2s --new-ack-wait 10s\n  \
    ackwise drill ORDERS shipping --worker ./worker --count-effects 'grep -c $ACKWISE_KEY shipped.log'")]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Write the evidence to this new folder [default: one under results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    /// Drill on a throwaway server, and use --server or --context only to read the consumer
    #[arg(long)]
    throwaway: bool,
    /// Never download a nats-server [env: ACKWISE_NO_DOWNLOAD]
    #[arg(long)]
    no_download: bool,

    /// The deadline [default: the consumer's, or 1s]
    #[arg(long, value_name = "DURATION", value_parser = positive, help_heading = "Settings")]
    ack_wait: Option<Duration>,
    /// One deadline per attempt, separated by commas; they replace --ack-wait
    #[arg(long, value_name = "DURATIONS", value_parser = positive, value_delimiter = ',', help_heading = "Settings")]
    backoff: Vec<Duration>,
    /// The most deliveries; -1 is unlimited [default: the consumer's, or 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(-1..), allow_negative_numbers = true, help_heading = "Settings")]
    max_deliver: Option<i32>,
    /// How long the slow handler takes [default: half as long again as the deadline]
    #[arg(long, value_name = "DURATION", value_parser = positive, help_heading = "Settings")]
    hold: Option<Duration>,
    /// The proposed deadline, which also drops any backoff [default: twice the hold]
    #[arg(long, value_name = "DURATION", value_parser = positive, help_heading = "Settings")]
    new_ack_wait: Option<Duration>,
    /// The proposed backoff, in place of --new-ack-wait
    #[arg(long, value_name = "DURATIONS", value_parser = positive, value_delimiter = ',', conflicts_with = "new_ack_wait", help_heading = "Settings")]
    new_backoff: Vec<Duration>,
    /// The proposed most deliveries [default: unchanged]
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(-1..), allow_negative_numbers = true, help_heading = "Settings")]
    new_max_deliver: Option<i32>,

    /// Switch the built-in worker's idempotency guard off, to see the drill fail
    #[arg(long, conflicts_with = "worker", help_heading = "Worker")]
    no_guard: bool,
    /// A shell command that runs your worker, always on a throwaway server. It gets NATS_URL,
    /// ACKWISE_STREAM, ACKWISE_CONSUMER and ACKWISE_SUBJECT
    #[arg(long, value_name = "COMMAND", requires = "count_effects", help_heading = "Worker")]
    worker: Option<String>,
    /// A shell command that prints how many side effects there have been, for $ACKWISE_KEY or in all
    #[arg(long, value_name = "COMMAND", requires = "worker", help_heading = "Worker")]
    count_effects: Option<String>,
    /// The body of each message; {key} stands for its business key
    #[arg(long, value_name = "TEXT", default_value = r#"{"id":"{key}"}"#, help_heading = "Worker")]
    payload: String,
    /// The header that also carries the business key
    #[arg(long, value_name = "NAME", default_value = "Idempotency-Key", help_heading = "Worker")]
    key_header: String,
    /// A body that your worker can never handle
    #[arg(long, value_name = "TEXT", requires = "worker", help_heading = "Worker")]
    poison: Option<String>,
    /// The subject to publish on [default: one that the consumer takes]
    #[arg(long, requires = "worker", help_heading = "Worker")]
    subject: Option<String>,
    #[command(flatten)]
    connection: ConnectArgs,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let mut drill = plan(&args, original(&args).await?);
    drill.check().map_err(blame)?;
    let typed =
        args.connection.typed_target()?.filter(|_| !args.throwaway && args.worker.is_none());
    let started = jiff::Timestamp::now().strftime("results/%Y%m%d-%H%M%S%.3f-drill").to_string();
    let folder = Folder::create(&args.out.clone().unwrap_or(started.into())).map_err(blame)?;

    let (context, place, _sandbox) = match typed {
        Some(target) => (target.connect().await?.jetstream, target.to_string(), None),
        None => {
            let locator = Locator::new().downloads(!args.no_download);
            let sandbox =
                Sandbox::builder(locator.on_notice(|it| output::note(it)).find()?).start()?;
            let commands = args.worker.clone().zip(args.count_effects.clone());
            drill.worker = commands.map(|(command, count_effects)| OwnWorker {
                command,
                count_effects,
                poison: args.poison.clone(),
                subject: args.subject.clone(),
                server: sandbox.nodes()[0].address(),
            });
            let mut context = jetstream::new(async_nats::connect(sandbox.url()).await?);
            context.set_timeout(Duration::from_secs(30));
            (context, "a throwaway server".into(), Some(sandbox))
        }
    };
    let hold = duration::format(drill.hold);
    output::note(format_args!("Drilling on {place}. A handler is held twice, for {hold} each."));
    let show = |step: &_| if args.json { output::note(step) } else { drop(output::answer(step)) };
    let record = drill.run(&context, &folder, stop_requested()?, show).await;
    output::note(format_args!("The evidence is in {}.", folder.path().display()));
    let record = record.map_err(blame)?;
    if args.json { output::json(&record) } else { output::answer(&record) }?;
    Ok(if record.passed { Exit::Fine } else { Exit::Failed })
}

/// The consumer whose settings are copied, if one is named.
async fn original(args: &Args) -> Result<Option<Profile>, Failure> {
    let evidence = match (&args.source.stream, &args.source.consumer) {
        _ if !args.source.from.is_empty() => args.source.read()?,
        (Some(stream), Some(consumer)) => {
            let scope = Scope::Consumer(stream, consumer).check().map_err(blame)?;
            let connection = args.connection.connect().await?;
            Observation::once(&connection.jetstream, scope).await?.evidence()?
        }
        (Some(_), None) => return Err(Failure::bad_input(anyhow!("name the consumer too"))),
        (None, _) => return Ok(None),
    };
    Profile::of(&evidence, Known::default()).map(Some).map_err(blame)
}

fn plan(args: &Args, original: Option<Profile>) -> Drill {
    let quick = ConsumerSettings {
        ack_wait: Duration::from_secs(1),
        max_deliver: Some(3),
        ..Default::default()
    };
    let copied = original.as_ref().map_or(quick, |profile| profile.settings.clone());
    let settings = edited(copied, args.ack_wait, &args.backoff, args.max_deliver);
    let hold = args.hold.unwrap_or(Drill::hold_past(&settings));
    let new_ack_wait = args.new_ack_wait.or(Some(hold.saturating_mul(2)));
    Drill {
        proposed: edited(settings.clone(), new_ack_wait, &args.new_backoff, args.new_max_deliver),
        settings,
        hold,
        original,
        guard: !args.no_guard,
        key_header: args.key_header.clone(),
        payload: args.payload.clone(),
        worker: None,
    }
}

fn edited(
    settings: ConsumerSettings,
    ack_wait: Option<Duration>,
    backoff: &[Duration],
    max_deliver: Option<i32>,
) -> ConsumerSettings {
    let keeps_backoff = backoff.is_empty() && ack_wait.is_none();
    let limit = |limit: i32| u32::try_from(limit).ok().filter(|limit| *limit > 0);
    ConsumerSettings {
        ack_wait: ack_wait.unwrap_or(settings.ack_wait),
        max_deliver: max_deliver.map_or(settings.max_deliver, limit),
        backoff: if keeps_backoff { settings.backoff } else { backoff.to_vec() },
        ..settings
    }
}
