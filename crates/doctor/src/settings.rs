//! Retry settings, as evidence keeps and compares them.

use crate::words::count;
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::duration;
use serde::{Deserialize, Serialize};

/// Retry settings as a scenario writes them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The first deadline.
    pub ack_wait: String,
    /// One deadline per attempt.
    pub backoff: Vec<String>,
    /// -1 is unlimited.
    pub max_deliver: i64,
    /// -1 is unlimited.
    pub max_ack_pending: i64,
}

impl From<&ConsumerSettings> for Settings {
    fn from(settings: &ConsumerSettings) -> Self {
        Self {
            ack_wait: duration::format(settings.deadline(1)),
            backoff: settings.backoff.iter().copied().map(duration::format).collect(),
            max_deliver: settings.max_deliver.map_or(-1, i64::from),
            max_ack_pending: settings.max_ack_pending.map_or(-1, i64::from),
        }
    }
}

impl Settings {
    /// Each setting that differs, such as `ack_wait: 2s -> 30s`.
    pub(crate) fn changes_to(&self, new: &Self) -> Vec<String> {
        let pairs = self.pairs().into_iter().zip(new.pairs()).filter(|(old, new)| old != new);
        pairs.map(|((key, old), (_, new))| format!("{key}: {old} -> {new}")).collect()
    }

    /// Each setting's name and value.
    pub(crate) fn pairs(&self) -> [(&'static str, String); 4] {
        let limit = |limit: i64| u64::try_from(limit).map_or("unlimited".into(), count);
        let steps = if self.backoff.is_empty() { "none".into() } else { self.backoff.join(" ") };
        [
            ("ack_wait", self.ack_wait.clone()),
            ("backoff", steps),
            ("max_deliver", limit(self.max_deliver)),
            ("max_ack_pending", limit(self.max_ack_pending)),
        ]
    }
}
