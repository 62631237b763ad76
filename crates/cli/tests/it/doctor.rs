use crate::support::{Launch, ackwise, api, orders, until};
use ackwise_sandbox::testing;
use async_nats::jetstream::Context;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;
use tempfile::TempDir;

const SECOND: u64 = 1_000_000_000;

pub(crate) async fn add_consumer(js: &Context, name: &str, mut config: Value) {
    (config["durable_name"], config["ack_policy"]) = (json!(name), json!("explicit"));
    let request = json!({ "stream_name": "ORDERS", "config": config });
    api(js, &format!("CONSUMER.DURABLE.CREATE.ORDERS.{name}"), request).await;
}

async fn publish(js: &Context, count: usize) {
    for _ in 0..count {
        js.publish("orders.new", "order".into()).await.unwrap().await.unwrap();
    }
}

/// The JSON that a command prints, whatever its verdict.
fn answer(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

fn findings(consumer: &Value) -> &[Value] {
    consumer["findings"].as_array().unwrap()
}

fn alarms(consumer: &Value) -> Vec<&str> {
    let alarms = findings(consumer).iter().filter(|finding| finding["severity"] != "note");
    alarms.map(|finding| finding["code"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn an_incident_is_kept_replayed_and_seen_to_end() {
    let (server, folder) = (testing::server(), TempDir::new().unwrap());
    let js = orders(&server.url(), json!({})).await;
    add_consumer(&js, "shipping", json!({"ack_wait": 600 * SECOND})).await;
    publish(&js, 5).await;
    let doctor = |arguments: &str| {
        let mut command = ackwise(&format!("doctor --interval 50ms {arguments}"));
        command.current_dir(&folder).env("NATS_URL", server.url()).env("NATS_TIMEOUT", "60s");
        command
    };
    let live = doctor("ORDERS shipping --sample --out incident --json").exits(1).json();
    assert_eq!(alarms(&live["consumers"][0]), ["nobody-pulling", "unbounded-retries"]);
    assert_eq!(doctor("--from incident --json").exits(1).json(), live);
    doctor("--from incident/before.json incident/after.json").exits(1).says("nobody-pulling");
    doctor("ORDERS --out incident").exits(2).says("is not empty");
    doctor("--since incident").exits(1).says("FAILED         backlog-draining");

    ackwise(&format!("work ORDERS shipping -s {} --until-empty -- true", server.url())).exits(0);
    let recovered = doctor("--since incident --json").exits(0).json();
    assert_eq!(recovered["consumers"][0]["recovery"]["resolved"], json!(["nobody-pulling"]));
    doctor("--since incident").exits(0).says("The business result");

    add_consumer(&js, "billing", json!({"deliver_policy": "new"})).await;
    doctor("ORDERS billing --since incident").exits(2).says("about other consumers");
    assert_eq!(doctor("--json").exits(0).json()["consumers"].as_array().unwrap().len(), 2);
    api(&js, "CONSUMER.DELETE.ORDERS.shipping", json!({})).await;
    doctor("--since incident").exits(3).says("no-data");
}

/// An evidence folder: every tenth message is poison, 64 of them fill the window, and the last ack
/// is far less than a deadline old.
pub(crate) fn poison_wedge() -> TempDir {
    let time = |second: u32| format!("2030-01-01T00:00:{second}Z");
    let info = |second, repeats: u32| {
        json!({ "streams": [], "consumers": [{
            "stream_name": "ORDERS", "name": "shipping", "ts": time(second),
            "config": {
                "deliver_policy": "all", "ack_policy": "explicit", "ack_wait": 30 * SECOND,
                "max_deliver": -1, "max_ack_pending": 64,
            },
            "delivered": { "consumer_seq": 640 + repeats, "stream_seq": 640, "last_active": time(second - 1) },
            "ack_floor": { "consumer_seq": 0, "stream_seq": 0, "last_active": time(13) },
            "num_pending": 360, "num_ack_pending": 64, "num_redelivered": repeats, "num_waiting": 2,
        }]})
    };
    let sample = ackwise_doctor::Sample {
        seconds: 5.0,
        delayed_naks: 64,
        delay_seconds: 640.0,
        repeats: 64,
        repeats_failed: 64,
        earlier_answered: 64,
        highest_attempt: 2,
        failing: vec![1, 11, 21],
        ..Default::default()
    };
    let survey = json!({ "lists_captures": true, "stranded": {}, "sample": sample, "gaps": [] });
    let folder = TempDir::new().unwrap();
    for (name, content) in [
        ("before.json", info(20, 0)),
        ("after.json", info(25, 64)),
        ("survey.json", json!({ "format": 1, "survey": survey })),
    ] {
        std::fs::write(folder.path().join(name), content.to_string()).unwrap();
    }
    folder
}

#[test]
fn a_fresh_wedge_is_stalled_with_a_sample_and_undecided_without() {
    let folder = poison_wedge();
    let doctor = |from: &str, code| {
        ackwise(&format!("doctor --from {from}")).current_dir(&folder).exits(code)
    };
    doctor(".", 1).says("STALLED").says("error: window-full").says("(poison)");
    doctor("before.json after.json", 3)
        .says("UNDECIDED")
        .says("ackwise doctor ORDERS shipping --sample --interval=35s");
}

#[test]
fn saved_output_is_read_from_a_pipe_and_bad_input_is_refused() {
    let info = r#"{"num_pending": 18240, "num_ack_pending": 64, "max_ack_pending": 64}"#;
    // A server that is not there, in case the pipe is not noticed.
    let mut server = testing::server();
    server.kill(0).unwrap();
    let doctor = |arguments: &str| {
        let mut command = ackwise(&format!("doctor {arguments}"));
        command.env("NATS_URL", server.url());
        command
    };
    for arguments in ["", "--from", "--from -"] {
        doctor(arguments).input(info).exits(0).says("window-full");
    }
    doctor("ORDERS shipping --from")
        .input(info)
        .exits(0)
        .says("ackwise doctor ORDERS shipping --sample");
    for (arguments, input, cause) in [
        ("--from", "hello", "standard input: holds no consumer"),
        ("--from nowhere.json", "", "nowhere.json"),
        ("--since nowhere", "", "ackwise doctor --out"),
        ("ORDERS a.>", "", "not a valid"),
        ("ORDERS --sample", "", "<CONSUMER>"),
        ("ORDERS a --sample --interval 3m", "", "at most 2m"),
        ("ORDERS --interval 5", "", "has no unit"),
    ] {
        doctor(arguments).input(input).exits(2).says(cause);
    }
    let refusal = r#"{"error": {"err_code": 10014, "description": "consumer not found"}}"#;
    for (arguments, input) in
        [("--from", refusal), ("--from", r#"{"server_id": "N"}"#), ("ORDERS a", "")]
    {
        let all = doctor(&format!("--json {arguments}")).input(input).exits(3).json();
        assert_eq!(all["consumers"][0]["trend"], "unknown");
        assert_eq!(alarms(&all["consumers"][0]), ["no-data"]);
    }
}

#[tokio::test]
async fn a_sample_that_is_denied_is_not_taken_for_silence() {
    let server = testing::server_with(
        r#"no_auth_user: u
        authorization { users: [{ user: u, password: p, permissions: { subscribe: "_INBOX.>" } }] }"#,
    );
    add_consumer(&orders(&server.url(), json!({})).await, "shipping", json!({})).await;
    let doctor = format!("doctor ORDERS shipping --sample --interval 1m -s {}", server.url());
    ackwise(&doctor).exits(3).says("lacks a permission");
}

#[tokio::test]
async fn healthy_shipped_scenarios_raise_no_warning() {
    for (scenario, healthy_case) in [
        ("rollout-gate", "consumer.ack_wait=10s"),
        ("replicas", "stream.replicas=1"),
        ("retries-fill-window", "consumer.max_ack_pending=300"),
    ] {
        let server = testing::server();
        let (url, folder) = (server.url(), TempDir::new().unwrap());
        let hides_budget = (server.version().major, server.version().minor) < (2, 10);
        let long = "--set load.rate=100 --set load.duration=2m";
        let run = format!("run {scenario} -s {url} --set {healthy_case} {long}");
        let _run = ackwise(&run).current_dir(&folder).start();
        // A machine that stalls the workers makes a real backlog, so one clean look under load counts.
        until("a look with no warning", async || {
            let all = answer(&mut ackwise(&format!("doctor -s {url} --interval 1s --json")));
            let all = all["consumers"].as_array().unwrap();
            all.iter().any(|one| one["flow"]["settled"].as_u64() > Some(50))
                && all
                    .iter()
                    .flat_map(alarms)
                    .all(|code| hides_budget && code == "unbounded-retries")
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs the nats CLI and jq"]
async fn every_command_that_it_prints_runs() {
    let (server, folder) = (testing::server(), TempDir::new().unwrap());
    let js =
        orders(&server.url(), json!({"retention": "workqueue", "max_age": 3600 * SECOND})).await;
    let binary = Path::new(env!("CARGO_BIN_EXE_ackwise")).parent().unwrap().display();
    let path = format!("{binary}:{}", std::env::var("PATH").unwrap());
    let shell = |line: &str| {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(&folder).env_clear().env("PATH", &path);
        command.env("HOME", folder.path()).env("NATS_URL", server.url()).env("NATS_TIMEOUT", "60s");
        command
    };
    for (name, mut config) in [
        ("it's$HOME", json!({"ack_wait": 30_000})),
        ("stepped", json!({"backoff": [SECOND / 2, SECOND], "max_deliver": 5})),
        ("patient", json!({"ack_wait": 3000 * SECOND, "max_deliver": 5})),
        ("paused", json!({"pause_until": "2200-01-01T00:00:00Z"})),
        ("narrow", json!({"max_ack_pending": 1, "ack_wait": 600 * SECOND})),
        ("spent", json!({"max_deliver": 1})),
    ] {
        config["filter_subject"] = json!(format!("orders.{name}"));
        add_consumer(&js, name, config).await;
    }
    shell(
        "nats pub orders.narrow x --count 2 -J && nats pub orders.spent x --count 2 -J && \
         nats consumer next ORDERS narrow --no-ack && nats consumer next ORDERS spent --nak && \
         nats consumer next ORDERS spent --ack",
    )
    .exits(0);
    let look = |arguments: &str| answer(&mut shell(&format!("ackwise doctor {arguments} --json")));
    let looks = [
        look("ORDERS --interval 10ms --slots 8"),
        answer(&mut shell("nats consumer info ORDERS narrow | ackwise doctor --json")),
        answer(&mut shell("nats consumer info ORDERS stepped | ackwise doctor --json")),
        answer(&mut shell(
            "nats consumer info ORDERS narrow --json | jq 'del(.config)' | ackwise doctor --json",
        )),
    ];
    let all =
        looks.iter().flat_map(|look| look["consumers"].as_array().unwrap()).flat_map(findings);
    let settings = "nats consumer ls ORDERS --names | while read -r name; do \
        nats consumer info ORDERS \"$name\" --json | jq -c '.config | del(.pause_until, .metadata)'; done; \
        nats stream info ORDERS --json | jq .config.max_age";
    let before = shell(settings).exits(0).stdout;
    let mut kinds = std::collections::BTreeSet::new();
    for finding in all {
        let rollback = Some(&finding["rollback"]).filter(|it| !it.is_null());
        for line in finding["commands"].as_array().unwrap().iter().chain(rollback) {
            let line = line.as_str().unwrap();
            let kind = line.split(' ').take(3).collect::<Vec<_>>().join(" ");
            // Two of them would run for long.
            match kind.as_str() {
                "ackwise dlq serve" => drop(shell(&format!("{line} --dry-run")).exits(0)),
                "ackwise doctor ORDERS" => {
                    let start = line.split_once("--interval=").unwrap().0;
                    let sampled = answer(&mut shell(&format!("{start}--interval=10ms --json")));
                    assert_eq!(
                        sampled["consumers"][0]["sample"].is_object(),
                        line.contains("--sample")
                    );
                }
                _ => drop(shell(line).exits(0)),
            }
            kinds.insert(kind);
        }
    }
    assert_eq!(shell(settings).exits(0).stdout, before, "the rollbacks undo the changes");
    for kind in ["consumer edit", "consumer info", "consumer resume", "stream edit", "stream get"] {
        assert!(kinds.contains(&format!("nats {kind}")), "{kind} is not in {kinds:?}");
    }
    assert!(kinds.contains("ackwise dlq serve") && kinds.contains("ackwise doctor ORDERS"));
}

#[tokio::test]
async fn the_documented_commands_work() {
    let (server, folder) = (testing::server(), TempDir::new().unwrap());
    add_consumer(&orders(&server.url(), json!({})).await, "shipping", json!({})).await;
    let pages =
        [include_str!("../../../../docs/doctor.md"), include_str!("../../../../docs/runbook.md")];
    for (index, page) in pages.into_iter().enumerate() {
        let place = folder.path().join(index.to_string());
        std::fs::create_dir(&place).unwrap();
        let lines = page.lines().filter_map(|line| line.strip_prefix("ackwise "));
        let lines: Vec<_> =
            lines.filter(|line| line.starts_with("doctor") || line.starts_with("init")).collect();
        assert!(lines.len() >= 3);
        for line in lines {
            let arguments = line.split(['#', '>']).next().unwrap();
            let mut command = ackwise(&format!("{arguments} --interval 10ms --timeout 60s"));
            command.current_dir(&place).env("NATS_URL", server.url()).exits(0);
        }
    }
}
