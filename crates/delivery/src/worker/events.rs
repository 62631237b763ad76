//! What goes into a worker, and what comes out.

use crate::Reply;
use std::time::Duration;

/// Names one delivery while the worker has it. Events for a delivery that has ended are ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct DeliveryId {
    pub(super) index: u32,
    pub(super) serial: u32,
}

impl DeliveryId {
    /// A small number that no other current delivery has, for tables beside the worker.
    pub fn index(self) -> usize {
        self.index as usize
    }
}

/// What the worker needs to know about a message that has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delivery {
    /// The server's delivery count, from 1.
    pub attempt: u32,
    /// The size with subject and headers.
    pub bytes: u32,
}

/// How a handler ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The work is done.
    Success,
    /// It failed; try again as the policy says.
    Retry,
    /// It failed; try again after this long, with no jitter.
    RetryAfter(Duration),
    /// It can never succeed.
    Permanent,
    /// Send nothing more for this delivery.
    Abandon,
}

/// A request for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pull {
    /// The most messages to send.
    pub batch: u32,
    /// The most bytes to send.
    pub max_bytes: Option<u64>,
    /// How long the server keeps the request.
    pub expires: Duration,
}

/// Why a pull ended before it was filled. A filled pull needs no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PullEnd {
    /// It expired, or met its byte limit.
    Expired {
        /// The messages that it had left, from `Nats-Pending-Messages`.
        unused: u32,
    },
    /// The server did not take it, as at MaxWaiting. The worker pauses before the next.
    Refused {
        /// The size of that pull.
        batch: u32,
    },
    /// The server has dropped all open pulls, as on a leader change.
    AllDropped,
}

/// Something for the driver to do. Carry actions out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<T> {
    /// Send a pull request.
    Pull(Pull),
    /// Send an in-progress heartbeat.
    Progress(T),
    /// Drop this delivery's handler, which has run out of time. Its slot is already free.
    Cancel(DeliveryId, T),
    /// Copy the message to the dead letters, then call [`handle_parked`](super::Worker::handle_parked).
    Park(DeliveryId, T, ParkReason),
    /// The delivery is over: send [`Ending::reply`], if there is one. Comes once per delivery.
    Settle(T, Ending),
    /// A pull got no answer at all. Call [`handle_connected`](super::Worker::handle_connected)
    /// once the server responds; until then no pulls pile up behind the silence.
    CheckConnection,
    /// Withdraw the open pulls, so that what is handed back next goes to other workers.
    StopPulling,
}

/// Why a message goes to the dead letters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParkReason {
    /// The handler failed on the last attempt of the budget.
    Exhausted,
    /// The handler said that it can never succeed.
    Permanent,
    /// It came so often without a verdict that it may be what kills its workers.
    CrashLimit,
    /// The worker had to give it up unfinished, and the server would not deliver it again.
    Interrupted,
}

/// How a delivery ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The handler succeeded.
    Acked,
    /// A delayed NAK.
    Delayed {
        /// The wait asked for, jitter included, counted from the failure.
        gap: Duration,
        /// How much of `gap` had passed when the NAK left.
        held: Duration,
        /// The delay in the NAK itself.
        sent_nanos: i64,
    },
    /// A plain NAK after a failure.
    Nacked,
    /// No reply, by policy or because the deadline had passed.
    Silent,
    /// No reply, at the handler's wish.
    Abandoned,
    /// Given up on by a worker that does not park.
    Terminated,
    /// Stored as a dead letter, then acked.
    Parked(ParkReason),
    /// Returned unfinished with a plain NAK, for another worker to take.
    HandedBack,
}

impl Ending {
    /// What to tell the server.
    pub fn reply(self) -> Option<Reply> {
        match self {
            // A Term would raise an advisory, and the advisory service would park it again.
            Self::Acked | Self::Parked(_) => Some(Reply::Ack),
            Self::Delayed { sent_nanos, .. } => Some(Reply::DelayedNak { nanos: sent_nanos }),
            Self::Nacked | Self::HandedBack => Some(Reply::Nak),
            Self::Terminated => Some(Reply::Term),
            Self::Silent | Self::Abandoned => None,
        }
    }
}
