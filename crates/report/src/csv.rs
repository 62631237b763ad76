//! `cases.csv`: a row for each case.

use crate::text::{distinct, inert};
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Engine, Results};
use ackwise_experiment::scenario::Case;

/// A row for each case, with its settings, verdict and every metric. What is absent is empty.
pub fn csv(results: &Results) -> String {
    let keys = distinct(results.cases.iter().flat_map(|case| case.settings.keys()));
    let mut head = vec!["name".to_owned()];
    head.extend(keys.iter().map(|key| text(key)));
    head.extend(Metric::ALL.iter().map(|metric| metric.name().to_owned()));
    head.extend(TRAILING.map(str::to_owned));

    let row = |case: &CaseResult| {
        let mut row = vec![text(&case.name)];
        let setting = |key| case.settings.get(key).map(Case::label).unwrap_or_default();
        row.extend(keys.iter().map(|key| text(&setting(*key))));
        let figure = |metric| case.metric(metric).map(|value| value.to_string());
        row.extend(Metric::ALL.iter().map(|metric| figure(*metric).unwrap_or_default()));
        row.extend(trailing(results, case));
        row
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for record in std::iter::once(head).chain(results.cases.iter().map(row)) {
        writer.write_record(record).expect("rows are of one length, and a Vec takes every byte");
    }
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into_owned()
}

const TRAILING: [&str; 11] = [
    "lower_bounds",
    "verdict",
    "valid",
    "baseline",
    "repeats",
    "engine",
    "speedup",
    "client",
    "server_version",
    "limit",
    "why",
];

fn trailing(results: &Results, case: &CaseResult) -> [String; TRAILING.len()] {
    [
        case.lower_bounds.iter().map(|metric| metric.name()).collect::<Vec<_>>().join(" "),
        format!("{:?}", case.verdict()).to_lowercase(),
        case.valid.to_string(),
        case.baseline.to_string(),
        case.runs.len().to_string(),
        if results.engine == Engine::Model { "model" } else { "live" }.into(),
        results.speedup.to_string(),
        case.scenario.workers.client().to_string(),
        text(case.server_version.as_deref().unwrap_or_default()),
        case.limit.to_string(),
        text(&case.why),
    ]
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. That includes the part
/// after a semicolon, where a spreadsheet of another locale starts a new cell.
fn text(text: &str) -> String {
    let guard = |part: &str| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c == '"');
        let is_formula = start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        let quote = if is_formula && part.parse::<i64>().is_err() { "'" } else { "" };
        format!("{quote}{part}")
    };
    inert(text).split(';').map(guard).collect::<Vec<_>>().join(";")
}
