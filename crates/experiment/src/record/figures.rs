//! From a finished record to the figures of its run.

use super::flight::Awaits;
use super::{Closing, Recorder, Tally};
use crate::metric::Metric::{self, *};
use crate::metric::Metrics;
use crate::result::{Distribution, Measure, Run, percentiles};
use crate::scenario::Client;
use crate::{Nanos, nanos, sizing};
use std::ops::Range;

/// How far the tool's own timing may bend a latency or a handler's time in a valid run.
const TOLERANCE: f64 = 0.1;
/// A handler's mean overshoot never counts below this share of `load.max_lateness`.
const OVERSHOOT_FLOOR: f64 = 1.0 / 40.0;

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn millis(time: Nanos) -> f64 {
    time as f64 / 1e6
}

fn known<const N: usize>(
    figures: [(Metric, Option<f64>); N],
) -> impl Iterator<Item = (Metric, f64)> {
    figures.into_iter().filter_map(|(metric, value)| Some((metric, value?)))
}

impl Recorder {
    /// Ends the run.
    pub fn finish(mut self, closing: &Closing<'_>) -> Run {
        let tally = self.tally(closing);
        let window = self.measured_window(closing);
        self.time_open_messages(closing, &tally);

        let mut metrics = self.outcomes(closing, &tally, &window);
        metrics.extend(self.timeline.headroom(&window, self.consumer.max_ack_pending));
        let external = self.scenario.workers.client() == Client::External;
        let (all, distinct) = self.deliveries(closing, &tally);
        if external {
            let counts = &self.counts;
            metrics.extend([
                (Acked, counts.completed as f64),
                (DuplicateAcks, counts.duplicates as f64),
            ]);
        } else {
            metrics.extend(self.seen_from_inside(&tally, &window, all - distinct));
        }
        let recovery = self.recovery(closing);
        metrics.extend(recovery.map(|(time, _)| (Recovery, millis(time))));

        let (mut histograms, interval_log) = std::mem::take(&mut self.times).finish();
        // From outside, a delivery shows only when it is answered.
        histograms.retain(|measure, _| !external || *measure != Measure::FirstDelivery);
        let (percentiles, mut lower_bounds) = percentiles(&histograms);
        metrics.extend(percentiles);
        lower_bounds.extend(recovery.filter(|(_, complete)| !complete).map(|_| Recovery));
        let (projected, open) = self.project(closing, &tally, &metrics, distinct);
        lower_bounds.extend(open);
        let problems = self.timing_problems(&metrics);
        Run {
            seed: self.seed,
            window_seconds: (window.end - window.start) as f64 / 1e9,
            mistimed: !problems.is_empty(),
            problems,
            metrics,
            lower_bounds,
            projected,
            histograms: histograms
                .iter()
                .map(|(&key, times)| (key, Distribution::of(times)))
                .collect(),
            timeline: self.timeline.points(window.start),
            interval_log,
        }
    }

    fn measured_window(&self, closing: &Closing<'_>) -> Range<Nanos> {
        match self.scenario.load.window_end() {
            // A model run may be cut short once it is hopeless.
            Some(end) => self.window.start..end.min(closing.at).max(self.window.start),
            None if self.counts.completed > 0 => 0..self.counts.last_completed,
            None => 0..closing.at,
        }
    }

    fn time_open_messages(&mut self, closing: &Closing<'_>, tally: &Tally) {
        let mut times = std::mem::take(&mut self.times);
        for open in self.open().filter(|open| self.window.contains(&open.planned)) {
            if let Some(parked) = self.dead_letters.get(&open.number) {
                times.record(Measure::TimeToDeadLetter, parked.saturating_sub(open.planned));
            } else if tally.unfinished > 0
                && Self::may_finish(&open, closing)
                && !(open.settled && tally.lost > 0)
            {
                let waited = closing.at.saturating_sub(open.planned);
                times.record(Measure::Latency, waited);
                times.record(Measure::UnfinishedWait, waited);
            }
        }
        self.times = times;
    }

    /// All deliveries, and the messages that they were of.
    fn deliveries(&self, closing: &Closing<'_>, tally: &Tally) -> (u64, u64) {
        let distinct = self.counts.distinct_deliveries + tally.delivered_unseen;
        // A killed server forgets its last deliveries, which the workers still saw.
        let seen = self.counts.deliveries.max(self.counts.distinct_deliveries);
        let all = closing.server.deliveries.max(seen);
        (all, distinct.min(all))
    }

    fn outcomes(&self, closing: &Closing<'_>, tally: &Tally, window: &Range<Nanos>) -> Metrics {
        let (counts, load) = (&self.counts, &self.scenario.load);
        let per_second = |count: u64, time: Nanos| ratio(count as f64 * 1e9, time as f64);
        let publish_rate = match load.messages {
            Some(_) => per_second(counts.published_in_window, counts.last_published),
            None if load.is_fixed_batch() => {
                closing.backlog_stored_in.and_then(|time| per_second(counts.published, time))
            }
            None => per_second(counts.published_in_window, window.end - window.start),
        };
        let (deliveries, distinct) = self.deliveries(closing, tally);
        let mut metrics: Metrics = [
            (Published, counts.published + tally.found),
            (PublishFailed, counts.refused),
            (Unconfirmed, tally.unconfirmed),
            (DeadLettered, tally.dead_lettered),
            (Unfinished, tally.unfinished),
            (Lost, tally.lost),
            (FalseDeadLetters, self.dead_letters.len() as u64 - tally.dead_lettered),
            (Deliveries, deliveries),
        ]
        .into_iter()
        .map(|(metric, count)| (metric, count as f64))
        .collect();
        metrics.extend(known([
            (RedeliveryOverhead, ratio((deliveries - distinct) as f64, distinct as f64)),
            (PublishRate, publish_rate),
            (Goodput, per_second(counts.completed_in_window, window.end - window.start)),
            (PublishBlocked, Some(millis(counts.blocked))),
        ]));
        metrics
    }

    /// What only the built-in workers tell.
    fn seen_from_inside(&self, tally: &Tally, window: &Range<Nanos>, redeliveries: u64) -> Metrics {
        let (counts, scenario) = (&self.counts, &self.scenario);
        let nak = counts.redeliveries_nak.min(redeliveries);
        let worker_lost = counts.redeliveries_worker_lost.min(redeliveries - nak);
        let count = |count: u64| Some(count as f64);
        let (busy, living_workers) =
            self.at_last_completion.unwrap_or((self.busy, self.living_workers));
        let busy = busy.until(window.end).max(0.0);
        let slots = living_workers.until(window.end) * f64::from(scenario.policy().concurrency);
        let capacity = f64::from(scenario.downstream.capacity.unwrap_or(0));
        known([
            (Completed, count(counts.completed)),
            (GoodDeadLetters, count(tally.good_dead_letters)),
            (HandlerRuns, count(counts.handler_runs)),
            (RedeliveriesNak, count(nak)),
            (RedeliveriesWorkerLost, count(worker_lost)),
            (RedeliveriesDeadline, count(redeliveries - nak - worker_lost)),
            (DuplicateEffects, count(counts.duplicates)),
            (WastedWork, ratio(counts.wasted_time as f64, counts.handler_time as f64)),
            (WorkerUse, ratio(busy, slots).map(|used| used.min(1.0))),
            (DownstreamUse, ratio(busy, capacity * (window.end - window.start) as f64)),
            (WindowRetryShare, self.timeline.window_share(window, |sample| sample.retrying)),
            (WindowBufferShare, self.timeline.window_share(window, |sample| sample.buffered)),
            (
                WindowNeeded,
                sizing::window_needed(scenario).map(f64::ceil).filter(|n| n.is_finite()),
            ),
        ])
        .collect()
    }

    /// The longest recovery from any incident, and whether the run saw every one end.
    fn recovery(&self, closing: &Closing<'_>) -> Option<(Nanos, bool)> {
        let (load, incidents) = (&self.scenario.load, &self.scenario.incidents);
        let load_end = load.window_end()?;
        let trouble = incidents.iter().map(|incident| incident.span(load).start).min()?;
        let last_kill = incidents.iter().filter(|i| i.victims() > 0).max_by_key(|i| i.at);
        let recoveries = incidents.iter().map(|incident| {
            let span = incident.span(load);
            let end = if incident.lasts.is_some() { span.end } else { span.start };
            // Once the load stops any backlog drains, which proves nothing.
            let normal = self.timeline.normal_again(trouble, &(end..load_end));
            let (mut at, mut complete) = (normal.unwrap_or(load_end), normal.is_some());
            if Some(incident) == last_kill {
                let missing =
                    self.flights.values().any(|flight| flight.awaits == Awaits::WorkerLost);
                at = at.max(if missing { closing.at } else { self.counts.last_worker_lost });
                complete &= !missing;
            }
            (at.saturating_sub(end), complete)
        });
        recoveries.reduce(|a, b| (a.0.max(b.0), a.1 && b.1))
    }

    fn timing_problems(&self, metrics: &Metrics) -> Vec<String> {
        let mut problems = Vec::new();
        let allowed = millis(nanos(self.scenario.load.max_lateness));
        let latency = metrics.get(&LatencyP99).copied().unwrap_or(0.0);
        let advice = "free the machine, or lower the rate";
        if let Some(&late) =
            metrics.get(&SendLatenessP99).filter(|&&late| late > allowed.max(TOLERANCE * latency))
        {
            let late = SendLatenessP99.show(late);
            problems
                .push(format!("The generator ran {late} late at p99 by its own fault; {advice}."));
        }
        let counts = &self.counts;
        let mean = |total: u128| total as f64 / 1e6 / counts.timed_runs.max(1) as f64;
        let (asked, taken) = (mean(counts.time_asked), mean(counts.time_taken));
        if taken - asked > (TOLERANCE * asked).max(OVERSHOOT_FLOOR * allowed) {
            let (asked, taken) = (LatencyP50.show(asked), LatencyP50.show(taken));
            problems
                .push(format!("Simulated handlers took {taken} in place of {asked}; {advice}."));
        }
        problems
    }
}
