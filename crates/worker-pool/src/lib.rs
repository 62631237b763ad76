//! A NATS JetStream worker pool with heartbeats, paced retries and dead letters.
//!
//! ```no_run
//! use ackwise_worker_pool::{Failure, Job, Pool, stop_requested};
//!
//! async fn ship(job: Job) -> Result<(), Failure> {
//!     let order: serde_json::Value = job.json()?;
//!     println!("shipping {order}, attempt {}", job.attempt());
//!     Ok(())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let jetstream = async_nats::jetstream::new(async_nats::connect("localhost").await?);
//!     let pool = Pool::builder(&jetstream, "ORDERS", "shipping").create_if_missing().bind().await?;
//!     pool.run_until(ship, stop_requested()?).await?;
//!     Ok(())
//! }
//! ```
//!
//! The handler only says how it went: `Ok` is done, `?` is a retry, and [`Failure`] has the other
//! answers. The pool alone acks, retries, sends heartbeats and parks dead letters. Any number of
//! pools, in any number of processes, can share a consumer.
//!
//! A handler is a plain function, so a test calls it with a [`Job::sample`] and needs no server.

mod builder;
mod clock;
mod consumer;
mod driver;
mod error;
mod failure;
mod guard;
mod job;
mod key;
mod link;
#[cfg(feature = "metrics")]
pub mod metrics;
mod monitor;
mod observer;
mod pool;
mod runner;
mod signal;
mod slots;

pub use ackwise_api::Error as ApiError;
pub use ackwise_delivery::{ConsumerSettings, Ending, OnFailure, ParkReason, Policy, Prefetch};
pub use async_nats::jetstream::consumer::pull::Config as ConsumerConfig;
pub use builder::Builder;
pub use consumer::Difference;
pub use error::Error;
pub use failure::Failure;
pub use guard::{Guard, GuardOptions, Guarded};
pub use job::{Job, Sample};
pub use key::Key;
pub use observer::{Observer, Summary, Verdict};
pub use pool::{Pool, Stopper};
pub use signal::stop_requested;
