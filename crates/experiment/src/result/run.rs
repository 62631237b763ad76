//! One run of one case.

use super::{Distribution, Measure};
use crate::metric::{Metric, Metrics};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// One run of one case.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Its seed. The same repeat of every case has the same one.
    pub seed: u64,
    /// The length of the measured window.
    pub window_seconds: f64,
    /// Why its figures cannot be trusted. Empty for a valid run.
    pub problems: Vec<String>,
    /// Whether the tool's own timing is among those problems. A stored case says so in its `limit`.
    #[serde(skip)]
    pub mistimed: bool,
    /// Its figures.
    pub metrics: Metrics,
    /// The metrics whose true value may be higher, because the run ended first.
    pub lower_bounds: BTreeSet<Metric>,
    /// What counts would end at, once the unfinished messages had met their fates.
    #[serde(default, skip_serializing_if = "Metrics::is_empty")]
    pub projected: Metrics,
    /// Its distributions. One with no values is absent.
    pub histograms: BTreeMap<Measure, Distribution>,
    /// The whole run, warm-up and drain included, in at most 200 points.
    pub timeline: Vec<Point>,
    /// Latency over time as an HdrHistogram interval log, which is stored in a file of its own.
    #[serde(skip)]
    pub interval_log: Option<String>,
}

/// A stretch of a run. Gauges are the highest seen in it, and rates are its mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Point {
    /// Its end, in seconds from the start of the measured window; negative in the warm-up.
    pub t: f64,
    /// Messages never delivered yet.
    pub num_pending: u64,
    /// Messages delivered and not settled.
    pub num_ack_pending: u64,
    /// Unsettled or exhausted messages that were delivered more than once.
    pub num_redelivered: u64,
    /// Open pull requests.
    pub num_waiting: u64,
    /// Messages stored per second.
    pub publish_rate: f64,
    /// Distinct messages completed per second.
    pub goodput: f64,
}
