//! Finding, checking and creating the consumer.

use crate::support::{CONSUMER, Rig, STREAM, ms, patient, start, succeeds, text};
use ackwise_sandbox::testing;
use ackwise_worker_pool::{Builder, ConsumerConfig, Pool};
use async_nats::jetstream::consumer::{AckPolicy, push};

async fn refusal(builder: Builder) -> String {
    builder.bind().await.err().expect("it was bound").to_string()
}

fn filtered(subject: &str) -> ConsumerConfig {
    ConsumerConfig { filter_subject: subject.into(), ..Default::default() }
}

#[tokio::test]
async fn what_is_missing_or_makes_no_sense_is_named_and_nothing_is_created() {
    let rig = Rig::new().await;
    let named = |stream: &str, consumer: &str| Pool::builder(&rig.jetstream, stream, consumer);
    for (builder, words) in [
        (named("JOSB", CONSUMER).create_if_missing(), "there is no stream JOSB"),
        (named(STREAM, "wrok"), "stream JOBS has no consumer wrok"),
        (named(STREAM, "a.b"), "not a valid stream or consumer name"),
        (named("", CONSUMER), "not a valid stream or consumer name"),
        (rig.pool().concurrency(0), "concurrency"),
        (rig.pool().concurrency(u32::MAX), "concurrency"),
        (rig.pool().max_attempts(0), "attempts"),
        (rig.pool().handler_timeout(ms(0)), "timeout"),
        (rig.pool().retry_delays([]), "retry delay"),
        (
            rig.pool().create_if_missing_with(ConsumerConfig { headers_only: true, ..patient() }),
            "headers only",
        ),
    ] {
        let refusal = refusal(builder).await;
        assert!(refusal.contains(words), "{refusal}");
    }
    assert_eq!(rig.stream.get_info().await.unwrap().state.consumer_count, 0);
}

#[tokio::test]
async fn a_new_consumer_has_no_limit_of_its_own_and_records_the_budget() {
    let rig = Rig::new().await;
    rig.pool().max_attempts(7).bind().await.unwrap();
    let config = rig.info().await.config;
    assert_eq!((config.max_deliver, config.backoff.len()), (-1, 0));
    let has_metadata = rig.jetstream.client().is_server_compatible(2, 10, 0);
    assert_eq!(config.metadata.get("ackwise.max_attempts").is_some_and(|n| n == "7"), has_metadata);

    let budget = async |builder: Builder| builder.bind().await.unwrap().policy().max_attempts;
    assert_eq!(budget(rig.pool()).await, Some(if has_metadata { 7 } else { 12 }));
    assert_eq!(budget(rig.pool().max_attempts(3)).await, Some(3));
}

#[tokio::test]
async fn a_new_consumers_window_gives_way_to_a_limit_unless_it_was_asked_for() {
    let limited = "jetstream { limits { max_ack_pending: 50 } }";
    for (config, concurrency, window) in
        [("", 16, 1000), ("", 500, 2000), (limited, 16, 50), (limited, 500, 50)]
    {
        let rig = Rig::on(testing::server_with(config)).await;
        rig.pool().concurrency(concurrency).bind().await.unwrap();
        assert_eq!(rig.info().await.config.max_ack_pending, window);
    }
    let rig = Rig::on(testing::server_with(limited)).await;
    let wanted = ConsumerConfig { max_ack_pending: 51, ..Default::default() };
    assert!(refusal(rig.pool().create_if_missing_with(wanted)).await.contains("10121"));
}

#[tokio::test]
async fn a_live_consumer_is_adopted_and_never_rewritten() {
    let rig = Rig::with(ConsumerConfig { ack_wait: ms(90_000), ..filtered("jobs.eu") }).await;
    let before = rig.info().await.config;

    let wanted = ConsumerConfig { ack_wait: ms(5000), ..filtered("jobs.eu") };
    let pool = rig.pool().create_if_missing_with(wanted).bind().await.unwrap();
    assert_eq!(pool.consumer().ack_wait, ms(90_000));
    let differences: Vec<_> = pool.differences().iter().map(ToString::to_string).collect();
    assert_eq!(differences, ["ack_wait is 1m 30s on the server, not 5s"]);

    let listed = ConsumerConfig { filter_subjects: vec!["jobs.eu".into()], ..Default::default() };
    assert_eq!(rig.pool().create_if_missing_with(listed).bind().await.unwrap().differences(), []);
    assert_eq!(rig.pool().bind().await.unwrap().differences(), []);

    let refusal = refusal(rig.pool().create_if_missing_with(filtered("jobs.us"))).await;
    assert!(refusal.ends_with(r#"filter is "jobs.eu" on the server, not "jobs.us""#), "{refusal}");
    assert_eq!(rig.info().await.config, before);
}

#[tokio::test]
async fn consumers_that_could_lose_messages_are_refused_unless_allowed() {
    let rig = Rig::new().await;
    for (config, words) in [
        (ConsumerConfig { ack_policy: AckPolicy::All, ..patient() }, "ack policy is all"),
        (ConsumerConfig { headers_only: true, ..patient() }, "headers only"),
        (ConsumerConfig { ack_wait: ms(1), ..patient() }, "under 10ms"),
        (ConsumerConfig { backoff: vec![ms(0), ms(500)], max_deliver: 3, ..patient() }, "10ms"),
    ] {
        rig.set_consumer(config).await;
        let refusal = refusal(rig.pool()).await;
        assert!(refusal.contains(words), "{refusal}");
        rig.pool().allow_unsafe_consumer().bind().await.unwrap();
        rig.stream.delete_consumer(CONSUMER).await.unwrap();
    }
    let push = push::Config {
        durable_name: Some(CONSUMER.into()),
        deliver_subject: "pushed".into(),
        ..Default::default()
    };
    rig.stream.create_consumer(push).await.unwrap();
    assert!(refusal(rig.pool().allow_unsafe_consumer()).await.contains("push consumer"));
}

#[tokio::test]
async fn a_filtered_consumer_works_through_a_domain() {
    let mut rig = Rig::on(testing::server_with("jetstream { domain: hub }")).await;
    rig.publish(["elsewhere"]).await;
    rig.jetstream.publish("jobs.eu", "ours".into()).await.unwrap().await.unwrap();
    rig.jetstream = async_nats::jetstream::with_domain(rig.jetstream.client(), "hub");
    let pool = start(rig.pool().create_if_missing_with(filtered("jobs.eu")), succeeds).await;
    rig.drained().await;
    assert_eq!(pool.stop().await.1.arrived.iter().map(text).collect::<Vec<_>>(), ["ours"]);
}
