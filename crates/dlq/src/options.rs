//! The limits of the streams that this crate creates.

use crate::api::{Api, StreamConfig};
use crate::layout::{stream_name, stream_subject};
use async_nats::jetstream::stream::StorageType;
use serde::Serialize;
use serde_json::{Value, json};

/// How a new dead-letter stream is made. One that exists keeps its settings.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The most stored messages: 1,000,000 by default. A full stream refuses new ones.
    pub max_entries: Option<u64>,
    /// The most stored bytes: 1 GiB by default, which the server reserves, or less with a warning if
    /// it cannot. It is left unset on servers before 2.10.14, which at this limit can drop
    /// the oldest entry.
    pub max_bytes: Option<u64>,
    /// By default that of the source stream.
    pub storage: Option<StorageType>,
    /// By default that of the source stream.
    pub replicas: Option<usize>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_entries: Some(1_000_000),
            max_bytes: Some(1 << 30),
            storage: None,
            replicas: None,
        }
    }
}

impl Options {
    pub(crate) fn settings(
        &self,
        api: &Api,
        source: &StreamConfig,
        domain: Option<&str>,
    ) -> StreamSettings {
        let counts_bytes_rightly = api.client.is_server_compatible(2, 10, 14);
        StreamSettings {
            name: stream_name(&source.name),
            subjects: vec![stream_subject("dlq", &source.name, domain)],
            storage: self.storage.unwrap_or(source.storage),
            replicas: self.replicas.unwrap_or(source.num_replicas),
            max_messages: self.max_entries,
            max_bytes: self.max_bytes.filter(|_| counts_bytes_rightly),
            refuses_when_full: true,
        }
    }
}

/// The settings of a stream that exists or would be created.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct StreamSettings {
    /// Its name.
    pub name: String,
    /// Its subjects.
    pub subjects: Vec<String>,
    /// File or memory.
    pub storage: StorageType,
    /// Copies in a cluster.
    pub replicas: usize,
    /// `None` is unlimited.
    pub max_messages: Option<u64>,
    /// `None` is unlimited.
    pub max_bytes: Option<u64>,
    /// At a limit it refuses new messages; otherwise it drops the oldest.
    pub refuses_when_full: bool,
}

impl StreamSettings {
    pub(crate) fn of(config: &StreamConfig) -> Self {
        let limit = |limit: i64| u64::try_from(limit).ok().filter(|limit| *limit > 0);
        Self {
            name: config.name.clone(),
            subjects: config.subjects.clone(),
            storage: config.storage,
            replicas: config.num_replicas,
            max_messages: limit(config.max_msgs),
            max_bytes: limit(config.max_bytes),
            refuses_when_full: config.discard == "new",
        }
    }

    /// The body of a request to create it.
    pub(crate) fn request(&self, description: &str) -> Value {
        let limit = |limit: Option<u64>| limit.and_then(|n| i64::try_from(n).ok()).unwrap_or(-1);
        json!({
            "name": self.name,
            "description": description,
            "subjects": self.subjects,
            "retention": "limits",
            "storage": self.storage,
            "num_replicas": self.replicas,
            "max_msgs": limit(self.max_messages),
            "max_bytes": limit(self.max_bytes),
            "discard": if self.refuses_when_full { "new" } else { "old" },
        })
    }
}
