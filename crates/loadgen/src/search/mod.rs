//! Searches that run many cases to answer one question.

pub mod capacity;
mod judge;
pub mod tune;

pub use judge::Shortfall;

use ackwise_experiment::scenario::{Invalid, Scenario};

/// Returns the mean rate of a scenario that a search can work on.
fn searchable(scenario: &Scenario) -> Result<f64, Invalid> {
    if scenario.workers.client.is_none() {
        let problem = "say how your workers fetch, since that decides the answer: \"buffered\" \
                       (a client library left alone), \"batch\" (a fetch loop) or \"ackwise\"";
        return Err(Invalid::new("workers.client", problem));
    }
    let rate = scenario.load.mean_rate().filter(|&rate| rate > 0.0);
    rate.ok_or_else(|| Invalid::new("load.rate", "a search starts from a rate; write today's"))
}

/// The smallest of 1, 1.5, 2, 3, 5, 7, 10, 15 and so on that is at least `value`.
fn round_up(value: f64) -> f64 {
    let decade = 10f64.powf(value.max(1.0).log10().floor());
    let mut steps = [1.0, 1.5, 2.0, 3.0, 5.0, 7.0].into_iter().map(|step| step * decade);
    steps.find(|&step| step >= value).unwrap_or(10.0 * decade).ceil()
}
