//! What the server does with a consumer's settings.

use semver::Version;
use std::time::Duration;

/// Each delayed NAK moves the consumer's only timer to this long from now.
pub const NAK_TIMER_RESET: Duration = Duration::from_millis(10);

/// The settings of a consumer that decide when a message is delivered again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConsumerSettings {
    /// The deadline of every attempt, unless there is a `backoff` list.
    pub ack_wait: Duration,
    /// One deadline per attempt; the last repeats. These are not pauses.
    pub backoff: Vec<Duration>,
    /// The most deliveries of one message, or `None` for no limit.
    pub max_deliver: Option<u32>,
    /// The most unsettled messages across all workers, or `None` for no limit.
    pub max_ack_pending: Option<u32>,
}

impl Default for ConsumerSettings {
    /// The server's defaults.
    fn default() -> Self {
        Self {
            ack_wait: Duration::from_secs(30),
            backoff: Vec::new(),
            max_deliver: None,
            max_ack_pending: Some(1000),
        }
    }
}

/// The largest pull that a consumer takes, and the largest message that can answer it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PullLimits {
    /// The most messages in one pull.
    pub max_batch: Option<u32>,
    /// The longest wait of one pull.
    pub max_expires: Option<Duration>,
    /// The most bytes in one pull.
    pub max_bytes: Option<u64>,
    /// The server's `max_payload`. With `None`, pulls carry no byte limit of the worker's own.
    pub max_payload: Option<u64>,
}

/// Why a server would refuse some settings.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// No version takes more steps than attempts.
    #[error(
        "backoff has {steps} steps but max_deliver allows {max_deliver} attempts; \
         drop steps or raise max_deliver"
    )]
    BackoffTooLong {
        /// The length of the list.
        steps: usize,
        /// The attempts allowed.
        max_deliver: u32,
    },
    /// A later version takes the settings.
    #[error("{what} needs nats-server {needs} or later, and this one is {found}")]
    NeedsNewerServer {
        /// The setting, in words.
        what: &'static str,
        /// The first version that takes it.
        needs: Version,
        /// The version at hand.
        found: Version,
    },
}

impl ConsumerSettings {
    /// How long attempt `attempt` (from 1) has before the server may deliver the message again.
    pub fn deadline(&self, attempt: u32) -> Duration {
        let step = self.backoff.get(attempt.saturating_sub(1) as usize).or(self.backoff.last());
        step.copied().unwrap_or(self.ack_wait)
    }

    /// The nanoseconds that the server adds to a delayed NAK of this attempt. It backdates the
    /// message by the first deadline, but expires it by the attempt's own.
    pub fn nak_distortion_nanos(&self, attempt: u32) -> i64 {
        let nanos = |attempt| i64::try_from(self.deadline(attempt).as_nanos()).unwrap_or(i64::MAX);
        nanos(attempt) - nanos(1)
    }

    /// Whether the server makes no further attempt after this one.
    pub fn is_last_attempt(&self, attempt: u32) -> bool {
        self.max_deliver.is_some_and(|limit| attempt >= limit)
    }

    /// Checks the settings against one server version or, with `None`, against the newest.
    pub fn check(&self, server: Option<&Version>) -> Result<(), Refusal> {
        let steps = self.backoff.len();
        let (what, needs) = match self.max_deliver {
            _ if steps == 0 => return Ok(()),
            Some(max_deliver) if steps > max_deliver as usize => {
                return Err(Refusal::BackoffTooLong { steps, max_deliver });
            }
            Some(max_deliver) if steps == max_deliver as usize => {
                ("a backoff list as long as max_deliver", Version::new(2, 10, 23))
            }
            Some(_) => return Ok(()),
            None => ("backoff with unlimited max_deliver", Version::new(2, 10, 14)),
        };
        match server {
            Some(found) if *found < needs => {
                Err(Refusal::NeedsNewerServer { what, needs, found: found.clone() })
            }
            _ => Ok(()),
        }
    }
}
