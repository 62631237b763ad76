//! The `[[incident]]` tables.

use super::load::Load;
use super::units::{Share, Time};
use crate::{Nanos, nanos};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::Range;

/// Something that goes wrong during a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Incident {
    /// What happens.
    pub kind: IncidentKind,
    /// When, from the start of the measured window.
    pub at: Time,
    /// For how long. Killed workers stay dead without it; every other kind needs it.
    pub lasts: Option<Time>,
    /// For an outage: the share of attempts that fail. All by default.
    pub share: Option<Share>,
    /// For a slowdown: how many times longer handlers take. 5 by default.
    pub factor: Option<f64>,
    /// For kill-workers: how many. 1 by default.
    pub count: Option<u32>,
}

/// A kind of incident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum IncidentKind {
    /// Handlers that start during it fail.
    Outage,
    /// Handlers that start during it take longer.
    Slowdown,
    /// The first workers die without a word.
    KillWorkers,
    /// The server that leads the consumer stops cleanly and starts again.
    RestartServer,
    /// The server that leads the consumer is killed, and another replica takes over.
    LeaderLoss,
    /// The server that leads the consumer stands still, as in a long pause.
    FreezeServer,
}

impl IncidentKind {
    /// Whether it acts on the server's process, which must then be our own.
    pub fn strikes_server(self) -> bool {
        matches!(self, Self::RestartServer | Self::LeaderLoss | Self::FreezeServer)
    }
}

impl fmt::Display for IncidentKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Incident {
    /// Its start and end on the run's clock. The end is `Nanos::MAX` when it has none.
    pub fn span(&self, load: &Load) -> Range<Nanos> {
        let start = load.window_start() + nanos(self.at);
        start..self.lasts.map_or(Nanos::MAX, |lasts| start + nanos(lasts))
    }

    /// How many workers it kills.
    pub fn victims(&self) -> u32 {
        if self.kind == IncidentKind::KillWorkers { self.count.unwrap_or(1) } else { 0 }
    }
}
