//! The search for settings.

use crate::model::plan;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::scenario::{Plan, Scenario, Source, Time};
use ackwise_loadgen::search::tune::{Condition, Setting, Tuner, Tuning};

/// Deadlines that are too short, too few attempts for the outage, and more workers than needed.
const TROUBLED: &str = r#"
    load = { rate = 10, duration = "40s" }
    consumer = { backoff = ["200ms", "1s"], max_deliver = 3 }
    workers = { client = "buffered", count = 6, concurrency = 1, retry_delays = ["1s"] }
    handler.time = { p50 = "100ms", p99 = "800ms" }
    incident = [{ kind = "outage", at = "3s", lasts = "8s" }]
    expect = { latency_p99_ms = "< 16s", wasted_work = "< 2%" }
"#;
const GRID: &str = r#"
    [tune]
    workers = { min = 2, max = 5 }
    ack_wait = ["500ms", "10s", "5m"]
    max_deliver = [3, 20]
    prefetch = [1, 500]
    keep = ["retry_delays", "max_ack_pending"]
"#;

fn scenario(text: &str) -> Scenario {
    plan(text).cases.remove(0).scenario
}

fn tune(text: &str, budget: usize) -> Tuning {
    Tuner::new(&scenario(text)).unwrap().search(budget, &|| {})
}

#[test]
fn a_ceiling_on_throughput_does_not_bind_under_more_load() {
    let text = "load = { rate = 100, arrivals = 'constant', duration = '2s' }
        workers.client = 'ackwise'
        expect.goodput = ['> 90', '< 110']";
    let today = scenario(text);
    assert!(Tuner::new(&today).unwrap().assess(&today).passed);
}

#[test]
fn on_a_small_grid_it_finds_the_true_best() {
    let tuner = Tuner::new(&scenario(&format!("{TROUBLED}{GRID}"))).unwrap();
    let every = plan(&format!(
        r#"{TROUBLED}
        [sweep]
        workers.count = [2, 3, 4, 5]
        consumer.ack_wait = ["500ms", "10s", "5m"]
        consumer.backoff = [[]]
        consumer.max_deliver = [3, 20]
        workers.prefetch = [1, 500]"#
    ));
    // Every one of them to its end, with no shortcut of the search.
    let all = every.cases.iter().map(|case| tuner.assess(&case.scenario));
    let passing: Vec<_> = all.filter(|setting| setting.passed).collect();
    assert!((2..20).contains(&passing.len()), "{}", passing.len());
    let cost = |setting: &Setting| {
        let waste = setting.check(Condition::Stressed).unwrap().metrics[&Metric::WastedWork];
        (setting.scenario.workers.count, (100.0 * waste).round() as u32, setting.changes.len())
    };
    let best = passing.iter().min_by_key(|setting| cost(setting)).unwrap();
    assert_eq!(passing.iter().filter(|other| cost(other) == cost(best)).count(), 1);

    for (budget, exhaustive) in [(48, true), (30, false)] {
        let found = tuner.search(budget, &|| {});
        assert_eq!((found.effort.possible, found.effort.exhaustive), (48, exhaustive));
        assert_eq!(found.best.changes, best.changes);
        assert!(found.best.passed && !found.current.passed);
    }
}

#[test]
fn left_to_itself_it_neither_waits_forever_nor_gives_up_at_once() {
    let tuning = tune(&format!("{TROUBLED}tune.keep = ['max_ack_pending']"), 64);
    assert!(tuning.best.passed);
    assert!(tuning.effort.dropped_early > 5, "{:?}", tuning.effort);
    let best = &tuning.best.scenario;
    assert!(best.workers.count < 6);
    assert!(Time(best.consumer.settings().deadline(1)) <= Time::millis(60_000));
    assert_eq!(tuning.best.checks.len(), 3);
    assert!(tuning.best.checks.iter().all(|check| check.metrics[&Metric::GoodDeadLetters] == 0.0));

    let duplicates =
        |s: &Setting| s.check(Condition::AsWritten).unwrap().metrics[&Metric::DuplicateEffects];
    assert!(tuning.by_deadline.len() >= 4 && tuning.by_workers.len() >= 4);
    assert!(duplicates(&tuning.by_deadline[0]) >= duplicates(&tuning.best));
    let fewer = tuning.by_workers.iter().filter(|s| s.scenario.workers.count < best.workers.count);
    assert!(fewer.clone().count() > 0 && fewer.clone().all(|setting| !setting.passed));
}

#[test]
fn headroom_and_a_lost_worker_each_cost_workers() {
    let workers = |keys: &str| {
        let tuning = tune(
            &format!(
                r#"load = {{ rate = 45, arrivals = "constant", duration = "20s" }}
                workers = {{ client = "ackwise", count = 9, concurrency = 1 }}
                handler.time = "100ms"
                expect.latency_p99_ms = "< 1s"
                [tune]
                keep = ["ack_wait", "retry_delays", "max_attempts", "max_ack_pending"]
                {keys}"#
            ),
            100,
        );
        assert!(tuning.current.passed && tuning.best.passed);
        tuning.best.scenario.workers.count
    };
    assert_eq!(workers("more_load = 0\nslower_handler = 0\nlost_workers = 0"), 5);
    assert_eq!(workers("more_load = 0\nslower_handler = 0"), 6);
    assert_eq!(workers("lost_workers = 0"), 7, "4.5 slots, times 1.2 twice");
    assert_eq!(workers("lost_workers = 3"), 8);
}

#[test]
fn when_nothing_passes_it_says_what_binds() {
    let impossible = TROUBLED.replace("< 16s", "< 2s");
    let tuning = tune(&format!("{impossible}{GRID}"), 100);
    assert!(!tuning.best.passed);
    let shortfalls = &tuning.best.check(Condition::AsWritten).unwrap().shortfalls;
    assert_eq!(shortfalls.len(), 1, "{shortfalls:?}");
    assert!(shortfalls[0].rule.starts_with("latency_p99_ms"));

    let slow = tune(&format!("{TROUBLED}{}", GRID.replace(r#""500ms", "10s", "#, "")), 100);
    let broken: Vec<_> = slow.best.checks.iter().flat_map(|check| &check.shortfalls).collect();
    assert!(
        broken.iter().any(|shortfall| shortfall.found.contains("messages wait 5m")),
        "{broken:?}"
    );
}

#[test]
fn the_answer_does_not_depend_on_the_cores() {
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        serde_json::to_string(&pool.install(|| tune(&format!("{TROUBLED}{GRID}"), 20))).unwrap()
    };
    assert_eq!(on(1), on(5));
}

#[test]
fn a_tune_table_that_cannot_be_meant_is_refused() {
    for (keys, cause) in [
        ("ack_wait = { min = '9s', max = '1s' }", "`min` is above `max`"),
        ("ack_wait = [0]", "cannot be 0"),
        ("ack_wait = 'soon'", "write one value"),
        ("workers = []", "list 1 to 200"),
        ("workers = 0", "write 1 to 1000"),
        ("max_deliver = { min = -1, max = 5 }", "write 1 to"),
        ("retry_delays = [[]]", "at least one delay"),
        ("backoff = { min = ['1s'], max = ['2s'] }", "no range"),
        ("prefetch = 5\nkeep = ['prefetch']", "remove one"),
        ("keep = ['count']", "unknown value"),
    ] {
        let source = Source { text: format!("[tune]\n{keys}"), ..Source::default() };
        let refusal = Plan::parse(source, "".as_ref()).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{keys}: {refusal}");
    }
    let pinned = scenario("[tune]\nbackoff = []\nretry_delays = ['1s', '2s']\nmax_deliver = -1");
    assert_eq!(pinned.tune.retry_delays.unwrap().values([]).len(), 1, "one schedule of two steps");
}

#[test]
fn plain_naks_give_way_to_delays_and_not_to_a_storm() {
    let storm = TROUBLED.replace(r#"retry_delays = ["1s"]"#, r#"on_failure = "nak""#);
    let grid = "[tune]\nworkers = 30\nack_wait = '10s'\nmax_deliver = -1\nprefetch = 1\n\
                keep = ['max_ack_pending']";
    let best = tune(&format!("{storm}{grid}"), 100).best;
    let changed: Vec<_> = best.changes.iter().map(|change| change.key).collect();
    assert!(best.passed);
    assert!(changed.ends_with(&["workers.on_failure", "workers.retry_delays"]), "{changed:?}");
}
