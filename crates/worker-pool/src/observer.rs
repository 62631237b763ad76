//! Watching a pool at work.

use crate::Job;
use ackwise_delivery::{ConsumerSettings, Ending};
use serde::Serialize;
use std::time::{Duration, Instant};

/// Is told of everything that happens to each delivery, in order.
///
/// A delivery gets `arrived` first and `settled` last, with at most one `started` and `ended`
/// between them. Nothing is called once the pool's future is dropped. The pool waits for each
/// call, so it must be quick and must not block.
#[allow(unused_variables)]
pub trait Observer: Send + 'static {
    /// A delivery has reached the pool, at [`Job::received`].
    fn arrived(&mut self, job: &Job) {}

    /// Its handler starts.
    fn started(&mut self, job: &Job, at: Instant) {}

    /// Its handler has ended, or has been cancelled, after running for `took`.
    fn ended(&mut self, job: &Job, at: Instant, took: Duration, verdict: Verdict) {}

    /// Its deadline is being extended.
    fn heartbeat(&mut self, job: &Job) {}

    /// Its copy did not get into the dead-letter stream. The pool will try again.
    fn parking_failed(&mut self, job: &Job, error: &ackwise_dlq::Error) {}

    /// The pool is done with it, and sends the server [`Ending::reply`].
    fn settled(&mut self, job: &Job, at: Instant, ending: Ending) {}

    /// Someone has edited the consumer, and the pool now follows these settings.
    fn consumer_changed(&mut self, settings: &ConsumerSettings) {}
}

/// How a handler ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// It returned `Ok`.
    Succeeded,
    /// It was not called, because the guard found the key done. The message is acked.
    Duplicate,
    /// It asked for a retry.
    Failed,
    /// It said that the message can never succeed.
    Permanent,
    /// It returned [`Failure::abandon`](crate::Failure::abandon).
    Abandoned,
    /// It panicked, which counts as a failed attempt.
    Panicked,
    /// It was cancelled at the handler timeout, which counts as a failed attempt.
    TimedOut,
    /// It was cancelled at the end of a shutdown's grace period.
    Interrupted,
}

/// What became of the deliveries of one run. `deliveries` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// All that arrived.
    pub deliveries: u64,
    /// The handler succeeded.
    pub completed: u64,
    /// Failed, and returned to the server for another attempt.
    pub retried: u64,
    /// Stored as dead letters.
    pub parked: u64,
    /// Given up on by a pool that has no dead letters.
    pub terminated: u64,
    /// Returned unfinished, for another worker to take.
    pub handed_back: u64,
    /// Left to reach their deadline, with no reply.
    pub unanswered: u64,
}

impl Summary {
    pub(crate) fn count(&mut self, ending: Ending) {
        self.deliveries += 1;
        *match ending {
            Ending::Acked => &mut self.completed,
            Ending::Delayed { .. } | Ending::Nacked => &mut self.retried,
            Ending::Parked(_) => &mut self.parked,
            Ending::Terminated => &mut self.terminated,
            Ending::HandedBack => &mut self.handed_back,
            Ending::Silent | Ending::Abandoned => &mut self.unanswered,
        } += 1;
    }
}

#[derive(Default)]
pub(crate) struct Observers(pub(crate) Vec<Box<dyn Observer>>);

impl Observers {
    #[inline]
    pub(crate) fn tell(&mut self, event: impl Fn(&mut dyn Observer)) {
        self.0.iter_mut().for_each(|observer| event(&mut **observer));
    }
}
