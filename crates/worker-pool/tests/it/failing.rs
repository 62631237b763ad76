//! Handlers, processes and servers that fail.

use crate::support::{CONSUMER, Gate, Rig, connect, ms, patient, start, succeeds, text, until};
use ackwise_worker_pool::{ConsumerConfig, Ending, Error, ParkReason, Pool, Verdict};
use std::collections::BTreeSet;
use std::future::pending;
use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

#[tokio::test]
async fn a_panic_fails_one_attempt_and_its_text_reaches_the_dead_letter() {
    let rig = Rig::new().await;
    rig.publish(["bad", "good"]).await;
    let builder = rig.pool().concurrency(1).max_attempts(2).retry_delays([ms(10)]);
    // Outside the future, where a panic is easiest to miss.
    let pool = start(builder, |job| {
        assert!(text(&job) != "bad", "index out of range");
        succeeds(job)
    })
    .await;
    rig.drained().await;
    let (summary, events) = pool.stop().await;
    assert_eq!((summary.completed, summary.retried, summary.parked), (1, 1, 1));
    assert_eq!(events.verdicts().iter().filter(|v| **v == Verdict::Panicked).count(), 2);
    let error = rig.dead_letters().await.remove(0).letter.error;
    assert_eq!(error.unwrap(), "the handler panicked: index out of range");
}

#[tokio::test]
async fn a_wedged_handler_is_cancelled_and_gives_its_message_back() {
    let rig = Rig::new().await;
    rig.publish(["stuck"]).await;
    let alive = Arc::new(());
    let weak = Arc::downgrade(&alive);
    let builder = rig.pool().concurrency(1).handler_timeout(ms(50)).retry_delays([ms(10)]);
    let pool = start(builder.max_attempts(2), move |_| {
        let held = weak.upgrade();
        async move {
            let _held = held;
            pending().await
        }
    })
    .await;
    pool.until(|events| events.settled.len() == 2).await;
    until(async || Arc::strong_count(&alive) == 1).await;
    let (_, events) = pool.stop().await;
    assert_eq!(events.verdicts(), [Verdict::TimedOut; 2]);
    let endings = events.endings();
    assert!(matches!(endings[..], [Ending::Delayed { .. }, Ending::Parked(ParkReason::Exhausted)]));
    let error = rig.dead_letters().await.remove(0).letter.error;
    assert_eq!(error.unwrap(), "the handler did not finish within 50ms");
}

#[tokio::test]
async fn a_dropped_pool_sends_nothing_more_and_its_handlers_stop() {
    let rig = Rig::with(patient()).await;
    rig.publish(0..3).await;
    let alive = Arc::new(());
    let held = alive.clone();
    let pool = start(rig.pool(), move |_| {
        let held = held.clone();
        async move {
            let _held = held;
            pending().await
        }
    })
    .await;
    pool.until(|events| events.started.len() == 3).await;
    let events = pool.kill().await;
    until(async || Arc::strong_count(&alive) == 1).await;
    assert!(events.ended.is_empty() && events.settled.is_empty());

    // Anything handed back would come before this.
    rig.publish(["later"]).await;
    let next = start(rig.pool(), succeeds).await;
    next.until(|events| !events.settled.is_empty()).await;
    assert_eq!(next.stop().await.0.deliveries, 1);
    assert_eq!(rig.info().await.num_ack_pending, 3);
}

#[tokio::test]
async fn the_pool_rides_out_a_crash_and_a_restart_of_the_server() {
    let mut rig = Rig::new().await;
    let pool = start(rig.pool(), succeeds).await;
    for (round, is_crash) in [("after a crash", true), ("after a restart", false)] {
        if is_crash {
            rig.sandbox.kill(0).unwrap();
        }
        rig.sandbox.restart(0).unwrap();
        rig.reachable().await;
        rig.publish([round]).await;
        pool.until(|events| events.settled.iter().any(|(job, _)| text(job) == round)).await;
    }
    rig.drained().await;
    pool.stop().await;
}

#[tokio::test]
async fn a_deleted_consumer_or_stream_is_a_clear_error() {
    for deletes_stream in [false, true] {
        let rig = Rig::new().await;
        let pool = start(rig.pool(), succeeds).await;
        until(async || rig.info().await.num_waiting > 0).await;
        if deletes_stream {
            rig.jetstream.delete_stream("JOBS").await.unwrap();
        } else {
            rig.stream.delete_consumer(CONSUMER).await.unwrap();
        }
        let error = pool.end().await.0.unwrap_err();
        assert_eq!(error.to_string(), "consumer work of stream JOBS has been deleted");
    }
}

#[tokio::test]
async fn a_job_of_a_deleted_stream_does_not_settle_a_message_of_its_successor() {
    let rig = Rig::with(patient()).await;
    rig.publish(["old"]).await;
    let gate = Gate::default();
    let pool = start(rig.pool().concurrency(1).refresh_every(ms(100)), gate.handler()).await;
    pool.until(|events| events.started.len() == 1).await;
    tokio::time::sleep(ms(1100)).await;

    let config = rig.stream.cached_info().config.clone();
    rig.jetstream.delete_stream("JOBS").await.unwrap();
    rig.jetstream.create_stream(config).await.unwrap();
    rig.set_consumer(ConsumerConfig { max_deliver: 99, ..patient() }).await;
    rig.publish(["new"]).await;
    let (client, pull) = (rig.jetstream.client(), "$JS.API.CONSUMER.MSG.NEXT.JOBS.work");
    let _other_worker = client.subscribe("other").await.unwrap();
    client.publish_with_reply(pull, "other", "1".into()).await.unwrap();
    until(async || rig.info().await.num_ack_pending == 1).await;
    // The pool sees either the gap, and stops, or the new consumer. It tells of the edit in both.
    pool.until(|events| !events.edits.is_empty()).await;
    gate.open();
    pool.until(|events| events.settled.len() == 1).await;
    pool.stopper.stop_within(ms(0));
    let _ = pool.end().await;
    // The server answers this in its turn among the acks.
    client.request("$JS.ACK.JOBS.work.1.1.1.1.0", "?".into()).await.unwrap();
    assert_eq!(rig.info().await.num_ack_pending, 1);
}

#[tokio::test]
async fn an_edit_that_makes_the_consumer_unsafe_stops_the_pool() {
    let rig = Rig::with(patient()).await;
    let pool = start(rig.pool().refresh_every(ms(100)), succeeds).await;
    rig.set_consumer(ConsumerConfig { headers_only: true, ..patient() }).await;
    assert!(matches!(pool.end().await.0, Err(Error::Unsafe { .. })));
}

#[tokio::test]
async fn a_closed_connection_ends_the_pool() {
    let rig = Rig::new().await;
    let pool = start(rig.pool(), succeeds).await;
    until(async || rig.info().await.num_waiting > 0).await;
    rig.jetstream.client().drain().await.unwrap();
    assert!(matches!(pool.end().await.0, Err(Error::Closed)));
}

/// Publishes with a header block that async-nats would not write.
fn publish_raw(rig: &Rig, subject: &[u8], headers: &[u8], payload: &str) {
    let block = [b"NATS/1.0\r\n", headers, b"\r\n\r\n"].concat();
    let sizes = format!(" {} {}\r\n", block.len(), block.len() + payload.len());
    let hello = b"CONNECT {\"headers\":true,\"verbose\":false}\r\nHPUB ";
    let request = [hello, subject, sizes.as_bytes(), &block, payload.as_bytes(), b"\r\nPING\r\n"];
    let mut socket = std::net::TcpStream::connect(rig.sandbox.nodes()[0].address()).unwrap();
    socket.write_all(&request.concat()).unwrap();
    assert!(BufReader::new(socket).lines().any(|line| line.unwrap() == "PONG"));
}

#[tokio::test]
async fn messages_that_break_the_connection_are_parked_and_the_rest_get_through() {
    let rig = Rig::with(ConsumerConfig { ack_wait: ms(300), ..Default::default() }).await;
    publish_raw(&rig, b"jobs.new", b"Name: folded\r\n line", "good");
    publish_raw(&rig, b"jobs.new", b"Name: Andr\xe9", "latin-1");
    publish_raw(&rig, b"jobs.new", b"Ackwise-Raw-Header: eA==", "good");
    publish_raw(&rig, b"jobs.new", b"no colon", "no colon");
    publish_raw(&rig, b"jobs.\xff", b"A: b", "subject");
    publish_raw(&rig, b"jobs.new", b"A: b", "good");
    until(async || rig.info().await.num_pending == 6).await;

    let own_connection = connect(rig.sandbox.urls()).await;
    let builder = Pool::builder(&own_connection, "JOBS", CONSUMER).max_attempts(10_000);
    let pool = start(builder, succeeds).await;
    rig.drained().await;
    let (_, events) = pool.stop().await;
    let run: BTreeSet<_> = events.ended.iter().map(|ended| ended.0.stream_sequence()).collect();
    assert_eq!(run, [1, 3, 6].into());
    let mut entries = rig.dead_letters().await;
    entries.sort_by_key(|entry| entry.letter.origin.sequence);
    assert!(entries.iter().all(|entry| entry.letter.reason.as_str() == "undeliverable"));
    let payloads: Vec<_> = entries.iter().map(|entry| &entry.letter.payload).collect();
    assert_eq!(payloads, ["latin-1", "no colon", "subject"]);
}
