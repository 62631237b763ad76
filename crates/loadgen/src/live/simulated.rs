//! A built-in worker: the production pool, with a handler that acts out its fate.

use super::clock::Clock;
use super::error::{Doing, Error};
use super::messages::number_of;
use super::names::Names;
use super::site::Route;
use super::tape::Tape;
use ackwise_dlq::DeadLetters;
use ackwise_experiment::fate::Verdict;
use ackwise_experiment::record::{Arrival, Started};
use ackwise_worker_pool::{Ending, Failure, Job, Observer, Policy, Pool};
use async_nats::Client;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

/// All that it takes to start any worker of a run.
#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) route: Route,
    pub(super) names: Names,
    pub(super) policy: Policy,
    pub(super) seed: u64,
    pub(super) tape: Arc<Tape>,
}

impl Recipe {
    /// Connects a worker on the current runtime. It pulls nothing until it is [`run`].
    pub(super) async fn bind(self, worker: u32) -> Result<(Pool, Client), Error> {
        let Self { route, names, policy, seed, tape } = self;
        let context = route.connect().await?;
        let mut builder = Pool::builder(&context, &names.stream, &names.consumer);
        if policy.parks {
            let found = DeadLetters::find(&context, &names.stream).await;
            builder = found
                .doing("start a worker")?
                .into_iter()
                .fold(builder, |b, found| b.dead_letters(found));
        }
        let builder = builder.policy(in_real_time(policy, &tape.clock)).allow_unsafe_consumer();
        let seed = ackwise_experiment::fate::worker_seed(seed, worker);
        let pool = builder
            .seed(seed)
            .observer(Watcher { tape, worker })
            .bind()
            .await
            .doing("start a worker")?;
        Ok((pool, context.client()))
    }
}

fn in_real_time(policy: Policy, clock: &Clock) -> Policy {
    Policy {
        retry_delays: policy.retry_delays.iter().map(|delay| clock.real(*delay)).collect(),
        handler_timeout: clock.real(policy.handler_timeout),
        ..policy
    }
}

/// Works until it is dropped, as if killed, or until the run is over.
pub(super) async fn run(
    pool: Pool,
    tape: Arc<Tape>,
    worker: u32,
    dismissed: CancellationToken,
) -> Result<(), Error> {
    // The pool gets a last turn first, to send the replies for handlers that have ended.
    tokio::select! {
        biased;
        ended = pool.run(move |job| handle(Arc::clone(&tape), worker, job)) => ended.map(drop).doing("keep a worker running"),
        () = dismissed.cancelled() => Ok(()),
    }
}

#[inline]
fn arrival(job: &Job, worker: u32) -> Option<Arrival> {
    let number = number_of(job.headers(), job.payload())?;
    Some(Arrival { number, attempt: job.attempt(), worker })
}

async fn handle(tape: Arc<Tape>, worker: u32, job: Job) -> Result<(), Failure> {
    let Some(arrival) = arrival(&job, worker) else { return Ok(()) };
    let (clock, began) = (&tape.clock, Instant::now());
    let (now, waited) = (clock.reading(began), clock.span(began - job.received()));
    let (started, is_over) = {
        let mut recorder = tape.recorder.lock();
        let started = recorder.started(now, arrival, waited);
        let is_over = started.fate.takes == 0 && started.fate.verdict != Verdict::Hang;
        if is_over {
            recorder.ended(now, started);
        }
        (started, is_over)
    };
    if !is_over {
        let mut running = Running { tape: &tape, started, has_ended: false };
        if started.fate.verdict == Verdict::Hang {
            std::future::pending::<()>().await;
        }
        tape.timer
            .sleep_to_about(began + clock.real(Duration::from_nanos(started.fate.takes)))
            .await;
        running.has_ended = true;
    }
    match started.fate.verdict {
        Verdict::Success => Ok(()),
        Verdict::LostAck => Err(Failure::abandon()),
        Verdict::Permanent => Err(Failure::permanent("an injected permanent failure")),
        Verdict::Failure | Verdict::Hang => Err(Failure::retry("an injected failure")),
    }
}

/// Records the end of a handler, also when the pool cancels it.
struct Running<'a> {
    tape: &'a Tape,
    started: Started,
    has_ended: bool,
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let (now, mut recorder) = (self.tape.clock.now(), self.tape.recorder.lock());
        if self.has_ended {
            recorder.ended(now, self.started)
        } else {
            recorder.cancelled(now, self.started)
        }
    }
}

struct Watcher {
    tape: Arc<Tape>,
    worker: u32,
}

impl Observer for Watcher {
    fn arrived(&mut self, job: &Job) {
        let Some(arrival) = arrival(job, self.worker) else { return };
        let now = self.tape.clock.reading(job.received());
        self.tape.recorder.lock().delivered(now, arrival, job.stream_sequence());
    }

    fn settled(&mut self, job: &Job, at: Instant, mut ending: Ending) {
        let Some(arrival) = arrival(job, self.worker) else { return };
        let clock = &self.tape.clock;
        if let Ending::Delayed { gap, held, .. } = &mut ending {
            [*gap, *held] = [*gap, *held].map(|real| Duration::from_nanos(clock.span(real)));
        }
        self.tape.recorder.lock().settled(clock.reading(at), arrival, ending);
    }
}
