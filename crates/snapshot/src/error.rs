//! Why saved output cannot be used.

use std::io;

/// Why saved output cannot be used. The caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// JSON or YAML is cut off or damaged.
    #[error("{0}")]
    Syntax(String),
    /// A known field holds something else.
    #[error("{field}: {problem}")]
    Value {
        /// The field, or the line of a paste.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The server refused the request.
    #[error("the server answered with error {code}: {description:?}")]
    Api {
        /// The JetStream error code, such as 10014 for a consumer that does not exist.
        code: u64,
        /// The server's words.
        description: String,
    },
    /// Nothing was recognised.
    #[error(
        "holds no consumer; expected `nats consumer info` (text or --json), a consumer's \
         configuration, /jsz?consumers=true&config=true, or a NACK Consumer resource"
    )]
    NoConsumer,
    /// `/jsz` or a list reply, with nothing in it.
    #[error("lists no consumer; /jsz lists them only with ?consumers=true&config=true")]
    EmptyListing,
    /// The name picks none, or there are several and no name.
    #[error("{problem}; it holds {}", found.join(", "))]
    WhichConsumer {
        /// Why no single one was picked.
        problem: String,
        /// The consumers that are there.
        found: Vec<String>,
    },
    /// The output leaves out something that is needed.
    #[error(
        "does not show {0}; save the whole of `nats consumer info STREAM CONSUMER --json`, or add \
         &config=true to /jsz"
    )]
    Incomplete(String),
    /// Without acks there are no deadlines, retries or window.
    #[error(
        "the consumer's ack policy is none, which is also what a NACK resource or a --config file \
         gets by leaving it out, so nothing is ever retried; set it to explicit"
    )]
    NoAcks,
}
