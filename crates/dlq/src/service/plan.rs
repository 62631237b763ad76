//! Decides, without changing anything, which streams the service reads and which it makes.

use crate::api::{Api, StreamInfo};
use crate::layout::stream_name;
use crate::store::check_keeps_entries;
use crate::{Error, Options, StreamSettings};
use ackwise_api::check_name;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::RetentionPolicy;
use serde::Serialize;
use serde_json::json;

/// Advisories are about 400 bytes each, and the oldest make way.
const KEPT_ADVISORIES: u64 = 1_000_000;
const DEMANDED_BYTES: u64 = 64 << 20;

/// An advisory that can mean a dead letter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AdvisoryKind {
    /// A message used up MaxDeliver.
    MaxDeliveries,
    /// A message was terminated, or deleted while it awaited an ack.
    Terminated,
}

impl AdvisoryKind {
    fn token(self) -> &'static str {
        match self {
            Self::MaxDeliveries => "MAX_DELIVERIES",
            Self::Terminated => "MSG_TERMINATED",
        }
    }
}

/// Where one kind of a consumer's advisories is stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Capture {
    /// Which advisory.
    pub kind: AdvisoryKind,
    /// Its subject.
    pub subject: String,
    /// The stream that stores it already, if any does.
    pub stream: Option<String>,
    /// The durable consumer through which the service reads it. Replicas share it.
    pub reader: String,
}

/// Asks which streams store the advisories of a consumer. Neither it nor its stream need exist.
pub async fn captures(
    context: &Context,
    source: &str,
    consumer: &str,
) -> Result<Vec<Capture>, Error> {
    let found = find_captures(&Api::new(context), source, consumer).await?;
    Ok(found.into_iter().map(|(capture, _)| capture).collect())
}

async fn find_captures(
    api: &Api,
    source: &str,
    consumer: &str,
) -> Result<Vec<(Capture, Option<StreamInfo>)>, Error> {
    check_name(source)?;
    check_name(consumer)?;
    let mut found = Vec::new();
    for kind in [AdvisoryKind::MaxDeliveries, AdvisoryKind::Terminated] {
        let subject = format!("$JS.EVENT.ADVISORY.CONSUMER.{}.{source}.{consumer}", kind.token());
        let holder = api.stream_holding(&subject).await?;
        let stream = holder.as_ref().map(|holder| holder.config.name.clone());
        let reader = format!("ACKWISE_{}_{consumer}@{source}", kind.token());
        found.push((Capture { kind, subject, stream, reader }, holder));
    }
    Ok(found)
}

/// A stream that belongs to the service.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PlannedStream {
    /// Its settings: those in force if it exists, else those that it will get.
    #[serde(flatten)]
    pub settings: StreamSettings,
    /// Whether it existed when the plan was made.
    pub exists: bool,
}

/// What the service needs on the server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Plan {
    /// Where entries go.
    pub dead_letters: PlannedStream,
    /// The service's own capture stream. `None` when other streams hold both kinds.
    pub advisories: Option<PlannedStream>,
    /// How each kind is read.
    pub captures: Vec<Capture>,
    /// The JetStream domain of all of them.
    pub domain: Option<String>,
}

impl Plan {
    /// Looks at the server and changes nothing.
    pub async fn make(
        context: &Context,
        source: &str,
        consumer: &str,
        options: &Options,
    ) -> Result<Self, Error> {
        let api = Api::new(context);
        let origin = api.stream(source).await?;
        let account = api.account().await?;
        let domain = account.domain.clone();
        let wanted = options.settings(&api, &origin.config, domain.as_deref());
        let existing = api.find_stream(&stream_name(source)).await?;
        existing.as_ref().map(check_keeps_entries).transpose()?;
        let dead_letters = PlannedStream::new(existing.as_ref(), wanted.clone());

        let mut captures = Vec::new();
        for (capture, holder) in find_captures(&api, source, consumer).await? {
            holder.as_ref().map(|holder| check_readable(&capture, holder)).transpose()?;
            captures.push(capture);
        }
        let name = crate::advisory_stream_name(source, consumer);
        let own = api.find_stream(&name).await?;
        // Another replica may have made it since its subjects were looked up.
        let own_subjects = own.as_ref().map_or(&[][..], |own| &own.config.subjects);
        for capture in captures.iter_mut().filter(|c| own_subjects.contains(&c.subject)) {
            capture.stream = Some(name.clone());
        }
        let missing: Vec<_> =
            captures.iter().filter(|c| c.stream.is_none()).map(|c| c.subject.clone()).collect();
        let advisories = (own.is_some() || !missing.is_empty()).then(|| {
            let mut planned = PlannedStream::new(
                own.as_ref(),
                StreamSettings {
                    name,
                    subjects: Vec::new(),
                    max_messages: Some(KEPT_ADVISORIES),
                    max_bytes: account.demands_byte_limits().then_some(DEMANDED_BYTES),
                    refuses_when_full: false,
                    ..wanted
                },
            );
            planned.settings.subjects.extend(missing);
            planned
        });
        Ok(Self { dead_letters, advisories, captures, domain })
    }

    /// The stream from which the service reads this kind.
    pub fn stream_of<'a>(&'a self, capture: &'a Capture) -> &'a str {
        let own = self.advisories.as_ref().map(|own| own.settings.name.as_str());
        capture.stream.as_deref().or(own).unwrap_or_default()
    }

    /// Starts to capture what nothing captures yet, and creates the readers.
    pub(crate) async fn prepare_captures(&self, api: &Api) -> Result<(), Error> {
        if let Some(PlannedStream { settings, exists }) = &self.advisories {
            let request = settings.request("Advisories that can mean dead letters");
            if !exists {
                api.create_stream(&settings.name, &request).await?;
            } else if self.captures.iter().any(|capture| capture.stream.is_none()) {
                let update = format!("STREAM.UPDATE.{}", settings.name);
                api.call::<StreamInfo>(&update, &request).await?;
            }
        }
        for capture in &self.captures {
            let stream = self.stream_of(capture);
            if api.find_consumer(stream, &capture.reader).await?.is_none() {
                let config = json!({
                    "durable_name": capture.reader,
                    "filter_subject": capture.subject,
                    "deliver_policy": "all",
                    "ack_policy": "explicit",
                    "ack_wait": 10_000_000_000_u64,
                    "max_ack_pending": 8192,
                });
                let create = format!("CONSUMER.DURABLE.CREATE.{stream}.{}", capture.reader);
                api.create_consumer(&create, stream, config).await?;
            }
        }
        Ok(())
    }
}

impl PlannedStream {
    fn new(existing: Option<&StreamInfo>, wanted: StreamSettings) -> Self {
        let settings = existing.map_or(wanted, |info| StreamSettings::of(&info.config));
        Self { settings, exists: existing.is_some() }
    }
}

fn check_readable(capture: &Capture, holder: &StreamInfo) -> Result<(), Error> {
    let problem = if holder.config.retention == RetentionPolicy::WorkQueue {
        "is a work queue, so reading it would take advisories from its own consumers"
    } else if holder.config.subject_transform.is_some() {
        "rewrites subjects, so the advisories cannot be picked out"
    } else {
        return Ok(());
    };
    Err(Error::Unsafe(format!(
        "stream {} holds {} and {problem}; no second stream may hold it, so narrow that stream's subjects",
        holder.config.name, capture.subject
    )))
}
