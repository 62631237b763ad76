//! The `[consumer]` table.

use super::units::Time;
use ackwise_delivery::ConsumerSettings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The consumer's settings, with the server's names and defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Consumer {
    /// A saved consumer, in any form that `doctor` reads. Keys beside it override it.
    pub from: Option<PathBuf>,
    /// Which consumer of the `from` file, when it has several; and the name on a throwaway server.
    pub name: Option<String>,
    /// The deadline of each attempt, unless `backoff` is set. 30s by default.
    pub ack_wait: Option<Time>,
    /// One deadline per attempt; the last repeats. The first replaces `ack_wait`.
    pub backoff: Option<Vec<Time>>,
    /// The most deliveries of one message. Unlimited (-1) by default.
    pub max_deliver: Option<i32>,
    /// The most unsettled messages across all workers; -1 is unlimited. 1000 by default.
    pub max_ack_pending: Option<i32>,
}

impl Consumer {
    /// Whether the window is one message, which is how a consumer keeps them in order.
    pub fn keeps_order(&self) -> bool {
        self.settings().max_ack_pending == Some(1)
    }

    /// The settings as the server takes them: zero means the default, and -1 no limit.
    pub fn settings(&self) -> ConsumerSettings {
        let default = ConsumerSettings::default();
        let limit = |given: Option<i32>, default| match given {
            None | Some(0) => default,
            Some(limit) => u32::try_from(limit).ok(),
        };
        let ack_wait = self.ack_wait.map(|time| time.0).filter(|time| !time.is_zero());
        ConsumerSettings {
            ack_wait: ack_wait.unwrap_or(default.ack_wait),
            backoff: self.backoff.iter().flatten().map(|step| step.0).collect(),
            max_deliver: limit(self.max_deliver, default.max_deliver),
            max_ack_pending: limit(self.max_ack_pending, default.max_ack_pending),
        }
    }

    /// A limit as its key is written: -1 for none.
    pub fn written(limit: Option<u32>) -> i32 {
        limit.and_then(|limit| limit.try_into().ok()).unwrap_or(-1)
    }

    /// Fills the keys that are not set from `settings`.
    pub fn over(self, settings: &ConsumerSettings) -> Self {
        let limit = |limit| Some(Self::written(limit));
        Self {
            ack_wait: self.ack_wait.or(Some(Time(settings.ack_wait))),
            backoff: self.backoff.or(Some(settings.backoff.iter().copied().map(Time).collect())),
            max_deliver: self.max_deliver.or(limit(settings.max_deliver)),
            max_ack_pending: self.max_ack_pending.or(limit(settings.max_ack_pending)),
            ..self
        }
    }

    /// Says which deadline is in force, when `backoff` overrules a different `ack_wait`.
    pub(crate) fn overruled_ack_wait(&self) -> Option<String> {
        let (asked, first) = (self.ack_wait?, *self.backoff.as_ref()?.first()?);
        (asked != first).then(|| {
            format!("The first deadline is {first}, not {asked}: backoff replaces ack_wait.")
        })
    }
}
