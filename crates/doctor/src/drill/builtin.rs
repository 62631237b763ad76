//! The drill's own worker: the pool with its heartbeats off, and a side effect that is a receipt.

use super::receipts::{Event, Receipts};
use super::stage::Stage;
use crate::Error;
use ackwise_dlq::{DeadLetters, Letter, Origin, Reason};
use ackwise_worker_pool::{
    Failure, Guard, GuardOptions, Guarded, Job, Key, OnFailure, Policy, Pool,
};
use std::sync::Arc;
use std::time::Duration;

/// The header that makes this worker fail.
pub(super) const POISON: &str = "Ackwise-Drill-Poison";

/// When it gives up, if the server never does.
const OWN_BUDGET: u32 = 3;

struct Worker {
    receipts: Receipts,
    guard: Option<Guard>,
    /// Where it parks, if there is no MaxDeliver to end a poison message.
    dead_letters: Option<DeadLetters>,
    consumer: String,
}

/// Binds the worker, and gives the future that runs it.
pub(super) async fn start(
    stage: &Stage<'_>,
    dead_letters: &DeadLetters,
) -> Result<impl Future<Output = Error> + Send + use<>, Error> {
    let (drill, names, context) = (stage.drill, &stage.names, stage.context);
    let failed = |cause: ackwise_worker_pool::Error| Error::failed("the built-in worker", cause);
    let options = GuardOptions { bucket: names.bucket.clone(), ..GuardOptions::default() };
    let guard = match drill.guard {
        true => Some(
            Guard::open(context, &names.stream, &names.consumer, &options).await.map_err(failed)?,
        ),
        false => None,
    };
    let worker = Arc::new(Worker {
        receipts: stage.receipts.clone(),
        guard,
        dead_letters: drill.proposed.max_deliver.is_none().then(|| dead_letters.clone()),
        consumer: names.consumer.clone(),
    });
    let policy = Policy {
        heartbeats: false,
        on_failure: OnFailure::Nak,
        max_attempts: None,
        parks: false,
        paced_naks: false,
        handler_timeout: Duration::from_secs(24 * 3600),
        ..Policy::default()
    };
    let pool = Pool::builder(context, &names.stream, &names.consumer)
        .policy(policy)
        .key(Key::header(&drill.key_header))
        .refresh_every(Duration::from_millis(500));
    let running =
        pool.bind().await.map_err(failed)?.run(move |job| Arc::clone(&worker).handle(job));
    Ok(async move {
        running.await.map_or_else(failed, |_| Error::failed("the built-in worker", "it stopped"))
    })
}

impl Worker {
    async fn handle(self: Arc<Self>, job: Job) -> Result<(), Failure> {
        let (sequence, attempt) = (job.stream_sequence(), job.attempt());
        let note = |event| self.receipts.note(sequence, attempt, event);
        note(Event::Delivered);
        let outcome = match job.header(POISON) {
            Some(_) => self.fail(&job).await,
            None => self.work(&job, note).await,
        };
        note(match &outcome {
            Ok(()) => Event::Ack,
            Err(failure) if failure.is_permanent() => Event::Term,
            Err(_) => Event::Nak,
        });
        outcome
    }

    async fn work(&self, job: &Job, note: impl Fn(Event)) -> Result<(), Failure> {
        let effect = async {
            note(Event::Effect);
            Ok(())
        };
        match &self.guard {
            None => effect.await?,
            Some(guard) => {
                let key = job.key().ok_or("the message has no business key")?;
                if guard.once(key, effect).await? == Guarded::Duplicate {
                    note(Event::EffectSkipped);
                }
            }
        }
        if self.receipts.is_held(job.stream_sequence(), job.attempt()) {
            note(Event::Held);
            self.receipts.released(job.stream_sequence()).await;
        }
        Ok(())
    }

    async fn fail(&self, job: &Job) -> Result<(), Failure> {
        let Some(dead_letters) = self.dead_letters.as_ref().filter(|_| job.attempt() >= OWN_BUDGET)
        else {
            return Err(Failure::retry("poison"));
        };
        // Before the Term, which deletes the original from a work queue.
        let origin = Origin {
            consumer: self.consumer.clone(),
            sequence: job.stream_sequence(),
            published: None,
        };
        let letter = Letter::new(job.subject(), job.payload().clone(), origin, Reason::Exhausted);
        dead_letters.park(Letter { attempts: job.attempt().into(), ..letter }).await?;
        Err(Failure::permanent("poison"))
    }
}
