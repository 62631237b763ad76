//! Replay: what is published, what is refused, and what is kept.

use crate::support::{DLQ, Rig, awaited, entries, go_on, ids, letter, replay_all};
use ackwise_dlq::{ApiError, Error, Filter, Job, Letter, Replay, Report};
use futures_util::FutureExt;
use serde_json::json;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

fn to(subject: &str) -> Replay {
    Replay { to: Some(subject.into()), ..Replay::default() }
}

#[tokio::test]
async fn a_copy_has_the_originals_headers_but_none_that_act() {
    let rig = Rig::with(json!({ "allow_rollup_hdrs": true })).await;
    let mut original = letter(1);
    for (name, value) in [
        ("Trace", "a"),
        ("Trace", "b"),
        ("Nats-Msg-Id", "order-1"),
        ("Nats-Expected-Last-Sequence", "0"),
        ("Nats-Rollup", "all"),
    ] {
        original.headers.append(name, value);
    }
    let sent = rig.js.publish_with_headers("orders.new", original.headers.clone(), "first".into());
    sent.await.unwrap().await.unwrap();
    original.headers.append("Quoted", "Nats-Rollup: all");
    let dead_letters = rig.open().await;
    dead_letters.park(original).await.unwrap();

    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 1);
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (2, 0));
    rig.consumer("shipping", json!({ "deliver_policy": "last" })).await;
    rig.work(1, |copy| {
        let headers = copy.headers.as_ref().unwrap();
        let values = |name: &str| headers.get_all(name).map(|v| v.as_str()).collect::<Vec<_>>();
        assert_eq!((&*copy.subject, &copy.payload[..]), ("orders.new", &b"order-1"[..]));
        assert_eq!(values("Trace"), ["a", "b"]);
        assert_eq!(values("Ackwise-Original-Msg-Id"), ["order-1"]);
        assert_eq!(values("Ackwise-Replays"), ["1"]);
        assert!(values("Nats-Rollup").is_empty());
        "+ACK"
    })
    .await;
}

#[tokio::test]
async fn a_dry_run_counts_and_changes_nothing() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=5).await;
    let job = Job { dry_run: true, limit: Some(4), ..Job::default() };
    assert_eq!(dead_letters.replay(&job, &Replay::default(), go_on).await.unwrap().done, 4);
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (0, 5));
    assert_eq!(rig.api("STREAM.NAMES", json!({})).await["total"], 2);
}

#[tokio::test]
async fn a_stopped_replay_resumes_and_keeps_the_order() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=2500).await;
    let stop = |report: &Report| match report.done {
        0 => ControlFlow::Continue(()),
        _ => ControlFlow::Break(()),
    };
    let first = dead_letters.replay(&Job::default(), &Replay::default(), stop).await.unwrap();
    assert!(first.interrupted && first.done < 2500, "{first:?}");
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (first.done, 2500 - first.done));

    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 2500 - first.done);
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (2500, 0));
    for sequence in [1, first.done, first.done + 1, 2500] {
        assert_eq!(rig.stored("ORDERS", sequence).await.payload, format!("order-{sequence}"));
    }
}

#[tokio::test]
async fn copies_stored_by_a_replay_that_removed_nothing_are_not_stored_again() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=5).await;
    // A sealed stream refuses removals, which leaves things as a crash between the two steps does.
    rig.edit(DLQ, json!({ "sealed": true })).await;
    for _ in 0..2 {
        assert!(matches!(
            replay_all(&dead_letters).await,
            Err(Error::Api(ApiError::Refused { .. }))
        ));
        assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (5, 5));
    }
}

#[tokio::test]
async fn two_replays_at_once_store_each_message_once() {
    let rig = Rig::new().await;
    let (one, other) = (rig.parked(1..=300).await, rig.open().await);
    let (first, second) = tokio::join!(replay_all(&one), replay_all(&other));
    assert_eq!((first.unwrap().failed, second.unwrap().failed), (0, 0));
    assert_eq!((rig.count("ORDERS").await, rig.count(DLQ).await), (300, 0));
}

#[tokio::test]
async fn a_refused_copy_does_not_end_a_limited_replay_early() {
    let rig = Rig::with(json!({ "max_msg_size": 1000 })).await;
    let dead_letters = rig.open().await;
    dead_letters.park(Letter { payload: vec![0; 2000].into(), ..letter(1) }).await.unwrap();
    rig.parked(2..=5).await;
    let job = Job { limit: Some(2), ..Job::default() };
    let report = dead_letters.replay(&job, &Replay::default(), go_on).await.unwrap();
    assert_eq!((report.done, report.failed, ids(&dead_letters).await), (2, 1, vec![1, 4, 5]));
}

#[tokio::test]
async fn an_entry_whose_copy_is_refused_is_kept() {
    let rig = Rig::with(json!({ "max_msgs": 2, "discard": "new" })).await;
    let dead_letters = rig.parked(1..=5).await;
    let report = replay_all(&dead_letters).await.unwrap();
    assert_eq!((report.done, report.failed, ids(&dead_letters).await), (2, 3, vec![3, 4, 5]));

    rig.edit("ORDERS", json!({ "max_msgs": -1 })).await;
    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 3);
    assert_eq!(rig.count("ORDERS").await, 5);
}

#[tokio::test]
async fn an_entry_that_its_stream_would_not_keep_is_kept() {
    let rig = Rig::with(json!({ "retention": "interest" })).await;
    let dead_letters = rig.parked(1..=1).await;
    dead_letters.park(Letter { subject: "moved.new".into(), ..letter(2) }).await.unwrap();
    let report = replay_all(&dead_letters).await.unwrap();
    assert_eq!((report.done, report.failed), (0, 2));

    rig.consumer("shipping", json!({})).await;
    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 1);
    assert_eq!(ids(&dead_letters).await, [2]);
}

#[tokio::test]
async fn other_consumers_are_spared_unless_they_are_wanted() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({})).await;
    rig.consumer("billing", json!({ "filter_subject": "orders.new" })).await;
    let dead_letters = rig.open().await;
    dead_letters.park(Letter { subject: "orders.paid".into(), ..letter(1) }).await.unwrap();
    rig.parked(2..=3).await;

    let refusal = replay_all(&dead_letters).await.unwrap_err();
    assert!(matches!(&refusal, Error::OtherConsumers(names) if names == &["billing"]), "{refusal}");
    assert_eq!(rig.count("ORDERS").await, 0);

    let wanted = Replay { allow_other_consumers: true, ..Replay::default() };
    for (id, how) in [(1, Replay::default()), (2, to("orders.retry")), (3, wanted)] {
        let job =
            Job { filter: Filter { ids: [id].into(), ..Filter::default() }, ..Job::default() };
        assert_eq!(dead_letters.replay(&job, &how, go_on).await.unwrap().done, 1);
    }
    assert_eq!(&*rig.stored("ORDERS", 2).await.subject, "orders.retry");
    assert_eq!(rig.count(DLQ).await, 0);
}

#[tokio::test]
async fn a_subject_that_cannot_take_the_copies_is_refused() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=1).await;
    for subject in ["nowhere", "orders.*", "orders.a b", "ackwise.dlq.ORDERS._.x", ""] {
        let result = dead_letters.replay(&Job::default(), &to(subject), go_on).await;
        assert!(matches!(result, Err(Error::Unsafe(_))), "{subject}: {result:?}");
    }
    assert_eq!(rig.count(DLQ).await, 1);
}

#[tokio::test]
async fn a_loop_ends_and_entries_from_advisories_are_flagged() {
    let rig = Rig::new().await;
    rig.consumer("shipping", json!({})).await;
    let service = rig.serve().await;
    let dead_letters = service.dead_letters();
    rig.publish(&["poison"]).await;
    for round in 0..=3 {
        rig.work(1, |message| {
            let flag = message.headers.as_ref().and_then(|h| h.get("Ackwise-May-Have-Succeeded"));
            assert_eq!(flag.is_some(), round > 0);
            "+TERM"
        })
        .await;
        assert_eq!(awaited(dead_letters, 1).await[0].replays(), round);
        let Report { done, from_advisory, looping, .. } = replay_all(dead_letters).await.unwrap();
        assert_eq!((done, from_advisory, looping), if round < 3 { (1, 1, 0) } else { (0, 0, 1) });
    }
    assert_eq!(entries(dead_letters).await.len(), 1);
}

#[tokio::test]
async fn a_copy_with_little_room_for_headers_still_counts_its_replays() {
    let rig = Rig::with(json!({ "max_msg_size": 1000 })).await;
    let dead_letters = rig.open().await;
    dead_letters.park(Letter { payload: vec![b'x'; 960].into(), ..letter(1) }).await.unwrap();
    assert_eq!(replay_all(&dead_letters).await.unwrap().done, 1);
    let copy = rig.stored("ORDERS", 1).await;
    assert_eq!(copy.headers.get("Ackwise-Replays").unwrap().as_str(), "1");
}

#[tokio::test]
async fn copies_pass_through_a_stream_that_sources_this_one() {
    let rig = Rig::new().await;
    rig.stream("ARCHIVE", "archive", json!({ "sources": [{ "name": "ORDERS" }] })).await;
    replay_all(&rig.parked(1..=2).await).await.unwrap();
    crate::support::until("the archive", async || rig.count("ARCHIVE").await == 2).await;
}

#[tokio::test]
async fn a_rate_limit_is_never_exceeded() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=11).await;
    let job = Job { rate: 20.try_into().ok(), ..Job::default() };
    let started = Instant::now();
    assert_eq!(dead_letters.replay(&job, &Replay::default(), go_on).await.unwrap().done, 11);
    assert!(started.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn what_a_killed_replay_had_done_is_not_done_again_after_the_ids_are_forgotten() {
    let rig = Rig::new().await;
    let dead_letters = rig.parked(1..=5400).await;
    let (job, how) = (Job::default(), Replay::default());
    let killed = dead_letters.replay(&job, &how, |_| std::panic::resume_unwind(Box::new(())));
    assert!(std::panic::AssertUnwindSafe(killed).catch_unwind().await.is_err());
    let done = rig.count("ORDERS").await;
    assert!(done > 0 && rig.count(DLQ).await == 5400);

    rig.api("STREAM.DELETE.ORDERS", json!({})).await;
    rig.stream("ORDERS", "orders.>", json!({})).await;
    let job = Job { limit: Some(1), ..job };
    assert_eq!(dead_letters.replay(&job, &how, go_on).await.unwrap().total, 5400 - done);
    assert_eq!(rig.stored("ORDERS", 1).await.payload, format!("order-{}", done + 1));

    // The checkpoint says nothing about a new stream with the same ids.
    rig.api(&format!("STREAM.DELETE.{DLQ}"), json!({})).await;
    let fresh = rig.parked(1..=done).await;
    assert_eq!(fresh.purge(&job, go_on).await.unwrap().total, done);
}
