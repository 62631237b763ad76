//! Exit codes, and the errors that lead to them.

use std::process::ExitCode;

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Fine = 0,
    /// A failed expectation, a regression, a lost message or an error-level finding.
    Failed = 1,
    BadInput = 2,
    /// No server, an invalid run, missing data or an inconclusive gate.
    CouldNotTell = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// An error with its exit code. A bare `?` means "could not tell".
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) error: anyhow::Error,
}

impl Failure {
    /// Blames the user's input.
    pub(crate) fn bad_input(error: impl Into<anyhow::Error>) -> Self {
        Self { exit: Exit::BadInput, error: error.into() }
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { exit: Exit::CouldNotTell, error: error.into() }
    }
}

/// What every command returns.
pub(crate) type Outcome = Result<Exit, Failure>;
