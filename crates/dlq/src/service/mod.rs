//! The advisory service: parks what the server gives up, for workers in any language.

mod advisories;
mod bulk;
#[cfg(feature = "metrics")]
mod export;
mod parker;
mod plan;
mod stranded;

pub use plan::{AdvisoryKind, Capture, Plan, PlannedStream, captures};
pub use stranded::find_stranded;

use crate::api::Api;
use crate::{DeadLetters, Error, Options, StreamSettings};
use async_nats::HeaderName;
use async_nats::jetstream::Context;
use futures_util::future::try_join_all;
use parker::Parker;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

const RESTART_PAUSE: Duration = Duration::from_millis(500);
/// More advisories than this waiting put a sweep off.
const BACKLOG: u64 = 256;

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

/// Parks the messages of one consumer that used up MaxDeliver or were terminated.
///
/// It rides out outages by itself, any number of replicas may run, and it can be stopped or
/// dropped at any moment: an advisory is acked only after its entry is stored.
#[derive(Debug)]
pub struct Service {
    parker: Arc<Parker>,
    plan: Plan,
    tasks: JoinSet<()>,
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
        let parker = Arc::new(Parker::new(dead_letters, consumer, plan.domain.clone(), options));
        let mut tasks = JoinSet::new();
        tasks.spawn(follow_forever(parker.clone(), plan.clone()));
        if let Some(pause) = parker.options.sweep_every {
            tasks.spawn(sweep_forever(parker.clone(), plan.clone(), pause));
        }
        Ok(Self { parker, plan, tasks })
    }

    /// The stream that it parks in.
    pub fn dead_letters(&self) -> &DeadLetters {
        &self.parker.dead_letters
    }

    /// The plan that it started with.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// What it has done so far.
    pub fn counts(&self) -> Counts {
        *self.parker.counts.lock()
    }

    /// Waits until every advisory captured so far has its entry, or fails with [`Error::Behind`].
    ///
    /// The server notices a last attempt, and so sends its advisory, only while a pull is open.
    pub async fn caught_up(&self, within: Duration) -> Result<(), Error> {
        let started = Instant::now();
        let mut was_idle = false;
        loop {
            let waiting = waiting(&self.parker.store().api, &self.plan).await?;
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

async fn follow_forever(parker: Arc<Parker>, mut plan: Plan) {
    let store = parker.store();
    loop {
        let kinds = plan.captures.iter().map(|c| advisories::follow(&parker, plan.stream_of(c), c));
        if let Err(error) = try_join_all(kinds).await {
            parker.warn(&error);
        }
        sleep(RESTART_PAUSE).await;
        // Someone may have deleted a stream or a reader.
        let options = &parker.options.streams;
        match prepare(&store.api.context, &store.source, &parker.consumer, options).await {
            Ok((fresh, _)) => plan = fresh,
            Err(error) => parker.warn(&error),
        }
    }
}

async fn sweep_forever(parker: Arc<Parker>, plan: Plan, pause: Duration) {
    loop {
        // What a backlog of advisories is about to park looks stranded too.
        if waiting(&parker.store().api, &plan).await.is_ok_and(|waiting| waiting > BACKLOG) {
            sleep(pause).await;
            continue;
        }
        let may_be_more = stranded::sweep(&parker).await.inspect_err(|error| parker.warn(error));
        if !may_be_more.unwrap_or(false) {
            sleep(pause).await;
        }
    }
}
