//! Axes: where a value lies, and which values get a label.

use crate::text::{number, trim_zeros};
use ackwise_experiment::metric::Unit;

/// What one direction of a chart shows.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(super) title: String,
    unit: Unit,
    scale: Scale,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scale {
    Linear,
    Log,
    /// Quantiles by their number of nines: 1 is p90, 2 is p99.
    Tail,
}

impl Axis {
    /// An even axis that includes zero.
    pub fn linear(title: impl Into<String>, unit: Unit) -> Self {
        Self { title: title.into(), unit, scale: Scale::Linear }
    }

    /// A logarithmic axis. Zero lies at its lower end.
    pub fn log(title: impl Into<String>, unit: Unit) -> Self {
        Self { scale: Scale::Log, ..Self::linear(title, unit) }
    }

    /// An axis of percentiles, whose values are numbers of nines.
    pub(crate) fn tail() -> Self {
        Self { scale: Scale::Tail, ..Self::linear("percentile", Unit::Count) }
    }

    /// Fits the axis around `values`. With `round`, it ends on a label.
    pub(super) fn fit(&self, values: impl Iterator<Item = f64>, round: bool) -> Fitted {
        let log = self.scale == Scale::Log;
        let usable = values.filter(|value| value.abs() < 1e15 && (!log || *value > 1e-9));
        let ends = usable.map(|v| (v, v)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((1.0, 1.0));
        let (low, high, ticks) = match self.scale {
            Scale::Linear => {
                let high = if high > 1e-9 {
                    high
                } else if self.unit == Unit::Share {
                    0.01
                } else {
                    1.0
                };
                even(low.min(0.0), high, round, self.unit == Unit::Count)
            }
            Scale::Log => decades(low, high),
            Scale::Tail => {
                let nines = (1..=high as u32).map(f64::from);
                (0.0, high.max(1.0), [2f64.log10()].into_iter().chain(nines).collect())
            }
        };
        let ticks = ticks.into_iter().map(|tick| (tick, self.label(tick))).collect();
        Fitted { low, high, log, ticks }
    }

    /// A value in this axis's unit, without needless zeros.
    fn label(&self, value: f64) -> String {
        if self.scale == Scale::Tail {
            return format!("p{}", (1e8 - 1e8 / 10f64.powf(value)).round() / 1e6);
        }
        let (value, unit) = match self.unit {
            Unit::Millis if value.abs() >= 1e3 => (value / 1e3, " s"),
            Unit::Millis => (value, " ms"),
            Unit::Share => (value * 100.0, "%"),
            _ if value.abs() >= 1e6 => (value / 1e6, "M"),
            _ if value.abs() >= 1e5 => (value / 1e3, "k"),
            _ => (value, ""),
        };
        trim_zeros(&number(value)) + unit
    }
}

/// An axis with its ends and labels.
pub(super) struct Fitted {
    low: f64,
    high: f64,
    log: bool,
    pub(super) ticks: Vec<(f64, String)>,
}

impl Fitted {
    /// Where `value` lies, from 0 to 1.
    pub(super) fn place(&self, value: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        if self.log {
            (value / self.low).ln() / (self.high / self.low).ln()
        } else {
            (value - self.low) / (self.high - self.low)
        }
    }
}

/// About five steps of 1, 2 or 5 times a power of ten.
fn even(low: f64, high: f64, round: bool, whole: bool) -> (f64, f64, Vec<f64>) {
    let rough = (high - low) / if round { 5.0 } else { 7.0 };
    let power = 10f64.powf(rough.log10().floor());
    let step = [1.0, 2.0, 5.0].into_iter().map(|n| n * power).find(|&step| step >= rough);
    let step = step.unwrap_or(10.0 * power).max(if whole { 1.0 } else { 0.0 });
    let (low, high) = if round {
        ((low / step).floor() * step, (high / step).ceil() * step)
    } else {
        (low, high)
    };
    let steps = (low / step - 1e-9).ceil() as i64..=(high / step + 1e-9).floor() as i64;
    (low, high, steps.map(|n| n as f64 * step).collect())
}

/// Powers of ten, with 2 and 5 between them when they are few.
fn decades(low: f64, high: f64) -> (f64, f64, Vec<f64>) {
    let powers = low.log10().floor() as i32 - 1..=high.log10().ceil() as i32 + 1;
    let all: Vec<(f64, bool)> =
        powers.flat_map(|p| [1.0, 2.0, 5.0].map(|n| (n * 10f64.powi(p), n == 1.0))).collect();
    let first = all.iter().rposition(|tick| tick.0 <= low).unwrap_or(0);
    let last = all.iter().position(|tick| tick.0 > high).unwrap_or(all.len() - 1);
    let within = &all[first..=last];
    let ticks = within.iter().filter(|tick| tick.1 || within.len() <= 8).map(|tick| tick.0);
    (all[first].0, all[last].0, ticks.collect())
}
