//! The answer of `tune`.

use super::advice::Advice;
use super::{Status, trade_offs};
use crate::commands::searching::{broken, number, percent};
use ackwise_experiment::expect::Bound;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{Engine, Results};
use ackwise_experiment::scenario::{Case, Knob, Scenario, Time};
use ackwise_loadgen::search::tune::{Check, Condition, Difference, Effort, Setting, Tuning};
use ackwise_report::{Block, Cell, Column, Note, Page, Section, Table, Tone};
use ackwise_text::counted;

/// Shown beside whatever `[expect]` names.
const ALWAYS_SHOWN: [Metric; 5] = [
    Metric::Goodput,
    Metric::LatencyP50,
    Metric::LatencyP99,
    Metric::DuplicateEffects,
    Metric::GoodDeadLetters,
];

pub(super) fn page(
    tuning: &Tuning,
    status: &Status,
    advice: Option<&Advice>,
    results: &Results,
) -> Page {
    let (tone, verdict) = verdict(tuning, status);
    let subject = ackwise_report::title(results);
    let mut sections = vec![
        Section::new("", changes(&tuning.best).map(Block::Table)),
        Section::new(
            "",
            [Block::Table(figures(tuning, results)), Block::Notes(notes(tuning, results))],
        ),
    ];
    sections.extend(trade_offs::sections(tuning));
    sections.extend(advice.into_iter().flat_map(Advice::sections));
    let facts = ackwise_report::facts(results).into_iter().chain([effort(tuning.effort)]).collect();
    Page { title: format!("Tuning: {subject}"), tone, verdict, facts, sections }
}

fn verdict(tuning: &Tuning, status: &Status) -> (Tone, String) {
    let claim = match tuning.best.changes.len() as u32 {
        0 => "Keep today's settings: they meet the expectations with headroom, and the search found nothing cheaper".into(),
        changes if tuning.current.passed => format!(
            "Today's settings pass. With {} it costs less, and still meets the expectations with headroom",
            counted(changes, "change")
        ),
        changes => format!("With {} it meets the expectations with headroom", counted(changes, "change")),
    };
    let (tone, text) = match status {
        Status::Confirmed => (Tone::Good, format!("{claim}. A live run confirms it.")),
        Status::Predicted => {
            (Tone::Plain, format!("{claim}. This is a prediction, with no live run."))
        }
        Status::Unconfirmed(why) => {
            let why = why.trim_end_matches('.');
            (Tone::Unsure, format!("{claim}, by the model. No valid live run confirms it: {why}."))
        }
        Status::Refuted(shortfalls) => {
            let missed = broken(shortfalls);
            (
                Tone::Bad,
                format!(
                    "The model's choice failed on a real server, so do not apply it: {missed}."
                ),
            )
        }
        Status::NothingPasses => {
            let binds = first_failure(&tuning.best).map(|check| {
                let (missed, place) = (broken(&check.shortfalls), circumstance(tuning, check));
                format!(" {place}, the closest fails in the model: {missed}.")
            });
            let text = "No setting that was tried meets the expectations with headroom.";
            (Tone::Bad, format!("{text}{}", binds.unwrap_or_default()))
        }
    };
    let stands = tone != Tone::Bad;
    (tone, text + &fewer_workers(tuning).filter(|_| stands).unwrap_or_default())
}

/// The table of worker counts reaches past those that the search may choose from.
fn fewer_workers(tuning: &Tuning) -> Option<String> {
    let passing = tuning.by_workers.iter().filter(|setting| setting.passed);
    let fewest = passing.map(|setting| setting.scenario.workers.count).min()?;
    let Scenario { workers, tune, .. } = &tuning.best.scenario;
    let why = if tune.keep.contains(&Knob::Workers) {
        "tune.keep holds the count"
    } else if tune.workers.is_some() {
        "tune.workers leaves that count out"
    } else {
        "the search did not try that count"
    };
    (fewest < workers.count)
        .then(|| format!(" In the model {} would pass too, but {why}.", counted(fewest, "worker")))
}

fn effort(Effort { possible, considered, ruled_out, dropped_early, exhaustive }: Effort) -> String {
    let [possible, considered, dropped] =
        [possible as f64, considered as f64, (ruled_out + dropped_early) as f64].map(number);
    let rest = if exhaustive { "; none of the rest could win" } else { "" };
    format!(
        "The model considered {considered} of {possible} combinations, and dropped {dropped} early{rest}."
    )
}

fn changes(best: &Setting) -> Option<Table> {
    let row = |change: &Difference| {
        let [from, to] = [&change.from, &change.to].map(|value| match value.is_null() {
            true => "not set".into(),
            false => Case::label(value),
        });
        vec![Cell::text(change.key), Cell::text(from), Cell::text(to)]
    };
    let columns = ["setting", "current", name_of(best)].map(Column::text).into();
    (!best.changes.is_empty())
        .then(|| Table { columns, rows: best.changes.iter().map(row).collect() })
}

pub(super) fn name_of(best: &Setting) -> &'static str {
    if best.passed { "proposed" } else { "closest" }
}

/// Predicted beside measured, for today's settings and the best.
fn figures(tuning: &Tuning, results: &Results) -> Table {
    let bounds = tuning.current.scenario.expect.bounds();
    let mut metrics: Vec<_> = bounds.iter().map(|bound| bound.metric).chain(ALWAYS_SHOWN).collect();
    metrics.sort();
    metrics.dedup();
    let mut columns = vec![Column::text("metric"), Column::text("expected")];
    let expected = |metric| {
        let own = bounds.iter().filter(|bound| bound.metric == metric);
        let each = own.map(Bound::condition);
        vec![Cell::text(metric.name()), Cell::text(each.collect::<Vec<_>>().join(", "))]
    };
    let mut rows: Vec<_> = metrics.iter().copied().map(expected).collect();
    let mut add = |title: String, value: &dyn Fn(Metric) -> (Option<f64>, bool)| {
        columns.push(Column::figures(title));
        for (&metric, row) in metrics.iter().zip(&mut rows) {
            let (value, open) = value(metric);
            let mut own = bounds.iter().filter(|bound| bound.metric == metric);
            let misses = value.is_some_and(|value| own.any(|bound| !bound.admits(value, open)));
            let tone = if misses { Tone::Bad } else { Tone::Plain };
            row.push(Cell::value(metric, value, open).toned(tone));
        }
    };
    let changed = (!tuning.best.changes.is_empty()).then(|| (name_of(&tuning.best), &tuning.best));
    for (name, setting) in [("current", &tuning.current)].into_iter().chain(changed) {
        if let Some(check) = setting.check(Condition::AsWritten) {
            let value = |m| (check.metrics.get(&m).copied(), check.lower_bounds.contains(&m));
            add(format!("{name} predicted"), &value);
        }
        let case = results.cases.iter().find(|case| case.name == name);
        if let Some(case) = case.filter(|_| results.engine == Engine::Live) {
            add(format!("{name} measured"), &|m| (case.metric(m), case.lower_bounds.contains(&m)));
        }
    }
    Table { columns, rows }
}

fn notes(tuning: &Tuning, results: &Results) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(check) = first_failure(&tuning.current).filter(|_| !tuning.best.changes.is_empty())
    {
        let (place, missed) = (circumstance(tuning, check), broken(&check.shortfalls));
        let text = format!("{place}, today's settings fail in the model: {missed}. {}", check.why);
        notes.push(Note::new("Today", text).toned(Tone::Bad));
    }
    for check in tuning.best.checks.iter().filter(|check| check.condition != Condition::AsWritten) {
        let (place, name) = (circumstance(tuning, check), name_of(&tuning.best));
        let label = if check.condition == Condition::Stressed { "Headroom" } else { "Crash" };
        let show = |metric: Metric| metric.show(check.metrics.get(&metric).copied().unwrap_or(0.0));
        let wait = Time(tuning.best.scenario.consumer.settings().deadline(1));
        notes.push(match (check.shortfalls.as_slice(), check.condition) {
            ([], Condition::WorkerLost) => Note::new(label, format!(
                "{place}, the rest are predicted to keep up, and a dead worker's messages return after {wait}."
            )),
            ([], _) => Note::new(label, format!(
                "{place}, it is predicted to pass, with a p99 of {} and handlers {} busy.",
                show(Metric::LatencyP99),
                show(Metric::WorkerUse)
            )),
            (missed, _) => {
                let text = format!("{place}, the {name} fails in the model: {}. {}", broken(missed), check.why);
                Note::new(label, text).toned(Tone::Bad)
            }
        });
    }
    let doubts =
        results.cases.iter().filter(|case| case.baseline).flat_map(|case| case.problems.first());
    notes.extend(doubts.map(|problem| Note::new("Current run", problem).toned(Tone::Unsure)));
    notes
}

/// What fails as written is more use to hear of than what fails under stress.
fn first_failure(setting: &Setting) -> Option<&Check> {
    let failed = setting.checks.iter().filter(|check| !check.shortfalls.is_empty());
    failed.min_by_key(|check| check.condition != Condition::AsWritten)
}

fn circumstance(tuning: &Tuning, check: &Check) -> String {
    let tune = &tuning.current.scenario.tune;
    match check.condition {
        Condition::AsWritten => "At the scenario's load".into(),
        Condition::Stressed => {
            let (load, handler) = (percent(tune.more_load.0), percent(tune.slower_handler.0));
            format!("With {load} more load and a handler {handler} slower")
        }
        Condition::WorkerLost => {
            format!("With {} lost for good", counted(tune.lost_workers, "worker"))
        }
    }
}
