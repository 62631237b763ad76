//! What can go wrong.

use crate::{ApiError, InvalidName};
use ackwise_publisher::{PublishError, Refusal};

/// A dead-letter operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The text cannot be the name of a stream or a consumer.
    #[error(transparent)]
    InvalidName(#[from] InvalidName),
    /// The stream does not exist.
    #[error("there is no stream {0}")]
    NoStream(String),
    /// An existing stream or the request itself would put messages at risk.
    #[error("{0}")]
    Unsafe(String),
    /// A replay would deliver messages again to these consumers, which did not give them up.
    #[error("other consumers would receive these messages again: {}", .0.join(", "))]
    OtherConsumers(Vec<String>),
    /// A filter has a value that looks mistyped.
    #[error("no dead letter has the {field} `{value}`; {hint}")]
    UnknownValue {
        /// What it filters by, such as `reason`.
        field: &'static str,
        /// The value as it was given.
        value: String,
        /// What may have been meant.
        hint: String,
    },
    /// A request was refused, or got no answer.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// A write was refused, as by a full stream, or not confirmed.
    #[error("could not write to {stream}: {cause}")]
    NotStored {
        /// The stream written to.
        stream: String,
        /// The publisher's outcome.
        cause: PublishError,
    },
    /// A stored message is damaged, not ours, or from a newer release.
    #[error("message {id} cannot be read: {problem}")]
    Unreadable {
        /// Its sequence in our stream.
        id: u64,
        /// What is wrong with it.
        problem: String,
    },
    /// The advisory service still had work when the wait ended.
    #[error("{0} advisories are still waiting to be parked")]
    Behind(u64),
}

impl Error {
    pub(crate) fn no_answer(request: &str, cause: impl ToString) -> Self {
        ApiError::no_answer(request, cause).into()
    }

    /// A write that was turned down for this message or for want of room, and not for an outage.
    pub(crate) fn is_refused_write(&self) -> bool {
        matches!(
            self,
            Self::NotStored {
                cause: PublishError::Refused(Refusal::Server { .. } | Refusal::TooLarge { .. }),
                ..
            }
        )
    }

    /// A stream was refused for its byte limit. A cluster uses one code for this and for a node
    /// that is down, so the words decide.
    pub(crate) fn lacks_room(&self) -> bool {
        let signs = ["insufficient storage", "insufficient memory", "exceeds account limit"];
        let Self::Api(ApiError::Refused { description, .. }) = self else { return false };
        signs.iter().any(|sign| description.contains(sign))
    }
}
