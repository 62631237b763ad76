//! Publish and await.

use crate::{Message, Options, Outcome, Pipeline, PublishError};
use async_nats::{Client, SubscribeError};
use tokio::sync::oneshot;

/// Publishes a message and awaits its outcome. Clones are cheap and share one window.
#[derive(Clone, Debug)]
pub struct Publisher {
    pipeline: Pipeline<oneshot::Sender<Outcome>>,
}

impl Publisher {
    /// Opens a publisher on the caller's connection.
    pub async fn new(client: Client, options: Options) -> Result<Self, SubscribeError> {
        let deliver = |caller: oneshot::Sender<Outcome>, outcome| drop(caller.send(outcome));
        Ok(Self { pipeline: Pipeline::new(client, options, deliver).await? })
    }

    /// Returns `Ok` only when the server has confirmed that the message is stored.
    pub async fn publish(&self, message: Message) -> Outcome {
        let (caller, outcome) = oneshot::channel();
        self.pipeline.send(caller, message).await;
        outcome.await.unwrap_or(Err(PublishError::Unconfirmed { last_refusal: None }))
    }
}
