//! `ackwise dlq serve`.

use super::failure;
use crate::connect::{ConnectArgs, Connection};
use crate::exit::{Exit, Failure, Outcome};
use crate::metrics::MetricsArgs;
use crate::output;
use ackwise_dlq::{Options, Plan, PlannedStream, Service, ServiceOptions};
use ackwise_experiment::scenario::Size;
use ackwise_text::printable;
use ackwise_worker_pool::stop_requested;
use anyhow::anyhow;
use async_nats::HeaderName;
use async_nats::jetstream::context::ConsumerInfoErrorKind;
use async_nats::jetstream::stream::StorageType;
use std::time::Duration;

/// Park the messages that a consumer gives up, whatever language its workers are in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq serve ORDERS shipping --metrics 9464")]
pub(super) struct Args {
    /// The source stream
    stream: String,
    /// The consumer whose advisories to follow
    consumer: String,
    /// Print the streams that it would use or create, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Start although the consumer does not exist yet
    #[arg(long)]
    before_consumer: bool,
    #[command(flatten)]
    metrics: MetricsArgs,
    /// The header that holds a message's business key
    #[arg(long, value_name = "NAME")]
    key_header: Option<HeaderName>,
    /// How often to search a work queue for stranded messages; 0 never does [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = ackwise_snapshot::duration::parse)]
    sweep_every: Option<Duration>,
    /// The most entries in a new dead-letter stream; 0 is unlimited [default: 1000000]
    #[arg(long, value_name = "N")]
    max_entries: Option<u64>,
    /// The most bytes in a new dead-letter stream; 0 is unlimited [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = crate::values::bytes)]
    max_bytes: Option<u64>,
    /// Storage of new streams [default: as the source]
    #[arg(long, value_parser = ["file", "memory"])]
    storage: Option<String>,
    /// Replicas of new streams [default: as the source]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    /// Print JSON: the plan of a dry run, or else the counts when it stops
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub(super) async fn run(args: Args) -> Outcome {
    let mut stop = std::pin::pin!(stop_requested()?);
    let connection = args.connect.connect().await?;
    let started = tokio::select! {
        started = connection.unless_denied(start(&args, &connection)) => started?,
        () = &mut stop => None,
    };
    let Some(mut service) = started else { return Ok(Exit::Fine) };
    output::note(describe(service.plan(), "created"));

    let _endpoint = args.metrics.serve(|registry| service.register(registry)).await?;
    output::note(format_args!(
        "Parking what {} of {} gives up. Ctrl-C stops.",
        args.consumer, args.stream
    ));
    stop.await;

    let counts = service.counts();
    service.stop().await;
    connection.flush().await;
    if args.json {
        output::json(&counts)?;
    } else {
        output::answer(format_args!(
            "Parked {} ({} with the payload gone); {} were parked already; {} attempts failed.",
            counts.parked, counts.payload_gone, counts.already_parked, counts.failures
        ))?;
    }
    Ok(Exit::Fine)
}

/// `None` after a dry run.
async fn start(args: &Args, connection: &Connection) -> Result<Option<Service>, Failure> {
    let (jetstream, options) = (&connection.jetstream, options(args));
    let plan = Plan::make(jetstream, &args.stream, &args.consumer, &options.streams)
        .await
        .map_err(failure)?;
    if !args.before_consumer {
        let source = jetstream.get_stream_no_info(&args.stream).await?;
        if let Err(error) = source.consumer_info(&args.consumer).await {
            return Err(match error.kind() {
                ConsumerInfoErrorKind::NotFound => Failure::bad_input(anyhow!(
                    "{} has no consumer {}: check the name, or pass --before-consumer",
                    args.stream,
                    args.consumer
                )),
                _ => error.into(),
            });
        }
    }
    let is_sized = args.max_entries.is_some() || args.max_bytes.is_some();
    if plan.dead_letters.exists && is_sized {
        output::note(
            "The dead-letter stream exists and keeps its limits: `nats stream edit` changes them.",
        );
    } else if options.streams.max_bytes.is_some()
        && !plan.dead_letters.exists
        && plan.dead_letters.settings.max_bytes.is_none()
    {
        output::note(
            "No byte limit is set: before 2.10.14, a server at that limit can drop old entries.",
        );
    }
    if args.dry_run {
        match args.json {
            true => output::json(&plan)?,
            false => output::answer(describe(&plan, "to be created"))?,
        }
        return Ok(None);
    }
    Service::start(jetstream, &args.stream, &args.consumer, options)
        .await
        .map(Some)
        .map_err(failure)
}

fn options(args: &Args) -> ServiceOptions {
    let default = ServiceOptions::default();
    let limit = |given: Option<u64>, default| given.or(default).filter(|limit| *limit > 0);
    let storage =
        |name: &str| if name == "memory" { StorageType::Memory } else { StorageType::File };
    ServiceOptions {
        streams: Options {
            max_entries: limit(args.max_entries, default.streams.max_entries),
            max_bytes: limit(args.max_bytes, default.streams.max_bytes),
            storage: args.storage.as_deref().map(storage),
            replicas: args.replicas.map(usize::from),
        },
        bulk_reads: true,
        key_header: args.key_header.clone(),
        sweep_every: args.sweep_every.or(default.sweep_every).filter(|pause| !pause.is_zero()),
    }
}

fn describe(plan: &Plan, new: &str) -> String {
    let stream = |role: &str, PlannedStream { settings, exists }: &PlannedStream| {
        let limit = |limit: Option<String>| limit.unwrap_or_else(|| "unlimited".into());
        [
            format!("{role}: stream {} ({})", settings.name, if *exists { "exists" } else { new }),
            format!(
                "  storage: {}, replicas: {}, messages: {}, bytes: {}, when full: {}",
                if settings.storage == StorageType::File { "file" } else { "memory" },
                settings.replicas,
                limit(settings.max_messages.map(|count| count.to_string())),
                limit(settings.max_bytes.map(|bytes| Size(bytes).to_string())),
                if settings.refuses_when_full { "refuses new ones" } else { "drops the oldest" },
            ),
        ]
    };
    let mut lines = stream("Dead letters", &plan.dead_letters).to_vec();
    lines.extend(plan.advisories.iter().flat_map(|own| stream("Advisories", own)));
    for capture in &plan.captures {
        lines.push(capture.subject.clone());
        lines.push(format!(
            "  read from {} by consumer {}",
            plan.stream_of(capture),
            capture.reader
        ));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
