//! The stored form of a dead letter, format 1: the payload untouched, all else in headers.

use crate::header_text::{from_header, to_header};
use crate::{Entry, Letter, Origin, Via};
use async_nats::{HeaderMap, HeaderName};
use bytes::Bytes;
use jiff::Timestamp;
use std::str::FromStr;

const VERSION: &str = "1";
const LONGEST_TEXT: usize = 2048;

const FORMAT: HeaderName = HeaderName::from_static("Ackwise-Format");
const STREAM: HeaderName = HeaderName::from_static("Ackwise-Stream");
const CONSUMER: HeaderName = HeaderName::from_static("Ackwise-Consumer");
const SEQUENCE: HeaderName = HeaderName::from_static("Ackwise-Sequence");
const SUBJECT: HeaderName = HeaderName::from_static("Ackwise-Subject");
const PUBLISHED: HeaderName = HeaderName::from_static("Ackwise-Published");
const ATTEMPTS: HeaderName = HeaderName::from_static("Ackwise-Attempts");
const REASON: HeaderName = HeaderName::from_static("Ackwise-Reason");
const VIA: HeaderName = HeaderName::from_static("Ackwise-Via");
const ERROR: HeaderName = HeaderName::from_static("Ackwise-Error");
const KEY: HeaderName = HeaderName::from_static("Ackwise-Key");
const PAYLOAD_GONE: HeaderName = HeaderName::from_static("Ackwise-Payload-Gone");
pub(crate) const PARTS: HeaderName = HeaderName::from_static("Ackwise-Parts");
/// Put before the name of each original header.
const ORIGINAL: &str = "Ackwise-Header-";
/// Added by the server in place of the payload, for a reader that wants only headers.
const OMITTED_SIZE: HeaderName = HeaderName::from_static("Nats-Msg-Size");

/// The headers of an entry.
pub fn seal(stream: &str, letter: &Letter, via: Via, payload_gone: bool) -> HeaderMap {
    let mut headers = describe(stream, letter, via, payload_gone);
    enclose(&mut headers, &letter.headers);
    headers
}

/// The headers that tell a letter's story, without those of the original.
pub(crate) fn describe(stream: &str, letter: &Letter, via: Via, payload_gone: bool) -> HeaderMap {
    let mut headers = HeaderMap::new();
    headers.insert(FORMAT, VERSION);
    headers.insert(STREAM, to_header(stream));
    headers.insert(CONSUMER, to_header(&letter.origin.consumer));
    headers.insert(SEQUENCE, letter.origin.sequence.to_string());
    headers.insert(ATTEMPTS, letter.attempts.to_string());
    headers.insert(REASON, shortened(letter.reason.as_str()));
    headers.insert(VIA, via.as_str());
    if payload_gone {
        headers.insert(PAYLOAD_GONE, "true");
    } else {
        headers.insert(SUBJECT, to_header(&letter.subject));
    }
    if let Some(published) = letter.origin.published {
        headers.insert(PUBLISHED, published.to_string());
    }
    for (name, text) in [(ERROR, &letter.error), (KEY, &letter.key)] {
        if let Some(text) = text {
            headers.insert(name, shortened(text));
        }
    }
    headers
}

fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    to_header(kept) + if kept.len() < text.len() { "…" } else { "" }
}

/// Adds the original headers under names on which no server acts.
pub(crate) fn enclose(envelope: &mut HeaderMap, original: &HeaderMap) {
    for (name, values) in original.iter() {
        // A valid name stays valid: only "%" and "-" can be encoded in it.
        let Ok(name) = HeaderName::from_str(&[ORIGINAL, &to_header(name.as_ref())].concat()) else {
            continue;
        };
        for value in values {
            envelope.append(name.clone(), to_header(value.as_str()));
        }
    }
}

pub(crate) fn disclose(envelope: &HeaderMap) -> Result<HeaderMap, String> {
    let mut original = HeaderMap::new();
    for (name, values) in envelope.iter() {
        let Some(name) = AsRef::<str>::as_ref(name).strip_prefix(ORIGINAL) else { continue };
        let name = HeaderName::from_str(&from_header(name)).map_err(|error| error.to_string())?;
        for value in values {
            original.append(name.clone(), &*from_header(value.as_str()));
        }
    }
    Ok(original)
}

/// Reads an entry back. The error says what is wrong with it.
pub fn open(
    id: u64,
    parked: Timestamp,
    headers: &HeaderMap,
    payload: Bytes,
) -> Result<Entry, String> {
    match headers.get(FORMAT).map(|format| format.as_str()) {
        Some(VERSION) => {}
        Some(other) => {
            return Err(format!(
                "it has format {other:?}, and this release reads {VERSION}: upgrade"
            ));
        }
        None => return Err("it is not an Ackwise dead letter".into()),
    }
    let via = match required::<String>(headers, VIA)?.as_str() {
        "worker" => Via::Worker,
        _ => Via::Advisory,
    };
    Ok(Entry {
        id,
        stream: required(headers, STREAM)?,
        parked,
        via,
        payload_gone: headers.get(PAYLOAD_GONE).is_some(),
        size: optional(headers, OMITTED_SIZE)?.unwrap_or(payload.len()),
        letter: Letter {
            subject: optional::<String>(headers, SUBJECT)?.unwrap_or_default().into(),
            headers: disclose(headers)?,
            payload,
            origin: Origin {
                consumer: required(headers, CONSUMER)?,
                sequence: required(headers, SEQUENCE)?,
                published: optional(headers, PUBLISHED)?,
            },
            attempts: required(headers, ATTEMPTS)?,
            reason: required::<String>(headers, REASON)?.as_str().into(),
            error: optional(headers, ERROR)?,
            key: optional(headers, KEY)?,
        },
    })
}

pub(crate) fn optional<T: FromStr>(
    headers: &HeaderMap,
    name: HeaderName,
) -> Result<Option<T>, String> {
    let value = headers.get(name.clone()).map(|value| from_header(value.as_str()).parse());
    value.transpose().map_err(|_| format!("its {name} header is malformed"))
}

fn required<T: FromStr>(headers: &HeaderMap, name: HeaderName) -> Result<T, String> {
    optional(headers, name.clone())?.ok_or_else(|| format!("it has no {name} header"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stored::{header_block, parse_headers};
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const TEXT: &str = "(Nats-Rollup: all|%41|\r\n| |\u{1b}|(?s:.)){0,6}";
    const LINE: &str = "(Nats-Rollup: all|%41| |\u{1b}|[^\r\n]){0,6}";
    const NAME: &str = "(Nats-|Msg-Id|Ackwise-Header-|Ackwise-Via|%2D|[!-9;-~]){1,3}";

    prop_compose! {
        fn letters()(
            (subject, reason) in (TEXT, TEXT),
            (error, key) in (option::of(TEXT), option::of(TEXT)),
            lines in vec((NAME, LINE), 0..5),
            (sequence, attempts) in any::<(u64, u64)>(),
            published in option::of(0..i64::MAX),
        ) -> Letter {
            let published = published.map(|time| Timestamp::from_nanosecond(time.into()).unwrap());
            let origin = Origin { consumer: "shipping".into(), sequence, published };
            let mut letter = Letter::new(subject, "payload", origin, reason.as_str().into());
            lines.into_iter().for_each(|(name, value)| letter.headers.append(name, value));
            Letter { attempts, error, key, ..letter }
        }
    }

    fn sealed(letter: &Letter) -> Vec<u8> {
        header_block(&seal("ORDERS", letter, Via::Worker, false))
    }

    fn opened(block: &[u8]) -> Result<Entry, String> {
        open(1, Timestamp::UNIX_EPOCH, &parse_headers(block), "payload".into())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_letter_comes_back_unchanged_and_commands_no_server(letter in letters()) {
            let block = sealed(&letter);
            prop_assert!(!String::from_utf8_lossy(&block).contains("Nats-"));
            let entry = opened(&block).unwrap();
            prop_assert_eq!((entry.letter, entry.via), (letter, Via::Worker));
        }

        #[test]
        fn a_damaged_entry_is_read_or_explained(letter in letters(), at: usize, byte: u8) {
            let mut block = sealed(&letter);
            let at = at % block.len();
            block[at] = byte;
            match opened(&block) {
                Ok(entry) => prop_assert_eq!(entry.letter.payload, letter.payload),
                Err(problem) => prop_assert!(!problem.is_empty()),
            }
        }
    }

    #[test]
    fn a_long_error_is_cut_between_characters() {
        assert_eq!(shortened(&"€".repeat(1000)), "€".repeat(682) + "…");
    }
}
