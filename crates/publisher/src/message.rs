//! What is published.

use async_nats::header::{
    NATS_EXPECTED_LAST_SEQUENCE, NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_MESSAGE_ID,
};
use async_nats::{HeaderMap, Subject};
use bytes::Bytes;

/// A message to store. Clone one [`Subject`] for many messages: that copies nothing.
#[derive(Clone, Debug)]
pub struct Message {
    /// The subject, which selects the stream.
    pub subject: Subject,
    /// The headers, if any.
    pub headers: Option<HeaderMap>,
    /// The body.
    pub payload: Bytes,
}

impl Message {
    /// A message with no headers.
    pub fn new(subject: impl Into<Subject>, payload: impl Into<Bytes>) -> Self {
        Self { subject: subject.into(), headers: None, payload: payload.into() }
    }

    /// Replaces the headers, and with them any id.
    #[must_use]
    pub fn headers(mut self, headers: HeaderMap) -> Self {
        self.headers = Some(headers);
        self
    }

    /// Sets `Nats-Msg-Id`. A business key here also deduplicates across restarts of the caller.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.headers.get_or_insert_default().insert(NATS_MESSAGE_ID, id.into());
        self
    }

    /// The bytes that count towards the server's `max_payload`: the payload and the headers.
    pub fn size(&self) -> usize {
        const FRAME: usize = "NATS/1.0\r\n\r\n".len();
        let Some(headers) = self.headers.as_ref().filter(|headers| !headers.is_empty()) else {
            return self.payload.len();
        };
        let lines = headers.iter().flat_map(|(name, values)| {
            let fixed = AsRef::<str>::as_ref(name).len() + ": \r\n".len();
            values.iter().map(move |value| fixed + value.as_str().len())
        });
        FRAME + lines.sum::<usize>() + self.payload.len()
    }

    /// Whether the server would decline to store this message a second time.
    pub(crate) fn is_guarded(&self) -> bool {
        self.headers.as_ref().is_some_and(|headers| {
            [NATS_MESSAGE_ID, NATS_EXPECTED_LAST_SUBJECT_SEQUENCE, NATS_EXPECTED_LAST_SEQUENCE]
                .into_iter()
                .any(|name| {
                    headers.get(name).is_some_and(|value| !value.as_str().trim().is_empty())
                })
        })
    }
}
