//! Runs a side effect once for each business key, with a key-value bucket as the memory.

mod claim;
mod record;

use crate::{ApiError, Error, Failure};
use ackwise_text::printable;
use async_nats::jetstream::{Context, kv, stream};
use claim::Claim;
use futures_util::FutureExt;
use record::token;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::time::Duration;

const SHORTEST_LEASE: Duration = Duration::from_millis(100);
const LONGEST_LEASE: Duration = Duration::from_secs(24 * 3600);

/// The settings of a [`Guard`]. A bucket that exists keeps its own `remember_for` and `replicas`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardOptions {
    /// The key-value bucket: `ackwise-idempotency` by default. Consumers can share one.
    pub bucket: String,
    /// How long a finished key is remembered: 7 days by default. Zero is for ever.
    pub remember_for: Duration,
    /// How long a claim outlives its holder: 30 s by default.
    pub lease: Duration,
    /// By default those of the source stream.
    pub replicas: Option<usize>,
}

impl Default for GuardOptions {
    fn default() -> Self {
        Self {
            bucket: "ackwise-idempotency".into(),
            remember_for: Duration::from_secs(7 * 24 * 3600),
            lease: Duration::from_secs(30),
            replicas: None,
        }
    }
}

/// What [`Guard::once`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guarded {
    /// It ran the side effect, which succeeded.
    Ran,
    /// The side effect had happened before.
    Duplicate,
}

/// Runs a side effect once for each business key of one consumer, across all its workers.
///
/// [`Builder::idempotent`](crate::Builder::idempotent) puts one around a pool's handler.
///
/// One window stays open, as with any guard outside the system that it protects: if the worker
/// dies or is cancelled after the side effect and before its record is stored, the next attempt
/// runs it again. To close that, pass [`Job::key`](crate::Job::key) to the other system.
#[derive(Clone, Debug)]
pub struct Guard {
    store: kv::Store,
    scope: String,
    lease: Duration,
}

impl Guard {
    /// Opens the bucket, and creates it if there is none.
    pub async fn open(
        jetstream: &Context,
        stream: &str,
        consumer: &str,
        options: &GuardOptions,
    ) -> Result<Self, Error> {
        let GuardOptions { bucket, lease, .. } = options;
        if bucket.is_empty()
            || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
        {
            return Err(Error::Invalid(format!("{bucket:?} is not a valid bucket name")));
        }
        if !(SHORTEST_LEASE..=LONGEST_LEASE).contains(lease) {
            return Err(Error::Invalid("the guard's lease must be from 100ms to 24h".into()));
        }
        check_memory(options, options.remember_for)?;
        let store = match jetstream.get_key_value(bucket).await {
            Ok(store) => store,
            Err(_) => create(jetstream, stream, options).await?,
        };
        check_memory(options, store.stream.cached_info().config.max_age)?;
        let scope = format!("{}.{}.", token(stream), token(consumer));
        Ok(Self { store, scope, lease: *lease })
    }

    /// Runs `effect` unless it has succeeded for this key before.
    ///
    /// While another attempt holds the key, this waits for its result. After a failure the key is
    /// free again. `effect` never starts without a claim, and is cancelled if the claim cannot be
    /// renewed.
    pub async fn once(
        &self,
        key: &str,
        effect: impl Future<Output = Result<(), Failure>>,
    ) -> Result<Guarded, Failure> {
        let name = self.scope.clone() + &token(key);
        let mut claim = Claim::new(&self.store, name, self.lease);
        let is_ours = claim.acquire().await.map_err(|cause| {
            format!("the key could not be claimed in bucket {}: {cause}", self.store.name)
        })?;
        if !is_ours {
            return Ok(Guarded::Duplicate);
        }
        let result = tokio::select! {
            biased;
            result = AssertUnwindSafe(effect).catch_unwind() => result,
            () = claim.keep() => return Err("the claim on the key could not be renewed".into()),
        };
        match result {
            // The ack must leave even with no record, since it is the only protection left.
            Ok(Ok(())) if claim.finish().await => {}
            Ok(Ok(())) => tracing::warn!("key {} is done, but not recorded", printable(key)),
            Ok(Err(failure)) => {
                claim.release().await;
                return Err(failure);
            }
            Err(panic) => {
                claim.release().await;
                resume_unwind(panic);
            }
        }
        Ok(Guarded::Ran)
    }
}

fn check_memory(options: &GuardOptions, remembers_for: Duration) -> Result<(), Error> {
    if remembers_for.is_zero() || remembers_for >= options.lease {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "bucket {} would forget a key after {remembers_for:?}, before its lease of {:?} is over",
        options.bucket, options.lease
    )))
}

async fn create(
    jetstream: &Context,
    stream: &str,
    options: &GuardOptions,
) -> Result<kv::Store, Error> {
    let request = &format!("opening bucket {}", options.bucket);
    let num_replicas = match options.replicas {
        Some(replicas) => replicas,
        None => {
            let source = jetstream.get_stream(stream).await;
            source.map_err(|e| ApiError::no_answer(request, e))?.cached_info().config.num_replicas
        }
    };
    // The stream that `create_key_value` would make; that call cannot read a 2.9 server's account.
    let config = stream::Config {
        name: format!("KV_{}", options.bucket),
        description: Some("Business keys whose side effect is running or done".into()),
        subjects: vec![format!("$KV.{}.>", options.bucket)],
        max_messages_per_subject: 1,
        max_age: options.remember_for,
        num_replicas,
        discard: stream::DiscardPolicy::New,
        allow_rollup: true,
        allow_direct: true,
        deny_delete: true,
        ..Default::default()
    };
    // If this fails, another worker may have been first.
    let refusal = jetstream.create_stream(config).await.err().map(|cause| cause.to_string());
    let found = jetstream.get_key_value(&options.bucket).await;
    Ok(found.map_err(|cause| ApiError::no_answer(request, refusal.unwrap_or(cause.to_string())))?)
}
