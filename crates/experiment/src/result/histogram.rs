//! Distributions of times, stored as HdrHistogram's compressed encoding.

use crate::metric::{Metric, Metrics};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::ZlibDecoder;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2DeflateSerializer};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

/// Stands in for the latency of a message that never finishes: some nine years.
const FOREVER_MICROS: u64 = 1 << 48;
/// Far beyond any run, and few enough that sums cannot overflow.
const MOST_VALUES: u64 = 1 << 40;
/// Room for the longest count in every bucket.
const LONGEST_ENCODING: u64 = 1 << 20;

/// A time that is recorded for each message or attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// From the planned send to the first success; for an unfinished message, to the run's end.
    Latency,
    /// The part of `Latency` that unfinished messages contribute.
    UnfinishedWait,
    /// From the planned send to the server's confirmation.
    PublishToStored,
    /// From the planned send to the first delivery.
    FirstDelivery,
    /// From a delivery's arrival to the start of its handler.
    ClientWait,
    /// How long a handler ran.
    HandlerTime,
    /// From the planned send to the dead letter.
    TimeToDeadLetter,
    /// How much later than asked a delayed retry arrived.
    RetryLateness,
    /// How late the generator was by its own fault.
    SendLateness,
}

impl Measure {
    pub(crate) const ALL: [Self; 9] = [
        Self::Latency,
        Self::UnfinishedWait,
        Self::PublishToStored,
        Self::FirstDelivery,
        Self::ClientWait,
        Self::HandlerTime,
        Self::TimeToDeadLetter,
        Self::RetryLateness,
        Self::SendLateness,
    ];

    /// An empty histogram that grows as needed: three significant digits for latency, else two.
    pub(crate) fn histogram(self) -> Histogram<u64> {
        let digits = if matches!(self, Self::Latency | Self::UnfinishedWait) { 3 } else { 2 };
        Histogram::new(digits).expect("the digits are in range")
    }
}

/// A histogram of microseconds, kept encoded because a sweep has thousands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Distribution(String);

impl Distribution {
    /// Encodes a histogram of microseconds.
    pub fn of(histogram: &Histogram<u64>) -> Self {
        let mut bytes = Vec::new();
        let written = V2DeflateSerializer::new().serialize(histogram, &mut bytes);
        written.expect("counts fit in 63 bits, and a Vec takes every byte");
        Self(BASE64_STANDARD.encode(bytes))
    }

    /// The histogram, in microseconds.
    pub fn histogram(&self) -> Histogram<u64> {
        let decoded = unpack(&self.0).and_then(|encoding| decode(&encoding));
        decoded.expect("it was checked when it was read")
    }
}

impl TryFrom<String> for Distribution {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let encoding = unpack(&text).filter(|encoding| is_within_limits(encoding));
        let histogram = encoding.and_then(|encoding| decode(&encoding));
        let is_sound = histogram.is_some_and(|histogram| histogram.len() <= MOST_VALUES);
        is_sound.then_some(Self(text)).ok_or("a damaged histogram")
    }
}

/// The encoding, without its base64 and its compression.
fn unpack(text: &str) -> Option<Vec<u8>> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    let [0x1c, 0x84, 0x93, 0x14, _, _, _, _, compressed @ ..] = &bytes[..] else {
        return Some(bytes);
    };
    let mut encoding = Vec::new();
    ZlibDecoder::new(compressed).take(LONGEST_ENCODING).read_to_end(&mut encoding).ok()?;
    Some(encoding)
}

/// The library trusts an encoding: it allocates what the header asks for, and adds up the counts.
fn is_within_limits(encoding: &[u8]) -> bool {
    let Some((header, counts)) = encoding.split_at_checked(40) else { return false };
    let [cookie, length, digits, lowest, highest] = [0..4, 4..8, 12..16, 16..24, 24..32]
        .map(|field| header[field].iter().fold(0, |number, &byte| number << 8 | u64::from(byte)));
    (cookie, length, lowest) == (0x1c84_9313, counts.len() as u64, 1)
        && digits <= 3
        && highest <= 1 << 56
        // Each byte of a count but its last has the top bit set.
        && counts.split(|byte| *byte < 0x80).all(|leading| leading.len() < 6)
}

fn decode(mut encoding: &[u8]) -> Option<Histogram<u64>> {
    let mut histogram = Deserializer::new().deserialize(&mut encoding).ok()?;
    histogram.auto(true);
    Some(histogram)
}

/// The metrics that are percentiles, and those of them that unfinished messages could still raise.
pub(crate) fn percentiles(
    histograms: &BTreeMap<Measure, Histogram<u64>>,
) -> (Metrics, BTreeSet<Metric>) {
    let millis = |histogram: &Histogram<u64>, q| histogram.value_at_quantile(q) as f64 / 1e3;
    let (mut metrics, mut lower_bounds) = (Metrics::new(), BTreeSet::new());
    for (measure, metric) in [
        (Measure::RetryLateness, Metric::RetryLatenessP99),
        (Measure::SendLateness, Metric::SendLatenessP99),
    ] {
        metrics.extend(histograms.get(&measure).map(|histogram| (metric, millis(histogram, 0.99))));
    }
    let Some(latency) = histograms.get(&Measure::Latency) else { return (metrics, lower_bounds) };
    let at_worst = histograms.get(&Measure::UnfinishedWait).and_then(|unfinished| {
        let mut at_worst = latency.clone();
        at_worst.subtract(unfinished).ok()?;
        at_worst.record_n(FOREVER_MICROS, unfinished.len()).ok()?;
        Some(at_worst)
    });
    for (metric, quantile) in Metric::LATENCIES {
        let value = millis(latency, quantile);
        metrics.insert(metric, value);
        if at_worst.as_ref().is_some_and(|at_worst| millis(at_worst, quantile) > value) {
            lower_bounds.insert(metric);
        }
    }
    (metrics, lower_bounds)
}
