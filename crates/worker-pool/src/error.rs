//! Why a pool could not start, or had to stop.

use crate::{ApiError, Difference};

/// A pool could not start, or had to stop. No message is lost: the server keeps what is unsettled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting of the pool makes no sense.
    #[error("{0}")]
    Invalid(String),
    /// The stream does not exist.
    #[error("there is no stream {0}")]
    NoStream(String),
    /// The consumer does not exist, and the pool was not told to create it.
    #[error("stream {stream} has no consumer {consumer}")]
    NoConsumer {
        /// The stream's name.
        stream: String,
        /// The consumer's name.
        consumer: String,
    },
    /// The consumer, or its stream, was deleted while the pool ran.
    #[error("consumer {consumer} of stream {stream} has been deleted")]
    ConsumerDeleted {
        /// The stream's name.
        stream: String,
        /// The consumer's name.
        consumer: String,
    },
    /// The pool cannot work on this consumer, or could lose messages on it.
    #[error("consumer {consumer} cannot be used: {problem}")]
    Unsafe {
        /// The consumer's name.
        consumer: String,
        /// The setting at fault, and what it would do.
        problem: &'static str,
    },
    /// The consumer exists, and gets other messages than the one asked for would.
    #[error("consumer {consumer} exists with other settings, and was left as it is: {difference}")]
    Differs {
        /// The consumer's name.
        consumer: String,
        /// The first setting that selects other messages.
        difference: Difference,
    },
    /// A request was refused, or got no answer.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The dead-letter stream could not be opened.
    #[error(transparent)]
    DeadLetters(#[from] ackwise_dlq::Error),
    /// The connection was drained or closed for good.
    #[error("the connection is closed")]
    Closed,
    /// The pool has stopped, but the server did not confirm its last replies.
    #[error("the server did not confirm the last acks, so their messages may be delivered again")]
    Unconfirmed,
}
