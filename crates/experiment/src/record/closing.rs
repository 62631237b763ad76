//! The final count, checked against what the server holds.

use super::{Publish, Recorder};
use crate::Nanos;
use ackwise_snapshot::ConsumerCounters;

/// The server's state once the workers have stopped.
#[derive(Clone, Copy)]
pub struct Closing<'a> {
    /// When the workers stopped.
    pub at: Nanos,
    /// The consumer's counters.
    pub server: ConsumerCounters,
    /// Whether the stream holds this sequence, one of [`Recorder::open_sequences`].
    pub in_stream: &'a dyn Fn(u64) -> bool,
    /// How long the server took to store the backlog.
    pub backlog_stored_in: Option<Nanos>,
}

/// Where the messages that never succeeded have ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// In the dead-letter stream, with their payload.
    pub dead_lettered: u64,
    /// Those of them that could have succeeded.
    pub good_dead_letters: u64,
    /// Still the server's to deliver.
    pub unfinished: u64,
    /// Nowhere.
    pub lost: u64,
    /// Never confirmed and never seen.
    pub unconfirmed: u64,
    /// Unconfirmed, but proven stored by their dead letter.
    pub(super) found: u64,
    /// Sent by the server, and never seen by a worker.
    pub(super) delivered_unseen: u64,
}

/// A message that has not succeeded.
pub(super) struct Open {
    pub(super) number: u32,
    pub(super) planned: Nanos,
    /// `None` when the publish was never confirmed.
    sequence: Option<u64>,
    seen: bool,
    pub(super) settled: bool,
}

impl Recorder {
    /// The stream sequences of the messages that neither succeeded nor have a dead letter.
    pub fn open_sequences(&self) -> impl Iterator<Item = u64> {
        let undecided = self.open().filter(|open| !self.dead_letters.contains_key(&open.number));
        undecided.filter_map(|open| open.sequence)
    }

    /// Counts where the messages have ended.
    pub fn tally(&self, closing: &Closing<'_>) -> Tally {
        let mut tally = Tally::default();
        for open in self.open() {
            if self.dead_letters.contains_key(&open.number) {
                tally.dead_lettered += 1;
                tally.good_dead_letters += u64::from(!self.fates.is_doomed(open.number));
                tally.found += u64::from(open.sequence.is_none());
                tally.delivered_unseen += u64::from(!open.seen);
            } else if Self::may_finish(&open, closing) {
                tally.unfinished += 1;
                let sent = open.sequence <= Some(closing.server.delivered_stream_seq);
                tally.delivered_unseen += u64::from(sent && !open.seen);
            } else if open.sequence.is_some() {
                tally.lost += 1;
            } else {
                tally.unconfirmed += 1;
            }
        }
        // A stream keeps what the consumer has given up on, so the consumer has the last word.
        let done_but_pending = self.flights.values().filter(|flight| {
            flight.completed && !flight.settled && !self.consumer.is_last_attempt(flight.attempt)
        });
        let outstanding = closing.server.num_pending + closing.server.num_ack_pending;
        let room = outstanding.saturating_sub(done_but_pending.count() as u64);
        let abandoned = tally.unfinished.saturating_sub(room);
        tally.unfinished -= abandoned;
        tally.lost += abandoned;
        tally
    }

    pub(super) fn may_finish(open: &Open, closing: &Closing<'_>) -> bool {
        // Even one that a worker has terminated, since the Term may never have arrived.
        open.sequence.is_some_and(closing.in_stream)
    }

    pub(super) fn open(&self) -> impl Iterator<Item = Open> {
        let unseen = self.ledger.undelivered().map(|(number, line)| Open {
            number,
            planned: line.planned,
            sequence: match line.publish {
                Some(Publish::Stored(sequence)) => Some(sequence),
                _ => None,
            },
            seen: false,
            settled: false,
        });
        let seen = self.flights.iter().filter(|(_, flight)| !flight.completed);
        unseen.chain(seen.map(|(number, flight)| Open {
            number,
            planned: flight.planned,
            sequence: Some(flight.sequence),
            seen: true,
            settled: flight.settled,
        }))
    }
}
