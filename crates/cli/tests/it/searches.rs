//! `predict`, `capacity` and `tune`.

use crate::support::{Launch, Ran, ackwise, wait_until};
use ackwise_experiment::result::{Engine, Results};
use ackwise_sandbox::testing;
use ackwise_snapshot::Saved;
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// A backlog that only shrinks, judged by counts, so that no stall can change a live verdict.
const COUNTED: &str = r#"
    description = "ORDERS > shipping"
    [load]
    backlog = 20
    rate = 0.001
    arrivals = "constant"
    warmup = 0
    duration = "500ms"
    drain = "5m"
    max_lateness = "24h"
    [consumer]
    backoff = ["10m", "20m"]
    max_deliver = 2
    [workers]
    client = "ackwise"
    count = 2
    retry_delays = ["20ms"]
    [failures]
    transient = "40%"
    [expect]
    dead_lettered = "<= 0"
    [tune]
    ack_wait = "5m"
    crash_recovery = "5m"
    max_deliver = [2, 30]
    keep = ["workers", "retry_delays", "max_ack_pending"]
"#;
const STEADY: &str = r#"
    load = { rate = 50, arrivals = "constant" }
    workers = { client = "batch", count = 4 }
    handler.time = "40ms"
"#;

/// Poison that is retried forever, so that only giving it up passes.
const POISONED: &str = r#"
    description = "ORDERS > shipping"
    load = { rate = 20, arrivals = "constant", warmup = 0, duration = "10s", drain = "30s" }
    consumer.max_deliver = -1
    workers = { client = "buffered", count = 4, retry_delays = ["1s"] }
    handler.time = "20ms"
    failures.poison = "10%"
    expect.good_dead_letters = "<= 0"
    [tune]
    max_deliver = [-1, 3]
    keep = ["workers", "ack_wait", "retry_delays", "max_attempts", "max_ack_pending", "prefetch"]
"#;

struct Desk(TempDir);

/// What a command printed, however its lines were wrapped.
fn prose(ran: &Ran) -> String {
    ran.stdout.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl Desk {
    fn with(scenario: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("s.toml"), scenario).unwrap();
        Self(folder)
    }

    #[track_caller]
    fn run(&self, command: &str, flags: &str, code: i32) -> Ran {
        ackwise(&format!("{command} s.toml --out out {flags}")).current_dir(&self.0).exits(code)
    }

    /// Presses Ctrl-C once `sign` is printed.
    #[track_caller]
    fn stop(&self, command: &str, flags: &str, sign: &str) -> Ran {
        let running =
            ackwise(&format!("{command} s.toml --out out {flags}")).current_dir(&self.0).start();
        wait_until(sign, || running.printed().holds(sign));
        running.signal("INT");
        running.exits(3)
    }

    fn saved(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join("out").join(name)).unwrap()
    }
}

#[test]
fn a_prediction_is_marked_and_repeats_byte_for_byte() {
    let desk = Desk::with(STEADY);
    desk.run("predict", "", 0).says("Predicted by the model");
    let files = || ["result.json", "cases.csv", "report.html"].map(|name| desk.saved(name));
    let first = files();
    assert!(first[2].contains("Predicted by the model"));
    assert_eq!(desk.run("predict", "--json", 0).json()["engine"], "model");
    assert_eq!(files(), first);
    desk.run("predict", "--set expect.latency_p99_ms=<10", 1);
}

#[test]
fn the_model_gives_no_figures_for_what_it_does_not_know() {
    let desk = Desk::with(STEADY);
    desk.run("predict", "--set load.rate=max", 3).says("ackwise run");
    let cases =
        desk.run("predict", "--json --set sweep.load.rate=[5,90000]", 3).json()["cases"].take();
    assert_eq!(cases[0]["metrics"]["completed"], 55.0);
    assert_eq!(cases[1]["metrics"], serde_json::json!({}));
    let ran = desk.run("predict", "--set sweep.load.rate=[5,90000,99000] --set expect.lost=<1", 3);
    assert_eq!(ran.stdout.matches("Cases 2, 3").count(), 1, "{}", ran.stdout);
    ran.says("Not predicted");
    desk.run("capacity", "--model --set server.version=2.9.10", 3).says("leave out --model");
}

#[test]
fn capacity_answers_both_questions_on_one_screen() {
    let desk = Desk::with(STEADY);
    let ran = desk.run("capacity", "--model", 0);
    ran.says("Predicted capacity").says("The workers.").says("MaxAckPending of");
    assert!(ran.stdout.lines().count() <= 32, "{}", ran.stdout);
    assert!(desk.saved("report.html").contains("Latency against rate"));
    let answer = desk.run("capacity", "--model --workers-for 3.2x --json", 0).json();
    assert_eq!(answer["question"]["rate"], 160.0);
    assert_eq!(answer["limit"]["workers"], 7);
    assert_eq!(answer["recommendation"]["workers"], 9);
}

#[test]
fn capacity_tells_once_that_the_backlog_grew() {
    let text = prose(&Desk::with(STEADY).run("capacity", "--model --workers-for 3.2x", 0));
    assert!(text.contains("At 160 a second on 6 workers, the backlog grew by"), "{text}");
    assert_eq!(text.matches("grew by").count(), 1, "{text}");
}

#[test]
fn capacity_keeps_a_window_that_keeps_order() {
    let desk = Desk::with(&format!("consumer.max_ack_pending = 1{STEADY}"));
    for (question, code) in [("", 0), ("--workers-for 10", 0), ("--workers-for 100", 1)] {
        let text = prose(&desk.run("capacity", &format!("--model {question}"), code));
        assert!(text.contains("keeps messages in order") && !text.contains("Raise"), "{text}");
        let answer: serde_json::Value = serde_json::from_str(&desk.saved("answer.json")).unwrap();
        let trials = answer["trials"].as_array().unwrap();
        assert!(trials.iter().all(|trial| trial["max_ack_pending"] == 1), "{question}");
    }
    desk.run("capacity", "--model --workers-for 100 --set consumer.max_ack_pending=2", 0)
        .says("Raise MaxAckPending from 2");
}

#[test]
fn capacity_runs_live_by_default() {
    let desk = Desk::with(COUNTED);
    let answer = desk.run("capacity", "--json", 1).json();
    assert_eq!(answer["engine"], "live");
    assert!(answer["limit"].is_null());
    assert_eq!(answer["beyond"]["shortfalls"][0]["rule"], "dead_lettered <= 0");
}

#[test]
fn ctrl_c_keeps_what_a_search_has_measured() {
    let kept = |desk: &Desk| {
        let results = Results::parse(&desk.saved("result.json")).unwrap();
        assert!(results.interrupted && results.engine == Engine::Live);
        results.cases.len()
    };
    // The model does not know this server, so the search starts many doublings from any limit.
    let server = testing::binary();
    let desk = Desk::with(&format!("server.binary = '{}'{COUNTED}", server.path().display()));
    desk.stop("capacity", "--set failures.transient=0", "workers: ").says("was stopped");
    assert!(kept(&desk) >= 1);

    // Today's settings give up at once, and the proposal waits an hour to retry.
    let desk = Desk::with(&COUNTED.replace(r#"["10m", "20m"]"#, r#"["10m"]"#));
    let flags = "--real-time --set consumer.max_deliver=1 --set workers.retry_delays=[1h] \
                 --set load.drain=7d";
    desk.stop("tune", flags, "Run 2/2").says("was stopped").says("predicted");
    assert_eq!(kept(&desk), 1);
}

#[test]
fn searches_refuse_to_guess() {
    for command in ["capacity", "tune"] {
        Desk::with("expect.lost = '<= 0'").run(command, "", 2).says("workers.client");
        let desk = Desk::with(STEADY);
        desk.run(command, "--set sweep.workers.count=[1,2]", 2).says("--case").says("count=2");
        desk.run(command, "--set load.rate=0 --set load.backlog=9", 2).says("starts from a rate");
    }
    let desk = Desk::with(STEADY);
    desk.run("tune", "", 2).says("[expect]");
    desk.run("capacity", "--headroom 20", 2).says("with the sign");
    desk.run("capacity", "--workers-for many", 2).says("such as 3x");
    desk.run("capacity", "--model --case 2 --set sweep.workers.count=[1,2]", 0)
        .says("with 2 workers");
}

#[test]
fn tune_confirms_live_what_the_original_fails() {
    let desk = Desk::with(&COUNTED.replace(r#"["10m", "20m"]"#, r#"["10m"]"#));
    let answer = desk.run("tune", "--json", 0).says("It takes about").json();
    assert_eq!(answer["status"], "confirmed");
    assert!(answer["measured"]["current"]["dead_lettered"].as_f64() > Some(0.0));
    assert_eq!(answer["measured"]["proposed"]["completed"], 20.0);
    let report = desk.saved("report.html");
    for part in ["proposed predicted", "proposed measured", "crash recovery", "kind: Consumer"] {
        assert!(report.contains(part), "{part}");
    }
}

#[test]
fn tune_starts_with_the_service_whenever_the_winner_relies_on_it() {
    const SERVE: &str = "ackwise dlq serve ORDERS shipping";
    let desk = Desk::with(POISONED);
    let text = desk.run("tune", "--no-confirm", 0).stdout;
    let places = ["What to do", SERVE, "--max-deliver=3"].map(|part| text.find(part));
    assert!(places[0].is_some() && places.is_sorted(), "{text}");

    let advice = |sets: &str| {
        let sets: String = sets.split(' ').map(|set| format!(" --set {set}")).collect();
        desk.run("tune", &format!("--no-confirm --json{sets}"), 0).json()["advice"].take()
    };
    let own_budget = "tune.max_deliver=-1 workers.max_attempts=3";
    for (sets, serves, drops) in [
        ("workers.client=batch", true, false),
        ("workers.client=ackwise tune.max_deliver=3", true, false),
        ("consumer.max_deliver=3", true, false),
        (own_budget, true, false),
        ("failures.poison=0 failures.permanent=1%", true, false),
        (&format!("{own_budget} failures.poison=0 stream.retention=workqueue"), true, true),
        ("workers.dead_letters=none expect.lost=<100 tune.lost_workers=0", false, true),
        ("workers.dead_letters=none failures.poison=0 tune.max_deliver=3", false, true),
        (&format!("{own_budget} workers.client=ackwise"), false, false),
        ("failures.poison=0", false, false),
    ] {
        let advice = advice(sets);
        assert_eq!(advice["first"]["command"].as_str(), serves.then_some(SERVE), "{sets}");
        let warning = advice["warning"].as_str();
        assert_eq!(warning.is_some_and(|text| text.contains("would be dropped")), drops, "{sets}");
    }
    let flags = "--no-confirm --set workers.dead_letters=none --set expect.lost=<100 \
                 --set tune.lost_workers=0";
    desk.run("tune", flags, 0).says("Messages would be dropped");
}

#[test]
fn tune_counts_the_drain_in_the_time_that_it_announces() {
    // Today's poison never drains, so that run lasts 10 s and 5 minutes; the proposal's lasts 12 s.
    let flags = "--real-time --set load.drain=5m";
    Desk::with(POISONED)
        .stop("tune", flags, "Run 1/2")
        .says("It takes about 5 minutes")
        .says("Run 1/2, about 5 minutes left");
}

#[test]
fn tune_says_what_keeps_it_from_fewer_workers() {
    let text = prose(&Desk::with(POISONED).run("tune", "--no-confirm --set failures.poison=0", 0));
    assert!(text.contains("2 workers would pass too, but tune.keep holds the count"), "{text}");
}

#[test]
fn tune_prints_no_change_when_nothing_passes() {
    let ran = Desk::with(COUNTED).run("tune", "--set tune.max_deliver=2", 1);
    ran.says("No setting").says("dead_lettered <= 0");
    assert!(!ran.holds("nats consumer edit") && !ran.holds("Confirming"));
}

#[test]
#[ignore = "needs the nats CLI and jq"]
fn the_printed_change_and_its_rollback_work_under_the_real_cli() {
    let (server, desk) = (testing::server(), Desk::with(COUNTED));
    let shell = |line: &str| {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&desk.0).env("XDG_CONFIG_HOME", desk.0.path());
        shell.env_remove("NATS_CONTEXT").env("NATS_URL", server.url()).exits(0).stdout
    };
    let today = r#"{"durable_name": "shipping", "ack_policy": "explicit", "deliver_policy": "all",
        "replay_policy": "instant", "max_deliver": 3, "backoff": [600000000000, 1200000000000]}"#;
    fs::write(desk.0.path().join("today.json"), today).unwrap();
    shell("nats stream add ORDERS --subjects 'orders.>' --defaults");
    shell("nats consumer add ORDERS --config today.json");
    let read = || {
        Saved::parse(&shell("nats consumer info ORDERS shipping --json"))
            .unwrap()
            .settings(None)
            .unwrap()
    };
    let before = read();

    let answer = desk.run("tune", "--no-confirm --json --set consumer.max_deliver=3", 0).json();
    assert_eq!(read(), before);
    let edits = &answer["advice"]["consumer"];
    shell(edits["apply"].as_str().unwrap());
    let after = read();
    assert_eq!(
        (after.ack_wait.as_secs(), after.backoff.len(), after.max_deliver),
        (300, 0, Some(30))
    );
    assert_eq!(
        Saved::parse(edits["nack"].as_str().unwrap()).unwrap().settings(None).unwrap(),
        after
    );
    shell(edits["rollback"].as_str().unwrap());
    assert_eq!(read(), before);
}
