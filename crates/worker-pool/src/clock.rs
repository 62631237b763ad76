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

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;
    use serde_json::json;

    /// The server's clock at the origin, which is nowhere near this machine's.
    const SERVER_MILLIS: i64 = 1_000_000_020;

    /// Asked at `asked`, and `out` and `back` milliseconds on its way.
    fn reading(origin: Instant, asked: u64, (out, back): (u64, u64), deliveries: u64) -> Reading {
        let position = json!({ "consumer_seq": deliveries, "stream_seq": 0 });
        let info = json!({
            "stream_name": "S", "name": "C", "created": "2020-01-01T00:00:00Z",
            "config": { "deliver_policy": "all", "ack_policy": "explicit", "replay_policy": "instant" },
            "delivered": position, "ack_floor": position,
            "num_ack_pending": 0, "num_redelivered": 0, "num_waiting": 0, "num_pending": 0,
        });
        Reading {
            info: Deserialize::deserialize(info).unwrap(),
            server_time: Timestamp::from_millisecond(SERVER_MILLIS + (asked + out) as i64).ok(),
            last_delivery: None,
            asked: origin + Duration::from_millis(asked),
            answered: origin + Duration::from_millis(asked + out + back),
        }
    }

    #[test]
    fn the_least_delayed_sample_sets_the_clock() {
        let origin = Instant::now();
        let mut clock = ServerClock::new(origin);
        for (asked, ways) in [(0, (40, 2)), (100, (2, 2)), (200, (2, 70))] {
            clock.record(&reading(origin, asked, ways, 0));
        }
        assert_eq!(clock.round_trip(), Duration::from_millis(4));
        assert_eq!(clock.arrival_of_origin(), (SERVER_MILLIS as Nanos + 2) * 1_000_000);
    }

    #[test]
    fn an_old_server_is_read_by_its_last_delivery_only_while_it_is_busy() {
        let origin = Instant::now();
        let mut clock = ServerClock::new(origin);
        let mut is_known_after = |asked, deliveries| {
            let mut reading = reading(origin, asked, (1, 1), deliveries);
            reading.last_delivery = reading.server_time.take();
            clock.record(&reading);
            clock.arrival_of_origin() == (SERVER_MILLIS as Nanos + 1) * 1_000_000
        };
        assert!(!is_known_after(0, 5000));
        assert!(!is_known_after(1000, 5010));
        assert!(is_known_after(2000, 6000));
    }
}
