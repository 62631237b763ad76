//! Follows the connection and the consumer, and tells the worker what has changed.

use crate::clock::ServerClock;
use crate::consumer::{Address, Reading};
use crate::slots::State;
use crate::{ApiError, Builder, Error, Job};
use ackwise_delivery::ConsumerSettings;
use ackwise_dlq::DeadLetters;
use async_nats::Client;
use async_nats::connection::State as Connection;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant, SystemTime};

/// The client has no event to wait for, so its state is looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The pause between readings starts here and doubles, so that the clock is soon well known.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// While something is wrong, a request that got lost is not waited for longer than this.
const TROUBLE_PAUSE: Duration = Duration::from_secs(1);
/// A cluster node that has just started can deny a consumer that exists.
const CLUSTER_DOUBT: Duration = Duration::from_secs(15);
/// The nodes of a cluster give slightly different creation times for one consumer.
const SAME_CREATION: Duration = Duration::from_secs(1);
/// How many sound messages in a row end the search for one that breaks the connection.
const SEARCH_PATIENCE: u32 = 32;

pub(crate) struct Monitor {
    address: Address,
    client: Client,
    allow_unsafe: bool,
    settings: ConsumerSettings,
    clock: ServerClock,
    is_clustered: bool,

    connects: u64,
    is_connected: bool,
    look_at: Instant,

    dead_letters: Option<DeadLetters>,
    search: Option<BoxFuture<'static, ()>>,
    /// The highest stream sequence that has arrived.
    pub(crate) last_sequence: u64,

    requests: FuturesUnordered<BoxFuture<'static, Result<Reading, Error>>>,
    last_asked: Instant,
    /// When the reading in force was asked for.
    newest: Instant,
    pause: Duration,
    longest_pause: Duration,
    /// Whether the worker holds its pulls until the server answers.
    awaits_answer: bool,
    told_deleted: bool,
    missing_since: Option<Instant>,
    is_deleted: bool,
    created: SystemTime,
    /// When a reading last showed a new consumer under the old name.
    replaced: Option<Instant>,
}

impl Monitor {
    pub(crate) fn new(settings: &Builder, reading: &Reading, state: &mut State) -> Self {
        let client = settings.address.context.client();
        let mut monitor = Self {
            address: settings.address.clone(),
            allow_unsafe: settings.allow_unsafe,
            settings: reading.settings(),
            clock: ServerClock::new(state.origin),
            is_clustered: reading.info.cluster.as_ref().is_some_and(|c| c.name.is_some()),
            connects: client.statistics().connects.load(Relaxed),
            is_connected: true,
            look_at: reading.answered,
            dead_letters: settings.dead_letters.clone(),
            search: None,
            last_sequence: 0,
            requests: FuturesUnordered::new(),
            last_asked: reading.asked,
            newest: reading.asked,
            pause: FIRST_PAUSE,
            longest_pause: settings.refresh_every.max(FIRST_PAUSE),
            awaits_answer: false,
            told_deleted: false,
            missing_since: None,
            is_deleted: false,
            created: reading.info.created.into(),
            replaced: None,
            client,
        };
        monitor.adopt(reading, state);
        monitor
    }

    /// When [`poll`](Self::poll) has work next.
    pub(crate) fn due(&self) -> Instant {
        self.look_at
    }

    /// Reads the consumer soon, because a pull's answer suggests that it has changed.
    pub(crate) fn suspect_change(&mut self, is_deleted: bool) {
        self.told_deleted |= is_deleted;
        self.pause = if is_deleted { FIRST_PAUSE } else { self.pause.min(TROUBLE_PAUSE) };
    }

    /// Whether the job may be from a consumer that is gone. The server matches a reply by name and
    /// sequence alone, so in a stream created again it would settle another message.
    #[inline]
    pub(crate) fn is_orphan(&self, job: &Job) -> bool {
        let is_older = |noticed| job.received() <= noticed && job.published() < self.created;
        self.is_deleted || self.replaced.is_some_and(is_older)
    }

    /// Lets the worker pull again once the server answers.
    pub(crate) fn check_connection(&mut self) {
        self.awaits_answer = true;
        self.pause = FIRST_PAUSE;
    }

    /// An error means that the pool must stop.
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>, state: &mut State) -> Result<(), Error> {
        let at = state.instant();
        if at >= self.look_at {
            self.look_at = at + LOOK_EVERY;
            self.look_at_connection(state);
            if self.is_connected && at - self.last_asked >= self.pause {
                self.ask(at);
            }
        }
        self.search.take_if(|search| search.poll_unpin(cx).is_ready());
        while let Poll::Ready(Some(answer)) = self.requests.poll_next_unpin(cx) {
            self.take_answer(answer, state)?;
        }
        Ok(())
    }

    fn look_at_connection(&mut self, state: &mut State) {
        let connects = self.client.statistics().connects.load(Relaxed);
        let is_connected = self.client.connection_state() == Connection::Connected;
        if (connects, is_connected) == (self.connects, self.is_connected) {
            return;
        }
        (self.connects, self.is_connected) = (connects, is_connected);
        state.worker.handle_disconnected();
        if is_connected {
            tracing::info!("connected again");
            state.worker.handle_connected(state.now);
            self.pause = FIRST_PAUSE;
            self.search_undeliverable();
        } else {
            tracing::info!("the connection is down; running handlers go on");
        }
    }

    /// A malformed message may be what ended the last connection.
    fn search_undeliverable(&mut self) {
        let Some(dead_letters) = self.dead_letters.clone() else { return };
        let (consumer, suspect) = (self.address.consumer.clone(), self.last_sequence + 1);
        self.search = Some(Box::pin(async move {
            match dead_letters.park_undeliverable(&consumer, suspect, SEARCH_PATIENCE).await {
                Ok(0) => {}
                Ok(count) => tracing::warn!("parked {count} with a malformed subject or header"),
                Err(error) => tracing::debug!("could not search for malformed messages: {error}"),
            }
        }));
    }

    fn ask(&mut self, at: Instant) {
        let address = self.address.clone();
        self.requests.push(Box::pin(async move { address.read().await }));
        self.last_asked = at;
        let is_troubled = self.awaits_answer || self.missing_since.is_some();
        let longest = if is_troubled { TROUBLE_PAUSE } else { self.longest_pause };
        self.pause = self.pause.saturating_mul(2).min(longest);
    }

    fn take_answer(
        &mut self,
        answer: Result<Reading, Error>,
        state: &mut State,
    ) -> Result<(), Error> {
        let is_answered = !matches!(answer, Err(Error::Api(ApiError::NoAnswer { .. })));
        if is_answered && self.is_connected && std::mem::take(&mut self.awaits_answer) {
            state.worker.handle_connected(state.now);
        }
        match answer {
            Ok(reading) if reading.asked < self.newest => {}
            Ok(reading) => {
                (self.missing_since, self.told_deleted) = (None, false);
                reading.check(self.allow_unsafe)?;
                self.adopt(&reading, state);
            }
            Err(Error::NoConsumer { .. } | Error::NoStream(_)) => {
                let missing = self.missing_since.get_or_insert(state.instant()).elapsed();
                self.pause = self.pause.min(TROUBLE_PAUSE);
                if !self.is_clustered || self.told_deleted || missing >= CLUSTER_DOUBT {
                    self.is_deleted = true;
                    let Address { stream, consumer, .. } = self.address.clone();
                    return Err(Error::ConsumerDeleted { stream, consumer });
                }
            }
            Err(error) => tracing::debug!("could not read the consumer: {error}"),
        }
        Ok(())
    }

    fn adopt(&mut self, reading: &Reading, state: &mut State) {
        self.newest = reading.asked;
        let created = reading.info.created.into();
        if std::mem::replace(&mut self.created, created) + SAME_CREATION < created {
            tracing::warn!("the consumer has been created again; earlier deliveries get no reply");
            self.replaced = Some(state.instant());
        }
        if reading.info.num_waiting == 0 {
            state.worker.handle_no_pull_waiting(state.now);
        }
        self.clock.record(reading);
        state.worker.handle_round_trip(self.clock.round_trip());
        state.worker.handle_server_clock(0, self.clock.arrival_of_origin());
        state.worker.handle_pull_limits(reading.pull_limits(self.client.max_payload()));
        let settings = reading.settings();
        if settings != self.settings {
            tracing::info!("the consumer has been edited: {settings:?}");
            state.worker.handle_consumer(state.now, &settings);
            state.observers.tell(|observer| observer.consumer_changed(&settings));
            self.settings = settings;
        }
    }
}
