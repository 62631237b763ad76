use crate::support::{plan, scenario, seeded, try_plan};
use ackwise_delivery::Prefetch;
use ackwise_experiment::scenario::{Payload, Scenario, Size, Time};
use ackwise_experiment::sizing::{unsustainable, window_needed};
use proptest::prelude::*;
use std::path::Path;
use std::time::Duration;

fn refusal(text: &str, set: &[&str]) -> String {
    try_plan(text, set, Path::new("")).expect_err(text)
}

#[test]
fn a_mistake_is_named_with_its_line_and_its_fix() {
    let hundred = format!("{:?}", (1..=100).collect::<Vec<_>>());
    let million =
        format!("[sweep]\nseed = {hundred}\nrepeats = {hundred}\nworkers.count = {hundred}");
    for (text, line, fix) in [
        ("[consumer]\nack_wiat = '1s'", 2, "did you mean `ack_wait`?"),
        ("[workers]\nack_wait = '1s'", 2, "it belongs under [consumer]"),
        ("[load]\n\nrate = 5\nduration = 30", 4, r#"write "30s" for seconds"#),
        ("[failures]\ntransient = 5", 2, r#"write "5%" or 0.05"#),
        (
            "[consumer]\nmax_deliver = 1\nbackoff = ['1s', '2s']",
            3,
            "drop steps or raise max_deliver",
        ),
        (&million, 1, "1000000 cases, and the limit is 1000"),
        ("[sweep]\n'consumer.ack_wait' = ['1s', 7]", 2, "has no unit"),
        (
            "[[variant]]\nname = 'a'\n[[variant]]\nname = 'b'\n'load.rat' = 1",
            5,
            "did you mean `rate`?",
        ),
        ("[expect]\nlatency_p99 = '< 5'", 2, "did you mean `latency_p99_ms`?"),
        ("[expect]\nredelivery_overhead = '< 10'", 2, r#"write "< 10%""#),
        ("[load]\nrate = nan", 2, "finite"),
        ("[load]\nrate = 1e9", 2, "messages a second"),
        ("[load]\npayload = '1GB'", 2, "the limit is 4.0 MiB"),
        ("[load]\nbacklog = 4000000000", 2, "the limit is 50000000"),
        ("[workers]\ncount = 5000", 2, "the limit is 1000"),
        ("[[incident]]\nkind = 'outage'\nat = '1h'\nlasts = '1s'", 3, "after the load ends"),
        ("[[incident]]\nkind = 'leader-loss'\nat = '1s'\nlasts = '1s'", 2, "stream.replicas = 3"),
        ("[load]\nduration = 5s", 2, ""),
    ] {
        let message = refusal(text, &[]);
        assert!(message.contains(&format!("test.toml:{line}:")), "{message}");
        assert!(message.contains(fix), "{message}");
    }
    assert!(refusal("", &["consumer.ack_wait=30"]).starts_with("--set consumer.ack_wait=30: "));
}

#[test]
fn a_version_that_refuses_a_setting_names_the_one_that_takes_it() {
    let message = refusal("server.version = '2.9.10'\nconsumer.backoff = ['1s']", &[]);
    assert!(message.contains("needs nats-server 2.10.14 or later"), "{message}");
}

#[test]
fn sweeps_multiply_and_set_wins_over_them() {
    let text = "[sweep]\n'consumer.ack_wait' = ['1s', '5s']\nconsumer.max_ack_pending = [64, 1000]
        [[variant]]\nname = 'today'\nbaseline = true\n'workers.count' = 9";
    let names = |set| plan(text, set).cases.into_iter().map(|case| case.name).collect::<Vec<_>>();
    assert_eq!(
        names(&[]),
        [
            "today",
            "ack_wait=1s max_ack_pending=64",
            "ack_wait=1s max_ack_pending=1000",
            "ack_wait=5s max_ack_pending=64",
            "ack_wait=5s max_ack_pending=1000"
        ]
    );
    let set = plan(text, &["consumer.ack_wait=1m30s", "consumer.backoff=[90s,2m]"]);
    assert_eq!(set.cases.len(), 3);
    assert!(set.cases[0].baseline && set.cases[0].scenario.workers.count == 9);
    for case in set.cases {
        let settings = case.scenario.consumer.settings();
        assert_eq!((settings.ack_wait.as_secs(), settings.deadline(2).as_secs()), (90, 120));
    }
}

#[test]
fn set_never_leaves_a_case_named_for_a_value_that_it_does_not_have() {
    let tails = "handler.time = { p50 = '1s', p99 = '2s' }\nsweep.handler.time.p99 = ['3s', '4s']";
    for (set, cases) in
        [("handler.time=5ms", 1), ("handler.time.mean=5ms", 1), ("handler.time.p50=5ms", 2)]
    {
        assert_eq!(plan(tails, &[set]).cases.len(), cases, "{set}");
    }

    let folder = tempfile::tempdir().unwrap();
    let saved = folder.path().join("saved.json");
    let config = r#"{"durable_name": "a", "ack_policy": "explicit", "ack_wait": 7000000000, "max_deliver": 9}"#;
    std::fs::write(&saved, config).unwrap();
    let text = "consumer.max_deliver = 2\nsweep.consumer.ack_wait = ['1s', '5s']";
    let cases = plan(text, &[&format!("consumer.from={}", saved.display())]).cases;
    let settings = cases.iter().map(|case| case.scenario.consumer.settings());
    let settings: Vec<_> = settings.map(|s| (s.ack_wait.as_secs(), s.max_deliver)).collect();
    assert_eq!(settings, [(1, Some(9)), (5, Some(9))]);
}

#[test]
fn set_needs_no_quotes_at_any_depth() {
    for (key, bare, quoted) in [
        ("sweep.workers.retry_delays", "[[1s],[2m]]", "[['1s'],['2m']]"),
        ("sweep.consumer.backoff", "[ [], [1s, '5s'], ]", "[[],['1s','5s']]"),
        ("sweep.handler.time", "[5ms,{p50=1s,p99=2s}]", "['5ms',{p50='1s',p99='2s'}]"),
        ("workers", "{count=2,retry_delays=[1s,2m]}", "{count=2,retry_delays=['1s','2m']}"),
        ("sweep.description", "[it's,'a, [b']", r#"["it's","a, [b"]"#),
        ("description", "[a] and [b]", "'[a] and [b]'"),
    ] {
        let cases = |value| plan("", &[&format!("{key}={value}")]).cases;
        assert_eq!(cases(bare), cases(quoted), "{bare}");
    }
    let deep = format!("consumer.backoff={}1s{}", "[".repeat(5_000), "]".repeat(5_000));
    assert!(refusal("", &[&deep]).starts_with("--set consumer.backoff"));
}

#[test]
fn a_long_value_is_not_echoed_whole() {
    for long in ["é".repeat(20_000), "a b ".repeat(10_000)] {
        for (message, fix) in [
            (refusal("", &[&format!("failures.poison={long}")]), "up to 100%"),
            (refusal("", &[&format!("{long}=1")]), "unknown key"),
            (refusal("", &[&long]), "write it as"),
            (refusal(&format!("failures.poison = '{long}'"), &[]), "up to 100%"),
        ] {
            assert!(message.len() < 1_500 && message.contains(fix), "{message}");
        }
    }
}

#[test]
fn a_file_reads_the_same_in_any_letter_case_and_with_any_line_ends() {
    let folder = tempfile::tempdir().unwrap();
    let read = |text: &str| {
        std::fs::write(folder.path().join("s.toml"), text).unwrap();
        let plan = ackwise_experiment::scenario::Plan::read(&folder.path().join("s.toml"), &[]);
        plan.map(|plan| plan.base).map_err(|error| error.to_string())
    };
    let clean = read("description = 'Mine'\n[workers]\nclient = 'batch'\n").unwrap();
    assert_eq!(read("\u{feff}Description = 'Mine'\r[WORKERS]\r\nClient = 'Batch '"), Ok(clean));
    assert!(read("[Load]\nRate = -1").unwrap_err().contains("s.toml:2:"));
    assert!(read("seed = 1\nSeed = 2").unwrap_err().contains("set twice"));
    assert!(read("\r\n").unwrap_err().contains("is empty"));
}

#[test]
fn a_part_of_a_value_changes_that_part_or_else_the_form() {
    let time = |set| {
        let plan = plan("handler.time = { p50 = '1s', p99 = '2s' }", &[set]);
        serde_json::json!(plan.base.handler.time).to_string()
    };
    assert_eq!(time("handler.time.p99=3s"), r#"{"p50":"1s","p99":"3s"}"#);
    assert_eq!(time("handler.time.mean=3s"), r#"{"mean":"3s"}"#);
}

#[test]
fn units_read_as_the_nats_cli_reads_them() {
    let read = scenario("load.payload = '2KB'\nload.drain = '1.5h'\nfailures.poison = '0.1%'");
    assert_eq!(read.load.payload, Payload::Sized { min: Size(2048), max: Size(2048) });
    assert_eq!(read.load.drain, Time(Duration::from_secs(5400)));
    assert_eq!(read.failures.poison.0, 0.001);
}

#[test]
fn clients_are_presets_whose_parts_can_be_set() {
    let policy = |workers: &str| {
        scenario(&format!("consumer.max_deliver = 4\n[workers]\n{workers}")).policy()
    };
    let shape = |workers| {
        let policy = policy(workers);
        (policy.prefetch, policy.concurrency, policy.heartbeats, policy.parks, policy.max_attempts)
    };
    assert_eq!(shape(""), (Prefetch::Adaptive, 16, true, true, Some(4)));
    assert_eq!(shape("client = 'buffered'"), (Prefetch::Buffer(500), 1, false, false, None));
    assert_eq!(shape("client = 'batch'"), (Prefetch::Batch(10), 1, false, false, None));
    let changed = "client = 'batch'\nprefetch = 3\nheartbeats = true\ndead_letters = 'worker'";
    assert_eq!(shape(changed), (Prefetch::Batch(3), 1, true, true, Some(4)));
}

#[test]
fn a_resolved_scenario_means_the_same_after_a_round_trip() {
    for client in ["ackwise", "buffered", "batch", "external"] {
        let given = scenario(&format!("workers.client = '{client}'\nconsumer.max_deliver = 3"));
        let stored: Scenario = serde_json::from_value(serde_json::json!(given.resolved())).unwrap();
        assert_eq!(stored.validate(), Ok(()));
        assert_eq!(stored.policy(), given.policy());
        assert_eq!(stored.consumer.settings(), given.consumer.settings());
    }
}

#[test]
fn an_infinite_rate_is_refused_even_where_every_case_replaces_it() {
    let refused = try_plan("load.rate = 'inf'\nsweep.load.rate = [5]", &[], Path::new(""));
    assert!(refused.unwrap_err().contains("is not a rate"));
}

#[test]
fn the_window_needed_follows_littles_law() {
    let retries = "load.rate = 600\nhandler.time = '5ms'\nfailures.transient = 0.2\nworkers.retry_delays = ['1s']";
    assert!((window_needed(&scenario(retries)).unwrap() - 600.0 * 0.256_25).abs() < 0.01);

    // 0.1% poison at 1,200 a second, each held for half an hour.
    let jam = scenario(
        "load.rate = 1200\nhandler.time = 0\nfailures.poison = '0.1%'
         workers.retry_delays = ['10m']\nworkers.max_attempts = 4",
    );
    assert!((window_needed(&jam).unwrap() - 2160.0).abs() < 0.01);
    assert!(unsustainable(&jam).unwrap().contains("has 1000"));
    assert!(
        unsustainable(&scenario("workers.client = 'batch'\nfailures.poison = 0.01"))
            .unwrap()
            .contains("forever")
    );
    assert_eq!(unsustainable(&scenario("")), None);
}

#[test]
fn messages_that_pass_a_timeout_count_as_retries_in_the_window() {
    let needed = |keys: &str| {
        let shared = "load.rate = 1000\nworkers = { client = 'buffered', retry_delays = ['10s'] }";
        window_needed(&scenario(&format!("{shared}\n{keys}"))).unwrap()
    };
    let tail = "handler.time = { p50 = '20ms', p99 = '400ms' }";
    assert!((needed(tail) - 45.8).abs() < 0.1, "the mean handler time");
    assert!(needed(&format!("{tail}\ndownstream.timeout = '1s'")).is_infinite());
    // One in a hundred takes three times 0.4 s and 10 s, and the rest 39.0 ms on average.
    let bounded =
        needed(&format!("{tail}\ndownstream.timeout = '400ms'\nconsumer.max_deliver = 3"));
    assert!((bounded - (312.0 + 39.0)).abs() < 0.5, "{bounded}");
    // Each attempt fails at 1/e, and a message takes 100 ms in all.
    let redrawn = needed(
        "handler = { time = { mean = '100ms' }, varies_by = 'attempt' }\ndownstream.timeout = '100ms'",
    );
    assert!((redrawn - (100.0 + 10_000.0 / (std::f64::consts::E - 1.0))).abs() < 0.5, "{redrawn}");
}

const KEYS: &[&str] = &[
    "seed",
    "repeats",
    "load",
    "load.rate",
    "load.warmup",
    "load.duration",
    "load.drain",
    "load.backlog",
    "load.messages",
    "load.payload",
    "load.stage",
    "load.stage.0.rate",
    "stream.replicas",
    "stream.max_age",
    "stream.max_bytes",
    "stream.name",
    "consumer.ack_wait",
    "consumer.backoff",
    "consumer.max_deliver",
    "consumer.max_ack_pending",
    "workers.count",
    "workers.concurrency",
    "workers.prefetch",
    "workers.retry_delays",
    "workers.max_attempts",
    "workers.jitter",
    "handler.time",
    "handler.time.p99",
    "failures.poison",
    "failures.hang",
    "failures.lost_ack",
    "downstream.capacity",
    "incident",
    "expect.goodput",
    "sweep",
    "sweep.seed",
    "variant",
    "",
    ".",
    "é",
];
const VALUES: &[&str] = &[
    "0",
    "1",
    "-1",
    "7",
    "4294967295",
    "9223372036854775807",
    "1e308",
    "0.5",
    "inf",
    "true",
    "''",
    "'max'",
    "'1ns'",
    "'7d'",
    "'9999y'",
    "'100%'",
    "'1KiB'",
    "'99999999999PB'",
    "'< 1'",
    "[]",
    "[0]",
    "['1s', '7d']",
    "{}",
    "{ p50 = '1ns', p99 = '7d' }",
    "{ mean = 0 }",
    "{ min = 0, max = 9 }",
    "[{ lasts = '7d', rate = 0, to = 1 }]",
    "[{ kind = 'kill-workers', at = 0 }]",
    "[{ name = 'é', seed = [] }]",
    "1979-05-27",
    "'é'",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn any_keys_and_values_give_a_usable_plan_or_a_message(
        lines in prop::collection::vec((prop::sample::select(KEYS), prop::sample::select(VALUES), any::<bool>()), 0..4)
    ) {
        let written = |on_line: bool| lines.iter().filter(move |line| line.2 == on_line).map(|(key, value, _)| format!("{key}={value}"));
        let set: Vec<String> = written(true).collect();
        let set: Vec<&str> = set.iter().map(String::as_str).collect();
        match try_plan(&written(false).collect::<Vec<_>>().join("\n"), &set, Path::new("")) {
            Ok(plan) => for case in plan.cases {
                prop_assert!(window_needed(&case.scenario).is_none_or(|needed| needed >= 0.0));
                prop_assert_eq!(case.scenario.resolved().validate(), Ok(()));
            },
            Err(message) => prop_assert!(message.contains("test.toml") || message.starts_with("--set"), "{}", message),
        }
    }
}
