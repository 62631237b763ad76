//! Stored results: the frozen sample, and the page that describes the format.

use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{Distribution, Measure, ReadError, Results, Verdict};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

/// Written by the first release of format 1. It must never change, and must always open.
const FORMAT_1: &str = include_str!("../frozen/result-1.json");

/// Keys may be added to a format, but none may lose or change its value.
fn assert_kept(path: &str, stored: &Value, read: &Value) {
    match stored {
        Value::Object(table) => {
            table
                .iter()
                .for_each(|(key, value)| assert_kept(&format!("{path}.{key}"), value, &read[key]));
        }
        Value::Array(items) => {
            assert_eq!(read.as_array().map(Vec::len), Some(items.len()), "{path}");
            items
                .iter()
                .enumerate()
                .for_each(|(i, item)| assert_kept(&format!("{path}.{i}"), item, &read[i]));
        }
        _ => assert_eq!(stored, read, "{path}"),
    }
}

#[test]
fn format_1_opens_whole() {
    let results = Results::parse(FORMAT_1).unwrap();
    assert_kept(
        "",
        &serde_json::from_str(FORMAT_1).unwrap(),
        &serde_json::to_value(&results).unwrap(),
    );
    assert_eq!(results.verdict(), Verdict::Failed);
    assert!(results.cases[1].lower_bounds.contains(&Metric::LatencyP99));
    for case in &results.cases {
        let micros = case.histogram(Measure::Latency).unwrap().value_at_quantile(0.99);
        assert_eq!(case.metric(Metric::LatencyP99), Some(micros as f64 / 1e3));
    }
}

#[test]
fn a_later_format_and_a_damaged_file_are_told_apart() {
    assert!(matches!(Results::parse(r#"{"format": 2, "new": []}"#), Err(ReadError::Newer(2))));
    for damaged in
        [&FORMAT_1[..FORMAT_1.len() / 2], &FORMAT_1.replacen("HIST", "HOST", 1), "[]", ""]
    {
        assert!(matches!(Results::parse(damaged), Err(ReadError::Malformed(_))));
    }
}

#[test]
fn a_histogram_that_no_run_could_give_is_damaged() {
    let read = |length: u32, digits: u32, [lowest, highest]: [u64; 2], counts: &[u8]| {
        let words = [0x1c84_9313, length, 0, digits].map(u32::to_be_bytes).concat();
        let range = [lowest, highest, 1_f64.to_bits()].map(u64::to_be_bytes).concat();
        Distribution::try_from(BASE64_STANDARD.encode([&words, &range, counts].concat()))
    };
    assert_eq!(read(2, 3, [1, 2048], &[0x13, 2]).unwrap().histogram().max(), 10);
    for damaged in [
        read(u32::MAX, 3, [1, 2048], &[0x13, 2]),
        read(2, 5, [1, 2048], &[0x13, 2]),
        read(2, 3, [1, u64::MAX], &[0x13, 2]),
        read(2, 3, [1024, 2048], &[0x13, 2]),
        read(9, 3, [1, 2048], &[0xff; 9]),
        read(6, 3, [1, 2048], &[0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f]),
    ] {
        assert_eq!(damaged, Err("a damaged histogram"));
    }

    let mut longest = hdrhistogram::Histogram::<u64>::new(3).unwrap();
    longest.record_n(u64::MAX / 1000, 1 << 39).unwrap();
    let stored = serde_json::to_value(Distribution::of(&longest)).unwrap();
    assert_eq!(serde_json::from_value::<Distribution>(stored).unwrap().histogram(), longest);
}

#[test]
fn the_docs_describe_every_metric_and_key() {
    let docs = include_str!("../../../../docs/results.md");
    let section = docs.split("## Metrics").nth(1).unwrap().split("\n## ").next().unwrap();
    let documented: Vec<&str> = section.lines().filter(|line| line.starts_with("| `")).collect();
    let row = |metric: &Metric| format!("| `{metric}` | {} |", metric.meaning());
    let expected: Vec<String> = Metric::ALL.iter().map(row).collect();
    assert_eq!(documented, expected, "docs/results.md should have:\n{}", expected.join("\n"));

    let stored = serde_json::to_value(Results::parse(FORMAT_1).unwrap()).unwrap();
    let run = &stored["cases"][0]["runs"][0];
    for table in [&stored, &stored["cases"][0], run, &run["timeline"][0], &run["histograms"]] {
        for key in table.as_object().unwrap().keys() {
            assert!(docs.contains(&format!("`{key}`")), "docs/results.md does not describe {key}");
        }
    }
}
