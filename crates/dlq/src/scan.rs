//! Reads a stream from start to end through a throwaway consumer, two batches in memory at most.

use crate::Error;
use crate::api::Api;
use crate::stored::StoredMessage;
use async_nats::{Message, Request, StatusCode, Subscriber};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use std::ops::RangeInclusive;
use std::time::Duration;
use tokio::time::{sleep, timeout};

const BATCH: usize = 1024;
const BATCH_BYTES: usize = 8 << 20;
const SILENCE: Duration = Duration::from_secs(5);
/// How long the server keeps the consumer of a reader that died.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
const MOST_RESTARTS: u32 = 5;

/// Every message up to a last sequence, in order, with none skipped.
pub(crate) struct Scan {
    api: Api,
    stream: String,
    headers_only: bool,
    next: u64,
    last: u64,
    cursor: Option<Cursor>,
}

/// One consumer. After any doubt it is replaced by another that starts where this one stopped.
struct Cursor {
    name: String,
    inbox: String,
    messages: Subscriber,
    pulls: u64,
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
        Self { api: api.clone(), stream: stream.into(), headers_only, next, last, cursor: None }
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
        #[derive(Deserialize)]
        struct Created {
            name: String,
        }
        let request = json!({
            "stream_name": self.stream,
            "config": {
                "deliver_policy": "by_start_sequence",
                "opt_start_seq": self.next,
                "ack_policy": "none",
                "headers_only": self.headers_only,
                "inactive_threshold": ABANDONED_AFTER.as_nanos() as u64,
                "num_replicas": 1,
                "mem_storage": true,
            },
        });
        let Created { name } =
            self.api.call(&format!("CONSUMER.CREATE.{}", self.stream), &request).await?;
        let inbox = self.api.client.new_inbox();
        let messages = self.api.client.subscribe(format!("{inbox}.*")).await;
        let messages = messages.map_err(|cause| Error::no_answer("subscribing", cause))?;
        let mut cursor = Cursor { name, inbox, messages, pulls: 0, received: 0 };
        self.pull(&mut cursor).await?;
        Ok(cursor)
    }

    async fn pull(&self, cursor: &mut Cursor) -> Result<(), Error> {
        cursor.pulls += 1;
        let max_bytes = BATCH_BYTES.max(2 * self.api.client.max_payload());
        let body = json!({ "batch": BATCH, "max_bytes": max_bytes, "no_wait": true });
        let pull = Request::new().inbox(cursor.reply()).payload(body.to_string().into());
        let request = format!("CONSUMER.MSG.NEXT.{}.{}", self.stream, cursor.name);
        let sent = self.api.context.send_request(request.clone(), pull).await;
        sent.map_err(|cause| Error::no_answer(&request, cause))
    }

    /// Collects the answer to the open pull. False if the consumer can no longer be trusted.
    async fn receive(&mut self, cursor: &mut Cursor, batch: &mut Vec<StoredMessage>) -> bool {
        while batch.len() < BATCH && self.next <= self.last {
            let Ok(Some(message)) = timeout(SILENCE, cursor.messages.next()).await else {
                return false;
            };
            let Some(ack) = message.reply.as_deref().and_then(AckSubject::parse) else {
                if *message.subject != cursor.reply() {
                    continue;
                }
                if batch.is_empty() && message.status == Some(StatusCode::NOT_FOUND) {
                    self.last = 0;
                }
                return !batch.is_empty();
            };
            cursor.received += 1;
            if ack.consumer_sequence != cursor.received {
                return false;
            }
            self.next = ack.sequence + 1;
            if ack.sequence <= self.last {
                let Message { subject, headers, payload, .. } = message;
                let headers = headers.unwrap_or_default();
                let AckSubject { sequence, time, .. } = ack;
                batch.push(StoredMessage { subject, sequence, time, headers, payload });
            }
        }
        true
    }
}

impl Cursor {
    fn reply(&self) -> String {
        format!("{}.{}", self.inbox, self.pulls)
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

/// What a delivery's reply subject says about it.
pub(crate) struct AckSubject {
    pub(crate) deliveries: u64,
    sequence: u64,
    consumer_sequence: u64,
    time: Timestamp,
}

impl AckSubject {
    pub(crate) fn parse(subject: &str) -> Option<Self> {
        let tokens = subject.strip_prefix("$JS.ACK.")?.split('.');
        // The longer form has a domain and an account before the stream and the consumer.
        let names = if tokens.clone().count() > 7 { 4 } else { 2 };
        let mut numbers = tokens.skip(names).map(|token| token.parse::<u64>().ok());
        Some(Self {
            deliveries: numbers.next()??,
            sequence: numbers.next()??,
            consumer_sequence: numbers.next()??,
            time: Timestamp::from_nanosecond(numbers.next()??.into()).ok()?,
        })
    }
}
