//! The walk that replay and purge share.

use super::replay::Destination;
use super::{Job, Report};
use crate::audit::Trail;
use crate::envelope::PARTS;
use crate::scan::Scan;
use crate::store::Store;
use crate::stored::StoredMessage;
use crate::{Checkpoint, Entry, Error, Payloads, StreamSettings, Via};
use async_nats::Subject;
use futures_util::future::join_all;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::ops::{ControlFlow, RangeInclusive};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Bounds what a crash can leave published and not yet recorded.
const STEP: usize = 1024;
const STEP_BYTES: usize = 8 << 20;
/// A smaller step is removed entry by entry.
const BULK: usize = STEP / 2;
const STEPS_A_SECOND: u32 = 20;

struct Chosen {
    entry: Entry,
    /// The entry's own subject, if it has parts.
    parted: Option<Subject>,
}

pub(super) struct Walk<'a, P> {
    store: &'a Store,
    job: &'a Job,
    /// `None` in a purge.
    destination: Option<&'a Destination<'a>>,
    progress: P,
    /// `None` in a dry run.
    trail: Option<Trail<'a>>,
    epoch: i64,
    report: Report,
    others: BTreeSet<String>,
    /// The lowest id that stays in the stream, as far as the walk has come.
    first_kept: u64,
    /// The ids at the front of the stream that are dealt with and not yet removed.
    unremoved: Option<RangeInclusive<u64>>,
    next_step: Instant,
}

impl<'a, P: FnMut(&Report) -> ControlFlow<()>> Walk<'a, P> {
    pub(super) async fn run(
        store: &'a Store,
        job: &'a Job,
        destination: Option<&'a Destination<'a>>,
        progress: P,
    ) -> Result<Report, Error> {
        let mut info = store.info().await?;
        let mut trail = None;
        if !job.dry_run {
            let action = if destination.is_some() { "replay" } else { "purge" };
            let (like, request) = (StreamSettings::of(&info.config), request(job, destination));
            trail = Some(Trail::open(store, &like, action, &job.who, request).await?);
            store.finish_last_run().await?;
            info = store.info().await?;
        }
        let filter = &job.filter;
        let report = Report {
            total: info.state.entries(),
            through: info.state.last_seq,
            ..Report::default()
        };
        let first = filter.ids.first().copied().unwrap_or(1).max(1);
        let bounds = [filter.ids.last().copied(), filter.through];
        let last = bounds.into_iter().flatten().fold(report.through, u64::min);
        let headers_only = job.dry_run || destination.is_none();
        let scan = Scan::new(&store.api, &store.name, first..=last, headers_only);

        if let Some(trail) = &mut trail {
            trail.write("started", &report, None).await?;
        }
        let mut walk = Self {
            store,
            job,
            destination,
            progress,
            trail,
            epoch: info.epoch(),
            report,
            others: BTreeSet::new(),
            first_kept: if first == 1 { u64::MAX } else { 0 },
            unremoved: None,
            next_step: Instant::now(),
        };
        let walked = walk.through(scan).await;
        let walked = walked.and(walk.remove_front().await);
        let audited = match &mut walk.trail {
            Some(trail) => trail.write("ended", &walk.report, walked.as_ref().err()).await,
            None => Ok(()),
        };
        walked.and(audited).map(|()| walk.report)
    }

    async fn through(&mut self, mut scan: Scan) -> Result<(), Error> {
        let paced = self.job.rate.map_or(STEP, |rate| rate.get().div_ceil(STEPS_A_SECOND) as usize);
        let (mut step, mut bytes) = (Vec::new(), 0);
        while self.wants(0) {
            let batch = scan.batch().await?;
            if batch.is_empty() {
                break;
            }
            for message in batch {
                if !self.wants(0) {
                    break;
                }
                let id = message.sequence;
                let Some(chosen) = self.choose(message).await? else {
                    self.first_kept = self.first_kept.min(id);
                    continue;
                };
                bytes += chosen.entry.size;
                step.push(chosen);
                // Only its outcome tells whether a step that fills the limit is the last.
                if step.len() >= paced.min(STEP) || bytes >= STEP_BYTES || !self.wants(step.len()) {
                    self.take(std::mem::take(&mut step)).await?;
                    bytes = 0;
                }
            }
            self.take(std::mem::take(&mut step)).await?;
            bytes = 0;
        }
        self.check_others()
    }

    fn wants(&self, chosen: usize) -> bool {
        !self.report.interrupted
            && self.job.limit.is_none_or(|limit| self.report.done + (chosen as u64) < limit)
    }

    fn check_others(&self) -> Result<(), Error> {
        if self.others.is_empty() {
            return Ok(());
        }
        Err(Error::OtherConsumers(self.others.iter().cloned().collect()))
    }

    /// The entry, if it matches and can be dealt with.
    async fn choose(&mut self, message: StoredMessage) -> Result<Option<Chosen>, Error> {
        if self.store.subjects.is_part(&message.subject) {
            return Ok(None);
        }
        self.report.scanned += 1;
        let parted = message.headers.get(PARTS).map(|_| message.clone());
        let Some(mut entry) = self.read(message, Payloads::Skip).await? else { return Ok(None) };
        if !self.job.filter.matches(&entry) {
            return Ok(None);
        }
        if let Some(destination) = self.destination {
            if let Some(message) = parted.clone() {
                let Some(whole) = self.read(message, Payloads::Read).await? else {
                    return Ok(None);
                };
                entry = whole;
            }
            if entry.payload_gone {
                self.report.payload_gone += 1;
                return Ok(None);
            }
            if entry.replays() >= destination.options.max_replays {
                self.report.looping += 1;
                return Ok(None);
            }
            if let Some(obstacle) = destination.obstacle(&entry) {
                self.fail(entry.id, obstacle);
                return Ok(None);
            }
            self.others.extend(destination.others(&entry).map(str::to_owned));
        }
        Ok(Some(Chosen { entry, parted: parted.map(|message| message.subject) }))
    }

    async fn read(
        &mut self,
        message: StoredMessage,
        payloads: Payloads,
    ) -> Result<Option<Entry>, Error> {
        match self.store.unseal(message, payloads).await {
            Err(error @ Error::Unreadable { .. }) => {
                self.report.unreadable += 1;
                self.report.first_problem.get_or_insert_with(|| error.to_string());
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    fn fail(&mut self, id: u64, problem: impl std::fmt::Display) {
        self.first_kept = self.first_kept.min(id);
        self.report.failed += 1;
        self.report.first_problem.get_or_insert_with(|| format!("entry {id}: {problem}"));
    }

    fn tell(&mut self) {
        self.report.interrupted |= (self.progress)(&self.report).is_break();
    }

    async fn take(&mut self, mut step: Vec<Chosen>) -> Result<(), Error> {
        let mut result = Ok(());
        if self.job.dry_run {
            self.count(&step);
        } else if !step.is_empty() && self.wait_for_turn(step.len()).await {
            self.check_others()?;
            if let Some(destination) = self.destination {
                result = self.publish(destination, &mut step).await;
            }
            self.count(&step);
            result = self.remove(&step).await.and(result);
        }
        self.tell();
        result
    }

    fn count(&mut self, step: &[Chosen]) {
        self.report.done += step.len() as u64;
        self.report.from_advisory +=
            step.iter().filter(|c| c.entry.via == Via::Advisory).count() as u64;
    }

    /// False if the caller stops the job meanwhile. Time lost is not made up for with a burst.
    async fn wait_for_turn(&mut self, entries: usize) -> bool {
        let Some(rate) = self.job.rate else { return true };
        let turn = self.next_step.max(Instant::now());
        while Instant::now() < turn && !self.report.interrupted {
            sleep_until(turn.min(Instant::now() + Duration::from_millis(100))).await;
            self.tell();
        }
        self.next_step = turn + Duration::from_secs(entries as u64) / rate.get();
        !self.report.interrupted
    }

    /// Leaves in `step` the entries whose copies are confirmed. An outage is an error.
    async fn publish(
        &mut self,
        destination: &Destination<'_>,
        step: &mut Vec<Chosen>,
    ) -> Result<(), Error> {
        let copies = step.iter().map(|chosen| destination.message(&chosen.entry, self.epoch));
        let outcomes = join_all(copies.map(|copy| self.store.publisher.publish(copy))).await;
        let mut outage = None;
        for (chosen, outcome) in std::mem::take(step).into_iter().zip(outcomes) {
            match outcome {
                Ok(_) => step.push(chosen),
                Err(cause) => {
                    let error = Error::NotStored { stream: destination.stream.name.clone(), cause };
                    self.fail(chosen.entry.id, &error);
                    outage = outage.or((!error.is_refused_write()).then_some(error));
                }
            }
        }
        outage.map_or(Ok(()), Err)
    }

    async fn remove(&mut self, step: &[Chosen]) -> Result<(), Error> {
        for subject in step.iter().filter_map(|chosen| chosen.parted.as_ref()) {
            self.store.remove_parts(subject).await?;
        }
        let ids: Vec<_> = step.iter().map(|chosen| chosen.entry.id).collect();
        let last = step
            .last()
            .map(|Chosen { entry, .. }| Checkpoint { id: entry.id, parked: entry.parked });
        let checkpoint = last.filter(|last| ids.len() >= BULK && last.id < self.first_kept);
        if checkpoint.is_none() {
            self.store.remove(&ids).await?;
        }
        if let Some(trail) = &mut self.trail {
            trail.note(&ids, checkpoint, &self.report).await?;
        }
        let Some(Checkpoint { id, .. }) = checkpoint else { return Ok(()) };
        let first = self.unremoved.as_ref().map_or(ids[0], |ids| *ids.start());
        self.unremoved = Some(first..=id);
        // A fixed share of the rest each time keeps the server's work linear.
        if (id - first) * 4 >= self.report.through - id {
            self.remove_front().await?;
        }
        Ok(())
    }

    async fn remove_front(&mut self) -> Result<(), Error> {
        match self.unremoved.take() {
            Some(ids) => self.store.remove_through(*ids.end()).await,
            None => Ok(()),
        }
    }
}

fn request(job: &Job, destination: Option<&Destination>) -> Map<String, Value> {
    let mut request = job.filter.conditions();
    let replay = destination.map(|destination| destination.options);
    let options = [
        ("limit", json!(job.limit)),
        ("to", json!(replay.and_then(|replay| replay.to.as_ref()))),
        ("allow_other_consumers", json!(replay.map(|replay| replay.allow_other_consumers))),
        ("max_replays", json!(replay.map(|replay| replay.max_replays))),
    ];
    request.extend(
        options.into_iter().filter(|(_, set)| !set.is_null()).map(|(name, set)| (name.into(), set)),
    );
    request
}
