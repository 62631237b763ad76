//! The error rates of the method, on seeded data. `--nocapture` prints them.

use super::estimate::{Bar, Estimate};
use super::sample::Sample;
use super::{Change, Finding};
use crate::metric::Metric;
use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Poisson, StandardNormal, StudentT};
use rand_xoshiro::Xoshiro256PlusPlus as Generator;

const METRICS: usize = 8;

/// How a metric varies from run to run.
#[derive(Clone, Copy, Debug)]
enum Shape {
    /// Normal, by this share.
    Normal(f64),
    /// Log-normal, with a sigma of 1.
    Skewed,
    /// Student's distribution with two degrees of freedom, whose variance is infinite.
    HeavyTailed,
    /// Steady, but for a stall in one run of five.
    Stalls,
    /// Steady, but 50 times worse in half of its runs.
    Collapses,
    /// A count with this mean.
    Count(f64),
    /// A percentile at a gap: it leaps 50-fold when more than 30 messages are retried.
    Gap,
}

impl Shape {
    /// A run's value, and the messages behind it. `luck` is what the run's seed decides.
    fn draw(self, luck: f64, rng: &mut Generator) -> (f64, Option<f64>) {
        let normal: f64 = StandardNormal.sample(rng);
        let level = 100.0 * (0.05 * luck).exp();
        match self {
            Self::Normal(noise) => (level * (1.0 + noise * normal), None),
            Self::Skewed => (level * normal.exp(), None),
            Self::HeavyTailed => {
                (level * (1.0 + StudentT::<f64>::new(2.0).unwrap().sample(rng).abs()), None)
            }
            Self::Stalls => {
                let stall = if rng.random_bool(0.2) { rng.random_range(1.0..10.0) } else { 1.0 };
                (level * stall * (1.0 + 0.02 * normal), None)
            }
            Self::Collapses => {
                let collapse = if rng.random_bool(0.5) { 50.0 } else { 1.0 };
                (level * collapse * (1.0 + 0.02 * normal), None)
            }
            Self::Count(mean) => {
                let count = Poisson::new(mean).unwrap().sample(rng);
                (count, Some(count))
            }
            Self::Gap => {
                let retried = (30.0 + 2.0 * normal).round();
                (if retried > 30.0 { 50.0 * level } else { level }, Some(retried))
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Table {
    shape: Shape,
    runs: usize,
    paired: bool,
    rows: usize,
    /// The factor on the candidate's first metric.
    effect: f64,
}

impl Table {
    fn new(shape: Shape, runs: usize) -> Self {
        Self { shape, runs, paired: true, rows: METRICS, effect: 1.0 }
    }

    fn sample(&self, effect: f64, rng: &mut Generator) -> Sample {
        let (mut values, mut messages) = ([vec![], vec![]], [vec![], vec![]]);
        for _ in 0..self.runs {
            let shared = StandardNormal.sample(rng);
            for (side, factor) in [1.0, effect].into_iter().enumerate() {
                let luck = if self.paired { shared } else { StandardNormal.sample(rng) };
                let (value, count) = self.shape.draw(luck, rng);
                values[side].push(factor * value);
                messages[side].extend(count.map(|count| factor * count));
            }
        }
        let is_count = matches!(self.shape, Shape::Count(_));
        Sample {
            metric: if is_count { Metric::DuplicateEffects } else { Metric::LatencyP99 },
            figures: values.each_ref().map(|runs| runs.iter().sum::<f64>() / runs.len() as f64),
            messages: (!messages[0].is_empty()).then_some(messages),
            values,
            paired: self.paired,
            grain: if is_count { 1.0 } else { 0.1 },
        }
    }

    fn draw(&self, rng: &mut Generator) -> (Vec<(Sample, Estimate)>, Bar) {
        let row = |row| {
            let sample = self.sample(if row == 0 { self.effect } else { 1.0 }, rng);
            let estimate = Estimate::of(&sample).unwrap();
            (sample, estimate)
        };
        let rows: Vec<_> = (0..self.rows).map(row).collect();
        let bar = Bar::over(rows.iter().filter_map(|row| row.1.p_value()));
        (rows, bar)
    }

    /// The verdict on the first metric, with a margin of 5%.
    fn first(&self, rng: &mut Generator) -> Change {
        let (rows, bar) = self.draw(rng);
        let (sample, estimate) = &rows[0];
        let change = Change {
            metric: sample.metric,
            finding: Finding::Inconclusive,
            doubt: None,
            no_worse: false,
            baseline: Some(sample.figures[0]),
            candidate: Some(sample.figures[1]),
            lower_bounds: [false; 2],
            interval: None,
            margin: 0.05 * sample.figures[0],
            repeats_needed: None,
        };
        change.judge(estimate, bar).advise(estimate, bar)
    }

    /// How often any row clears the bar. A verdict must also exceed the margin, so it errs less.
    fn false_alarms(&self, trials: u32) -> f64 {
        share(trials, |rng| {
            let (rows, bar) = self.draw(rng);
            rows.iter().any(|row| bar.is_cleared_by(&row.1))
        })
    }
}

fn share(trials: u32, mut happens: impl FnMut(&mut Generator) -> bool) -> f64 {
    let mut rng = Generator::seed_from_u64(4);
    (0..trials).filter(|_| happens(&mut rng)).count() as f64 / f64::from(trials)
}

#[test]
fn identical_cases_are_called_different_in_at_most_one_table_of_twenty() {
    use Shape::*;
    for shape in [Normal(0.1), Skewed, HeavyTailed, Stalls, Count(0.5), Count(20.0), Gap] {
        for runs in [3, 5] {
            let rates = [true, false]
                .map(|paired| Table { paired, ..Table::new(shape, runs) }.false_alarms(1000));
            println!("{shape:?}, {runs} repeats: {rates:?} (paired, unpaired)");
            assert!(rates.iter().all(|&rate| rate <= 0.05), "{shape:?}, {runs} repeats: {rates:?}");
        }
    }
}

/// A collapse takes all metrics with it, so they are one row.
#[test]
fn a_system_that_collapses_at_random_is_not_called_different() {
    for runs in [2, 3, 5] {
        let table = Table { rows: 1, ..Table::new(Shape::Collapses, runs) };
        let rates = [true, false].map(|paired| Table { paired, ..table }.false_alarms(1000));
        println!("Collapses, {runs} repeats: {rates:?} (paired, unpaired)");
        assert!(rates.iter().all(|&rate| rate <= 0.05), "{runs} repeats: {rates:?}");
    }
}

#[test]
fn the_bound_holds_over_a_table_of_many_cases() {
    let rate = Table { rows: 12 * METRICS, ..Table::new(Shape::Normal(0.1), 3) }.false_alarms(1000);
    println!("12 candidates: {rate}");
    assert!(rate <= 0.05, "{rate}");
}

#[test]
fn a_change_of_a_tenth_is_found() {
    for (runs, noise) in [(3, 0.004), (5, 0.015), (10, 0.03)] {
        for (effect, finding) in [(1.1, Finding::Worse), (0.9, Finding::Better)] {
            let table = Table { effect, ..Table::new(Shape::Normal(noise), runs) };
            let found = share(300, |rng| table.first(rng).finding == finding);
            println!("{runs} repeats, noise {noise}, effect {effect}: {found}");
            assert!(found >= 0.9, "{runs} repeats, noise {noise}, effect {effect}: {found}");
        }
    }
}

#[test]
fn a_regression_past_the_margin_rarely_passes_a_gate() {
    for shape in [Shape::Normal(0.02), Shape::Skewed, Shape::HeavyTailed, Shape::Stalls] {
        for runs in [2, 3, 5] {
            let table = Table { effect: 1.06, rows: 1, ..Table::new(shape, runs) };
            let passed = share(500, |rng| table.first(rng).no_worse);
            println!("{shape:?}, {runs} repeats: {passed}");
            assert!(passed <= 0.05, "{shape:?}, {runs} repeats: {passed}");
        }
    }
}

#[test]
fn the_advised_repeats_usually_settle_it() {
    for effect in [1.0, 1.1] {
        let table = Table { effect, ..Table::new(Shape::Normal(0.03), 3) };
        let settled = share(200, |rng| {
            let runs = std::iter::repeat_with(|| table.first(rng).repeats_needed).flatten().next();
            Table { runs: runs.unwrap(), ..table }.first(rng).finding != Finding::Inconclusive
        });
        println!("effect {effect}: {settled}");
        assert!(settled >= 0.6, "effect {effect}: {settled}");
    }
}
