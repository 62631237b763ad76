//! Turns the advisories of one kind into entries.

use super::plan::{AdvisoryKind, Capture};
use super::{Shared, Source};
use crate::scan::AckSubject;
use crate::stored::Which;
use crate::{Error, Letter, Origin, Reason};
use async_nats::Message;
use async_nats::jetstream::consumer::PullConsumer;
use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{FutureExt, TryStreamExt};
use jiff::Timestamp;
use serde::Deserialize;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

const CHUNK: usize = 512;
const CHUNKS_AT_ONCE: usize = 3;
/// Originals are fetched in waves of about this many bytes: a server drops a connection for
/// which too much is waiting.
const WAVE_BYTES: usize = 4 << 20;
const WAVE: usize = 128;
const LONGEST_PAUSE_SECONDS: u64 = 10;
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

/// Reads until something goes wrong that calls for a fresh start.
pub(super) async fn follow(shared: &Shared, stream: &str, capture: &Capture) -> Result<(), Error> {
    let broken = |cause: String| Error::no_answer(&format!("reading {stream}"), cause);
    let context = &shared.store().api.context;
    let reader: PullConsumer = (context.get_consumer_from_stream(&capture.reader, stream).await)
        .map_err(|cause| broken(cause.to_string()))?;
    let advisories = reader
        .stream()
        .max_messages_per_batch(2 * CHUNK)
        .expires(Duration::from_secs(5))
        .heartbeat(Duration::from_secs(2))
        .messages()
        .await
        .map_err(|cause| broken(cause.to_string()))?;
    let largest = &AtomicUsize::new(shared.store().api.client.max_payload());
    advisories
        .map_ok(|delivery| delivery.message)
        .try_ready_chunks(CHUNK)
        .map_err(|error| broken(error.1.to_string()))
        .map_ok(|chunk| settle_all(shared, capture.kind, chunk, largest))
        .try_buffer_unordered(CHUNKS_AT_ONCE)
        .try_collect()
        .boxed()
        .await
}

/// `largest` is a fading memory of how large originals have been.
async fn settle_all(
    shared: &Shared,
    kind: AdvisoryKind,
    chunk: Vec<Message>,
    largest: &AtomicUsize,
) -> Result<(), Error> {
    // Asked anew each time, since the stream may have been deleted and created again.
    let source = shared.source().await?;
    let client = &shared.store().api.client;
    let mut rest = chunk.as_slice();
    while !rest.is_empty() {
        let expected = largest.load(Relaxed).max(1);
        let (wave, later) = rest.split_at((WAVE_BYTES / expected).clamp(1, WAVE).min(rest.len()));
        rest = later;
        let results = join_all(wave.iter().map(|m| act_on(shared, &source, kind, m))).await;
        largest.store(results.iter().flatten().copied().fold(expected / 4, usize::max), Relaxed);

        let mut failure = None;
        for (message, result) in wave.iter().zip(results) {
            let Some(reply) = message.reply.clone() else { continue };
            let answer = result.map_or_else(
                |error| {
                    shared.counters.failures.fetch_add(1, Relaxed);
                    failure = Some(error);
                    let tries = AckSubject::parse(&reply).map_or(1, |ack| ack.deliveries);
                    let pause = tries.min(LONGEST_PAUSE_SECONDS) * 1_000_000_000;
                    format!(r#"-NAK {{"delay":{pause}}}"#).into()
                },
                |_| Bytes::new(),
            );
            client.publish(reply, answer).await.map_err(|e| Error::no_answer("acking", e))?;
        }
        match failure {
            Some(error @ (Error::NotStored { .. } | Error::NoAnswer { .. }))
                if !error.is_refused_write() =>
            {
                return Err(error);
            }
            // Not an outage, so other messages may well succeed.
            Some(error) => shared.warn(&error),
            None => {}
        }
    }
    Ok(())
}

/// Parks the message that an advisory names, and gives the size of its payload.
async fn act_on(
    shared: &Shared,
    source: &Source,
    kind: AdvisoryKind,
    message: &Message,
) -> Result<usize, Error> {
    let advisory = serde_json::from_slice::<Advisory>(&message.payload).ok().filter(|advisory| {
        advisory.stream_seq > 0
            && advisory.timestamp >= source.info.created
            && (advisory.domain.is_none() || advisory.domain == shared.domain)
    });
    let Some(advisory) = advisory else {
        shared.counters.ignored.fetch_add(1, Relaxed);
        return Ok(0);
    };
    let reason = match (kind, advisory.reason.as_deref()) {
        (AdvisoryKind::MaxDeliveries, _) => Reason::MaxDeliveries,
        (_, Some(reason)) if DELETIONS.contains(&reason) => Reason::Deleted,
        _ => Reason::Terminated,
    };
    let store = shared.store();
    let original = store.api.get(&store.source, Which::At { seq: advisory.stream_seq }).await?;
    // A server that is shutting down also says "not found". The next try has a fresh state.
    if original.is_none() && source.info.state.held(advisory.stream_seq) {
        return Err(Error::Unreadable {
            id: advisory.stream_seq,
            problem: format!("{} counts it and does not find it", store.source),
        });
    }
    let size = original.as_ref().map_or(0, |original| original.payload.len());
    let origin = Origin {
        consumer: shared.consumer.clone(),
        sequence: advisory.stream_seq,
        published: None,
    };
    let story = Letter {
        attempts: advisory.deliveries,
        error: advisory.reason.filter(|reason| !reason.is_empty()),
        ..Letter::new("", "", origin, reason)
    };
    shared.park(source, story, original).await?;
    Ok(size)
}
