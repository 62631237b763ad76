use ackwise_experiment::scenario::{Plan, Scenario, Source};
use std::path::Path;

pub(crate) fn try_plan(text: &str, set: &[&str], folder: &Path) -> Result<Plan, String> {
    let overrides = set.iter().map(|text| text.to_string()).collect();
    let source = Source { name: "test.toml".into(), text: text.into(), overrides };
    Plan::parse(source, folder).map_err(|error| error.to_string())
}

#[track_caller]
pub(crate) fn plan(text: &str, set: &[&str]) -> Plan {
    try_plan(text, set, Path::new("")).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
pub(crate) fn scenario(text: &str) -> Scenario {
    plan(text, &[]).cases.remove(0).scenario
}

/// The same cases on every run.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
