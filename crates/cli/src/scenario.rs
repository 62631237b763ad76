//! Which scenario a command works on: a file, or a built-in one.

use crate::exit::Failure;
use ackwise_experiment::scenario::{Plan, ScenarioError, Source};
use anyhow::anyhow;
use std::path::{Path, PathBuf};

/// The shipped scenarios: each name, and its TOML.
pub(crate) const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/scenarios.rs"));

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct ScenarioArgs {
    /// A scenario file, or the name of a built-in one (see `ackwise scenarios`)
    #[arg(value_name = "SCENARIO")]
    scenario: PathBuf,
    /// Override a key of the scenario, such as consumer.ack_wait=5s; repeatable
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ScenarioArgs {
    /// Reads and checks the scenario. A file wins over a built-in scenario of the same name.
    pub(crate) fn plan(&self) -> Result<Plan, Failure> {
        let name = self.scenario.to_string_lossy();
        let is_bare_name = !name.contains(['/', '.']) && !self.scenario.is_file();
        let plan = if is_bare_name {
            parse(&name, built_in(&name)?, self.set.clone())
        } else {
            Plan::read(&self.scenario, &self.set)
        };
        plan.map_err(Failure::bad_input)
    }
}

/// Expands a scenario that comes from no file.
pub(crate) fn parse(name: &str, text: &str, overrides: Vec<String>) -> Result<Plan, ScenarioError> {
    Plan::parse(Source { name: name.into(), text: text.into(), overrides }, Path::new(""))
}

/// The TOML of a built-in scenario.
pub(crate) fn built_in(name: &str) -> Result<&'static str, Failure> {
    let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    found.map(|(_, text)| *text).ok_or_else(|| {
        let names: Vec<&str> = BUILT_IN.iter().map(|(name, _)| *name).collect();
        Failure::bad_input(anyhow!(
            "{name:?} is no file and no built-in scenario; those are {}",
            names.join(", ")
        ))
    })
}

/// The place of the case with this name, or else with this number, counted from 1.
pub(crate) fn case_index<'a>(
    mut names: impl ExactSizeIterator<Item = &'a String>,
    wanted: &str,
) -> Option<usize> {
    let numbered = wanted.parse::<usize>().ok().filter(|number| (1..=names.len()).contains(number));
    names.position(|name| name == wanted).or(numbered.map(|number| number - 1))
}
