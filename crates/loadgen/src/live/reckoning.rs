//! Checks the record of a run against the server's streams and counters.

use super::error::{Doing, Error};
use super::messages::number_of;
use super::queue::{ConsumerView, Queue};
use super::tape::Tape;
use super::watch::COUNTERS_SETTLE;
use ackwise_api as api;
use ackwise_dlq::{Payloads, Service};
use ackwise_experiment::Nanos;
use ackwise_experiment::record::Closing;
use ackwise_snapshot::StreamCounters;
use async_nats::Client;
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::SignedDuration;
use serde_json::json;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

/// How long a message that seems lost gets to turn up: its advisory may be on its way.
const RECOUNT_FOR: Duration = Duration::from_secs(2);
const SERVICE_PATIENCE: Duration = Duration::from_secs(120);
/// Fetching a message costs about as much as listing this many deleted ones.
const GAPS_PER_FETCH: u64 = 200;
const MOST_GAPS_LISTED: u64 = 2_000_000;
const FETCHES_AT_ONCE: usize = 128;

/// What the server holds once the workers have stopped.
pub(super) struct Reckoning {
    pub(super) consumer: ConsumerView,
    at: Nanos,
    backlog_stored_in: Option<Nanos>,
    stored: RangeInclusive<u64>,
    gaps: HashSet<u64>,
}

pub(super) struct Auditor<'a> {
    pub(super) queue: &'a Queue<'a>,
    pub(super) tape: &'a Tape,
    pub(super) service: Option<&'a Service>,
    /// How far the server's clock is ahead of ours.
    pub(super) skew: SignedDuration,
}

impl Reckoning {
    pub(super) fn with_closing<T>(&self, read: impl FnOnce(&Closing<'_>) -> T) -> T {
        read(&Closing {
            at: self.at,
            server: self.consumer.counters,
            in_stream: &|sequence| {
                self.stored.contains(&sequence) && !self.gaps.contains(&sequence)
            },
            backlog_stored_in: self.backlog_stored_in,
        })
    }
}

impl Auditor<'_> {
    /// Lets the stopped workers' last replies take effect, and nothing else: an ack on its way
    /// would pass for an unfinished message and hide a lost one, and age would go on removing more.
    pub(super) async fn bring_to_rest(&self, connections: Vec<Client>) -> Result<(), Error> {
        self.queue.stop_ageing(&self.tape.clock).await?;
        if self.queue.consumer_soon().await?.counters.num_ack_pending > 0 {
            join_all(connections.iter().map(api::round_trip)).await;
            tokio::time::sleep(COUNTERS_SETTLE).await;
        }
        Ok(())
    }

    /// Reads in the order that a message moves, from consumer to dead letters, so that one on its
    /// way is seen twice and not missed.
    pub(super) async fn reckon(
        &self,
        at: Nanos,
        backlog_stored_in: Option<Nanos>,
    ) -> Result<Reckoning, Error> {
        let started = Instant::now();
        loop {
            let is_last_count = started.elapsed() > RECOUNT_FOR;
            let consumer = self.queue.consumer_soon().await?;
            self.read_dead_letters().await?;
            let (stored, gaps) = self.read_stream().await?;
            let reckoning = Reckoning { consumer, at, backlog_stored_in, stored, gaps };
            let tally = reckoning.with_closing(|closing| self.tape.recorder.lock().tally(closing));
            if tally.lost == 0 || is_last_count {
                return Ok(reckoning);
            }
            tokio::time::sleep(RECOUNT_FOR / 8).await;
        }
    }

    async fn read_dead_letters(&self) -> Result<(), Error> {
        let Some(service) = self.service else { return Ok(()) };
        service.caught_up(SERVICE_PATIENCE).await.doing("wait for the advisory service")?;
        let mut entries = service.dead_letters().entries(Payloads::Read);
        while let Some(entry) = entries.try_next().await.doing("read the dead letters")? {
            let number = number_of(Some(&entry.letter.headers), &entry.letter.payload);
            if let Some(number) = number.filter(|_| !entry.payload_gone) {
                let at = self.tape.clock.at(entry.parked - self.skew);
                self.tape.recorder.lock().dead_lettered(at, number);
            }
        }
        Ok(())
    }

    /// The stream's first and last sequence, and which of the open messages between them are gone.
    async fn read_stream(&self) -> Result<(RangeInclusive<u64>, HashSet<u64>), Error> {
        let Queue { context, names, .. } = self.queue;
        let subject = format!("STREAM.INFO.{}", names.stream);
        let ask = async |list_gaps: bool| {
            let reply =
                api::insist(context, &subject, &json!({ "deleted_details": list_gaps })).await;
            let reply = reply.doing("read the run's stream")?;
            let state = StreamCounters::from_reply(&reply);
            Ok::<_, Error>((state.doing("read the run's stream")?, reply))
        };
        let (state, _) = ask(false).await?;
        let stored = state.first_seq..=state.last_seq;
        if state.num_deleted == 0 {
            return Ok((stored, HashSet::new()));
        }
        let open: Vec<u64> =
            self.tape.recorder.lock().open_sequences().filter(|s| stored.contains(s)).collect();
        if state.num_deleted <= (open.len() as u64 * GAPS_PER_FETCH).min(MOST_GAPS_LISTED) {
            let (state, reply) = ask(true).await?;
            let gaps = reply["state"]["deleted"].as_array().into_iter().flatten();
            return Ok((
                state.first_seq..=state.last_seq,
                gaps.filter_map(|gap| gap.as_u64()).collect(),
            ));
        }
        let get = format!("STREAM.MSG.GET.{}", names.stream);
        let fetch =
            async |sequence: u64| match api::insist(context, &get, &json!({ "seq": sequence }))
                .await
            {
                Err(error) if error.is_not_found() => Ok(Some(sequence)),
                other => other.map(|_| None).doing("look for an unfinished message"),
            };
        let fetches = stream::iter(open).map(fetch).buffer_unordered(FETCHES_AT_ONCE);
        Ok((stored, fetches.try_filter_map(async |gap| Ok(gap)).try_collect().await?))
    }
}
