//! Proves, on a consumer of its own, that a late ack repeats no side effect.

mod builtin;
mod own;
mod receipts;
mod record;
mod script;
mod stage;
mod tap;

pub use own::OwnWorker;
pub use record::{KeyResult, Record, Step};

use crate::{Error, Folder, Profile};
use ackwise_delivery::ConsumerSettings;
use ackwise_leftovers::answer_while_alive;
use ackwise_snapshot::duration::format;
use async_nats::jetstream::Context;
use stage::Stage;
use std::time::Duration;

const SHORTEST_DEADLINE: Duration = Duration::from_millis(50);
const LONGEST_HOLD: Duration = Duration::from_secs(30 * 60);
const MOST_ATTEMPTS: u32 = 10_000;

/// What to prove.
#[derive(Clone, Debug)]
pub struct Drill {
    /// The settings to start from and roll back to.
    pub settings: ConsumerSettings,
    /// The change that should stop the redelivery.
    pub proposed: ConsumerSettings,
    /// How long a slow handler keeps its ack back.
    pub hold: Duration,
    /// The real consumer, whose retention is copied and for which the change is written out.
    pub original: Option<Profile>,
    /// Whether the built-in worker runs its side effect under the idempotency guard.
    pub guard: bool,
    /// The header that carries the business key.
    pub key_header: String,
    /// The body of a message, in which `{key}` stands for the business key.
    pub payload: String,
    /// The user's worker, in place of the built-in one.
    pub worker: Option<OwnWorker>,
}

impl Drill {
    /// A hold that is clearly past the first deadline.
    pub fn hold_past(settings: &ConsumerSettings) -> Duration {
        let deadline = settings.deadline(1);
        deadline.saturating_add((deadline / 2).max(Duration::from_millis(250)))
    }

    /// Refuses a drill that could not show anything, or that no server would take.
    pub fn check(&self) -> Result<(), Error> {
        let deadline = self.settings.deadline(1);
        for settings in [&self.settings, &self.proposed] {
            settings.check(None).map_err(|refusal| Error::Invalid(refusal.to_string()))?;
        }
        let problem = if deadline < SHORTEST_DEADLINE {
            format!("no handler can meet a deadline of {}; the least is 50ms", format(deadline))
        } else if self.hold <= deadline {
            format!("the hold must be longer than the deadline of {}", format(deadline))
        } else if self.hold > LONGEST_HOLD {
            format!(
                "a hold of {} is past the limit of 30m; shorten the deadline",
                format(self.hold)
            )
        } else if self.settings.max_deliver == Some(1) {
            "with max_deliver 1 nothing is delivered again, so there is nothing to prove".into()
        } else if self.proposed.max_deliver > Some(MOST_ATTEMPTS) {
            format!("the poison message would take too long; the most attempts is {MOST_ATTEMPTS}")
        } else if self.key_header.parse::<async_nats::HeaderName>().is_err()
            || self.key_header.is_empty()
        {
            format!("{:?} cannot be the name of a header", self.key_header)
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem))
    }

    /// Runs the steps, and tells `on_step` of each. However it ends, even by `stop`, it writes what
    /// it has to `folder` and removes the streams that it made.
    pub async fn run(
        &self,
        context: &Context,
        folder: &Folder,
        stop: impl Future,
        mut on_step: impl FnMut(&Step),
    ) -> Result<Record, Error> {
        self.check()?;
        let mut stage = Stage::new(self, context, folder)?;
        let _alive = answer_while_alive(context.client(), &stage.names.id).await?;
        let mut record = Record::new(self, context);
        let outcome = tokio::select! {
            outcome = script::play(&mut stage, &mut record, &mut on_step) => outcome,
            _ = stop => Err(Error::Interrupted),
        };
        record.passed = outcome.is_ok() && record.steps.iter().all(|step| step.passed);
        record.error = outcome.as_ref().err().map(ToString::to_string);
        let kept = folder
            .write_json("drill.json", &record)
            .and(folder.write_json("receipts.json", &stage.receipts.all()));
        let cleared = stage.clear().await;
        outcome.and(kept).and(cleared).map(|()| record)
    }
}
