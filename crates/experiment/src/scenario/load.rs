//! The `[load]` table.

use super::units::{Rate, Size, Time, written_as};
use crate::{Nanos, nanos};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

/// What is published, and when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    /// Messages a second. "max" publishes as fast as the server stores; 0 only drains the backlog.
    pub rate: Rate,
    /// How arrivals are spaced.
    pub arrivals: Arrivals,
    /// Load before the measured window.
    pub warmup: Time,
    /// The measured window.
    pub duration: Time,
    /// The longest wait for unfinished messages once the load ends.
    pub drain: Time,
    /// Messages stored before the workers start.
    pub backlog: u32,
    /// With `rate = "max"`: publish this many, and measure until the last completion.
    pub messages: Option<u32>,
    /// What each message carries.
    pub payload: Payload,
    /// Whether messages carry an id, so that an unanswered publish can be sent again.
    pub message_ids: bool,
    /// The generator's p99 lateness may reach this, or a tenth of p99 latency, in a valid run.
    pub max_lateness: Time,
    /// Steps, ramps and bursts. Together they replace `rate` and `duration`.
    #[serde(rename = "stage")]
    pub stages: Vec<Stage>,
}

impl Default for Load {
    fn default() -> Self {
        Self {
            rate: Rate::PerSecond(100.0),
            arrivals: Arrivals::Poisson,
            warmup: Time::millis(1_000),
            duration: Time::millis(10_000),
            drain: Time::millis(60_000),
            backlog: 0,
            messages: None,
            payload: Payload::Sized { min: Size(1024), max: Size(1024) },
            message_ids: true,
            max_lateness: Time::millis(10),
            stages: Vec::new(),
        }
    }
}

/// How arrivals are spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Arrivals {
    /// At random, as from many independent senders.
    Poisson,
    /// Evenly.
    Constant,
}

/// A stretch of the measured window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stage {
    /// Its length.
    pub lasts: Time,
    /// Messages a second at its start.
    pub rate: f64,
    /// Messages a second at its end, for a ramp.
    pub to: Option<f64>,
}

impl Stage {
    /// The rate at the end.
    pub(crate) fn final_rate(&self) -> f64 {
        self.to.unwrap_or(self.rate)
    }

    /// The messages expected in it.
    pub(crate) fn messages(&self) -> f64 {
        self.lasts.seconds() * (self.rate + self.final_rate()) / 2.0
    }
}

impl Load {
    /// The planned stages of the measured window; none when there is no plan to follow.
    pub(crate) fn measured_stages(&self) -> Vec<Stage> {
        match self.rate {
            _ if !self.stages.is_empty() => self.stages.clone(),
            Rate::PerSecond(rate) if rate > 0.0 => {
                vec![Stage { lasts: self.duration, rate, to: None }]
            }
            _ => Vec::new(),
        }
    }

    /// Whether the run is a fixed pile of work, measured from the workers' start to the last
    /// completion, with no warm-up.
    pub fn is_fixed_batch(&self) -> bool {
        self.stages.is_empty() && (self.rate == Rate::PerSecond(0.0) || self.messages.is_some())
    }

    /// When the measured window opens.
    pub fn window_start(&self) -> Nanos {
        if self.is_fixed_batch() { 0 } else { nanos(self.warmup) }
    }

    /// How long the measured window is; `None` for a fixed batch.
    pub fn window_length(&self) -> Option<Time> {
        match self.stages.as_slice() {
            _ if self.is_fixed_batch() => None,
            [] => Some(self.duration),
            stages => Some(Time(stages.iter().map(|stage| stage.lasts.0).sum())),
        }
    }

    /// When the measured window closes and the load ends; `None` for a fixed batch.
    pub fn window_end(&self) -> Option<Nanos> {
        Some(self.window_start().saturating_add(nanos(self.window_length()?)))
    }

    /// The mean planned rate of the measured window.
    pub fn mean_rate(&self) -> Option<f64> {
        let stages = self.measured_stages();
        let seconds: f64 = stages.iter().map(|stage| stage.lasts.seconds()).sum();
        (seconds > 0.0).then(|| stages.iter().map(Stage::messages).sum::<f64>() / seconds)
    }

    /// The highest planned rate.
    pub fn peak_rate(&self) -> Option<f64> {
        let stages = self.measured_stages();
        stages.iter().map(|stage| stage.rate.max(stage.final_rate())).reduce(f64::max)
    }

    /// The messages expected in a run, leaving out those of an open-ended `rate = "max"`.
    pub fn expected_messages(&self) -> f64 {
        let stages = self.measured_stages();
        let warmup = stages.first().map_or(0.0, |first| first.rate * self.warmup.seconds());
        let fixed = f64::from(self.backlog) + f64::from(self.messages.unwrap_or(0));
        fixed + warmup + stages.iter().map(Stage::messages).sum::<f64>()
    }

    /// Multiplies every planned rate.
    pub fn scale_rates(&mut self, factor: f64) {
        if let Rate::PerSecond(rate) = &mut self.rate {
            *rate *= factor;
        }
        for stage in &mut self.stages {
            stage.rate *= factor;
            stage.to = stage.to.map(|to| to * factor);
        }
    }
}

/// What each message carries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    /// Generated text, of a size drawn evenly from a range.
    Sized {
        /// The smallest.
        min: Size,
        /// The largest.
        max: Size,
    },
    /// The lines of a file, in turn.
    Lines(PathBuf),
    /// The JSON messages of a file, with their subjects and headers, in turn.
    Messages(PathBuf),
}

impl Payload {
    fn from_value(value: &Value) -> Result<Self, String> {
        let Some(table) = value.as_object() else {
            return Size::from_value(value).map(|size| Self::Sized { min: size, max: size });
        };
        let path = |key| table.get(key).and_then(Value::as_str).map(PathBuf::from);
        match (table.len(), table.get("min").zip(table.get("max")), path("lines"), path("messages"))
        {
            (2, Some((min, max)), ..) => {
                Ok(Self::Sized { min: Size::from_value(min)?, max: Size::from_value(max)? })
            }
            (1, _, Some(path), _) => Ok(Self::Lines(path)),
            (1, _, _, Some(path)) => Ok(Self::Messages(path)),
            _ => Err("write a size such as \"1KiB\", { min = \"1KiB\", max = \"8KiB\" }, \
                      { lines = \"FILE\" } or { messages = \"FILE\" }"
                .into()),
        }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Sized { min, max } if min == max => json!(min),
            Self::Sized { min, max } => json!({ "min": min, "max": max }),
            Self::Lines(path) => json!({ "lines": path.to_string_lossy() }),
            Self::Messages(path) => json!({ "messages": path.to_string_lossy() }),
        }
    }
}

written_as!(Payload, {
    "type": ["string", "integer", "object"],
    "additionalProperties": false,
    "properties": {
        "min": { "type": ["string", "integer"] },
        "max": { "type": ["string", "integer"] },
        "lines": { "type": "string", "description": "A file with one payload on each line." },
        "messages": { "type": "string", "description": "A file of JSON messages." }
    }
});
