use super::{Bench, assert_counts, destined};
use crate::support::Launch;
use ackwise_experiment::metric::Metric::*;
use ackwise_experiment::result::{Limit, Measure};

#[test]
fn every_client_makes_exactly_the_deliveries_and_dead_letters_that_fate_decides() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 5000, payload = 16 }
         consumer = { max_deliver = 3, ack_wait = '10m' }
         workers.retry_delays = ['20ms']
         handler.time = 0
         failures.transient = '10%'
         sweep.workers.client = ['ackwise', 'buffered', 'batch']",
    );
    let printed = bench.exits("--json", 0).json();
    assert_eq!(
        (&printed["format"], &printed["cases"][0]["consumer"]["max_deliver"]),
        (&1.into(), &3.into())
    );
    for case in bench.results().cases {
        let (deliveries, dead) = destined(&case.scenario, 5000, 3);
        assert!(
            (5_480..5_620).contains(&deliveries) && (1..12).contains(&dead),
            "about 1.11 each, and 0.1%"
        );
        assert_counts(
            &case,
            &[
                (Published, 5000),
                (Deliveries, deliveries),
                (HandlerRuns, deliveries),
                (RedeliveriesNak, deliveries - 5000),
                (DeadLettered, dead),
                (GoodDeadLetters, dead),
                (Lost, 0),
                (Unfinished, 0),
                (DuplicateEffects, 0),
            ],
        );
    }
    assert!(!bench.has_left_files());
    for file in ["cases.csv", "report.html"] {
        assert!(bench.folder.path().join("out").join(file).is_file());
    }
}

#[test]
fn doomed_messages_are_parked_by_each_way_in_under_each_retention() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 200, payload = { min = 0, max = 40 } }
         consumer = { max_deliver = 3, ack_wait = '10m' }
         workers.on_failure = 'nak'
         handler.time = 0
         failures = { poison = '10%' }
         sweep.workers.dead_letters = ['worker', 'advisory']
         sweep.stream.retention = ['limits', 'workqueue', 'interest']",
    );
    for case in bench.cases("", 0) {
        let (deliveries, dead) = destined(&case.scenario, 200, 3);
        assert!(dead > 10);
        assert_counts(
            &case,
            &[(Deliveries, deliveries), (DeadLettered, dead), (GoodDeadLetters, 0), (Lost, 0)],
        );
    }
}

#[test]
fn a_message_that_nobody_parks_is_lost_and_so_is_one_terminated_in_a_work_queue() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 100 }
         consumer = { max_deliver = 2, ack_wait = '10m' }
         workers = { client = 'batch', on_failure = 'nak' }
         handler.time = 0
         [[variant]]
         name = 'nobody parks'
         workers.dead_letters = 'none'
         failures.poison = 0.1
         [[variant]]
         name = 'terminated'
         stream.retention = 'workqueue'
         failures.permanent = 0.1",
    );
    for case in bench.cases("", 1) {
        let (_, doomed) = destined(&case.scenario, 100, 2);
        assert!(doomed > 0);
        assert_counts(&case, &[(Lost, doomed), (DeadLettered, 0)]);
    }
}

#[test]
fn acks_on_their_way_at_the_end_hide_no_lost_message() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 3000, drain = '4s' }
         consumer = { max_deliver = 1, ack_wait = '10m' }
         workers = { client = 'buffered', count = 1, dead_letters = 'none', on_failure = 'nak' }
         network.round_trip = '400ms'
         handler.time = '5ms'
         failures.permanent = 0.1",
    );
    let case = &bench.cases("", 1)[0];
    // The one worker takes the messages in order; the last may have been cut short.
    let handled = case.metric(HandlerRuns).unwrap() as u32;
    let doomed = |messages| f64::from(destined(&case.scenario, messages, 1).1);
    let lost = case.metric(Lost).unwrap();
    assert!((doomed(handled - 1)..=doomed(handled)).contains(&lost), "{:#?}", case.metrics);
}

#[test]
fn age_removes_nothing_once_the_run_is_over() {
    let bench = Bench::new(
        "load = { rate = 10, arrivals = 'constant', warmup = 0, duration = '4s', drain = 0 }
         stream.max_age = '2s'\nworkers.count = 0",
    );
    let case = &bench.cases("", 1)[0];
    // Counting the losses takes two seconds, in which the rest would expire too.
    assert!(
        case.metric(Lost) >= Some(15.0) && case.metric(Unfinished) > Some(0.0),
        "{:#?}",
        case.metrics
    );
}

#[test]
fn hangs_and_lost_acks_come_back_and_only_lost_acks_repeat_the_effect() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 60 }
         workers = { retry_delays = ['10ms'], max_attempts = 100 }
         handler.time = 0
         [[variant]]
         name = 'hang'
         failures.hang = 0.2
         workers.handler_timeout = '100ms'
         consumer.ack_wait = '10m'
         [[variant]]
         name = 'lost ack'
         failures.lost_ack = 0.2
         consumer.ack_wait = '500ms'",
    );
    let cases = bench.cases("", 0);
    let redeliveries = |index: usize| destined(&cases[index].scenario, 60, 100).0 - 60;
    assert!(redeliveries(0) > 0 && redeliveries(1) > 0);
    assert_counts(
        &cases[0],
        &[(Completed, 60), (RedeliveriesNak, redeliveries(0)), (DuplicateEffects, 0)],
    );
    assert_counts(&cases[1], &[(Completed, 60), (RedeliveriesNak, 0)]);
    // A stalled machine can add more.
    assert!(cases[1].metric(DuplicateEffects) >= Some(redeliveries(1).into()));
}

#[test]
fn overload_leaves_messages_unfinished_and_never_looks_fast() {
    let bench = Bench::new(
        "load = { rate = 200, arrivals = 'constant', warmup = 0, duration = '1s', drain = '200ms' }
         workers = { count = 1, concurrency = 1 }
         handler.time = '1h'
         expect.latency_p99_ms = '< 1h'
         sweep.stream.retention = ['limits', 'workqueue']",
    );
    for case in bench.cases("", 1) {
        assert_counts(&case, &[(Published, 200), (Unfinished, 200), (Lost, 0), (Goodput, 0)]);
        assert!(case.metric(LatencyP99) > Some(1_100.0) && case.lower_bounds.contains(&LatencyP99));
        assert_eq!(case.expectations[0].met, Some(false));
    }
}

#[test]
fn a_window_or_a_round_trip_caps_goodput_however_many_workers_there_are() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 80 }
         consumer.max_ack_pending = 4
         workers.count = 8
         [[variant]]
         name = 'slow handler'
         handler.time = '50ms'
         [[variant]]
         name = 'far server'
         handler.time = 0
         network.round_trip = '50ms'",
    );
    for case in bench.cases("", 0) {
        // The first messages wait for only one way of the round trip.
        assert!(case.metric(Goodput) < Some(4.0 / 0.05 * 1.06), "{:#?}", case.metrics);
        assert_counts(&case, &[(Completed, 80)]);
        assert_ne!(case.limit, Limit::None);
    }
}

#[test]
fn a_full_stream_refuses_messages_and_they_are_not_lost() {
    let bench = Bench::new(
        "load = { rate = 'max', messages = 300, message_ids = false }
         stream = { max_msgs = 100, discard = 'new' }
         handler.time = 0",
    );
    assert_counts(
        &bench.cases("", 0)[0],
        &[(Published, 100), (PublishFailed, 200), (Completed, 100)],
    );
}

#[test]
fn compressed_time_is_reported_in_the_scenarios_own() {
    let bench = Bench::new(
        "load = { rate = 2, arrivals = 'constant', warmup = 0, duration = '100s', drain = '2h' }
         consumer.ack_wait = '2h'
         handler.time = '4s'",
    );
    bench.exits("--speedup 5000", 2).says("the largest safe one is 2000");
    let case = &bench.cases("--speedup 100", 0)[0];
    assert_counts(case, &[(Completed, 200)]);
    assert_eq!((bench.results().speedup, case.window_seconds()), (100.0, 100.0));
    assert_eq!(case.consumer.as_ref().unwrap()["ack_wait"], 72_000_000_000_u64);
    assert!(case.histogram(Measure::HandlerTime).unwrap().min() > 3_900_000);
}

#[test]
fn ctrl_c_keeps_the_finished_cases_and_leaves_nothing_behind() {
    let bench = Bench::new("load.warmup = 0\nsweep.load.duration = ['200ms', '1h']");
    let running = bench.command("").start();
    crate::support::wait_until("the second case", || running.printed().holds("Run 2/2"));
    running.signal("INT");
    running.exits(3);
    let results = bench.results();
    assert!(results.interrupted && results.cases.len() == 1 && !bench.has_left_files());
}
