//! Watches the acks of external workers, which is all that they show.

use super::error::{Doing, Error};
use super::names::Names;
use super::site::Route;
use super::tape::Tape;
use ackwise_api::round_trip;
use ackwise_delivery::{AckSubject, Reply};
use ackwise_experiment::Nanos;
use ackwise_experiment::record::Recorder;
use futures_util::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

const UNKNOWN: u32 = u32::MAX;
/// Workers that say nothing for this long are taken to have dropped what they have not answered.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
struct Seen {
    at: Nanos,
    attempt: u32,
    reply: Reply,
}

/// The message at each stream sequence.
#[derive(Debug, Default)]
pub(super) struct Numbers {
    by_sequence: Vec<u32>,
    /// Replies that overtook the confirmation of their message's publish.
    early: HashMap<u64, Vec<Seen>>,
    /// Replies that end a delivery, and when any reply last came.
    answered: u64,
    last_reply: Option<Instant>,
}

impl Numbers {
    /// Whether the workers seem done. They may still hold copies of messages that are acked.
    pub(super) fn are_idle(&self, deliveries: u64) -> bool {
        self.answered >= deliveries || self.last_reply.is_none_or(|last| last.elapsed() > SILENCE)
    }

    pub(super) fn learn(&mut self, sequence: u64, number: u32, recorder: &Mutex<Recorder>) {
        let index = sequence as usize;
        self.by_sequence.resize(self.by_sequence.len().max(index + 1), UNKNOWN);
        self.by_sequence[index] = number;
        for seen in self.early.remove(&sequence).into_iter().flatten() {
            self.record(sequence, seen, recorder);
        }
    }

    fn record(&mut self, sequence: u64, seen: Seen, recorder: &Mutex<Recorder>) {
        match self.by_sequence.get(sequence as usize) {
            None | Some(&UNKNOWN) => self.early.entry(sequence).or_default().push(seen),
            Some(&number) => {
                recorder.lock().observed(seen.at, number, seen.attempt, sequence, seen.reply)
            }
        }
    }
}

pub(super) struct AckWatcher {
    stop: oneshot::Sender<()>,
    task: AbortOnDropHandle<bool>,
}

impl AckWatcher {
    /// Watches from the moment that it returns, on a connection of its own.
    pub(super) async fn start(route: Route, names: Names, tape: Arc<Tape>) -> Result<Self, Error> {
        let client = route.connect().await?.client();
        let Names { stream, consumer, .. } = names;
        let mut formats = Vec::new();
        // The longer format has a domain and an account hash before the names.
        for subject in
            [format!("$JS.ACK.{stream}.{consumer}.>"), format!("$JS.ACK.*.*.{stream}.{consumer}.>")]
        {
            formats.push(client.subscribe(subject).await.doing("watch the acks")?);
        }
        round_trip(&client).await;
        let others = client.statistics().in_messages.load(Relaxed);
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(async move {
            let (mut acks, mut count) = (stream::select_all(formats), 0);
            let mut record = |ack: async_nats::Message| {
                count += 1;
                let at = tape.clock.now();
                let parsed = AckSubject::parse(&ack.subject).zip(Reply::parse(&ack.payload));
                // The advisory service clears exhausted messages with acks of its own making.
                let parsed = parsed
                    .filter(|(subject, _)| subject.consumer_sequence != AckSubject::NO_DELIVERY);
                if let Some(((subject, reply), numbers)) = parsed.zip(tape.numbers.as_ref()) {
                    let seen = Seen { at, attempt: subject.attempt, reply };
                    let mut numbers = numbers.lock();
                    numbers.answered += u64::from(reply != Reply::Progress);
                    numbers.last_reply = Some(Instant::now());
                    numbers.record(subject.stream_sequence, seen, &tape.recorder);
                }
            };
            let mut arrived = 0;
            let closing = async {
                let _ = stopped.await;
                round_trip(&client).await;
                arrived = client.statistics().in_messages.load(Relaxed).saturating_sub(others + 1);
            };
            {
                let mut until_closed = std::pin::pin!((&mut acks).take_until(closing));
                while let Some(ack) = until_closed.next().await {
                    record(ack);
                }
            }
            while let Some(Some(ack)) = tokio::task::unconstrained(acks.next()).now_or_never() {
                record(ack);
            }
            // A subscription that the server denies looks just like silence.
            count >= arrived.max(1) && client.statistics().connects.load(Relaxed) == 1
        });
        Ok(Self { stop, task: AbortOnDropHandle::new(task) })
    }

    /// Takes in the last acks, and tells whether it surely saw every one.
    pub(super) async fn finish(self) -> bool {
        drop(self.stop);
        self.task.await.unwrap_or(false)
    }
}
