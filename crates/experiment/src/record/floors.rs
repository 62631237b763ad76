//! What a run in progress can no longer undo, so that a search can give up on it early.

use super::Recorder;
use crate::metric::{Metric, Metrics};
use crate::result::Measure;

impl Recorder {
    /// Values that these metrics will reach at least, in a run with a planned rate.
    pub fn floors(&self) -> Metrics {
        let counts = &self.counts;
        let expected = self.scenario.load.expected_messages();
        // Poisson arrivals pass this once in a billion runs.
        let most_messages = expected + 6.0 * expected.sqrt() + 6.0;
        let redeliveries = counts.deliveries.saturating_sub(counts.distinct_deliveries) as f64;
        // A copy that some worker still holds may yet succeed.
        let good_dead = self.dead_letters.keys().filter(|&&number| {
            self.flights.get(number).is_some_and(|flight| !flight.completed && flight.holds == 0)
                && !self.fates.is_doomed(number)
        });
        let mut floors = Metrics::from([
            (Metric::GoodDeadLetters, good_dead.count() as f64),
            (Metric::DuplicateEffects, counts.duplicates as f64),
            (Metric::RedeliveryOverhead, redeliveries / most_messages),
            (Metric::BacklogPeak, self.timeline.peak().unwrap_or(0.0)),
        ]);
        let latency = self.times.get(Measure::Latency);
        for (metric, quantile) in Metric::LATENCIES {
            // At best, every message still to come is faster than all so far.
            let slowest = ((1.0 - quantile) * most_messages).ceil() + 1.0;
            let rank = 1.0 - slowest / latency.len() as f64;
            floors.extend(
                (rank > 0.0).then(|| (metric, latency.value_at_quantile(rank) as f64 / 1e3)),
            );
        }
        floors
    }
}
