use crate::saved::{after, alarms, at, diagnose, diagnosis, info};
use ackwise_doctor::{Code, Known, Severity, Trend, Verdict};
use serde_json::{Value, json};
use std::time::Duration;

#[test]
fn a_draining_backlog_has_an_end() {
    let one = diagnose(&[
        info(0, json!({"num_pending": 9500})),
        after(5, 800, 0, json!({"num_pending": 9000})),
    ]);
    assert_eq!((one.trend, one.empty_in_seconds), (Trend::Draining, Some(90.0)));
    assert_eq!(one.summary, "The backlog is 9,000 and shrinks by 100/s: empty in 1m30s.");
    let flow = one.flow.unwrap();
    assert_eq!((flow.arrived, flow.settled, flow.redeliveries), (Some(300), Some(800), Some(0)));
    assert_eq!(alarms(&one), []);
}

#[test]
fn a_growing_backlog_says_how_many_slots_it_needs() {
    let snapshots =
        [info(0, json!({"num_pending": 1000})), after(5, 400, 0, json!({"num_pending": 1200}))];
    let one =
        diagnosis(&snapshots, Known { slots: Some(8), ..Known::default() }).consumers.remove(0);
    assert_eq!((one.trend, alarms(&one)), (Trend::Growing, vec![Code::TooFewWorkers]));
    assert!(one.findings[0].what_to_do[0].contains("at least 12 handler slots"), "{one:#?}");
}

#[test]
fn chance_and_ordinary_failures_raise_no_alarm() {
    let before = info(0, json!({"num_ack_pending": 20, "num_redelivered": 27}));
    let now = after(
        5,
        5000,
        550,
        json!({"num_ack_pending": 28, "num_pending": 3, "num_redelivered": 33}),
    );
    let one = diagnose(&[before, now]);
    assert_eq!((one.trend, alarms(&one)), (Trend::Steady, vec![]));
    assert!(one.finding(Code::RedeliveredGauge).is_some());
}

#[test]
fn the_share_of_repeats_decides_how_loud_the_finding_is() {
    let severity = |first, repeats| {
        let one = diagnose(&[info(0, json!({})), after(5, first, repeats, json!({}))]);
        one.finding(Code::RedeliveryGrowing).map(|finding| finding.severity)
    };
    assert_eq!([severity(900, 100), severity(1, 1), severity(8, 2)], [None; 3]);
    assert_eq!(severity(800, 200), Some(Severity::Note));
    assert_eq!([severity(700, 300), severity(0, 3)], [Some(Severity::Warning); 2]);
}

#[test]
fn stalled_needs_work_and_no_ack_for_a_whole_deadline() {
    // One job is out, taken `taken` seconds before the second look; the last ack was an hour ago.
    let trend = |taken: i64, handler_time: Option<u64>| {
        let state = json!({
            "num_pending": 9, "num_ack_pending": 1, "num_redelivered": 27, "num_waiting": 0,
            "delivered.last_active": at(5 - taken), "ack_floor.last_active": at(-3600),
        });
        let known =
            Known { handler_time: handler_time.map(Duration::from_secs), ..Known::default() };
        let snapshots = [after(0, 1, 0, state.clone()), after(5, 1, 0, state)];
        let one = diagnosis(&snapshots, known).consumers.remove(0);
        (one.trend, one.finding(Code::NobodyPulling).is_some())
    };
    assert_eq!(trend(29, None), (Trend::Undecided, false));
    assert_eq!(trend(30, None), (Trend::Stalled, true));
    assert_eq!(trend(40, Some(45)), (Trend::Undecided, false));
    assert_eq!(trend(100, Some(45)), (Trend::Stalled, true));
}

#[test]
fn a_recent_last_active_may_be_a_heartbeat() {
    // Sixteen are out, and the last ack was an hour ago.
    let look = |seconds, active, pending| {
        let state = json!({
            "num_pending": pending, "num_ack_pending": 16, "num_waiting": 0,
            "delivered.last_active": at(active), "ack_floor.last_active": at(-3595),
        });
        after(seconds, 16, 0, state)
    };
    for (snapshots, trend, severity) in [
        (vec![look(0, -8, 900), look(5, 2, 900)], Trend::Stalled, Severity::Error),
        (vec![look(0, -8, 900), look(5, 2, 1900)], Trend::Stalled, Severity::Error),
        // No heartbeat happened to fall between the two.
        (vec![look(0, -2, 900), look(5, -2, 900)], Trend::Undecided, Severity::Warning),
        (vec![look(0, -2, 900), look(5, -2, 1900)], Trend::Growing, Severity::Error),
        (vec![look(5, 2, 900)], Trend::Unknown, Severity::Warning),
        (vec![look(0, -8, 0), look(5, 2, 0)], Trend::Undecided, Severity::Note),
    ] {
        let one = diagnose(&snapshots);
        let finding = one.finding(Code::NoAcks).unwrap();
        assert_eq!((one.trend, finding.severity), (trend, severity));
        assert!(finding.evidence.starts_with("No ack has come for 1h,"), "{finding:?}");
        assert!(finding.measure.is_some() && finding.commands[0].contains("--sample"));
        assert!(alarms(&one).iter().all(|code| *code == Code::NoAcks), "{one:#?}");
    }
    assert!(diagnose(&[look(0, -2, 0), look(5, -2, 0)]).finding(Code::NoAcks).is_none());
}

#[test]
fn a_full_window_between_two_rounds_of_redelivery_is_stalled() {
    let state = json!({
        "num_pending": 18_240, "num_ack_pending": 64, "num_redelivered": 64,
        "delivered.last_active": at(-7), "ack_floor.last_active": at(-600),
    });
    let both =
        diagnosis(&[after(0, 64, 192, state.clone()), after(5, 64, 192, state)], Known::default());
    let one = &both.consumers[0];
    assert_eq!((one.trend, alarms(one)), (Trend::Stalled, vec![Code::WindowFull]));
    assert_eq!(one.summary, "The backlog is 18,304, with no ack for 10m5s.");
    assert!(one.findings[0].causes.is_empty() && one.findings[0].measure.is_some());
    assert_eq!(both.verdict(), Verdict::Failed);
}

#[test]
fn a_backlog_that_drains_by_exhaustion_is_an_error() {
    let state = |pending| json!({"num_pending": pending, "ack_floor.last_active": at(-1)});
    let all = diagnosis(&[info(0, state(900)), after(5, 100, 400, state(800))], Known::default());
    assert!(all.consumers[0].findings[0].evidence.ends_with("the server gave up on 100."), "{all}");
    assert_eq!(all.verdict(), Verdict::Failed);
}

#[test]
fn a_window_that_absent_workers_left_full_is_blamed_on_their_absence() {
    let state = json!({
        "num_pending": 9, "num_ack_pending": 64, "num_waiting": 0,
        "delivered.last_active": at(-99), "ack_floor.last_active": at(-99),
    });
    let one = diagnose(&[info(0, state.clone()), info(5, state)]);
    assert_eq!(alarms(&one), [Code::NobodyPulling, Code::WindowFull]);
}

#[test]
fn a_lone_retry_that_waits_out_its_delay_is_no_stall() {
    let state = json!({"num_ack_pending": 1, "delivered.last_active": at(-90), "ack_floor.last_active": at(-90)});
    let one = diagnose(&[info(0, state.clone()), info(5, state)]);
    assert_eq!((one.trend, alarms(&one)), (Trend::InFlight, vec![]));
}

#[test]
fn a_filter_makes_the_count_of_repeats_a_lower_bound() {
    let state = json!({"config.filter_subject": "jobs.mail", "num_redelivered": 9});
    let mut now = after(5, 4000, 0, state.clone());
    now["delivered"]["consumer_seq"] = json!(5100);
    let one = diagnose(&[info(0, state), now]);
    assert_eq!(one.flow.map(|flow| (flow.exact, flow.deliveries)), Some((false, Some(100))));
    assert!(one.finding(Code::RedeliveredGauge).unwrap().commands[0].contains("--sample"));
}

#[test]
fn a_work_queue_seen_a_moment_later_has_not_lost_what_was_acked_meanwhile() {
    let queue = |seconds, first_seq| {
        json!({
            "ts": at(seconds), "config": { "name": "JOBS", "retention": "workqueue", "max_age": "24h" },
            "state": { "messages": 900, "first_seq": first_seq, "last_seq": 9000 },
        })
    };
    let is_blamed = |seen| {
        let waiting = json!({"num_pending": 900});
        let documents = [
            queue(0, 5001),
            info(0, waiting.clone()),
            after(5, 500, 0, waiting),
            queue(seen, 5600),
        ];
        diagnose(&documents).finding(Code::BacklogDiscarded).is_some()
    };
    assert!(is_blamed(5) && !is_blamed(6));
}

#[test]
fn three_trimmed_counters_are_enough_for_a_trend() {
    let trimmed = |pending, redelivered| json!({"num_pending": pending, "num_ack_pending": 64, "num_redelivered": redelivered, "max_ack_pending": 64});
    let known = Known { interval: Some(Duration::from_secs(10)), ..Known::default() };
    let one = diagnosis(&[trimmed(18_240, 27), trimmed(19_240, 27)], known).consumers.remove(0);
    assert_eq!(one.summary, "The backlog is 19,304 and grows by 100/s.");
    assert_eq!(alarms(&one), [Code::WindowFull]);
    assert!(
        alarms(&diagnose(&[trimmed(5, 27), trimmed(5, 400)])).contains(&Code::RedeliveryGrowing)
    );
}

#[test]
fn missing_telemetry_is_neither_health_nor_lag() {
    let cluster = |leader: Value| json!({"cluster": {"name": "c", "leader": leader, "replicas": [{"name": "n2"}]}});
    for (documents, code) in [
        (vec![info(0, json!({"num_pending": null}))], Code::NoData),
        (vec![info(0, json!({"config": null}))], Code::NoData),
        (vec![after(0, 9, 0, json!({})), info(5, json!({}))], Code::NoData),
        (vec![info(0, json!({})), info(5, json!({"created": at(2)}))], Code::NoData),
        (vec![json!({"name": "JOBS", "retention": "limits"})], Code::NoData),
        (vec![info(0, cluster(json!("n2"))), info(5, cluster(json!("n2")))], Code::NotLeader),
        (vec![info(0, cluster(Value::Null))], Code::NotLeader),
    ] {
        let all = diagnosis(&documents, Known::default());
        let one = &all.consumers[0];
        assert_eq!((one.trend, alarms(one)), (Trend::Unknown, vec![code]), "{documents:?}");
        assert_eq!(all.verdict(), Verdict::CouldNotTell);
    }
}

#[test]
fn dated_snapshots_may_come_in_any_order_and_twice() {
    let (early, late) =
        (info(0, json!({"num_pending": 900})), after(5, 500, 0, json!({"num_pending": 400})));
    assert_eq!(diagnose(&[late.clone(), early.clone()]), diagnose(&[early, late.clone()]));
    assert_eq!(diagnose(&[late.clone(), late.clone()]), diagnose(&[late]));
}

#[test]
fn the_worst_consumer_comes_first_and_names_stay_text() {
    let named = |name: &str, mut state: Value| {
        state["config.durable_name"] = json!(name);
        [info(0, state.clone()), info(5, state)]
    };
    let documents = [
        named("a\u{1b}[2J", json!({})),
        named("b", json!({"config.max_deliver": -1})),
        named("c", json!({"num_pending": 5, "num_waiting": 0, "ack_floor.last_active": at(-9)})),
    ];
    let all = diagnosis(&documents.concat(), Known::default());
    let names: Vec<_> = all.consumers.iter().map(|one| &one.name.as_ref().unwrap()[..1]).collect();
    assert_eq!(names, ["c", "b", "a"]);
    assert!(all.to_string().ends_with(r"JOBS > a\u{1b}[2J: STEADY. There is no backlog."), "{all}");
}

#[test]
fn recovery_needs_all_three_signs() {
    let jam = json!({"num_pending": 9000, "num_ack_pending": 64});
    let earlier =
        diagnosis(&[info(0, jam.clone()), after(5, 10, 90, jam.clone())], Known::default());
    let check = |documents: &[Value]| {
        let mut now = diagnosis(documents, Known::default());
        assert!(now.check_recovery(&earlier));
        let recovery = now.consumers[0].recovery.clone().unwrap();
        (
            recovery.checks.iter().map(|check| check.passed).collect::<Vec<_>>(),
            now.verdict(),
            recovery,
        )
    };
    let later = |unacked, repeats| {
        let state = |pending| json!({"num_pending": pending, "num_ack_pending": unacked, "config.ack_wait": "1m"});
        [info(60, state(8000)), after(65, 1000, repeats, state(7000))]
    };
    let (passed, verdict, recovery) = check(&later(20, 10));
    assert_eq!((passed, verdict), (vec![Some(true); 3], Verdict::Fine));
    assert_eq!(recovery.changes, ["ack_wait: 30s -> 1m"]);
    assert_eq!(recovery.resolved, [Code::WindowFull, Code::RedeliveryGrowing]);
    assert_eq!(check(&later(64, 10)).0, [Some(true), Some(false), Some(true)]);
    assert_eq!(check(&later(20, 900)).0, [Some(true), Some(true), Some(false)]);
    assert_eq!(check(&later(20, 900)).1, Verdict::Failed);
    assert_eq!(check(&[info(0, jam.clone()), after(5, 10, 0, jam)]).0[0], Some(false));
    assert_eq!(check(&later(20, 10)[..1]).1, Verdict::CouldNotTell);
}
