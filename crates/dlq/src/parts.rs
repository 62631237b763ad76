//! A letter too large for one stored message: its headers and payload go into numbered parts.
//!
//! The parts are stored first, so an entry never names one that is missing.

use crate::envelope::{disclose, enclose};
use crate::store::Store;
use crate::stored::{Which, header_block, parse_headers};
use crate::{Error, Letter};
use async_nats::HeaderMap;
use bytes::Bytes;
use futures_util::future::try_join_all;
use rustc_hash::FxBuildHasher;
use std::fmt;
use std::hash::BuildHasher;
use std::str::FromStr;

/// Room in each part for its own header.
const MARGIN: usize = 128;

/// The value of an entry's `Ackwise-Parts` header.
#[derive(Debug)]
pub(crate) struct Parts {
    /// Derived from the content and the cut, so that writers share parts only if they agree.
    set: u64,
    count: usize,
    header_bytes: usize,
    pub(crate) payload_bytes: usize,
}

impl fmt::Display for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { set, count, header_bytes, payload_bytes } = self;
        write!(f, "set={set} count={count} headers={header_bytes} payload={payload_bytes}")
    }
}

impl FromStr for Parts {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        fn field<T: FromStr>(text: &str, name: &str) -> Result<T, ()> {
            text.split(' ').find_map(|field| field.strip_prefix(name)?.parse().ok()).ok_or(())
        }
        Ok(Self {
            set: field(text, "set=")?,
            count: field(text, "count=")?,
            header_bytes: field(text, "headers=")?,
            payload_bytes: field(text, "payload=")?,
        })
    }
}

impl Store {
    /// Stores the parts of the entry that will have `subject`.
    pub(crate) async fn write_parts(&self, subject: &str, letter: &Letter) -> Result<Parts, Error> {
        let mut enclosed = HeaderMap::new();
        enclose(&mut enclosed, &letter.headers);
        let block = header_block(&enclosed);
        let whole = Bytes::from([&block[..], &letter.payload[..]].concat());
        let size = self.message_limit().saturating_sub(MARGIN).max(MARGIN);
        let parts = Parts {
            set: FxBuildHasher.hash_one((size, &whole[..])),
            count: whole.len().div_ceil(size),
            header_bytes: block.len(),
            payload_bytes: letter.payload.len(),
        };
        try_join_all(whole.chunks(size).enumerate().map(|(index, part)| {
            let subject = self.part_subject(subject, &parts, index);
            self.write_after(0, ackwise_publisher::Message::new(subject, whole.slice_ref(part)))
        }))
        .await?;
        Ok(parts)
    }

    /// The headers and payload of entry `id`, which has `subject`.
    pub(crate) async fn read_parts(
        &self,
        id: u64,
        subject: &str,
        parts: &Parts,
    ) -> Result<(HeaderMap, Bytes), Error> {
        let unreadable = |problem| Error::Unreadable { id, problem };
        let mut whole = Vec::new();
        for index in 0..parts.count {
            let last_by_subj = &self.part_subject(subject, parts, index);
            let part = self.api.get(&self.name, Which::LastOn { last_by_subj }).await?;
            let part = part.ok_or_else(|| unreadable(format!("its part {index} is missing")))?;
            whole.extend_from_slice(&part.payload);
        }
        if whole.len().checked_sub(parts.header_bytes) != Some(parts.payload_bytes) {
            return Err(unreadable("its parts have the wrong length".into()));
        }
        let mut block = Bytes::from(whole);
        let payload = block.split_off(parts.header_bytes);
        Ok((disclose(&parse_headers(&block)).map_err(unreadable)?, payload))
    }

    fn part_subject(&self, entry: &str, parts: &Parts, index: usize) -> String {
        format!("{}{}.{index}", self.subjects.parts_of(entry), parts.set)
    }
}
