//! A backlog of advisories, whose originals are read in bulk.

use crate::support::{PATIENCE, Rig, entries, until};
use ackwise_dlq::{Entry, ServiceOptions};
use serde_json::json;

const MESSAGES: u64 = 1500;

/// Every second message is exhausted while the service is down. Message 1,000 has this header.
async fn parked_backlog(header: &[u8]) -> (Rig, Vec<Entry>) {
    let rig = Rig::new().await;
    rig.serve().await.stop().await;
    for sequence in 1..=MESSAGES {
        if sequence == 1000 {
            rig.publish_raw(
                "orders.new",
                &[b"NATS/1.0\r\n", header, b"\r\n\r\n"].concat(),
                b"1000",
            );
        } else {
            rig.publish(&[&sequence.to_string()]).await;
        }
        if sequence % 2 == 0 {
            rig.advise("MAX_DELIVERIES", sequence).await;
        }
    }
    rig.js.get_stream("ORDERS").await.unwrap().delete_message(1200).await.unwrap();

    let service = rig.serve_with(ServiceOptions { bulk_reads: true, ..Default::default() }).await;
    until("the backlog", async || service.caught_up(PATIENCE).await.is_ok()).await;
    let mut found = entries(service.dead_letters()).await;
    found.sort_by_key(|entry| entry.letter.origin.sequence);
    assert_eq!(found.len() as u64, MESSAGES / 2);
    for (entry, sequence) in found.iter().zip((2..).step_by(2)) {
        assert_eq!(
            (entry.letter.origin.sequence, entry.payload_gone),
            (sequence, sequence == 1200)
        );
        assert!(entry.payload_gone || entry.letter.payload == sequence.to_string());
    }
    (rig, found)
}

#[tokio::test]
async fn each_entry_is_what_a_single_get_would_have_made() {
    let (rig, found) = parked_backlog(b"Nats-Msg-Id: a\r\nTrace: b").await;
    let (letter, original) = (&found[499].letter, rig.stored("ORDERS", 1000).await);
    assert_eq!((&letter.subject, &letter.headers), (&original.subject, &original.headers));
    assert_eq!(
        letter.origin.published.unwrap().as_nanosecond(),
        original.time.unix_timestamp_nanos()
    );
    until("the readers to be removed", async || {
        rig.api("CONSUMER.NAMES.ORDERS", json!({})).await["total"] == 0
    })
    .await;
}

#[tokio::test]
async fn a_header_that_is_not_utf8_only_delays_it() {
    let (_, found) = parked_backlog(b"Name: caf\xe9").await;
    assert!(found[499].letter.headers.get("Ackwise-Raw-Header").is_some());
}
