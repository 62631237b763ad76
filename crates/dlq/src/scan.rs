//! Reads a stream from start to end through a throwaway consumer, two batches in memory at most.

use crate::Error;
use crate::api::{Api, ConsumerInfo};
use crate::clearing::prefix_of;
use crate::pull::{Pulled, Puller};
use crate::stored::StoredMessage;
use ackwise_delivery::AckSubject;
use async_nats::{Message, Request, StatusCode};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::time::sleep;

const BATCH: usize = 1024;
const BATCH_BYTES: usize = 8 << 20;
const SILENCE: Duration = Duration::from_secs(5);
/// How long the server keeps the consumer of a reader that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
const MOST_RESTARTS: u32 = 5;
/// Marks these consumers, which handle no messages.
pub(crate) const DESCRIPTION: &str = "Ackwise is reading";

/// Every message up to a last sequence, in order, with none skipped.
pub(crate) struct Scan {
    api: Api,
    stream: String,
    headers_only: bool,
    next: u64,
    last: u64,
    cursor: Option<Cursor>,
    /// How the reply subject of its first delivery began.
    pub(crate) ack_prefix: Option<String>,
}

/// One consumer. After any doubt it is replaced by another that starts where this one stopped.
struct Cursor {
    name: String,
    puller: Puller,
    batch: usize,
    received: u64,
}

impl Scan {
    pub(crate) fn new(
        api: &Api,
        stream: &str,
        range: RangeInclusive<u64>,
        headers_only: bool,
    ) -> Self {
        let (next, last) = range.into_inner();
        Self {
            api: api.clone(),
            stream: stream.into(),
            headers_only,
            next,
            last,
            cursor: None,
            ack_prefix: None,
        }
    }

    pub(crate) fn messages(self) -> impl Stream<Item = Result<StoredMessage, Error>> {
        let batches = stream::try_unfold(self, |mut scan| async move {
            let batch = scan.batch().await?;
            Ok::<_, Error>((!batch.is_empty()).then(|| (stream::iter(batch).map(Ok), scan)))
        });
        batches.try_flatten()
    }

    /// The next messages; empty at the end.
    pub(crate) async fn batch(&mut self) -> Result<Vec<StoredMessage>, Error> {
        let mut batch = Vec::new();
        let mut restarts = 0;
        while batch.is_empty() && self.next <= self.last {
            let mut cursor = match self.cursor.take() {
                Some(cursor) => cursor,
                None => self.open().await?,
            };
            let is_sound = self.receive(&mut cursor, &mut batch).await;
            if is_sound && self.next <= self.last {
                // The server fills the next batch while the caller works on this one.
                self.pull(&mut cursor).await?;
                self.cursor = Some(cursor);
            } else {
                delete(&self.api, &self.stream, &cursor.name).await;
            }
            if batch.is_empty() && self.next <= self.last {
                restarts += 1;
                if restarts > MOST_RESTARTS {
                    let request = format!("CONSUMER.MSG.NEXT.{}", self.stream);
                    return Err(Error::no_answer(&request, "no messages arrived"));
                }
                sleep(Duration::from_millis(100) * restarts).await;
            }
        }
        Ok(batch)
    }

    async fn open(&self) -> Result<Cursor, Error> {
        let config = json!({
            "description": DESCRIPTION,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": self.next,
            "ack_policy": "none",
            "headers_only": self.headers_only,
            "inactive_threshold": ABANDONED_AFTER.as_nanos() as u64,
            "num_replicas": 1,
            "mem_storage": true,
        });
        let request = format!("CONSUMER.CREATE.{}", self.stream);
        let ConsumerInfo { name, config, .. } =
            self.api.create_consumer(&request, &self.stream, config).await?;
        let puller = Puller::open(&self.api, &self.stream, &name).await?;
        let mut cursor =
            Cursor { name, puller, batch: config.largest_pull().min(BATCH), received: 0 };
        self.pull(&mut cursor).await?;
        Ok(cursor)
    }

    async fn pull(&self, cursor: &mut Cursor) -> Result<(), Error> {
        let batch = (self.last - self.next + 1).min(cursor.batch as u64);
        let max_bytes = BATCH_BYTES.max(2 * self.api.client.max_payload());
        let body = json!({ "batch": batch, "max_bytes": max_bytes, "no_wait": true });
        cursor.puller.pull(&self.api, body).await
    }

    /// Collects the answer to the open pull. False if the consumer can no longer be trusted.
    async fn receive(&mut self, cursor: &mut Cursor, batch: &mut Vec<StoredMessage>) -> bool {
        while batch.len() < cursor.batch && self.next <= self.last {
            let Message { subject, reply, headers, payload, .. } =
                match cursor.puller.next(SILENCE).await {
                    Pulled::Delivery(message) => message,
                    Pulled::End(status) => {
                        if batch.is_empty() && status == StatusCode::NOT_FOUND {
                            self.last = 0;
                        }
                        return !batch.is_empty();
                    }
                    Pulled::Silence => return false,
                };
            cursor.received += 1;
            let ack = reply.as_deref().and_then(AckSubject::parse);
            let Some(ack) = ack.filter(|ack| ack.consumer_sequence == cursor.received) else {
                return false;
            };
            if self.ack_prefix.is_none() {
                self.ack_prefix = reply.as_deref().and_then(prefix_of).map(str::to_owned);
            }
            let sequence = ack.stream_sequence;
            self.next = sequence + 1;
            if sequence <= self.last {
                let time =
                    Timestamp::from_nanosecond(ack.published_nanos.into()).unwrap_or_default();
                let headers = headers.unwrap_or_default();
                batch.push(StoredMessage { subject, sequence, time, headers, payload });
            }
        }
        true
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        if let (Some(cursor), Ok(runtime)) =
            (self.cursor.take(), tokio::runtime::Handle::try_current())
        {
            let (api, stream) = (self.api.clone(), std::mem::take(&mut self.stream));
            runtime.spawn(async move { delete(&api, &stream, &cursor.name).await });
        }
    }
}

/// Best effort: the server also removes an idle consumer by itself.
async fn delete(api: &Api, stream: &str, consumer: &str) {
    let request = format!("CONSUMER.DELETE.{stream}.{consumer}");
    let _ = api.context.send_request(request, Request::new()).await;
}
