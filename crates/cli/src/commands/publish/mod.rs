//! `ackwise publish`: lines or generated load, every message confirmed.

mod duplicates;
mod lines;
mod tally;

use super::on_one_thread;
use crate::connect::{ConnectArgs, Connection};
use crate::exit::{Failure, Outcome};
use crate::output;
use ackwise_api::has_wildcard;
use ackwise_publisher::{Message, Options, Pipeline};
use ackwise_sandbox::{Locator, Sandbox};
use ackwise_snapshot::duration;
use ackwise_worker_pool::stop_requested;
use anyhow::anyhow;
use async_nats::jetstream::stream;
use async_nats::{HeaderMap, HeaderName, HeaderValue, Subject};
use bytes::{Bytes, BytesMut};
use clap::builder::NonEmptyStringValueParser;
use lines::Lines;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;
use tally::Tally;
use tokio::time::{Instant, sleep, sleep_until, timeout};

/// After a longer stall, a rate limit starts afresh and does not catch up in a burst.
const MOST_CATCH_UP: Duration = Duration::from_millis(100);
/// Generated payloads are cut from blocks of this size, to spare an allocation each.
const PAYLOAD_BLOCK: usize = 64 << 10;
/// How long a finished run still waits for the look at the stream.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Publish lines, or generated load, and check that every message is stored
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ackwise publish orders.new orders.jsonl --id-pointer /id\n  \
                  ackwise publish orders.new --count 100000 --size 1KiB",
    group = clap::ArgGroup::new("load").multiple(true).conflicts_with_all(["file", "id_pointer"])
)]
pub(crate) struct Args {
    /// The subject, which a stream must store
    #[arg(value_parser = subject)]
    subject: Subject,
    /// One message for each line that is not blank [default: standard input]
    file: Option<PathBuf>,
    /// Generate this many messages. They go to a throwaway server unless --server or --context is given
    #[arg(long, value_name = "N", group = "load")]
    count: Option<u64>,
    /// Generate messages for this long
    #[arg(long, value_parser = duration::parse, group = "load")]
    duration: Option<Duration>,
    /// The size of a generated message: its number, padded with spaces [default: 128B]
    #[arg(long, requires = "load", value_parser = crate::values::bytes)]
    size: Option<u64>,
    /// At most this many messages a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// A header for every message
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// Take each message's id from its JSON, so that publishing it again stores nothing
    #[arg(long, value_name = "/POINTER", value_parser = pointer, group = "ids")]
    id_pointer: Option<String>,
    /// Make ids from this text and the line or message number, with the same effect
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), group = "ids")]
    id_prefix: Option<String>,
    /// Send no ids, and so never resend a message
    #[arg(long, group = "ids")]
    no_ids: bool,
    /// The most messages that await confirmation at once; 1 keeps their order across failures
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u16).range(1..=60_000))]
    window: u16,
    /// How long to keep trying a message
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::parse)]
    give_up_after: Duration,
    /// Never download a server for generated load
    #[arg(long, hide_short_help = true)]
    no_download: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub(crate) fn run(args: Args) -> Outcome {
    if args.count.is_none() && args.duration.is_none() {
        let input = lines::open(args.file.as_deref()).map_err(Failure::bad_input)?;
        return on_one_thread(async {
            let connection = args.connect.connect().await?;
            let lines = Lines::read(input, connection.client.max_payload());
            publish(&args, &connection, Some(lines)).await
        });
    }
    if let Some(target) = args.connect.typed_target()? {
        return on_one_thread(async { publish(&args, &target.connect().await?, None).await });
    }
    output::note("Publishing to a throwaway server; --server or --context names a real one.");
    let locator =
        Locator::new().downloads(!args.no_download).on_notice(|notice| output::note(notice));
    let sandbox = Sandbox::builder(locator.find()?).start()?;
    on_one_thread(async {
        let connection = crate::connect::Target::plain(&sandbox.url())?.connect().await?;
        let subjects = vec![args.subject.to_string()];
        // The limit keeps a long run from filling the disk.
        let config = stream::Config {
            name: "LOAD".into(),
            subjects,
            max_bytes: 1 << 30,
            ..Default::default()
        };
        connection.jetstream.create_stream(config).await?;
        publish(&args, &connection, None).await
    })
}

async fn publish(args: &Args, connection: &Connection, lines: Option<Lines>) -> Outcome {
    let size = args.size.map_or(128, |size| size as usize);
    let limit = connection.client.max_payload();
    if lines.is_none() && size > limit {
        return Err(Failure::bad_input(anyhow!(
            "--size is over the server's limit of {limit} bytes"
        )));
    }
    let options = Options {
        max_messages: args.window.into(),
        message_ids: !args.no_ids,
        timeout: args.give_up_after,
        ..Options::default()
    };
    let tally = Tally::new(if lines.is_some() { "line" } else { "message" });
    let recorder = tally.clone();
    let record = move |number, outcome| recorder.record(number, outcome);
    let pipeline = Pipeline::new(connection.client.clone(), options, record).await?;
    let mut headers = HeaderMap::new();
    args.headers.iter().for_each(|(name, value)| headers.append(name.clone(), value.clone()));
    let headers = (!headers.is_empty()).then_some(headers);
    let mut sender =
        Sender { args, pipeline: &pipeline, tally: &tally, headers, next_turn: Instant::now() };

    let warning = (!args.no_ids).then(|| {
        let (target, subject) = (connection.target.clone(), args.subject.clone());
        tokio::spawn(duplicates::warn(target, subject, args.give_up_after))
    });
    let stop = stop_requested()?;
    let started = Instant::now();
    let is_whole = connection.unless_denied(async {
        let is_whole = tokio::select! {
            () = sender.send_all(lines, size) => true,
            () = sleep(args.duration.unwrap_or(Duration::MAX)) => true,
            () = tally.outage() => false,
            () = stop => false,
            () = tally.show_progress() => false,
        };
        tokio::select! {
            () = pipeline.settled() => Ok(is_whole),
            () = stop_requested()? => Err(anyhow!("stopped with messages unconfirmed").into()),
        }
    });
    let is_whole = is_whole.await?;
    let elapsed = started.elapsed();
    if let Some(warning) = warning {
        let _ = timeout(LAST_WAIT, warning).await;
    }
    tally.conclude(elapsed, is_whole, args.json)
}

struct Sender<'a> {
    args: &'a Args,
    pipeline: &'a Pipeline,
    tally: &'a Tally,
    headers: Option<HeaderMap>,
    next_turn: Instant,
}

impl Sender<'_> {
    async fn send_all(&mut self, lines: Option<Lines>, size: usize) {
        let Some(mut lines) = lines else {
            let mut block = BytesMut::new();
            for number in 1..=self.args.count.unwrap_or(u64::MAX) {
                if block.len() < size {
                    block.resize(size.max(PAYLOAD_BLOCK), b' ');
                }
                let mut payload = block.split_to(size);
                // A number longer than the payload is cut short.
                let _ = write!(&mut payload[..], "{number}");
                self.send(number, payload.into()).await;
            }
            return;
        };
        while let Some(batch) = lines.next().await {
            for (number, line) in batch {
                match line {
                    Ok(payload) => self.send(number, payload).await,
                    Err(problem) => self.tally.reject(number, problem),
                }
            }
        }
    }

    async fn send(&mut self, number: u64, payload: Bytes) {
        let Args { subject, rate, id_pointer, id_prefix, .. } = self.args;
        let id = match (id_pointer, id_prefix) {
            (Some(pointer), _) => match id_at(pointer, &payload) {
                Ok(id) => Some(id),
                Err(problem) => return self.tally.reject(number, problem),
            },
            (_, prefix) => prefix.as_ref().map(|prefix| format!("{prefix}-{number}")),
        };
        if let Some(rate) = rate {
            let now = Instant::now();
            if self.next_turn > now {
                sleep_until(self.next_turn).await;
            } else if now - self.next_turn > MOST_CATCH_UP {
                self.next_turn = now;
            }
            self.next_turn += Duration::from_secs(1) / rate.get();
        }
        let message = Message { subject: subject.clone(), headers: self.headers.clone(), payload };
        self.pipeline.send(number, id.into_iter().fold(message, Message::id)).await;
        // A pipeline with room never yields, and the connection runs on this thread.
        if number.is_multiple_of(256) {
            tokio::task::yield_now().await;
        }
    }
}

/// The text or whole number at `pointer`. Anything that a header or a float would alter could
/// make two ids equal, and the server would then drop a message as a duplicate.
fn id_at(pointer: &str, payload: &[u8]) -> Result<String, String> {
    use serde_json::Value;
    let json: Value = serde_json::from_slice(payload).map_err(|error| {
        format!(
            "each line must be a whole JSON value, and this one fails at column {}",
            error.column()
        )
    })?;
    match json.pointer(pointer) {
        Some(Value::Number(id)) if !id.is_f64() => Ok(id.to_string()),
        Some(Value::String(id))
            if !id.is_empty() && id.trim() == id && !id.contains(char::is_control) =>
        {
            Ok(id.clone())
        }
        Some(_) => Err(format!("{pointer} is neither a 64-bit whole number nor plain text")),
        None => Err(format!("there is no {pointer}")),
    }
}

fn subject(text: &str) -> Result<Subject, &'static str> {
    let subject = Subject::validated(text).ok().filter(|_| !has_wildcard(text));
    subject.ok_or("expected a subject such as orders.new, with no wildcard or space")
}

fn pointer(text: &str) -> Result<String, &'static str> {
    text.starts_with('/')
        .then(|| text.to_owned())
        .ok_or("a JSON pointer begins with /, as in /order/id")
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue), &'static str> {
    const SHAPE: &str = "expected NAME:VALUE on one line";
    let (name, value) = text.split_once(':').filter(|(name, _)| !name.is_empty()).ok_or(SHAPE)?;
    if name.trim().eq_ignore_ascii_case("Nats-Msg-Id") {
        return Err("with one id for all, only the first message is stored: use --id-prefix");
    }
    name.trim().parse().ok().zip(value.trim().parse().ok()).ok_or(SHAPE)
}
