use crate::saved::{after, alarms, at, diagnose, diagnosis, info};
use ackwise_doctor::{Diagnosis, Known, Severity, Trend, Verdict};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::time::Duration;

const NUMBERS: [&str; 13] = [
    "num_pending",
    "num_ack_pending",
    "num_redelivered",
    "num_waiting",
    "delivered.consumer_seq",
    "delivered.stream_seq",
    "ack_floor.consumer_seq",
    "ack_floor.stream_seq",
    "config.ack_wait",
    "config.backoff",
    "config.max_deliver",
    "config.max_ack_pending",
    "pause_remaining",
];

fn number() -> impl Strategy<Value = Value> {
    select(vec![json!(null), json!(0), json!(1), json!(64), json!(6000), json!(u64::MAX)])
}

fn any_state() -> impl Strategy<Value = Value> {
    let time =
        select(vec![json!(null), json!(at(-9999)), json!(at(3)), json!("9999-01-01T00:00:00Z")]);
    let times = (select(&["ts", "delivered.last_active", "ack_floor.last_active"]), time);
    let changes = prop_oneof![3 => (select(&NUMBERS), number()), 1 => times];
    prop::collection::vec(changes, 0..10).prop_map(Value::from_iter)
}

fn any_stream() -> impl Strategy<Value = Value> {
    (select(&["limits", "workqueue"]), prop::array::uniform5(number())).prop_map(|(retention, n)| {
        json!({
            "config": { "name": "JOBS", "retention": retention, "max_age": n[0], "max_msgs": n[1] },
            "state": { "messages": n[2], "first_seq": n[3], "last_seq": n[4] },
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_counters_get_a_coherent_answer(
        before in any_state(), now in any_state(), streams in prop::array::uniform2(any_stream()),
        slots in prop::option::of(select(&[1, 200, u32::MAX])), job in prop::option::of(select(&[1, u64::MAX])),
    ) {
        let known = Known { slots, handler_time: job.map(Duration::from_secs), interval: None };
        let all = diagnosis(&[&[info(0, before), info(5, now)][..], &streams].concat(), known);
        let one = &all.consumers[0];
        prop_assert!(!all.to_string().contains("NaN"));
        prop_assert!(one.trend != Trend::Stalled || all.verdict() == Verdict::Failed, "{all}");
        prop_assert!(one.trend != Trend::Undecided || all.verdict() != Verdict::Fine, "{all}");
        for finding in &one.findings {
            prop_assert!(!finding.what_to_do.is_empty(), "{all}");
            prop_assert!(finding.severity == Severity::Note || !finding.will_not_help.is_empty(), "{all}");
        }
        let stored: Diagnosis = serde_json::from_value(json!(all)).unwrap();
        prop_assert_eq!(&stored, &all);
    }

    /// Plays a queue message by message, and checks that the counters alone give its books back.
    #[test]
    fn the_flow_is_what_really_happened(events in prop::collection::vec(0..4, 0..200)) {
        let (mut pending, mut unacked) = (30_u64, 10_u64);
        let [mut arrived, mut first, mut repeats, mut settled] = [0; 4];
        for event in events {
            match event {
                0 => (arrived, pending) = (arrived + 1, pending + 1),
                1 if pending > 0 => (first, pending, unacked) = (first + 1, pending - 1, unacked + 1),
                2 if unacked > 0 => repeats += 1,
                3 if unacked > 0 => (settled, unacked) = (settled + 1, unacked - 1),
                _ => {}
            }
        }
        let before = info(0, json!({"num_pending": 30, "num_ack_pending": 10}));
        let now = after(5, first, repeats, json!({"num_pending": pending, "num_ack_pending": unacked}));
        let one = diagnose(&[before, now]);
        let flow = one.flow.unwrap();
        prop_assert_eq!((flow.arrived, flow.settled, flow.redeliveries), (Some(arrived), Some(settled), Some(repeats)));
        prop_assert!(one.trend != Trend::Growing || arrived > settled);
        prop_assert!(one.trend != Trend::Draining || arrived < settled);
        prop_assert!(repeats > 0 || !alarms(&one).contains(&ackwise_doctor::Code::RedeliveryGrowing));
    }
}
