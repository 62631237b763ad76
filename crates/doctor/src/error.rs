//! What can go wrong.

use std::io;
use std::path::PathBuf;

/// Why there is no diagnosis, or no drill.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request makes no sense, or is past a limit.
    #[error("{0}")]
    Invalid(String),
    /// An evidence folder cannot be read or written.
    #[error("{}: {problem}", path.display())]
    Folder {
        /// The folder, or a file in it.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// A request to the server was refused, or got no answer.
    #[error(transparent)]
    Api(#[from] ackwise_api::Error),
    /// Some other step came to nothing.
    #[error("{step} failed: {cause}")]
    Failed {
        /// What was tried.
        step: String,
        /// What came of it.
        cause: String,
    },
    /// The caller asked the drill to stop.
    #[error("the drill was interrupted")]
    Interrupted,
    /// The operating system refused something.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn failed(step: impl Into<String>, cause: impl ToString) -> Self {
        Self::Failed { step: step.into(), cause: cause.to_string() }
    }
}
