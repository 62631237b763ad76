//! The consumer's counters over time, and the headroom that they show.

use crate::Nanos;
use crate::metric::{Metric, Metrics};
use crate::result::Point;
use ackwise_snapshot::ConsumerCounters;
use std::ops::Range;

const MOST_POINTS: usize = 200;
/// A window counts as full a little short of its limit, since it is read between ack and refill.
const FULL: f64 = 0.95;
/// The samples in a row that must be normal before a backlog counts as recovered.
const STEADY_SAMPLES: usize = 3;
/// The samples before an incident that say what is normal.
const BASELINE_SAMPLES: usize = 20;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sample {
    pub(super) at: Nanos,
    pub(super) server: ConsumerCounters,
    pub(super) published: u64,
    pub(super) completed: u64,
    /// Messages that wait for a retry.
    pub(super) retrying: u64,
    /// Deliveries that wait inside workers.
    pub(super) buffered: u64,
}

impl Sample {
    fn backlog(&self) -> f64 {
        (self.server.num_pending + self.server.num_ack_pending) as f64
    }
}

#[derive(Debug, Default)]
pub(super) struct Timeline(pub(super) Vec<Sample>);

impl Timeline {
    fn within(&self, span: &Range<Nanos>) -> &[Sample] {
        let index = |time| self.0.partition_point(|sample| sample.at < time);
        &self.0[index(span.start)..index(span.end.max(span.start))]
    }

    pub(super) fn peak(&self) -> Option<f64> {
        self.0.iter().map(Sample::backlog).reduce(f64::max)
    }

    pub(super) fn headroom(&self, window: &Range<Nanos>, max_ack_pending: Option<u32>) -> Metrics {
        let mut metrics = Metrics::new();
        metrics.extend(self.peak().map(|peak| (Metric::BacklogPeak, peak)));
        let samples = self.within(window);
        metrics.extend(slope(samples).map(|slope| (Metric::BacklogGrowth, slope)));
        if let Some(limit) = max_ack_pending.map(f64::from).filter(|_| !samples.is_empty()) {
            let used = |sample: &Sample| sample.server.num_ack_pending as f64 / limit;
            let mut uses: Vec<f64> = samples.iter().map(used).collect();
            uses.sort_by(f64::total_cmp);
            metrics.insert(Metric::WindowUseP99, uses[(uses.len() * 99).div_ceil(100) - 1]);
            let full = samples.iter().filter(|s| used(s) >= FULL && s.server.num_pending > 0);
            metrics.insert(Metric::WindowFull, full.count() as f64 / samples.len() as f64);
        }
        metrics
    }

    /// The share of unsettled messages that `part` counts.
    pub(super) fn window_share(
        &self,
        window: &Range<Nanos>,
        part: fn(&Sample) -> u64,
    ) -> Option<f64> {
        let samples = self.within(window);
        let all: u64 = samples.iter().map(|sample| sample.server.num_ack_pending).sum();
        let some: u64 = samples.iter().map(|s| part(s).min(s.server.num_ack_pending)).sum();
        (all > 0).then(|| some as f64 / all as f64)
    }

    /// The first time in `span` from which the backlog is again what it was before `trouble`.
    pub(super) fn normal_again(&self, trouble: Nanos, span: &Range<Nanos>) -> Option<Nanos> {
        // Only the last stretch: a starting backlog or an earlier burst is not what is normal.
        let before = self.within(&(0..trouble));
        let before = &before[before.len().saturating_sub(BASELINE_SAMPLES)..];
        let mean = before.iter().map(Sample::backlog).sum::<f64>() / before.len().max(1) as f64;
        // A few samples understate what a healthy queue reaches, so allow for Poisson noise.
        let normal =
            before.iter().map(Sample::backlog).fold(mean + 3.0 * mean.sqrt() + 1.0, f64::max);
        let after = self.within(span);
        let is_normal = |run: &[Sample]| run.iter().all(|sample| sample.backlog() <= normal);
        let index = after.windows(STEADY_SAMPLES).position(is_normal)?;
        // No sample is taken while the consumer has no leader, and that silence is not recovery.
        let was_watching = after[0].at - span.start <= 2 * (after[1].at - after[0].at);
        Some(if index == 0 && was_watching { span.start } else { after[index].at })
    }

    pub(super) fn points(&self, window_start: Nanos) -> Vec<Point> {
        let Some((mut previous, rest)) = self.0.split_first() else { return Vec::new() };
        let mut points = Vec::new();
        for stretch in rest.chunks(rest.len().div_ceil(MOST_POINTS).max(1)) {
            let Some(last) = stretch.last().filter(|last| last.at > previous.at) else { continue };
            let highest = |gauge: fn(&ConsumerCounters) -> u64| {
                stretch.iter().map(|sample| gauge(&sample.server)).max().unwrap_or(0)
            };
            let rate =
                |count: u64| (count as f64 * 1e10 / (last.at - previous.at) as f64).round() / 10.0;
            points.push(Point {
                t: ((last.at as f64 - window_start as f64) / 1e6).round() / 1e3,
                num_pending: highest(|server| server.num_pending),
                num_ack_pending: highest(|server| server.num_ack_pending),
                num_redelivered: highest(|server| server.num_redelivered),
                num_waiting: highest(|server| server.num_waiting),
                publish_rate: rate(last.published - previous.published),
                goodput: rate(last.completed - previous.completed),
            });
            previous = last;
        }
        points
    }
}

/// The backlog's trend per second, by least squares.
fn slope(samples: &[Sample]) -> Option<f64> {
    use statrs::statistics::Statistics;
    let seconds: Vec<f64> = samples.iter().map(|sample| sample.at as f64 / 1e9).collect();
    let backlogs: Vec<f64> = samples.iter().map(Sample::backlog).collect();
    let slope = (&seconds).covariance(&backlogs) / (&seconds).variance();
    slope.is_finite().then_some(slope)
}
