//! A pool that is ready to run.

use crate::consumer::{Address, Reading};
use crate::driver::Driver;
use crate::{Builder, Difference, Error, Failure, Job, Summary};
use ackwise_delivery::{ConsumerSettings, Policy};
use async_nats::jetstream::Context;
use std::future::pending;
use std::time::Duration;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

/// A worker pool that is bound to a consumer and ready to run.
pub struct Pool {
    settings: Builder,
    reading: Reading,
    differences: Vec<Difference>,
    stopper: Stopper,
    stops: UnboundedReceiver<Duration>,
}

/// Asks a pool to shut down, from anywhere.
#[derive(Clone, Debug)]
pub struct Stopper(UnboundedSender<Duration>);

impl Stopper {
    /// Starts a shutdown with this grace period, or shortens the one under way.
    pub fn stop_within(&self, grace: Duration) {
        // An error means that the pool has stopped already.
        let _ = self.0.send(grace);
    }
}

impl Pool {
    /// Starts describing a pool on the caller's connection, with its domain and timeout.
    pub fn builder(
        jetstream: &Context,
        stream: impl Into<String>,
        consumer: impl Into<String>,
    ) -> Builder {
        let (stream, consumer) = (stream.into(), consumer.into());
        Builder::new(Address { context: jetstream.clone(), stream, consumer })
    }

    pub(crate) fn new(settings: Builder, reading: Reading, differences: Vec<Difference>) -> Self {
        let (stopper, stops) = unbounded_channel();
        Self { settings, reading, differences, stopper: Stopper(stopper), stops }
    }

    /// The consumer's settings when the pool was bound.
    pub fn consumer(&self) -> ConsumerSettings {
        self.reading.settings()
    }

    /// The policy in force.
    pub fn policy(&self) -> &Policy {
        &self.settings.policy
    }

    /// How the live consumer differs from the one that the pool would have created.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// A handle that shuts this pool down.
    pub fn stopper(&self) -> Stopper {
        self.stopper.clone()
    }

    /// Runs `handler` on each message until a [`Stopper`] says otherwise.
    ///
    /// Handlers run as tasks of the current runtime, on all its threads. Like any task they must
    /// not block for long: use [`spawn_blocking`](tokio::task::spawn_blocking) for that.
    ///
    /// Dropping the future is like killing the process: handlers are cancelled, nothing more is
    /// sent, and the server delivers their messages again at the deadline.
    pub async fn run<H, F>(self, handler: H) -> Result<Summary, Error>
    where
        H: Fn(Job) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_until(handler, pending::<()>()).await
    }

    /// Like [`run`](Self::run), and shuts down when `stop` ends.
    ///
    /// A shutdown stops pulling, lets running handlers finish within the grace period, hands the
    /// other messages back, and returns once the server has confirmed that it has every reply.
    pub async fn run_until<H, F>(self, handler: H, stop: impl Future) -> Result<Summary, Error>
    where
        H: Fn(Job) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let Self { settings, reading, stopper, stops, .. } = self;
        let grace = settings.grace;
        let driver = Driver::start(settings, reading, stops, handler).await?;
        let relay = async {
            stop.await;
            stopper.stop_within(grace);
            pending().await
        };
        tokio::select! {
            biased;
            never = relay => never,
            result = driver.run() => result,
        }
    }
}
