//! What can go wrong.

use crate::binary::OLDEST_VERSION;
use semver::Version;
use std::io;
use std::path::PathBuf;

/// Why there is no server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A path does not lead to a server.
    #[error("{path:?} is not a nats-server that runs here: {reason}")]
    NotAServer {
        /// The path as given.
        path: PathBuf,
        /// What running it led to.
        reason: String,
    },
    /// The server is older than any that is supported.
    #[error("nats-server {0} is too old; use {OLDEST_VERSION} or later")]
    TooOld(Version),
    /// The server would have to be downloaded.
    #[error(
        "no {0} is installed and downloads are off; put one on the PATH or name it in \
         NATS_SERVER_BIN"
    )]
    DownloadsForbidden(String),
    /// Every source failed.
    #[error(
        "could not obtain nats-server {version}; put one on the PATH or name it in \
         NATS_SERVER_BIN\n  {}", attempts.join("\n  ")
    )]
    Unobtainable {
        /// The version wanted.
        version: Version,
        /// Each source, and why it failed.
        attempts: Vec<String>,
    },
    /// The server ended, or never became ready.
    #[error("nats-server {name} {what}; its log ends:\n{log}")]
    Start {
        /// The server's name.
        name: String,
        /// What happened, in words.
        what: &'static str,
        /// The last lines of its log.
        log: String,
    },
    /// An index past the last node.
    #[error("the sandbox has no node {0}")]
    NoSuchNode(usize),
    /// The node has been stopped or killed.
    #[error("nats-server {0} is not running")]
    NotRunning(String),
    /// The operating system refused something.
    #[error("throwaway server: {0}")]
    Io(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}
