//! The `[handler]`, `[downstream]` and `[failures]` tables.

use super::units::{Share, Time, written_as};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

/// How long the work takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Handler {
    /// "20ms"; { mean = "20ms" } (exponential); { p50 = "20ms", p99 = "400ms" } (log-normal);
    /// or { samples = "timings.csv" }.
    pub time: HandlerTime,
    /// Whether a slow message is slow on every attempt.
    pub varies_by: VariesBy,
    /// How long a failure takes. By default as long as a success.
    pub failure_time: Option<Time>,
}

impl Default for Handler {
    fn default() -> Self {
        Self {
            time: HandlerTime::Fixed(Time::millis(10)),
            varies_by: VariesBy::Message,
            failure_time: None,
        }
    }
}

/// What a handler's time is drawn for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VariesBy {
    /// Once for each message.
    Message,
    /// Anew for each attempt.
    Attempt,
}

/// The distribution of a handler's time.
#[derive(Clone, Debug, PartialEq)]
pub enum HandlerTime {
    /// Always the same.
    Fixed(Time),
    /// Exponential, with this mean.
    Exponential(Time),
    /// Log-normal.
    LogNormal {
        /// The median.
        p50: Time,
        /// The 99th percentile.
        p99: Time,
    },
    /// Drawn from measurements.
    Samples(Samples),
}

/// A column of measured durations.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Samples {
    /// The CSV or text file.
    pub samples: PathBuf,
    /// The column's heading, or its number from 1, when several could be meant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// The unit of bare numbers, when the heading does not name one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
}

impl HandlerTime {
    fn from_value(value: &Value) -> Result<Self, String> {
        let Some(table) = value.as_object() else {
            return Time::from_value(value).map(Self::Fixed);
        };
        match (table.len(), table.get("mean"), table.get("p50").zip(table.get("p99"))) {
            _ if table.contains_key("samples") => {
                Samples::deserialize(value).map(Self::Samples).map_err(|error| error.to_string())
            }
            (1, Some(mean), _) => Time::from_value(mean).map(Self::Exponential),
            (2, _, Some((p50, p99))) => {
                Ok(Self::LogNormal { p50: Time::from_value(p50)?, p99: Time::from_value(p99)? })
            }
            _ => Err("write \"20ms\", { mean = \"20ms\" }, { p50 = \"20ms\", p99 = \"400ms\" } \
                      or { samples = \"FILE\" }"
                .into()),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Fixed(time) => json!(time),
            Self::Exponential(mean) => json!({ "mean": mean }),
            Self::LogNormal { p50, p99 } => json!({ "p50": p50, "p99": p99 }),
            Self::Samples(samples) => serde_json::to_value(samples).unwrap_or_default(),
        }
    }
}

written_as!(HandlerTime, {
    "type": ["string", "integer", "object"],
    "additionalProperties": false,
    "properties": {
        "mean": { "type": "string" },
        "p50": { "type": "string" },
        "p99": { "type": "string" },
        "samples": { "type": "string", "description": "A CSV or text file of durations." },
        "column": { "type": "string", "description": "A heading, or a number from 1." },
        "unit": { "enum": ["ns", "us", "ms", "s", "m"] }
    }
});

/// A service that all handlers call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Downstream {
    /// Calls served at full speed. One that starts among twice as many takes twice as long.
    pub capacity: Option<u32>,
    /// A call that would take longer fails after this long.
    pub timeout: Option<Time>,
}

/// How the work fails. Nothing does by default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Failures {
    /// Of attempts: fails this time.
    pub transient: Share,
    /// Of messages: fails every time.
    pub poison: Share,
    /// Of messages: the handler knows that it can never succeed.
    pub permanent: Share,
    /// Of attempts: never returns.
    pub hang: Share,
    /// Of attempts: the side effect happens, then neither ack nor heartbeat leaves.
    pub lost_ack: Share,
}
