//! Turns the advisories of one kind into entries.

use super::bulk;
use super::parker::{Parker, Source};
use super::plan::{AdvisoryKind, Capture};
use crate::pull::{Pulled, Puller};
use crate::stored::{StoredMessage, Which};
use crate::{ApiError, Error, Letter, Origin, Reason};
use ackwise_delivery::{AckSubject, Reply};
use async_nats::{Message, StatusCode};
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const CHUNKS_AT_ONCE: usize = 3;
const WAVES_A_CHUNK: usize = 4;
/// Originals are parked in waves of about this many bytes: a server drops a connection for
/// which too much is waiting.
const WAVE_BYTES: usize = 4 << 20;
const WAVE: usize = 256;
/// How long a pull stays open while advisories flow, and while none do.
const BUSY_PULL: Duration = Duration::from_millis(50);
const IDLE_PULL: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_SECONDS: u32 = 10;
/// What the server itself gives as the reason for a Term.
const DELETIONS: [&str; 2] =
    ["Unacknowledged message was deleted", "Message deleted by stream limits"];

#[derive(Deserialize)]
struct Advisory {
    timestamp: Timestamp,
    stream_seq: u64,
    #[serde(default)]
    deliveries: u64,
    reason: Option<String>,
    domain: Option<String>,
}

struct Follower<'a> {
    parker: &'a Parker,
    kind: AdvisoryKind,
    /// A fading memory of how large originals have been.
    largest: AtomicUsize,
    largest_pull: usize,
}

/// Reads until something goes wrong that calls for a fresh start.
pub(super) async fn follow(parker: &Parker, stream: &str, capture: &Capture) -> Result<(), Error> {
    let api = &parker.store().api;
    let largest = AtomicUsize::new(api.client.max_payload());
    let largest_pull = api.consumer(stream, &capture.reader).await?.config.largest_pull();
    let follower = &Follower { parker, kind: capture.kind, largest, largest_pull };
    let puller = Puller::open(api, stream, &capture.reader).await?;
    let chunks = stream::try_unfold(puller, |mut puller| async move {
        let chunk = follower.next_chunk(&mut puller).await?;
        Ok(Some((follower.settle_all(chunk), puller)))
    });
    chunks.try_buffer_unordered(CHUNKS_AT_ONCE).try_collect().boxed().await
}

impl Follower<'_> {
    fn wave(&self) -> usize {
        (WAVE_BYTES / self.largest.load(Relaxed).max(1)).clamp(1, WAVE)
    }

    /// Takes no more than it can park soon, since their deadlines are running.
    async fn next_chunk(&self, puller: &mut Puller) -> Result<Vec<Message>, Error> {
        let mut batch = (self.wave() * WAVES_A_CHUNK).min(self.largest_pull);
        let (mut chunk, mut expires) = (Vec::new(), BUSY_PULL);
        while chunk.is_empty() {
            let pull = json!({ "batch": batch, "expires": expires.as_nanos() as u64 });
            puller.pull(&self.parker.store().api, pull).await?;
            while chunk.len() < batch {
                match puller.next(SILENCE).await {
                    Pulled::Delivery(message) => chunk.push(message),
                    Pulled::End(StatusCode::TIMEOUT) => break,
                    Pulled::End(status) => return Err(puller.failure(format!("status {status}"))),
                    Pulled::Silence => return Err(puller.failure("no answer")),
                }
            }
            (batch, expires) = (1, IDLE_PULL);
        }
        Ok(chunk)
    }

    async fn settle_all(&self, chunk: Vec<Message>) -> Result<(), Error> {
        let parker = self.parker;
        // Asked anew each time, since the stream may have been deleted and created again.
        let source = &parker.source().await?;
        source.ack_prefix.learn(chunk.first().and_then(|message| message.reply.as_deref()));
        let mut advisories = Vec::with_capacity(chunk.len());
        for message in chunk {
            let advisory = serde_json::from_slice::<Advisory>(&message.payload).ok();
            match advisory.filter(|advisory| advisory.concerns(parker, source)) {
                Some(advisory) => advisories.push((advisory, message)),
                None => {
                    parker.counts.lock().ignored += 1;
                    self.answer(message, Reply::Ack).await?;
                }
            }
        }
        let sequences = advisories.iter().map(|(advisory, _)| advisory.stream_seq).collect();
        let mut originals = bulk::read(parker, source, sequences).await;

        let mut rest = advisories.into_iter();
        while rest.len() > 0 {
            let wave = rest.by_ref().take(self.wave()).map(|(advisory, message)| {
                let original = originals.remove(&advisory.stream_seq);
                self.act_on(source, advisory, original).map(|result| (result, message))
            });
            let results = join_all(wave).await;
            self.conclude(results).await?;
        }
        Ok(())
    }

    /// Acks what is parked, and asks for the rest again later. An outage is an error.
    async fn conclude(&self, wave: Vec<(Result<usize, Error>, Message)>) -> Result<(), Error> {
        let (mut largest, mut failure) = (self.largest.load(Relaxed) / 4, None);
        for (result, message) in wave {
            let reply = match result {
                Ok(size) => {
                    largest = largest.max(size);
                    Reply::Ack
                }
                Err(error) => {
                    self.parker.counts.lock().failures += 1;
                    // Its size is unknown, so waves do not grow.
                    (largest, failure) = (largest.max(self.largest.load(Relaxed)), Some(error));
                    let ack = message.reply.as_deref().and_then(AckSubject::parse);
                    let seconds = ack.map_or(1, |ack| ack.attempt).min(LONGEST_PAUSE_SECONDS);
                    Reply::DelayedNak { nanos: i64::from(seconds) * 1_000_000_000 }
                }
            };
            self.answer(message, reply).await?;
        }
        self.largest.store(largest, Relaxed);
        match failure {
            Some(error @ (Error::NotStored { .. } | Error::Api(ApiError::NoAnswer { .. })))
                if !error.is_refused_write() =>
            {
                return Err(error);
            }
            // Not an outage, so other messages may well succeed.
            Some(error) => self.parker.warn(&error),
            None => {}
        }
        Ok(())
    }

    async fn answer(&self, message: Message, reply: Reply) -> Result<(), Error> {
        let Some(subject) = message.reply else { return Ok(()) };
        let body =
            if reply == Reply::Ack { Bytes::new() } else { reply.body().into_owned().into() };
        let sent = self.parker.store().api.client.publish(subject, body).await;
        sent.map_err(|cause| Error::no_answer("acking", cause))
    }

    /// Parks the message that an advisory names, and gives the size of its payload.
    async fn act_on(
        &self,
        source: &Source,
        advisory: Advisory,
        mut original: Option<StoredMessage>,
    ) -> Result<usize, Error> {
        let (store, sequence) = (self.parker.store(), advisory.stream_seq);
        if original.is_none() {
            original = store.api.get(&store.source, Which::At { seq: sequence }).await?;
        }
        // A server that is shutting down also says "not found". The next try has a fresh state.
        if original.is_none() && source.info.state.held(sequence) {
            let problem = format!("{} counts it and does not find it", store.source);
            return Err(Error::Unreadable { id: sequence, problem });
        }
        let size = original.as_ref().map_or(0, |original| original.payload.len());
        let reason = match (self.kind, advisory.reason.as_deref()) {
            (AdvisoryKind::MaxDeliveries, _) => Reason::MaxDeliveries,
            (_, Some(reason)) if DELETIONS.contains(&reason) => Reason::Deleted,
            _ => Reason::Terminated,
        };
        let origin = Origin { consumer: self.parker.consumer.clone(), sequence, published: None };
        let story = Letter {
            attempts: advisory.deliveries,
            error: advisory.reason.filter(|reason| !reason.is_empty()),
            ..Letter::new("", "", origin, reason)
        };
        self.parker.park(source, story, original).await?;
        Ok(size)
    }
}

impl Advisory {
    fn concerns(&self, parker: &Parker, source: &Source) -> bool {
        self.stream_seq > 0
            && self.timestamp >= source.info.created
            // Advisories cross leaf-node links, and lack a domain only if their server has none.
            && self.domain == parker.domain
    }
}
