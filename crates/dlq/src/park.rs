//! Stores one entry for each message, however many writers try.
//!
//! Each message has a subject of its own, written with the expectation that it is empty. Message
//! ids would not do: they expire, and some servers remember the id of a copy that they refused.

use crate::envelope::{self, PARTS};
use crate::store::Store;
use crate::stored::Which;
use crate::{DeadLetters, Error, Letter, Via};
use ackwise_api::{ErrorCode, check_name};
use ackwise_publisher::{Message, Refusal};
use async_nats::header::NATS_EXPECTED_LAST_SUBJECT_SEQUENCE;
use std::sync::atomic::Ordering::Relaxed;

const WRONG_LAST_SEQUENCE: u32 = ErrorCode::STREAM_WRONG_LAST_SEQUENCE.0 as u32;
/// JetStream refuses a larger header block.
pub(crate) const MOST_HEADER_BYTES: usize = u16::MAX as usize;
/// Room for the guard header.
const GUARD_BYTES: usize = 64;

/// The message is safely in the dead-letter stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parked {
    /// The entry's sequence in the dead-letter stream.
    pub id: u64,
    /// The entry existed before this call, or was stored by a send whose answer was lost.
    pub already_there: bool,
}

impl DeadLetters {
    /// Copies a message into the dead-letter stream. Calls made at the same time are pipelined.
    ///
    /// `Ok` means that the copy is stored, so the original can be acked. After an error the
    /// original must stay unsettled; calling again, or after a cancellation, is always safe.
    /// Settle with an ack and not a Term, which makes the advisory service look at it again.
    pub async fn park(&self, letter: Letter) -> Result<Parked, Error> {
        let store = &*self.0;
        check_name(&letter.origin.consumer)?;
        let epoch = store.epoch.load(Relaxed);
        if epoch != 0
            && let Some(parked) = store.park_at(epoch, &letter, Via::Worker, false).await?
        {
            return Ok(parked);
        }
        // Another message in this one's place means that the source has been created again.
        let epoch = store.api.stream(&store.source).await?.epoch();
        store.epoch.store(epoch, Relaxed);
        store.park(epoch, &letter, Via::Worker, false).await
    }
}

impl Store {
    /// `epoch` is that of the source as it is now.
    pub(crate) async fn park(
        &self,
        epoch: i64,
        letter: &Letter,
        via: Via,
        payload_gone: bool,
    ) -> Result<Parked, Error> {
        // A server that loses unsynced writes gives a sequence out twice, and then only the
        // publish time tells the two messages apart.
        let own = letter.origin.published.map(|time| time.as_nanosecond() as i64);
        for epoch in [epoch].into_iter().chain(own) {
            if let Some(parked) = self.park_at(epoch, letter, via, payload_gone).await? {
                return Ok(parked);
            }
        }
        let (name, sequence) = (&self.name, letter.origin.sequence);
        Err(Error::Unsafe(format!("{name} holds other messages with sequence {sequence}")))
    }

    /// `None` if the entry's subject holds a different message.
    async fn park_at(
        &self,
        epoch: i64,
        letter: &Letter,
        via: Via,
        payload_gone: bool,
    ) -> Result<Option<Parked>, Error> {
        let subject = self.subjects.entry(epoch, &letter.origin);
        let mut expected = 0;
        // A turn is lost only when another writer changes the subject, so few are needed.
        for _ in 0..4 {
            let message = self.seal(&subject, letter, via, payload_gone).await?;
            if let Some(id) = self.write_after(expected, message).await? {
                return Ok(Some(Parked { id, already_there: false }));
            }
            let found = self.api.get(&self.name, Which::LastOn { last_by_subj: &subject }).await?;
            let Some(found) = found else {
                expected = 0;
                continue;
            };
            let id = found.sequence;
            let entry = envelope::open(id, found.time, &found.headers, found.payload)
                .map_err(|problem| Error::Unreadable { id, problem })?;
            if entry.payload_gone && !payload_gone {
                expected = id;
                continue;
            }
            let times = entry.letter.origin.published.zip(letter.origin.published);
            let is_same = times.is_none_or(|(theirs, ours)| theirs == ours);
            return Ok(is_same.then_some(Parked { id, already_there: true }));
        }
        Err(Error::no_answer("parking", "the entry kept changing"))
    }

    /// Makes the entry's message, first storing its parts if it needs any.
    async fn seal(
        &self,
        subject: &str,
        letter: &Letter,
        via: Via,
        payload_gone: bool,
    ) -> Result<Message, Error> {
        let headers = envelope::seal(&self.source, letter, via, payload_gone);
        let whole = Message::new(subject, letter.payload.clone()).headers(headers);
        let size = whole.size() + GUARD_BYTES;
        if size <= self.message_limit() && size - letter.payload.len() <= MOST_HEADER_BYTES {
            return Ok(whole);
        }
        let mut headers = envelope::describe(&self.source, letter, via, payload_gone);
        headers.insert(PARTS, self.write_parts(subject, letter).await?.to_string());
        Ok(Message::new(subject, "").headers(headers))
    }

    /// Stores `message` if the last sequence on its subject is `expected`, and else gives `None`.
    pub(crate) async fn write_after(
        &self,
        expected: u64,
        mut message: Message,
    ) -> Result<Option<u64>, Error> {
        let headers = message.headers.get_or_insert_default();
        headers.insert(NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, expected.to_string());
        match self.publisher.publish(message).await {
            Ok(stored) => Ok(Some(stored.sequence)),
            Err(cause) => match cause.refusal() {
                Some(Refusal::Server { code: WRONG_LAST_SEQUENCE, .. }) => Ok(None),
                _ => Err(Error::NotStored { stream: self.name.clone(), cause }),
            },
        }
    }
}
