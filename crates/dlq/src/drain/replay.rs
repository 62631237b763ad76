//! Where a replayed message goes, who receives it, and what it looks like.

use crate::api::{ConsumerInfo, StreamConfig};
use crate::header_text::to_header;
use crate::park::MOST_HEADER_BYTES;
use crate::store::{PUBLISH_TIMEOUT, Store};
use crate::{Entry, Error, Via, scan};
use ackwise_api::{covers, has_wildcard};
use ackwise_publisher::{Message, resend_warning};
use ackwise_text::printable;
use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::stream::RetentionPolicy;
use async_nats::{HeaderMap, HeaderName, Subject};
use std::time::Duration;

const REPLAYS: HeaderName = HeaderName::from_static("Ackwise-Replays");
const MAY_HAVE_SUCCEEDED: HeaderName = HeaderName::from_static("Ackwise-May-Have-Succeeded");
const ORIGINAL_ID: HeaderName = HeaderName::from_static("Ackwise-Original-Msg-Id");

/// The choices that only a replay has.
#[derive(Clone, Debug)]
pub struct Replay {
    /// Publish here and not to each original subject.
    pub to: Option<String>,
    /// Go ahead even if other consumers receive the messages again.
    pub allow_other_consumers: bool,
    /// Keep an entry whose message has been replayed this often already: 3 by default.
    pub max_replays: u32,
}

impl Default for Replay {
    fn default() -> Self {
        Self { to: None, allow_other_consumers: false, max_replays: 3 }
    }
}

impl Entry {
    /// How often this message had been replayed before it was parked.
    pub fn replays(&self) -> u32 {
        self.letter.headers.get(REPLAYS).and_then(|count| count.as_str().parse().ok()).unwrap_or(0)
    }
}

/// The stream that will store the copies.
pub(super) struct Destination<'a> {
    pub(super) options: &'a Replay,
    pub(super) stream: StreamConfig,
    is_source: bool,
    consumers: Vec<ConsumerInfo>,
    message_limit: usize,
    /// A 2.9 server obeys `Nats-*` even in the middle of another header.
    obeys_anywhere: bool,
}

impl<'a> Destination<'a> {
    pub(super) async fn find(store: &Store, options: &'a Replay) -> Result<Self, Error> {
        let refuse = |problem: String| Err(Error::Unsafe(problem));
        let api = &store.api;
        let stream = match &options.to {
            None => api.stream(&store.source).await?.config,
            Some(to) if Subject::validated(to).is_err() || has_wildcard(to) => {
                return refuse(format!("{to:?} is not a subject that can be published to"));
            }
            Some(to) if to.starts_with("ackwise.dlq.") || to.starts_with("ackwise.audit.") => {
                return refuse(format!("{to} is kept for dead letters and their audit records"));
            }
            Some(to) => match api.stream_holding(to).await? {
                Some(info) => info.config,
                None => return refuse(format!("no stream stores {to}")),
            },
        };
        let is_source = stream.name == store.source;
        if is_source && stream.subject_transform.is_some() && options.to.is_none() {
            return refuse(format!(
                "{} rewrites subjects, so name the subject to replay to",
                stream.name
            ));
        }
        let window = Duration::from_nanos(stream.duplicate_window);
        if let Some(warning) = resend_warning(&printable(&stream.name), window, PUBLISH_TIMEOUT) {
            tracing::warn!("{warning}");
        }
        let mut consumers = api.consumers(&stream.name).await?;
        consumers.retain(|consumer| consumer.config.description != scan::DESCRIPTION);
        Ok(Self {
            options,
            is_source,
            consumers,
            message_limit: api
                .client
                .max_payload()
                .min(stream.message_limit().unwrap_or(usize::MAX)),
            obeys_anywhere: !api.client.is_server_compatible(2, 10, 0),
            stream,
        })
    }

    /// The consumers of a work queue never share a message.
    fn must_spare_others(&self) -> bool {
        self.is_source
            && !self.options.allow_other_consumers
            && self.stream.retention != RetentionPolicy::WorkQueue
    }

    /// Whether a first pass is worth its time. A lone consumer is nearly always the entries' own,
    /// and each step is checked anyway.
    pub(super) fn may_reach_others(&self) -> bool {
        self.must_spare_others() && self.consumers.len() > 1
    }

    fn subject_of<'e>(&'e self, entry: &'e Entry) -> &'e str {
        self.options.to.as_deref().unwrap_or(&entry.letter.subject)
    }

    fn receivers(&self, subject: &str) -> impl Iterator<Item = &str> {
        let receives = move |consumer: &&ConsumerInfo| {
            consumer.config.filters().iter().any(|filter| covers(filter, subject))
        };
        self.consumers.iter().filter(receives).map(|consumer| consumer.name.as_str())
    }

    /// The consumers that had this message, did not give it up, and would get it again.
    pub(super) fn others<'e>(&'e self, entry: &'e Entry) -> impl Iterator<Item = &'e str> {
        let subject = self.subject_of(entry);
        let applies = self.must_spare_others() && subject == &*entry.letter.subject;
        let receivers = applies.then(|| self.receivers(subject)).into_iter().flatten();
        receivers.filter(|name| *name != entry.letter.origin.consumer)
    }

    /// Why publishing this entry would not get it stored in the stream.
    pub(super) fn obstacle(&self, entry: &Entry) -> Option<String> {
        let (StreamConfig { name, subjects, retention, .. }, subject) =
            (&self.stream, self.subject_of(entry));
        if !subjects.iter().any(|pattern| covers(pattern, subject)) {
            return Some(format!("{name} does not store {subject}; replay it to another subject"));
        }
        // Such a stream confirms the message and drops it. After a rewrite, any filter may miss.
        let is_wanted = || match self.stream.subject_transform {
            None => self.receivers(subject).next().is_some(),
            Some(_) => self.consumers.iter().any(|consumer| consumer.config.filters() == [">"]),
        };
        (*retention == RetentionPolicy::Interest && !is_wanted())
            .then(|| format!("no consumer of the interest stream {name} wants {subject}"))
    }

    /// The copy to publish. Its id makes a resumed or concurrent replay store it only once,
    /// within the stream's duplicate window.
    ///
    /// It expects no stream: on 2.9 that header would stall any stream that sources this one.
    pub(super) fn message(&self, entry: &Entry, dead_letter_epoch: i64) -> Message {
        let letter = &entry.letter;
        let harmless = |text: &str| {
            if self.obeys_anywhere && text.contains("Nats-") {
                to_header(text)
            } else {
                text.to_owned()
            }
        };
        let mut headers = HeaderMap::new();
        for (name, values) in letter.headers.iter() {
            let name: &str = name.as_ref();
            let acts = name.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("Nats-"));
            for value in values.iter().filter(|_| !acts) {
                headers.append(harmless(name), harmless(value.as_str()));
            }
        }
        let replays = entry.replays();
        let first_id = letter.headers.get(NATS_MESSAGE_ID).filter(|_| replays == 0);
        // Most needed first: a message near the size limit gets only as many as fit.
        let marks = [
            (REPLAYS, Some(replays.saturating_add(1).to_string())),
            (NATS_MESSAGE_ID, Some(format!("replay-{dead_letter_epoch}-{}", entry.id))),
            (MAY_HAVE_SUCCEEDED, (entry.via == Via::Advisory).then(|| "true".to_owned())),
            (ORIGINAL_ID, first_id.map(|id| harmless(id.as_str()))),
        ];
        let mut copy =
            Message::new(self.subject_of(entry), letter.payload.clone()).headers(headers);
        let limit = self.message_limit.min(letter.payload.len() + MOST_HEADER_BYTES);
        let mut size = copy.size().max(letter.payload.len() + "NATS/1.0\r\n\r\n".len());
        for (name, value) in marks.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            size += AsRef::<str>::as_ref(&name).len() + value.len() + ": \r\n".len();
            if size > limit {
                break;
            }
            copy.headers.get_or_insert_default().insert(name, value);
        }
        copy
    }
}
