//! One attempt's hold on a business key. Every change of holder is a compare-and-set.

use super::record::Record;
use async_nats::jetstream::kv::{Entry, Operation, Store, UpdateErrorKind};
use std::time::{Duration, SystemTime};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// The entry that is written in order to read the server's clock. Keys have three tokens.
const CLOCK: &str = "clock";

pub(super) struct Claim<'a> {
    store: &'a Store,
    name: String,
    running: Record,
    lease: Duration,
    revision: u64,
    /// When the last write that succeeded was sent. Nobody takes over within a lease of this.
    renewed: Instant,
}

/// Another attempt's claim, as last seen.
struct Rival {
    revision: u64,
    seen: Instant,
    /// How old it was by then, if the server's clock has been read.
    age: Option<Duration>,
}

impl<'a> Claim<'a> {
    pub(super) fn new(store: &'a Store, name: String, lease: Duration) -> Self {
        let holder = nuid::next().to_string();
        let running = Record::Running { holder, lease_ms: lease.as_millis() as u64 };
        Self { store, name, running, lease, revision: 0, renewed: Instant::now() }
    }

    /// Waits until the key is ours, or gives `false` once its side effect has happened.
    pub(super) async fn acquire(&mut self) -> Result<bool, String> {
        let (mut is_free, mut rival) = (true, None);
        let (mut pause, mut answered) = (FIRST_PAUSE, Instant::now());
        loop {
            let mut trouble = None;
            if std::mem::take(&mut is_free) {
                match self.write().await {
                    Ok(true) if self.renewed.elapsed() < self.lease / 2 => return Ok(true),
                    Ok(_) => {}
                    Err(error) => trouble = Some(error),
                }
            }
            match self.store.entry(&self.name).await {
                Ok(entry) => {
                    self.revision = entry.as_ref().map_or(0, |entry| entry.revision);
                    is_free = match entry.filter(|entry| entry.operation == Operation::Put) {
                        None => true,
                        Some(entry) => match self.decode(&entry)? {
                            Record::Done => return Ok(false),
                            // The answer to our own write was lost.
                            own if own == self.running => true,
                            Record::Running { lease_ms, .. } => {
                                self.age(&entry, &mut rival).await.as_millis() > lease_ms.into()
                            }
                        },
                    };
                }
                Err(error) => trouble = Some(error.to_string()),
            }
            match trouble {
                None => answered = Instant::now(),
                Some(error) if answered.elapsed() > self.lease => return Err(error),
                Some(_) => {}
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE).min(self.lease / 4);
        }
    }

    /// Renews the claim, and ends only when another attempt could have taken it.
    pub(super) async fn keep(&mut self) {
        loop {
            sleep_until(self.renewed + self.lease / 4).await;
            // The rest of the lease is a margin for late timers and for the servers' clocks.
            let lapses = self.renewed + self.lease * 9 / 10;
            if timeout_at(lapses, self.renew()).await != Ok(true) {
                return;
            }
        }
    }

    /// Records that the side effect has happened, whoever holds the key by now.
    pub(super) async fn finish(&self) -> bool {
        let insisting = async {
            while self.store.put(&self.name, Record::Done.encode()).await.is_err() {
                sleep(self.retry_pause()).await;
            }
        };
        timeout(self.lease, insisting).await.is_ok()
    }

    /// Frees the key for the next attempt. If that fails, the claim lapses instead.
    pub(super) async fn release(mut self) {
        let (store, name) = (self.store, self.name.clone());
        let releasing = async {
            // A renewal that was under way may have moved the revision.
            while store.delete_expect_revision(&name, Some(self.revision)).await.is_err() {
                if self.is_still_ours().await != Some(true) {
                    break;
                }
                sleep(FIRST_PAUSE).await;
            }
        };
        let _ = timeout(LONGEST_PAUSE * 4, releasing).await;
    }

    async fn renew(&mut self) -> bool {
        while self.write().await != Ok(true) {
            if self.is_still_ours().await == Some(false) {
                return false;
            }
            sleep(self.retry_pause()).await;
        }
        true
    }

    /// `false` if the entry has changed since `revision`.
    async fn write(&mut self) -> Result<bool, String> {
        let sent = Instant::now();
        match self.store.update(&self.name, self.running.encode(), self.revision).await {
            Ok(revision) => (self.revision, self.renewed) = (revision, sent),
            Err(error) if error.kind() == UpdateErrorKind::WrongLastRevision => return Ok(false),
            Err(error) => return Err(error.to_string()),
        }
        Ok(true)
    }

    /// `None` if there is no answer, or only that of a replica that is behind.
    async fn is_still_ours(&mut self) -> Option<bool> {
        let entry = self.store.entry(&self.name).await.ok()??;
        if entry.revision < self.revision {
            return None;
        }
        let is_ours = Record::decode(&entry.value).is_ok_and(|record| record == self.running);
        if is_ours {
            self.revision = entry.revision;
        }
        Some(is_ours)
    }

    /// How long a claim has gone without renewal, or less. No worker's wall clock is trusted.
    async fn age(&self, entry: &Entry, rival: &mut Option<Rival>) -> Duration {
        let (revision, seen) = (entry.revision, Instant::now());
        let rival = rival.get_or_insert(Rival { revision, seen, age: None });
        if rival.revision != revision {
            *rival = Rival { revision, seen, age: Some(Duration::ZERO) };
        }
        // Most rivals finish at once, so the clock is read only for one that does not.
        if rival.age.is_none()
            && rival.seen.elapsed() > 10 * FIRST_PAUSE
            && let Some(now) = self.server_time().await
        {
            rival.age = Some(now.duration_since(entry.created.into()).unwrap_or_default());
            rival.seen = Instant::now();
        }
        rival.age.unwrap_or_default() + rival.seen.elapsed()
    }

    async fn server_time(&self) -> Option<SystemTime> {
        self.store.put(CLOCK, "".into()).await.ok()?;
        Some(self.store.entry(CLOCK).await.ok()??.created.into())
    }

    fn decode(&self, entry: &Entry) -> Result<Record, String> {
        Record::decode(&entry.value).map_err(|problem| format!("entry {}: {problem}", self.name))
    }

    fn retry_pause(&self) -> Duration {
        (self.lease / 20).min(LONGEST_PAUSE)
    }
}
