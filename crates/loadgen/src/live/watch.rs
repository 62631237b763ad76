//! Samples the consumer through a run, and decides when the run is over.

use super::crew::Crew;
use super::error::Error;
use super::progress::Phase;
use super::queue::{ASK_AGAIN, Queue};
use super::tape::Tape;
use ackwise_experiment::scenario::Load;
use ackwise_experiment::{Nanos, nanos};
use ackwise_snapshot::ConsumerCounters;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tokio::time::{sleep, timeout};

/// However far time is compressed, the server is asked no more often than this.
const SHORTEST_SAMPLE_GAP: Duration = Duration::from_millis(20);
const LONGEST_SAMPLE_GAP: Duration = Duration::from_secs(1);
/// The server's counters follow a publish or an ack a moment after it has arrived.
pub(super) const COUNTERS_SETTLE: Duration = Duration::from_millis(250);

pub(super) struct Watch<'a, 'c> {
    pub(super) load: &'a Load,
    pub(super) tape: &'a Tape,
    pub(super) queue: &'a Queue<'a>,
    pub(super) crew: &'a tokio::sync::Mutex<Crew<'c>>,
    /// When the generator had its last answer.
    pub(super) generator_done: &'a Cell<Option<Nanos>>,
    pub(super) report: &'a dyn Fn(Phase, Option<Duration>),
}

impl Watch<'_, '_> {
    /// Ends once everything is settled, or the drain has lasted as long as it may.
    pub(super) async fn until_over(&self) -> Result<(), Error> {
        tokio::select! {
            result = self.sample_until_settled() => result,
            () = self.drain_limit() => Ok(()),
        }
    }

    /// When the load ended, once it has.
    fn load_end(&self) -> Option<Nanos> {
        self.load.window_end().or(self.generator_done.get())
    }

    async fn drain_limit(&self) {
        loop {
            match self.load_end() {
                Some(end) => return self.tape.clock.until(end + nanos(self.load.drain)).await,
                None => sleep(SHORTEST_SAMPLE_GAP).await,
            }
        }
    }

    async fn sample_until_settled(&self) -> Result<(), Error> {
        let Tape { clock, recorder, .. } = self.tape;
        let period = recorder.lock().sample_period().max(clock.span(SHORTEST_SAMPLE_GAP));
        let (mut next_sample, mut settled_since) = (0, None);
        loop {
            self.report_phase();
            if let Ok(mut crew) = self.crew.try_lock() {
                crew.check()?;
            }
            let is_draining = self
                .generator_done
                .get()
                .and(self.load_end())
                .is_some_and(|end| clock.now() >= end);
            let view = timeout(ASK_AGAIN, self.queue.consumer()).await.unwrap_or(Ok(None))?;
            let (counters, now) = (view.map(|view| view.counters), clock.now());
            let settled = counters.filter(|counters| is_draining && self.is_settled(counters));
            settled_since = settled.map(|_| settled_since.unwrap_or_else(Instant::now));
            let has_seen_all = |counters: ConsumerCounters| {
                counters.delivered_stream_seq >= self.tape.last_sequence.load(Relaxed)
            };
            let is_over = settled.is_some_and(has_seen_all)
                || settled_since.is_some_and(|since| since.elapsed() >= COUNTERS_SETTLE);
            if now >= next_sample || is_over {
                counters.into_iter().for_each(|counters| recorder.lock().sample(now, counters));
                next_sample = now - now % period + period;
            }
            if is_over {
                return Ok(());
            }
            // A drain that takes a moment should not cost a whole period.
            let drained_for = self
                .load_end()
                .filter(|end| now >= *end)
                .map(|end| clock.real(Duration::from_nanos(now - end)));
            let pause = drained_for.map_or(LONGEST_SAMPLE_GAP, |time| {
                (time / 2).clamp(SHORTEST_SAMPLE_GAP / 4, LONGEST_SAMPLE_GAP)
            });
            let next = self
                .load_end()
                .filter(|end| *end > now)
                .map_or(next_sample, |end| end.min(next_sample));
            let _ = timeout(pause, clock.until(next)).await;
        }
    }

    fn is_settled(&self, counters: &ConsumerCounters) -> bool {
        counters.num_pending + counters.num_ack_pending == 0
            && match &self.tape.numbers {
                Some(numbers) => numbers.lock().are_idle(counters.deliveries),
                None => self.tape.recorder.lock().workers_are_idle(),
            }
    }

    fn report_phase(&self) {
        let clock = &self.tape.clock;
        let now = clock.now();
        let (phase, left) = match self.load.window_end() {
            Some(end) if now < self.load.window_start() => (Phase::WarmingUp, Some(end - now)),
            Some(end) if now < end => (Phase::Measuring, Some(end - now)),
            Some(_) => (Phase::Draining, Some(0)),
            None => {
                let done = self.tape.recorder.lock().completed() as f64;
                let left = now as f64 * (self.load.expected_messages() / done - 1.0);
                (Phase::Measuring, left.is_finite().then_some(left as Nanos))
            }
        };
        (self.report)(phase, left.map(|left| clock.real(Duration::from_nanos(left))));
    }
}
