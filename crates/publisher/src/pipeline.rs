//! The sending half: takes room in the window and hands the message to the connection.

use crate::answer::Answer;
use crate::driver::{self, Shared};
use crate::window::{Kept, Settled};
use crate::{Message, Options, Outcome, PublishError, Refusal};
use ackwise_api::has_wildcard;
use async_nats::client::PublishErrorKind;
use async_nats::client::traits::Publisher as _;
use async_nats::{Client, Subject, SubscribeError};
use futures_util::FutureExt;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio::task::unconstrained;

/// A server closes the connection over a protocol line of more than 4,096 bytes.
const LONGEST_SUBJECT: usize = 3_900;

/// A stream would store a wildcard as a literal token, which no consumer's filter can name.
fn is_sendable(subject: &Subject) -> bool {
    subject.len() <= LONGEST_SUBJECT && subject.is_valid() && !has_wildcard(subject)
}

/// Publishes without waiting for answers, with no task or channel per message.
///
/// Each message carries a token of the caller's, which comes back with its [`Outcome`]. Messages
/// are stored in the order sent, except that a resent one can land after later ones. After the
/// last clone is dropped, those in flight are still seen through.
pub struct Pipeline<T = u64> {
    shared: Arc<Shared<T>>,
    _keeps_driver: Arc<oneshot::Sender<()>>,
}

impl<T> Clone for Pipeline<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), _keeps_driver: self._keeps_driver.clone() }
    }
}

impl<T> std::fmt::Debug for Pipeline<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}

impl<T: Send + 'static> Pipeline<T> {
    /// Opens a pipeline on the caller's connection, and spawns the one task that reads answers.
    ///
    /// `on_outcome` is called exactly once for each message. It holds up all answers while it
    /// runs, so it must not block.
    pub async fn new(
        client: Client,
        options: Options,
        on_outcome: impl FnMut(T, Outcome) + Send + 'static,
    ) -> Result<Self, SubscribeError> {
        let shared = Arc::new(Shared::new(client, &options, Box::new(on_outcome)));
        let answers = shared.client.subscribe(format!("{}*", shared.inbox)).await?;
        let (keeps_driver, dropped) = oneshot::channel();
        tokio::spawn(driver::run(shared.clone(), answers, dropped));
        Ok(Self { shared, _keeps_driver: Arc::new(keeps_driver) })
    }

    /// Sends a message as soon as the window and the connection have room.
    ///
    /// Returns how long it was held back, or `None` if there was room at once. It uses no timer,
    /// so any executor on any thread can poll it. If it is cancelled while it waits for the
    /// window, nothing is sent and no outcome follows.
    pub async fn send(&self, token: T, message: Message) -> Option<Duration> {
        let shared = &*self.shared;
        let refuse = |token, refusal| {
            let outcome = Err(PublishError::Refused(refusal));
            shared.report([Settled { token, slots: 0, outcome }]);
        };
        if !is_sendable(&message.subject) {
            refuse(token, Refusal::InvalidSubject);
            return None;
        }

        let size = message.size();
        let slots = shared.slots.needed_for(size);
        let mut held_since = None;
        let mut room = shared.room.try_acquire_many(slots).ok();
        if room.is_none() {
            held_since = Some(Instant::now());
            room = shared.room.acquire_many(slots).await.ok();
        }
        let Some(room) = room else {
            refuse(token, Refusal::Closed);
            return None;
        };
        room.forget();

        let is_guarded = message.is_guarded();
        let needs_id = shared.message_ids && !is_guarded && shared.has_room_for_id(size);
        let kept = (is_guarded || needs_id).then(|| Kept { message: message.clone(), needs_id });
        let number = shared.admit(token, slots, kept);

        // Unconstrained, so that "pending" means a full queue and not tokio's fairness budget.
        let outbound = shared.address(number, message, needs_id);
        let mut queueing = pin!(unconstrained(shared.client.publish_message(outbound)));
        let queued = match queueing.as_mut().now_or_never() {
            Some(queued) => queued,
            None => {
                held_since.get_or_insert_with(Instant::now);
                queueing.await
            }
        };
        if let Err(error) = queued {
            let refusal = match error.kind() {
                PublishErrorKind::MaxPayloadExceeded => {
                    Refusal::TooLarge { limit: shared.client.max_payload() }
                }
                PublishErrorKind::InvalidSubject => Refusal::InvalidSubject,
                PublishErrorKind::Send => Refusal::Closed,
            };
            let settled = shared.state.lock().window.answer(number, Answer::Refused(refusal));
            shared.report(settled);
        }
        held_since.map(|since| since.elapsed())
    }

    /// Waits until every message sent so far has had its outcome reported. Later sends wait too.
    pub async fn settled(&self) {
        // An error means that the driver has ended, which it does after reporting everything.
        let _ = self.shared.room.acquire_many(self.shared.slots.count).await;
    }
}
