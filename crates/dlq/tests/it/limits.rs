//! Servers and streams that limit their consumers.

use crate::support::{DLQ, Rig, awaited, go_on, ids, replay_all};
use ackwise_dlq::Job;
use ackwise_sandbox::testing;
use serde_json::json;

async fn limited(limit: &str) -> Rig {
    let server = testing::server_with(&format!("jetstream {{ limits {{ {limit} }} }}"));
    Rig::on(server, json!({})).await
}

async fn parks_a_backlog(rig: Rig) {
    rig.serve().await.stop().await;
    rig.publish(&["x"; 30]).await;
    for sequence in 1..=30 {
        rig.advise("MAX_DELIVERIES", sequence).await;
    }
    assert_eq!(awaited(rig.serve().await.dead_letters(), 30).await.len(), 30);
}

#[tokio::test]
async fn the_service_works_in_a_small_window() {
    parks_a_backlog(limited("max_ack_pending: 7").await).await;
}

#[tokio::test]
async fn the_service_works_with_small_pulls() {
    parks_a_backlog(limited("max_request_batch: 7").await).await;
}

#[tokio::test]
async fn entries_are_listed_replayed_and_purged_with_small_pulls() {
    let rig = limited("max_request_batch: 7").await;
    let dead_letters = rig.parked(1..=30).await;
    assert!(ids(&dead_letters).await.into_iter().eq(1..=30));
    let some = Job { limit: Some(10), ..Job::default() };
    assert_eq!(dead_letters.purge(&some, go_on).await.unwrap().done, 10);
    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 20);
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (20, 0));
}

#[tokio::test]
async fn entries_are_listed_under_the_streams_own_limits() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=30).await;
    let limits = json!({ "max_ack_pending": 7, "inactive_threshold": 50_000_000_000_u64 });
    rig.edit(DLQ, json!({ "consumer_limits": limits })).await;
    assert!(ids(&dead_letters).await.into_iter().eq(1..=30));
}
