//! Which streams the service reads, and which it makes.

use crate::support::{DLQ, Rig, awaited, replay_all};
use ackwise_dlq::{Error, Options, Plan, Service};
use serde_json::json;

const EXHAUSTED: &str = "$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES";
const OWN: &str = "ACKWISE_ADVISORIES_shipping@ORDERS";

async fn plan(rig: &Rig) -> Result<Plan, Error> {
    Plan::make(&rig.js, "ORDERS", "shipping", &Options::default()).await
}

fn created(service: &ackwise_dlq::Service) -> Vec<&str> {
    let streams = [&service.plan().dead_letters].into_iter().chain(&service.plan().advisories);
    streams.filter(|stream| !stream.exists).map(|new| new.settings.name.as_str()).collect()
}

#[tokio::test]
async fn a_plan_changes_nothing_and_is_what_gets_made() {
    let rig = Rig::with(json!({ "storage": "memory" })).await;
    let before = plan(&rig).await.unwrap();
    assert_eq!(rig.api("STREAM.NAMES", json!({})).await["streams"], json!(["ORDERS"]));

    assert_eq!(created(&rig.serve().await), [DLQ, OWN]);
    let after = plan(&rig).await.unwrap();
    assert!(after.dead_letters.exists && !before.dead_letters.exists);
    assert_eq!(after.dead_letters.settings, before.dead_letters.settings);
    assert_eq!(after.advisories.unwrap().settings, before.advisories.unwrap().settings);
    assert_eq!(rig.info(DLQ).await["config"]["storage"], "memory");
}

#[tokio::test]
async fn it_reads_the_stream_that_holds_one_kind_and_captures_the_other() {
    let rig = Rig::new().await;
    rig.stream("EVENTS", &format!("{EXHAUSTED}.>"), json!({})).await;
    rig.consumer("shipping", json!({})).await;
    rig.publish(&["exhausted", "terminated"]).await;
    let service = rig.serve().await;
    let _pull = rig.work(2, |m| if m.payload == "exhausted" { "-NAK" } else { "+TERM" }).await;

    assert_eq!(awaited(service.dead_letters(), 2).await.len(), 2);
    let terminated = "$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.ORDERS.shipping";
    assert_eq!(rig.info(OWN).await["config"]["subjects"], json!([terminated]));
    assert_eq!(rig.count("EVENTS").await, 1);
}

#[tokio::test]
async fn it_captures_nothing_when_one_stream_holds_all_and_finds_what_came_before() {
    let rig = Rig::new().await;
    rig.stream("EVENTS", "$JS.EVENT.ADVISORY.>", json!({})).await;
    rig.consumer("shipping", json!({})).await;
    rig.publish(&["early"]).await;
    rig.work(1, |_| "+TERM").await;

    let service = rig.serve().await;
    assert_eq!(created(&service), [DLQ]);
    assert_eq!(awaited(service.dead_letters(), 1).await[0].letter.payload, "early");
}

#[tokio::test]
async fn it_never_reads_a_work_queue_of_advisories() {
    let rig = Rig::new().await;
    rig.stream("PAGER", &format!("{EXHAUSTED}.>"), json!({ "retention": "workqueue" })).await;
    let error =
        Service::start(&rig.js, "ORDERS", "shipping", Default::default()).await.unwrap_err();
    assert!(matches!(&error, Error::Unsafe(why) if why.contains("PAGER")), "{error}");
    assert_eq!(rig.api("STREAM.NAMES", json!({})).await["total"], 2);
    assert_eq!(rig.info("PAGER").await["state"]["consumer_count"], 0);
}

#[tokio::test]
async fn replicas_can_start_at_the_same_moment() {
    let rig = Rig::new().await;
    for round in 0..10 {
        let consumer = format!("consumer-{round}");
        let start = async |delay| {
            for _ in 0..delay {
                rig.api("INFO", json!({})).await;
            }
            Service::start(&rig.js, "ORDERS", &consumer, Default::default()).await
        };
        tokio::try_join!(start(0), start(round)).unwrap();
    }
}

#[tokio::test]
async fn the_defaults_fit_a_small_account_that_demands_byte_limits() {
    let server = ackwise_sandbox::testing::server_with(
        "no_auth_user: app\naccounts { APP { users: [{ user: app, password: p }], \
         jetstream { max_file: 300MB, max_bytes_required: true } } }",
    );
    let rig = Rig::on(server, json!({ "max_bytes": 1 << 20 })).await;
    let started = Service::start(&rig.js, "ORDERS", "shipping", Default::default()).await;
    if !rig.is_at_least(11) {
        // Here a byte limit could drop entries, so none is set.
        return assert!(started.unwrap_err().to_string().contains("max bytes"));
    }
    let service = started.unwrap();
    assert_eq!(service.plan().dead_letters.settings.max_bytes, Some(128 << 20));
    assert_eq!(replay_all(&rig.parked(1..=1).await).await.unwrap().done, 1);
}
