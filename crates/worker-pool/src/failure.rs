//! What a handler says when it does not succeed.

use ackwise_delivery::Outcome;
use std::fmt;
use std::time::Duration;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A failed attempt, and what should become of the message. `?` turns any error into a retry.
///
/// ```
/// use ackwise_worker_pool::Failure;
///
/// let failure = Failure::permanent("no such address");
/// assert!(failure.is_permanent());
/// assert_eq!(failure.to_string(), "no such address");
/// ```
#[derive(Debug)]
pub struct Failure {
    pub(crate) outcome: Outcome,
    cause: Cause,
}

impl Failure {
    /// Try again on the pool's schedule, and park the message once its attempts are spent.
    pub fn retry(cause: impl Into<Cause>) -> Self {
        Self { outcome: Outcome::Retry, cause: cause.into() }
    }

    /// Like [`retry`](Self::retry), but after exactly this long, as a `Retry-After` header asks.
    pub fn retry_after(delay: Duration, cause: impl Into<Cause>) -> Self {
        Self { outcome: Outcome::RetryAfter(delay), cause: cause.into() }
    }

    /// The message can never succeed: park it now.
    pub fn permanent(cause: impl Into<Cause>) -> Self {
        Self { outcome: Outcome::Permanent, cause: cause.into() }
    }

    /// Send neither ack nor heartbeat, as if the process had died just after the side effect. The
    /// server delivers the message again at its deadline. This is for drills and load tests.
    pub fn abandon() -> Self {
        Self { outcome: Outcome::Abandon, cause: "abandoned".into() }
    }

    /// Whether the message would be parked at once.
    pub fn is_permanent(&self) -> bool {
        self.outcome == Outcome::Permanent
    }

    /// The delay given to [`retry_after`](Self::retry_after).
    pub fn delay(&self) -> Option<Duration> {
        match self.outcome {
            Outcome::RetryAfter(delay) => Some(delay),
            _ => None,
        }
    }
}

impl<E: Into<Cause>> From<E> for Failure {
    fn from(cause: E) -> Self {
        Self::retry(cause)
    }
}

/// The error and its sources, as the dead letter keeps them.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.cause)?;
        std::iter::successors(self.cause.source(), |error| error.source())
            .try_for_each(|source| write!(f, ": {source}"))
    }
}
