//! Answers go to standard output; progress and logs go to standard error.

use ackwise_text::{is_hazard, printable};
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, Write};
use std::ops::ControlFlow;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Prints an answer.
pub(crate) fn answer(text: impl Display) -> io::Result<()> {
    unless_gone(writeln!(io::stdout().lock(), "{text}")).map(drop)
}

/// Prints an answer as one JSON document.
pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    answer(printable_json(serde_json::to_string_pretty(value)?))
}

/// Prints text for the person watching. It can quote a file or a server, so it is made printable.
pub(crate) fn note(text: impl Display) {
    // With standard error closed there is nowhere left to complain.
    let _ = writeln!(io::stderr().lock(), "{}", printable_lines(&text.to_string()));
}

/// A reader that has gone, such as `head`, is a reason to stop and not an error.
pub(crate) fn unless_gone(written: io::Result<()>) -> io::Result<ControlFlow<()>> {
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ControlFlow::Break(())),
        other => other.map(ControlFlow::Continue),
    }
}

/// As [`printable`], but keeping lines apart.
pub(crate) fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Escapes the control characters that JSON allows and terminals obey.
pub(crate) fn printable_json(json: String) -> String {
    let needs_escape = |character| character != '\n' && is_hazard(character);
    if !json.contains(needs_escape) {
        return json;
    }
    let escape = |character| match needs_escape(character) {
        true => format!("\\u{:04x}", character as u32),
        false => character.to_string(),
    };
    json.chars().map(escape).collect()
}

/// Logs warnings, or the level in `ACKWISE_LOG`. The NATS client's logs stay off: they can hold credentials.
pub(crate) fn init_logging() {
    let level = std::env::var("ACKWISE_LOG").ok().and_then(|level| level.parse().ok());
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false))
        .with(Targets::new().with_target("ackwise", level.unwrap_or(Level::WARN)))
        .init();
}
