use crate::doctor::add_consumer;
use crate::support::{Launch, ackwise, api, orders, until};
use ackwise_sandbox::testing;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// A new deadline that no busy machine misses, and attempts to spare for the old one.
const QUICK: &str =
    "--ack-wait 1s --hold 1100ms --max-deliver 50 --new-ack-wait 10m --new-max-deliver 3";

fn drill(folder: &TempDir, arguments: &str) -> Command {
    let mut command = ackwise(&format!("drill --out evidence {arguments}"));
    command.current_dir(folder);
    command
}

fn kept(folder: &TempDir, name: &str) -> Value {
    serde_json::from_slice(&fs::read(folder.path().join("evidence").join(name)).unwrap()).unwrap()
}

fn failed_steps(record: &Value) -> Vec<&str> {
    let failed = record["steps"].as_array().unwrap().iter().filter(|step| step["passed"] == false);
    failed.map(|step| step["name"].as_str().unwrap()).collect()
}

/// On a machine that stalls past the deadline, an unguarded worker fails the first step already.
fn stalled_at_once(record: &Value) -> bool {
    record["keys"][0]["effects"].as_u64() > Some(1)
}

#[tokio::test]
async fn a_real_consumer_is_copied_and_nothing_is_left_or_touched() {
    let (server, folder) = (testing::server(), TempDir::new().unwrap());
    let js = orders(&server.url(), json!({"retention": "workqueue"})).await;
    add_consumer(&js, "shipping", json!({"ack_wait": 1_000_000_000, "max_ack_pending": 64})).await;
    let before = api(&js, "CONSUMER.INFO.ORDERS.shipping", json!({})).await;
    let arguments = format!("ORDERS shipping --new-ack-wait 10m --timeout 60s -s {}", server.url());
    drill(&folder, &arguments).exits(0).says("Only the settings were tested");

    let record = kept(&folder, "drill.json");
    assert_eq!(
        (record["steps"].as_array().unwrap().len(), &record["worker_tested"]),
        (6, &json!(false))
    );
    assert!(
        record["keys"][1]["deliveries"].as_u64() >= Some(2) && record["keys"][1]["effects"] == 1
    );
    let config = |name| kept(&folder, name)["consumers"][0]["config"].take();
    assert_eq!(config("before.json")["max_ack_pending"], 64);
    assert_eq!(config("changed.json")["ack_wait"], 600_000_000_000_u64);
    assert_eq!(config("after.json"), config("before.json"));
    assert_eq!(kept(&folder, "advisory.json")["stream_seq"], 4);
    assert!(kept(&folder, "receipts.json").to_string().contains("effect-skipped"));
    let diff = fs::read_to_string(folder.path().join("evidence/settings.diff")).unwrap();
    assert!(diff.contains("nats consumer edit ORDERS shipping --wait=10m"), "{diff}");

    assert_eq!(api(&js, "STREAM.NAMES", json!({})).await["streams"], json!(["ORDERS"]));
    let after = api(&js, "CONSUMER.INFO.ORDERS.shipping", json!({})).await;
    assert_eq!((&after["config"], &after["delivered"]), (&before["config"], &before["delivered"]));
}

#[test]
fn it_fails_without_the_guard_and_with_a_change_that_is_too_small() {
    let cases = [
        (format!("{QUICK} --no-guard"), "no-repeated-effect"),
        ("--hold 1500ms --new-ack-wait 1200ms --max-deliver 50".into(), "change-stops-redelivery"),
    ];
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let runs =
        [0, 1].map(|index| drill(&folders[index], &format!("--json {}", cases[index].0)).start());
    for (run, (_, step)) in runs.into_iter().zip(cases) {
        let record = run.exits(1).json();
        assert!(failed_steps(&record).contains(&step) || stalled_at_once(&record), "{record:#}");
    }
}

#[test]
fn the_users_worker_is_tested_under_the_real_names() {
    let nack = "kind: Consumer\nspec: {streamName: ORDERS, durableName: shipping, ackPolicy: explicit, filterSubject: 'orders.*'}";
    let start = |folder, work: &str, more: &str| {
        let handler = "sh -c 'grep -q id || exit 65; echo $ACKWISE_KEY >> done.log'";
        let worker = format!(
            "'{}' work ORDERS shipping --key-json /id {work} -- {handler}",
            env!("CARGO_BIN_EXE_ackwise")
        );
        let mut command = drill(folder, &format!("--json {QUICK} {more} --from"));
        command.args(["--worker", &worker, "--count-effects", "grep -c $ACKWISE_KEY done.log"]);
        command.input(nack).start()
    };
    let folders = [(); 2].map(|()| TempDir::new().unwrap());
    let (guarded, naive) =
        (start(&folders[0], "--idempotent", "--poison junk"), start(&folders[1], "", ""));
    let record = guarded.exits(0).json();
    assert_eq!(record["worker_tested"], true);
    assert_eq!(fs::read_to_string(folders[0].path().join("done.log")).unwrap().lines().count(), 3);
    let record = naive.exits(1).json();
    if !stalled_at_once(&record) {
        assert_eq!(failed_steps(&record), ["no-repeated-effect"]);
        assert!(record["steps"][4].to_string().contains("give --poison to test yours"));
    }
}

#[test]
fn a_worker_or_a_counter_that_does_not_work_is_no_pass() {
    let worker = format!(
        "'{}' work $ACKWISE_STREAM $ACKWISE_CONSUMER -- true",
        env!("CARGO_BIN_EXE_ackwise")
    );
    for (worker, counter, code, cause) in [
        ("exit 4", "echo 0", 3, "worker.log"),
        ("sleep 100", "echo many", 2, "must print one number"),
        (&worker, "echo 1", 1, "0 side effects"),
    ] {
        let folder = TempDir::new().unwrap();
        drill(&folder, QUICK)
            .args(["--worker", worker, "--count-effects", counter])
            .exits(code)
            .says(cause);
        assert_eq!(kept(&folder, "drill.json")["passed"], false);
    }
}

#[test]
fn a_drill_that_could_prove_nothing_is_refused() {
    let folder = TempDir::new().unwrap();
    for (arguments, cause) in [
        ("--max-deliver 1", "nothing to prove"),
        ("--hold 1s", "longer than the deadline"),
        ("--ack-wait 1h", "limit of 30m"),
        ("--ack-wait 1ms", "least is 50ms"),
        ("--backoff 1s,2s,3s,4s", "4 steps"),
        ("--key-header a:b", "name of a header"),
        ("--worker true", "--count-effects"),
    ] {
        drill(&folder, arguments).exits(2).says(cause);
    }
    assert!(!folder.path().join("evidence").exists());
}

#[tokio::test]
async fn on_a_real_server_nothing_stays_after_ctrl_c_or_a_kill_and_it_keeps_out_of_captured_advisories()
 {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let streams = async || api(&js, "STREAM.NAMES", json!({})).await["total"].take();
    let (folder, arguments) =
        (TempDir::new().unwrap(), format!("--ack-wait 5m --timeout 60s -s {}", server.url()));
    let run = drill(&folder, &arguments).start();
    until("the first step", async || run.printed().holds("normal-delivery")).await;
    assert_eq!(streams().await, 5);
    run.signal("INT");
    run.exits(3).says("interrupted");
    assert_eq!(
        (streams().await, kept(&folder, "drill.json")["passed"].take()),
        (json!(1), json!(false))
    );

    let leftovers = |flags: &str| {
        ackwise(&format!("leftovers --json --timeout 60s -s {} {flags}", server.url()))
            .exits(0)
            .json()
    };
    let folder = TempDir::new().unwrap();
    let run = drill(&folder, &arguments).start();
    until("the first step", async || run.printed().holds("normal-delivery")).await;
    assert_eq!(leftovers("--remove")[0]["state"], "running");
    drop(run);
    until("the server to notice", async || leftovers("")[0]["state"] == "left").await;
    assert_eq!(leftovers("--remove")[0]["streams"].as_array().unwrap().len(), 4);
    assert_eq!(streams().await, 1);

    api(&js, "STREAM.CREATE.AUDIT", json!({"name": "AUDIT", "subjects": ["$JS.EVENT.ADVISORY.>"]}))
        .await;
    drill(&TempDir::new().unwrap(), &arguments).exits(2).says("stream AUDIT would store");
    assert_eq!(streams().await, 2);
}
