//! Stored results, through to every report.

use super::{assert_printable, assert_round_trip};
use ackwise_experiment::compare::{Comparison, Options};
use ackwise_experiment::result::{Distribution, Results};
use ackwise_report::{compared, comparison, csv, pictures, report, summary};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::sync::LazyLock;

static INTACT: LazyLock<Results> = LazyLock::new(|| {
    let frozen = include_str!("../../crates/experiment/tests/frozen/result-1.json");
    Results::parse(frozen).unwrap()
});

/// A `result.json`. Its text stays text, on a terminal and in a page.
pub fn result(data: &[u8]) {
    if let Ok(results) = Results::parse(&String::from_utf8_lossy(data)) {
        assert_round_trip(&results);
        show(&results);
    }
}

/// One histogram of a result, without the base64 through which no mutation would get.
pub fn histogram(data: &[u8]) {
    let Ok(distribution) = Distribution::try_from(BASE64_STANDARD.encode(data)) else { return };
    let mut results = INTACT.clone();
    for case in &mut results.cases {
        case.runs[0].histograms.values_mut().for_each(|stored| *stored = distribution.clone());
    }
    show(&results);
}

fn show(results: &Results) {
    let options = Options { force: true, ..Options::default() };
    let within = Comparison::within(results, 0, &options);
    let between = Comparison::between(results, &INTACT, &options);
    let other = Some(&*INTACT);
    for page in
        [summary(results), comparison(&within, results, None), comparison(&between, results, other)]
    {
        assert_printable(&page.terminal());
        assert_printable(&page.markdown());
    }
    csv(results);
    let drawings = pictures(results).into_iter().map(|(name, svg)| {
        assert!(!name.contains('/'), "{name}");
        svg
    });
    for drawing in drawings.chain([report(results), compared(&between, results, other)]) {
        assert!(!drawing.contains("<canary") && !drawing.contains("\"canary="));
    }
}
