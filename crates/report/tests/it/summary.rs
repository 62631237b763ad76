//! The summary in a terminal.

use crate::support::{HOSTILE, latency, results, says, set, sweep, variants};
use ackwise_experiment::metric::Metric::*;
use ackwise_experiment::result::{Engine, Results};
use ackwise_report::{pictures, report, summary};

fn terminal(results: &Results) -> String {
    let text = summary(results).terminal();
    assert!(text.lines().all(|line| line.chars().count() <= 100), "too wide:\n{text}");
    text
}

#[test]
fn one_case_reads_like_this() {
    let text = terminal(&results("[expect]\nlatency_p99_ms = '< 5'", |_, _, _| {}));
    let expected = include_str!("one-case.txt");
    assert_eq!(text, expected.trim_end(), "\n{text}");
}

#[test]
fn a_sweep_of_eight_fits_one_screen() {
    let text =
        terminal(&results(&sweep(4, 2), |case, _, run| set(run, WorkerUse, 0.1 * case as f64)));
    assert!(text.lines().count() <= 32, "{text}");
    says(&text, "8 400 2 1,000 5.00% 0 0 0");
    says(&text, "Cases 1–8 Nothing was at its limit: handlers were busy 0–70% of the time.");
}

#[test]
fn what_was_not_measured_is_not_zero_and_an_ack_is_not_a_success() {
    let text = terminal(&results("[workers]\nclient = 'external'", |_, _, run| {
        run.metrics
            .retain(|metric, _| ![Completed, GoodDeadLetters, DuplicateEffects].contains(metric));
        run.metrics.extend([(Acked, 100_000.0), (DuplicateAcks, 7.0)]);
    }));
    says(&text, "with external workers");
    says(&text, "acked redeliv. dupl.");
    says(&text, "5.00% 7 0 – 2.00 ms");
}

#[test]
fn trouble_is_named_with_its_case() {
    let scenario = variants(&["slow", "leaky", "noisy"]) + "[expect]\nlatency_p99_ms = '< 5'";
    let text = terminal(&results(&scenario, |case, repeat, run| match (case, repeat) {
        (1, 2) => latency(run, 10.0),
        (2, 0) => set(run, Lost, 1.0),
        (3, 1) => run.problems.push("The generator ran late.".into()),
        _ => {}
    }));
    says(&text, "Case 2 Failed: latency_p99_ms was 19.8 ms in the worst run, expected < 5.00 ms.");
    says(&text, "Case 3 Lost: 1 message neither completed nor parked");
    says(&text, "Case 4 Invalid: The generator ran late.");
    says(
        &text,
        "Failed: messages were lost in case 3; expectations were not met in case 2; a run was invalid in case 4.",
    );
}

#[test]
fn lower_bounds_intervals_and_recovery_show() {
    let scenario = "repeats = 3\n[[incident]]\nkind = 'outage'\nat = '2s'\nlasts = '1s'";
    let mut results = results(scenario, |_, repeat, run| {
        set(run, Goodput, 990.0 + 10.0 * f64::from(repeat));
        set(run, Recovery, 7_000.0);
        run.lower_bounds.insert(Recovery);
    });
    results.cases[0].lower_bounds.insert(LatencyP999);
    let text = terminal(&results);
    says(&text, "3.96 ms ≥4.00 ms ±25");
    says(&text, "the backlog peaked at 60; recovery was not complete after 7.00 s.");
}

#[test]
fn a_baseline_with_repeats_brings_the_comparison() {
    let results =
        results(&variants(&["proposal"]), |case, _, run| latency(run, 20.0 - 4.0 * case as f64));
    says(
        &terminal(&results),
        "Against today, with a margin of 5% proposal better in latency_p50_ms (-20%)",
    );
    says(&report(&results), "proposal against today: better");
}

#[test]
fn a_prediction_and_a_compressed_run_are_marked_everywhere() {
    let measured = results(&sweep(2, 2), |_, _, _| {});
    let predicted = Results { engine: Engine::Model, ..measured.clone() };
    let compressed = Results { speedup: 20.0, ..measured.clone() };
    for (results, mark) in [(predicted, "Predicted by the model"), (compressed, "20 times faster")]
    {
        let page = summary(&results);
        let pictures = pictures(&results).into_iter().map(|picture| picture.1);
        for shown in
            [page.terminal(), page.markdown(), report(&results)].into_iter().chain(pictures)
        {
            says(&shown, mark);
        }
        assert!(!terminal(&measured).contains(mark));
    }
}

#[test]
fn an_interrupted_run_does_not_pass() {
    let mut results = Results { interrupted: true, ..results("", |_, _, _| {}) };
    says(&terminal(&results), "Could not tell: it was stopped");
    results.cases.clear();
    says(&terminal(&results), "Could not tell: it was stopped");
    says(&report(&results), "Could not tell: it was stopped");
}

#[test]
fn names_cannot_command_the_terminal() {
    let mut results = results(&variants(&HOSTILE), |_, _, _| {});
    results.scenario.description = HOSTILE.concat();
    results.cases[0].server_version = Some(HOSTILE[2].into());
    let text = terminal(&results);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'), "{text:?}");
    says(&text, r"\u{1b}[2J");
}
