//! Tables of a page.

use crate::Tone;
use crate::text::rough;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::CaseResult;

/// Rows of cells under column titles.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The columns.
    pub columns: Vec<Column>,
    /// A cell for each column, in each row.
    pub rows: Vec<Vec<Cell>>,
}

/// The head of a column.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its title. A terminal may break it at a space.
    pub title: String,
    /// Whether it holds figures, which align right and never wrap.
    pub figures: bool,
    /// What it means, for a tooltip.
    pub hint: Option<String>,
}

impl Column {
    /// A column of words.
    pub fn text(title: impl Into<String>) -> Self {
        Self { title: title.into(), figures: false, hint: None }
    }

    /// A column of figures.
    pub fn figures(title: impl Into<String>) -> Self {
        Self { figures: true, ..Self::text(title) }
    }

    /// The column of a metric, under a short title.
    pub fn metric(metric: Metric) -> Self {
        let hint = Some(format!("{metric}: {}", metric.meaning()));
        Self { hint, ..Self::figures(title(metric)) }
    }
}

/// A metric's name for the head of a column.
fn title(metric: Metric) -> String {
    match metric {
        Metric::Goodput => "goodput /s",
        Metric::RedeliveryOverhead => "redeliv. overhead",
        Metric::DuplicateEffects => "dupl. effects",
        Metric::DuplicateAcks => "dupl. acks",
        Metric::DeadLettered => "dead letters",
        Metric::GoodDeadLetters => "good dead",
        Metric::LatencyP50 => "p50",
        Metric::LatencyP90 => "p90",
        Metric::LatencyP99 => "p99",
        Metric::LatencyP999 => "p99.9",
        Metric::BacklogPeak => "peak backlog",
        other => return other.name().trim_end_matches("_ms").replace('_', " "),
    }
    .into()
}

/// One value of a table.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    /// What it says.
    pub text: String,
    /// A second, quieter line, such as an interval.
    pub detail: Option<String>,
    /// The number to sort by; otherwise the text is used.
    pub order: Option<f64>,
    /// What kind of news it is.
    pub tone: Tone,
    /// A change to draw before the text, in HTML.
    pub(crate) whisker: Option<Whisker>,
}

/// A change with its interval, against a margin around zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Whisker {
    pub(crate) low: f64,
    pub(crate) value: f64,
    pub(crate) high: f64,
    pub(crate) margin: f64,
}

/// Stands for what was not measured, which is not zero.
pub(crate) const ABSENT: &str = "–";

impl Cell {
    /// Words.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// A figure, shown as `text`.
    pub fn figure(value: f64, text: impl Into<String>) -> Self {
        Self { order: Some(value), ..Self::text(text) }
    }

    /// A value in a metric's unit: a dash when absent, and marked when only a lower bound.
    pub fn value(metric: Metric, value: Option<f64>, lower_bound: bool) -> Self {
        let Some(value) = value else { return Self::text(ABSENT) };
        Self::figure(value, format!("{}{}", if lower_bound { "≥" } else { "" }, metric.show(value)))
    }

    /// A metric of a case, with how far its 95% interval reaches when there are repeats.
    pub fn metric(case: &CaseResult, metric: Metric) -> Self {
        let value = case.metric(metric);
        let lower_bound = case.lower_bounds.contains(&metric);
        let interval = case.intervals.get(&metric).filter(|_| !lower_bound);
        let reach = interval.zip(value).map(|(i, value)| (i.high - value).max(value - i.low));
        let detail = reach.filter(|&reach| reach > 0.0).map(|r| format!("±{}", rough(metric, r)));
        Self { detail, ..Self::value(metric, value, lower_bound) }
    }

    /// The same cell in another tone.
    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}
