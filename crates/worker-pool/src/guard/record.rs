//! What the guard stores: the name of an entry, and its value.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::fmt::Write;

const FORMAT: u32 = 1;
/// Longer names are hashed, which keeps subjects far below the server's limit.
const LONGEST_TOKEN: usize = 256;

/// The state of one business key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub(super) enum Record {
    /// The side effect is under way. The claim lapses if it is not written again in `lease_ms`.
    Running { holder: String, lease_ms: u64 },
    /// The side effect has happened.
    Done,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    record: T,
}

impl Record {
    pub(super) fn encode(&self) -> bytes::Bytes {
        serde_json::json!(Versioned { format: FORMAT, record: self }).to_string().into()
    }

    pub(super) fn decode(value: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("it is not a record of the guard ({error})");
        let Versioned { format, record } = serde_json::from_slice(value).map_err(unreadable)?;
        if format != FORMAT {
            return Err(format!("it has format {format}, and this release reads {FORMAT}"));
        }
        serde_json::from_value(record).map_err(unreadable)
    }
}

/// Any text as one token of an entry's name. Different texts give different tokens.
pub(super) fn token(text: &str) -> String {
    let mut token = String::with_capacity(text.len());
    for byte in text.bytes().take(LONGEST_TOKEN + 1) {
        if byte.is_ascii_alphanumeric() || b"-_/".contains(&byte) {
            token.push(byte.into());
        } else {
            let _ = write!(token, "={byte:02x}");
        }
    }
    if token.is_empty() || token.len() > LONGEST_TOKEN {
        let digest = Sha256::digest(text);
        token = digest.iter().fold("==".to_owned(), |hex, byte| hex + &format!("{byte:02x}"));
    }
    token
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn format_1_is_read_and_written_as_frozen() {
        let running = Record::Running { holder: "h".into(), lease_ms: 30_000 };
        for (record, frozen) in [
            (running, r#"{"format":1,"state":"running","holder":"h","lease_ms":30000}"#),
            (Record::Done, r#"{"format":1,"state":"done"}"#),
        ] {
            assert_eq!(record.encode(), frozen);
            assert_eq!(Record::decode(frozen.as_bytes()), Ok(record));
        }
        assert_eq!(token("order-17/é *.>="), "order-17/=c3=a9=20=2a=2e=3e=3d");
        assert_eq!(token(""), "==e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    }

    #[test]
    fn a_record_of_another_format_or_program_is_not_guessed_at() {
        let refusal = |value: &str| Record::decode(value.as_bytes()).unwrap_err();
        assert!(refusal(r#"{"format":2,"state":"done"}"#).contains("format 2"));
        for foreign in ["", "done", r#"{"state":"done"}"#, r#"{"format":1,"state":"paused"}"#] {
            assert!(refusal(foreign).contains("not a record"), "{foreign}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn tokens_are_valid_and_tell_texts_apart(
            shared in "(a{250})?", a in "(=|2e|\\.|a|A| |é){0,4}", b in "(=|2e|\\.|a|A| |é){0,4}",
        ) {
            let (first, second) = (token(&(shared.clone() + &a)), token(&(shared + &b)));
            prop_assert_eq!(first == second, a == b);
            prop_assert!((1..=LONGEST_TOKEN).contains(&first.len()));
            prop_assert!(first.chars().all(|c| c.is_ascii_alphanumeric() || "-_/=".contains(c)));
        }
    }
}
