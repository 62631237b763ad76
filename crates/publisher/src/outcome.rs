//! What became of a message.

/// Every message ends in exactly one outcome.
pub type Outcome = Result<Stored, PublishError>;

/// The server confirmed that the stream holds the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stored {
    /// Its sequence in the stream, never 0.
    pub sequence: u64,
    /// The stream had it already, from a resend or from an earlier publish with the same id.
    pub duplicate: bool,
}

/// The message is not known to be stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PublishError {
    /// It was certainly not stored.
    #[error("refused: {0}")]
    Refused(Refusal),
    /// It may or may not be stored, because at least one send got no clear answer.
    #[error("the server did not confirm the message{}", last_words(.last_refusal))]
    Unconfirmed {
        /// What the server said to another send of the same message.
        last_refusal: Option<Refusal>,
    },
}

impl PublishError {
    /// The last refusal, whether or not it settles the matter.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            Self::Unconfirmed { last_refusal } => last_refusal.as_ref(),
        }
    }
}

fn last_words(refusal: &Option<Refusal>) -> String {
    refusal.as_ref().map(|refusal| format!(" (last answer: {refusal})")).unwrap_or_default()
}

/// Why a message was not stored.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The stream said no: it is full, say, or an expected sequence did not match.
    #[error("{description} (error {code})")]
    Server {
        /// JetStream's `err_code`.
        code: u32,
        /// The server's own words.
        description: String,
    },
    /// No stream has this subject, or its stream has no leader.
    #[error("no stream is listening on the subject")]
    NoStream,
    /// The payload and headers exceed the server's `max_payload`.
    #[error("the message with its headers exceeds the server's limit of {limit} bytes")]
    TooLarge {
        /// The server's `max_payload`.
        limit: usize,
    },
    /// The subject cannot be sent.
    #[error("the subject has white space, a wildcard, an empty token or more than 3,900 bytes")]
    InvalidSubject,
    /// The connection is closed for good.
    #[error("the connection is closed")]
    Closed,
}
