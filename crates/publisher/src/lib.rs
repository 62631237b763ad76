//! Pipelined, confirmed and deduplicated publishing to NATS JetStream.
//!
//! [`Publisher`] awaits each message, and calls made at the same time share one window:
//!
//! ```no_run
//! use ackwise_publisher::{Message, Options, Publisher};
//!
//! # async fn example(client: async_nats::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let publisher = Publisher::new(client, Options::default()).await?;
//! let stored = publisher.publish(Message::new("orders.new", "{}").id("order-17")).await?;
//! assert!(stored.sequence > 0);
//! # Ok(()) }
//! ```
//!
//! [`Pipeline`] is for volume. It waits only for room in the window, and reports to a callback:
//!
//! ```no_run
//! use ackwise_publisher::{Message, Options, Pipeline};
//!
//! # async fn example(client: async_nats::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let pipeline = Pipeline::new(client, Options::default(), |number: u64, outcome| {
//!     if let Err(error) = outcome {
//!         eprintln!("message {number}: {error}");
//!     }
//! })
//! .await?;
//! for number in 0..1_000_000 {
//!     pipeline.send(number, Message::new("orders.new", "{}")).await;
//! }
//! pipeline.settled().await;
//! # Ok(()) }
//! ```
//!
//! A publish goes to the message's own subject, so no JetStream domain or API prefix is involved.

mod answer;
mod driver;
mod message;
mod options;
mod outcome;
mod pipeline;
mod publisher;
mod window;

pub use message::Message;
pub use options::{Options, resend_warning};
pub use outcome::{Outcome, PublishError, Refusal, Stored};
pub use pipeline::Pipeline;
pub use publisher::Publisher;
