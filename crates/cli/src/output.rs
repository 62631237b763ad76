//! Answers go to standard output; progress and logs go to standard error.

use serde::Serialize;
use std::fmt::Display;
use std::io::{self, Write};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Prints an answer. A reader that has gone, such as `head`, is not an error.
pub(crate) fn answer(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Prints an answer as one JSON document.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    answer(serde_json::to_string_pretty(value)?)
}

/// Prints a line for the person watching.
pub(crate) fn note(text: impl Display) {
    // With standard error closed there is nowhere left to complain.
    let _ = writeln!(io::stderr().lock(), "{text}");
}

/// Logs warnings, or the level in `ACKWISE_LOG`. The NATS client's logs stay off: they can hold credentials.
pub(crate) fn init_logging() {
    let level = std::env::var("ACKWISE_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false))
        .with(Targets::new().with_target("ackwise", level.unwrap_or(Level::WARN)))
        .init();
}
