//! Each outcome says what the stream did.

use crate::support::{order, orders, patient, pipeline};
use ackwise_publisher::{Message, Options, PublishError, Publisher, Refusal, Stored};
use ackwise_sandbox::testing;
use async_nats::jetstream::stream::{Config, DiscardPolicy};
use futures_util::StreamExt;
use std::time::Duration;

#[tokio::test]
async fn more_than_a_window_is_stored_in_order_even_after_the_pipeline_is_dropped() {
    let server = testing::server();
    let (client, mut stream) = orders(&server, Config::default()).await;
    let (pipeline, mut outcomes) = pipeline(&client, patient()).await;
    for number in 1..=6000 {
        pipeline.send(number, order(number)).await;
    }
    drop(pipeline);
    let mut confirmed = 0;
    while let Some((number, outcome)) = outcomes.recv().await {
        assert_eq!(outcome.unwrap().sequence, number);
        confirmed += 1;
    }
    assert_eq!((confirmed, stream.info().await.unwrap().state.messages), (6000, 6000));
}

#[tokio::test]
async fn only_an_id_of_the_callers_own_makes_a_duplicate() {
    let server = testing::server();
    let (client, _) = orders(&server, Config::default()).await;
    for (message, sequence, duplicate) in [
        (order(1).id("order-1"), 1, false),
        (order(1).id("order-1"), 1, true),
        (order(1), 2, false),
        (order(1), 3, false),
    ] {
        let publisher = Publisher::new(client.clone(), patient()).await.unwrap();
        assert_eq!(publisher.publish(message).await, Ok(Stored { sequence, duplicate }));
    }
}

#[tokio::test]
async fn each_refusal_names_its_cause_and_spares_the_connection() {
    let server = testing::server_with("max_payload: 1024");
    let config = Config { max_messages: 1, discard: DiscardPolicy::New, ..Config::default() };
    let (client, _) = orders(&server, config).await;
    let publisher = Publisher::new(client.clone(), Options { message_ids: false, ..patient() });
    let publisher = publisher.await.unwrap();
    let refusal = async |message| match publisher.publish(message).await {
        Err(PublishError::Refused(refusal)) => refusal,
        other => panic!("{other:?}"),
    };
    assert_eq!(refusal(Message::new("nowhere", "")).await, Refusal::NoStream);
    for subject in ["orders.a b", "orders..new", "orders.*", "orders.>", "", &"a".repeat(5000)] {
        assert_eq!(refusal(Message::new(subject, "")).await, Refusal::InvalidSubject, "{subject}");
    }
    let at_limit = Message::new("orders.new", vec![0; 1024]);
    assert_eq!(refusal(at_limit.clone().id("a")).await, Refusal::TooLarge { limit: 1024 });
    publisher.publish(at_limit).await.unwrap();
    assert!(matches!(refusal(order(2)).await, Refusal::Server { code: 10077, .. }));
    assert_eq!(client.statistics().connects.load(std::sync::atomic::Ordering::Relaxed), 1);
}

#[tokio::test]
async fn a_message_with_no_room_for_a_generated_id_goes_without() {
    let server = testing::server_with("max_payload: 1024");
    let (client, stream) = orders(&server, Config::default()).await;
    let publisher = Publisher::new(client, patient()).await.unwrap();
    for size in 940..=1024 {
        publisher.publish(Message::new("orders.new", vec![0; size])).await.unwrap();
    }
    assert!(stream.get_raw_message(1).await.unwrap().headers.get("Nats-Msg-Id").is_some());
}

#[tokio::test]
async fn the_reply_of_a_plain_subscriber_confirms_nothing() {
    let server = testing::server();
    let (client, _) = orders(&server, Config::default()).await;
    let mut requests = client.subscribe("service").await.unwrap();
    let options = Options { timeout: Duration::from_millis(200), ..Options::default() };
    let publisher = Publisher::new(client.clone(), options).await.unwrap();
    let (outcome, ()) = tokio::join!(publisher.publish(Message::new("service", "")), async {
        client.publish(requests.next().await.unwrap().reply.unwrap(), "{}".into()).await.unwrap();
    });
    assert_eq!(outcome, Err(PublishError::Unconfirmed { last_refusal: None }));
}
