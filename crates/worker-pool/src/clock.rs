//! The round trip to the server and the reading of its clock, from answers to requests.

use crate::consumer::Reading;
use ackwise_delivery::Nanos;
use jiff::Timestamp;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// Delays only ever spoil a sample, so the best of the last few counts.
const SAMPLES: usize = 8;
/// The deliveries a second from which the last one is a fair reading of the clock. At lower rates
/// there are too few NAKs for the clock to matter.
const BUSY: f64 = 100.0;

#[derive(Debug)]
pub(crate) struct ServerClock {
    origin: Instant,
    round_trips: VecDeque<Duration>,
    /// The server's time at `origin`, or a little less.
    origins: VecDeque<Nanos>,
    deliveries: Option<(Instant, u64)>,
}

impl ServerClock {
    pub(crate) fn new(origin: Instant) -> Self {
        Self { origin, round_trips: VecDeque::new(), origins: VecDeque::new(), deliveries: None }
    }

    pub(crate) fn record(&mut self, reading: &Reading) {
        keep(&mut self.round_trips, reading.answered - reading.asked);
        let deliveries = reading.info.delivered.consumer_sequence;
        let is_busy = self.deliveries.replace((reading.answered, deliveries)).is_some_and(
            |(then, before)| {
                let elapsed = (reading.answered - then).as_secs_f64();
                deliveries.saturating_sub(before) as f64 > BUSY * elapsed
            },
        );
        if let Some(time) = reading.server_time.or(reading.last_delivery.filter(|_| is_busy)) {
            let origin = self.at_origin(time, reading.answered);
            keep(&mut self.origins, origin);
        }
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.round_trips.iter().min().copied().unwrap_or_default()
    }

    /// What the server's clock read on getting something sent at the origin. With no sample yet,
    /// this machine's clock stands in.
    pub(crate) fn arrival_of_origin(&self) -> Nanos {
        match self.origins.iter().max() {
            Some(origin) => origin + self.round_trip().as_nanos() as Nanos,
            None => self.at_origin(Timestamp::now(), Instant::now()),
        }
    }

    fn at_origin(&self, time: Timestamp, seen: Instant) -> Nanos {
        (time.as_nanosecond() - (seen - self.origin).as_nanos() as i128).max(0) as Nanos
    }
}

fn keep<T>(samples: &mut VecDeque<T>, sample: T) {
    samples.truncate(SAMPLES - 1);
    samples.push_front(sample);
}
