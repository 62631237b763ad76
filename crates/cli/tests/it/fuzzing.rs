//! Keeps the targets of `scripts/fuzz.sh` working, on a few inputs each.

use crate::fuzz;
use std::fs;

fn file(path: &str) -> String {
    fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Checks `json`, and the same seeded edits of it each time.
fn with_edits(json: &str, edits: u32, check: fn(&[u8])) {
    check(json.as_bytes());
    let most = json.len() * 2 + 1000;
    let checked = (0..edits).filter_map(|seed| {
        let mut buffer = json.as_bytes().to_vec();
        buffer.resize(most, 0);
        fuzz::mutate_json(&mut buffer, json.len(), most, seed).map(|size| check(&buffer[..size]))
    });
    assert!(checked.count() > 0);
}

#[test]
fn the_text_targets_accept_good_input() {
    fuzz::scenario((file("cli/scenarios/tour.toml") + "--set load.rate=5").as_bytes());
    ["1m30s", "5%", "1KB", "< 2s"].map(str::as_bytes).into_iter().for_each(fuzz::value);
    fuzz::timings(b"id;took_ms\n1;12,5\n");
    fuzz::ack(b"$JS.ACK.ORDERS.shipping.2.41.57.1700000000000000000.9");
    fuzz::ack(b"-NAK 1.5s");
    fuzz::histogram(b"");
    let entries: serde_json::Value = file("dlq/tests/samples/entries-1.json").parse().unwrap();
    let headers: Vec<String> = serde_json::from_value(entries[0]["headers"].clone()).unwrap();
    fuzz::envelope(headers.join("\n").as_bytes());
}

#[test]
fn the_json_targets_accept_edited_input() {
    with_edits(r#"{"subject": "a.b", "headers": {"A": "b"}, "payload": 1}"#, 30, fuzz::messages);
    with_edits(&file("snapshot/tests/it/inputs/cli-0.5.0/jsz.json"), 30, fuzz::saved);
    let folder = ["before", "after", "survey", "diagnosis"]
        .map(|name| file(&format!("doctor/tests/it/format-1/{name}.json")));
    with_edits(&format!("[{}]", folder.join(",")), 30, fuzz::evidence);
    with_edits(&file("experiment/tests/frozen/result-1.json"), 2, fuzz::result);
}
