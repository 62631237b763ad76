//! Latency by percentile, on an axis that stretches the tail.

use super::Lineup;
use crate::figure::Figure;
use crate::{Axis, Chart, Series, Stroke};
use ackwise_experiment::metric::{Metric, Unit};
use ackwise_experiment::result::{CaseResult, Measure};

const MOST_NINES: f64 = 5.0;

pub(crate) fn percentiles(lineup: &Lineup<'_>) -> Option<Figure> {
    let steps = lineup.points_each().min(100);
    let series: Vec<Series> = lineup.cases.iter().map(|case| curve(case, steps)).collect();
    series.iter().find(|series| !series.points.is_empty())?;
    let mut caption = "From the planned send to the first success, over all runs.".to_owned();
    if lineup.cases.iter().any(|case| case.metric(Metric::Acked).is_some()) {
        caption = caption.replace("success", "success (for external workers, the ack)");
    }
    if series.iter().any(|series| series.stroke == Stroke::Dashed) {
        caption += " A broken line is a lower bound.";
    }
    let (x, y) = (Axis::tail(), Axis::log(caption, Unit::Millis));
    let chart = Chart { title: "Latency by percentile".into(), x, y, series, marks: Vec::new() };
    Some(chart.figure_in(&lineup.classes, 300))
}

/// The curve ends where the messages do: 1,000 of them say nothing past p99.9.
fn curve(case: &CaseResult, steps: usize) -> Series {
    let mut points = Vec::new();
    if let Some(times) = case.histogram(Measure::Latency) {
        let total = times.len() as f64;
        let last = total.log10().clamp(1.0, MOST_NINES);
        let mut wanted = (1..=steps).map(|step| last * step as f64 / steps as f64).peekable();
        let mut seen = 0.0;
        for bucket in times.iter_recorded() {
            seen += bucket.count_at_value() as f64;
            let millis = bucket.value_iterated_to() as f64 / 1e3;
            while let Some(nines) =
                wanted.next_if(|nines| (1.0 - 0.1f64.powf(*nines)) * total <= seen)
            {
                points.push((nines, millis));
            }
        }
    }
    let open = Metric::LATENCIES.iter().any(|(metric, _)| case.lower_bounds.contains(metric));
    Series {
        name: case.name.clone(),
        points,
        stroke: if open { Stroke::Dashed } else { Stroke::Line },
    }
}
