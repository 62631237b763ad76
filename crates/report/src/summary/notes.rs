//! The sentences about each case: why it did as it did, and what went wrong.

use super::merge::Pattern;
use crate::text::{number, ranges};
use crate::{Cell, Note, Tone};
use ackwise_experiment::expect::Checked;
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::{CaseResult, Limit, Results};
use ackwise_text::counted;
use std::cmp::Reverse;

/// Up to this many cases each keep their own figures.
const FEW: usize = 4;
const MOST_NOTES: usize = 14;

/// Remarks that are told as one, and the numbers of the cases that they are about.
struct Group {
    pattern: Pattern,
    /// The first of them.
    note: Note,
    cases: Vec<usize>,
}

/// The remarks on all cases. Among many, those that differ only in their figures are told as one.
/// A `wide` table has columns for incidents, which then need no remark.
pub(crate) fn notes(results: &Results, wide: bool) -> Vec<Note> {
    let cases = &results.cases;
    let numbered =
        (1..).zip(cases).flat_map(|(n, case)| each(case).into_iter().map(move |r| (n, r)));
    let numbered = numbered.filter(|(_, note)| !wide || note.label != "Incident");
    let mut groups = group(numbered, cases.len() > FEW);
    if cases.len() == 1 {
        return groups.into_iter().map(Group::alone).collect();
    }
    let mut left_out = 0;
    if cases.len() > FEW && groups.len() > MOST_NOTES {
        // The worst news stays, then the reasons that explain the most cases.
        groups.sort_by_key(|group| Reverse((group.note.tone == Tone::Bad, group.cases.len())));
        left_out = groups.split_off(MOST_NOTES).len();
    }
    groups.sort_by_key(|group| (group.note.label != "Why", group.note.tone, group.cases[0]));
    let more =
        format!("{} more remarks stand under their cases in report.html.", number(left_out as f64));
    let more = (left_out > 0).then(|| Note::new("More", more));
    groups.into_iter().map(Group::among_others).chain(more).collect()
}

/// All that there is to say about one case.
pub(crate) fn remarks(case: &CaseResult) -> Vec<Note> {
    group(each(case).into_iter().map(|note| (1, note)), false)
        .into_iter()
        .map(Group::alone)
        .collect()
}

/// Equal remarks are always told once; with `loosely`, so are those with other figures.
fn group(remarks: impl Iterator<Item = (usize, Note)>, loosely: bool) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (number, note) in remarks {
        let pattern = Pattern::new(&format!(" {}", note.text));
        let joined = groups.iter_mut().find_map(|group| {
            let alike = loosely || note.label == "Invalid" || group.note.text == note.text;
            let same_kind = group.note.label == note.label;
            (alike && same_kind && group.pattern.absorb(&pattern)).then_some(group)
        });
        match joined {
            Some(group) if group.cases.last() == Some(&number) => {}
            Some(group) => group.cases.push(number),
            None => groups.push(Group { pattern, note, cases: vec![number] }),
        }
    }
    groups
}

impl Group {
    fn alone(self) -> Note {
        Note { text: self.pattern.sentence().trim_start().into(), ..self.note }
    }

    fn among_others(self) -> Note {
        let (numbers, many) = (ranges(&self.cases), self.cases.len());
        let Note { label, text, tone } = self.alone();
        let text = if matches!(label.as_str(), "Why" | "Note") {
            text
        } else {
            format!("{label}: {text}")
        };
        let note = match many {
            1 => Note::new(format!("Case {numbers}"), text),
            _ if numbers.chars().count() <= 10 => Note::new(format!("Cases {numbers}"), text),
            _ => Note::new(counted(many, "case"), format!("{text} (Cases {numbers})")),
        };
        note.toned(tone)
    }
}

fn each(case: &CaseResult) -> Vec<Note> {
    // A case that the model refused has no figures, and nothing to add to its reason.
    if case.metrics.is_empty() {
        return vec![Note::new("Why", &case.why).toned(Tone::Unsure)];
    }
    let why = (case.limit != Limit::Generator).then(|| Note::new("Why", &case.why));
    let problems = case.runs.iter().flat_map(|run| &run.problems);
    let invalid = problems.map(|problem| Note::new("Invalid", problem).toned(Tone::Unsure));
    let mut notes: Vec<Note> = why.into_iter().chain(invalid).collect();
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
        let text = format!("{} {fate}{runs}.", counted(total, "message"));
        notes.extend((total > 0).then(|| Note::new(label, text).toned(tone)));
    }
    notes.extend(incident(case));
    notes.extend(case.unsustainable.iter().map(|why| {
        Note::new("Unsustainable", format!("{}.", why.trim_end_matches('.'))).toned(Tone::Bad)
    }));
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
            let (metric, expected) = (bound.metric, bound.condition());
            let text = if checked.projected {
                format!(
                    "{metric} would reach {worst}{when} once the unfinished messages end, expected {expected}."
                )
            } else if checked.worst.is_some_and(|worst| bound.admits(worst, false)) {
                format!(
                    "{metric} was {worst}{when}, expected {expected}. The run ended too soon to tell."
                )
            } else {
                format!("{metric} was {worst}{when}, expected {expected}.")
            };
            match case {
                CaseResult { baseline: true, .. } => ("Would fail", Tone::Plain, text),
                CaseResult { valid: false, .. } => ("Missed", Tone::Unsure, text),
                _ => ("Failed", Tone::Bad, text),
            }
        }
    };
    Some(Note::new(label, text).toned(tone))
}
