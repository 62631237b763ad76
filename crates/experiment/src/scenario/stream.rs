//! The `[stream]` table.

use super::units::{Size, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The stream's settings, with the server's names and defaults.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    /// When a message leaves the stream.
    pub retention: Retention,
    /// Where messages are kept.
    pub storage: Storage,
    /// Copies of each message. More than one starts a three-node cluster.
    pub replicas: u8,
    /// The oldest that a message may get.
    pub max_age: Option<Time>,
    /// The most messages kept.
    pub max_msgs: Option<i64>,
    /// The most bytes kept.
    pub max_bytes: Option<Size>,
    /// What gives way at a limit.
    pub discard: Discard,
    /// A fixed name, for external workers that expect one. Throwaway servers only.
    pub name: Option<String>,
    /// A fixed subject for generated messages. Throwaway servers only.
    pub subject: Option<String>,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            retention: Retention::Limits,
            storage: Storage::File,
            replicas: 1,
            max_age: None,
            max_msgs: None,
            max_bytes: None,
            discard: Discard::Old,
            name: None,
            subject: None,
        }
    }
}

/// When a message leaves a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Retention {
    /// Only at a limit.
    Limits,
    /// Once it is settled.
    #[serde(alias = "work")]
    Workqueue,
    /// Once every consumer has settled it.
    Interest,
}

/// Where a stream keeps messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Storage {
    /// On disk.
    File,
    /// In memory.
    Memory,
}

/// What gives way when a stream is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Discard {
    /// The oldest message is removed.
    Old,
    /// The new message is refused.
    New,
}
