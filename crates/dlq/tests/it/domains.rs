//! Two JetStream domains on a leaf-node link, each with its own `ORDERS` and `shipping`.

use crate::support::{DLQ, PATIENCE, Rig, awaited, until};
use ackwise_dlq::{Reason, ServiceOptions};
use ackwise_sandbox::testing;
use serde_json::{Value, json};
use std::time::Duration;

/// The hub stores `hub.>` and the leaf `orders.>`, both in work queues.
async fn linked(hub: &str, leaf: &str) -> (Rig, Rig) {
    let hub = testing::server_with(&format!("{hub}\nleafnodes {{ host: 127.0.0.1, port: -1 }}"));
    let varz: Value = serde_json::from_str(&hub.nodes()[0].monitor("/varz").unwrap()).unwrap();
    let leaf = testing::server_with(&format!(
        "{leaf}\njetstream {{ domain: leaf }}\n\
         leafnodes {{ remotes: [{{ url: \"nats://127.0.0.1:{}\" }}] }}",
        varz["leaf"]["port"]
    ));
    let hub = Rig::on(hub, json!({ "retention": "workqueue", "subjects": ["hub.>"] })).await;
    let leaf = Rig::on(leaf, json!({ "retention": "workqueue" })).await;
    hub.consumer("shipping", json!({})).await;
    leaf.consumer("shipping", json!({})).await;
    (hub, leaf)
}

/// Stores a message across the link, which has then carried all that `from` sent before.
async fn send_across(from: &Rig, subject: &'static str) {
    until("the link", async || from.client.request(subject, "healthy".into()).await.is_ok()).await;
}

#[tokio::test]
async fn an_advisory_from_a_hub_with_no_domain_parks_nothing_in_the_leaf() {
    let (hub, leaf) = linked("", "").await;
    let service = leaf.serve().await;
    send_across(&hub, "orders.new").await;
    hub.js.publish("hub.new", "poison".into()).await.unwrap().await.unwrap();
    let _pull = hub.work(1, |_| "-NAK").await;

    until("the advisory", async || service.counts() != Default::default()).await;
    service.caught_up(PATIENCE).await.unwrap();
    assert_eq!((service.counts().ignored, leaf.count(DLQ).await), (1, 0));
    assert_eq!(leaf.stored("ORDERS", 1).await.payload, "healthy");
}

#[tokio::test]
async fn clearing_an_original_acks_nothing_in_the_other_domain() {
    const V2: &str = "feature_flags { js_ack_fc_v2: true }";
    if testing::binary().version().minor < 14 {
        return;
    }
    let clears = async |reason: Reason| {
        let (hub, leaf) = linked(&format!("{V2}\njetstream {{ domain: hub }}"), V2).await;
        send_across(&leaf, "hub.new").await;
        let mut held = None;
        let holding = hub.work(1, |message| {
            held = message.reply.clone();
            ""
        });
        let _pull = holding.await;

        if reason == Reason::MaxDeliveries {
            leaf.serve().await.stop().await;
        }
        send_across(&hub, "orders.new").await;
        let _pull = leaf.work(1, |_| "-NAK").await;
        until("it to be exhausted", async || {
            leaf.api("CONSUMER.INFO.ORDERS.shipping", json!({})).await["num_ack_pending"] == 0
        })
        .await;
        let sweep_every = (reason == Reason::Stranded).then_some(Duration::from_millis(100));
        let service = leaf.serve_with(ServiceOptions { sweep_every, ..Default::default() }).await;
        assert_eq!(awaited(service.dead_letters(), 1).await[0].letter.reason, reason);
        until("it to be cleared", async || leaf.count("ORDERS").await == 0).await;

        // The hub deals with replies in order, so this one follows any stray ack.
        leaf.client.request(held.unwrap(), "+WPI".into()).await.unwrap();
        let consumer = hub.api("CONSUMER.INFO.ORDERS.shipping", json!({})).await;
        assert_eq!(consumer["ack_floor"]["stream_seq"], 0, "{reason:?}");
        assert_eq!(hub.stored("ORDERS", 1).await.payload, "healthy");
    };
    tokio::join!(clears(Reason::MaxDeliveries), clears(Reason::Stranded));
}
