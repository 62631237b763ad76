//! Runs the worker's state machine against a server. Only the driver sends anything.

use crate::consumer::Reading;
use crate::link::Link;
use crate::monitor::Monitor;
use crate::runner::Work;
use crate::slots::State;
use crate::{Builder, Error, Failure, Job, Summary, Verdict};
use ackwise_delivery::{Action, DeliveryId, Ending, ParkReason, PullEnd, Reply, Worker};
use ackwise_text::printable;
use async_nats::Message;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::task::unconstrained;
use tokio::time::{Sleep, sleep};

/// The most messages taken in before other tasks get a turn.
const MOST_ARRIVALS: usize = 1024;
const BETWEEN_WARNINGS: Duration = Duration::from_secs(10);
/// Each is about ten seconds' worth, which outlasts an election.
const MANY_REFUSALS: u32 = 25;
const MANY_SILENCES: u32 = 4;

type Parking = BoxFuture<'static, (DeliveryId, Job, Result<(), ackwise_dlq::Error>)>;

pub(crate) struct Driver {
    settings: Builder,
    state: Arc<Mutex<State>>,
    link: Link,
    monitor: Monitor,
    stops: UnboundedReceiver<Duration>,
    arrivals: Vec<Message>,
    parking: FuturesUnordered<Parking>,
    /// Pulls in a row that were refused or got no answer.
    failed_pulls: u32,
    warnings: Warnings,
    timer: Pin<Box<Sleep>>,
    summary: Summary,
    /// What made the pool shut down by itself.
    fault: Option<Error>,
}

impl Driver {
    pub(crate) async fn start<H, F>(
        mut settings: Builder,
        reading: Reading,
        stops: UnboundedReceiver<Duration>,
        handler: H,
    ) -> Result<Self, Error>
    where
        H: Fn(Job) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let link = Link::open(&settings.address.context, reading.info.clone()).await?;
        let worker = Worker::new(settings.policy.clone(), &reading.settings(), settings.seed);
        let (address, key) = (settings.address.clone(), settings.key.clone());
        let work = Work { address, key, guard: settings.guard.take(), handler };
        let observers = std::mem::take(&mut settings.observers);
        let state = Arc::new_cyclic(|state| {
            Mutex::new(State::new(worker, observers, reading.asked, work.spawner(state.clone())))
        });
        let monitor = Monitor::new(&settings, &reading, &mut state.lock());
        Ok(Self {
            settings,
            state,
            link,
            monitor,
            stops,
            arrivals: Vec::new(),
            parking: FuturesUnordered::new(),
            failed_pulls: 0,
            warnings: Warnings(None),
            timer: Box::pin(sleep(Duration::ZERO)),
            summary: Summary::default(),
            fault: None,
        })
    }

    pub(crate) async fn run(mut self) -> Result<Summary, Error> {
        let state = self.state.clone();
        // A turn bounds its own work. Tokio's budget would cut it into batches of 128.
        unconstrained(poll_fn(|cx| self.turn(cx, &state))).await?;
        match self.fault.take() {
            Some(fault @ Error::ConsumerDeleted { .. }) => Err(fault),
            Some(fault) => self.link.confirm().await.and(Err(fault)),
            None => self.link.confirm().await.map(|()| self.summary),
        }
    }

    /// Ready once a shutdown has settled every delivery.
    fn turn(&mut self, cx: &mut Context<'_>, state: &Mutex<State>) -> Poll<Result<(), Error>> {
        self.link.receive(cx, &mut self.arrivals, MOST_ARRIVALS)?;
        let has_more = self.arrivals.len() == MOST_ARRIVALS;
        let (is_stopped, due) = {
            let state = &mut *state.lock();
            state.advance(Instant::now());
            self.take_arrivals(state);
            self.take_events(cx, state);
            state.worker.handle_timeout(state.now);
            self.act(state);
            self.finish_parking(cx, state);
            state.dispatch();
            state.driver.get_or_insert_with(|| cx.waker().clone()).clone_from(cx.waker());
            let due = state.worker.poll_timeout();
            (state.worker.is_stopped(), due.map(|due| state.origin + Duration::from_nanos(due)))
        };
        let _ = self.link.poll_send(cx)?;
        if is_stopped {
            return Poll::Ready(Ok(()));
        }
        let due = due.map_or(self.monitor.due(), |due| due.min(self.monitor.due())).into();
        if self.timer.deadline() != due {
            self.timer.as_mut().reset(due);
        }
        if self.timer.as_mut().poll(cx).is_ready() || has_more {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    fn take_arrivals(&mut self, state: &mut State) {
        let at = state.instant();
        for message in self.arrivals.drain(..) {
            if message.reply.is_some() {
                if let Some((job, delivery)) = Job::delivered(message, at) {
                    self.failed_pulls = 0;
                    self.monitor.last_sequence =
                        self.monitor.last_sequence.max(job.stream_sequence());
                    state.observers.tell(|observer| observer.arrived(&job));
                    state.worker.handle_message(state.now, job, delivery);
                }
            } else if let Some(status) = self.link.read_status(&message) {
                state.worker.handle_pull_end(state.now, status.end);
                let is_refused = matches!(status.end, PullEnd::Refused { .. });
                self.failed_pulls =
                    if is_refused { self.failed_pulls.saturating_add(1) } else { 0 };
                if self.failed_pulls >= MANY_REFUSALS {
                    let words = message.description.as_deref().unwrap_or("No Responders");
                    self.warnings.give("the server keeps refusing pulls", words);
                }
                if status.is_unexpected {
                    self.monitor.suspect_change(status.is_deleted);
                }
            }
        }
    }

    fn take_events(&mut self, cx: &mut Context<'_>, state: &mut State) {
        if let Err(fault) = self.monitor.poll(cx, state)
            && self.fault.is_none()
        {
            self.fault = Some(fault);
            self.shut_down(state, self.settings.grace);
        }
        while let Poll::Ready(Some(grace)) = self.stops.poll_recv(cx) {
            self.shut_down(state, grace);
        }
    }

    fn shut_down(&mut self, state: &mut State, grace: Duration) {
        self.link.begin_shutdown();
        state.worker.handle_shutdown(state.now, grace);
    }

    fn act(&mut self, state: &mut State) {
        let at = state.instant();
        while let Some(action) = state.worker.poll_action(state.now) {
            match action {
                Action::Settle(job, ending) => {
                    self.summary.count(ending);
                    state.observers.tell(|observer| observer.settled(&job, at, ending));
                    if let Ending::Parked(reason) = ending {
                        tracing::info!(sequence = job.stream_sequence(), ?reason, "parked");
                    }
                    if let Some(reply) = ending.reply() {
                        self.reply(job, reply);
                    }
                }
                Action::Progress(job) => {
                    state.observers.tell(|observer| observer.heartbeat(&job));
                    self.reply(job, Reply::Progress);
                }
                Action::Pull(pull) => self.link.pull(pull),
                Action::Cancel(id, job) => self.cancel(state, id, &job),
                Action::Park(id, job, reason) => self.park(id, job, reason),
                Action::CheckConnection => {
                    self.link.write_off_pulls();
                    self.monitor.check_connection();
                    self.failed_pulls = self.failed_pulls.saturating_add(1);
                    if self.failed_pulls >= MANY_SILENCES {
                        let causes =
                            "the consumer has no leader, or this user may not pull from it";
                        self.warnings.give("pulls get no answer", causes);
                    }
                }
                Action::StopPulling => self.link.withdraw(),
            }
        }
    }

    #[inline]
    fn reply(&mut self, job: Job, reply: Reply) {
        if !self.monitor.is_orphan(&job) {
            self.link.reply(job.into_reply(), reply);
        }
    }

    fn cancel(&self, state: &mut State, id: DeliveryId, job: &Job) {
        let limit = self.settings.policy.handler_timeout;
        let (verdict, error) = if state.time_running(id) >= limit {
            (Verdict::TimedOut, format!("the handler did not finish within {limit:?}"))
        } else {
            (Verdict::Interrupted, "the worker shut down before the handler finished".to_owned())
        };
        tracing::info!(sequence = job.stream_sequence(), attempt = job.attempt(), "{error}");
        job.set_error(error);
        state.cancel(id, job, verdict);
    }

    fn park(&mut self, id: DeliveryId, job: Job, reason: ParkReason) {
        let Some(dead_letters) = self.settings.dead_letters.clone() else { return };
        if let Some(key) = self.settings.key.as_ref().filter(|_| job.key().is_none()) {
            // A message whose key cannot be found is parked without one.
            let _ = catch_unwind(AssertUnwindSafe(|| key.label(&job)));
        }
        let letter = job.letter(&self.settings.address.consumer, reason);
        self.parking
            .push(Box::pin(async move { (id, job, dead_letters.park(letter).await.map(drop)) }));
    }

    fn finish_parking(&mut self, cx: &mut Context<'_>, state: &mut State) {
        while let Poll::Ready(Some((id, job, result))) = self.parking.poll_next_unpin(cx) {
            if let Err(error) = &result {
                state.observers.tell(|observer| observer.parking_failed(&job, error));
                self.warnings.give("a message could not be parked, and stays in its stream", error);
            }
            state.worker.handle_parked(state.now, id, result.is_ok());
            self.act(state);
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.state.lock().kill();
    }
}

/// When the last warning was given. Trouble tends to strike every message at once.
struct Warnings(Option<Instant>);

impl Warnings {
    fn give(&mut self, trouble: &str, cause: impl ToString) {
        if self.0.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            self.0 = Some(Instant::now());
            tracing::warn!("{trouble}: {}", printable(&cause.to_string()));
        }
    }
}
