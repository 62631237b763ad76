//! A stream, and a pipeline whose outcomes can be looked at.

use ackwise_publisher::{Message, Options, Outcome, Pipeline};
use ackwise_sandbox::Sandbox;
use async_nats::jetstream::{self, stream};
use async_nats::{Client, ConnectOptions};
use std::time::Duration;
use tokio::sync::mpsc;

pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Connects, and creates `ORDERS` on `orders.>` with the rest of `config`.
pub(crate) async fn orders(server: &Sandbox, config: stream::Config) -> (Client, stream::Stream) {
    let options = ConnectOptions::new().reconnect_delay_callback(|_| Duration::from_millis(50));
    let client = options.connect(server.urls()).await.unwrap();
    let mut js = jetstream::new(client.clone());
    js.set_timeout(PATIENCE);
    let config =
        stream::Config { name: "ORDERS".into(), subjects: vec!["orders.>".into()], ..config };
    (client, js.create_stream(config).await.unwrap())
}

pub(crate) fn patient() -> Options {
    Options { timeout: PATIENCE, ..Options::default() }
}

pub(crate) fn order(number: u64) -> Message {
    Message::new("orders.new", number.to_string())
}

pub(crate) async fn pipeline(
    client: &Client,
    options: Options,
) -> (Pipeline, mpsc::UnboundedReceiver<(u64, Outcome)>) {
    let (sender, outcomes) = mpsc::unbounded_channel();
    let report = move |number, outcome| drop(sender.send((number, outcome)));
    (Pipeline::new(client.clone(), options, report).await.unwrap(), outcomes)
}
