//! Confidence intervals across runs. Latencies within a run are correlated, so the run is the sample.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// A range that holds the true value with some confidence; 95% in a result.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Interval {
    /// Student's interval for the mean of `values`, which must be at least two.
    pub fn of_mean(values: &[f64], confidence: f64) -> Option<Self> {
        let count = values.len() as f64;
        let t = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.5 + confidence / 2.0);
        let (mean, reach) = (values.mean(), t * values.std_dev() / count.sqrt());
        Some(Self { low: mean - reach, high: mean + reach })
    }
}
