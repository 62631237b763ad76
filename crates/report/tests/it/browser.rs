//! The report in a real browser.

use crate::support::{HOSTILE, latency, results, sweep, variants};
use ackwise_experiment::metric::Metric;
use serde_json::{Value, json};
use std::process::Command;

/// Opens `html` in a narrow, dark window, and returns what `browser.js` saw.
fn seen(html: &str, pictures: &[String]) -> Value {
    let pictures = json!(pictures).to_string().replace('<', "\\u003c");
    let script = include_str!("browser.js");
    let probe = format!(
        "<script id=pictures type=text/plain>{pictures}</script><script>{script}</script><title>"
    );
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("report.html");
    std::fs::write(&page, html.replacen("<title>", &probe, 1)).unwrap();
    let flags = "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync \
                 --disable-background-networking --disable-component-update --window-size=500,900 \
                 --blink-settings=preferredColorScheme=0 --dump-dom";
    let run = |program| {
        let profile = format!("--user-data-dir={}", folder.path().join("profile").display());
        Command::new(program).args(flags.split_whitespace()).arg(profile).arg(&page).output().ok()
    };
    let output =
        ["chromium", "google-chrome"].into_iter().find_map(run).expect("chromium on the PATH");
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<body").and_then(|(_, body)| body.split("SEEN").nth(1));
    serde_json::from_str(seen.unwrap_or_else(|| panic!("the probe did not finish: {output:?}")))
        .unwrap()
}

#[test]
#[ignore = "needs chromium"]
fn the_report_sorts_loads_nothing_and_keeps_names_as_text() {
    // As text, "1.98 s" would sort before "198 ms".
    let medians = [100.0, 1_000.0, 5.0, 30.0, 7.0, 2.0, 400.0, 60.0, 9.0, 3.0];
    let mut results = results(&(variants(&HOSTILE) + &sweep(2, 2)), |case, _, run| {
        latency(run, medians[case]);
        run.metrics.insert(Metric::Goodput, 1_200.0 - 100.0 * case as f64);
        run.metrics.retain(|&metric, _| case != 3 || metric != Metric::Goodput);
    });
    results.scenario.description = HOSTILE[0].into();
    results.source.text += HOSTILE[0];
    let pictures: Vec<String> =
        ackwise_report::pictures(&results).into_iter().map(|p| p.1).collect();
    let seen = seen(&ackwise_report::report(&results), &pictures);

    let sorted = json!([
        [6, 10, 3, 5, 9, 4, 8, 1, 7, 2],
        [2, 7, 1, 8, 4, 9, 5, 3, 10, 6],
        [10, 9, 8, 7, 6, 5, 3, 2, 1, 4],
        [1, 2, 3, 5, 6, 7, 8, 9, 10, 4]
    ]);
    assert_eq!(seen["sorted"], sorted);
    assert_eq!(seen["coloured"], json!([4, 5]));
    assert_eq!(seen["maps"], json!(["latency_p99_ms", "goodput"]));
    assert_eq!((&seen["requests"], &seen["troubles"]), (&json!([]), &json!([])));
    assert_eq!(seen["title"], format!("{} · Ackwise", HOSTILE[0]));
    for index in [0, 1, 3, 4] {
        assert_eq!(seen["names"][index + 1], format!("{}. {}", index + 2, HOSTILE[index]));
    }
    assert_eq!((&seen["intruders"], &seen["brokenPictures"]), (&json!(0), &json!(0)));
    assert_eq!(seen["overflows"], false);
    assert_eq!(seen["background"], "rgb(14, 18, 25)");
}
