//! A JetStream consumer's settings and counters, read from any saved form.
//!
//! [`Saved`] reads what people keep: `nats consumer info` and `nats stream info` as JSON or pasted
//! text, a bare configuration, `/jsz`, and NACK resources. [`Change`] writes a change of settings
//! back as commands. Nothing here uses the network.
//!
//! ```
//! let config = r#"{"durable_name": "mail", "ack_policy": "explicit", "max_deliver": 5}"#;
//! let saved = ackwise_snapshot::Saved::parse(config)?;
//! assert_eq!(saved.settings(None)?.max_deliver, Some(5));
//! # Ok::<(), ackwise_snapshot::Error>(())
//! ```

mod change;
mod consumer;
mod counters;
pub mod duration;
mod error;
mod fields;
mod forms;
mod saved;
mod stream;
pub mod text;

pub use change::{Change, Edit, Target, api_fields, shell_command};
pub use consumer::{AckPolicy, Consumer, ConsumerConfig, Leadership, Setting};
pub use counters::{ConsumerCounters, StreamCounters};
pub use error::Error;
pub use saved::Saved;
pub use stream::{Retention, Stream, StreamConfig};
