//! Overhearing one consumer's replies and advisories.
//!
//! A listener that stops reading slows the workers' own connections. So the server is told
//! beforehand to end each subscription after a number of messages that fits in its buffers.

use crate::Error;
use crate::sample::Heard;
use ackwise_delivery::{AckSubject, Reply};
use async_nats::{Client, Subscriber};
use futures_util::StreamExt;
use futures_util::stream::{SelectAll, select_all};
use serde_json::Value;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// About 5 MB, a tenth of what makes a server hold a sender back.
const MOST_HEARD: usize = 50_000;

pub(super) struct Listener<'a> {
    subscriptions: SelectAll<Subscriber>,
    stream: &'a str,
    consumer: &'a str,
}

pub(super) struct Overheard {
    pub(super) replies: Vec<Heard>,
    pub(super) exhausted: Vec<u64>,
    pub(super) lasted: Duration,
}

impl<'a> Listener<'a> {
    pub(super) async fn start(
        client: &Client,
        stream: &'a str,
        consumer: &'a str,
    ) -> Result<Self, Error> {
        let subjects = [
            format!("$JS.ACK.{stream}.{consumer}.*.*.*.*.*"),
            format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
            format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{consumer}"),
        ];
        let failed = |cause: String| Error::request("subscribing to acks", cause);
        let mut subscriptions = Vec::new();
        for subject in subjects {
            let mut one = client.subscribe(subject).await.map_err(|it| failed(it.to_string()))?;
            one.unsubscribe_after(MOST_HEARD as u64).await.map_err(|it| failed(it.to_string()))?;
            subscriptions.push(one);
        }
        // Any answer, even "no responders", shows that the server has read the subscriptions.
        let _ = client.request(client.new_inbox(), "".into()).await;
        Ok(Self { subscriptions: select_all(subscriptions), stream, consumer })
    }

    /// Listens from `start`, the time of the first snapshot, until `end` or the limit.
    pub(super) async fn listen(mut self, start: Instant, end: Instant) -> Overheard {
        let (mut replies, mut exhausted) = (Vec::new(), Vec::new());
        for _ in 0..MOST_HEARD {
            let Ok(Some(message)) = timeout_at(end, self.subscriptions.next()).await else { break };
            match AckSubject::parse(&message.subject) {
                Some(ack) if (ack.stream, ack.consumer) == (self.stream, self.consumer) => {
                    replies.extend(Reply::parse(&message.payload).map(|reply| Heard {
                        after: start.elapsed(),
                        sequence: ack.stream_sequence,
                        delivery: ack.consumer_sequence,
                        attempt: ack.attempt,
                        reply,
                    }));
                }
                Some(_) => {}
                None => {
                    let advisory = serde_json::from_slice::<Value>(&message.payload).ok();
                    exhausted.extend(advisory.and_then(|it| it["stream_seq"].as_u64()));
                }
            }
        }
        Overheard { replies, exhausted, lasted: start.elapsed() }
    }
}
