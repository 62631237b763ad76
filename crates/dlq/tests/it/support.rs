//! A server with the stream `ORDERS`, and the steps that many tests share.

use ackwise_dlq::{
    DeadLetters, Entry, Error, Job, Letter, Options, Origin, Payloads, Reason, Replay, Report,
    Service, ServiceOptions,
};
use ackwise_sandbox::{Sandbox, testing};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::{self, Context};
use async_nats::{Client, Message};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Write};
use std::ops::{ControlFlow, RangeInclusive};
use std::time::{Duration, Instant};

pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const DLQ: &str = "ACKWISE_DLQ_ORDERS";

pub(crate) struct Rig {
    pub(crate) server: Sandbox,
    pub(crate) client: Client,
    pub(crate) js: Context,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with(json!({})).await
    }

    /// `stream` holds the settings of `ORDERS` that differ from the server's defaults.
    pub(crate) async fn with(stream: Value) -> Self {
        Self::on(testing::server(), stream).await
    }

    pub(crate) async fn on(server: Sandbox, stream: Value) -> Self {
        let client = async_nats::ConnectOptions::new()
            .reconnect_delay_callback(|_| Duration::from_millis(50))
            .connect(server.urls())
            .await
            .unwrap();
        let rig = Self { server, js: jetstream::new(client.clone()), client };
        rig.stream("ORDERS", "orders.>", stream).await;
        rig
    }

    pub(crate) fn is_at_least(&self, minor: u64) -> bool {
        self.server.version().minor >= minor
    }

    /// An API request that must succeed, repeated while the server cannot answer.
    pub(crate) async fn api(&self, request: &str, body: Value) -> Value {
        let answer: Value = eventually(request, async || {
            let answer: Value = self.js.request(request.to_owned(), &body).await.ok()?;
            (answer["error"]["err_code"] != 10008).then_some(answer)
        })
        .await;
        assert!(answer["error"].is_null(), "{request}: {answer}");
        answer
    }

    pub(crate) async fn stream(&self, name: &str, subject: &str, settings: Value) {
        let config = merged(json!({ "name": name, "subjects": [subject] }), settings);
        self.api(&format!("STREAM.CREATE.{name}"), config).await;
    }

    pub(crate) async fn info(&self, stream: &str) -> Value {
        self.api(&format!("STREAM.INFO.{stream}"), json!({})).await
    }

    pub(crate) async fn edit(&self, stream: &str, settings: Value) {
        let config = merged(self.info(stream).await["config"].take(), settings);
        self.api(&format!("STREAM.UPDATE.{stream}"), config).await;
    }

    pub(crate) async fn count(&self, stream: &str) -> u64 {
        self.info(stream).await["state"]["messages"].as_u64().unwrap()
    }

    pub(crate) async fn stored(&self, stream: &str, sequence: u64) -> StreamMessage {
        self.js.get_stream(stream).await.unwrap().get_raw_message(sequence).await.unwrap()
    }

    /// A consumer of `ORDERS`, by default with one attempt and a deadline that no test reaches.
    pub(crate) async fn consumer(&self, name: &str, settings: Value) {
        let usual = json!({
            "durable_name": name,
            "ack_policy": "explicit",
            "ack_wait": 600_000_000_000_u64,
            "max_deliver": 1,
        });
        let request = json!({ "stream_name": "ORDERS", "config": merged(usual, settings) });
        self.api(&format!("CONSUMER.DURABLE.CREATE.ORDERS.{name}"), request).await;
    }

    pub(crate) async fn publish(&self, payloads: &[&str]) {
        for payload in payloads {
            let payload = payload.to_string().into();
            self.js.publish("orders.new", payload).await.unwrap().await.unwrap();
        }
    }

    /// Publishes a header block that the client library would refuse to make.
    pub(crate) fn publish_raw(&self, subject: &str, headers: &[u8], payload: &[u8]) {
        let mut socket = std::net::TcpStream::connect(self.server.nodes()[0].address()).unwrap();
        let (head, all) = (headers.len(), headers.len() + payload.len());
        let start = format!(
            "CONNECT {{\"verbose\":false,\"headers\":true}}\r\nSUB done 1\r\n\
             HPUB {subject} done {head} {all}\r\n"
        );
        socket.write_all(&[start.as_bytes(), headers, payload, b"\r\n"].concat()).unwrap();
        let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
        let answer = lines.find(|line| line.starts_with('{')).unwrap();
        assert!(!answer.contains("error"), "{answer}");
    }

    /// Takes `deliveries` messages from `shipping` and answers each. A pull stays open for as long
    /// as the result is kept, since only then does the server notice a last attempt.
    pub(crate) async fn work(
        &self,
        deliveries: usize,
        mut answer: impl FnMut(&Message) -> &'static str,
    ) -> async_nats::Subscriber {
        let inbox = self.client.new_inbox();
        let mut messages = self.client.subscribe(inbox.clone()).await.unwrap();
        let pull = async_nats::Request::new().inbox(inbox).payload(r#"{"batch":100000}"#.into());
        self.js.send_request("CONSUMER.MSG.NEXT.ORDERS.shipping", pull).await.unwrap();
        for _ in 0..deliveries {
            let message = tokio::time::timeout(PATIENCE, messages.next()).await.unwrap().unwrap();
            let body = answer(&message);
            if !body.is_empty() {
                self.client.request(message.reply.unwrap(), body.into()).await.unwrap();
            }
        }
        messages
    }

    /// Publishes what the server would about `shipping`.
    pub(crate) async fn advise(&self, kind: &str, sequence: u64) {
        let subject = format!("$JS.EVENT.ADVISORY.CONSUMER.{kind}.ORDERS.shipping");
        let now = jiff::Timestamp::now();
        let body = json!({ "timestamp": now, "stream_seq": sequence, "deliveries": 1 });
        self.js.publish(subject, body.to_string().into()).await.unwrap().await.unwrap();
    }

    pub(crate) async fn open(&self) -> DeadLetters {
        DeadLetters::open(&self.js, "ORDERS", &Options::default()).await.unwrap()
    }

    /// A dead-letter stream with a [`letter`] for each of the sequences, in order.
    pub(crate) async fn parked(&self, sequences: RangeInclusive<u64>) -> DeadLetters {
        let dead_letters = self.open().await;
        let sequences: Vec<_> = sequences.collect();
        for some in sequences.chunks(500) {
            try_join_all(some.iter().map(|n| dead_letters.park(letter(*n)))).await.unwrap();
        }
        dead_letters
    }

    /// The service for `shipping`, with no search for stranded messages.
    pub(crate) async fn serve(&self) -> Service {
        self.serve_with(ServiceOptions { sweep_every: None, ..Default::default() }).await
    }

    pub(crate) async fn serve_with(&self, options: ServiceOptions) -> Service {
        Service::start(&self.js, "ORDERS", "shipping", options).await.unwrap()
    }
}

fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// Message `order-N` of `orders.new`, given up by `shipping`.
pub(crate) fn letter(sequence: u64) -> Letter {
    let origin = Origin { consumer: "shipping".into(), sequence, published: None };
    Letter::new("orders.new", format!("order-{sequence}"), origin, Reason::Exhausted)
}

pub(crate) async fn entries(dead_letters: &DeadLetters) -> Vec<Entry> {
    dead_letters.entries(Payloads::Read).try_collect().await.unwrap()
}

pub(crate) async fn ids(dead_letters: &DeadLetters) -> Vec<u64> {
    entries(dead_letters).await.iter().map(|entry| entry.id).collect()
}

/// Waits until there are at least `count` entries, and gives all.
pub(crate) async fn awaited(dead_letters: &DeadLetters, count: u64) -> Vec<Entry> {
    until("the entries", async || dead_letters.status().await.is_ok_and(|s| s.entries >= count))
        .await;
    entries(dead_letters).await
}

pub(crate) fn go_on(_: &Report) -> ControlFlow<()> {
    ControlFlow::Continue(())
}

pub(crate) async fn replay_all(dead_letters: &DeadLetters) -> Result<Report, Error> {
    dead_letters.replay(&Job::default(), &Replay::default(), go_on).await
}

pub(crate) async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
