//! The pool's traffic with the server: pulls and replies out, messages and statuses in.

use crate::Error;
use ackwise_delivery::{Pull, PullEnd, Reply};
use async_nats::jetstream;
use async_nats::jetstream::consumer::pull::BatchConfig;
use async_nats::jetstream::consumer::{Info, PullConsumer};
use async_nats::{Client, Message, StatusCode, Subject, Subscriber};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use std::borrow::Cow;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::time::{sleep, timeout};

const CONFIRM_WITHIN: Duration = Duration::from_secs(8);
/// A body that the server answers, in its turn among the acks, and otherwise ignores.
const PROBE: Bytes = Bytes::from_static(b"?");

enum Outgoing {
    Pull(Pull, Subject),
    Reply(Subject, Reply),
}

/// What the server said about a pull.
pub(crate) struct Status {
    pub(crate) end: PullEnd,
    /// The consumer may have been edited.
    pub(crate) is_unexpected: bool,
    pub(crate) is_deleted: bool,
}

struct Wire {
    client: Client,
    consumer: PullConsumer,
}

pub(crate) struct Link {
    wire: Arc<Wire>,
    inbox: String,
    subscriber: Option<Subscriber>,
    /// Counts the times that open pulls were written off, whose statuses no longer matter.
    generation: u32,
    /// The server tells pulls apart by their inbox alone.
    serial: u8,
    queue: Vec<Outgoing>,
    /// Sending waits while the client's queue is full, and timers must not wait with it.
    sending: Option<BoxFuture<'static, Result<Vec<Outgoing>, Error>>>,
    spare: Vec<Outgoing>,
    must_withdraw: bool,
    has_withdrawn: bool,
    /// Any subject that a reply has gone to.
    replied_to: Option<Subject>,
    /// The acks since the shutdown began, and the count of connections at that time.
    last_acks: Option<(Vec<Subject>, u64)>,
}

impl Link {
    pub(crate) async fn open(context: &jetstream::Context, info: Info) -> Result<Self, Error> {
        let client = context.client();
        let inbox = client.new_inbox();
        let subscriber = client.subscribe(format!("{inbox}.*")).await.map_err(|_| Error::Closed)?;
        let consumer = PullConsumer::new(Default::default(), info, context.clone());
        Ok(Self {
            wire: Arc::new(Wire { client, consumer }),
            inbox,
            subscriber: Some(subscriber),
            generation: 0,
            serial: 0,
            queue: Vec::new(),
            sending: None,
            spare: Vec::new(),
            must_withdraw: false,
            has_withdrawn: false,
            replied_to: None,
            last_acks: None,
        })
    }

    /// Moves what has arrived into `arrivals`, until that holds `most`.
    pub(crate) fn receive(
        &mut self,
        cx: &mut Context<'_>,
        arrivals: &mut Vec<Message>,
        most: usize,
    ) -> Result<(), Error> {
        while let Some(subscriber) = self.subscriber.as_mut().filter(|_| arrivals.len() < most) {
            match subscriber.poll_next_unpin(cx) {
                Poll::Ready(Some(message)) => arrivals.push(message),
                Poll::Ready(None) if self.has_withdrawn => self.subscriber = None,
                Poll::Ready(None) => return Err(Error::Closed),
                Poll::Pending => break,
            }
        }
        Ok(())
    }

    /// `None` for a status that says nothing about the pulls now open.
    pub(crate) fn read_status(&mut self, message: &Message) -> Option<Status> {
        let mut parts = message.subject.rsplit_once('.')?.1.split('-');
        let (generation, batch) = (parts.next()?, parts.next()?.parse().ok()?);
        if generation.parse() != Ok(self.generation)
            || message.status? == StatusCode::IDLE_HEARTBEAT
        {
            return None;
        }
        let unused = message.headers.as_ref().and_then(|all| all.get("Nats-Pending-Messages"));
        let words = message.description.as_deref().unwrap_or_default();
        let end = match (words, unused.and_then(|unused| unused.as_str().parse().ok())) {
            ("Consumer Deleted" | "Leadership Change" | "Server Shutdown", _) => {
                self.write_off_pulls();
                PullEnd::AllDropped
            }
            (_, Some(unused)) => PullEnd::Expired { unused },
            (_, None) => PullEnd::Refused { batch },
        };
        let is_routine = matches!(end, PullEnd::Expired { .. }) || words == "Exceeded MaxWaiting";
        Some(Status { end, is_unexpected: !is_routine, is_deleted: words == "Consumer Deleted" })
    }

    pub(crate) fn write_off_pulls(&mut self) {
        self.generation = self.generation.wrapping_add(1);
    }

    pub(crate) fn pull(&mut self, pull: Pull) {
        // A refusal does not say how large its pull was, so the subject that it comes to does.
        let inbox = format!("{}.{}-{}-{}", self.inbox, self.generation, pull.batch, self.serial);
        self.serial = self.serial.wrapping_add(1);
        self.queue.push(Outgoing::Pull(pull, inbox.into()));
    }

    pub(crate) fn reply(&mut self, subject: Subject, reply: Reply) {
        self.replied_to.get_or_insert_with(|| subject.clone());
        if let (Some((acks, _)), Reply::Ack) = (&mut self.last_acks, reply) {
            acks.push(subject.clone());
        }
        self.queue.push(Outgoing::Reply(subject, reply));
    }

    /// Ends the open pulls before anything more is sent.
    pub(crate) fn withdraw(&mut self) {
        self.must_withdraw = true;
    }

    /// From now on acks are kept, so that a reconnection cannot lose them.
    pub(crate) fn begin_shutdown(&mut self) {
        self.last_acks.get_or_insert((Vec::new(), self.wire.connects()));
    }

    /// Ready once everything queued is with the client.
    pub(crate) fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        loop {
            if let Some(sending) = &mut self.sending {
                let sent = ready!(sending.poll_unpin(cx));
                self.sending = None;
                self.spare = sent?;
            }
            if let Some(subscriber) = self.subscriber.as_mut().filter(|_| self.must_withdraw) {
                // With the client's queue full, the pulls stay open: that only costs attempts.
                self.has_withdrawn = subscriber.drain().now_or_never().is_some();
                self.must_withdraw = !self.has_withdrawn;
            }
            if self.queue.is_empty() {
                return Poll::Ready(Ok(()));
            }
            let batch = std::mem::replace(&mut self.queue, std::mem::take(&mut self.spare));
            self.sending = Some(Box::pin(self.wire.clone().send(batch)));
        }
    }

    /// Waits until the consumer has taken in every reply.
    pub(crate) async fn confirm(&mut self) -> Result<(), Error> {
        let Some(subject) = self.replied_to.clone() else { return Ok(()) };
        let (acks, mut connects) = self.last_acks.take().unwrap_or_default();
        let confirming = async {
            loop {
                poll_fn(|cx| self.poll_send(cx)).await?;
                let probe = self.wire.client.request(subject.clone(), PROBE);
                let is_answered = matches!(timeout(CONFIRM_WITHIN / 3, probe).await, Ok(Ok(_)));
                let before = std::mem::replace(&mut connects, self.wire.connects());
                if is_answered && connects == before {
                    return Ok(());
                }
                // They may have gone to a dead socket, or to a consumer with no leader.
                sleep(Duration::from_millis(200)).await;
                self.queue.extend(acks.iter().map(|ack| Outgoing::Reply(ack.clone(), Reply::Ack)));
            }
        };
        timeout(CONFIRM_WITHIN, confirming).await.unwrap_or(Err(Error::Unconfirmed))
    }
}

impl Wire {
    fn connects(&self) -> u64 {
        self.client.statistics().connects.load(Relaxed)
    }

    /// Returns the emptied list, for use again.
    async fn send(self: Arc<Self>, mut batch: Vec<Outgoing>) -> Result<Vec<Outgoing>, Error> {
        for outgoing in batch.drain(..) {
            let is_sent = match outgoing {
                Outgoing::Pull(Pull { batch, max_bytes, expires }, inbox) => {
                    let request = BatchConfig {
                        batch: batch as usize,
                        max_bytes: max_bytes.unwrap_or_default() as usize,
                        expires: Some(expires),
                        ..Default::default()
                    };
                    self.consumer.request_batch(request, inbox).await.is_ok()
                }
                Outgoing::Reply(subject, reply) => {
                    let body = match reply.body() {
                        Cow::Borrowed(body) => Bytes::from_static(body.as_bytes()),
                        Cow::Owned(body) => body.into(),
                    };
                    self.client.publish(subject, body).await.is_ok()
                }
            };
            if !is_sent {
                return Err(Error::Closed);
            }
        }
        Ok(batch)
    }
}
