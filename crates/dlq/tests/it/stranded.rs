//! Messages left in a work queue whose advisory nobody heard.

use crate::support::{DLQ, Rig, awaited, letter, until};
use ackwise_dlq::{Options, Reason, ServiceOptions, find_stranded};
use futures_util::StreamExt;
use serde_json::json;
use std::time::Duration;

/// Sequences 1 and 3 are exhausted, 2 is another consumer's, 4 is acked and 5 is in flight.
async fn with_two_stranded() -> (Rig, async_nats::Subscriber) {
    let rig = Rig::with(json!({ "retention": "workqueue" })).await;
    rig.consumer("shipping", json!({ "filter_subject": "orders.new" })).await;
    rig.publish(&["poison"]).await;
    rig.js.publish("orders.paid", "other".into()).await.unwrap().await.unwrap();
    rig.publish(&["poison"]).await;
    let mut pull = rig.work(2, |_| "-NAK").await;
    until("both to be exhausted", async || {
        rig.api("CONSUMER.INFO.ORDERS.shipping", json!({})).await["num_ack_pending"] == 0
    })
    .await;
    rig.publish(&["good"]).await;
    rig.client.request(pull.next().await.unwrap().reply.unwrap(), "+ACK".into()).await.unwrap();
    rig.publish(&["slow"]).await;
    assert_eq!(pull.next().await.unwrap().payload, "slow");
    (rig, pull)
}

fn sweeping(max_entries: u64) -> ServiceOptions {
    ServiceOptions {
        streams: Options { max_entries: Some(max_entries), ..Options::default() },
        sweep_every: Some(Duration::from_millis(100)),
        ..ServiceOptions::default()
    }
}

#[tokio::test]
async fn they_are_parked_and_cleared_and_nothing_else_is() {
    let (rig, _pull) = with_two_stranded().await;
    let service = rig.serve_with(sweeping(10)).await;
    let mut found = awaited(service.dead_letters(), 2).await;
    found.sort_by_key(|entry| entry.letter.origin.sequence);
    assert!(found.iter().map(|entry| entry.letter.origin.sequence).eq([1, 3]));
    assert!(found.iter().all(|entry| entry.letter.payload == "poison"));
    assert!(found.iter().all(|entry| entry.letter.reason == Reason::Stranded));

    until("both to be cleared", async || rig.count("ORDERS").await == 2).await;
    assert_eq!(rig.stored("ORDERS", 2).await.payload, "other");
    assert_eq!(rig.stored("ORDERS", 5).await.payload, "slow");
}

#[tokio::test]
async fn they_stay_while_parking_is_refused() {
    let (rig, _pull) = with_two_stranded().await;
    let service = rig.serve_with(sweeping(1)).await;
    service.dead_letters().park(letter(99)).await.unwrap();
    until("a refusal", async || service.counts().failures > 0).await;
    assert_eq!(find_stranded(&rig.js, "ORDERS", "shipping", 10).await.unwrap(), [1, 3]);
    assert_eq!(rig.count(DLQ).await, 1);
}

#[tokio::test]
async fn a_limits_stream_has_none() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({})).await;
    rig.publish(&["good"]).await;
    rig.work(1, |_| "+ACK").await;
    assert!(find_stranded(&rig.js, "ORDERS", "shipping", 10).await.unwrap().is_empty());
}
