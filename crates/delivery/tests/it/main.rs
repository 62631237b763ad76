//! The rules and the state machine, on virtual time.
#![allow(clippy::unwrap_used)]

mod events;
mod pace;
mod protocol;
mod referee;
mod retries;

use proptest::test_runner::{Config, RngSeed};
use std::time::Duration;

const MS: u64 = 1_000_000;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// `PROPTEST_CASES` asks for a longer search.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
