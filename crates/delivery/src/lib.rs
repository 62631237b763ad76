//! The delivery rules of NATS JetStream and a worker's state machine, with no I/O.

mod policy;
mod rules;

pub use policy::{OnFailure, Policy, Prefetch};
pub use rules::{ConsumerSettings, Refusal};
