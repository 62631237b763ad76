//! The table with a row for each case.

use super::status;
use crate::table::ABSENT;
use crate::{Cell, Column, Table, Tone};
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{CaseResult, Results};
use ackwise_experiment::scenario::{Case, Time};
use serde_json::Value;

/// A longer name would wrap in a terminal.
const LONGEST_NAME: usize = 22;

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
    let keys = swept_keys(&results.cases, wide);
    let expects = results.cases.iter().any(|case| !case.expectations.is_empty());
    let has_status = wide && results.cases.iter().any(|case| !status(case).1.is_empty());
    let mut columns = vec![if wide { Column::figures("#") } else { Column::text("#") }];
    columns.extend(keys.is_empty().then(|| Column::text("case")));
    columns.extend(keys.iter().map(|key| setting_column(key)));
    columns.extend(has_status.then(|| Column::text(if expects { "[expect]" } else { "verdict" })));
    columns.extend(metrics.iter().map(|&metric| column(results, metric)));
    let row = |(number, case): (u32, &CaseResult)| {
        let (tone, word) = status(case);
        let sign = if wide { "" } else { sign(case) };
        let role = if case.baseline && (!wide || word != "baseline") { " (baseline)" } else { "" };
        let mut row = vec![Cell::figure(number.into(), format!("{number}{sign}"))];
        row.extend(keys.is_empty().then(|| Cell::text(format!("{}{role}", case.name))));
        row.extend(keys.iter().map(|key| setting(&case.settings[*key])));
        row.extend(has_status.then(|| Cell::text(word).toned(tone)));
        row.extend(metrics.iter().map(|&metric| cell(case, metric)));
        row
    };
    Table { columns, rows: (1..).zip(&results.cases).map(row).collect() }
}

/// The keys of a pure sweep, where a column for each reads better than the cases' names.
fn swept_keys(cases: &[CaseResult], wide: bool) -> Vec<&str> {
    let Some(first) = cases.first() else { return Vec::new() };
    let from_sweep = |case: &CaseResult| {
        let named_after = |value| case.name.contains(&format!("={}", Case::label(value)));
        case.settings.keys().eq(first.settings.keys()) && case.settings.values().all(named_after)
    };
    let long = wide || cases.iter().any(|case| case.name.chars().count() > LONGEST_NAME);
    let most = if wide { 6 } else { 3 };
    let suits = long && (2..=most).contains(&first.settings.len()) && cases.iter().all(from_sweep);
    first.settings.keys().filter(|_| suits).map(String::as_str).collect()
}

fn setting_column(key: &str) -> Column {
    let name = key.strip_prefix("consumer.").unwrap_or(key);
    let title = match name.rsplit_once('.').or(name.rsplit_once('_')) {
        Some((start, end)) => format!("{start} {end}"),
        None => name.to_owned(),
    };
    Column { hint: Some(key.into()), ..Column::text(title) }
}

/// Numbers and durations sort by their size.
fn setting(value: &Value) -> Cell {
    let first = value.get(0).unwrap_or(value);
    let time = || serde_json::from_value::<Time>(first.clone()).ok().map(Time::seconds);
    Cell { order: first.as_f64().or_else(time), ..Cell::text(Case::label(value)) }
}

/// Marks a case that did not go well, where there is no room for a word.
fn sign(case: &CaseResult) -> &'static str {
    match status(case) {
        (Tone::Bad, _) => "✗",
        (_, "unsustainable") => "!",
        (Tone::Unsure, _) => "?",
        _ => "",
    }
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
    let failed =
        case.valid && !case.baseline && missed.any(|checked| checked.bound.metric == metric);
    let harm = metric == GoodDeadLetters && case.metric(metric).is_some_and(|parked| parked > 0.0);
    let tone = if failed || harm { Tone::Bad } else { Tone::Plain };
    Cell::metric(case, metric).toned(tone)
}

/// Explains the signs that the table uses.
pub(crate) fn key(results: &Results, wide: bool) -> Option<String> {
    let metrics = metrics(results);
    let cells = || results.cases.iter().flat_map(|c| metrics.iter().map(|&m| Cell::metric(c, m)));
    let external = results.cases.iter().any(|case| case.metric(Acked).is_some());
    let marked = |mark| !wide && results.cases.iter().any(|case| sign(case) == mark);
    let signs = [
        (marked("✗"), "✗ failed."),
        (marked("?"), "? could not tell."),
        (marked("!"), "! is unsustainable."),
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
