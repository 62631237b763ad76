//! CSV and Markdown.

use crate::support::{HOSTILE, results, says, set, sweep, variants};
use ackwise_experiment::metric::Metric::*;
use ackwise_report::{csv, summary};
use std::collections::HashMap;

fn rows(text: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[test]
fn the_csv_has_settings_and_unrounded_figures_and_leaves_the_absent_empty() {
    let mut results = results(&sweep(2, 2), |_, _, run| set(run, BacklogGrowth, -0.123_456_789));
    results.cases[3].lower_bounds.extend([LatencyP99, LatencyMax]);
    let rows = rows(&csv(&results));
    assert_eq!(rows.len(), 4);
    for (column, value) in [
        ("name", "max_ack_pending=200 count=2"),
        ("consumer.max_ack_pending", "200"),
        ("backlog_growth", "-0.123456789"),
        ("lost", "0"),
        ("recovery_ms", ""),
        ("lower_bounds", "latency_p99_ms latency_max_ms"),
        ("verdict", "passed"),
        ("engine", "live"),
    ] {
        assert_eq!(rows[3][column], value, "{column}");
    }
}

#[test]
fn no_name_becomes_a_formula() {
    let names = [HOSTILE[1], "+1+1", "-2+3", "\t@x", " =1", "a;\"=1", "-1"];
    let rows = rows(&csv(&results(&variants(&names), |_, _, _| {})));
    let names: Vec<&str> = rows[1..].iter().map(|row| row["name"].as_str()).collect();
    assert_eq!(
        names,
        ["'=HYPERLINK(\"x\");'@SUM(1)", "'+1+1", "'-2+3", "' @x", "' =1", "a;'\"=1", "-1"]
    );
}

#[test]
fn markdown_has_the_verdict_first_and_names_as_text() {
    let text = summary(&results(&variants(&HOSTILE), |_, _, _| {})).markdown();
    assert!(text.starts_with("### orders.toml\n\n**Measured 6 cases"), "{text}");
    says(
        &text,
        r"| a \| b \`c\` \*\*d\*\* \[e\](f) @&#8288;team \#&#8288;1 https:&#8288;//example.com |",
    );
    assert_eq!(text.matches("<img").count(), text.matches(r"\<img").count());
    let table = text.lines().filter(|line| line.starts_with('|'));
    let columns: Vec<usize> =
        table.map(|line| line.replace(r"\|", "").matches('|').count()).collect();
    assert_eq!(columns, [11; 8]);
}
