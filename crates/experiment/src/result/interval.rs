//! Confidence intervals across runs. Latencies within a run are correlated, so the run is the sample.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// A range that holds the true value with 95% confidence.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// Its lower end.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
}

impl Interval {
    /// How many standard errors an interval reaches each way, given the degrees of freedom.
    pub(crate) fn standard_errors(freedom: f64) -> Option<f64> {
        Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(0.975))
    }

    /// Student's interval for the mean of `values`, which must be at least two.
    pub(super) fn of_mean(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let t = Self::standard_errors(count - 1.0)?;
        let (mean, reach) = (values.mean(), t * values.std_dev() / count.sqrt());
        Some(Self { low: mean - reach, high: mean + reach })
    }
}
