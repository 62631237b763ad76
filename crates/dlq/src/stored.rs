//! Gets one stored message from a stream's leader.
//!
//! A direct get is faster, but a lagging replica may answer it with "not found", and a header
//! that is not UTF-8 would cost the connection. Here headers arrive inside JSON, as bytes.

use crate::Error;
use crate::api::{Api, parse};
use ackwise_api::{ErrorCode, absent_on, ask};
use async_nats::{HeaderMap, HeaderName};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Holds, in base64, a header line that a [`HeaderMap`] cannot.
const RAW_HEADER: HeaderName = HeaderName::from_static("Ackwise-Raw-Header");

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Which<'a> {
    At { seq: u64 },
    LastOn { last_by_subj: &'a str },
    NextFrom { seq: u64, next_by_subj: &'a str },
}

#[derive(Clone, Debug)]
pub(crate) struct StoredMessage {
    pub(crate) subject: async_nats::Subject,
    pub(crate) sequence: u64,
    pub(crate) time: Timestamp,
    pub(crate) headers: HeaderMap,
    pub(crate) payload: Bytes,
}

#[derive(Deserialize)]
struct Answer {
    message: Encoded,
}

#[derive(Deserialize)]
struct Encoded {
    subject: String,
    seq: u64,
    time: Timestamp,
    #[serde(default)]
    hdrs: String,
    #[serde(default)]
    data: String,
}

impl Api {
    /// `None` only when the server says that there is no such message.
    pub(crate) async fn get(
        &self,
        stream: &str,
        which: Which<'_>,
    ) -> Result<Option<StoredMessage>, Error> {
        Ok(self.get_raw(stream, which).await?.map(|(message, _)| message))
    }

    /// Like [`get`](Self::get), with the header block as it is stored.
    pub(crate) async fn get_raw(
        &self,
        stream: &str,
        which: Which<'_>,
    ) -> Result<Option<(StoredMessage, Vec<u8>)>, Error> {
        let request = format!("STREAM.MSG.GET.{stream}");
        let reply = ask(&self.context, &request, &which).await;
        let Some(reply) = absent_on(ErrorCode::NO_MESSAGE_FOUND, reply)? else { return Ok(None) };
        let Answer { message } = parse(&request, reply)?;
        let decode = |text| BASE64_STANDARD.decode(text).map_err(|e| Error::no_answer(&request, e));
        let block = decode(message.hdrs)?;
        let message = StoredMessage {
            subject: message.subject.into(),
            sequence: message.seq,
            time: message.time,
            headers: parse_headers(&block),
            payload: decode(message.data)?.into(),
        };
        Ok(Some((message, block)))
    }
}

/// Reads a header block, whose first line is the protocol version. Nothing is dropped.
pub(crate) fn parse_headers(block: &[u8]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for line in block.split(|byte| *byte == b'\n').skip(1) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let parsed =
            str::from_utf8(line).ok().filter(|line| !line.contains('\r')).and_then(|line| {
                let (name, value) = line.split_once(':')?;
                Some((name.parse::<HeaderName>().ok()?, value.trim()))
            });
        match parsed {
            Some((name, value)) => headers.append(name, value),
            None if line.is_empty() => {}
            None => headers.append(RAW_HEADER, BASE64_STANDARD.encode(line)),
        }
    }
    headers
}

/// The inverse of [`parse_headers`], with names sorted so that every writer makes the same bytes.
pub(crate) fn header_block(headers: &HeaderMap) -> Vec<u8> {
    let mut sorted: Vec<_> = headers.iter().collect();
    sorted.sort_by_key(|(name, _)| AsRef::<str>::as_ref(*name));
    let lines = sorted
        .into_iter()
        .flat_map(|(name, values)| values.iter().map(move |value| format!("{name}: {value}\r\n")));
    format!("NATS/1.0\r\n{}\r\n", lines.collect::<String>()).into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_line_of_any_header_block_is_dropped(
            lines in proptest::collection::vec(
                proptest::string::bytes_regex("(A|:| |\r|(?-u:[^\n])){0,6}x").unwrap(),
                0..6,
            ),
        ) {
            let block = [b"NATS/1.0\r\n", &lines.join(&b"\r\n"[..])[..], b"\r\n\r\n"].concat();
            let headers = parse_headers(&block);
            prop_assert_eq!(headers.iter().flat_map(|(_, values)| values).count(), lines.len());
            prop_assert_eq!(parse_headers(&header_block(&headers)), headers);
        }
    }
}
