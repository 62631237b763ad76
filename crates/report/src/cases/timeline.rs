//! Goodput and the consumer's counters over time, with incidents marked.

use super::Lineup;
use crate::figure::Figure;
use crate::text::distinct;
use crate::{Axis, Chart, Mark, Series, Stroke};
use ackwise_experiment::metric::Unit;
use ackwise_experiment::result::{CaseResult, Point};

/// A line over time.
#[derive(Clone, Copy)]
struct Track {
    name: &'static str,
    meaning: &'static str,
    unit: Unit,
    read: fn(&Point) -> f64,
}

const GOODPUT: Track = Track {
    name: "goodput",
    meaning: "Distinct messages completed or acked, per second.",
    unit: Unit::PerSecond,
    read: |point| point.goodput,
};
const PUBLISHED: Track =
    Track { name: "publish_rate", read: |point| point.publish_rate, ..GOODPUT };
const COUNTERS: [Track; 3] = [
    Track {
        name: "num_pending",
        meaning: "Never delivered yet.",
        unit: Unit::Count,
        read: |point| point.num_pending as f64,
    },
    Track {
        name: "num_ack_pending",
        meaning: "Delivered and not settled.",
        unit: Unit::Count,
        read: |point| point.num_ack_pending as f64,
    },
    Track {
        name: "num_redelivered",
        meaning: "Not acked, and delivered more than once.",
        unit: Unit::Count,
        read: |point| point.num_redelivered as f64,
    },
];
/// A rate over a short stretch is mostly chance, so a rate has few points.
const MOST_RATE_POINTS: usize = 50;

/// A chart for goodput and for each counter, with a line for the first run of each case.
pub(crate) fn timelines(lineup: &Lineup<'_>) -> Vec<(&'static str, Figure)> {
    if lineup.cases.iter().all(|case| points(case).is_empty()) {
        return Vec::new();
    }
    let longest = lineup.cases.iter().map(|case| seconds(case)).fold(0.0, f64::max);
    let figure = |track: Track| {
        let series =
            lineup.cases.iter().map(|case| track.series(case, longest, lineup.points_each()));
        let mut chart =
            chart(track.name, track.meaning, track.unit, series.collect(), &lineup.cases);
        if track.name == "num_ack_pending" {
            chart.marks.extend(reached_windows(&lineup.cases));
        }
        (track.name, chart.figure_in(&lineup.classes, 170))
    };
    [GOODPUT].into_iter().chain(COUNTERS).map(figure).collect()
}

/// One case on axes of its own.
pub(crate) fn own_timelines(case: &CaseResult) -> [Figure; 2] {
    let figure = |title, tracks: &[Track]| {
        let series = tracks
            .iter()
            .map(|track| track.series(case, seconds(case), MOST_RATE_POINTS))
            .collect();
        Figure { height: 130, ..chart(title, "", tracks[0].unit, series, &[case]).figure() }
    };
    [figure("Messages a second", &[GOODPUT, PUBLISHED]), figure("Consumer counters", &COUNTERS)]
}

fn points(case: &CaseResult) -> &[Point] {
    case.runs.first().map_or(&[], |run| &run.timeline)
}

fn seconds(case: &CaseResult) -> f64 {
    points(case).last().zip(points(case).first()).map_or(0.0, |(last, first)| last.t - first.t)
}

impl Track {
    /// Cuts `seconds` into `most` stretches, the same for every case so that no line looks calmer
    /// than another. Each keeps a counter's peak, or a rate's mean.
    fn series(self, case: &CaseResult, seconds: f64, most: usize) -> Series {
        let is_rate = self.unit == Unit::PerSecond;
        let width = seconds / if is_rate { most.min(MOST_RATE_POINTS) } else { most } as f64;
        let all = points(case);
        // A point's time is the end of what it sums up.
        let step = all.get(1).map_or(0.0, |second| second.t - all[0].t);
        let join = |stretch: &[Point]| {
            let (values, count) = (stretch.iter().map(self.read), stretch.len() as f64);
            let time = stretch.iter().map(|point| point.t).sum::<f64>() / count;
            match is_rate {
                true => (time - step / 2.0, values.sum::<f64>() / count),
                false => (time, values.fold(0.0, f64::max)),
            }
        };
        let stretches = all.chunks(((width / step - 1e-6).ceil() as usize).max(1));
        Series {
            name: self.name.into(),
            points: stretches.map(join).collect(),
            stroke: Stroke::Line,
        }
    }
}

fn chart(
    title: &str,
    meaning: &str,
    unit: Unit,
    series: Vec<Series>,
    cases: &[&CaseResult],
) -> Chart {
    let mut marks = vec![Mark::Shade(f64::MIN, 0.0, "warm-up".into())];
    let length = |case: &&CaseResult| Some(case.scenario.load.window_length()?.seconds());
    if let [Some(end)] = distinct(cases.iter().map(length))[..] {
        marks.push(Mark::Shade(end, f64::MAX, "drain".into()));
    }
    let incidents = distinct(cases.iter().flat_map(|case| &case.scenario.incidents));
    let mut labelled = Vec::new();
    for incident in incidents.into_iter().take(12) {
        let (at, id) = (incident.at.seconds(), (incident.kind, incident.at));
        let label = if labelled.contains(&id) { String::new() } else { incident.kind.to_string() };
        labelled.push(id);
        marks.push(match incident.lasts {
            Some(lasts) => Mark::Span(at, at + lasts.seconds(), label),
            None => Mark::AtX(at, label),
        });
    }
    let x = Axis::linear("seconds (grey: warm-up and drain)", Unit::PerSecond);
    Chart { title: title.into(), x, y: Axis::linear(meaning, unit), series, marks }
}

/// MaxAckPending, where all cases share it and one came near it.
fn reached_windows(cases: &[&CaseResult]) -> Option<Mark> {
    let limits =
        distinct(cases.iter().map(|case| case.scenario.consumer.settings().max_ack_pending));
    let [Some(limit)] = limits[..] else { return None };
    let peak =
        cases.iter().flat_map(|case| points(case)).map(|point| point.num_ack_pending).max()?;
    (peak >= u64::from(limit) / 2).then(|| Mark::AtY(limit.into(), "max_ack_pending".into()))
}
