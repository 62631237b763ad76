//! Why a live run has no result.

use ackwise_experiment::scenario::Invalid;
use std::error::Error as StdError;

/// Why a live run has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The scenario cannot run on this server or at this speed. Nothing was measured.
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The speedup would bend the answer.
    #[error("a speedup of {asked} would bend the answer: {reason}; the largest safe one is {safe}")]
    UnsafeSpeedup {
        /// The factor asked for.
        asked: f64,
        /// The largest factor that is safe for every case.
        safe: f64,
        /// What a larger one would distort.
        reason: String,
    },
    /// Streams of the user's would store the run's advisories.
    #[error("this run's advisories would be stored by your stream {}", .0.join(" and "))]
    AdvisoriesCaptured(Vec<String>),
    /// No throwaway server could be found or started.
    #[error(transparent)]
    Sandbox(#[from] ackwise_sandbox::Error),
    /// The run was cancelled.
    #[error("interrupted")]
    Interrupted,
    /// A step of the run failed.
    #[error("cannot {doing}: {cause}")]
    Failed {
        /// The step, in words.
        doing: &'static str,
        /// What went wrong.
        cause: Box<dyn StdError + Send + Sync>,
    },
}

pub(super) trait Doing<T> {
    /// Names the step that an error belongs to.
    fn doing(self, doing: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<Box<dyn StdError + Send + Sync>>> Doing<T> for Result<T, E> {
    fn doing(self, doing: &'static str) -> Result<T, Error> {
        self.map_err(|cause| Error::Failed { doing, cause: cause.into() })
    }
}
