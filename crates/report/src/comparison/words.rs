//! What a comparison means, in sentences.

use super::tables::amount;
use super::tone;
use crate::Tone;
use crate::text::list;
use ackwise_experiment::compare::{Change, Comparison, Doubt, Finding, Pair};
use ackwise_experiment::result::Verdict;
use ackwise_text::counted;

pub(super) fn tally(pairs: &[Pair]) -> String {
    use Finding::*;
    let parts = [Better, Worse, Mixed, Same, Inconclusive].into_iter().filter_map(|finding| {
        let found = pairs.iter().filter(|pair| pair.finding == finding).count();
        (found > 0).then(|| format!("{found} {finding}"))
    });
    format!("Of {}, {}", counted(pairs.len(), "candidate"), list(&parts.collect::<Vec<_>>()))
}

/// What a pair's metrics say, in a sentence that starts with its finding.
pub(super) fn sentence(pair: &Pair) -> String {
    let having = |finding| {
        let found = pair.metrics.iter().filter(|change| change.finding == finding);
        let found: Vec<String> =
            found.map(|c| format!("{} ({})", c.metric, amount(c).text)).collect();
        (!found.is_empty()).then(|| format!("{finding} in {}", list(&found)))
    };
    let mut parts: Vec<String> =
        [Finding::Worse, Finding::Better].into_iter().filter_map(having).collect();
    match pair.finding {
        Finding::Same => parts.push("the same in every metric, within the margin".into()),
        Finding::Inconclusive => parts.push(doubt(pair, pair.metrics.iter())),
        _ if parts.is_empty() => parts.push(pair.finding.to_string()),
        _ => {}
    }
    let is_open = |change: &&Change| change.doubt.is_some_and(|doubt| doubt != Doubt::Harm);
    let open = pair.metrics.iter().filter(is_open).count();
    if pair.finding != Finding::Inconclusive && open > 0 {
        parts.push(format!("inconclusive in {}", counted(open, "other metric")));
    }
    parts.extend((!pair.harms.is_empty()).then(|| format!("it {}", list(&pair.harms))));
    parts.join("; ") + "."
}

/// What keeps these metrics from a verdict, and what would settle them.
fn doubt<'a>(pair: &Pair, changes: impl Iterator<Item = &'a Change>) -> String {
    let open: Vec<&Change> = changes.filter(|change| change.doubt.is_some()).collect();
    let has = |doubt| open.iter().any(|change| change.doubt == Some(doubt));
    if has(Doubt::NotComparable) {
        return format!("not comparable, with {}", list(&pair.not_comparable));
    } else if has(Doubt::Invalid) {
        return "inconclusive, because a run was invalid".into();
    } else if has(Doubt::OneRun) {
        return "inconclusive, because one run says nothing about noise; set repeats = 5".into();
    }
    let flattered = open.iter().filter(|change| change.doubt == Some(Doubt::Harm)).count();
    if flattered > 0 {
        return format!("not better, though {} improved", counted(flattered, "metric"));
    }
    let names: Vec<String> = open.iter().map(|change| change.metric.to_string()).collect();
    let noisy = open.iter().filter(|change| change.doubt == Some(Doubt::Noise));
    let needs: Vec<Option<usize>> = noisy.map(|change| change.repeats_needed).collect();
    let advice = match needs.iter().flatten().max() {
        Some(most) if needs.len() == open.len() && !needs.contains(&None) => {
            format!("; about {most} repeats would settle it")
        }
        Some(most) => format!("; about {most} repeats would settle part of it"),
        None if has(Doubt::LowerBound) => "; a longer load.drain may settle it".into(),
        None if !needs.is_empty() => "; it needs longer runs or a wider margin".into(),
        None => String::new(),
    };
    format!("inconclusive in {}{advice}", list(&names))
}

pub(super) fn verdict(comparison: &Comparison) -> (Tone, String) {
    let (pairs, gate) = (&comparison.pairs, comparison.gate);
    let gap = if !comparison.unmatched.is_empty() {
        format!(" {} could not be matched.", counted(comparison.unmatched.len(), "case"))
    } else if comparison.interrupted {
        " A result was stopped before every run had finished.".into()
    } else {
        String::new()
    };
    let worst = pairs.iter().rev().max_by_key(|pair| pair.verdict(gate));
    let Some(worst) = worst else {
        return (Tone::Unsure, "Not comparable: the two results have no case in common.".into());
    };
    let name = if worst.baseline == worst.candidate && pairs.len() == 1 {
        "The candidate"
    } else {
        &worst.candidate
    };
    let about_worst = match worst.verdict(gate) {
        Verdict::Unknown => {
            format!("{name} is {}.", doubt(worst, worst.metrics.iter().filter(|c| !c.no_worse)))
        }
        Verdict::Passed if gate && worst.finding == Finding::Inconclusive => String::new(),
        _ => format!("{name} is {}", sentence(worst)),
    };
    let story = if pairs.len() == 1 {
        about_worst
    } else if worst.verdict(gate) == Verdict::Passed {
        format!("{}.", tally(pairs))
    } else {
        format!("{}. {about_worst}", tally(pairs))
    };
    let (tone, opening) = match (comparison.verdict, gate) {
        (Verdict::Failed, true) => (Tone::Bad, "The gate failed. "),
        (Verdict::Failed, false) => (Tone::Bad, ""),
        (Verdict::Unknown, true) => (Tone::Unsure, "The gate could not tell. "),
        (Verdict::Unknown, false) => (Tone::Unsure, ""),
        (Verdict::Passed, true) => {
            (Tone::Good, "The gate passed: nothing is worse by more than its margin. ")
        }
        (Verdict::Passed, false) if pairs.len() == 1 => (tone(worst.finding), ""),
        (Verdict::Passed, false) => (Tone::Plain, ""),
    };
    (tone, format!("{opening}{story}{gap}").trim_end().to_owned())
}
