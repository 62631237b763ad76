//! A stream at one moment.

use crate::fields::Fields;
use crate::{Error, StreamCounters};
use jiff::Timestamp;
use std::time::Duration;

/// A stream, as far as some output shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    /// The account, which only `/jsz` names.
    pub account: Option<String>,
    /// The stream's name.
    pub name: Option<String>,
    /// When the server took this view.
    pub at: Option<Timestamp>,
    /// Its settings.
    pub config: Option<StreamConfig>,
    /// What it holds.
    pub counters: Option<StreamCounters>,
}

/// The settings of a stream that bear on its consumers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamConfig {
    /// The subjects that it stores.
    pub subjects: Vec<String>,
    /// When a message is removed.
    pub retention: Retention,
    /// Whether it is kept in memory and not in files.
    pub in_memory: bool,
    /// Copies in a cluster.
    pub replicas: u64,
    /// The age at which a message is removed, acked or not.
    pub max_age: Option<Duration>,
    /// The most messages.
    pub max_msgs: Option<u64>,
    /// The most bytes.
    pub max_bytes: Option<u64>,
    /// Whether a full stream refuses new messages. Otherwise it drops the oldest.
    pub discards_new: bool,
}

/// When a stream removes a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    /// Only at its limits.
    #[default]
    Limits,
    /// Once every consumer has settled it.
    Interest,
    /// Once its one consumer has settled it.
    WorkQueue,
}

impl Retention {
    /// The API's word for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Limits => "limits",
            Self::Interest => "interest",
            Self::WorkQueue => "workqueue",
        }
    }
}

impl Stream {
    pub(crate) const CONFIG_KEYS: [&str; 4] = ["retention", "subjects", "max_age", "max_msgs"];

    pub(crate) fn read(info: Fields) -> Result<Self, Error> {
        let config = info.object_or_self("config");
        Ok(Self {
            account: None,
            name: config.text("name").or(info.text("name")),
            at: info.time("ts"),
            config: config
                .has_any(&Self::CONFIG_KEYS)
                .then(|| StreamConfig::read(config))
                .transpose()?,
            counters: StreamCounters::read(info.object_or_self("state"))?,
        })
    }
}

impl StreamConfig {
    fn read(config: Fields) -> Result<Self, Error> {
        let retentions = [Retention::Limits, Retention::Interest, Retention::WorkQueue];
        let retentions = retentions.map(|retention| (retention.name(), retention));
        let discards = [("old", false), ("new", true), ("newpersubject", true)];
        Ok(Self {
            subjects: config.texts("subjects"),
            retention: config.choice("retention", &retentions)?.unwrap_or_default(),
            in_memory: config.choice("storage", &[("file", false), ("memory", true)])?
                == Some(true),
            replicas: config.limit("num_replicas")?.or(config.limit("replicas")?).unwrap_or(1),
            max_age: config.duration("max_age")?.filter(|age| !age.is_zero()),
            max_msgs: config.limit("max_msgs")?,
            max_bytes: config.limit("max_bytes")?,
            discards_new: config.choice("discard", &discards)? == Some(true),
        })
    }
}
