//! How much the stream of a run may store.

use super::messages;
use ackwise_experiment::scenario::{Rate, Scenario, Storage};

/// The bound of a stream whose load has no planned size.
const OPEN_ENDED_BYTES: u64 = 2 << 30;

/// The `max_bytes` of the run's stream on the user's servers: room for the whole load.
pub(super) fn own_bound(scenario: &Scenario) -> u64 {
    let planned = bytes_of(scenario, 1.25 * scenario.load.expected_messages() + 100.0);
    // The scenario's own limit must be the one that binds.
    let beyond =
        most_messages(scenario).map_or(OPEN_ENDED_BYTES, |most| bytes_of(scenario, most as f64));
    given_bound(scenario).unwrap_or(planned.saturating_add(if is_open_ended(scenario) {
        beyond
    } else {
        0
    }))
}

/// The `max_bytes` that a run sets unasked: on the user's servers, and for endless load in memory.
pub(super) fn precaution(scenario: &Scenario, is_own: bool) -> Option<u64> {
    let could_fill_memory = scenario.stream.storage == Storage::Memory
        && is_open_ended(scenario)
        && most_messages(scenario).is_none();
    (given_bound(scenario).is_none() && (is_own || could_fill_memory)).then(|| own_bound(scenario))
}

/// Whether the only limit of the stream is that precaution, and none that the scenario asks for.
pub(super) fn has_only_precaution(scenario: &Scenario, is_own: bool) -> bool {
    precaution(scenario, is_own).is_some() && most_messages(scenario).is_none()
}

pub(super) fn most_messages(scenario: &Scenario) -> Option<i64> {
    scenario.stream.max_msgs.filter(|most| *most > 0)
}

fn is_open_ended(scenario: &Scenario) -> bool {
    scenario.load.rate == Rate::Max && scenario.load.messages.is_none()
}

pub(super) fn given_bound(scenario: &Scenario) -> Option<u64> {
    scenario.stream.max_bytes.map(|size| size.0).filter(|bytes| *bytes > 0)
}

pub(super) fn bytes_of(scenario: &Scenario, messages: f64) -> u64 {
    (messages * messages::stored_size(scenario) as f64) as u64
}
