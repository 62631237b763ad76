//! What a command is told about its message.

use super::Args;
use ackwise_worker_pool::{Job, Pool};
use std::collections::BTreeMap;
use std::ffi::OsString;
use tokio::process::Command;

const KEY: &str = "ACKWISE_KEY";
const HEADER: &str = "ACKWISE_HEADER_";

pub(super) struct Environment {
    constant: [(&'static str, String); 3],
    /// Variables of our own environment that a command would take for its message's.
    stale: Vec<OsString>,
}

impl Environment {
    pub(super) fn new(args: &Args, pool: &Pool) -> Self {
        let limits = [pool.policy().max_attempts, pool.consumer().max_deliver];
        let max_attempts = limits.into_iter().flatten().min().unwrap_or(u32::MAX);
        let names = std::env::vars_os().map(|(name, _)| name);
        Self {
            constant: [
                ("ACKWISE_STREAM", args.stream.clone()),
                ("ACKWISE_CONSUMER", args.consumer.clone()),
                ("ACKWISE_MAX_ATTEMPTS", max_attempts.to_string()),
            ],
            stale: names.filter(|n| n == KEY || n.to_string_lossy().starts_with(HEADER)).collect(),
        }
    }

    pub(super) fn apply(&self, job: &Job, command: &mut Command) {
        for name in &self.stale {
            command.env_remove(name);
        }
        let published = jiff::Timestamp::try_from(job.published()).unwrap_or_default();
        command
            .envs(self.constant.iter().map(|(name, value)| (name, value)))
            .env("ACKWISE_SUBJECT", job.subject())
            .env("ACKWISE_SEQUENCE", job.stream_sequence().to_string())
            .env("ACKWISE_ATTEMPT", job.attempt().to_string())
            .env("ACKWISE_PUBLISHED", published.to_string())
            .envs(job.key().map(|key| (KEY, key)));

        let headers: BTreeMap<&str, Vec<&str>> = (job.headers().into_iter())
            .flat_map(|headers| headers.iter())
            .map(|(name, values)| (name.as_ref(), values.iter().map(|v| v.as_str()).collect()))
            .collect();
        command.env("ACKWISE_HEADERS", serde_json::json!(headers).to_string());
        for (name, values) in headers {
            let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
            // A variable cannot hold a NUL. The JSON has such a value all the same.
            let value = values.first().filter(|value| !value.contains('\0'));
            command.envs(value.map(|value| (format!("{HEADER}{name}"), value)));
        }
    }
}
