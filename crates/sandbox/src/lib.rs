//! Throwaway NATS servers and clusters on loopback.
//!
//! Every call blocks, and none needs or disturbs an async runtime. Neither a server nor its data
//! outlives the [`Sandbox`], even when the owning process is killed.
//!
//! ```no_run
//! use ackwise_sandbox::{Locator, Sandbox};
//!
//! let binary = Locator::new().on_notice(|notice| eprintln!("{notice}")).find()?;
//! let mut sandbox = Sandbox::builder(binary).config("max_payload: 64KB").start()?;
//! println!("{}", sandbox.url());
//! sandbox.kill(0)?;
//! sandbox.restart(0)?;
//! # Ok::<(), ackwise_sandbox::Error>(())
//! ```

mod binary;
mod error;
mod guardian;
mod locator;
mod node;
mod obtain;
mod port;
mod proxy;
mod ready;
mod sandbox;
pub mod testing;

pub use binary::{PINNED_VERSION, ServerBinary};
pub use error::Error;
pub use guardian::ProcessGroup;
pub use locator::Locator;
pub use node::Node;
pub use proxy::DelayProxy;
pub use sandbox::{Builder, Sandbox};
