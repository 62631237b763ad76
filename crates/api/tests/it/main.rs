//! Requests to a real server.

use ackwise_api::{Error, ErrorCode, ask, list, retrying};
use ackwise_sandbox::testing;
use async_nats::jetstream;
use serde_json::json;
use std::collections::BTreeSet;

#[tokio::test]
async fn a_list_has_every_page() {
    // A 2.9 cluster gives the length of the page as the total.
    let is_old = testing::binary().version().minor < 10;
    let server = if is_old { testing::cluster() } else { testing::server() };
    let context = jetstream::new(async_nats::connect(server.url()).await.unwrap());
    let stream = json!({ "name": "JOBS", "storage": "memory" });
    ask(&context, "STREAM.CREATE.JOBS", &stream).await.unwrap();
    // A page has 256.
    for number in 0..260 {
        let config = json!({ "durable_name": format!("c{number}"), "ack_policy": "explicit" });
        let body = json!({ "stream_name": "JOBS", "config": config });
        ask(&context, &format!("CONSUMER.DURABLE.CREATE.JOBS.c{number}"), &body).await.unwrap();
    }
    let listing = list(&context, "CONSUMER.LIST.JOBS", json!({}), "consumers").await.unwrap();
    let names: BTreeSet<_> = listing.items.iter().map(|item| item["name"].as_str()).collect();
    assert_eq!((listing.items.len(), names.len(), listing.missing.len()), (260, 260, 0));
}

#[tokio::test]
async fn silence_is_tried_again_and_a_refusal_is_not() {
    let server = testing::server();
    let client = async_nats::connect(server.url()).await.unwrap();
    let (nowhere, context) = (jetstream::with_domain(client.clone(), "x"), jetstream::new(client));
    let (mut tries, body) = (0, json!({}));
    let asking = retrying(|| {
        tries += 1;
        ask(if tries == 1 { &nowhere } else { &context }, "STREAM.INFO.JOBS", &body)
    });
    let error: Error = asking.await.unwrap_err();
    assert_eq!((tries, error.code()), (2, Some(ErrorCode::STREAM_NOT_FOUND)));
    let words = "the server refused STREAM.INFO.JOBS: stream not found (error 10059)";
    assert_eq!(error.to_string(), words);
}
