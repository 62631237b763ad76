//! What passes between the drill's script and whichever worker it tests.

use ackwise_delivery::Reply;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::watch;

/// A worker that NAKs in a loop must not fill the memory.
const MOST_RECEIPTS: usize = 100_000;

/// Something that a worker did with one attempt.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Receipt {
    pub(super) at: Timestamp,
    pub(super) sequence: u64,
    pub(super) attempt: u32,
    pub(super) event: Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Event {
    Delivered,
    Effect,
    EffectSkipped,
    Held,
    Heartbeat,
    HeartbeatDropped,
    Ack,
    Nak,
    Term,
}

impl From<Reply> for Event {
    fn from(reply: Reply) -> Self {
        match reply {
            Reply::Ack => Self::Ack,
            Reply::Nak | Reply::DelayedNak { .. } => Self::Nak,
            Reply::Progress => Self::Heartbeat,
            Reply::Term => Self::Term,
        }
    }
}

/// The receipts so far, and the message whose first attempt may not finish yet. Clones share both.
#[derive(Clone, Default)]
pub(super) struct Receipts {
    log: watch::Sender<Vec<Receipt>>,
    held: watch::Sender<Option<u64>>,
}

impl Receipts {
    pub(super) fn note(&self, sequence: u64, attempt: u32, event: Event) {
        let receipt = Receipt { at: Timestamp::now(), sequence, attempt, event };
        self.log.send_modify(|log| log.extend((log.len() < MOST_RECEIPTS).then_some(receipt)));
    }

    pub(super) fn all(&self) -> Vec<Receipt> {
        self.log.borrow().clone()
    }

    pub(super) fn of(&self, sequence: u64, event: Event) -> Vec<Receipt> {
        let log = self.log.borrow();
        log.iter().filter(|it| (it.sequence, it.event) == (sequence, event)).copied().collect()
    }

    pub(super) fn hold(&self, sequence: Option<u64>) {
        self.held.send_replace(sequence);
    }

    pub(super) fn is_held(&self, sequence: u64, attempt: u32) -> bool {
        attempt == 1 && *self.held.borrow() == Some(sequence)
    }

    pub(super) async fn released(&self, sequence: u64) {
        // This holds a sender itself, so the channel cannot close.
        let _ = self.held.subscribe().wait_for(|held| *held != Some(sequence)).await;
    }
}
