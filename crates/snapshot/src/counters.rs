//! The numbers in a consumer's or a stream's info.

use crate::Error;
use crate::fields::Fields;
use serde_json::Value;

/// A consumer's counters. Saved output may lack some, so there `N` is `Option<u64>`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ConsumerCounters<N = u64> {
    /// Messages never delivered yet.
    pub num_pending: N,
    /// Messages delivered and not settled: running, waiting to retry, or sent to a dead client.
    pub num_ack_pending: N,
    /// Unsettled messages that were delivered more than once, exhausted ones included.
    pub num_redelivered: N,
    /// Open pull requests, which is not the number of workers.
    pub num_waiting: N,
    /// All deliveries so far, repeats included: `delivered.consumer_seq`.
    pub deliveries: N,
    /// The highest stream sequence delivered or skipped: `delivered.stream_seq`.
    pub delivered_stream_seq: N,
    /// `ack_floor.consumer_seq`.
    pub ack_floor_consumer_seq: N,
    /// The stream sequence up to which nothing is pending: `ack_floor.stream_seq`.
    pub ack_floor_stream_seq: N,
}

impl ConsumerCounters<Option<u64>> {
    pub(crate) fn read(info: Fields) -> Result<Self, Error> {
        let (delivered, floor) = (info.object("delivered"), info.object("ack_floor"));
        Ok(Self {
            num_pending: info.count("num_pending")?,
            num_ack_pending: info.count("num_ack_pending")?,
            num_redelivered: info.count("num_redelivered")?,
            num_waiting: info.count("num_waiting")?,
            deliveries: delivered.count("consumer_seq")?,
            delivered_stream_seq: delivered.count("stream_seq")?,
            ack_floor_consumer_seq: floor.count("consumer_seq")?,
            ack_floor_stream_seq: floor.count("stream_seq")?,
        })
    }

    /// The counters, if none is missing.
    pub fn complete(&self) -> Option<ConsumerCounters> {
        Some(ConsumerCounters {
            num_pending: self.num_pending?,
            num_ack_pending: self.num_ack_pending?,
            num_redelivered: self.num_redelivered?,
            num_waiting: self.num_waiting?,
            deliveries: self.deliveries?,
            delivered_stream_seq: self.delivered_stream_seq?,
            ack_floor_consumer_seq: self.ack_floor_consumer_seq?,
            ack_floor_stream_seq: self.ack_floor_stream_seq?,
        })
    }
}

/// What a stream holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamCounters {
    /// Messages stored now.
    pub messages: u64,
    /// Their size with the server's overhead; rounded in pasted text.
    pub bytes: u64,
    /// The oldest stored sequence.
    pub first_seq: u64,
    /// The newest sequence ever stored.
    pub last_seq: u64,
    /// Gaps between the two.
    pub num_deleted: u64,
    /// The subjects that it holds messages on; 0 where the output does not say.
    pub num_subjects: u64,
    /// The stream's consumers.
    pub consumer_count: u64,
}

impl StreamCounters {
    /// Reads the server's reply to a stream-info request.
    pub fn from_reply(reply: &Value) -> Result<Self, Error> {
        let counters = Self::read(Fields::of(reply).object("state"))?;
        counters.ok_or_else(|| Error::Incomplete("a stream's state".into()))
    }

    pub(crate) fn read(state: Fields) -> Result<Option<Self>, Error> {
        let needed =
            (state.count("messages")?, state.count("first_seq")?, state.count("last_seq")?);
        let (Some(messages), Some(first_seq), Some(last_seq)) = needed else { return Ok(None) };
        Ok(Some(Self {
            messages,
            bytes: state.count("bytes")?.unwrap_or_default(),
            first_seq,
            last_seq,
            num_deleted: state.count("num_deleted")?.unwrap_or_default(),
            num_subjects: state.count("num_subjects")?.unwrap_or_default(),
            consumer_count: state.count("consumer_count")?.unwrap_or_default(),
        }))
    }
}
