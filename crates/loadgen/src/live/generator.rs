//! Publishes a run's load on its plan, whatever the server does.

use super::error::{Doing, Error};
use super::messages::Messages;
use super::site::Route;
use super::tape::Tape;
use ackwise_experiment::Nanos;
use ackwise_experiment::arrivals::Schedule;
use ackwise_experiment::record::Publish;
use ackwise_experiment::scenario::{Load, Rate};
use ackwise_publisher::{Options, Pipeline, PublishError};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Waking for every message of a fast load would cost more than sending it.
const SHORTEST_SLEEP: Duration = Duration::from_micros(150);
/// Where an open-ended load stops, short of the end of the message numbers.
const MOST_MESSAGES: u32 = 4_000_000_000;

pub(super) struct Generator {
    tape: Arc<Tape>,
    pipeline: Pipeline<u32>,
    messages: Messages,
    /// How long the server has held the generator back since it was last on time. That much of
    /// its lateness is not its own.
    excused: Nanos,
}

impl Generator {
    pub(super) async fn connect(
        route: Route,
        tape: Arc<Tape>,
        messages: Messages,
        message_ids: bool,
    ) -> Result<Self, Error> {
        let client = route.connect().await?.client();
        let own = Arc::clone(&tape);
        let options = Options { message_ids, ..Options::default() };
        let pipeline = Pipeline::new(client, options, move |number, outcome| {
            own.published(
                number,
                match outcome {
                    Ok(stored) => Publish::Stored(stored.sequence),
                    Err(PublishError::Refused(_)) => Publish::Refused,
                    Err(PublishError::Unconfirmed { .. }) => Publish::Unconfirmed,
                },
            );
        });
        Ok(Self {
            pipeline: pipeline.await.doing("start the publisher")?,
            tape,
            messages,
            excused: 0,
        })
    }

    /// Stores messages before the clock starts, and tells how long that took.
    pub(super) async fn store_backlog(&mut self, count: u32) -> Duration {
        let started = Instant::now();
        for _ in 0..count {
            let number = self.tape.recorder.lock().plan(0);
            self.pipeline.send(number, self.messages.make(number)).await;
        }
        self.pipeline.settled().await;
        started.elapsed()
    }

    /// Sends the whole load, and waits for the last answer.
    pub(super) async fn run(mut self, load: Load, seed: u64) {
        if load.rate == Rate::Max && load.stages.is_empty() {
            self.flood(&load).await;
        } else {
            self.follow(Schedule::new(&load, seed)).await;
        }
        self.pipeline.settled().await;
    }

    async fn flood(&mut self, load: &Load) {
        let end = load.window_end().unwrap_or(Nanos::MAX);
        for _ in 0..load.messages.unwrap_or(MOST_MESSAGES) {
            let now = self.tape.clock.now();
            if now >= end {
                return;
            }
            let number = self.tape.recorder.lock().plan(now);
            self.send(number).await;
        }
    }

    async fn follow(&mut self, schedule: Schedule) {
        let tape = Arc::clone(&self.tape);
        for planned in schedule {
            let mut now = tape.clock.now();
            if planned > now {
                self.excused = 0;
                let soonest = tape.clock.instant(now) + SHORTEST_SLEEP;
                tape.timer.sleep_until(tape.clock.instant(planned).max(soonest)).await;
                now = tape.clock.now();
            }
            let number = {
                let mut recorder = tape.recorder.lock();
                recorder.sent(planned, now.saturating_sub(planned + self.excused));
                recorder.plan(planned)
            };
            self.send(number).await;
        }
    }

    #[inline]
    async fn send(&mut self, number: u32) {
        if let Some(held) = self.pipeline.send(number, self.messages.make(number)).await {
            let held = self.tape.clock.span(held);
            self.excused += held;
            self.tape.recorder.lock().blocked(held);
        }
    }
}
