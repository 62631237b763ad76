//! A metric over two swept settings.

use crate::figure::{Figure, percent};
use crate::summary::status;
use crate::text::{distinct, shorten};
use crate::{Cell, Tone};
use ackwise_experiment::metric::Better;
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::CaseResult;
use ackwise_experiment::scenario::Case;
use maud::html;
use std::cmp::Reverse;

const METRICS: [Metric; 7] = [
    LatencyP99,
    Goodput,
    RedeliveryOverhead,
    DuplicateEffects,
    DuplicateAcks,
    GoodDeadLetters,
    Recovery,
];
/// A third setting makes a map for each of its values, up to this many.
const MOST_MAPS: usize = 12;
/// More columns than this leave no room for figures.
const MOST_LABELLED: usize = 12;
pub(crate) const HEAT_KEY: &str = "Stronger colour is worse; ✗ failed, ? invalid.";
const ROW: u32 = 30;

/// A swept setting, and its values in the sweep's order.
struct Swept<'a> {
    key: &'a str,
    values: Vec<String>,
}

impl Swept<'_> {
    fn label(&self, case: &CaseResult) -> String {
        case.settings.get(self.key).map(Case::label).unwrap_or_default()
    }

    fn index(&self, case: &CaseResult) -> usize {
        let label = self.label(case);
        self.values.iter().position(|value| *value == label).unwrap_or(0)
    }
}

/// For each metric that has something to show, its maps. None without two swept settings.
pub(crate) fn heat_maps(cases: &[CaseResult]) -> Vec<(Metric, Vec<Figure>)> {
    // The sweep comes last, after any variants.
    let Some(last) = cases.last() else { return Vec::new() };
    let same_keys = |case: &&CaseResult| case.settings.keys().eq(last.settings.keys());
    let mut grid: Vec<&CaseResult> = cases.iter().rev().filter(same_keys).collect();
    let mut seen = std::collections::HashSet::new();
    grid.retain(|case| seen.insert(case.settings.values().map(Case::label).collect::<Vec<_>>()));
    grid.reverse();
    let mut swept: Vec<Swept<'_>> = (last.settings.keys())
        .map(|key| Swept {
            key,
            values: distinct(grid.iter().map(|case| Case::label(&case.settings[key]))),
        })
        .filter(|swept| swept.values.len() > 1)
        .collect();
    swept.sort_by_key(|swept| Reverse(swept.values.len()));
    let cells =
        swept.iter().fold(1, |cells: usize, swept| cells.saturating_mul(swept.values.len()));
    let [down, across, rest @ ..] = swept.as_slice() else { return Vec::new() };
    if grid.len() < 4 || grid.len() * 2 <= cells {
        return Vec::new();
    }
    let slice = |case: &CaseResult| {
        rest.iter()
            .map(|other| format!("{} = {}", other.key, other.label(case)))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let mut slices: Vec<(String, Vec<&CaseResult>)> = Vec::new();
    for &case in &grid {
        let name = slice(case);
        match slices.iter_mut().find(|slice| slice.0 == name) {
            Some(slice) => slice.1.push(case),
            None => slices.push((name, vec![case])),
        }
    }
    let maps = |metric| {
        let shades = Shades::over(metric, &grid)?;
        let map = |(index, (name, cases)): (usize, &(String, Vec<&CaseResult>))| {
            let mut figure = map(&shades, cases, down, across);
            if slices.len() > 1 {
                figure.caption = format!("With {name} (map {} of {}).", index + 1, slices.len());
            }
            figure
        };
        Some((metric, slices.iter().enumerate().take(MOST_MAPS).map(map).collect()))
    };
    METRICS.into_iter().filter_map(maps).collect()
}

/// One scale for all maps of a metric, from its best value to its worst.
struct Shades {
    metric: Metric,
    low: f64,
    high: f64,
}

impl Shades {
    fn over(metric: Metric, cases: &[&CaseResult]) -> Option<Self> {
        let values = || cases.iter().filter_map(|case| case.metric(metric));
        let (low, high) = (values().reduce(f64::min)?, values().reduce(f64::max)?);
        (high > 0.0).then_some(Self { metric, low, high })
    }

    /// From 0 to 1. The scale spans at least a doubling, so that noise stays pale.
    fn strength(&self, value: f64) -> f64 {
        let floor = if self.low > 0.0 { 0.0 } else { self.high / 100.0 };
        let ratio = |a: f64, b: f64| ((a + floor) / (b + floor)).ln();
        let from_best = match self.metric.better() {
            Better::Higher => ratio(self.high, value),
            _ => ratio(value, self.low),
        };
        let strength = from_best / ratio(self.high, self.low).max(2f64.ln());
        if strength.is_finite() { strength } else { 0.0 }
    }
}

fn map(shades: &Shades, cases: &[&CaseResult], down: &Swept<'_>, across: &Swept<'_>) -> Figure {
    let metric = shades.metric;
    let columns = across.values.len();
    let x = |column: f64| percent(column / columns as f64);
    let widest = down.values.iter().map(|value| value.chars().count()).max().unwrap_or(0).min(24);
    let left = 12 + 7 * widest as u32;
    let body = html! {
        // The page gives such a map a row of its own.
        @if columns > 5 { g.wide {} }
        text x=(-i64::from(left)) y="-8" { "↓ " (shorten(down.key, 40)) }
        text.mid x="50%" y="100%" dy="35" { (shorten(across.key, 60)) }
        @for (row, value) in (0..).zip(&down.values) {
            text.end x="-8" y=(row * ROW + 19) { (shorten(value, 24)) }
        }
        @for (column, value) in across.values.iter().enumerate().step_by(columns.div_ceil(MOST_LABELLED)) {
            text.mid x=(x(column as f64 + 0.5)) y="100%" dy="16" { (shorten(value, (90 / columns).max(7))) }
        }
        @for case in cases {
            @let (column, y) = (across.index(case) as f64, down.index(case) as u32 * ROW);
            @let cell = Cell::metric(case, metric);
            @let strength = cell.order.map_or(0.0, |value| 0.07 + 0.93 * shades.strength(value));
            @let sign = match status(case) { (Tone::Bad, _) => " ✗", (_, "invalid") => " ?", _ => "" };
            rect.heat x=(x(column)) y=(y) width=(x(1.0)) height=(ROW) fill-opacity=(format!("{strength:.2}")) {
                @if columns > MOST_LABELLED { title { (cell.text) (sign) } }
            }
            @if columns <= MOST_LABELLED {
                text.mid.name x=(x(column + 0.5)) y=(y + 19) { (cell.text) (sign) }
            }
        }
    };
    Figure {
        title: metric.name().into(),
        caption: String::new(),
        legend: Vec::new(),
        body,
        height: down.values.len() as u32 * ROW,
        margins: [24, 0, 42, left],
    }
}
