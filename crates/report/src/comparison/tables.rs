//! The tables of a comparison.

use super::{share, tone};
use crate::table::{ABSENT, Whisker};
use crate::text::{distinct, list, number, trim_zeros};
use crate::{Cell, Column, Table, Tone};
use ackwise_experiment::compare::{Change, Doubt, Finding, Pair};
use ackwise_experiment::metric::{Metric, Unit};

/// A row for each metric of one candidate.
pub(super) fn by_metric(pair: &Pair) -> Table {
    let columns = vec![
        Column::text("metric"),
        Column::figures("baseline"),
        Column::figures("candidate"),
        Column::figures("change"),
        Column::figures("interval"),
        Column::figures("margin"),
        Column::text("verdict"),
    ];
    Table { columns, rows: pair.metrics.iter().map(row).collect() }
}

fn row(change: &Change) -> Vec<Cell> {
    let metric = change.metric;
    let known = change.interval.filter(|_| change.lower_bounds == [false; 2]);
    let interval = known.filter(|i| i.low < i.high).map(|interval| {
        let low = signed(change, interval.low);
        format!("{} to {}", low.trim_end_matches(" pt"), signed(change, interval.high))
    });
    let whisker = known.zip(change.amount()).map(|(interval, amount)| Whisker {
        low: interval.low,
        value: amount,
        high: interval.high,
        margin: change.margin,
    });
    let verdict = Cell { whisker, ..Cell::text(word(change)) };
    vec![
        Cell::text(metric.name()),
        Cell::value(metric, change.baseline, change.lower_bounds[0]),
        Cell::value(metric, change.candidate, change.lower_bounds[1]),
        amount(change),
        Cell::text(interval.unwrap_or_default()),
        Cell::text(margin(change)),
        verdict.toned(tone(change.finding)),
    ]
}

/// A time or a rate has its margin as it was given: a round share of the baseline, or an amount.
fn margin(change: &Change) -> String {
    let is_round = |share: &f64| (share * 1e4 - (share * 1e4).round()).abs() < 1e-6;
    let size = match relative_to(change).map(|baseline| change.margin / baseline) {
        _ if change.margin == 0.0 => return "0".into(),
        Some(part) if is_round(&part) => share(part),
        _ => in_unit(change.metric, change.margin),
    };
    format!("±{}", trim_zeros(&size))
}

/// The baseline, for the metrics whose changes are told as a share of it.
fn relative_to(Change { metric, baseline, .. }: &Change) -> Option<f64> {
    let relative =
        matches!(metric.unit(), Unit::Millis | Unit::PerSecond) && *metric != Metric::BacklogGrowth;
    baseline.filter(|&baseline| relative && baseline > 0.0)
}

fn in_unit(metric: Metric, size: f64) -> String {
    metric.show(size).replace('%', " pt")
}

pub(super) fn amount(change: &Change) -> Cell {
    let Some((amount, baseline)) = change.amount().zip(change.baseline) else {
        return Cell::text(ABSENT);
    };
    let bound = match change.lower_bounds {
        [true, true] => return Cell::text(ABSENT),
        [true, false] => "≤",
        [false, true] => "≥",
        [false, false] => "",
    };
    Cell::figure(amount / baseline.abs().max(1e-9), format!("{bound}{}", signed(change, amount)))
}

/// An amount of change: a share of the baseline for times and rates, else in the metric's unit.
fn signed(change: &Change, amount: f64) -> String {
    let size = match relative_to(change) {
        _ if amount == 0.0 => return "0".into(),
        Some(baseline) if amount > 1e4 * baseline => return "∞".into(),
        Some(baseline) if amount >= 9.0 * baseline => {
            return format!("×{}", number((1.0 + amount / baseline).round()));
        }
        // Only a fall to nothing is one of 100%.
        Some(baseline) if (0.99..1.0).contains(&(-amount / baseline)) => {
            format!("{:.1}%", (-1e3 * amount / baseline).floor() / 10.0)
        }
        Some(baseline) => format!(
            "{:.*}%",
            usize::from(amount.abs() < 0.1 * baseline),
            100.0 * amount.abs() / baseline
        ),
        None if amount.abs() > 1e9 => "∞".into(),
        None => in_unit(change.metric, amount.abs()),
    };
    format!("{}{size}", if amount < 0.0 { '-' } else { '+' })
}

fn word(change: &Change) -> String {
    let doubt = match (change.doubt, change.repeats_needed) {
        (None, _) => return change.finding.to_string(),
        (Some(Doubt::NotComparable), _) => return "not comparable".into(),
        (Some(Doubt::Noise), Some(repeats)) => return format!("inconclusive: {repeats} runs"),
        (Some(Doubt::Noise), None) => "noise",
        (Some(Doubt::OneRun), _) => "one run",
        (Some(Doubt::LowerBound), _) => "bound",
        (Some(Doubt::Harm), _) => "harm",
        (Some(Doubt::Missing), _) => "missing",
        (Some(Doubt::Invalid), _) => "invalid",
    };
    format!("inconclusive: {doubt}")
}

/// A row for each candidate, with the change in each metric.
pub(crate) fn overview(pairs: &[Pair]) -> Table {
    let changes = || pairs.iter().flat_map(|pair| &pair.metrics);
    let mut metrics = distinct(changes().map(|change| change.metric));
    metrics.retain(|&metric| changes().any(|c| c.metric == metric && c.amount() != Some(0.0)));
    let mut columns = vec![Column::figures("#"), Column::text("candidate")];
    columns.extend(metrics.iter().map(|&metric| Column::metric(metric)));
    let row = |(number, pair): (u32, &Pair)| {
        let cell = |&metric: &Metric| {
            let Some(change) = pair.metrics.iter().find(|change| change.metric == metric) else {
                return Cell::text(ABSENT);
            };
            let (word, tone) = match change.finding {
                _ if change.doubt == Some(Doubt::Harm) => ("not counted".into(), Tone::Plain),
                Finding::Inconclusive => ("inconclusive".into(), Tone::Plain),
                finding => (finding.to_string(), tone(finding)),
            };
            Cell { detail: Some(word), tone, ..amount(change) }
        };
        let harm =
            if pair.harms.is_empty() { String::new() } else { format!("; {}", list(&pair.harms)) };
        let detail = Some(format!("{}{harm}", pair.finding));
        let name = Cell { detail, tone: tone(pair.finding), ..Cell::text(&pair.candidate) };
        [Cell::figure(number.into(), number.to_string()), name]
            .into_iter()
            .chain(metrics.iter().map(cell))
            .collect()
    };
    Table { columns, rows: (1..).zip(pairs).map(row).collect() }
}
