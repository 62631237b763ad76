//! Servers that stall, restart and change leaders.

use crate::support::{order, orders, patient, pipeline};
use ackwise_publisher::{Message, Options, PublishError};
use ackwise_sandbox::testing;
use async_nats::jetstream::stream::Config;
use futures_util::FutureExt;
use std::collections::BTreeSet;
use std::time::Duration;

#[tokio::test]
async fn a_full_window_holds_the_sender_back_by_count_or_by_bytes() {
    let mut server = testing::server();
    let (client, _) = orders(&server, Config::default()).await;
    for (max_messages, max_bytes) in [(4, 1 << 20), (100, 4000)] {
        let (pipeline, outcomes) =
            pipeline(&client, Options { max_messages, max_bytes, ..patient() }).await;
        let send = |number| pipeline.send(number, Message::new("orders.new", vec![0; 1000]));
        server.freeze(0).unwrap();
        for number in 0..4 {
            assert_eq!(send(number).await, None);
        }
        let mut fifth = Box::pin(send(4));
        assert!(fifth.as_mut().now_or_never().is_none());
        server.thaw(0).unwrap();
        assert!(fifth.await.is_some());
        pipeline.settled().await;
        assert_eq!(outcomes.len(), 5);
    }
}

#[tokio::test]
async fn resends_to_a_stalled_server_store_nothing_twice() {
    let mut server = testing::server();
    let (client, mut stream) = orders(&server, Config::default()).await;
    let options = Options { resend_after: Duration::from_millis(25), ..patient() };
    let (pipeline, mut outcomes) = pipeline(&client, options).await;
    let sent = || client.statistics().out_messages.load(std::sync::atomic::Ordering::Relaxed);
    let before = sent();
    server.freeze(0).unwrap();
    pipeline.send(1, order(1)).await;
    while sent() < before + 3 {
        assert!(outcomes.is_empty(), "settled while the server was frozen");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    server.thaw(0).unwrap();
    assert_eq!(outcomes.recv().await.unwrap().1.unwrap().sequence, 1);
    assert_eq!(stream.info().await.unwrap().state.messages, 1);
}

#[tokio::test]
async fn a_message_with_no_id_is_sent_once_and_silence_is_not_a_refusal() {
    let mut server = testing::server();
    let (client, _) = orders(&server, Config::default()).await;
    let (resend_after, timeout) = (Duration::from_millis(25), Duration::from_millis(250));
    let options = Options { message_ids: false, resend_after, timeout, ..Options::default() };
    let (hasty, mut outcomes) = pipeline(&client, options).await;
    server.freeze(0).unwrap();
    hasty.send(1, order(1)).await;
    let unconfirmed = Err(PublishError::Unconfirmed { last_refusal: None });
    assert_eq!(outcomes.recv().await.unwrap().1, unconfirmed);

    server.thaw(0).unwrap();
    let (next, mut outcomes) = pipeline(&client, patient()).await;
    next.send(2, order(2)).await;
    assert_eq!(outcomes.recv().await.unwrap().1.unwrap().sequence, 2);
}

#[tokio::test]
async fn messages_lost_in_a_crash_are_sent_again() {
    let mut server = testing::server();
    let (client, mut stream) = orders(&server, Config::default()).await;
    let (pipeline, mut outcomes) = pipeline(&client, patient()).await;
    server.freeze(0).unwrap();
    for number in 1..=100 {
        pipeline.send(number, order(number)).await;
    }
    client.flush().await.unwrap();
    server.kill(0).unwrap();
    server.restart(0).unwrap();
    for _ in 1..=100 {
        outcomes.recv().await.unwrap().1.unwrap();
    }
    assert_eq!(stream.info().await.unwrap().state.messages, 100);
}

#[tokio::test]
async fn a_leader_change_loses_and_repeats_nothing() {
    let server = testing::cluster();
    let (client, _) = orders(&server, Config { num_replicas: 3, ..Config::default() }).await;
    let (pipeline, mut outcomes) =
        pipeline(&client, Options { max_messages: 50, ..patient() }).await;
    for number in 1..=1000 {
        pipeline.send(number, order(number)).await;
        if number == 500 {
            let step_down = "$JS.API.STREAM.LEADER.STEPDOWN.ORDERS";
            client.publish_with_reply(step_down, client.new_inbox(), "".into()).await.unwrap();
        }
    }
    drop(pipeline);
    let mut sequences = BTreeSet::new();
    while let Some((_, outcome)) = outcomes.recv().await {
        sequences.insert(outcome.unwrap().sequence);
    }
    assert!(sequences.into_iter().eq(1..=1000));
}
