//! One delivery of a message, as a handler sees it.

use crate::Failure;
use ackwise_delivery::{AckSubject, Delivery, ParkReason};
use ackwise_dlq::{Letter, Origin, Reason, Timestamp};
use async_nats::header::{IntoHeaderName, IntoHeaderValue};
use async_nats::{HeaderMap, HeaderValue, Message, Subject};
use bytes::Bytes;
use serde::Deserialize;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

/// One delivery of a message. Clones are cheap.
#[derive(Clone)]
pub struct Job(Arc<Inner>);

struct Inner {
    subject: Subject,
    reply: Subject,
    headers: Option<HeaderMap>,
    payload: Bytes,
    attempt: u32,
    stream_sequence: u64,
    consumer_sequence: u64,
    published_nanos: u64,
    pending: u64,
    received: Instant,
    key: OnceLock<String>,
    error: OnceLock<String>,
}

impl Job {
    /// A job for testing a handler with no server.
    ///
    /// ```
    /// use ackwise_worker_pool::{Failure, Job};
    ///
    /// async fn ship(job: Job) -> Result<(), Failure> {
    ///     let _parcels: u32 = job.json()?;
    ///     Ok(())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// assert!(ship(Job::sample("orders.new", "2").attempt(3).build()).await.is_ok());
    /// assert!(ship(Job::sample("orders.new", "two").build()).await.unwrap_err().is_permanent());
    /// # }
    /// ```
    pub fn sample(subject: impl Into<Subject>, payload: impl Into<Bytes>) -> Sample {
        Sample(Inner {
            subject: subject.into(),
            reply: Subject::from_static(""),
            headers: None,
            payload: payload.into(),
            attempt: 1,
            stream_sequence: 1,
            consumer_sequence: 1,
            published_nanos: Timestamp::now().as_nanosecond() as u64,
            pending: 0,
            received: Instant::now(),
            key: OnceLock::new(),
            error: OnceLock::new(),
        })
    }

    /// `None` for a message that is not from JetStream.
    pub(crate) fn delivered(message: Message, received: Instant) -> Option<(Self, Delivery)> {
        let Message { subject, reply, headers, payload, length, .. } = message;
        let reply = reply?;
        let AckSubject {
            attempt,
            stream_sequence,
            consumer_sequence,
            published_nanos,
            pending,
            ..
        } = AckSubject::parse(&reply)?;
        let job = Self(Arc::new(Inner {
            subject,
            reply,
            headers,
            payload,
            attempt,
            stream_sequence,
            consumer_sequence,
            published_nanos,
            pending,
            received,
            key: OnceLock::new(),
            error: OnceLock::new(),
        }));
        Some((job, Delivery { attempt, bytes: u32::try_from(length).unwrap_or(u32::MAX) }))
    }

    /// The subject that it was published to.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// The body.
    pub fn payload(&self) -> &Bytes {
        &self.0.payload
    }

    /// The body, read as JSON. One that does not fit is a permanent failure.
    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Failure> {
        serde_json::from_slice(self.payload()).map_err(Failure::permanent)
    }

    /// All headers.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.headers.as_ref()
    }

    /// The first value of a header. Letter case matters only if it tells two headers apart.
    pub fn header(&self, name: &str) -> Option<&str> {
        let find = |is_same: fn(&str, &str) -> bool| {
            self.headers()?.iter().find(|(known, _)| is_same(known.as_ref(), name))
        };
        let (_, values) = find(|a, b| a == b).or_else(|| find(str::eq_ignore_ascii_case))?;
        values.first().map(HeaderValue::as_str)
    }

    /// How often the server has delivered the message, this time included.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The message's place in the stream, which is the same on every attempt.
    pub fn stream_sequence(&self) -> u64 {
        self.0.stream_sequence
    }

    /// This delivery's place among all deliveries of the consumer.
    pub fn consumer_sequence(&self) -> u64 {
        self.0.consumer_sequence
    }

    /// When the stream stored the message, by the server's clock.
    pub fn published(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.0.published_nanos)
    }

    /// When this delivery reached the pool.
    pub fn received(&self) -> Instant {
        self.0.received
    }

    /// How many messages still waited for their first delivery when this one was sent.
    pub fn pending(&self) -> u64 {
        self.0.pending
    }

    /// The business key, if the pool has a [`Key`](crate::Key) and the message has one. Pass it to
    /// services that take an idempotency key.
    pub fn key(&self) -> Option<&str> {
        self.0.key.get().map(String::as_str)
    }

    /// Why this attempt failed, once it has. For an [`Observer`](crate::Observer).
    pub fn error(&self) -> Option<&str> {
        self.0.error.get().map(String::as_str)
    }

    pub(crate) fn set_key(&self, key: String) {
        self.0.key.get_or_init(|| key);
    }

    pub(crate) fn set_error(&self, error: String) {
        self.0.error.get_or_init(|| error);
    }

    /// Where replies go. The last holder gets it without a copy.
    pub(crate) fn into_reply(self) -> Subject {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.reply.clone(), |inner| inner.reply)
    }

    pub(crate) fn letter(&self, consumer: &str, reason: ParkReason) -> Letter {
        Letter {
            subject: self.0.subject.clone(),
            headers: self.0.headers.clone().unwrap_or_default(),
            payload: self.0.payload.clone(),
            origin: Origin {
                consumer: consumer.to_owned(),
                sequence: self.stream_sequence(),
                published: Timestamp::from_nanosecond(self.0.published_nanos.into()).ok(),
            },
            attempts: self.attempt().into(),
            reason: match reason {
                ParkReason::Exhausted => Reason::Exhausted,
                ParkReason::Permanent => Reason::Permanent,
                ParkReason::CrashLimit => Reason::CrashLimit,
                ParkReason::Interrupted => Reason::Interrupted,
            },
            error: self.error().map(str::to_owned),
            key: self.key().map(str::to_owned),
        }
    }
}

/// Leaves out payload and headers, which may hold secrets.
impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("subject", &self.subject())
            .field("stream_sequence", &self.stream_sequence())
            .field("attempt", &self.attempt())
            .finish_non_exhaustive()
    }
}

/// A [`Job`] being made for a test.
#[must_use]
pub struct Sample(Inner);

impl Sample {
    /// Sets the delivery count, which is 1 otherwise.
    pub fn attempt(self, attempt: u32) -> Self {
        Self(Inner { attempt, ..self.0 })
    }

    /// Sets the stream sequence, which is 1 otherwise.
    pub fn stream_sequence(self, stream_sequence: u64) -> Self {
        Self(Inner { stream_sequence, ..self.0 })
    }

    /// Adds a header.
    pub fn header(mut self, name: impl IntoHeaderName, value: impl IntoHeaderValue) -> Self {
        self.0.headers.get_or_insert_default().append(name, value);
        self
    }

    /// Sets the business key.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self(Inner { key: key.into().into(), ..self.0 })
    }

    /// The job.
    pub fn build(self) -> Job {
        Job(Arc::new(self.0))
    }
}
