//! What a drill showed.

use super::Drill;
use crate::Settings;
use crate::diagnosis::FORMAT;
use crate::words::roughly;
use ackwise_text::printable;
use async_nats::jetstream::Context;
use serde::{Deserialize, Serialize};
use std::fmt;

/// The outcome of a drill, as `drill.json` keeps it. It displays as its conclusion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The version of this layout.
    pub format: u32,
    /// Whether every step ran and held.
    pub passed: bool,
    /// Why it ended early, if it did.
    pub error: Option<String>,
    /// Whether the user's own worker was tested. Otherwise only the settings were.
    pub worker_tested: bool,
    /// Whether the built-in worker used the idempotency guard.
    pub guard: bool,
    /// The version of the server.
    pub server_version: String,
    /// How long the slow handler kept its ack back.
    pub hold: String,
    /// The settings at the start.
    pub settings: Settings,
    /// The settings after the change.
    pub proposed: Settings,
    /// In order.
    pub steps: Vec<Step>,
    /// What became of each business key.
    pub keys: Vec<KeyResult>,
}

/// One thing that was proved, or not.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    /// `normal-delivery`, `late-ack-redelivered`, `no-repeated-effect`, `change-stops-redelivery`,
    /// `poison-parked` or `rollback`.
    pub name: String,
    /// Whether it held.
    pub passed: bool,
    /// What was seen.
    pub evidence: String,
}

/// One message of the drill.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyResult {
    /// Its business key.
    pub key: String,
    /// Its stream sequence, by which the receipts name it.
    pub sequence: u64,
    /// Its deliveries, as the server counted them.
    pub deliveries: u64,
    /// How often its side effect happened.
    pub effects: i64,
}

impl Record {
    pub(super) fn new(drill: &Drill, context: &Context) -> Self {
        Self {
            format: FORMAT,
            passed: false,
            error: None,
            worker_tested: drill.worker.is_some(),
            guard: drill.guard && drill.worker.is_none(),
            server_version: context.client().server_info().version,
            hold: roughly(drill.hold),
            settings: (&drill.settings).into(),
            proposed: (&drill.proposed).into(),
            steps: Vec::new(),
            keys: Vec::new(),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mark = if self.passed { "passed" } else { "FAILED" };
        write!(f, "{mark}  {:<24} {}", self.name, printable(&self.evidence))
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verdict = if self.passed { "The drill passed." } else { "The drill FAILED." };
        let scope = match self.worker_tested {
            true => "It tested your worker, with these settings.",
            false => {
                "Only the settings were tested, with the built-in worker. This says nothing about \
                 your own: give --worker and --count-effects to test it."
            }
        };
        write!(f, "{verdict} {scope}")
    }
}
