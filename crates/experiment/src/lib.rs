//! The question and the answer, with no network.
//!
//! A [`scenario::Plan`] expands a scenario file into cases. An engine, live or modelled, takes
//! its load from [`arrivals`] and its failures from [`fate`], and tells a [`record::Recorder`]
//! what happened. The recorded runs make a [`result::Results`].

pub mod arrivals;
pub mod compare;
pub mod expect;
pub mod fate;
pub mod inputs;
pub mod metric;
pub mod record;
pub mod result;
pub mod scenario;
pub mod sizing;

/// Nanoseconds on a run's own clock, which starts with the warm-up.
pub type Nanos = u64;

/// A duration on a run's clock.
pub fn nanos(duration: impl Into<std::time::Duration>) -> Nanos {
    Nanos::try_from(duration.into().as_nanos()).unwrap_or(Nanos::MAX)
}
