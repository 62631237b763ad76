//! What the service's tasks share: parking a message of the source, and counting it.

use super::{Counts, ServiceOptions};
use crate::api::StreamInfo;
use crate::clearing::AckPrefix;
use crate::store::Store;
use crate::stored::StoredMessage;
use crate::{DeadLetters, Error, Letter, Reason, Via};
use ackwise_text::printable;
use async_nats::jetstream::stream::RetentionPolicy;
use jiff::Timestamp;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

const SECONDS_BETWEEN_WARNINGS: i64 = 5;

#[derive(Debug)]
pub(super) struct Parker {
    pub(super) dead_letters: DeadLetters,
    pub(super) consumer: String,
    pub(super) domain: Option<String>,
    pub(super) options: ServiceOptions,
    pub(super) counts: Mutex<Counts>,
    last_warning: AtomicI64,
    pub(super) bulk_off_until: AtomicI64,
}

/// The source stream and its consumer, as they are now.
pub(super) struct Source {
    pub(super) info: StreamInfo,
    /// An exhausted message stays in a work queue or an interest stream until it is acked. Until
    /// then, too, an older server repeats its advisory at each restart, which would undo a purge.
    pub(super) needs_clearing: bool,
    pub(super) max_deliver: u64,
    pub(super) ack_prefix: AckPrefix,
}

impl Parker {
    pub(super) fn new(
        dead_letters: DeadLetters,
        consumer: &str,
        domain: Option<String>,
        options: ServiceOptions,
    ) -> Self {
        let (consumer, counts) = (consumer.to_owned(), Mutex::default());
        let (last_warning, bulk_off_until) = Default::default();
        Self { dead_letters, consumer, domain, options, counts, last_warning, bulk_off_until }
    }

    pub(super) fn store(&self) -> &Store {
        &self.dead_letters.0
    }

    pub(super) fn warn(&self, error: &Error) {
        let now = Timestamp::now().as_second();
        if (now - self.last_warning.load(Relaxed)).abs() >= SECONDS_BETWEEN_WARNINGS {
            self.last_warning.store(now, Relaxed);
            tracing::warn!(
                "parking is delayed, and will be tried again: {}",
                printable(&error.to_string())
            );
        }
    }

    pub(super) async fn source(&self) -> Result<Source, Error> {
        let Store { api, source, .. } = self.store();
        let info = api.stream(source).await?;
        let advises_once = api.client.is_server_compatible(2, 11, 0);
        let config = match info.config.retention {
            RetentionPolicy::Limits if advises_once => None,
            _ => api.find_consumer(source, &self.consumer).await?.map(|consumer| consumer.config),
        };
        Ok(Source {
            info,
            // Under any other policy an ack would also settle every earlier message.
            needs_clearing: config.as_ref().is_some_and(|config| config.ack_policy == "explicit"),
            max_deliver: config.map_or(0, |config| config.max_deliver.max(0) as u64),
            ack_prefix: AckPrefix::default(),
        })
    }

    /// Completes `letter` from the original, parks it, and only then clears the original.
    pub(super) async fn park(
        &self,
        source: &Source,
        mut letter: Letter,
        original: Option<StoredMessage>,
    ) -> Result<(), Error> {
        let store = self.store();
        let is_gone = original.is_none();
        if let Some(StoredMessage { subject, time, headers, payload, .. }) = original {
            let key = self.options.key_header.clone().and_then(|name| headers.get(name));
            letter.key = key.map(ToString::to_string);
            letter.origin.published = Some(time);
            (letter.subject, letter.headers, letter.payload) = (subject, headers, payload);
        }
        let parked = store.park(source.info.epoch(), &letter, Via::Advisory, is_gone).await?;
        if parked.already_there {
            self.counts.lock().already_parked += 1;
        } else {
            let mut counts = self.counts.lock();
            counts.parked += 1;
            counts.payload_gone += u64::from(is_gone);
            counts.stranded += u64::from(letter.reason == Reason::Stranded);
        }
        if source.needs_clearing && !is_gone {
            // If this ack is lost, the next sweep of a work queue sends it again.
            store.ack_original(&source.ack_prefix, &self.consumer, letter.origin.sequence).await?;
        }
        Ok(())
    }
}
