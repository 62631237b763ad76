//! Redeliveries by cause, as stacked bars.

use crate::figure::{Figure, percent};
use crate::text::shorten;
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::CaseResult;
use maud::html;

const MOST_BARS: usize = 16;
const ROW: u32 = 38;
/// From outside, a redelivery's cause cannot be seen.
const CAUSES: [(Option<Metric>, &str, &str); 4] = [
    (Some(RedeliveriesNak), "a worker asked (NAK)", "k0"),
    (Some(RedeliveriesDeadline), "a deadline passed", "k1"),
    (Some(RedeliveriesWorkerLost), "a worker was lost", "k4"),
    (None, "cause not visible", ""),
];

/// `None` when nothing was redelivered.
pub(crate) fn causes(cases: &[CaseResult]) -> Option<Figure> {
    let overhead = |case: &CaseResult| case.metric(RedeliveryOverhead).unwrap_or(0.0);
    let most = cases.iter().map(overhead).reduce(f64::max).filter(|&most| most > 0.0)?;
    let mut shown: Vec<&CaseResult> = cases.iter().collect();
    let mut caption = "Deliveries beyond the first, per message delivered.".to_owned();
    if cases.len() > MOST_BARS {
        shown.sort_by(|a, b| overhead(b).total_cmp(&overhead(a)));
        shown.truncate(MOST_BARS);
        caption += &format!(" The {MOST_BARS} cases with the most.");
    }
    let bars: Vec<[f64; 4]> = shown.iter().map(|case| split(case, overhead(case))).collect();
    let body = html! {
        @for (row, (case, parts)) in (0..).zip(shown.iter().zip(&bars)) {
            text.name y=(row * ROW + 11) { (shorten(&case.name, 90)) }
            @for (index, (_, cause, class)) in CAUSES.iter().enumerate().filter(|(i, _)| parts[*i] > 0.0) {
                rect class={ "fill " (class) } y=(row * ROW + 16) height="13"
                    x=(percent(parts[..index].iter().sum::<f64>() / most)) width=(percent(parts[index] / most)) {
                    title { (cause) ": " (RedeliveryOverhead.show(parts[index])) }
                }
            }
            text x=(percent(overhead(case) / most)) dx="5" y=(row * ROW + 27) {
                (crate::Cell::metric(case, RedeliveryOverhead).text)
            }
        }
    };
    let present =
        CAUSES.iter().enumerate().filter(|(i, _)| bars.iter().any(|parts| parts[*i] > 0.0));
    Some(Figure {
        title: "Redeliveries by cause".into(),
        caption,
        legend: present.map(|(_, (_, cause, class))| ((*cause).into(), (*class).into())).collect(),
        body,
        height: shown.len() as u32 * ROW,
        margins: [6, 60, 0, 0],
    })
}

fn split(case: &CaseResult, overhead: f64) -> [f64; 4] {
    let counts =
        CAUSES.map(|(metric, ..)| metric.and_then(|metric| case.metric(metric)).unwrap_or(0.0));
    match counts.iter().sum::<f64>() {
        0.0 => [0.0, 0.0, 0.0, overhead],
        all => counts.map(|count| overhead * count / all),
    }
}
