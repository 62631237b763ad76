//! What a worker parks, and what is read back.

use crate::support::{DLQ, Rig, entries, letter};
use ackwise_dlq::{DeadLetters, Error, Letter, Options, Origin, Payloads, Reason, Timestamp, Via};
use async_nats::HeaderMap;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::json;

fn published_at(second: i64, letter: Letter) -> Letter {
    let published = Some(Timestamp::from_second(second).unwrap());
    Letter { origin: Origin { published, ..letter.origin.clone() }, ..letter }
}

#[tokio::test]
async fn an_entry_keeps_the_whole_message_and_its_story() {
    let rig = Rig::new().await;
    let mut headers = HeaderMap::new();
    headers.append("Trace", "a");
    headers.append("Trace", "b: 100% ü");
    headers.append("Ackwise-Reason", "the sender's own");
    let parked = Letter {
        headers,
        payload: vec![0, 159, 146, 150, b'\r', b'\n'].into(),
        attempts: 5,
        reason: Reason::Other("fraud".into()),
        error: Some("first line\r\nAckwise-Via: advisory\r\n\x1b[2J ".into()),
        key: Some("order 17".into()),
        ..published_at(1_700_000_000, letter(17))
    };
    let dead_letters = rig.open().await;
    let id = dead_letters.park(parked.clone()).await.unwrap().id;

    let entry = dead_letters.entry(id).await.unwrap().unwrap();
    assert_eq!((&entry.letter, entry.via, &*entry.stream), (&parked, Via::Worker, "ORDERS"));
    assert_eq!(entries(&dead_letters).await, [entry]);
    assert_eq!(rig.stored(DLQ, id).await.payload, parked.payload);
    let brief: Vec<_> = dead_letters.entries(Payloads::Skip).try_collect().await.unwrap();
    assert_eq!((brief[0].size, brief[0].letter.payload.len()), (6, 0));
}

#[tokio::test]
async fn racing_writers_store_one_entry_for_each_message() {
    let rig = Rig::new().await;
    let writers = try_join_all(
        (0..3).map(|_| async { DeadLetters::open(&rig.js, "ORDERS", &Options::default()).await }),
    );
    let writers = writers.await.unwrap();
    let attempts = (1..=20).flat_map(|n| writers.iter().map(move |writer| writer.park(letter(n))));
    let results = try_join_all(attempts).await.unwrap();
    assert_eq!(results.iter().filter(|parked| !parked.already_there).count(), 20);
    assert!(results.chunks(3).all(|same| same.iter().all(|parked| parked.id == same[0].id)));
    assert_eq!(rig.count(DLQ).await, 20);
}

#[tokio::test]
async fn equal_sequences_of_other_streams_and_consumers_do_not_collide() {
    let rig = Rig::new().await;
    rig.stream("RETURNS", "returns.>", json!({})).await;
    let (orders, mut billed) = (rig.open().await, letter(1));
    billed.origin.consumer = "billing".into();
    let returns = DeadLetters::open(&rig.js, "RETURNS", &Options::default()).await.unwrap();
    for (dead_letters, letter) in [(&orders, letter(1)), (&orders, billed), (&returns, letter(1))] {
        assert!(!dead_letters.park(letter).await.unwrap().already_there);
    }
    assert_eq!((entries(&orders).await.len(), entries(&returns).await.len()), (2, 1));
}

#[tokio::test]
async fn a_sequence_that_is_used_again_gets_an_entry_of_its_own() {
    let rig = Rig::new().await;
    let old_handle = rig.open().await;
    old_handle.park(published_at(1, letter(1))).await.unwrap();
    rig.api("STREAM.DELETE.ORDERS", json!({})).await;
    rig.stream("ORDERS", "orders.>", json!({})).await;

    let second = old_handle.park(published_at(2, letter(1))).await.unwrap();
    let again = rig.open().await.park(published_at(2, letter(1))).await.unwrap();
    assert_eq!((second.already_there, again.already_there, again.id), (false, true, second.id));

    // A server that loses unsynced writes reuses sequences within one stream.
    assert!(!old_handle.park(published_at(3, letter(1))).await.unwrap().already_there);
    assert!(old_handle.park(published_at(3, letter(1))).await.unwrap().already_there);
    assert_eq!(rig.count(DLQ).await, 3);
}

#[tokio::test]
async fn control_headers_of_the_original_never_act() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    rig.edit(DLQ, json!({ "allow_rollup_hdrs": true })).await;
    let controls = [
        ("Nats-Msg-Id", "same"),
        ("Nats-Msg-Id", "same"),
        ("Nats-Expected-Stream", "ORDERS"),
        ("Nats-Expected-Last-Sequence", "99"),
        ("Nats-Expected-Last-Subject-Sequence", "99"),
        ("Nats-Expected-Last-Msg-Id", "other"),
        ("Nats-TTL", "1s"),
        ("Nats-Batch-Id", "batch"),
        ("Nats-Schedule", "@every 1s"),
        ("Nats-Incr", "+1"),
        ("Nats-Msg-Size", "999"),
        ("Quoted", "Nats-Rollup: all"),
        ("Nats-Rollup", "all"),
    ];
    let mut parked = Vec::new();
    for ((name, value), sequence) in controls.into_iter().zip(1..) {
        let mut letter = Letter { error: Some(format!("{name}: {value}")), ..letter(sequence) };
        letter.headers.insert(name, value);
        dead_letters.park(letter.clone()).await.unwrap();
        parked.push(letter);
    }
    let read = entries(&dead_letters).await;
    assert!(read.iter().all(|entry| entry.size == entry.letter.payload.len()));
    assert_eq!(read.into_iter().map(|entry| entry.letter).collect::<Vec<_>>(), parked);
}

#[tokio::test]
async fn payloads_and_headers_up_to_the_limits_are_parked_whole() {
    let server = ackwise_sandbox::testing::server_with("max_payload: 131072");
    let rig = Rig::on(server, json!({})).await;
    let dead_letters = rig.open().await;
    let sized = |sequence, size: usize| Letter {
        payload: (0..size).map(|n| (n % 251) as u8).collect::<Vec<_>>().into(),
        ..letter(sequence)
    };
    // These sizes cross the point at which the envelope stops fitting beside the payload.
    let mut parked: Vec<_> = (0..12).map(|n| sized(n + 1, 131_072 - 32 * n as usize)).collect();
    let mut wordy = letter(99);
    wordy.headers.insert("Long", "%".repeat(65_000));
    parked.push(wordy);
    for letter in &parked {
        assert!(!dead_letters.park(letter.clone()).await.unwrap().already_there);
        assert!(dead_letters.park(letter.clone()).await.unwrap().already_there);
    }
    let read: Vec<_> = entries(&dead_letters).await.into_iter().map(|e| e.letter).collect();
    assert!(read == parked, "a large letter changed");
    let status = dead_letters.status().await.unwrap();
    assert!(status.entries == 13 && status.messages > 13, "{status:?}");
    let first = dead_letters.entries(Payloads::Skip).next().await.unwrap().unwrap();
    assert_eq!(first.size, 131_072);
}

#[tokio::test]
async fn a_full_stream_refuses_new_entries_and_keeps_the_old() {
    let by_count = Options { max_entries: Some(3), ..Options::default() };
    let by_bytes = Options { max_entries: Some(50), max_bytes: Some(2000), ..Options::default() };
    for options in [by_count, by_bytes] {
        let rig = Rig::new().await;
        let dead_letters = DeadLetters::open(&rig.js, "ORDERS", &options).await.unwrap();
        let mut stored = 0;
        while dead_letters.park(letter(stored + 1)).await.is_ok() {
            stored += 1;
            assert!(stored <= 50);
        }
        let refused = dead_letters.park(letter(stored + 1)).await;
        assert!(matches!(refused, Err(Error::NotStored { .. })), "{refused:?}");
        assert!(dead_letters.park(letter(1)).await.unwrap().already_there);
        let kept = entries(&dead_letters).await;
        assert!(kept.iter().map(|entry| entry.letter.origin.sequence).eq(1..=stored));
        assert!(dead_letters.status().await.unwrap().fullness() > 0.8);

        rig.edit(DLQ, json!({ "max_msgs": -1, "max_bytes": -1 })).await;
        assert!(!dead_letters.park(letter(stored + 1)).await.unwrap().already_there);
    }
}

#[tokio::test]
async fn a_stream_that_could_drop_entries_is_refused() {
    let rig = Rig::new().await;
    rig.open().await;
    rig.edit(DLQ, json!({ "discard": "old" })).await;
    let opened = DeadLetters::open(&rig.js, "ORDERS", &Options::default()).await;
    assert!(opened.unwrap_err().to_string().contains("could drop dead letters"));
}

#[tokio::test]
async fn parking_fails_once_its_stream_is_deleted() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    rig.api(&format!("STREAM.DELETE.{DLQ}"), json!({})).await;
    assert!(matches!(dead_letters.park(letter(1)).await, Err(Error::NotStored { .. })));
}

#[tokio::test]
async fn names_cannot_address_other_subjects() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    for name in ["", "a.b", "*", ">", "a b", "a\r\nb"] {
        let mut letter = letter(1);
        letter.origin.consumer = name.into();
        assert!(matches!(dead_letters.park(letter).await, Err(Error::InvalidName(_))), "{name:?}");
        assert!(matches!(DeadLetters::find(&rig.js, name).await, Err(Error::InvalidName(_))));
    }
}

#[tokio::test]
async fn reading_gives_every_entry_in_order_across_batches_and_a_restart() {
    let mut rig = Rig::new().await;
    let dead_letters = rig.parked(1..=3200).await;
    let mut read = dead_letters.entries(Payloads::Skip).map(|entry| entry.unwrap().id);
    let mut ids = vec![read.next().await.unwrap()];
    rig.server.restart(0).unwrap();
    ids.extend(read.collect::<Vec<_>>().await);
    assert!(ids.into_iter().eq(1..=3200));
}
