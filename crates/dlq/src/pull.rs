//! Pulls from one consumer, one request at a time.

use crate::Error;
use crate::api::Api;
use async_nats::{Message, Request, StatusCode, Subscriber};
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use std::time::Duration;

pub(crate) struct Puller {
    request: String,
    inbox: String,
    messages: Subscriber,
    pulls: u64,
}

pub(crate) enum Pulled {
    Delivery(Message),
    /// The server closed the latest pull.
    End(StatusCode),
    Silence,
}

impl Puller {
    pub(crate) async fn open(api: &Api, stream: &str, consumer: &str) -> Result<Self, Error> {
        let inbox = api.client.new_inbox();
        let messages = api.client.subscribe(format!("{inbox}.*")).await;
        let messages = messages.map_err(|cause| Error::no_answer("subscribing", cause))?;
        Ok(Self {
            request: format!("CONSUMER.MSG.NEXT.{stream}.{consumer}"),
            inbox,
            messages,
            pulls: 0,
        })
    }

    pub(crate) async fn pull(&mut self, api: &Api, body: Value) -> Result<(), Error> {
        self.pulls += 1;
        let pull = Request::new().inbox(self.reply()).payload(body.to_string().into());
        let sent = api.context.send_request(self.request.clone(), pull).await;
        sent.map_err(|cause| self.failure(cause))
    }

    pub(crate) async fn next(&mut self, patience: Duration) -> Pulled {
        loop {
            // Most messages are there already, and need no timer.
            let message = match self.messages.next().now_or_never() {
                Some(message) => message,
                None => tokio::time::timeout(patience, self.messages.next()).await.unwrap_or(None),
            };
            let Some(message) = message else { return Pulled::Silence };
            match message.status {
                _ if message.reply.is_some() => return Pulled::Delivery(message),
                Some(status) if *message.subject == self.reply() => return Pulled::End(status),
                _ => {}
            }
        }
    }

    pub(crate) fn failure(&self, cause: impl ToString) -> Error {
        Error::no_answer(&self.request, cause)
    }

    fn reply(&self) -> String {
        format!("{}.{}", self.inbox, self.pulls)
    }
}
