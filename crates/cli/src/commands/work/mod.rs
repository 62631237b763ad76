//! `ackwise work`.

mod environment;
mod process;
mod program;

use crate::connect::{ConnectArgs, Connection};
use crate::exit::{Exit, Failure, Outcome};
use crate::metrics::MetricsArgs;
use crate::output;
use ackwise_snapshot::duration;
use ackwise_text::printable;
use ackwise_worker_pool::metrics::Metrics;
use ackwise_worker_pool::{
    Builder, ConsumerConfig, Ending, Error, Job, Key, Observer, Pool, Summary, stop_requested,
};
use anyhow::anyhow;
use environment::Environment;
use program::Program;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

const AFTER_HELP: &str = "\
The command gets the payload on standard input, and never runs through a shell. Exit code 0 acks
the message, 65 parks it as a dead letter, and any other is retried. Its environment has
ACKWISE_STREAM, _CONSUMER, _SUBJECT, _SEQUENCE, _ATTEMPT, _MAX_ATTEMPTS, _PUBLISHED, _KEY,
_HEADERS (all of them, as JSON) and _HEADER_<NAME>.

Example:
  ackwise work ORDERS shipping --create -- ./ship.py --carrier post";

/// Run a command for each message, with heartbeats, retries and dead letters
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub(crate) struct Args {
    /// The stream
    stream: String,
    /// The pull consumer, which any number of workers can share
    consumer: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    /// Create the consumer if there is none. One that exists is never changed
    #[arg(long)]
    create: bool,
    /// The subjects that a new consumer gets; may be repeated [default: all]
    #[arg(long, value_name = "SUBJECT", requires = "create")]
    filter: Vec<String>,
    /// How soon a new consumer takes a dead worker's messages back [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, requires = "create")]
    ack_wait: Option<Duration>,
    /// Commands running at once
    #[arg(short = 'j', long, value_name = "N", default_value_t = 16)]
    concurrency: u32,
    /// The attempt whose failure parks a message [default: as the consumer's metadata says, or 12]
    #[arg(long, value_name = "N")]
    max_attempts: Option<u32>,
    /// The waits after failed attempts; the last repeats [default: 1s,5s,15s,30s,1m]
    #[arg(long, value_name = "DURATION,...", value_parser = duration::parse, value_delimiter = ',')]
    retry_delays: Vec<Duration>,
    /// When a command is killed and its attempt counts as failed [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    handler_timeout: Option<Duration>,
    /// How long running commands get to finish after Ctrl-C or SIGTERM
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "20s")]
    grace: Duration,
    /// The exit codes that park a message at once
    #[arg(long, value_name = "CODE,...", value_delimiter = ',', default_value = "65")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    permanent_exit: Vec<u8>,
    /// The header that holds a message's business key
    #[arg(long, value_name = "NAME", group = "key")]
    key_header: Option<async_nats::HeaderName>,
    /// The JSON pointer to the business key in the payload, such as /order/id
    #[arg(long, value_name = "POINTER", group = "key", value_parser = |p: &str| Key::json_pointer(p))]
    key_json: Option<Key>,
    /// Let the command succeed only once for each business key
    #[arg(long, requires = "key")]
    idempotent: bool,
    /// Stop once the consumer has no message waiting, running or due for a retry
    #[arg(long)]
    until_empty: bool,
    #[command(flatten)]
    metrics: MetricsArgs,
    /// Print the counts as JSON at the end. The command's output then goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) async fn run(args: Args) -> Outcome {
    let mut stop = std::pin::pin!(stop_requested()?);
    let program = Program::find(&args).map_err(Failure::bad_input)?;
    let connection = args.connect.connect().await?;
    let mut builder = configure(&args, &connection).observer(Narrator);
    let mut metrics = None;
    let _endpoint =
        args.metrics.serve(|registry| metrics = Some(Metrics::register(registry))).await?;
    if let Some(metrics) = &metrics {
        builder = builder.metrics(metrics);
    }
    let binding = connection.unless_denied(async { builder.bind().await.map_err(failure) });
    let pool = tokio::select! {
        pool = binding => pool?,
        () = &mut stop => return report(&Summary::default(), args.json),
    };
    output::note(format_args!("Working on {} of {}. Ctrl-C stops.", args.consumer, args.stream));

    let work = Arc::new((program, Environment::new(&args, &pool)));
    let stopper = pool.stopper();
    let running = pool.run(move |job| {
        let work = work.clone();
        async move { work.0.run(&work.1, &job).await }
    });
    let stopping = async {
        let is_asked = tokio::select! {
            () = stop => true,
            () = emptied(&args, &connection), if args.until_empty => false,
        };
        let stop_again = stop_requested()?;
        stopper.stop_within(args.grace);
        if is_asked {
            let grace = duration::format(args.grace);
            output::note(format_args!("Stopping within {grace}. Ctrl-C again stops at once."));
        }
        stop_again.await;
        stopper.stop_within(Duration::ZERO);
        std::future::pending().await
    };
    tokio::select! {
        summary = running => report(&summary.map_err(failure)?, args.json),
        failed = stopping => failed,
    }
}

fn configure(args: &Args, connection: &Connection) -> Builder {
    let mut builder = Pool::builder(&connection.jetstream, &args.stream, &args.consumer)
        .concurrency(args.concurrency)
        .grace(args.grace);
    if args.create && args.filter.is_empty() && args.ack_wait.is_none() {
        builder = builder.create_if_missing();
    } else if args.create {
        builder = builder.create_if_missing_with(ConsumerConfig {
            filter_subjects: args.filter.clone(),
            ack_wait: args.ack_wait.unwrap_or_default(),
            ..Default::default()
        });
    }
    if let Some(attempts) = args.max_attempts {
        builder = builder.max_attempts(attempts);
    }
    if !args.retry_delays.is_empty() {
        builder = builder.retry_delays(args.retry_delays.clone());
    }
    if let Some(timeout) = args.handler_timeout {
        builder = builder.handler_timeout(timeout);
    }
    let header = args.key_header.as_ref().map(|name| Key::header(name.to_string()));
    match header.or(args.key_json.clone()) {
        Some(key) if args.idempotent => builder.idempotent(key),
        Some(key) => builder.key(key),
        None => builder,
    }
}

async fn emptied(args: &Args, connection: &Connection) {
    let request = format!("CONSUMER.INFO.{}.{}", args.stream, args.consumer);
    let mut pause = Duration::from_millis(20);
    loop {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(500));
        let info = connection.jetstream.request(request.clone(), &serde_json::json!({})).await;
        let info: serde_json::Value = info.unwrap_or_default();
        if info["num_pending"] == 0 && info["num_ack_pending"] == 0 {
            return;
        }
    }
}

fn report(summary: &Summary, json: bool) -> Outcome {
    let Summary { completed, retried, parked, handed_back, .. } = summary;
    if json {
        output::json(summary)?;
    } else {
        // Standard output belongs to the command.
        output::note(format_args!(
            "Completed {completed}, retried {retried}, parked {parked}, handed back {handed_back}."
        ));
    }
    Ok(Exit::Fine)
}

fn failure(error: Error) -> Failure {
    let text = printable(&error.to_string()).into_owned();
    match error {
        Error::NoConsumer { .. } => {
            Failure::bad_input(anyhow!("{text}: check the name, or pass --create"))
        }
        Error::Invalid(_)
        | Error::NoStream(_)
        | Error::Unsafe { .. }
        | Error::Differs { .. }
        | Error::DeadLetters(ackwise_dlq::Error::Unsafe(_)) => Failure::bad_input(anyhow!(text)),
        _ => anyhow!(text).into(),
    }
}

/// Says what becomes of each message that fails.
struct Narrator;

impl Observer for Narrator {
    fn settled(&mut self, job: &Job, _: Instant, ending: Ending) {
        let next = match ending {
            Ending::Delayed { gap, .. } => {
                let gap = Duration::from_millis(gap.as_millis() as u64);
                format!("retrying in {}", duration::format(gap))
            }
            Ending::Parked(_) => "parked".to_owned(),
            _ => return,
        };
        // The rest of the error is what the command has just printed itself.
        let error = job.error().and_then(|error| error.split(program::BEFORE_OUTPUT).next());
        output::note(format_args!(
            "Message {}, attempt {}: {}; {next}.",
            job.stream_sequence(),
            job.attempt(),
            printable(error.unwrap_or("it was not run")),
        ));
    }
}
