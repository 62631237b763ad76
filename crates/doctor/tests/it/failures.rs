//! Which repeats describe a consumer's ordinary traffic.

use crate::saved::{after, at, info};
use ackwise_doctor::{Failures, Folder, Known, Profile, Sample};
use serde_json::{Value, json};

fn failures(first: u64, repeats: u64, state: Value, sample: Option<Sample>) -> Failures {
    let folder = tempfile::tempdir().unwrap();
    let survey = json!({ "lists_captures": true, "stranded": {}, "sample": sample, "gaps": [] });
    for (name, content) in [
        ("before.json", info(0, state.clone())),
        ("after.json", after(5, first, repeats, state)),
        ("survey.json", json!({ "format": 1, "survey": survey })),
    ] {
        std::fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    Profile::of(&Folder::at(folder.path()).evidence().unwrap(), Known::default()).unwrap().failures
}

#[test]
fn counters_give_a_share_only_for_traffic_that_flows() {
    let flowing = |first, repeats| failures(first, repeats, json!({}), None);
    assert_eq!(flowing(900, 100), Failures::Repeats(0.1));
    assert_eq!([flowing(600, 400), flowing(10, 990)], [Failures::Incident; 2]);
    assert_eq!(flowing(2, 1), Failures::Unseen);
    let stuck = json!({"num_ack_pending": 50, "ack_floor.last_active": at(-1)});
    assert_eq!(failures(50, 0, stuck, None), Failures::Wedged);
}

#[test]
fn a_sample_tells_a_few_bad_messages_from_chance() {
    let heard = |first_failed: u64, repeats: u64, repeats_failed: u64| {
        let delayed_naks = first_failed + repeats_failed;
        let acks = 1000 + repeats - delayed_naks;
        let (seconds, failing) = (5.0, vec![5001]);
        let sample = Sample {
            seconds,
            acks,
            delayed_naks,
            repeats,
            repeats_failed,
            failing,
            ..Sample::default()
        };
        failures(1000, repeats, json!({}), Some(sample))
    };
    assert_eq!(heard(400, 600, 220), Failures::Repeats(0.375));
    assert_eq!(heard(100, 400, 400), Failures::Poison(Some(0.1)));
    // Too few repeats for a finding, and still no measure of chance.
    assert_eq!(heard(5, 30, 30), Failures::Poison(Some(0.005)));
    assert_eq!(heard(0, 30, 30), Failures::Poison(None));
}
