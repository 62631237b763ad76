#![allow(missing_docs, clippy::unwrap_used)]

mod changes;
mod forms;
mod fuzz;

/// A file under `inputs`. Those in the `cli-*` folders were printed by that version of the `nats`
/// CLI: 0.5.0 against nats-server 2.15.3, and 0.0.35 against 2.9.10.
fn input(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/it/inputs/{name}", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

const CAPTURED: [&str; 6] = [
    "cli-0.5.0/consumer.json",
    "cli-0.5.0/consumer.txt",
    "cli-0.5.0/jsz.json",
    "cli-0.0.35/consumer.json",
    "cli-0.0.35/consumer.txt",
    "cli-0.0.35/jsz.json",
];
const WRITTEN: [&str; 2] = ["config.json", "nack.yaml"];
const STREAMS: [&str; 4] = [
    "cli-0.5.0/stream.json",
    "cli-0.5.0/stream.txt",
    "cli-0.0.35/stream.json",
    "cli-0.0.35/stream.txt",
];
