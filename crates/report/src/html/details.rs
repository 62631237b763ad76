//! Every figure of each case, folded away.

use super::blocks;
use crate::cases::own_timelines;
use crate::figure::COLOURS;
use crate::summary::{remarks, status};
use crate::text::inert;
use crate::{Cell, Column, Table};
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Measure};
use ackwise_experiment::scenario::Case;
use maud::{Markup, html};

/// Past this many cases, only `cases.csv` and `result.json` hold every figure.
pub(super) const MOST_IN_FULL: usize = 64;
const TIMES: [(Measure, &str); 7] = [
    (Measure::Latency, "planned send to first success"),
    (Measure::PublishToStored, "planned send to stored"),
    (Measure::FirstDelivery, "planned send to first delivery"),
    (Measure::ClientWait, "wait inside the client"),
    (Measure::HandlerTime, "handler time"),
    (Measure::TimeToDeadLetter, "planned send to dead letter"),
    (Measure::RetryLateness, "retry lateness"),
];

pub(super) fn details(cases: &[CaseResult]) -> Markup {
    let in_full = cases.len() <= MOST_IN_FULL;
    html! {
        @if !in_full { p.quiet { "With this many cases, the other metrics are in cases.csv." } }
        div.scroll.folds { @for (number, case) in (1..).zip(cases) {
            @let (tone, word) = status(case);
            details open[cases.len() == 1] {
                summary {
                    (number) ". " (inert(&case.name))
                    @if !word.is_empty() { " " small class=[blocks::class(tone)] { (word) } }
                }
                @if cases.len() > 1 { (blocks::notes(&remarks(case))) }
                @if in_full {
                    // Few cases are plain enough on the shared axes.
                    @if cases.len() > COLOURS { div.grid { @for figure in own_timelines(case) { (figure.inline()) } } }
                    (metrics(case))
                    (blocks::table(&times(case)))
                    (settings(case))
                }
            }
        } }
    }
}

fn metrics(case: &CaseResult) -> Markup {
    html! {
        ul.metrics { @for &metric in case.metrics.keys() {
            @let cell = Cell::metric(case, metric);
            li { (metric) " " b { (cell.text) @if let Some(reach) = cell.detail { " " small { (reach) } } } }
        } }
    }
}

fn times(case: &CaseResult) -> Table {
    let mut columns = vec![Column::text("time")];
    columns.extend(["p50", "p90", "p99", "p99.9", "max"].map(Column::figures));
    let row = |(measure, name): (Measure, &str)| {
        let times = case.histogram(measure)?;
        let cells = Metric::LATENCIES.map(|(metric, quantile)| {
            let open = measure == Measure::Latency && case.lower_bounds.contains(&metric);
            Cell::value(metric, Some(times.value_at_quantile(quantile) as f64 / 1e3), open)
        });
        Some([Cell::text(name)].into_iter().chain(cells).collect())
    };
    Table { columns, rows: TIMES.into_iter().filter_map(row).collect() }
}

fn settings(case: &CaseResult) -> Markup {
    let own = case.settings.iter().map(|(key, value)| format!("{key} = {}", Case::label(value)));
    let own = own.collect::<Vec<_>>().join(", ");
    html! {
        @if !own.is_empty() { p.quiet { "Its own settings: " code { (inert(&own)) } } }
        @if let Some(consumer) = &case.consumer {
            p.quiet { "The consumer, as read back from the server: " code { (inert(&consumer.to_string())) } }
        }
    }
}
