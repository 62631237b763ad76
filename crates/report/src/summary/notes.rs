//! The sentences about each case: why it did as it did, and what went wrong.

use crate::text::{count, ranges};
use crate::{Cell, Note, Tone};
use ackwise_experiment::expect::Checked;
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{CaseResult, Limit, Results};
use std::cmp::Reverse;

/// Up to this many cases each have their own sentences.
const FEW: usize = 12;

/// The remarks on all cases. Many cases are told by kind, with one example of each.
pub(crate) fn notes(results: &Results) -> Vec<Note> {
    let cases = &results.cases;
    if let [case] = cases.as_slice() {
        return remarks(case);
    }
    let mut groups: Vec<(String, Note, Vec<usize>, bool)> = Vec::new();
    for (number, case) in (1..).zip(cases) {
        for note in remarks(case) {
            let kind = if cases.len() <= FEW { note.text.clone() } else { kind(case, &note) };
            match groups.iter_mut().find(|group| group.0 == kind) {
                Some((_, _, numbers, _)) if numbers.last() == Some(&number) => {}
                Some((_, first, numbers, alike)) => {
                    *alike &= first.text == note.text;
                    numbers.push(number);
                }
                None => groups.push((kind, note, vec![number], true)),
            }
        }
    }
    if cases.len() > FEW {
        groups.sort_by_key(|group| Reverse(group.1.tone));
    }
    let mut previous = String::new();
    let tell = |(_, note, numbers, alike): (String, Note, Vec<usize>, bool)| {
        let text = match note.label.as_str() {
            "Why" | "Note" => note.text,
            kind => format!("{kind}: {}", note.text),
        };
        let (label, text) = match numbers.as_slice() {
            [number] => (format!("Case {number}"), text),
            _ if cases.len() <= FEW => (format!("Cases {}", ranges(&numbers)), text),
            _ if alike => (count(numbers.len(), "case"), format!("{text} ({})", ranges(&numbers))),
            _ => (
                count(numbers.len(), "case"),
                format!("{text} (case {}; likewise {})", numbers[0], ranges(&numbers[1..])),
            ),
        };
        let repeated =
            label.starts_with("Case") && std::mem::replace(&mut previous, label.clone()) == label;
        Note { label: if repeated { String::new() } else { label }, text, tone: note.tone }
    };
    groups.into_iter().map(tell).collect()
}

/// What remarks of different cases have in common, leaving out their figures.
fn kind(case: &CaseResult, note: &Note) -> String {
    match note.label.as_str() {
        "Why" => format!("Why {}", case.limit),
        "Failed" | "Unknown" => {
            format!("{} {}", note.label, note.text.split(' ').next().unwrap_or_default())
        }
        other => other.to_owned(),
    }
}

/// All that there is to say about one case.
pub(crate) fn remarks(case: &CaseResult) -> Vec<Note> {
    let mut notes = Vec::new();
    if case.limit != Limit::Generator || case.problems.is_empty() {
        notes.push(Note::new("Why", &case.why));
    }
    notes.extend(case.problems.iter().map(|text| Note::new("Invalid", text).toned(Tone::Unsure)));
    let of_all = case.runs.len() > 1;
    for (metric, label, tone, fate) in [
        (Lost, "Lost", Tone::Bad, "neither completed nor parked, and no longer deliverable"),
        (Unfinished, "Unfinished", Tone::Unsure, "still waiting when the run ended"),
        (PublishFailed, "Refused", Tone::Unsure, "that the server would not store"),
        (Unconfirmed, "Unconfirmed", Tone::Unsure, "published with no answer"),
        (FalseDeadLetters, "Parked too", Tone::Unsure, "completed, and also dead-lettered"),
    ] {
        let total = case.values(metric).iter().sum::<f64>() as usize;
        let runs = if of_all { format!(", in {} runs", case.runs.len()) } else { String::new() };
        let text = format!("{} {fate}{runs}.", count(total, "message"));
        notes.extend((total > 0).then(|| Note::new(label, text).toned(tone)));
    }
    notes.extend(incident(case));
    notes.extend(
        case.unsustainable.iter().map(|why| Note::new("Unsustainable", why).toned(Tone::Bad)),
    );
    notes.extend(case.expectations.iter().filter_map(|checked| missed(case, checked)));
    notes.extend(case.notes.iter().map(|text| Note::new("Note", text)));
    notes
}

fn incident(case: &CaseResult) -> Option<Note> {
    case.scenario.incidents.first()?;
    let show = |metric: Metric| {
        let Cell { text, detail, order, .. } = Cell::metric(case, metric);
        order.map(|_| detail.map_or(text.clone(), |detail| format!("{text} {detail}")))
    };
    let peak = format!("the backlog peaked at {}", show(BacklogPeak)?);
    let text = match case.metric(Recovery) {
        Some(time) if case.lower_bounds.contains(&Recovery) => {
            format!("{peak}; recovery was not complete after {}.", Recovery.show(time))
        }
        Some(_) => format!("{peak}; recovery took {}.", show(Recovery)?),
        None => format!("{peak}."),
    };
    Some(Note::new("Incident", text))
}

fn missed(case: &CaseResult, checked: &Checked) -> Option<Note> {
    let bound = checked.bound;
    let worst = Cell::value(bound.metric, checked.worst, checked.lower_bound).text;
    let when = if case.runs.len() > 1 { " in the worst run" } else { "" };
    let (label, tone, text) = match checked.met {
        Some(true) => return None,
        None if case.baseline => return None,
        None => ("Unknown", Tone::Unsure, format!("{bound} could not be checked in every run.")),
        Some(false) => {
            let limit = format!("{} {}", bound.relation.sign(), bound.metric.show(bound.limit));
            let text = format!("{} was {worst}{when}, expected {limit}.", bound.metric);
            if case.baseline {
                ("Would fail", Tone::Plain, text)
            } else {
                ("Failed", Tone::Bad, text)
            }
        }
    };
    Some(Note::new(label, text).toned(tone))
}
