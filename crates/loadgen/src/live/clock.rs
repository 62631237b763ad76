//! A run's clock, which reads in the scenario's own time however far it is compressed.

use ackwise_experiment::Nanos;
use jiff::Timestamp;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

#[derive(Debug)]
pub(super) struct Clock {
    speedup: f64,
    start: OnceLock<(Instant, Timestamp)>,
}

impl Clock {
    /// A clock that stands at 0 until it is started.
    pub(super) fn new(speedup: f64) -> Self {
        Self { speedup, start: OnceLock::new() }
    }

    /// Starts it, if it has not started, and tells when it did.
    #[inline]
    pub(super) fn start(&self) -> (Instant, Timestamp) {
        *self.start.get_or_init(|| (Instant::now(), Timestamp::now()))
    }

    #[inline]
    pub(super) fn now(&self) -> Nanos {
        self.reading(Instant::now())
    }

    /// What it read at a moment.
    #[inline]
    pub(super) fn reading(&self, at: Instant) -> Nanos {
        self.start.get().map_or(0, |(start, _)| self.span(at - *start))
    }

    /// The moment at which it reads `time`.
    #[inline]
    pub(super) fn instant(&self, time: Nanos) -> Instant {
        self.start().0 + self.real(Duration::from_nanos(time))
    }

    /// What it read at a wall-clock time.
    pub(super) fn at(&self, wall: Timestamp) -> Nanos {
        self.span(wall.duration_since(self.start().1).try_into().unwrap_or_default())
    }

    /// A real duration in the scenario's time.
    #[inline]
    pub(super) fn span(&self, real: Duration) -> Nanos {
        let nanos = real.as_secs() * 1_000_000_000 + u64::from(real.subsec_nanos());
        if self.speedup == 1.0 { nanos } else { (nanos as f64 * self.speedup) as Nanos }
    }

    /// A duration of the scenario in real time.
    #[inline]
    pub(super) fn real(&self, time: impl Into<Duration>) -> Duration {
        if self.speedup == 1.0 { time.into() } else { time.into().div_f64(self.speedup) }
    }

    /// Waits until it reads `time`, to about a millisecond.
    pub(super) async fn until(&self, time: Nanos) {
        tokio::time::sleep_until(self.instant(time).into()).await;
    }
}
