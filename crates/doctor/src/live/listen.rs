//! Overhearing one consumer's replies and advisories.
//!
//! A listener that stops reading slows the workers' own connections. So the server is told
//! beforehand to end each subscription after a number of messages that fits in its buffers.

use super::api;
use crate::Error;
use crate::sample::Heard;
use ackwise_delivery::{AckSubject, Reply};
use async_nats::jetstream::Context;
use async_nats::{Message, Subscriber};
use futures_util::stream::{SelectAll, select_all};
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use std::time::Duration;
use tokio::task::unconstrained;
use tokio::time::{Instant, timeout_at};

/// About 5 MB, a tenth of what makes a server hold a sender back.
const MOST_HEARD: usize = 50_000;

pub(super) struct Listener<'a> {
    context: &'a Context,
    subscriptions: SelectAll<Subscriber>,
    stream: &'a str,
    consumer: &'a str,
    /// The stream's JetStream domain, empty if it has none. `None` if that is unknown.
    domain: Option<&'a str>,
}

#[derive(Default)]
pub(super) struct Overheard {
    pub(super) replies: Vec<Heard>,
    pub(super) exhausted: Vec<u64>,
    pub(super) lasted: Duration,
}

impl<'a> Listener<'a> {
    pub(super) async fn start(
        context: &'a Context,
        stream: &'a str,
        consumer: &'a str,
    ) -> Result<Self, Error> {
        let subjects = [
            format!("$JS.ACK.{stream}.{consumer}.*.*.*.*.*"),
            format!("$JS.ACK.*.*.{stream}.{consumer}.>"),
            format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{consumer}"),
        ];
        let failed = |cause: String| Error::failed("subscribing to acks", cause);
        let (client, mut subscriptions) = (context.client(), Vec::new());
        for subject in subjects {
            let mut one = client.subscribe(subject).await.map_err(|it| failed(it.to_string()))?;
            one.unsubscribe_after(MOST_HEARD as u64).await.map_err(|it| failed(it.to_string()))?;
            subscriptions.push(one);
        }
        let subscriptions = select_all(subscriptions);
        let listener = Self { context, subscriptions, stream, consumer, domain: None };
        listener.round_trip().await;
        Ok(listener)
    }

    /// Leaves out what names another domain than this stream's: it crosses leaf-node links.
    pub(super) fn within(self, stream_info: Option<&'a Value>) -> Self {
        Self { domain: stream_info.map(|info| info["domain"].as_str().unwrap_or_default()), ..self }
    }

    fn is_foreign(&self, domain: &str) -> bool {
        self.domain.is_some_and(|own| own != domain)
    }

    /// Any answer shows that the server has read what was sent, and that what it sent before is here.
    async fn round_trip(&self) {
        let _ = api::consumer_info(self.context, self.stream, self.consumer).await;
    }

    /// Listens from `start` until `end` or the limit. `deliveries` is the count in the first
    /// snapshot, which was taken just before `start`.
    pub(super) async fn listen(
        mut self,
        start: Instant,
        end: Instant,
        deliveries: u64,
    ) -> Overheard {
        let mut heard = Overheard::default();
        self.round_trip().await;
        while let Some(Some(message)) = unconstrained(self.subscriptions.next()).now_or_never() {
            self.note(&message, start, &mut heard);
        }
        // The snapshot may have counted these already, and they would look like second acks.
        let room = MOST_HEARD.saturating_sub(heard.replies.len());
        heard.replies.retain(|reply| reply.delivery > deliveries);
        heard.exhausted.clear();
        for _ in 0..room {
            let Ok(Some(message)) = timeout_at(end, self.subscriptions.next()).await else { break };
            self.note(&message, start, &mut heard);
        }
        Overheard { lasted: start.elapsed(), ..heard }
    }

    fn note(&self, message: &Message, start: Instant, heard: &mut Overheard) {
        match AckSubject::parse(&message.subject) {
            Some(ack) if ack.consumer_sequence == AckSubject::NO_DELIVERY => {}
            Some(ack) if ack.domain.is_some_and(|domain| self.is_foreign(domain)) => {}
            Some(ack) if (ack.stream, ack.consumer) == (self.stream, self.consumer) => {
                heard.replies.extend(Reply::parse(&message.payload).map(|reply| Heard {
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
                let advisory = advisory
                    .filter(|it| !self.is_foreign(it["domain"].as_str().unwrap_or_default()));
                heard.exhausted.extend(advisory.and_then(|it| it["stream_seq"].as_u64()));
            }
        }
    }
}
