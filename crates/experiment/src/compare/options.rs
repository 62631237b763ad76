//! What to compare, and how much of a change matters.

use crate::metric::{Better, Metric, Unit};
use std::str::FromStr;

/// What to compare, and how strictly.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    /// The share of the baseline within which a metric counts as the same.
    pub margin: f64,
    /// The metrics to judge; the headline ones when empty. Harm to messages is always judged.
    pub metrics: Vec<Choice>,
    /// Whether passing needs proof that nothing is worse by more than its margin.
    pub gate: bool,
    /// Whether to judge results of another server, machine or load.
    pub force: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { margin: 0.05, metrics: Vec::new(), gate: false, force: false }
    }
}

/// A metric to judge, written `goodput`, `goodput=2%` or `latency_p99_ms=50ms`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    /// The metric.
    pub metric: Metric,
    /// Its own margin.
    pub margin: Option<Margin>,
}

/// The largest change that does not matter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Margin {
    /// A share of the baseline.
    Share(f64),
    /// An amount in the metric's unit.
    Amount(f64),
}

impl Margin {
    /// Reads `5%` or `0.05`.
    pub fn share(text: &str) -> Result<f64, String> {
        match (text.trim().strip_suffix('%').and_then(amount), amount(text)) {
            (Some(percent), _) => Ok(percent / 100.0),
            (_, Some(share)) if share < 1.0 => Ok(share),
            (_, Some(number)) => Err(format!("that would be {}%; write {number}%", number * 100.0)),
            _ => Err("write a share such as 5%".into()),
        }
    }
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

impl FromStr for Choice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, margin) =
            text.split_once('=').map_or((text, None), |(n, m)| (n, Some(m.trim())));
        let metric = name.trim().parse::<Metric>().map_err(|error| error.to_string())?;
        if metric.better() == Better::Neither {
            return Err(format!(
                "{metric} describes a run, and is neither better nor worse when higher"
            ));
        }
        let parse = |text: &str| match (metric.unit(), amount(text)) {
            _ if text.ends_with('%') => Margin::share(text).map(Margin::Share),
            (Unit::Share, Some(share)) if share >= 1.0 => Err(format!(
                "write {text}% of the baseline, or {} for {text} points",
                share / 100.0
            )),
            (_, Some(amount)) => Ok(Margin::Amount(amount)),
            (Unit::Millis, None) => ackwise_snapshot::duration::parse(text)
                .map(|time| Margin::Amount(time.as_secs_f64() * 1e3))
                .map_err(|_| format!("write a margin like {metric}=10% or {metric}=50ms")),
            _ => Err(format!("write a margin like {metric}=10%")),
        };
        Ok(Self { metric, margin: margin.map(parse).transpose()? })
    }
}
