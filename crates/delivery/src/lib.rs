//! The delivery rules of NATS JetStream and a worker's state machine, with no I/O.
//!
//! [`Worker`] decides when to pull, when a heartbeat is due and how each message is settled. It
//! reads no clock and opens no socket, so the same code runs against a server and on virtual time.

mod ack;
mod policy;
mod rules;
mod worker;

pub use ack::{AckSubject, Reply};
pub use policy::{MAX_ATTEMPTS_METADATA_KEY, OnFailure, Policy, Prefetch, parse_max_attempts};
pub use rules::{ConsumerSettings, NAK_TIMER_RESET, PullLimits, Refusal};
pub use worker::{
    Action, Delivery, DeliveryId, Ending, NAK_TICK, Nanos, Outcome, ParkReason, Pull, PullEnd,
    Worker,
};
