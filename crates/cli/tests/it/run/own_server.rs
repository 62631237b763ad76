use super::{Bench, assert_counts};
use crate::support::{Launch, ackwise, api, orders, until};
use ackwise_experiment::metric::Metric::*;
use ackwise_sandbox::testing;
use async_nats::jetstream::Context;
use serde_json::{Value, json};

const QUICK: &str =
    "load = { rate = 0, backlog = 50 }\nconsumer.max_deliver = 1\nfailures.poison = 1
    workers = { client = 'batch', on_failure = 'nak' }\nhandler.time = 0";
const ENDLESS: &str = "load.duration = '1h'";

async fn streams(js: &Context) -> Vec<String> {
    let names = api(js, "STREAM.NAMES", json!({})).await["streams"].take();
    serde_json::from_value::<Option<_>>(names).unwrap().unwrap_or_default()
}

/// The run's stream, once its consumer has delivered this many messages.
async fn run_stream(js: &Context, deliveries: u64) -> String {
    let mut found = None;
    until("the run's deliveries", async || {
        found = streams(js).await.into_iter().find(|name| name.starts_with("ACKWISE_RUN_"));
        let Some(stream) = &found else { return false };
        let info: Value =
            js.request(format!("CONSUMER.INFO.{stream}.workers"), &json!({})).await.unwrap();
        info["delivered"]["consumer_seq"].as_u64() >= Some(deliveries)
    })
    .await;
    found.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn messages_deleted_behind_the_runs_back_are_lost_whether_waiting_or_in_flight() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let bench = Bench::new(
        "load = { rate = 0, backlog = 50, drain = '6s' }
         consumer.max_ack_pending = 10\nhandler.time = '1h'",
    );
    let running = bench.command(&format!("--server {}", server.url())).start();
    let stream = run_stream(&js, 10).await;
    let delete =
        |seq: u64| api(&js, format!("STREAM.MSG.DELETE.{stream}").leak(), json!({ "seq": seq }));
    futures_util::future::join_all([1, 4, 30, 31, 50].map(delete)).await;
    running.exits(1).says("lost");
    assert_counts(&bench.results().cases[0], &[(Lost, 5), (Unfinished, 45), (DeadLettered, 0)]);
    assert_eq!(streams(&js).await, ["ORDERS"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_typed_server_gets_load_and_its_password_stays_out_of_the_result() {
    let server = testing::server_with("authorization { user: ops, password: hunter2 }");
    let url = server.url().replace("://", "://ops:hunter2@");
    let bench = Bench::new(QUICK);
    bench.command("").env("NATS_URL", &url).exits(0);
    assert_eq!(bench.results().environment.server, None);

    let ran = bench.exits(&format!("--server {url} --json"), 0);
    assert_eq!(bench.results().environment.server, Some(server.url()));
    assert_counts(&bench.results().cases[0], &[(DeadLettered, 50)]);
    let page = std::fs::read_to_string(bench.folder.path().join("out/report.html")).unwrap();
    assert!(!ran.holds("hunter2") && !page.contains("hunter2"));
    bench
        .exits(&format!("--server {url} --set stream.name=ORDERS"), 2)
        .says("needs a throwaway server");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_that_would_capture_the_advisories_stops_the_run_until_it_is_allowed() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let audit = json!({ "name": "AUDIT", "subjects": ["$JS.EVENT.ADVISORY.CONSUMER.>"] });
    let before = api(&js, "STREAM.CREATE.AUDIT", audit).await;
    let (bench, typed) = (Bench::new(QUICK), format!("--server {}", server.url()));
    bench.exits(&typed, 2).says("your stream AUDIT");
    assert_eq!(crate::support::count(&js, "AUDIT").await, 0);

    let cases = bench.cases(&format!("{typed} --allow-advisory-capture"), 0);
    assert_counts(&cases[0], &[(DeadLettered, 50)]);
    let after = api(&js, "STREAM.INFO.AUDIT", json!({})).await;
    assert_eq!(
        (&after["config"], &after["state"]["consumer_count"]),
        (&before["config"], &0.into())
    );
    assert_eq!(streams(&js).await, ["AUDIT", "ORDERS"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn ctrl_c_removes_the_runs_bounded_streams_and_leftovers_removes_those_of_a_killed_run() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let lookalike = "ACKWISE_RUN_0000000000000000000000";
    let (bench, typed) = (Bench::new(ENDLESS), format!("--server {}", server.url()));
    let leftovers =
        |flags: &str| ackwise(&format!("leftovers --json {typed} {flags}")).exits(0).json();

    let running = bench.command(&typed).start();
    let stream = run_stream(&js, 1).await;
    let config = api(&js, &format!("STREAM.INFO.{stream}"), json!({})).await["config"].take();
    assert!(config["max_bytes"].as_i64() > Some(0) && config["discard"] == "new");
    assert_eq!(leftovers("--remove")[0]["state"], "running");
    running.signal("INT");
    running.exits(3);
    assert_eq!(streams(&js).await, ["ORDERS"]);

    let running = bench.command(&typed).start();
    run_stream(&js, 1).await;
    drop(running);
    api(&js, &format!("STREAM.CREATE.{lookalike}"), json!({ "name": lookalike })).await;
    until("the server to notice", async || leftovers("")[0]["state"] == "left").await;
    assert_eq!(streams(&js).await.len(), 5);
    assert_eq!(leftovers("--remove")[0]["streams"].as_array().unwrap().len(), 3);
    assert_eq!(streams(&js).await, [lookalike, "ORDERS"]);
}
