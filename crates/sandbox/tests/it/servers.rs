use ackwise_sandbox::{Error, Sandbox, testing};
use async_nats::jetstream::{self, Context, stream};
use std::time::Duration;

async fn connect(url: String) -> Context {
    let mut context = jetstream::new(async_nats::connect(url).await.unwrap());
    context.set_timeout(Duration::from_secs(30));
    context
}

async fn store_one(context: &Context, num_replicas: usize) -> stream::Stream {
    let config = stream::Config { name: "JOBS".into(), num_replicas, ..Default::default() };
    let stream = context.create_stream(config).await.unwrap();
    context.publish("JOBS", "job".into()).await.unwrap().await.unwrap();
    stream
}

#[tokio::test]
async fn a_restart_keeps_the_port_and_the_data() {
    let mut sandbox = testing::server();
    let url = sandbox.url();
    store_one(&connect(url.clone()).await, 1).await;
    for end in [Sandbox::stop, Sandbox::kill] {
        end(&mut sandbox, 0).unwrap();
        assert!(sandbox.pids().is_empty());
        assert!(async_nats::connect(&url).await.is_err());
        sandbox.restart(0).unwrap();
        let stream = connect(url.clone()).await.get_stream("JOBS").await.unwrap();
        assert_eq!(stream.cached_info().state.messages, 1);
    }
    assert_eq!(sandbox.nodes()[0].log().matches("Server Exiting").count(), 1);
    assert!(matches!(sandbox.kill(1), Err(Error::NoSuchNode(1))));
}

#[tokio::test]
async fn a_frozen_server_answers_only_after_the_thaw() {
    let mut sandbox = testing::server();
    let context = connect(sandbox.url()).await;
    sandbox.freeze(0).unwrap();
    let mut reply = std::pin::pin!(context.query_account());
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut reply).await.is_err());
    sandbox.thaw(0).unwrap();
    assert_eq!(reply.await.unwrap().streams, 0);
}

#[tokio::test]
async fn extra_configuration_applies_and_the_data_stays_inside() {
    let sandbox = testing::server_with(
        "max_payload: 4096\nauthorization { token: abc }\njetstream { domain: hub }",
    );
    assert!(async_nats::connect(sandbox.url()).await.is_err());
    let options = async_nats::ConnectOptions::with_token("abc".into());
    let client = options.connect(sandbox.url()).await.unwrap();
    assert_eq!(client.server_info().max_payload, 4096);
    assert_eq!(client.server_info().version, sandbox.version().to_string());
    store_one(&jetstream::with_domain(client, "hub"), 1).await;
    assert!(sandbox.dir().join("n1/jetstream/$G/streams/JOBS").is_dir());
}

#[test]
fn bad_configuration_is_reported_with_the_servers_words() {
    let error =
        Sandbox::builder(testing::binary()).config("no_such_option: 1").start().unwrap_err();
    assert!(error.to_string().contains("unknown field \"no_such_option\""), "{error}");
}

#[tokio::test]
async fn a_cluster_replicates_at_once_and_takes_back_a_lost_leader() {
    let mut sandbox = testing::cluster();
    let context = connect(sandbox.url()).await;
    assert_eq!(context.client().server_info().connect_urls, Vec::<String>::new());
    let stream = store_one(&context, 3).await;
    assert_eq!(context.query_account().await.unwrap().streams, 1, "the probe stream is gone");
    let leader = stream.cached_info().cluster.clone().unwrap().leader.unwrap();
    let leader = sandbox.index_of(&leader).unwrap();
    sandbox.kill(leader).unwrap();
    assert_eq!(sandbox.pids().len(), 2);
    sandbox.restart(leader).unwrap();
    assert!(sandbox.nodes()[leader].monitor("/jsz?streams=true").unwrap().contains("JOBS"));
}
