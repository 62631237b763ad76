//! Why a request failed.

use crate::ErrorCode;

/// A request to the server failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server answered with an error.
    #[error("the server refused {request}: {description} (error {})", code.0)]
    Refused {
        /// The API subject, without its prefix.
        request: String,
        /// JetStream's `err_code`.
        code: ErrorCode,
        /// The server's own words, made printable.
        description: String,
    },
    /// There was no usable answer: no connection, no JetStream, no leader or no permission.
    #[error("{request} failed: {cause}")]
    NoAnswer {
        /// What was asked.
        request: String,
        /// What the client reported.
        cause: String,
    },
}

impl Error {
    /// An [`Error::NoAnswer`].
    pub fn no_answer(request: &str, cause: impl ToString) -> Self {
        Self::NoAnswer { request: request.to_owned(), cause: cause.to_string() }
    }

    /// The code of a refusal.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::NoAnswer { .. } => None,
        }
    }

    /// Whether the server says that the stream, the consumer or the message does not exist.
    pub fn is_not_found(&self) -> bool {
        use ErrorCode as Code;
        let codes = [Code::STREAM_NOT_FOUND, Code::CONSUMER_NOT_FOUND, Code::NO_MESSAGE_FOUND];
        self.code().is_some_and(|code| codes.contains(&code))
    }
}

/// Turns the refusal with this code into `None`.
pub fn absent_on<T>(code: ErrorCode, result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.code() == Some(code) => Ok(None),
        other => other.map(Some),
    }
}
