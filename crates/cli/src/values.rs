//! Values of options, read as in a scenario.

use ackwise_experiment::scenario::Size;
use ackwise_snapshot::duration;
use std::time::Duration;

/// Reads a duration above zero.
pub(crate) fn positive(text: &str) -> anyhow::Result<Duration> {
    let parsed = duration::parse(text)?;
    anyhow::ensure!(!parsed.is_zero(), "it must be more than zero");
    Ok(parsed)
}

/// Reads a number of bytes. As in the `nats` CLI, `KB` is 1024.
pub(crate) fn bytes(text: &str) -> serde_json::Result<u64> {
    serde_json::from_value(text.into()).map(|Size(bytes)| bytes)
}
