//! How a worker behaves.

use std::time::Duration;

/// The consumer metadata key under which a pool records its attempt budget, as a decimal number.
pub const MAX_ATTEMPTS_METADATA_KEY: &str = "ackwise.max_attempts";

/// Reads the value under [`MAX_ATTEMPTS_METADATA_KEY`]. `None` unless it is a number above zero.
///
/// ```
/// use ackwise_delivery::parse_max_attempts;
///
/// assert_eq!([" 7 ", "0", "many"].map(parse_max_attempts), [Some(7), None, None]);
/// ```
pub fn parse_max_attempts(value: &str) -> Option<u32> {
    value.trim().parse().ok().filter(|&budget| budget > 0)
}

/// How a worker fetches, keeps alive and settles messages. The default is the pool's own.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// Handlers running at once.
    pub concurrency: u32,
    /// How many messages to ask for, and when.
    pub prefetch: Prefetch,
    /// Whether to extend the deadline of held and running messages.
    pub heartbeats: bool,
    /// What to tell the server when an attempt fails.
    pub on_failure: OnFailure,
    /// The wait after each failed attempt; the last repeats.
    pub retry_delays: Vec<Duration>,
    /// The share by which a scheduled wait varies either way, so that its mean stays as given.
    pub jitter: f64,
    /// Whether failures are reported with care: corrected for BackOff, sent together on the
    /// server's tick, and withheld once the deadline has passed. Otherwise they leave at once.
    pub paced_naks: bool,
    /// The worker's own attempt budget. A finite MaxDeliver applies too.
    pub max_attempts: Option<u32>,
    /// Whether the worker parks what it gives up on. Otherwise it terminates such a message, and
    /// treats the server's last attempt like any other.
    pub parks: bool,
    /// When a handler is cancelled and its attempt counts as failed.
    pub handler_timeout: Duration,
}

/// How a worker asks for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefetch {
    /// Free slots, plus what the handler gets through in a round trip.
    Adaptive,
    /// Keep this many in a local buffer and refill at half, as client libraries do.
    Buffer(u32),
    /// Fetch this many, work through them, and fetch again.
    Batch(u32),
}

/// What a worker tells the server about a failed attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    /// A delayed NAK.
    Delay,
    /// A plain NAK, which the server redelivers at once.
    Nak,
    /// Nothing, so the deadline passes.
    Silence,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            concurrency: 16,
            prefetch: Prefetch::Adaptive,
            heartbeats: true,
            on_failure: OnFailure::Delay,
            retry_delays: [1, 5, 15, 30, 60].map(Duration::from_secs).to_vec(),
            jitter: 0.2,
            paced_naks: true,
            max_attempts: Some(12),
            parks: true,
            handler_timeout: Duration::from_secs(300),
        }
    }
}

impl Policy {
    /// What client libraries do unasked, after `Consume` in nats.go: a buffer of 500, one handler
    /// at a time, no heartbeats, NAKs sent at once, and no parking.
    pub fn buffered() -> Self {
        Self {
            concurrency: 1,
            prefetch: Prefetch::Buffer(500),
            heartbeats: false,
            jitter: 0.0,
            paced_naks: false,
            max_attempts: None,
            parks: false,
            ..Self::default()
        }
    }

    /// The tutorial loop: fetch ten, work through them, fetch again. Otherwise like
    /// [`buffered`](Self::buffered).
    pub fn batch() -> Self {
        Self { prefetch: Prefetch::Batch(10), ..Self::buffered() }
    }

    /// The last delivery on which the handler still runs; a later one is parked unrun. Restarts
    /// spend deliveries too, so this lies well above the budget.
    pub fn crash_limit(&self) -> Option<u32> {
        let budget = self.max_attempts.filter(|_| self.parks)?;
        Some(budget.saturating_add(budget.max(10)))
    }

    /// The scheduled wait after attempt `attempt` (from 1) fails, before jitter.
    pub fn retry_delay(&self, attempt: u32) -> Duration {
        let delays = &self.retry_delays;
        let delay = delays.get(attempt.saturating_sub(1) as usize).or(delays.last());
        delay.copied().unwrap_or_default()
    }
}
