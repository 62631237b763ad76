//! The handle on a dead-letter stream.

use crate::api::{Api, StreamInfo};
use crate::layout::{Subjects, stream_name};
use crate::stored::Which;
use crate::{Error, Options, StreamSettings};
use ackwise_api::check_name;
use ackwise_publisher::Publisher;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::RetentionPolicy;
use jiff::Timestamp;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::Duration;

/// For how long a write is sent again.
pub(crate) const PUBLISH_TIMEOUT: Duration = Duration::from_secs(15);

/// The dead-letter stream of one source stream. Clones are cheap and share one publishing window.
#[derive(Clone, Debug)]
pub struct DeadLetters(pub(crate) Arc<Store>);

#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) api: Api,
    pub(crate) publisher: Publisher,
    pub(crate) source: String,
    pub(crate) name: String,
    pub(crate) subjects: Subjects,
    /// The source's creation time in nanoseconds, or 0 until it is needed.
    pub(crate) epoch: AtomicI64,
    /// The stream's own limit on a message, if an operator has set one.
    max_message: Option<usize>,
}

/// What a dead-letter stream holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// Its name and limits.
    pub settings: StreamSettings,
    /// Dead letters.
    pub entries: u64,
    /// Stored messages: the entries, and the parts of those too large for one message.
    pub messages: u64,
    /// Stored bytes.
    pub bytes: u64,
    /// When the oldest entry was parked.
    pub oldest: Option<Timestamp>,
}

impl Status {
    /// The share used of the nearer limit, from 0 to 1. Near 1, parking is refused.
    pub fn fullness(&self) -> f64 {
        let share = |used: u64, limit: Option<u64>| limit.map_or(0.0, |l| used as f64 / l as f64);
        share(self.messages, self.settings.max_messages)
            .max(share(self.bytes, self.settings.max_bytes))
    }
}

impl DeadLetters {
    /// Opens the dead-letter stream of `source` for parking, and creates it if there is none.
    ///
    /// An existing one is used as it is, unless it could drop entries to make room.
    pub async fn open(context: &Context, source: &str, options: &Options) -> Result<Self, Error> {
        let api = Api::new(context);
        let origin = api.stream(source).await?;
        let info = match api.find_stream(&stream_name(source)).await? {
            Some(info) => info,
            None => {
                let domain = api.account().await?.domain;
                let settings = options.settings(&api, &origin.config, domain.as_deref());
                create(&api, source, settings).await?
            }
        };
        check_keeps_entries(&info)?;
        Self::attach(api, source, &info, origin.epoch()).await
    }

    /// Opens the dead-letter stream of `source` if it exists. Changes nothing on the server, and
    /// works after the source itself is deleted.
    pub async fn find(context: &Context, source: &str) -> Result<Option<Self>, Error> {
        check_name(source)?;
        let api = Api::new(context);
        match api.find_stream(&stream_name(source)).await? {
            Some(info) => Self::attach(api, source, &info, 0).await.map(Some),
            None => Ok(None),
        }
    }

    async fn attach(api: Api, source: &str, info: &StreamInfo, epoch: i64) -> Result<Self, Error> {
        let name = info.config.name.clone();
        let subjects = Subjects::of(source, &info.config.subjects).ok_or_else(|| {
            Error::Unsafe(format!(
                "stream {name} does not have the subjects of a dead-letter stream"
            ))
        })?;
        let options = ackwise_publisher::Options {
            message_ids: false,
            timeout: PUBLISH_TIMEOUT,
            ..Default::default()
        };
        let publisher = Publisher::new(api.client.clone(), options).await;
        Ok(Self(Arc::new(Store {
            publisher: publisher.map_err(|cause| Error::no_answer("subscribing", cause))?,
            api,
            source: source.to_owned(),
            name,
            subjects,
            epoch: AtomicI64::new(epoch),
            max_message: info.config.message_limit(),
        })))
    }

    /// The name of the dead-letter stream.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name of the source stream.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Asks the server how full the stream is.
    pub async fn status(&self) -> Result<Status, Error> {
        let Store { api, name, subjects, .. } = &*self.0;
        let info = self.0.info().await?;
        let next_by_subj = &subjects.all_entries();
        let oldest = api.get(name, Which::NextFrom { seq: 1, next_by_subj }).await?;
        Ok(Status {
            settings: StreamSettings::of(&info.config),
            entries: info.state.entries(),
            messages: info.state.messages,
            bytes: info.state.bytes,
            oldest: oldest.map(|entry| entry.time),
        })
    }
}

impl Store {
    /// The stream's state, in which `subjects` lists the parts of large entries.
    pub(crate) async fn info(&self) -> Result<StreamInfo, Error> {
        let parts = json!({ "subjects_filter": self.subjects.all_parts() });
        Ok(self.api.call(&format!("STREAM.INFO.{}", self.name), &parts).await?)
    }

    /// The most bytes, headers included, that one stored message can have.
    pub(crate) fn message_limit(&self) -> usize {
        self.api.client.max_payload().min(self.max_message.unwrap_or(usize::MAX))
    }
}

/// The server reserves a byte limit in full. One that cannot spare the default gets a lower one.
async fn create(
    api: &Api,
    source: &str,
    mut settings: StreamSettings,
) -> Result<StreamInfo, Error> {
    let is_default = settings.max_bytes == Options::default().max_bytes;
    let mut lower_mebibytes = [128, 16].into_iter().filter(|_| is_default);
    loop {
        let mut request = settings.request(&format!("Dead letters of {source}"));
        // Lets an entry with its payload replace one that only records the loss.
        request["max_msgs_per_subject"] = 1.into();
        let created = api.create_stream(&settings.name, &request).await;
        let lacks_room = created.as_ref().is_err_and(Error::lacks_room);
        let Some(lower) = lower_mebibytes.next().filter(|_| lacks_room) else { return created };
        tracing::warn!(
            "the server lacks room for {}, so it is limited to {lower} MiB",
            settings.name
        );
        settings.max_bytes = Some(lower << 20);
    }
}

pub(crate) fn check_keeps_entries(info: &StreamInfo) -> Result<(), Error> {
    let settings = StreamSettings::of(&info.config);
    let is_limited = settings.max_messages.or(settings.max_bytes).is_some();
    let problem = if info.config.retention != RetentionPolicy::Limits {
        "it needs limits retention"
    } else if is_limited && !settings.refuses_when_full {
        "set its discard policy to new"
    } else {
        return Ok(());
    };
    Err(Error::Unsafe(format!("stream {} could drop dead letters: {problem}", settings.name)))
}
