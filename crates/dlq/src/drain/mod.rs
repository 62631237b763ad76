//! Replay and purge: one walk over the entries, in steps, which removes each once it is dealt with.
//!
//! The removal is the record of progress, so running the same command again resumes. Where entries
//! are removed in bulk, a checkpoint in the audit stream stands in until they are.

mod remove;
mod replay;
mod walk;

pub use replay::Replay;

use crate::{DeadLetters, Error, Filter};
use replay::Destination;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use std::ops::ControlFlow;
use walk::Walk;

/// Which entries to replay or purge, and how.
#[derive(Clone, Debug, Default)]
pub struct Job {
    /// Which entries. Those parked after the job starts are never included.
    pub filter: Filter,
    /// Stop after this many.
    pub limit: Option<u64>,
    /// The most entries a second.
    pub rate: Option<NonZeroU32>,
    /// Only count.
    pub dry_run: bool,
    /// Who asks, for the audit record.
    pub who: String,
}

/// What a replay or purge has done, or in a dry run would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Entries in the stream at the start.
    pub total: u64,
    /// The highest id at the start.
    pub through: u64,
    /// Entries looked at.
    pub scanned: u64,
    /// Entries replayed or purged.
    pub done: u64,
    /// Those among them that came from an advisory, and so may have succeeded late.
    pub from_advisory: u64,
    /// Matching entries kept because they have no payload to replay.
    pub payload_gone: u64,
    /// Matching entries kept because they have been replayed too often.
    pub looping: u64,
    /// Matching entries kept because their copy could not be stored.
    pub failed: u64,
    /// Entries kept because they cannot be read, which may or may not match.
    pub unreadable: u64,
    /// Why the first failed or unreadable entry was kept.
    pub first_problem: Option<String>,
    /// The caller stopped it early.
    pub interrupted: bool,
}

impl DeadLetters {
    /// Publishes entries again, and removes each after the server has confirmed its copy.
    ///
    /// `progress` is called often, and can stop the job between steps. The original's `Nats-*`
    /// headers are left out. Fails with [`Error::OtherConsumers`] rather than deliver a message
    /// again to a consumer that did not give it up.
    pub async fn replay(
        &self,
        job: &Job,
        replay: &Replay,
        mut progress: impl FnMut(&Report) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        let store = &*self.0;
        let destination = Destination::find(store, replay).await?;
        if !job.dry_run && destination.may_reach_others() {
            let rehearsal = Job { dry_run: true, ..job.clone() };
            let mut quietly = |report: &Report| progress(&report.without_effect());
            let report = Walk::run(store, &rehearsal, Some(&destination), &mut quietly).await?;
            if report.interrupted {
                return Ok(report.without_effect());
            }
        }
        Walk::run(store, job, Some(&destination), &mut progress).await
    }

    /// Deletes entries for good. `progress` is called often, and can stop the job between steps.
    pub async fn purge(
        &self,
        job: &Job,
        mut progress: impl FnMut(&Report) -> ControlFlow<()>,
    ) -> Result<Report, Error> {
        Walk::run(&self.0, job, None, &mut progress).await
    }
}

impl Report {
    fn without_effect(&self) -> Self {
        let Self { total, through, scanned, interrupted, .. } = *self;
        Self { total, through, scanned, interrupted, ..Self::default() }
    }
}
