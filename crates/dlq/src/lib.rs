//! Dead letters for NATS JetStream: park, list, replay and purge.
//!
//! [`DeadLetters`] is the dead-letter stream of one source stream. A worker parks a message in it,
//! and acks the original only once [`DeadLetters::park`] has returned `Ok`.
//!
//! ```no_run
//! use ackwise_dlq::{DeadLetters, Letter, Options, Origin, Reason};
//!
//! # async fn example(jetstream: async_nats::jetstream::Context) -> Result<(), ackwise_dlq::Error> {
//! let dead_letters = DeadLetters::open(&jetstream, "ORDERS", &Options::default()).await?;
//! let origin = Origin { consumer: "shipping".into(), sequence: 17, published: None };
//! let letter = Letter {
//!     attempts: 3,
//!     error: Some("no such address".into()),
//!     ..Letter::new("orders.new", "{}", origin, Reason::Exhausted)
//! };
//! dead_letters.park(letter).await?;
//! # Ok(()) }
//! ```
//!
//! Everything takes the caller's [`Context`](async_nats::jetstream::Context) and sends its API
//! calls through it, so its connection, domain or API prefix, and timeout all apply.

mod api;
mod audit;
mod check;
mod clearing;
mod drain;
mod entry;
// Public only for the benchmarks.
#[doc(hidden)]
pub mod envelope;
mod error;
mod filter;
mod header_text;
mod layout;
#[cfg(feature = "metrics")]
pub mod metrics;
mod options;
mod park;
mod parts;
mod pull;
mod read;
mod scan;
mod service;
mod store;
mod stored;
mod undeliverable;

pub use ackwise_api::{Error as ApiError, InvalidName};
pub use audit::{AuditRecord, Checkpoint};
pub use drain::{Job, Replay, Report};
pub use entry::{Entry, Letter, Origin, Reason, Via};
pub use error::Error;
pub use filter::Filter;
pub use jiff::Timestamp;
pub use layout::{advisory_stream_name, stream_name};
pub use options::{Options, StreamSettings};
pub use park::Parked;
pub use read::Payloads;
pub use service::{
    AdvisoryKind, Capture, Counts, Plan, PlannedStream, Service, ServiceOptions, captures,
    find_stranded,
};
pub use store::{DeadLetters, Status};
