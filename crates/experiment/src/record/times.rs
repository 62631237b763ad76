//! The histograms of a run in progress.

use crate::Nanos;
use crate::result::Measure;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::IntervalLogWriterBuilder;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// One histogram of microseconds for each measure.
#[derive(Debug)]
pub(super) struct Times {
    all: [Histogram<u64>; Measure::ALL.len()],
    log: Option<IntervalLog>,
}

/// Latency by time of completion. It is encoded only after the run, to keep that work out of it.
#[derive(Debug)]
struct IntervalLog {
    started: SystemTime,
    period: Nanos,
    intervals: Vec<(Nanos, Histogram<u32>)>,
}

impl Default for Times {
    fn default() -> Self {
        Self { all: Measure::ALL.map(Measure::histogram), log: None }
    }
}

impl Times {
    pub(super) fn keep_log(&mut self, started: SystemTime, period: Nanos) {
        self.log = Some(IntervalLog { started, period, intervals: Vec::new() });
    }

    pub(super) fn get(&self, measure: Measure) -> &Histogram<u64> {
        &self.all[measure as usize]
    }

    #[inline]
    pub(super) fn record(&mut self, measure: Measure, time: Nanos) {
        // A histogram that grows takes any value below 2^63.
        let _ = self.all[measure as usize].record(micros(time));
    }

    #[inline]
    pub(super) fn record_latency(&mut self, now: Nanos, latency: Nanos) {
        self.record(Measure::Latency, latency);
        let Some(log) = &mut self.log else { return };
        if log.intervals.last().is_none_or(|(start, _)| now >= start + log.period) {
            log.intervals.extend(Histogram::new(2).map(|empty| (now - now % log.period, empty)));
        }
        if let Some((_, interval)) = log.intervals.last_mut() {
            let _ = interval.record(micros(latency));
        }
    }

    /// The histograms that have values, and the interval log.
    pub(super) fn finish(self) -> (BTreeMap<Measure, Histogram<u64>>, Option<String>) {
        let used = Measure::ALL.into_iter().zip(self.all).filter(|(_, times)| !times.is_empty());
        (used.collect(), self.log.and_then(IntervalLog::into_text))
    }
}

impl IntervalLog {
    fn into_text(self) -> Option<String> {
        let (mut bytes, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
        let mut writer = IntervalLogWriterBuilder::new()
            .add_comment("Latency of completed messages in microseconds; maxima in milliseconds")
            .with_start_time(self.started)
            .with_base_time(self.started)
            .with_max_value_divisor(1e3)
            .begin_log_with(&mut bytes, &mut serializer)
            .ok()?;
        for (start, histogram) in &self.intervals {
            let (start, length) = (Duration::from_nanos(*start), Duration::from_nanos(self.period));
            writer.write_histogram(histogram, start, length, None).ok()?;
        }
        String::from_utf8(bytes).ok()
    }
}

#[inline]
fn micros(time: Nanos) -> u64 {
    time.saturating_add(500) / 1_000
}
