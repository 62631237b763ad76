//! Requests to the NATS JetStream API, as Ackwise's crates make them.
//!
//! Replies stay the JSON that the server sent, so callers read only the fields that they need, from
//! a server of any version. Requests go through the caller's
//! [`Context`](async_nats::jetstream::Context), whose domain or prefix and timeout apply.

mod error;
mod request;
mod subject;

pub use async_nats::jetstream::ErrorCode;
pub use error::{Error, absent_on};
pub use request::{Listing, ask, insist, list, retrying, round_trip, streams_on};
pub use subject::{InvalidName, check_name, covers, has_wildcard};
