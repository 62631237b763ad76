//! Latency as one line of bars for each case.

use ackwise_experiment::result::{Measure, Results};

const MOST_CASES: usize = 12;
const WIDTH: u32 = 72;
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const DECADES: [&str; 12] =
    ["1µs", "10µs", "100µs", "1ms", "10ms", "100ms", "1s", "10s", "100s", "1000s", "10⁴s", "10⁵s"];

/// Bars on a shared logarithmic time axis. Any message at all shows, so a thin tail is not lost.
pub(super) fn histogram(results: &Results) -> Option<String> {
    if results.cases.len() > MOST_CASES {
        return None;
    }
    let numbered = (1..).zip(&results.cases);
    let all: Vec<_> =
        numbered.filter_map(|(n, case)| Some((n, case.histogram(Measure::Latency)?))).collect();
    let decade = |micros: u64| micros.max(1).ilog10().min(DECADES.len() as u32 - 2);
    let first = all.iter().map(|(_, times)| decade(times.min())).min()?;
    let decades = all.iter().map(|(_, times)| decade(times.max())).max()? + 1 - first;
    let per_decade = (WIDTH / decades).min(24) as usize;
    let width = per_decade * decades as usize;

    let labels = DECADES[first as usize..].iter().take(decades as usize + 1);
    let axis: String =
        labels.map(|label| format!("{:<per_decade$}", format!("|{label}"))).collect();
    let mut lines = vec![format!("Latency  {}", axis.trim_end())];
    for (number, times) in &all {
        let mut bins = vec![0; width];
        for step in times.iter_recorded() {
            let place = (step.value_iterated_to() as f64).log10() - f64::from(first);
            bins[((place * per_decade as f64) as usize).min(width - 1)] += step.count_at_value();
        }
        let tallest = bins.iter().copied().max().unwrap_or(1) as f64;
        let bar = |&count: &u64| match count {
            0 => ' ',
            _ => BARS[((count as f64 / tallest).sqrt() * 7.0) as usize],
        };
        let label = if results.cases.len() > 1 { format!("Case {number}") } else { String::new() };
        lines.push(format!("{label:<9}{}", bins.iter().map(bar).collect::<String>().trim_end()));
    }
    Some(lines.join("\n"))
}
