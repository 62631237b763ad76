//! The receiving half: one task that matches answers to messages and keeps time.

use crate::answer::Answer;
use crate::options::Slots;
use crate::window::{Kept, Settled, TICK, Window};
use crate::{Message, Options, Outcome};
use async_nats::client::traits::Publisher as _;
use async_nats::connection::State as Link;
use async_nats::message::OutboundMessage;
use async_nats::{Client, Subscriber};
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::task::unconstrained;
use tokio::time::{MissedTickBehavior, interval};

/// Answers settled under one lock.
const BATCH: usize = 256;

type Callback<T> = Box<dyn FnMut(T, Outcome) + Send>;

pub(crate) struct State<T> {
    pub(crate) window: Window<T>,
    /// An idle driver does not tick.
    is_idle: bool,
}

pub(crate) struct Shared<T> {
    pub(crate) client: Client,
    /// The start of every reply subject, up to and including the last dot.
    pub(crate) inbox: String,
    id_prefix: String,
    pub(crate) message_ids: bool,
    pub(crate) slots: Slots,
    pub(crate) room: Semaphore,
    pub(crate) state: Mutex<State<T>>,
    wake: Notify,
    on_outcome: Mutex<Callback<T>>,
}

impl<T> Shared<T> {
    pub(crate) fn new(client: Client, options: &Options, on_outcome: Callback<T>) -> Self {
        let slots = Slots::new(options);
        Self {
            id_prefix: format!("{}-", nuid::next()),
            inbox: format!("{}.", client.new_inbox()),
            client,
            message_ids: options.message_ids,
            slots,
            room: Semaphore::new(slots.count as usize),
            state: Mutex::new(State { window: Window::new(options), is_idle: false }),
            wake: Notify::new(),
            on_outcome: Mutex::new(on_outcome),
        }
    }

    pub(crate) fn admit(&self, token: T, slots: u32, kept: Option<Kept>) -> u64 {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.is_idle) {
            self.wake.notify_one();
        }
        state.window.admit(token, slots, kept)
    }

    /// Whether a message of `size` bytes stays within the server's limit with a generated id.
    pub(crate) fn has_room_for_id(&self, size: usize) -> bool {
        const AROUND_PREFIX: usize = "NATS/1.0\r\nNats-Msg-Id: ffffffffffffffff\r\n\r\n".len();
        size + AROUND_PREFIX + self.id_prefix.len() <= self.client.max_payload()
    }

    pub(crate) fn address(&self, number: u64, message: Message, needs_id: bool) -> OutboundMessage {
        let Message { subject, headers, payload } =
            if needs_id { message.id(numbered(&self.id_prefix, number)) } else { message };
        let reply = Some(numbered(&self.inbox, number).into());
        OutboundMessage { subject, reply, payload, headers }
    }

    /// The number of the message that `reply` answers, and what it says.
    fn read(&self, reply: &async_nats::Message) -> Option<(u64, Answer)> {
        let number = u64::from_str_radix(reply.subject.get(self.inbox.len()..)?, 16).ok()?;
        Some((number, Answer::read(reply.status, &reply.payload)?))
    }

    /// Room is freed only after the callback, so an empty window means that all is reported.
    pub(crate) fn report(&self, settled: impl IntoIterator<Item = Settled<T>>) {
        let mut on_outcome = self.on_outcome.lock();
        let mut freed = 0;
        for Settled { token, slots, outcome } in settled {
            on_outcome(token, outcome);
            freed += slots as usize;
        }
        self.room.add_permits(freed);
    }

    /// Never waits: a connection with a full queue is asked again at the next tick.
    fn try_resend(&self, number: u64, kept: Kept) -> bool {
        let outbound = self.address(number, kept.message, kept.needs_id);
        matches!(unconstrained(self.client.publish_message(outbound)).now_or_never(), Some(Ok(())))
    }
}

/// The prefix and the number in hexadecimal, in one allocation with no spare capacity, which
/// `Bytes` adopts without a second.
fn numbered(prefix: &str, number: u64) -> String {
    let digits = number.max(1).ilog2() / 4 + 1;
    let mut text = String::with_capacity(prefix.len() + digits as usize);
    text.push_str(prefix);
    let digit = |place: u32| b"0123456789abcdef"[(number >> (4 * place)) as usize & 15] as char;
    text.extend((0..digits).rev().map(digit));
    text
}

/// Releases waiting callers however the driver ends, a panic in the callback included.
struct CloseOnDrop<'a>(&'a Semaphore);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.close();
    }
}

pub(crate) async fn run<T>(
    shared: Arc<Shared<T>>,
    answers: Subscriber,
    mut dropped: oneshot::Receiver<()>,
) {
    let _close = CloseOnDrop(&shared.room);
    let mut answers = answers.map(|reply| shared.read(&reply)).ready_chunks(BATCH);
    let statistics = shared.client.statistics();
    let mut connects = statistics.connects.load(Ordering::Relaxed);
    let mut ticks = interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut is_idle, mut is_dropped) = (false, false);
    let mut settled = Vec::new();

    while !(is_idle && is_dropped && shared.state.lock().window.is_empty()) {
        tokio::select! {
            batch = answers.next() => {
                let Some(batch) = batch else { break };
                let read = batch.into_iter().flatten();
                let window = &mut shared.state.lock().window;
                settled.extend(read.filter_map(|(n, answer)| window.answer(n, answer)));
            }
            _ = ticks.tick(), if !is_idle => {
                let state = &mut *shared.state.lock();
                settled.extend(state.window.tick());
                if shared.client.connection_state() == Link::Connected {
                    let now = statistics.connects.load(Ordering::Relaxed);
                    if std::mem::replace(&mut connects, now) != now {
                        state.window.reconnected();
                    }
                    state.window.resend(|number, kept| shared.try_resend(number, kept));
                }
                is_idle = state.window.is_empty();
                state.is_idle = is_idle;
            }
            () = shared.wake.notified(), if is_idle => {
                is_idle = false;
                connects = statistics.connects.load(Ordering::Relaxed);
                ticks.reset();
            }
            _ = &mut dropped, if !is_dropped => is_dropped = true,
        }
        shared.report(settled.drain(..));
    }
    settled.extend(shared.state.lock().window.abandon());
    shared.report(settled);
}
