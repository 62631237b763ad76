//! The tests behind a verdict.

use super::sample::Sample;
use crate::metric::Unit;
use crate::result::Interval;
use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, StudentsT};
use statrs::statistics::Statistics;

/// The chance allowed for any false difference in a whole table. The promise is 5%; the rest is
/// room for runs that are not normally distributed.
const FALSE_ALARMS: f64 = 0.04;
/// Of a system that collapses in half of its runs, two of each side look like a clear difference
/// one time in eight, and no test can tell.
const FEWEST_RUNS: usize = 3;
/// A percentile that changes by this factor may have crossed a gap, as between first and second attempts.
const LEAP: f64 = 1.5;

/// The difference between two cases, on a scale that is logarithmic away from zero. There a skewed
/// metric is close to normal, and its spread no longer grows with its size.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// The mean difference, candidate minus baseline.
    pub(super) shift: f64,
    /// Its standard error.
    error: f64,
    /// For counts and shares, which are read as amounts: the same two in the metric's unit.
    plain: Option<(f64, f64)>,
    /// The error that rounding alone makes. Two runs that tie do not prove that there is no noise.
    least_error: f64,
    freedom: f64,
    /// The runs of the case that has fewer.
    pub(super) runs: usize,
    paired: bool,
    messages: Option<Messages>,
    baseline: f64,
    grain: f64,
}

/// The messages that speak for a rise and for a fall, and the chance of the first by luck.
#[derive(Clone, Copy, Debug)]
struct Messages {
    up: f64,
    down: f64,
    even: f64,
}

impl Estimate {
    /// Student's test on pairs, or Welch's without them. It needs two runs of each case.
    pub(super) fn of(sample: &Sample) -> Option<Self> {
        let Sample { paired, grain, figures, .. } = *sample;
        let scaled = |values: &Vec<f64>| values.iter().map(|v| (v / grain).asinh()).collect();
        let [a, b]: [Vec<f64>; 2] = sample.values.each_ref().map(scaled);
        let runs = a.len().min(b.len());
        if runs < 2 {
            return None;
        }
        let (shift, error, freedom) = difference(&a, &b, paired);
        let is_amount = matches!(sample.metric.unit(), Unit::Count | Unit::Share);
        let plain = is_amount.then(|| difference(&sample.values[0], &sample.values[1], paired));
        let plain = plain.map(|(amount, error, _)| (amount, error));
        let step = grain / grain.hypot(figures[0].abs().max(figures[1].abs()));
        let messages = Messages::of(sample);
        let least_error = step / (2.0 * runs as f64).sqrt();
        let baseline = figures[0];
        let estimate = Self {
            shift,
            error,
            plain,
            least_error,
            freedom,
            runs,
            paired,
            messages,
            baseline,
            grain,
        };
        (shift.is_finite() && error.is_finite()).then_some(estimate)
    }

    /// The chance of such a difference between identical cases. It must show across runs, and
    /// rest on enough messages: a percentile at a gap in the distribution leaps when just one
    /// message crosses it. `None` when there are too few runs, or the cases did not differ at all.
    pub(super) fn p_value(&self) -> Option<f64> {
        if self.runs < FEWEST_RUNS || self.shift == 0.0 && self.error == 0.0 {
            return None;
        }
        let t = self.shift.abs() / self.error.max(self.least_error);
        let across_runs = 2.0 * StudentsT::new(0.0, 1.0, self.freedom).ok()?.sf(t);
        Some(self.messages.map_or(across_runs, |messages| across_runs.max(messages.p_value())))
    }

    /// The 95% interval of the change, in the metric's unit.
    pub(super) fn interval(&self) -> Option<Interval> {
        let t = Interval::standard_errors(self.freedom)?;
        let [low, high] = [-t, t].map(|t| self.change(self.shift + t * self.error));
        // That is the interval of a ratio. A fall to zero is a certain ratio, but an uncertain amount.
        let Some((amount, error)) = self.plain else { return Some(Interval { low, high }) };
        Some(Interval { low: low.min(amount - t * error), high: high.max(amount + t * error) })
    }

    /// What `runs` runs would show, if they went somewhat less smoothly than those so far.
    pub(super) fn with_runs(&self, runs: usize) -> Self {
        const CAUTION: f64 = 1.25;
        let growth = runs as f64 / self.runs as f64;
        let freedom = match self.paired {
            true => runs as f64 - 1.0,
            false => self.freedom * (runs as f64 - 1.0) / (self.runs as f64 - 1.0),
        };
        let more = |m: Messages| Messages { up: m.up * growth, down: m.down * growth, ..m };
        Self {
            error: CAUTION * self.error / growth.sqrt(),
            plain: self.plain.map(|(amount, error)| (amount, CAUTION * error / growth.sqrt())),
            least_error: self.least_error / growth.sqrt(),
            messages: self.messages.map(more),
            freedom,
            runs,
            ..*self
        }
    }

    fn change(&self, shift: f64) -> f64 {
        let start = (self.baseline / self.grain).asinh();
        self.grain * ((start + shift.clamp(-200.0, 200.0)).sinh() - start.sinh())
    }
}

/// The mean of `b` minus that of `a`, its standard error, and the degrees of freedom.
fn difference(a: &[f64], b: &[f64], paired: bool) -> (f64, f64, f64) {
    let (na, nb) = (a.len() as f64, b.len() as f64);
    if paired {
        let steps: Vec<f64> = a.iter().zip(b).map(|(a, b)| b - a).collect();
        return ((&steps).mean(), ((&steps).variance() / na).max(0.0).sqrt(), na - 1.0);
    }
    let (va, vb) = (a.variance() / na, b.variance() / nb);
    let freedom = (va + vb).powi(2) / (va * va / (na - 1.0) + vb * vb / (nb - 1.0));
    (b.mean() - a.mean(), (va + vb).max(0.0).sqrt(), freedom.max(na.min(nb) - 1.0))
}

impl Messages {
    fn of(sample: &Sample) -> Option<Self> {
        let [a, b] = sample.messages.as_ref()?;
        let [before, after] = sample.figures;
        // A leap dwarfs all noise in the percentile, so only the whole tail can vouch for it.
        let leapt =
            sample.metric.unit() == Unit::Millis && before.max(after) > LEAP * before.min(after);
        if sample.paired && !leapt {
            let excess =
                |x: &[f64], y: &[f64]| x.iter().zip(y).map(|(x, y)| (x - y).max(0.0)).sum();
            return Some(Self { up: excess(b, a), down: excess(a, b), even: 0.5 });
        }
        let even = b.len() as f64 / (a.len() + b.len()) as f64;
        Some(Self { up: b.iter().sum(), down: a.iter().sum(), even })
    }

    /// The sign test. Past some thousands of messages, fewer with the same z-score stand in.
    fn p_value(self) -> f64 {
        const MOST: f64 = 2_000.0;
        let all = self.up + self.down;
        let (kept, excess) = (all.min(MOST), self.up - self.even * all);
        let up = (self.even * kept + excess * (kept / all).sqrt()).clamp(0.0, kept).round() as u64;
        let Ok(luck) = Binomial::new(self.even, kept.round() as u64) else { return 1.0 };
        let at_least = up.checked_sub(1).map_or(1.0, |fewer| luck.sf(fewer));
        (2.0 * luck.cdf(up).min(at_least)).min(1.0)
    }
}

/// The p-value that a difference must not exceed, given all the tests of its table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bar(f64);

impl Bar {
    /// Holm's method: the chance of any false difference stays bounded, however metrics correlate.
    pub(super) fn over(p_values: impl Iterator<Item = f64>) -> Self {
        let mut sorted: Vec<f64> = p_values.collect();
        sorted.sort_by(f64::total_cmp);
        let bar = |cleared: usize| FALSE_ALARMS / (sorted.len() - cleared).max(1) as f64;
        let cleared = sorted.iter().enumerate().take_while(|(rank, p)| **p <= bar(*rank)).count();
        Self(bar(cleared))
    }

    pub(super) fn is_cleared_by(self, estimate: &Estimate) -> bool {
        estimate.p_value().is_some_and(|p| p <= self.0)
    }
}
