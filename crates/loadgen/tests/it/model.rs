//! The model against queueing theory and its own books.

use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{CaseResult, Limit, Measure};
use ackwise_experiment::scenario::{Plan, Source};
use ackwise_loadgen::model::{self, Outside};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::path::Path;

pub(crate) fn plan(text: &str) -> Plan {
    Plan::parse(Source { text: text.into(), ..Source::default() }, Path::new("")).unwrap()
}

fn predict(text: &str) -> CaseResult {
    model::predict(&plan(text).cases[0]).unwrap()
}

fn of(case: &CaseResult, metric: Metric) -> f64 {
    case.metric(metric).unwrap()
}

#[track_caller]
fn assert_near(value: f64, expected: f64, share: f64) {
    assert!((value - expected).abs() <= share * expected, "{value} is not near {expected}");
}

/// The chance that an arrival has to wait, with `load` erlangs on `servers`.
fn erlang_c(servers: u32, load: f64) -> f64 {
    let blocked = (1..=servers).fold(1.0, |b, n| load * b / (f64::from(n) + load * b));
    blocked / (1.0 - load / f64::from(servers) * (1.0 - blocked))
}

#[test]
fn waits_match_erlang_c() {
    // Slots alone, and a window that lets only as many messages out.
    for (servers, load, limit) in [
        (8, 5.6, "workers = { count = 2, concurrency = 4 }"),
        (3, 1.8, "consumer.max_ack_pending = 3"),
    ] {
        let case = predict(&format!(
            "load = {{ rate = {load}, duration = \"20h\" }}\nhandler.time.mean = \"1s\"\n{limit}"
        ));
        let waits = case.histogram(Measure::FirstDelivery).unwrap();
        let (waiting, spare) = (erlang_c(servers, load), f64::from(servers) - load);
        assert_near(1.0 - waits.quantile_below(1000), waiting, 0.04);
        assert_near(waits.mean() / 1e6, waiting / spare, 0.08);
        let p95 = (waiting / 0.05).ln() / spare;
        assert_near(waits.value_at_quantile(0.95) as f64 / 1e6, p95, 0.08);
    }
}

#[test]
fn the_same_seed_gives_the_same_bytes() {
    let bytes = |seed: u64| {
        let case = predict(&format!(
            r#"seed = {seed}
            repeats = 3
            failures = {{ transient = "20%", poison = "1%", hang = "1%", lost_ack = "1%" }}
            consumer = {{ ack_wait = "1s", max_deliver = 3 }}
            workers.handler_timeout = "2s"
            incident = [{{ kind = "kill-workers", at = "2s", lasts = "1s" }}]"#
        ));
        serde_json::to_string(&case).unwrap()
    };
    assert_eq!(bytes(7), bytes(7));
    assert_ne!(bytes(7), bytes(8));
}

#[test]
fn a_full_window_caps_goodput_by_littles_law() {
    let case = predict(
        r#"load = { rate = 400, duration = "20s", drain = "1s" }
        consumer.max_ack_pending = 10
        handler.time = "40ms"
        network.round_trip = "10ms""#,
    );
    assert_near(of(&case, Goodput), 10.0 / 0.050, 0.01);
    assert_eq!(case.limit, Limit::Window);
    assert!(case.lower_bounds.contains(&LatencyP99));
}

#[test]
fn naks_sent_at_once_starve_retries_and_paced_ones_do_not() {
    let lateness = |client| {
        let case = predict(&format!(
            r#"load = {{ rate = 2000, duration = "4s" }}
            consumer.max_ack_pending = -1
            workers = {{ client = "{client}", concurrency = 16, retry_delays = ["200ms"] }}
            handler.time = "1ms"
            failures.transient = "50%""#
        ));
        of(&case, RetryLatenessP99)
    };
    assert!(lateness("buffered") > 1000.0);
    assert!(lateness("ackwise") < 40.0);
}

#[test]
fn prefetch_burns_deadlines() {
    let drain = |prefetch| {
        predict(&format!(
            r#"load = {{ rate = 0, backlog = 1500, drain = "10m" }}
            consumer.ack_wait = "2s"
            workers = {{ client = "buffered", count = 16, prefetch = {prefetch} }}
            handler.time = "80ms""#
        ))
    };
    let (greedy, modest) = (drain(500), drain(1));
    assert_near(of(&modest, Goodput), 16.0 / 0.080, 0.02);
    assert_eq!(of(&modest, DuplicateEffects), 0.0);
    assert!(of(&greedy, DuplicateEffects) > 1000.0);
    assert_eq!(greedy.limit, Limit::Deadline);
}

#[test]
fn a_killed_workers_messages_return_after_the_deadline() {
    let case = predict(
        r#"load = { rate = 100, arrivals = "constant", duration = "30s" }
        consumer.ack_wait = "8s"
        workers = { count = 2, client = "batch", prefetch = 1, concurrency = 1 }
        handler.time = "9ms"
        incident = [{ kind = "kill-workers", at = "1.0075s", count = 2, lasts = "10ms" }]"#,
    );
    assert_eq!(of(&case, RedeliveriesWorkerLost), 1.0);
    assert_near(of(&case, LatencyMax), 8010.0, 0.002);
    assert_near(of(&case, Recovery), 8000.0, 0.01);
}

#[test]
fn stages_and_a_limited_downstream_shape_the_run() {
    let case = predict(
        r#"load.stage = [{ lasts = "5s", rate = 50 }, { lasts = "10s", rate = 50, to = 750 }]
        load.warmup = 0
        load.arrivals = "constant"
        downstream.capacity = 4
        handler.time = "20ms""#,
    );
    assert_eq!(of(&case, Published), 250.0 + 4000.0);
    let best = case.runs[0].timeline.iter().filter(|point| (13.0..15.0).contains(&point.t));
    let rates: Vec<f64> = best.map(|point| point.goodput).collect();
    assert_near(rates.iter().sum::<f64>() / rates.len() as f64, 4.0 / 0.020, 0.1);
    assert_eq!(case.limit, Limit::Downstream);
}

#[test]
fn what_nobody_parks_is_lost() {
    for (keys, parked) in [
        ("failures.permanent = 1", true),
        ("failures.permanent = 1\nstream.retention = 'workqueue'", false),
        ("failures.poison = 1\nstream.retention = 'workqueue'", true),
        ("failures.poison = 1\nworkers.dead_letters = 'none'", false),
    ] {
        let case = predict(&format!(
            "load.duration = '1s'\nconsumer.max_deliver = 2\nworkers.client = 'batch'\n{keys}"
        ));
        let metric = if parked { DeadLettered } else { Lost };
        assert_eq!(of(&case, metric), of(&case, Published), "{keys}");
    }
}

#[test]
fn batch_workers_near_their_limit_are_named_though_their_handlers_idle() {
    // Ten messages of 2 ms and a fetch of 20 ms: each worker does 250 a second.
    let far = "network.round_trip = '20ms'\nhandler.time = '2ms'\nworkers.count = 2";
    // Each batch waits for its slowest message, which leaves about 360 a second.
    let uneven = "handler.time = { p50 = '20ms', p99 = '200ms' }\nworkers.concurrency = 8";
    for (keys, rates) in [(far, [350, 450, 600]), (uneven, [250, 350, 600])] {
        let limit = |rate| {
            let case = predict(&format!("load.rate = {rate}\nworkers.client = 'batch'\n{keys}"));
            assert!(of(&case, WorkerUse) < 0.55);
            case.limit
        };
        assert_eq!(rates.map(limit), [Limit::None, Limit::Workers, Limit::Workers], "{keys}");
    }
}

#[test]
fn it_refuses_what_it_does_not_know() {
    let refusal = |text: &str| model::predict(&plan(text).cases[0]).err().map(|e| e.to_string());
    for (text, cause) in [
        ("workers.client = 'external'", "external workers"),
        ("load.rate = 'max'", "rate = \"max\""),
        ("incident = [{ kind = 'restart-server', at = '1s', lasts = '1s' }]", "restart-server"),
        ("server.version = '2.9.10'", "not 2.9.10"),
        ("server.binary = 'my-server'", "my-server"),
        ("load.rate = 60000", "25000 deliveries a second"),
        ("load.rate = 9000\nstream.replicas = 3", "8000 deliveries a second"),
        ("load = { rate = 500, payload = '1MiB' }", "95 deliveries a second"),
        ("load = { rate = 0, backlog = 5000 }\nhandler.time = 0", "deliveries a second"),
        // Nothing but the retries is fast here.
        (
            "load.payload = '100KiB'\nhandler.time = 0\nfailures.poison = 0.1\n\
             workers = { client = 'buffered', on_failure = 'nak' }",
            "deliveries a second",
        ),
        ("workers.count = 0\nstream.max_age = '5s'", "max_age"),
        ("workers.count = 0\nstream.max_msgs = 500", "max_msgs"),
        ("workers.count = 0\nstream = { max_bytes = '100KiB', retention = 'work' }", "max_bytes"),
        ("stream = { max_msgs = 500, discard = 'new' }", "max_msgs"),
    ] {
        let said = refusal(text).unwrap_or_default();
        assert!(said.contains(cause), "{text} gave {said:?}");
    }
    assert_eq!(refusal("stream = { max_msgs = 500, max_age = '2s' }"), None, "only old ones go");
    assert_eq!(model::check(&plan("load.rate = 'max'").base), Err(Outside::MaxRate));
}

prop_compose! {
    fn any_scenario()(
        seed in 0..1000u32,
        client in prop::sample::select(vec!["ackwise", "buffered", "batch"]),
        on_failure in prop::sample::select(vec!["delay", "nak", "silence"]),
        backoff in prop::sample::select(vec!["[]", "['50ms']"]),
        (count, concurrency, backlog) in (1..5u32, 1..9u32, 0..200u32),
        (ack_wait, window, max_deliver) in (20..900u32, 1..300u32, 0..5u32),
        (median, drain) in (2..60u32, prop::sample::select(vec!["0s", "1s", "1m"])),
        shares in prop::array::uniform5(prop::sample::select(vec![0.0, 0.02, 0.3])),
        incident in prop::sample::select(vec!["outage", "slowdown", "kill-workers"]),
    ) -> String {
        let [transient, poison, permanent, hang, lost_ack] = shares;
        format!(
            "seed = {seed}
            load = {{ rate = 150, duration = '2s', drain = '{drain}', backlog = {backlog} }}
            handler.time = {{ p50 = '{median}ms', p99 = '300ms' }}
            incident = [{{ kind = '{incident}', at = '500ms', lasts = '700ms' }}]
            [consumer]
            ack_wait = '{ack_wait}ms'
            backoff = {backoff}
            max_deliver = {max_deliver}
            max_ack_pending = {window}
            [workers]
            client = '{client}'
            count = {count}
            concurrency = {concurrency}
            on_failure = '{on_failure}'
            retry_delays = ['30ms', '200ms']
            handler_timeout = '400ms'
            [failures]
            transient = {transient}
            poison = {poison}
            permanent = {permanent}
            hang = {hang}
            lost_ack = {lost_ack}"
        )
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_message_and_delivery_is_accounted_for(text in any_scenario()) {
        let case = predict(&text);
        let sum = |metrics: &[Metric]| metrics.iter().map(|&m| of(&case, m)).sum::<f64>();
        prop_assert_eq!(sum(&[Lost]), 0.0);
        prop_assert_eq!(sum(&[Completed, DeadLettered, Unfinished]), sum(&[Published]));
        prop_assert!(sum(&[Completed, DuplicateEffects]) <= sum(&[HandlerRuns]));
        prop_assert!(sum(&[HandlerRuns]) <= sum(&[Deliveries]));
        let again = sum(&[RedeliveriesNak, RedeliveriesDeadline, RedeliveriesWorkerLost]);
        let first = sum(&[Deliveries]) - again;
        prop_assert!(sum(&[Completed, DeadLettered]) <= first && first <= sum(&[Published]));
        let settings = case.scenario.consumer.settings();
        let attempts = settings.max_deliver.map_or(f64::INFINITY, f64::from);
        prop_assert!(sum(&[Deliveries]) <= first * attempts);
        prop_assert!(sum(&[WindowUseP99]) <= 1.0);
        prop_assert!(case.valid);
    }
}

#[test]
fn a_run_that_ends_before_its_retries_projects_what_a_full_drain_counts() {
    for (workers, failures) in [
        ("retry_delays = ['2m']", "transient = '30%'"),
        ("retry_delays = ['1m'], max_attempts = 2", "transient = '20%', poison = '5%'"),
        ("retry_delays = ['2m'], dead_letters = 'none'", "transient = '30%', permanent = '2%'"),
    ] {
        let [short, full] = ["10s", "1h"].map(|drain| {
            predict(&format!(
                "repeats = 1
                 load = {{ rate = 100, duration = '10s', drain = '{drain}' }}
                 consumer = {{ max_deliver = 3, max_ack_pending = 100000 }}
                 workers = {{ {workers} }}
                 failures = {{ {failures} }}
                 expect.redelivery_overhead = '< 5%'"
            ))
        });
        assert!(of(&short, Unfinished) > 100.0 && full.runs[0].projected.is_empty());
        for metric in [RedeliveryOverhead, Deliveries, DeadLettered, GoodDeadLetters, Lost] {
            let projected = short.runs[0].projected.get(&metric).copied();
            assert_near(projected.unwrap_or(of(&short, metric)), of(&full, metric), 1e-9);
            assert_eq!(
                short.lower_bounds.contains(&metric),
                of(&short, metric) < of(&full, metric)
            );
        }
        let checked = short.expectations[0];
        assert_eq!((of(&short, RedeliveryOverhead), checked.met), (0.0, Some(false)));
        assert!(checked.projected);
        assert!(short.why.starts_with("Retry delays set the pace"), "{}", short.why);
    }
}

#[test]
fn endless_retries_meet_no_bound_on_redeliveries_and_park_nothing() {
    let case = predict(
        "repeats = 1
         load = { rate = 100, duration = '5s', drain = '5s' }
         workers.client = 'buffered'
         failures.poison = '2%'
         expect = { redelivery_overhead = '< 90%', good_dead_letters = '<= 0' }",
    );
    assert!(of(&case, RedeliveryOverhead) < 0.9);
    let met = |metric| case.expectations.iter().find(|c| c.bound.metric == metric).unwrap().met;
    assert_eq!([RedeliveryOverhead, GoodDeadLetters].map(met), [Some(false), Some(true)]);
}
