//! The metrics. One name serves each in JSON, CSV, `[expect]`, `compare` and the docs.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

/// What a metric counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Messages, or other things.
    Count,
    /// Messages a second.
    PerSecond,
    /// Milliseconds.
    Millis,
    /// A ratio: 0.11 is 11%.
    Share,
}

/// Which way is an improvement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Better {
    /// More.
    Higher,
    /// Less.
    Lower,
    /// It describes the run, and does not judge it.
    Neither,
}

macro_rules! metrics {
    ($($variant:ident $name:literal $unit:ident $better:ident $meaning:literal)*) => {
        /// A number that describes a run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Metric {
            $(#[doc = $meaning] #[serde(rename = $name)] $variant,)*
        }

        impl Metric {
            /// Every metric, in the order that results list them.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its public name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// What it counts.
            pub fn unit(self) -> Unit {
                match self { $(Self::$variant => Unit::$unit,)* }
            }

            /// Which way is an improvement.
            pub fn better(self) -> Better {
                match self { $(Self::$variant => Better::$better,)* }
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning,)* }
            }
        }
    };
}

metrics! {
    Published "published" Count Neither "Messages that the server confirmed storing, or delivered."
    PublishFailed "publish_failed" Count Lower "Messages that the server refused."
    Unconfirmed "unconfirmed" Count Lower "Messages whose publish had no answer, and that were never delivered."
    Completed "completed" Count Neither "Messages for which a handler succeeded at least once."
    Acked "acked" Count Neither "Messages that external workers acked. It stands in for `completed`."
    DeadLettered "dead_lettered" Count Lower "Messages that never succeeded, found with their payload in the dead-letter stream."
    Unfinished "unfinished" Count Lower "Messages still in the stream and still the server's to deliver when the run ended."
    Lost "lost" Count Lower "Published messages that are none of completed, dead-lettered and unfinished."
    GoodDeadLetters "good_dead_letters" Count Lower "Messages dead-lettered though neither poison nor permanent."
    FalseDeadLetters "false_dead_letters" Count Lower "Messages that completed and are also in the dead-letter stream."
    Deliveries "deliveries" Count Neither "All deliveries, as the server counted them."
    HandlerRuns "handler_runs" Count Neither "All handler calls."
    RedeliveryOverhead "redelivery_overhead" Share Lower "Deliveries beyond the first, per message delivered."
    RedeliveriesNak "redeliveries_nak" Count Lower "Redeliveries that a worker asked for."
    RedeliveriesDeadline "redeliveries_deadline" Count Lower "Redeliveries after a deadline passed."
    RedeliveriesWorkerLost "redeliveries_worker_lost" Count Lower "Redeliveries of what a killed worker held."
    DuplicateEffects "duplicate_effects" Count Lower "Successful handler runs beyond a message's first."
    DuplicateAcks "duplicate_acks" Count Lower "Acks from external workers beyond a message's first."
    WastedWork "wasted_work" Share Lower "The share of handler time spent on messages already done or running elsewhere."
    PublishRate "publish_rate" PerSecond Neither "Messages stored per second of the measured window."
    Goodput "goodput" PerSecond Higher "Distinct messages completed (or acked) per second of the measured window."
    LatencyP50 "latency_p50_ms" Millis Lower "The median time from a message's planned send to its first success."
    LatencyP90 "latency_p90_ms" Millis Lower "The 90th percentile of that time."
    LatencyP99 "latency_p99_ms" Millis Lower "The 99th percentile of that time."
    LatencyP999 "latency_p999_ms" Millis Lower "The 99.9th percentile of that time."
    LatencyMax "latency_max_ms" Millis Lower "The longest of those times."
    RetryLatenessP99 "retry_lateness_p99_ms" Millis Lower "How much later than asked a delayed retry arrived."
    BacklogPeak "backlog_peak" Count Lower "The highest `num_pending` plus `num_ack_pending`."
    BacklogGrowth "backlog_growth" PerSecond Lower "The trend of that sum over the measured window."
    WindowUseP99 "window_use_p99" Share Lower "The 99th percentile of `num_ack_pending` over MaxAckPending."
    WindowFull "window_full" Share Lower "The share of the measured window in which MaxAckPending held messages back."
    WindowRetryShare "window_retry_share" Share Neither "The share of unsettled messages that were waiting to retry."
    WindowBufferShare "window_buffer_share" Share Neither "The share of unsettled messages that were waiting inside a worker."
    WindowNeeded "window_needed" Count Lower "The MaxAckPending that this load needs in the long run, with every retry's wait."
    WorkerUse "worker_use" Share Neither "The share of living workers' handler slots that were busy."
    DownstreamUse "downstream_use" Share Neither "Running handlers over the downstream's capacity."
    Recovery "recovery_ms" Millis Lower "From an incident's end until the backlog is normal and a killed worker's messages are back."
    SendLatenessP99 "send_lateness_p99_ms" Millis Neither "How late the generator was by its own fault."
    PublishBlocked "publish_blocked_ms" Millis Lower "How long the server held the generator back."
}

/// The metrics of a run or a case. What could not be measured is absent.
pub type Metrics = BTreeMap<Metric, f64>;

impl Metric {
    /// The percentiles of latency, with their quantiles.
    pub const LATENCIES: [(Self, f64); 5] = [
        (Self::LatencyP50, 0.5),
        (Self::LatencyP90, 0.9),
        (Self::LatencyP99, 0.99),
        (Self::LatencyP999, 0.999),
        (Self::LatencyMax, 1.0),
    ];

    /// A value of this metric, rounded for people and with its unit, except for counts and rates.
    pub fn show(self, value: f64) -> String {
        match self.unit() {
            Unit::Count if value.fract() == 0.0 => figure(value, 0),
            Unit::Count | Unit::PerSecond => three_digits(value),
            Unit::Share => format!("{}%", three_digits(value * 100.0)),
            Unit::Millis if value.abs() >= 999.5 => format!("{} s", three_digits(value / 1e3)),
            Unit::Millis => format!("{} ms", three_digits(value)),
        }
    }
}

fn three_digits(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    figure(value, decimals)
}

fn figure(value: f64, decimals: usize) -> String {
    // Adding zero turns a negative zero into a plain one.
    ackwise_text::separated(format_args!("{:.decimals$}", value + 0.0))
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no metric's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct UnknownMetric(String);

impl FromStr for Metric {
    type Err = UnknownMetric;

    fn from_str(name: &str) -> Result<Self, UnknownMetric> {
        Self::ALL.iter().copied().find(|metric| metric.name() == name).ok_or_else(|| {
            let names: Vec<&str> = Self::ALL.iter().map(|metric| metric.name()).collect();
            UnknownMetric(match ackwise_text::nearest(name, names.iter().copied()) {
                Some(near) => format!("unknown metric {name:?}; did you mean `{near}`?"),
                None => format!("unknown metric {name:?}; the metrics are {}", names.join(", ")),
            })
        })
    }
}
