//! The advisory service: parks what the server gives up, for workers in any language.

mod advisories;
mod bulk;
#[cfg(feature = "metrics")]
mod export;
mod plan;
mod stranded;

pub use plan::{AdvisoryKind, Capture, Plan, PlannedStream, captures};
pub use stranded::find_stranded;

use crate::api::{Api, StreamInfo};
use crate::store::Store;
use crate::stored::StoredMessage;
use crate::{DeadLetters, Error, Letter, Options, Reason, StreamSettings, Via};
use ackwise_text::printable;
use async_nats::HeaderName;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::RetentionPolicy;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use serde::Serialize;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

const RESTART_PAUSE: Duration = Duration::from_millis(500);
const BACKLOG: u64 = 256;
const SECONDS_BETWEEN_WARNINGS: i64 = 5;

/// The settings of a [`Service`].
#[derive(Clone, Debug)]
pub struct ServiceOptions {
    /// For the dead-letter stream. The capture stream takes its storage and replicas too.
    pub streams: Options,
    /// The header of the original that holds the business key.
    pub key_header: Option<HeaderName>,
    /// The pause between searches for stranded messages: 30 s by default. `None` never searches.
    pub sweep_every: Option<Duration>,
    /// Read a backlog of originals through a short-lived consumer, which is about twice as fast.
    ///
    /// Off by default, and meant for a connection that nothing else uses: async-nats reconnects
    /// when it meets a header that is not UTF-8. Parking then goes on without bulk reads.
    pub bulk_reads: bool,
}

impl Default for ServiceOptions {
    fn default() -> Self {
        let sweep_every = Some(Duration::from_secs(30));
        Self { streams: Options::default(), key_header: None, sweep_every, bulk_reads: false }
    }
}

/// What one [`Service`] has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    /// New entries.
    pub parked: u64,
    /// Those among them whose payload was gone.
    pub payload_gone: u64,
    /// Those among them found by searching a work queue.
    pub stranded: u64,
    /// Messages that had an entry already, from a worker or an earlier advisory.
    pub already_parked: u64,
    /// Advisories about an earlier stream of the same name or another domain, or malformed.
    pub ignored: u64,
    /// Attempts to park that failed. Each is tried again.
    pub failures: u64,
}

#[derive(Debug, Default)]
struct Counters {
    parked: AtomicU64,
    payload_gone: AtomicU64,
    stranded: AtomicU64,
    already_parked: AtomicU64,
    ignored: AtomicU64,
    failures: AtomicU64,
}

/// Parks the messages of one consumer that used up MaxDeliver or were terminated.
///
/// It rides out outages by itself, any number of replicas may run, and it can be stopped or
/// dropped at any moment: an advisory is acked only after its entry is stored.
#[derive(Debug)]
pub struct Service {
    shared: Arc<Shared>,
    plan: Plan,
    tasks: JoinSet<()>,
}

#[derive(Debug)]
struct Shared {
    dead_letters: DeadLetters,
    consumer: String,
    domain: Option<String>,
    options: ServiceOptions,
    counters: Counters,
    last_warning: AtomicI64,
    bulk_off_until: AtomicI64,
}

/// The source stream and its consumer, as they are now.
struct Source {
    info: StreamInfo,
    /// An exhausted message stays in a work queue or an interest stream until it is acked. Until
    /// then, too, an older server repeats its advisory at each restart, which would undo a purge.
    needs_clearing: bool,
    max_deliver: u64,
}

impl Service {
    /// Creates what is missing and starts. Advisories are captured from the moment it returns.
    ///
    /// The source stream must exist. The consumer need not exist yet.
    pub async fn start(
        context: &Context,
        source: &str,
        consumer: &str,
        options: ServiceOptions,
    ) -> Result<Self, Error> {
        let (plan, dead_letters) = prepare(context, source, consumer, &options.streams).await?;
        let shared = Arc::new(Shared {
            dead_letters,
            consumer: consumer.to_owned(),
            domain: plan.domain.clone(),
            options,
            counters: Counters::default(),
            last_warning: AtomicI64::new(0),
            bulk_off_until: AtomicI64::new(0),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn(follow_forever(shared.clone(), plan.clone()));
        if let Some(pause) = shared.options.sweep_every {
            tasks.spawn(sweep_forever(shared.clone(), plan.clone(), pause));
        }
        Ok(Self { shared, plan, tasks })
    }

    /// The stream that it parks in.
    pub fn dead_letters(&self) -> &DeadLetters {
        &self.shared.dead_letters
    }

    /// The plan that it started with.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The streams that did not exist before it started.
    pub fn created_streams(&self) -> Vec<String> {
        let streams = [&self.plan.dead_letters].into_iter().chain(&self.plan.advisories);
        streams.filter(|stream| !stream.exists).map(|new| new.settings.name.clone()).collect()
    }

    /// What it has done so far.
    pub fn counts(&self) -> Counts {
        self.shared.counts()
    }

    /// Waits until every advisory captured so far has its entry, or fails with [`Error::Behind`].
    ///
    /// The server notices a last attempt, and so sends its advisory, only while a pull is open.
    pub async fn caught_up(&self, within: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let mut was_idle = false;
        loop {
            let waiting = waiting(&self.shared.store().api, &self.plan).await?;
            // Twice in a row, for an advisory on its way from the consumer to the capture stream.
            if waiting == 0 && was_idle {
                return Ok(());
            }
            if waiting > 0 && started.elapsed() > within {
                return Err(Error::Behind(waiting));
            }
            was_idle = waiting == 0;
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Stops at once. The streams and readers stay, so a later service catches up.
    pub async fn stop(mut self) {
        self.tasks.shutdown().await;
    }
}

/// Advisories that are captured and not yet dealt with.
async fn waiting(api: &Api, plan: &Plan) -> Result<u64, Error> {
    let readers = plan.captures.iter().map(|c| api.consumer(plan.stream_of(c), &c.reader));
    let readers = try_join_all(readers).await?;
    Ok(readers.iter().map(|reader| reader.num_pending + reader.num_ack_pending).sum())
}

async fn prepare(
    context: &Context,
    source: &str,
    consumer: &str,
    options: &Options,
) -> Result<(Plan, DeadLetters), Error> {
    let mut plan = Plan::make(context, source, consumer, options).await?;
    let dead_letters = DeadLetters::open(context, source, options).await?;
    let created = dead_letters.0.api.stream(dead_letters.name()).await?;
    plan.dead_letters.settings = StreamSettings::of(&created.config);
    plan.prepare_captures(&dead_letters.0.api).await?;
    Ok((plan, dead_letters))
}

async fn follow_forever(shared: Arc<Shared>, mut plan: Plan) {
    let store = shared.store();
    loop {
        let kinds = plan.captures.iter().map(|c| advisories::follow(&shared, plan.stream_of(c), c));
        if let Err(error) = try_join_all(kinds).await {
            shared.warn(&error);
        }
        sleep(RESTART_PAUSE).await;
        // Someone may have deleted a stream or a reader.
        let options = &shared.options.streams;
        match prepare(&store.api.context, &store.source, &shared.consumer, options).await {
            Ok((fresh, _)) => plan = fresh,
            Err(error) => shared.warn(&error),
        }
    }
}

async fn sweep_forever(shared: Arc<Shared>, plan: Plan, pause: Duration) {
    loop {
        // What a backlog of advisories is about to park looks stranded too.
        if waiting(&shared.store().api, &plan).await.is_ok_and(|waiting| waiting > BACKLOG) {
            sleep(pause).await;
            continue;
        }
        let may_be_more = stranded::sweep(&shared).await.inspect_err(|error| shared.warn(error));
        if !may_be_more.unwrap_or(false) {
            sleep(pause).await;
        }
    }
}

impl Shared {
    fn store(&self) -> &Store {
        &self.dead_letters.0
    }

    fn counts(&self) -> Counts {
        let counters = &self.counters;
        Counts {
            parked: counters.parked.load(Relaxed),
            payload_gone: counters.payload_gone.load(Relaxed),
            stranded: counters.stranded.load(Relaxed),
            already_parked: counters.already_parked.load(Relaxed),
            ignored: counters.ignored.load(Relaxed),
            failures: counters.failures.load(Relaxed),
        }
    }

    fn warn(&self, error: &Error) {
        let now = Timestamp::now().as_second();
        if (now - self.last_warning.load(Relaxed)).abs() >= SECONDS_BETWEEN_WARNINGS {
            self.last_warning.store(now, Relaxed);
            tracing::warn!(
                "parking is delayed, and will be tried again: {}",
                printable(&error.to_string())
            );
        }
    }

    async fn source(&self) -> Result<Source, Error> {
        let Store { api, source, .. } = self.store();
        let info = api.stream(source).await?;
        let advises_once = api.client.is_server_compatible(2, 11, 0);
        let config = match info.config.retention {
            RetentionPolicy::Limits if advises_once => None,
            _ => api.find_consumer(source, &self.consumer).await?.map(|consumer| consumer.config),
        };
        Ok(Source {
            info,
            // Under any other policy an ack would also settle every earlier message.
            needs_clearing: config.as_ref().is_some_and(|config| config.ack_policy == "explicit"),
            max_deliver: config.map_or(0, |config| config.max_deliver.max(0) as u64),
        })
    }

    /// Completes `letter` from the original, parks it, and only then clears the original.
    async fn park(
        &self,
        source: &Source,
        mut letter: Letter,
        original: Option<StoredMessage>,
    ) -> Result<(), Error> {
        let store = self.store();
        let is_gone = original.is_none();
        if let Some(StoredMessage { subject, time, headers, payload, .. }) = original {
            let key = self.options.key_header.clone().and_then(|name| headers.get(name));
            letter.key = key.map(ToString::to_string);
            letter.origin.published = Some(time);
            (letter.subject, letter.headers, letter.payload) = (subject, headers, payload);
        }
        let parked = store.park(source.info.epoch(), &letter, Via::Advisory, is_gone).await?;
        let counters = &self.counters;
        if parked.already_there {
            counters.already_parked.fetch_add(1, Relaxed);
        } else {
            counters.parked.fetch_add(1, Relaxed);
            counters.payload_gone.fetch_add(is_gone.into(), Relaxed);
            counters.stranded.fetch_add((letter.reason == Reason::Stranded).into(), Relaxed);
        }
        if source.needs_clearing && !is_gone {
            // If this ack is lost, the next sweep of a work queue sends it again.
            store.ack_original(&self.consumer, letter.origin.sequence).await?;
        }
        Ok(())
    }
}
