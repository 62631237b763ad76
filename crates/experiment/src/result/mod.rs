//! The answer: what `result.json` holds.

mod case;
mod cause;
mod histogram;
mod interval;
mod run;

pub use case::{CaseResult, ServerFacts};
pub use cause::Limit;
pub(crate) use histogram::percentiles;
pub use histogram::{Distribution, Measure};
pub use interval::Interval;
pub use run::{Point, Run};

use crate::scenario::{Plan, Scenario, Source};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// The version of `result.json` that this release writes.
pub const FORMAT: u32 = 1;
/// The file in a result folder that holds everything.
pub const FILE_NAME: &str = "result.json";
const LARGEST_FILE_MIB: u64 = 1024;

/// Every case of a scenario, with all that is needed to judge it and run it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// The version of this format.
    pub format: u32,
    /// Whether the figures are measured or predicted.
    pub engine: Engine,
    /// The factor by which time was compressed. Figures are in the scenario's own time.
    pub speedup: f64,
    /// Whether the user stopped it before every run had finished.
    pub interrupted: bool,
    /// The scenario as given.
    pub source: Source,
    /// The scenario before sweeps and variants, with every default written out.
    pub scenario: Scenario,
    /// Where it ran.
    pub environment: Environment,
    /// The cases that finished at least one run.
    pub cases: Vec<CaseResult>,
}

/// What produced a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// A real server: the figures are measurements.
    Live,
    /// The model: the figures are predictions.
    Model,
}

/// Where a result was made. A prediction has only the tool's version, so that it repeats exactly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment {
    /// The version of Ackwise.
    pub tool_version: String,
    /// When the first run began.
    pub started: Option<Timestamp>,
    /// The machine that generated the load.
    pub machine: Option<Machine>,
    /// The addresses of the user's own servers, without credentials; `None` for throwaway ones.
    pub server: Option<String>,
}

impl Default for Environment {
    fn default() -> Self {
        let tool_version = env!("CARGO_PKG_VERSION").into();
        Self { tool_version, started: None, machine: None, server: None }
    }
}

/// A kind of machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    /// The operating system.
    pub os: String,
    /// The processor's architecture.
    pub arch: String,
    /// The processor's model, where the system tells it.
    pub cpu: Option<String>,
    /// The cores that the process may use.
    pub cores: usize,
}

/// What a result means for a gate, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// Nothing was lost, and every expectation held.
    Passed,
    /// A run was invalid or is missing, or an expected metric could not be measured.
    Unknown,
    /// A message was lost, or an expectation failed.
    Failed,
}

/// Why a stored result does not open.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The file cannot be read.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// It is something else, or damaged.
    #[error("not an Ackwise result: {0}")]
    Malformed(#[from] serde_json::Error),
    /// A later release wrote it.
    #[error("it has format {0}, and this release reads up to {FORMAT}; upgrade Ackwise")]
    Newer(u32),
}

impl Results {
    /// The result of `plan`, given its finished cases.
    pub fn new(plan: &Plan, engine: Engine, cases: Vec<CaseResult>) -> Self {
        Self {
            format: FORMAT,
            engine,
            speedup: 1.0,
            interrupted: false,
            source: plan.source.clone(),
            scenario: plan.base.resolved(),
            environment: Environment::default(),
            cases,
        }
    }

    /// Opens a result folder, or its `result.json`.
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        let file = if path.is_dir() { &path.join(FILE_NAME) } else { path };
        Self::parse(&ackwise_snapshot::text::read_file(file, LARGEST_FILE_MIB)?)
    }

    /// Reads the text of a `result.json`.
    pub fn parse(text: &str) -> Result<Self, ReadError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        match serde_json::from_str(text)? {
            Versioned { format } if format > FORMAT => Err(ReadError::Newer(format)),
            _ => Ok(serde_json::from_str(text)?),
        }
    }

    /// The worst verdict of any case.
    pub fn verdict(&self) -> Verdict {
        let complete = !self.interrupted && !self.cases.is_empty();
        let floor = if complete { Verdict::Passed } else { Verdict::Unknown };
        self.cases.iter().map(CaseResult::verdict).fold(floor, Verdict::max)
    }
}
