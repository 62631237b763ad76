//! The advisory service, with workers that know nothing of it.

use crate::support::{DLQ, PATIENCE, Rig, awaited, entries, letter, replay_all, until};
use ackwise_dlq::{Options, Reason, ServiceOptions, Via};
use async_nats::HeaderMap;
use serde_json::json;

#[tokio::test]
async fn only_the_poison_message_is_parked_under_every_retention() {
    for retention in ["limits", "workqueue", "interest"] {
        let rig = Rig::with(json!({ "retention": retention })).await;
        rig.consumer("shipping", json!({ "max_deliver": 3 })).await;
        let service = rig.serve().await;
        rig.publish(&["good-1", "poison", "good-2"]).await;
        let mut seen = Vec::new();
        let _pull = rig
            .work(5, |message| {
                seen.push(message.payload.clone());
                if message.payload == "poison" { "-NAK" } else { "+ACK" }
            })
            .await;
        seen.sort();
        assert_eq!(seen, ["good-1", "good-2", "poison", "poison", "poison"]);

        let [entry] = &awaited(service.dead_letters(), 1).await[..] else { panic!("{retention}") };
        let letter = &entry.letter;
        assert_eq!((&letter.payload[..], &*letter.subject), (&b"poison"[..], "orders.new"));
        assert_eq!((letter.attempts, &letter.reason), (3, &Reason::MaxDeliveries));
        assert_eq!((entry.via, letter.origin.sequence), (Via::Advisory, 2));
        assert!(letter.origin.published.is_some());
        let left = if retention == "limits" { 3 } else { 0 };
        until("the original to be cleared", async || rig.count("ORDERS").await == left).await;
        let consumer = rig.api("CONSUMER.INFO.ORDERS.shipping", json!({})).await;
        assert_eq!([&consumer["num_pending"], &consumer["num_ack_pending"]], [0, 0]);
    }
}

#[tokio::test]
async fn a_terminated_message_is_parked_with_its_key_and_cause() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({ "max_deliver": -1 })).await;
    let key_header = Some("Order".parse().unwrap());
    let service = rig.serve_with(ServiceOptions { key_header, ..Default::default() }).await;
    let mut headers = HeaderMap::new();
    headers.insert("Order", "17");
    let sent = rig.js.publish_with_headers("orders.new", headers.clone(), "x".into()).await;
    sent.unwrap().await.unwrap();
    let takes_reasons = rig.is_at_least(11);
    rig.work(1, |_| if takes_reasons { "+TERM no such address" } else { "+TERM" }).await;

    let letter = awaited(service.dead_letters(), 1).await.remove(0).letter;
    assert_eq!((letter.reason, letter.headers), (Reason::Terminated, headers));
    assert_eq!(letter.key.as_deref(), Some("17"));
    assert_eq!(letter.error.as_deref(), takes_reasons.then_some("no such address"));
}

#[tokio::test]
async fn a_payload_that_is_gone_is_recorded_and_a_workers_copy_takes_its_place() {
    let rig = Rig::with(json!({ "retention": "workqueue" })).await;
    rig.consumer("shipping", json!({})).await;
    let service = rig.serve().await;
    service.stop().await;
    rig.publish(&["order-1"]).await;
    rig.work(1, |_| "+TERM").await;
    until("the Term to remove it", async || rig.count("ORDERS").await == 0).await;

    let service = rig.serve().await;
    let dead_letters = service.dead_letters();
    assert!(awaited(dead_letters, 1).await[0].payload_gone);
    service.caught_up(PATIENCE).await.unwrap();
    assert_eq!(service.counts().payload_gone, 1);
    let report = replay_all(dead_letters).await.unwrap();
    assert_eq!((report.done, report.payload_gone), (0, 1));

    dead_letters.park(letter(1)).await.unwrap();
    let [entry] = &entries(dead_letters).await[..] else { panic!("not one entry") };
    assert_eq!((entry.payload_gone, &entry.letter), (false, &letter(1)));
}

#[tokio::test]
async fn a_message_deleted_in_flight_is_recorded() {
    let rig = Rig::with(json!({ "max_msgs": 1 })).await;
    rig.consumer("shipping", json!({ "max_deliver": -1 })).await;
    let service = rig.serve().await;
    rig.publish(&["first"]).await;
    let _pull = rig.work(1, |_| "").await;
    rig.publish(&["second"]).await;
    let entry = awaited(service.dead_letters(), 1).await.remove(0);
    let reason = if rig.is_at_least(11) { Reason::Deleted } else { Reason::Terminated };
    assert_eq!((entry.payload_gone, entry.letter.reason), (true, reason));
}

#[tokio::test]
async fn replicas_catch_up_and_store_one_entry_however_advisories_repeat() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({})).await;
    rig.serve().await.stop().await;
    rig.publish(&["x"; 40]).await;
    rig.open().await.park(letter(7)).await.unwrap();
    for kind in ["MAX_DELIVERIES", "MSG_TERMINATED", "MAX_DELIVERIES"] {
        for sequence in 1..=40 {
            rig.advise(kind, sequence).await;
        }
    }
    let (one, other) = tokio::join!(rig.serve(), rig.serve());
    one.caught_up(PATIENCE).await.unwrap();

    let mut found = entries(one.dead_letters()).await;
    found.sort_by_key(|entry| entry.letter.origin.sequence);
    assert!(found.iter().map(|entry| entry.letter.origin.sequence).eq(1..=40));
    assert_eq!(found[6].via, Via::Worker);
    assert!(one.counts().already_parked + other.counts().already_parked >= 81);
}

#[tokio::test]
async fn advisories_about_an_earlier_stream_or_of_no_meaning_are_ignored() {
    let rig = Rig::new().await;
    rig.serve().await.stop().await;
    rig.advise("MAX_DELIVERIES", 1).await;
    rig.api("STREAM.DELETE.ORDERS", json!({})).await;
    rig.stream("ORDERS", "orders.>", json!({})).await;
    rig.publish(&["innocent"]).await;
    let subject = "$JS.EVENT.ADVISORY.CONSUMER.MSG_TERMINATED.ORDERS.shipping";
    rig.js.publish(subject, "not JSON".into()).await.unwrap().await.unwrap();

    let service = rig.serve().await;
    service.caught_up(PATIENCE).await.unwrap();
    assert!(service.counts().ignored >= 2);
    assert_eq!(rig.count(DLQ).await, 0);
}

#[tokio::test]
async fn a_header_that_is_not_utf8_is_kept_and_costs_no_connection() {
    let rig = Rig::new().await;
    let service = rig.serve().await;
    rig.publish_raw("orders.new", b"NATS/1.0\r\nName: caf\xe9\r\nA: 1\r\nA: 2\r\n\r\n", b"latin");
    rig.advise("MAX_DELIVERIES", 1).await;

    let letter = awaited(service.dead_letters(), 1).await.remove(0).letter;
    assert_eq!(letter.headers.get("Ackwise-Raw-Header").unwrap().as_str(), "TmFtZTogY2Fm6Q==");
    assert!(letter.headers.get_all("A").map(|value| value.as_str()).eq(["1", "2"]));
    assert_eq!(replay_all(service.dead_letters()).await.unwrap().done, 1);
    assert_eq!(rig.stored("ORDERS", 2).await.payload, "latin");
    assert_eq!(rig.client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed), 1);
}

#[tokio::test]
async fn an_original_at_the_size_limit_is_parked_and_replayed_whole() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({})).await;
    let service = rig.serve().await;
    let payload = "0123456789abcdef".repeat(rig.client.max_payload() / 16);
    rig.publish(&[&payload]).await;
    rig.work(1, |_| "+TERM").await;
    assert!(awaited(service.dead_letters(), 1).await[0].letter.payload == payload);

    service.caught_up(PATIENCE).await.unwrap();
    assert_eq!(replay_all(service.dead_letters()).await.unwrap().done, 1);
    assert!(rig.stored("ORDERS", 2).await.payload == payload);
    assert_eq!(rig.count(DLQ).await, 0);
}

#[tokio::test]
async fn while_the_stream_is_full_the_original_stays_and_is_parked_later() {
    let rig = Rig::with(json!({ "retention": "workqueue" })).await;
    rig.consumer("shipping", json!({})).await;
    let streams = Options { max_entries: Some(1), ..Options::default() };
    let service = rig.serve_with(ServiceOptions { streams, ..Default::default() }).await;
    rig.publish(&["one", "two"]).await;
    let _pull = rig.work(2, |_| "-NAK").await;
    until("a refusal", async || service.counts().failures > 0).await;
    until("the first to be cleared", async || rig.count("ORDERS").await == 1).await;
    assert_eq!(rig.count(DLQ).await, 1);

    rig.edit(DLQ, json!({ "max_msgs": 2 })).await;
    assert!(awaited(service.dead_letters(), 2).await.iter().all(|entry| !entry.payload_gone));
    until("the second to be cleared", async || rig.count("ORDERS").await == 0).await;
}

#[tokio::test]
async fn it_rides_out_a_restart_and_parks_nothing_that_was_replayed() {
    let mut rig = Rig::new().await;
    rig.consumer("shipping", json!({ "max_deliver": 2, "ack_wait": 200_000_000 })).await;
    let service = rig.serve().await;
    let dead_letters = service.dead_letters();
    rig.publish(&["before"]).await;
    let pull = rig.work(2, |_| "").await;
    awaited(dead_letters, 1).await;
    service.caught_up(PATIENCE).await.unwrap();
    drop(pull);
    assert_eq!(
        dead_letters.purge(&Default::default(), crate::support::go_on).await.unwrap().done,
        1
    );

    rig.server.restart(0).unwrap();
    rig.info("ORDERS").await;
    rig.publish(&["after"]).await;
    let _pull = rig.work(2, |_| "").await;
    until("the new entry", async || {
        entries(dead_letters).await.iter().any(|entry| entry.letter.payload == "after")
    })
    .await;
    service.caught_up(PATIENCE).await.unwrap();
    assert_eq!(rig.count(DLQ).await, 1);
}

#[tokio::test]
async fn streams_deleted_under_it_are_made_again() {
    let rig = Rig::new().await;
    let service = rig.serve().await;
    rig.publish(&["x"]).await;
    rig.api(&format!("STREAM.DELETE.{DLQ}"), json!({})).await;
    rig.advise("MAX_DELIVERIES", 1).await;
    assert_eq!(awaited(service.dead_letters(), 1).await[0].letter.payload, "x");
}
