//! A comparison, as tables and sentences.

mod tables;
mod words;

use crate::summary::{facts, title};
use crate::text::{distinct, list, number};
use crate::{Block, Note, Page, Section, Tone};
use ackwise_experiment::compare::{Comparison, Finding, Options, Pair};
use ackwise_experiment::result::{Engine, Results};
use tables::{by_metric, overview};
use words::{sentence, tally, verdict};

/// Up to this many candidates each get a table of their own.
const FEW: usize = 4;

/// The page of a comparison: within `baseline`, or between it and `candidate`.
pub fn comparison(
    comparison: &Comparison,
    baseline: &Results,
    candidate: Option<&Results>,
) -> Page {
    let mut known = facts(baseline);
    if let Some(candidate) = candidate {
        let other = facts(candidate);
        if other != known {
            known = vec![
                format!("Baseline: {}", known.join(" ")),
                format!("Candidate: {}", other.join(" ")),
            ];
        }
        if baseline.engine == Engine::Live {
            known.push("The two ran at different times, so a machine that changed speed looks like a change.".into());
        }
    }
    let pairs = &comparison.pairs;
    let mut sections = match pairs.len() {
        0..=FEW => pairs.iter().map(detail).collect(),
        _ => {
            vec![Section::new("", [Block::Table(overview(pairs)), Block::Notes(obstacles(pairs))])]
        }
    };
    let mut closing = vec![Block::Text(key(comparison))];
    if !comparison.unmatched.is_empty() {
        closing
            .push(Block::Text(format!("In only one result: {}.", comparison.unmatched.join(", "))));
    }
    sections.push(Section::new("", closing));
    let predicted = [baseline].into_iter().chain(candidate).any(|r| r.engine == Engine::Model);
    let (tone, verdict) = verdict(comparison);
    let verdict =
        if predicted { format!("{verdict} This rests on a prediction.") } else { verdict };
    Page {
        title: format!("Comparison: {}", title(baseline)),
        tone,
        verdict,
        facts: known,
        sections,
    }
}

/// The comparison that a result with a baseline and repeats carries along.
pub(crate) fn carried(results: &Results) -> Option<Comparison> {
    let baseline = results.cases.iter().position(|case| case.baseline)?;
    let repeated = results.cases.len() > 1 && results.cases[baseline].runs.len() > 1;
    repeated.then(|| Comparison::within(results, baseline, &Options::default()))
}

/// A carried comparison in brief, or with `full`, metric by metric.
pub(crate) fn sections(comparison: &Comparison, full: bool) -> Vec<Section> {
    let pairs = &comparison.pairs;
    if full && pairs.len() <= FEW {
        let key = Section::new("", [Block::Text(key(comparison))]);
        return pairs.iter().map(detail).chain([key]).collect();
    }
    let baseline = pairs.first().map_or("", |pair| &pair.baseline);
    let title = format!("Against {baseline}, with a margin of {}", share(comparison.margin));
    let note = |pair: &Pair| Note::new(&pair.candidate, sentence(pair)).toned(tone(pair.finding));
    let block = match pairs.len() {
        _ if full => Block::Table(overview(pairs)),
        0..=12 => Block::Notes(pairs.iter().map(note).collect()),
        _ => Block::Text(format!("{}. `ackwise compare` lists them.", tally(pairs))),
    };
    vec![Section::new(title, [block])]
}

fn tone(finding: Finding) -> Tone {
    match finding {
        Finding::Better => Tone::Good,
        Finding::Worse | Finding::Mixed => Tone::Bad,
        Finding::Inconclusive => Tone::Unsure,
        Finding::Same => Tone::Plain,
    }
}

fn share(share: f64) -> String {
    format!("{}%", number((share * 1e5).round() / 1e3))
}

fn detail(pair: &Pair) -> Section {
    let mut notes = Vec::new();
    let settings: Vec<String> = pair.settings.iter().map(ToString::to_string).collect();
    let settings = if settings.is_empty() { "Nothing.".into() } else { settings.join(", ") };
    notes.push(Note::new("Changed", settings));
    notes.extend(obstacles(std::slice::from_ref(pair)));
    let runs = match (pair.paired, pair.runs) {
        (true, [runs, _]) => format!("{} of each, paired by seed.", number(runs as f64)),
        (false, [a, b]) => format!("{a} and {b}, not paired: their seeds differ."),
    };
    notes.push(Note::new("Runs", runs));
    let mut blocks = vec![Block::Notes(notes), Block::Table(by_metric(pair))];
    if !pair.harms.is_empty() {
        let harms = Note::new("Not better", format!("It {}.", list(&pair.harms)));
        blocks.push(Block::Notes(vec![harms.toned(Tone::Bad)]));
    }
    Section::new(format!("{}: {}", versus(pair), pair.finding), blocks)
}

fn versus(pair: &Pair) -> String {
    match pair.baseline == pair.candidate {
        true => pair.candidate.clone(),
        false => format!("{} against {}", pair.candidate, pair.baseline),
    }
}

fn obstacles(pairs: &[Pair]) -> Vec<Note> {
    let reasons = distinct(pairs.iter().flat_map(|pair| &pair.not_comparable));
    let note =
        |reason: &&String| Note::new("Not comparable", format!("{reason}.")).toned(Tone::Unsure);
    reasons.iter().take(8).map(note).collect()
}

fn key(comparison: &Comparison) -> String {
    let reading = match comparison.pairs.len() {
        0 => return String::new(),
        1..=FEW => "Intervals are 95% across runs.".to_owned(),
        _ => format!("The margin is {}; ? is inconclusive.", share(comparison.margin)),
    };
    format!(
        "{reading} Better and worse must exceed the margin and the noise, with at most a 5% chance \
         of a false one in the whole table. Same means that the interval lies within the margin."
    )
}
