//! What must hold for any input. Each function of a target's name panics if it does not.

mod consumers;
mod mutation;
mod results;
mod scenarios;
mod wire;

pub use consumers::{evidence, saved};
pub use mutation::mutate_json;
pub use results::{histogram, result};
pub use scenarios::{messages, scenario, timings, value};
pub use wire::{ack, envelope};

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt::Debug;
use std::path::Path;

/// Text that must never be shown as it is. The mutator plants it.
const CANARY: &str = "<canary \"canary=\u{1b}[2J\u{202e}\r\n";

/// Runs `work` on a folder that holds these files.
fn with_files<T>(files: &[(&str, &[u8])], work: impl FnOnce(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        std::fs::write(folder.path().join(name), contents).unwrap();
    }
    work(folder.path())
}

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let json = serde_json::to_string(value).unwrap();
    let again: T = serde_json::from_str(&json).unwrap_or_else(|error| panic!("{error}: {json}"));
    assert_eq!(&again, value);
}

/// Nothing in it can move a terminal's cursor or reorder its text.
#[track_caller]
fn assert_printable(text: &str) {
    let unsafe_line = text.split('\n').find(|line| line.contains(ackwise_text::is_hazard));
    assert_eq!(unsafe_line, None);
}
