//! What to measure: the keys of a scenario file, and its expansion into cases.

mod consumer;
mod error;
mod handler;
mod incident;
mod load;
mod overrides;
mod plan;
mod spelling;
mod stream;
mod tune;
pub(crate) mod units;
pub(crate) mod validate;
mod workers;

pub use consumer::Consumer;
pub use error::{Invalid, ScenarioError};
pub use handler::{Downstream, Failures, Handler, HandlerTime, Samples, VariesBy};
pub use incident::{Incident, IncidentKind};
pub use load::{Arrivals, Load, Payload, Stage};
pub use plan::{Case, Plan, Source};
pub use stream::{Discard, Retention, Storage, Stream};
pub use tune::{Choice, Knob, Tune};
pub use units::{Rate, Share, Size, Time};
pub use workers::{Client, DeadLetters, OnFailure, Prefetch, Workers};

use crate::expect::Expect;
use crate::inputs::Inputs;
use ackwise_delivery::Policy;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// One load, one consumer and its workers. Every key has a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    /// What the scenario asks, for the top of its report.
    pub description: String,
    /// Decides arrivals, handler times and failures. Repeat `n` of every case uses `seed + n`.
    pub seed: u64,
    /// Runs of each case. Confidence intervals need at least two, and comparisons three.
    pub repeats: u32,
    /// What is published.
    pub load: Load,
    /// The stream that stores it.
    pub stream: Stream,
    /// The consumer that the workers share.
    pub consumer: Consumer,
    /// How the workers fetch and settle.
    pub workers: Workers,
    /// How long the work takes.
    pub handler: Handler,
    /// What the handlers call.
    pub downstream: Downstream,
    /// How the work fails.
    pub failures: Failures,
    /// What lies between the clients and the server.
    pub network: Network,
    /// The throwaway server.
    pub server: Server,
    /// What goes wrong, and when.
    #[serde(rename = "incident")]
    pub incidents: Vec<Incident>,
    /// Bounds on metrics, which must hold in every repeat of every case but the baseline.
    pub expect: Expect,
    /// What `ackwise tune` may try.
    #[serde(skip_serializing_if = "Tune::is_default")]
    pub tune: Tune,
    /// The contents of the files that the scenario names.
    #[serde(skip)]
    pub inputs: Inputs,
}

/// The network between clients and server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Network {
    /// Added to the round trip of the publisher and of every worker.
    pub round_trip: Time,
}

/// Which `nats-server` to start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The path of a server binary.
    pub binary: Option<PathBuf>,
    /// A release to obtain, such as "2.10.27".
    #[schemars(with = "Option<String>")]
    pub version: Option<semver::Version>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            description: String::new(),
            seed: 1,
            repeats: 1,
            load: Load::default(),
            stream: Stream::default(),
            consumer: Consumer::default(),
            workers: Workers::default(),
            handler: Handler::default(),
            downstream: Downstream::default(),
            failures: Failures::default(),
            network: Network::default(),
            server: Server::default(),
            incidents: Vec::new(),
            expect: Expect::default(),
            tune: Tune::default(),
            inputs: Inputs::default(),
        }
    }
}

impl Scenario {
    /// How each worker behaves.
    pub fn policy(&self) -> Policy {
        self.workers.policy(&self.consumer.settings())
    }

    /// The seed of repeat `repeat`, from 0.
    pub fn seed_of(&self, repeat: u32) -> u64 {
        self.seed.wrapping_add(u64::from(repeat))
    }

    /// The same scenario with every default written out, as a result stores it.
    pub fn resolved(&self) -> Self {
        let settings = self.consumer.settings();
        Self {
            workers: self.workers.resolved(&settings),
            consumer: self.consumer.clone().over(&settings),
            inputs: Inputs::default(),
            ..self.clone()
        }
    }

    /// The JSON Schema of a scenario file.
    pub fn json_schema() -> serde_json::Value {
        let mut schema = schemars::schema_for!(Self).to_value();
        schema["properties"]["sweep"] = serde_json::json!({
            "description": "Dotted keys with lists of values. Every combination is a case.",
            "type": "object"
        });
        schema["properties"]["variant"] = serde_json::json!({
            "description": "Named cases, each with the dotted keys that it changes.",
            "type": "array",
            "items": {
                "type": "object",
                "required": ["name"],
                "properties": { "name": { "type": "string" }, "baseline": { "type": "boolean" } }
            }
        });
        schema
    }
}
