use crate::doctor::{add_consumer, poison_wedge};
use crate::support::{Launch, ackwise, orders, until};
use ackwise_experiment::scenario::{
    Client, Payload, Plan, Rate, Retention, Scenario, Size, Source,
};
use ackwise_sandbox::testing;
use serde_json::json;
use std::fs;
use std::path::Path;
use std::time::Duration;
use tempfile::TempDir;

fn scenario(text: &str) -> Scenario {
    let source = Source { text: text.into(), ..Source::default() };
    Plan::parse(source, Path::new("")).unwrap_or_else(|error| panic!("{error}")).base
}

fn line<'a>(text: &'a str, key: &str) -> &'a str {
    text.lines().find(|line| line.starts_with(&format!("{key} ="))).unwrap()
}

#[test]
fn the_published_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/scenario.schema.json");
    let is_current = ackwise("init --schema").exits(0).stdout == fs::read_to_string(path).unwrap();
    assert!(is_current, "run: cargo run -- init --schema > docs/scenario.schema.json");
}

#[test]
fn a_blank_scenario_is_valid_for_every_client_and_guesses_none() {
    let blank = ackwise("init").exits(0);
    assert_eq!(scenario(&blank.says("Which client").stdout).workers.client, None);
    for client in ["ackwise", "buffered", "batch", "external"] {
        let text = ackwise(&format!("init --client {client}")).exits(0).stdout;
        assert_eq!(scenario(&text).workers.client().to_string(), client);
    }
    let folder = TempDir::new().unwrap();
    ackwise("init --out new.toml").current_dir(&folder).exits(0);
    ackwise("init --client batch --out new.toml").current_dir(&folder).exits(2).says("exists");
    assert_eq!(fs::read_to_string(folder.path().join("new.toml")).unwrap(), blank.stdout);
    ackwise("init new.toml").exits(2).says("--from or --out");
}

#[test]
fn two_saved_snapshots_give_rate_and_failures_and_the_rest_is_marked() {
    let info = |second: u32, deliveries: u32, sequence: u32, pending: u32| {
        json!({
            "stream_name": "A\"\n[load]", "name": "mail", "ts": format!("2030-01-01T00:00:{second}Z"),
            "config": { "deliver_policy": "all", "backoff": ["2s", "1m"], "max_deliver": 4, "max_ack_pending": 64 },
            "delivered": { "consumer_seq": deliveries, "stream_seq": sequence },
            "num_pending": pending, "num_ack_pending": 9, "num_waiting": 5,
        })
    };
    let input = json!([info(10, 0, 0, 100), info(20, 1000, 900, 400), { "retention": "interest" }]);
    let init = "init --from --client batch --slots 12 --handler-time 80ms";
    let text = ackwise(init).input(input.to_string()).exits(0).stdout;
    let Scenario { load, failures, consumer, workers, stream, .. } = scenario(&text);
    assert_eq!((load.rate, failures.transient.0), (Rate::PerSecond(120.0), 0.1));
    let settings = consumer.settings();
    assert_eq!(settings.backoff, [2, 60].map(Duration::from_secs));
    assert_eq!((settings.max_deliver, settings.max_ack_pending), (Some(4), Some(64)));
    assert_eq!(
        (workers.count, workers.concurrency, stream.retention),
        (4, Some(3), Retention::Interest)
    );
    for (key, is_guess) in
        [("rate", false), ("transient", false), ("time", false), ("payload", true), ("count", true)]
    {
        assert_eq!(line(&text, key).contains("GUESS"), is_guess, "{text}");
    }
}

#[test]
fn the_repeats_of_a_wedge_are_not_taken_for_its_traffic() {
    let folder = poison_wedge();
    for (from, poison, why) in [(".", 0.1, "poison"), ("before.json after.json", 0.0, "no ack")] {
        let mut init = ackwise(&format!("init --client buffered --from {from}"));
        let text = init.current_dir(&folder).exits(0).stdout;
        let failures = scenario(&text).failures;
        assert_eq!((failures.transient.0, failures.poison.0), (0.01, poison), "{text}");
        assert!(line(&text, "transient").contains(why) && !text.contains("observed"), "{text}");
    }
}

#[test]
fn a_file_that_cannot_make_a_scenario_is_refused_with_the_reason() {
    let two = r#"[{"stream_name": "S", "name": "a", "ack_wait": 5}, {"stream_name": "S", "name": "b", "max_deliver": 7}]"#;
    let picked = ackwise("init S b --from").input(two).exits(0).stdout;
    assert_eq!(scenario(&picked).consumer.max_deliver, Some(7));
    for (input, cause) in [
        (two, "several consumers"),
        (r#"{"num_pending": 5}"#, "does not show"),
        (r#"{"durable_name": "a"}"#, "ack policy is none"),
    ] {
        ackwise("init --from").input(input).exits(2).says(cause);
    }
}

#[tokio::test]
async fn a_live_consumer_is_observed() {
    let server = testing::server();
    let js = orders(&server.url(), json!({"retention": "workqueue"})).await;
    let config = json!({"filter_subject": "orders.new", "max_deliver": 9, "metadata": {"ackwise.max_attempts": "6"}});
    add_consumer(&js, "shipping", config).await;
    let has_metadata = js.client().is_server_compatible(2, 10, 0);
    let init = |name| {
        ackwise(&format!("init ORDERS {name} --interval 400ms --timeout 60s -s {}", server.url()))
    };
    init("gone").exits(3).says("consumer not found");
    let _load = ackwise(&format!(
        "publish orders.new --duration 2m --rate 100 --size 301 -s {}",
        server.url()
    ))
    .start();
    let mut text = String::new();
    until("arrivals to be seen", async || {
        text = init("shipping").exits(0).stdout;
        ["rate", "payload"].iter().all(|key| line(&text, key).contains("observed"))
    })
    .await;
    let Scenario { load, workers, consumer, stream, .. } = scenario(&text);
    assert_eq!(load.payload, Payload::Sized { min: Size(301), max: Size(301) });
    assert_eq!((consumer.max_deliver, stream.retention), (Some(9), Retention::Workqueue));
    assert_eq!(
        workers.client.zip(workers.max_attempts),
        has_metadata.then_some((Client::Ackwise, 6))
    );
}
