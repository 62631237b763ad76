//! The report and its pictures, as text.

use crate::support::{results, says, set, sweep};
use ackwise_experiment::compare::{Comparison, Options};
use ackwise_experiment::metric::{Metric::*, Unit};
use ackwise_experiment::result::Results;
use ackwise_report::{
    Axis, Block, Chart, Mark, Page, Section, Series, Stroke, compared, csv, pictures, report,
    summary,
};
use proptest::prelude::*;

#[test]
fn the_report_has_every_part_in_order() {
    let incident = "[[incident]]\nkind = 'outage'\nat = '2s'\nlasts = '1s'\n";
    let mut results = results(&(sweep(3, 2) + incident), |_, _, _| {});
    results.source.overrides = vec!["description=it's new".into()];
    let html = report(&results);
    let mut rest = html.split_once("<body>").unwrap().1;
    for part in [
        "id=\"verdict\"",
        "<table>",
        "Latency by percentile",
        ">p99.9<",
        ">goodput<",
        ">outage<",
        ">num_pending<",
        ">num_ack_pending<",
        ">num_redelivered<",
        "class=\"heat\"",
        "a worker asked (NAK)",
        "ackwise run orders.toml --set &quot;description=it's new&quot;",
        "[[incident]]",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part} in its place")).1;
    }
    assert!(html.len() < 100_000, "{}", html.len());
    let names: Vec<String> = pictures(&results).into_iter().map(|picture| picture.0).collect();
    let lines = "latency.svg goodput.svg num_pending.svg num_ack_pending.svg num_redelivered.svg";
    says(&names.join(" "), &format!("{lines} redeliveries.svg heat-latency_p99_ms.svg"));
}

#[test]
fn five_hundred_cases_stay_small() {
    let results = results(&sweep(50, 10), |case, _, run| set(run, WorkerUse, case as f64 / 500.0));
    let html = report(&results);
    assert!(html.len() < 1_500_000, "{}", html.len());
    let text = summary(&results).terminal();
    assert!(text.lines().count() < 520, "{text}");
    says(&text, "Cases 426–500 The handlers were busy 85–100% of the time.");
}

#[test]
fn a_chart_puts_values_where_its_axes_say() {
    let points = vec![(0.0, 1.0), (500.0, 10.0), (1_000.0, 50.0), (f64::NAN, 3.0)];
    let chart = Chart {
        title: "Latency against rate".into(),
        x: Axis::linear("messages a second", Unit::PerSecond),
        y: Axis::log("p99", Unit::Millis),
        series: vec![Series { name: "p99".into(), points, stroke: Stroke::Line }],
        marks: vec![Mark::AtX(800.0, "limit".into())],
    };
    let page = Page { sections: vec![Section::new("", [Block::Chart(chart)])], ..Page::default() };
    let svg = page.html(&Results { cases: Vec::new(), ..results("", |_, _, _| {}) }, &[]);
    says(&svg, r#"y="50%" dy="4">10 ms<"#);
    says(&svg, r#"d="m0 300 0 0 300-150 300-105""#);
    says(&svg, r#"<line class="mark" x1="80%""#);
}

fn odd_figure() -> impl Strategy<Value = Option<f64>> {
    prop::option::of(prop::sample::select(vec![0.0, -1.0, 1e-300, 0.5, 7.0, 1e12, 1e300]))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// A stored result may have been edited, so no figure in it can be relied on.
    #[test]
    fn odd_figures_break_nothing(figures in prop::collection::vec(odd_figure(), 1..40), runs in 0..3usize) {
        let mut results: Results = results(&format!("repeats = 2\n{}", sweep(2, 2)), |_, _, _| {});
        let mut figures = figures.into_iter().cycle();
        results.cases[1].runs.truncate(runs);
        for case in &mut results.cases {
            for run in &mut case.runs {
                run.timeline.truncate(3);
                for point in &mut run.timeline {
                    point.t = figures.next().flatten().unwrap_or(0.0);
                    point.goodput = figures.next().flatten().unwrap_or(0.0);
                }
            }
            let of_runs = case.runs.iter_mut().map(|run| &mut run.metrics);
            for metrics in of_runs.chain([&mut case.metrics]) {
                metrics.retain(|_, value| figures.next().flatten().map(|odd| *value = odd).is_some());
            }
        }
        let comparison = Comparison::within(&results, 0, &Options::default());
        let shown = [summary(&results).terminal(), csv(&results), compared(&comparison, &results, None)];
        let shown = shown.concat();
        let body = shown.split("<script>").next().unwrap();
        prop_assert!(!body.contains("NaN"), "{}", &body[body.find("NaN").unwrap().saturating_sub(200)..][..300]);
    }
}
