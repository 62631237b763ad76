//! Who replayed or purged what, and when: JSON records in a stream that refuses deletes.

use crate::layout::stream_subject;
use crate::scan::Scan;
use crate::store::Store;
use crate::stored::Which;
use crate::{DeadLetters, Error, Report, StreamSettings};
use ackwise_publisher::Message;
use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

const FORMAT: u64 = 1;
const MOST_RECORDS: u64 = 1_000_000;
const MOST_BYTES: u64 = 64 << 20;
/// The last token of the subject of records with a checkpoint.
const CHECKPOINT: &str = "checkpoint";
const MOST_RANGES: usize = 1000;
/// Bounds the removals that a killed run leaves unrecorded.
const RECORD_EVERY: SignedDuration = SignedDuration::from_secs(5);

/// One audit record. A run writes one before it changes anything, one when it ends, and in between
/// one at least every few seconds of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuditRecord {
    /// The version of this layout.
    pub format: u64,
    /// The same in all records of one run.
    pub run: String,
    /// `replay` or `purge`.
    pub action: String,
    /// `started`, `continued` or `ended`. A run with no `ended` was killed or lost its server.
    pub phase: String,
    /// As the caller stated it. The server does not vouch for it.
    pub who: String,
    /// By the caller's clock.
    pub at: Timestamp,
    /// The filter and the options.
    pub request: Map<String, Value>,
    /// The entries dealt with since the run's previous record, as first and last id of each range.
    pub ids: Vec<(u64, u64)>,
    /// The counts so far.
    pub report: Report,
    /// What cut the run short.
    pub error: Option<String>,
    /// Set by a run that removes entries in bulk, some time after dealing with them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
}

/// Every entry up to and including this one is dealt with, and may be removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The entry's id.
    pub id: u64,
    /// When it was parked.
    pub parked: Timestamp,
}

/// The audit records of one run.
pub(crate) struct Trail<'a> {
    store: &'a Store,
    record: AuditRecord,
    written: u64,
}

impl<'a> Trail<'a> {
    /// Creates the audit stream if need be.
    pub(crate) async fn open(
        store: &'a Store,
        like: &StreamSettings,
        action: &str,
        who: &str,
        request: Map<String, Value>,
    ) -> Result<Self, Error> {
        let name = store.audit_stream();
        if store.api.find_stream(&name).await?.is_none() {
            let settings = StreamSettings {
                name,
                subjects: vec![store.audit_subject(">")],
                max_messages: Some(MOST_RECORDS),
                max_bytes: like.max_bytes.map(|bytes| (bytes / 16).clamp(1 << 20, MOST_BYTES)),
                refuses_when_full: true,
                ..like.clone()
            };
            let mut create = settings.request("Replays and purges of dead letters");
            create["deny_delete"] = true.into();
            create["deny_purge"] = true.into();
            store.api.create_stream(&settings.name, &create).await?;
        }
        let record = AuditRecord {
            format: FORMAT,
            run: nuid::next().to_string(),
            action: action.to_owned(),
            phase: String::new(),
            who: who.to_owned(),
            at: Timestamp::now(),
            request,
            ids: Vec::new(),
            report: Report::default(),
            error: None,
            checkpoint: None,
        };
        Ok(Self { store, record, written: 0 })
    }

    /// Notes entries that are dealt with, in rising order. A checkpoint is stored at once.
    pub(crate) async fn note(
        &mut self,
        ids: &[u64],
        checkpoint: Option<Checkpoint>,
        report: &Report,
    ) -> Result<(), Error> {
        self.record.checkpoint = checkpoint;
        for &id in ids {
            match self.record.ids.last_mut() {
                Some((_, last)) if *last + 1 == id => *last = id,
                _ => self.record.ids.push((id, id)),
            }
        }
        let is_due = Timestamp::now().duration_since(self.record.at) >= RECORD_EVERY;
        if is_due || checkpoint.is_some() || self.record.ids.len() >= MOST_RANGES {
            self.write("continued", report, None).await?;
        }
        Ok(())
    }

    pub(crate) async fn write(
        &mut self,
        phase: &str,
        report: &Report,
        error: Option<&Error>,
    ) -> Result<(), Error> {
        let record = &mut self.record;
        (record.phase, record.at) = (phase.to_owned(), Timestamp::now());
        (record.report, record.error) = (report.clone(), error.map(Error::to_string));
        let body = serde_json::to_vec(record).map_err(|e| Error::no_answer("auditing", e))?;
        self.written += 1;
        let kind = if record.checkpoint.take().is_some() { CHECKPOINT } else { &record.action };
        let id = format!("{}-{}", record.run, self.written);
        let message = Message::new(self.store.audit_subject(kind), body).id(id);
        let stored = self.store.publisher.publish(message).await;
        stored.map_err(|cause| Error::NotStored { stream: self.store.audit_stream(), cause })?;
        record.ids.clear();
        Ok(())
    }
}

impl Store {
    pub(crate) async fn last_checkpoint(&self) -> Result<Option<Checkpoint>, Error> {
        let last_by_subj = &self.audit_subject(CHECKPOINT);
        let last = self.api.get(&self.audit_stream(), Which::LastOn { last_by_subj }).await?;
        Ok(last.and_then(|message| read(&message.payload).ok()?.checkpoint))
    }

    fn audit_subject(&self, last_token: &str) -> String {
        let all = stream_subject("audit", &self.source, Some(self.subjects.domain()));
        format!("{}{last_token}", all.trim_end_matches('>'))
    }

    fn audit_stream(&self) -> String {
        format!("ACKWISE_AUDIT_{}", self.source)
    }
}

impl DeadLetters {
    /// The audit records, oldest first.
    pub async fn audit(&self) -> Result<BoxStream<'static, Result<AuditRecord, Error>>, Error> {
        let (api, name) = (&self.0.api, self.0.audit_stream());
        let last = api.find_stream(&name).await?.map_or(0, |info| info.state.last_seq);
        let messages = Scan::new(api, &name, 1..=last, false).messages();
        let records = messages.and_then(|message| {
            let record = read(&message.payload);
            std::future::ready(
                record.map_err(|problem| Error::Unreadable { id: message.sequence, problem }),
            )
        });
        Ok(records.boxed())
    }
}

fn read(body: &[u8]) -> Result<AuditRecord, String> {
    let record: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
    if record["format"] != FORMAT {
        return Err(format!(
            "it has format {}, and this release reads {FORMAT}: upgrade",
            record["format"]
        ));
    }
    serde_json::from_value(record).map_err(|error| error.to_string())
}
