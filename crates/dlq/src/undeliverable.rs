//! Messages that the server stores and async-nats cannot receive.
//!
//! A subject or header that is not UTF-8, or a malformed header line, ends the client's connection
//! on every delivery. No worker sees such a message, so none could park it, and the messages that
//! are sent behind it are lost with the connection each time.

use crate::clearing::AckPrefix;
use crate::stored::{StoredMessage, Which};
use crate::{DeadLetters, Error, Letter, Origin, Reason};
use async_nats::{HeaderName, StatusCode};

impl DeadLetters {
    /// Parks and acks the messages that `consumer` has sent and that async-nats cannot receive.
    /// Returns how many there were.
    ///
    /// It reads the source from the ack floor, where such a message ends up, and from `suspect`,
    /// until `patience` messages in a row are sound.
    pub async fn park_undeliverable(
        &self,
        consumer: &str,
        suspect: u64,
        patience: u32,
    ) -> Result<u64, Error> {
        let store = &*self.0;
        ackwise_api::check_name(consumer)?;
        let info = store.api.consumer(&store.source, consumer).await?;
        // Under any other policy an ack would also settle every earlier message.
        if info.num_ack_pending == 0 || info.config.ack_policy != "explicit" {
            return Ok(0);
        }
        let mut parked = 0;
        for next_by_subj in info.config.filters() {
            let mut seq = info.ack_floor.stream_seq + 1;
            for start in [seq, suspect] {
                if start < seq {
                    continue;
                }
                seq = start;
                let mut sound = 0;
                while sound < patience {
                    let next = Which::NextFrom { seq, next_by_subj };
                    let Some((message, block)) = store.api.get_raw(&store.source, next).await?
                    else {
                        break;
                    };
                    if message.sequence > info.delivered.stream_seq {
                        break;
                    }
                    (seq, sound) = (message.sequence + 1, sound + 1);
                    if !is_deliverable(&message.subject, &block) {
                        parked += u64::from(self.set_aside(consumer, message).await?);
                        sound = 0;
                    }
                }
            }
        }
        Ok(parked)
    }

    /// `false` if it had an entry already.
    async fn set_aside(&self, consumer: &str, message: StoredMessage) -> Result<bool, Error> {
        let StoredMessage { subject, sequence, time, headers, payload } = message;
        let origin = Origin { consumer: consumer.to_owned(), sequence, published: Some(time) };
        let letter = Letter {
            headers,
            error: Some("its subject or a header is malformed, and ends the connection".into()),
            ..Letter::new(subject, payload, origin, Reason::Undeliverable)
        };
        let is_new = !self.park(letter).await?.already_there;
        let acked = self.0.ack_original(&AckPrefix::default(), consumer, sequence).await;
        acked.inspect_err(|error| tracing::warn!("{sequence} is parked and not acked: {error}"))?;
        Ok(is_new)
    }
}

/// The subject has come through JSON, where the server replaces what is not UTF-8.
fn is_deliverable(subject: &str, header_block: &[u8]) -> bool {
    !subject.contains(char::REPLACEMENT_CHARACTER)
        && (header_block.is_empty() || str::from_utf8(header_block).is_ok_and(is_well_formed))
}

fn is_well_formed(header_block: &str) -> bool {
    let mut lines = header_block.lines();
    let Some(status) = lines.next().and_then(|first| first.strip_prefix("NATS/1.0")) else {
        return false;
    };
    let mut is_in_header = false;
    status.split_whitespace().next().is_none_or(|code| code.parse::<StatusCode>().is_ok())
        && lines.all(|line| {
            let is_folded = is_in_header && line.starts_with(char::is_whitespace);
            let is_named =
                || line.split_once(':').is_some_and(|(n, _)| n.parse::<HeaderName>().is_ok());
            is_in_header = !line.is_empty();
            line.is_empty() || is_folded || is_named()
        })
}
