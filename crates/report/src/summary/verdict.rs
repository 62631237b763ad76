//! What a result means, in a sentence.

use crate::Tone;
use crate::text::{list, ranges};
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Engine, Results, Verdict};
use ackwise_text::counted;

/// The worst thing about a case, in a word.
pub(crate) fn status(case: &CaseResult) -> (Tone, &'static str) {
    match case.verdict() {
        Verdict::Failed if has_lost(case) => (Tone::Bad, "lost"),
        Verdict::Failed => (Tone::Bad, "failed"),
        Verdict::Unknown if !case.valid => (Tone::Unsure, "invalid"),
        Verdict::Unknown => (Tone::Unsure, "unknown"),
        Verdict::Passed if case.baseline => (Tone::Plain, "baseline"),
        Verdict::Passed if case.unsustainable.is_some() => (Tone::Unsure, "unsustainable"),
        Verdict::Passed if case.expectations.is_empty() => (Tone::Plain, ""),
        Verdict::Passed => (Tone::Good, "passed"),
    }
}

fn has_lost(case: &CaseResult) -> bool {
    case.metric(Metric::Lost).is_some_and(|lost| lost > 0.0)
}

pub(super) fn verdict(results: &Results) -> (Tone, String) {
    let mut findings: Vec<String> = [
        ("lost", "messages were lost"),
        ("failed", "expectations were not met"),
        ("invalid", "a run was invalid"),
        ("unknown", "an expected metric could not be measured"),
        ("unsustainable", "the load is unsustainable"),
    ]
    .into_iter()
    .filter_map(|(word, finding)| {
        Some(format!("{finding}{}", place(results, |case| status(case).1 == word)?))
    })
    .collect();
    if results.interrupted || results.cases.is_empty() {
        findings.push("it was stopped before every run had finished".into());
    }
    let binding = |case: &CaseResult| !case.baseline && !case.expectations.is_empty();
    let expected = results.cases.iter().any(binding);
    let predicted = results.engine == Engine::Model;
    let (tone, word) = match (results.verdict(), predicted) {
        (Verdict::Failed, false) => (Tone::Bad, "Failed"),
        (Verdict::Failed, true) => (Tone::Bad, "Predicted to fail"),
        (Verdict::Unknown, false) => (Tone::Unsure, "Could not tell"),
        (Verdict::Unknown, true) => (Tone::Unsure, "Could not predict"),
        (Verdict::Passed, false) if expected => (Tone::Good, "Passed"),
        (Verdict::Passed, true) if expected => (Tone::Good, "Predicted to pass"),
        (Verdict::Passed, false) => (Tone::Plain, "Measured"),
        (Verdict::Passed, true) => (Tone::Plain, "Predicted"),
    };
    if results.verdict() != Verdict::Passed {
        return (tone, format!("{word}: {}.", findings.join("; ")));
    }
    let parks = |case: &CaseResult| {
        let accepted = case.expectations.iter().any(|c| c.bound.metric == Metric::GoodDeadLetters);
        !accepted && case.metric(Metric::GoodDeadLetters).is_some_and(|parked| parked > 0.0)
    };
    findings.extend(place(results, parks).map(|place| format!("good messages were parked{place}")));
    let but =
        if findings.is_empty() { String::new() } else { format!(", but {}", list(&findings)) };
    let tone = if findings.is_empty() { tone } else { Tone::Unsure };
    if expected {
        (tone, format!("{word}: every expectation held and no message was lost{but}."))
    } else {
        let cases = counted(results.cases.len(), "case");
        (tone, format!("{word} {cases}, with no [expect] to meet. No message was lost{but}."))
    }
}

/// Names the cases that `is_meant` picks, if any.
fn place(results: &Results, is_meant: impl Fn(&CaseResult) -> bool) -> Option<String> {
    let numbered = (1..).zip(&results.cases);
    let numbers: Vec<usize> = numbered.filter(|n| is_meant(n.1)).map(|n| n.0).collect();
    Some(match (numbers.len(), results.cases.len()) {
        (0, _) => return None,
        (_, 1) => String::new(),
        (some, all) if some == all => " in every case".into(),
        (1, _) => format!(" in case {}", numbers[0]),
        (some, all) => format!(" in {some} of {all} cases ({})", ranges(&numbers)),
    })
}
