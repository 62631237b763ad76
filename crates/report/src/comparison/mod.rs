//! A comparison, as tables and sentences.

mod tables;
mod words;

use crate::summary::{facts, title};
use crate::text::{distinct, list, number};
use crate::{Block, Note, Page, Section, Tone};
use ackwise_experiment::compare::{Comparison, Doubt, Finding, Options, Pair};
use ackwise_experiment::result::{Engine, Results};
use tables::by_metric;
pub(crate) use tables::overview;
use words::{sentence, tally, verdict};

/// Up to this many candidates each get a table of their own.
const FEW: usize = 3;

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
        _ => vec![listing(comparison, true)],
    };
    sections.push(Section::new("", [Block::Text(key(comparison))]));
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

/// A sentence for each candidate; `in_full` adds what it changed, however many there are.
pub(crate) fn listing(comparison: &Comparison, in_full: bool) -> Section {
    let pairs = &comparison.pairs;
    let note = |pair: &Pair| {
        let changed = if in_full { format!(" Changed: {}.", changed(pair)) } else { String::new() };
        Note::new(&pair.candidate, sentence(pair) + &changed).toned(tone(pair.finding))
    };
    let block = match in_full || pairs.len() <= 8 {
        true => Block::Notes(pairs.iter().map(note).collect()),
        false => Block::Text(format!("{}; ackwise compare lists them.", tally(pairs))),
    };
    Section::new(heading(comparison), [block])
}

pub(crate) fn heading(comparison: &Comparison) -> String {
    let baseline = match distinct(comparison.pairs.iter().map(|pair| &pair.baseline))[..] {
        [name] => name,
        _ => "the baseline",
    };
    format!("Against {baseline}, with a margin of {}", share(comparison.margin))
}

fn changed(pair: &Pair) -> String {
    let settings: Vec<String> = pair.settings.iter().map(ToString::to_string).collect();
    if settings.is_empty() { "nothing".into() } else { settings.join(", ") }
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

/// One candidate, metric by metric.
pub(crate) fn detail(pair: &Pair) -> Section {
    let runs = match (pair.paired, pair.runs) {
        (true, [runs, _]) => format!("{runs} of each, paired by seed"),
        (false, [a, b]) if a == b => format!("{a} of each, not paired: their seeds differ"),
        (false, [a, b]) => {
            format!("{a} and {b}, not paired: that takes the same number of repeats")
        }
    };
    let mut notes = vec![Note::new("Changed", changed(pair)), Note::new("Runs", runs)];
    let obstacle = |reason| Note::new("Not comparable", reason).toned(Tone::Unsure);
    notes.extend(pair.not_comparable.iter().map(obstacle));
    let mut blocks = vec![Block::Notes(notes), Block::Table(by_metric(pair))];
    if !pair.harms.is_empty() {
        let harms =
            Note::new("Not better", format!("It {}, so no gain counts.", list(&pair.harms)));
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

/// How to read the verdicts, and what is left out of them.
pub(crate) fn key(comparison: &Comparison) -> String {
    let mut key = "Better and worse exceed the margin and the noise, with at most a 5% chance of a \
                   false one in the whole table. Same means that the 95% interval lies within the margin."
        .to_owned();
    if comparison
        .pairs
        .iter()
        .flat_map(|pair| &pair.metrics)
        .any(|change| change.doubt == Some(Doubt::Noise))
    {
        key += " The runs beside inconclusive are about how many repeats would settle it.";
    }
    if !comparison.unmatched.is_empty() {
        key += &format!(" In only one result: {}.", comparison.unmatched.join(", "));
    }
    key
}
