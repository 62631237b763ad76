//! Reads the server's answer to a publish.

use crate::{Refusal, Stored};
use async_nats::StatusCode;
use async_nats::jetstream::ErrorCode;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Stored(Stored),
    Refused(Refusal),
    /// This send stored nothing, but another soon might.
    NotNow(Refusal),
    /// The id is taken by a send that may be stored, under way, or refused long ago.
    InDoubt,
}

#[derive(Deserialize)]
struct Ack {
    seq: Option<u64>,
    #[serde(default)]
    duplicate: bool,
    error: Option<AckError>,
}

#[derive(Deserialize)]
struct AckError {
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl Answer {
    /// `None` for a reply that is not JetStream's, such as that of a plain subscriber.
    pub(crate) fn read(status: Option<StatusCode>, body: &[u8]) -> Option<Self> {
        if status == Some(StatusCode::NO_RESPONDERS) {
            return Some(Self::NotNow(Refusal::NoStream));
        }
        let ack: Ack = serde_json::from_slice(body).ok()?;
        let Some(AckError { err_code: code, description }) = ack.error else {
            // A replicated 2.10 stream says "duplicate, sequence 0" of an id that it refused.
            return Some(match ack.seq? {
                0 => Self::InDoubt,
                sequence => Self::Stored(Stored { sequence, duplicate: ack.duplicate }),
            });
        };
        let refusal = Refusal::Server { code, description };
        Some(match ErrorCode(code.into()) {
            ErrorCode::STREAM_DUPLICATE_MESSAGE_CONFLICT => Self::InDoubt,
            ErrorCode::CLUSTER_NOT_AVAILABLE
            | ErrorCode::STREAM_EXPECTED_LAST_SEQ_PER_SUBJECT_NOT_READY
            // Another write to the subject is under way.
            | ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT
            | ErrorCode::STREAM_TOO_MANY_REQUESTS => Self::NotNow(refusal),
            _ => Self::Refused(refusal),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &str) -> Option<Answer> {
        Answer::read(None, body.as_bytes())
    }

    #[test]
    fn a_duplicate_is_stored_only_with_a_sequence() {
        assert_eq!(read(r#"{"stream":"S","seq":0,"duplicate":true}"#), Some(Answer::InDoubt));
        let stored = Answer::Stored(Stored { sequence: 7, duplicate: true });
        assert_eq!(read(r#"{"stream":"S","seq":7,"duplicate":true}"#), Some(stored));
    }

    #[test]
    fn replies_of_other_subscribers_confirm_nothing() {
        for body in ["", "ok", "{}", r#"{"error":"no"}"#] {
            assert_eq!(read(body), None, "{body}");
        }
    }
}
