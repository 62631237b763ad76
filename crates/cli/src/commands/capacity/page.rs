//! The answer of `capacity`, on one screen.

use crate::commands::searching::{broken, number, percent};
use ackwise_experiment::metric::{Metric, Unit};
use ackwise_experiment::result::{Engine, Limit, Results};
use ackwise_experiment::scenario::Scenario;
use ackwise_loadgen::search::capacity::{Capacity, Point, Question, Recommendation, Trial};
use ackwise_report::{
    Axis, Block, Cell, Chart, Column, Mark, Note, Page, Section, Series, Stroke, Table, Tone,
};
use ackwise_text::counted;

/// With fewer messages in a trial, p99 rests on fewer than ten.
const FEW_MESSAGES: f64 = 1_000.0;
const SHOWN: [Metric; 5] = [
    Metric::Goodput,
    Metric::LatencyP50,
    Metric::LatencyP99,
    Metric::WorkerUse,
    Metric::RedeliveryOverhead,
];
const MOST_ROWS: usize = 12;

/// `predicted` is the model's answer, to stand beside a measured one.
pub(super) fn page(
    capacity: &Capacity,
    predicted: Option<&Capacity>,
    today: &Scenario,
    results: &Results,
) -> Page {
    let (tone, verdict) = verdict(capacity, today);
    let subject = ackwise_report::title(results);
    let label = if results.engine == Engine::Model { "Predicted capacity" } else { "Capacity" };
    let notes = notes(capacity, predicted, today);
    Page {
        title: format!("{label}: {subject}"),
        tone,
        verdict,
        facts: ackwise_report::facts(results),
        sections: vec![
            Section::new("", [Block::Notes(notes)]),
            Section::new("", [Block::Table(table(capacity, today))]),
            Section::new("", [Block::Chart(chart(capacity, predicted, today))]),
        ],
    }
}

fn verdict(capacity: &Capacity, today: &Scenario) -> (Tone, String) {
    let unsure = !capacity.is_conclusive();
    let workers = counted(today.workers.count, "worker");
    let (tone, mut text) = match (capacity.question, &capacity.limit) {
        (_, None) if unsure => {
            (Tone::Unsure, "Could not tell: no trial both ran well and passed.".into())
        }
        (Question::Rate, None) => {
            (Tone::Bad, format!("No rate passes with {workers} and these settings."))
        }
        (Question::Workers { rate, .. }, None) => {
            (Tone::Bad, format!("No number of workers passes at {} a second.", number(rate)))
        }
        (Question::Rate, Some(limit)) => {
            let (rate, bound) = (limit.point.rate, if unsure { "at least " } else { "" });
            let times = rate / today.load.mean_rate().unwrap_or(rate);
            let tone = if unsure || times < 1.0 { Tone::Unsure } else { Tone::Good };
            let rate = number(rate);
            let text = format!(
                "The limit is {bound}{rate} messages a second with {workers}, {times:.2} times the scenario's rate."
            );
            (tone, text)
        }
        (Question::Workers { rate, .. }, Some(limit)) => {
            let (tone, bound) =
                if unsure { (Tone::Unsure, "at most") } else { (Tone::Good, "at least") };
            let needed = counted(limit.point.workers, "worker");
            (tone, format!("{} messages a second need {bound} {needed}.", number(rate)))
        }
    };
    if let Some(plan) = &capacity.recommendation {
        text += &format!(" Plan for {}.", load_on(plan.trial.point));
    }
    if capacity.interrupted {
        text += " The search was stopped before it had finished.";
    }
    (tone, text)
}

/// "300 a second on 4 workers".
pub(super) fn load_on(point: Point) -> String {
    format!("{} a second on {}", number(point.rate), counted(point.workers, "worker"))
}

fn notes(capacity: &Capacity, predicted: Option<&Capacity>, today: &Scenario) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(beyond) = &capacity.beyond {
        let name = match capacity.limited_by {
            Limit::None => "Not the load".into(),
            Limit::Generator => "The load generator itself".into(),
            limit => format!("The {limit}"),
        };
        let (place, missed, why) = (load_on(beyond.point), broken(&beyond.shortfalls), &beyond.why);
        let text = match beyond.conclusive {
            true => format!("{name}. At {place}, {missed}. {why}"),
            false => format!("{name}. At {place}: {why}"),
        };
        notes.push(Note::new("Limit", text));
    }
    match (&capacity.recommendation, &capacity.limit) {
        (Some(plan), _) => notes.push(headroom(capacity, plan)),
        (None, Some(_)) if !capacity.interrupted => {
            let text = "No trial passed with the headroom asked for, so nothing is recommended.";
            notes.push(Note::new("Headroom", text).toned(Tone::Bad));
        }
        (None, _) => {}
    }
    if today.consumer.keeps_order() {
        let text = "MaxAckPending stays at 1, because that keeps messages in order. They are handled \
                    one at a time, so more workers add no throughput. If order does not matter, add \
                    --set consumer.max_ack_pending=1000.";
        notes.push(Note::new("Window", text));
    } else {
        notes.extend(capacity.recommendation.as_ref().map(|plan| window(plan, today)));
    }
    if let Some(limit) = predicted.and_then(|predicted| predicted.limit.as_ref()) {
        notes.push(Note::new("Model", format!("It predicted {}.", load_on(limit.point))));
    }
    let messages = capacity.limit.as_ref().and_then(|limit| limit.metrics.get(&Metric::Published));
    if let Some(&few) = messages.filter(|&&messages| messages < FEW_MESSAGES) {
        let text =
            format!("The limit rests on {} messages; lengthen the load.", number(few.round()));
        notes.push(Note::new("Short runs", text).toned(Tone::Unsure));
    }
    if today.expect.is_empty() {
        notes.push(Note::new("No [expect]", "Any latency passed, as long as no backlog grew."));
    }
    if !today.load.stages.is_empty() {
        notes.push(Note::new("Stages", "Rates are the mean of all stages, which scale together."));
    }
    notes
}

fn headroom(capacity: &Capacity, plan: &Recommendation) -> Note {
    let (more, spares) = (percent(capacity.headroom.load), counted(plan.spare_workers, "worker"));
    let text = format!("The plan still passes with {more} more load and {spares} lost.");
    if plan.spare_workers < capacity.headroom.spare_workers {
        Note::new("Headroom", format!("{text} More spare workers made it fail."))
            .toned(Tone::Unsure)
    } else {
        Note::new("Headroom", text)
    }
}

fn window(plan: &Recommendation, today: &Scenario) -> Note {
    let needs = number(plan.max_ack_pending);
    match today.consumer.settings().max_ack_pending {
        Some(has) if has < plan.max_ack_pending => {
            let text = format!("Raise MaxAckPending from {} to {needs}.", number(has));
            Note::new("Window", text).toned(Tone::Unsure)
        }
        has => {
            let has = has.map_or("no limit".into(), number);
            Note::new(
                "Window",
                format!("The plan needs a MaxAckPending of {needs}, and has {has}."),
            )
        }
    }
}

/// The trials nearest to the answer. The report has them all.
fn table(capacity: &Capacity, today: &Scenario) -> Table {
    let plan = capacity.recommendation.as_ref().map(|plan| &plan.trial);
    let role = |trial: &Trial| match Some(trial) {
        this if this == capacity.limit.as_ref() => "limit",
        this if this == plan => "plan",
        _ => "",
    };
    let mut trials: Vec<&Trial> = capacity.trials.iter().rev().collect();
    trials.sort_by_key(|trial| role(trial).is_empty() && Some(*trial) != capacity.beyond.as_ref());
    trials.truncate(MOST_ROWS);
    trials.sort_by(|a, b| {
        let (by_rate, by_count) =
            (a.point.rate.total_cmp(&b.point.rate), a.point.workers.cmp(&b.point.workers));
        if capacity.question == Question::Rate {
            by_count.reverse().then(by_rate)
        } else {
            by_rate.then(by_count)
        }
    });
    let window = today.consumer.settings().max_ack_pending;
    let varies = trials.iter().any(|trial| trial.point.max_ack_pending != window);
    let figure = |value: f64| Cell::figure(value, number(value));
    let row = |trial: &&Trial| {
        let window = trial.point.max_ack_pending.filter(|_| varies).map(|n| figure(n.into()));
        let metric =
            |m| Cell::value(m, trial.metrics.get(&m).copied(), trial.lower_bounds.contains(&m));
        let outcome = match (trial.passed, trial.conclusive, role(trial)) {
            (true, _, "") => Cell::text("passed").toned(Tone::Good),
            (true, _, role) => Cell::text(format!("passed: {role}")).toned(Tone::Good),
            (false, true, _) => Cell::text("failed").toned(Tone::Bad),
            (false, false, _) => Cell::text("not valid").toned(Tone::Unsure),
        };
        let point = [figure(trial.point.rate), figure(trial.point.workers.into())];
        point.into_iter().chain(window).chain(SHOWN.map(metric)).chain([outcome]).collect()
    };
    let columns = [Column::figures("rate /s"), Column::figures("workers")]
        .into_iter()
        .chain(varies.then(|| Column::figures("window")))
        .chain(SHOWN.map(Column::metric))
        .chain([Column::text("trial")]);
    Table { columns: columns.collect(), rows: trials.iter().map(row).collect() }
}

fn chart(capacity: &Capacity, predicted: Option<&Capacity>, today: &Scenario) -> Chart {
    let place = |trial: &Trial| match capacity.question {
        Question::Rate => (trial.point.workers == today.workers.count).then_some(trial.point.rate),
        Question::Workers { rate, .. } => {
            (trial.point.rate == rate).then_some(trial.point.workers.into())
        }
    };
    let line = |of: &Capacity, name: &str, metric, stroke| {
        let point = |trial: &Trial| Some((place(trial)?, *trial.metrics.get(&metric)?));
        let mut points: Vec<_> =
            of.trials.iter().filter(|t| t.conclusive).filter_map(point).collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        Series { name: name.into(), points, stroke }
    };
    let bounds = today.expect.bounds();
    let mut drawn = Metric::LATENCIES.map(|(metric, _)| metric).to_vec();
    drawn.retain(|metric| SHOWN.contains(metric) || bounds.iter().any(|b| b.metric == *metric));
    let named = |&metric| line(capacity, &Column::metric(metric).title, metric, Stroke::Line);
    let mut series: Vec<_> = drawn.iter().rev().map(named).collect();
    series.extend(predicted.map(|p| line(p, "p99, predicted", Metric::LatencyP99, Stroke::Dashed)));

    let plan = capacity.recommendation.as_ref().map(|plan| &plan.trial);
    let places = [(capacity.limit.as_ref(), "limit"), (plan, "plan")].into_iter();
    let mut marks: Vec<_> =
        places.filter_map(|(trial, name)| Some(Mark::AtX(place(trial?)?, name.into()))).collect();
    let bounds = bounds.iter().filter(|bound| drawn.contains(&bound.metric));
    marks.extend(bounds.map(|bound| Mark::AtY(bound.limit, bound.to_string())));
    let (title, x) = match capacity.question {
        Question::Rate => {
            ("Latency against rate", Axis::linear("messages a second", Unit::PerSecond))
        }
        Question::Workers { .. } => {
            ("Latency against workers", Axis::linear("workers", Unit::Count))
        }
    };
    Chart { title: title.into(), x, y: Axis::log("latency", Unit::Millis), series, marks }
}
