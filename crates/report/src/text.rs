//! Small pieces of wording, and the taming of names that come from a scenario.

use ackwise_experiment::metric::Metric;

/// The text on one line, with whatever could move a cursor or reorder it spelled out.
pub(crate) fn inert(text: &str) -> String {
    ackwise_text::printable(&text.replace(['\n', '\r', '\t'], " ")).into_owned()
}

/// As [`inert`], but keeping lines apart.
pub(crate) fn inert_lines(text: &str) -> String {
    text.lines().map(inert).collect::<Vec<_>>().join("\n")
}

/// A number with separators, and at most three digits if it has a fraction.
pub(crate) fn number(value: f64) -> String {
    Metric::Published.show(value)
}

/// A metric's value to two digits, as befits an uncertainty.
pub(crate) fn rough(metric: Metric, value: f64) -> String {
    trim_zeros(&metric.show(format!("{value:.1e}").parse().unwrap_or(value)))
}

/// Drops the zeros that end the fraction of a figure, and keeps its unit.
pub(crate) fn trim_zeros(text: &str) -> String {
    let (figure, unit) = text.split_at(text.find([' ', '%']).unwrap_or(text.len()));
    match figure.contains('.') {
        true => format!("{}{unit}", figure.trim_end_matches('0').trim_end_matches('.')),
        false => text.to_owned(),
    }
}

/// At most `most` characters of `text`, made inert.
pub(crate) fn shorten(text: &str, most: usize) -> String {
    let text = inert(text);
    match text.chars().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text,
    }
}

/// "a", "a and b", "a, b and c".
pub(crate) fn list(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// The different values of `items`, in the order of their first appearance.
pub(crate) fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

/// Ascending numbers as "1–3, 7".
pub(crate) fn ranges(numbers: &[usize]) -> String {
    const MOST: usize = 6;
    let runs: Vec<&[usize]> = numbers.chunk_by(|a, b| a + 1 == *b).collect();
    let show = |run: &&[usize]| match run {
        [first, second] => format!("{first}, {second}"),
        [first, .., last] => format!("{first}–{last}"),
        _ => run[0].to_string(),
    };
    let shown = runs.iter().take(MOST).map(show).collect::<Vec<_>>().join(", ");
    match runs.iter().skip(MOST).map(|run| run.len()).sum::<usize>() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
