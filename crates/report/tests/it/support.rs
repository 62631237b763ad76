//! Results with chosen figures.

use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{
    CaseResult, Distribution, Engine, Measure, Point, Results, Run, ServerFacts,
};
use ackwise_experiment::scenario::{Plan, Source};
use hdrhistogram::Histogram;
use std::path::Path;

/// Names that are markup, a formula, a link or a command to a terminal.
pub(crate) const HOSTILE: [&str; 5] = [
    "<img src=x onerror=document.title='hit'></td></svg></script><script>document.title='hit'</script>",
    "=HYPERLINK(\"x\");@SUM(1)",
    "\u{1b}[2J\u{9b}31m\u{202e}up\r\nnext\u{0}",
    "a | b `c` **d** [e](f) @team #1 https://example.com",
    "\"'&amp;]]>",
];

/// A healthy run, but for what `change` does to it, given the index of its case and repeat.
pub(crate) fn results(scenario: &str, change: impl Fn(usize, u32, &mut Run)) -> Results {
    let source = Source { name: "orders.toml".into(), text: scenario.into(), overrides: vec![] };
    let plan = Plan::parse(source, Path::new("")).unwrap();
    let healthy = healthy();
    let cases = plan.cases.iter().enumerate().map(|(index, case)| {
        let run = |repeat| {
            let mut run = Run { seed: case.scenario.seed_of(repeat), ..healthy.clone() };
            change(index, repeat, &mut run);
            run
        };
        let server = ServerFacts { version: Some("2.15.3".into()), consumer: None };
        CaseResult::new(case, server, (0..case.scenario.repeats).map(run).collect())
    });
    Results::new(&plan, Engine::Live, cases.collect())
}

/// A baseline and these variants, with three repeats.
pub(crate) fn variants(names: &[&str]) -> String {
    let variant = |(index, name): (usize, &&str)| {
        let name = serde_json::to_string(name).unwrap();
        format!("[[variant]]\nname = {name}\n\"consumer.max_ack_pending\" = {}\n", 100 + index)
    };
    let variants: String = names.iter().enumerate().map(variant).collect();
    format!("repeats = 3\n[[variant]]\nname = \"today\"\nbaseline = true\n{variants}")
}

/// A sweep of `rows` windows by `columns` worker counts.
pub(crate) fn sweep(rows: u32, columns: u32) -> String {
    let (windows, counts): (Vec<_>, Vec<_>) =
        ((1..=rows).map(|n| n * 100).collect(), (1..=columns).collect());
    format!("[sweep]\n\"consumer.max_ack_pending\" = {windows:?}\n\"workers.count\" = {counts:?}\n")
}

pub(crate) fn set(run: &mut Run, metric: Metric, value: f64) {
    run.metrics.insert(metric, value);
}

/// Gives a run 100,000 latencies, spread evenly up to twice `median_ms`.
pub(crate) fn latency(run: &mut Run, median_ms: f64) {
    let mut times = Histogram::<u64>::new(3).unwrap();
    for step in 1..=1_000 {
        times.record_n((median_ms * 2.0 * f64::from(step)) as u64, 100).unwrap();
    }
    for (metric, quantile) in Metric::LATENCIES {
        set(run, metric, times.value_at_quantile(quantile) as f64 / 1e3);
    }
    run.histograms.insert(Measure::Latency, Distribution::of(&times));
}

fn healthy() -> Run {
    let zeros =
        [DeadLettered, GoodDeadLetters, Unfinished, Lost, DuplicateEffects, RedeliveriesDeadline];
    let figures = [
        (Published, 100_000.0),
        (Completed, 100_000.0),
        (HandlerRuns, 105_000.0),
        (Goodput, 1_000.0),
        (RedeliveryOverhead, 0.05),
        (RedeliveriesNak, 5_000.0),
        (WorkerUse, 0.4),
        (BacklogPeak, 60.0),
    ];
    let point = |step: u32| Point {
        t: f64::from(step) / 20.0 - 1.0,
        num_pending: u64::from(step * 7 % 13),
        num_ack_pending: u64::from(20 + step * 11 % 17),
        goodput: f64::from(900 + step * 37 % 200),
        ..Point::default()
    };
    let mut run = Run {
        window_seconds: 100.0,
        metrics: zeros.map(|metric| (metric, 0.0)).into_iter().chain(figures).collect(),
        timeline: (0..200).map(point).collect(),
        ..Run::default()
    };
    latency(&mut run, 2.0);
    run
}

/// Insists that `text` holds `part`, however its lines are wrapped.
#[track_caller]
pub(crate) fn says(text: &str, part: &str) {
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(part), "no {part:?} in:\n{text}");
}
