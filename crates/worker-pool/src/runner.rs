//! A task that runs one handler after another.

use crate::consumer::Address;
use crate::slots::{Spawn, State};
use crate::{Failure, Guard, Guarded, Job, Key, Verdict};
use ackwise_delivery::Outcome;
use ackwise_text::printable;
use futures_util::FutureExt;
use parking_lot::Mutex;
use std::any::Any;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tracing::Instrument;

/// How long a runner keeps its thread when its handlers never wait.
const TIME_SLICE: Duration = Duration::from_micros(500);

/// What to do with each message.
pub(crate) struct Work<H> {
    pub(crate) address: Address,
    pub(crate) key: Option<Key>,
    pub(crate) guard: Option<Guard>,
    pub(crate) handler: H,
}

impl<H, F> Work<H>
where
    H: Fn(Job) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    pub(crate) fn spawner(self, state: Weak<Mutex<State>>) -> Spawn {
        let work = Arc::new(self);
        Box::new(move |number, wake| {
            Some(tokio::spawn(work.clone().run(state.upgrade()?, number, wake)).abort_handle())
        })
    }

    async fn run(self: Arc<Self>, state: Arc<Mutex<State>>, number: usize, wake: Arc<Notify>) {
        let mut ended = None;
        let mut slice_began = None;
        // When the current handler started, for as long as it has not waited.
        let mut first_poll = None;
        loop {
            let now = Instant::now();
            let is_spent = now - *slice_began.get_or_insert(now) > TIME_SLICE;
            let next = {
                let mut state = state.lock();
                if state.is_dead {
                    return;
                }
                state.advance(now);
                if let Some(since) = first_poll.replace(state.now).filter(|_| ended.is_some()) {
                    state.note_first_poll(since);
                }
                match ended.take() {
                    Some((id, job, end)) if !state.end(id, &job, end) => return,
                    Some(_) => {}
                    None => state.resume(),
                }
                if is_spent {
                    state.give_way();
                    None
                } else {
                    state.start(number)
                }
            };
            let Some((id, job)) = next else {
                if is_spent {
                    tokio::task::yield_now().await;
                } else {
                    wake.notified().await;
                }
                slice_began = None;
                continue;
            };
            let end = {
                let mut attempt = pin!(self.attempt(&job));
                poll_fn(|cx| {
                    let poll = attempt.as_mut().poll(cx);
                    if let Some(since) = first_poll.take_if(|_| poll.is_pending()) {
                        slice_began = None;
                        let mut state = state.lock();
                        state.advance(Instant::now());
                        state.note_first_poll(since);
                        state.pause();
                    }
                    poll
                })
                .await
            };
            ended = Some((id, job, end));
        }
    }

    async fn attempt(&self, job: &Job) -> (Outcome, Verdict) {
        let span = tracing::info_span!(
            "attempt",
            stream = self.address.stream,
            consumer = self.address.consumer,
            subject = job.subject(),
            sequence = job.stream_sequence(),
            attempt = job.attempt(),
        );
        let handling = AssertUnwindSafe(self.handle(job)).catch_unwind();
        let result = if span.is_disabled() {
            handling.await
        } else {
            Box::pin(handling.instrument(span.clone())).await
        };
        let (outcome, verdict, error) = match result {
            Ok(Ok(Guarded::Ran)) => return (Outcome::Success, Verdict::Succeeded),
            Ok(Ok(Guarded::Duplicate)) => return (Outcome::Success, Verdict::Duplicate),
            Ok(Err((outcome @ Outcome::Abandon, error))) => (outcome, Verdict::Abandoned, error),
            Ok(Err((outcome @ Outcome::Permanent, error))) => (outcome, Verdict::Permanent, error),
            Ok(Err((outcome, error))) => (outcome, Verdict::Failed, error),
            Err(panic) => (Outcome::Retry, Verdict::Panicked, describe(&*panic)),
        };
        tracing::info!(parent: &span, "the attempt failed: {}", printable(&error));
        job.set_error(error);
        (outcome, verdict)
    }

    /// All that runs the user's code, the text of an error included.
    async fn handle(&self, job: &Job) -> Result<Guarded, (Outcome, String)> {
        if let Some(key) = &self.key {
            key.label(job);
        }
        let effect = || async { (self.handler)(job.clone()).await };
        let result = match (self.guard.as_ref().zip(self.key.as_ref()), job.key()) {
            (None, _) => effect().await.map(|()| Guarded::Ran),
            (Some((guard, _)), Some(key)) => Box::pin(guard.once(key, effect())).await,
            (Some((_, place)), None) => {
                Err(Failure::permanent(format!("no idempotency key was found in {place:?}")))
            }
        };
        result.map_err(|failure| (failure.outcome, failure.to_string()))
    }
}

fn describe(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("the handler panicked: {}", text.unwrap_or("(no message)"))
}
