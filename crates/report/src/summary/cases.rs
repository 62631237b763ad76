//! The table with a row for each case.

use super::status;
use crate::table::ABSENT;
use crate::{Cell, Column, Table, Tone};
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{CaseResult, Results};

/// The figures that decide between settings. Giving up early makes latency look good, so good dead
/// letters stand beside it.
fn metrics(results: &Results) -> Vec<Metric> {
    let any = |metric| results.cases.iter().any(|case| case.metric(metric).is_some());
    let mut metrics = vec![Goodput, RedeliveryOverhead];
    metrics.extend([DuplicateEffects, DuplicateAcks].into_iter().filter(|&metric| any(metric)));
    metrics.extend([DeadLettered, GoodDeadLetters, LatencyP50, LatencyP99, LatencyP999]);
    metrics
}

/// Only a `wide` table has room for incidents, which the notes tell as well.
pub(crate) fn table(results: &Results, wide: bool) -> Table {
    let mut metrics = metrics(results);
    if wide && results.cases.iter().any(|case| !case.scenario.incidents.is_empty()) {
        metrics.extend([BacklogPeak, Recovery]);
    }
    let mut columns = vec![Column::figures("#"), Column::text("case")];
    columns.extend(metrics.iter().map(|&metric| column(results, metric)));
    let row = |(number, case): (u32, &CaseResult)| {
        let (tone, word) = status(case);
        let detail = (!word.is_empty()).then(|| word.to_owned());
        let name = Cell { detail, tone, ..Cell::text(&case.name) };
        let mut row = vec![Cell::figure(number.into(), number.to_string()), name];
        row.extend(metrics.iter().map(|&metric| cell(case, metric)));
        row
    };
    Table { columns, rows: (1..).zip(&results.cases).map(row).collect() }
}

fn column(results: &Results, metric: Metric) -> Column {
    let mut column = Column::metric(metric);
    if metric == Goodput && results.cases.iter().all(|case| case.metric(Acked).is_some()) {
        column.title = "acked /s".into();
    }
    column
}

fn cell(case: &CaseResult, metric: Metric) -> Cell {
    let mut missed = case.expectations.iter().filter(|checked| checked.met == Some(false));
    let failed = !case.baseline && missed.any(|checked| checked.bound.metric == metric);
    let harm = metric == GoodDeadLetters && case.metric(metric).is_some_and(|parked| parked > 0.0);
    let tone = if failed || harm { Tone::Bad } else { Tone::Plain };
    Cell::metric(case, metric).toned(tone)
}

/// Explains the signs that the table uses.
pub(crate) fn key(results: &Results) -> Option<String> {
    let metrics = metrics(results);
    let cells = || results.cases.iter().flat_map(|c| metrics.iter().map(|&m| Cell::metric(c, m)));
    let external = results.cases.iter().any(|case| case.metric(Acked).is_some());
    let signs = [
        (cells().any(|cell| cell.detail.is_some()), "± is the 95% interval across runs."),
        (
            cells().any(|cell| cell.text.starts_with('≥')),
            "≥ is a lower bound: the run ended first.",
        ),
        (cells().any(|cell| cell.text == ABSENT), "– could not be measured."),
        (
            external,
            "For external workers goodput and latency count acks, which may not be successes.",
        ),
    ];
    let used: Vec<&str> = signs.iter().filter(|sign| sign.0).map(|sign| sign.1).collect();
    (!used.is_empty()).then(|| used.join(" "))
}
