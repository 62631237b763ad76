//! One candidate against its baseline.

use super::conditions::{self, Difference};
use super::estimate::{Bar, Estimate};
use super::sample::{Sample, Side};
use super::{Change, Doubt, Finding, Margin, Options};
use crate::metric::Metric::{self, *};
use crate::metric::Unit;
use crate::result::{CaseResult, Verdict};
use serde::Serialize;

const HEADLINE: [Metric; 9] = [
    Goodput,
    RedeliveryOverhead,
    DuplicateEffects,
    DuplicateAcks,
    DeadLettered,
    LatencyP50,
    LatencyP99,
    LatencyP999,
    Recovery,
];

/// One candidate against its baseline.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pair {
    /// The baseline's name.
    pub baseline: String,
    /// The candidate's name.
    pub candidate: String,
    /// The metrics taken together.
    pub finding: Finding,
    /// The settings that differ.
    pub settings: Vec<Difference>,
    /// Why the two are not comparable. Unless forced, nothing is judged then.
    pub not_comparable: Vec<String>,
    /// What the candidate does to messages that the baseline does not. It cannot be better then.
    pub harms: Vec<String>,
    /// Whether the candidate loses messages, which fails whatever the baseline does.
    pub loses: bool,
    /// The runs of the baseline and of the candidate.
    pub runs: [usize; 2],
    /// Whether they shared their seeds, and were compared run by run.
    pub paired: bool,
    /// The verdict on each metric.
    pub metrics: Vec<Change>,
}

impl Pair {
    /// What it means for an exit code.
    pub fn verdict(&self, gate: bool) -> Verdict {
        let blind =
            |change: &Change| matches!(change.doubt, Some(Doubt::Invalid | Doubt::NotComparable));
        if self.loses || matches!(self.finding, Finding::Worse | Finding::Mixed) {
            Verdict::Failed
        } else if self.metrics.iter().any(|change| blind(change) || gate && !change.no_worse) {
            Verdict::Unknown
        } else {
            Verdict::Passed
        }
    }
}

/// A pair with its estimates, waiting for the bar that the whole table sets.
pub(super) struct Draft {
    pair: Pair,
    /// One for each metric that can be judged.
    estimates: Vec<Option<Estimate>>,
    /// Whether only the candidate loses messages or is unsustainable: worse, with no need of a test.
    unfit: bool,
}

impl Draft {
    pub(super) fn new(
        a: &CaseResult,
        b: &CaseResult,
        not_comparable: Vec<String>,
        options: &Options,
    ) -> Self {
        let sides = [Side::new(a), Side::new(b)];
        let comparable = not_comparable.is_empty() || options.force;
        let row = |metric| {
            let change = unjudged(metric, a, b, options);
            let estimate = match Sample::of(metric, &sides) {
                _ if !comparable => Err(Doubt::NotComparable),
                _ if !a.valid || !b.valid => Err(Doubt::Invalid),
                None => Err(Doubt::Missing),
                Some(sample) => Estimate::of(&sample).ok_or(Doubt::OneRun),
            };
            match estimate {
                Ok(estimate) => (change, Some(estimate)),
                Err(doubt) => (change.doubted(doubt), None),
            }
        };
        let (metrics, estimates) = metrics(a, b, options).into_iter().map(row).unzip();
        let mut harms: Vec<String> = guards(a, b).filter_map(|guard| harm(guard, a, b)).collect();
        let jams = b.unsustainable.is_some() && a.unsustainable.is_none();
        harms.extend(jams.then(|| "is unsustainable".into()));
        harms.retain(|_| comparable);
        let loses = |case: &CaseResult| case.metric(Lost).is_some_and(|lost| lost > 0.0);
        let pair = Pair {
            baseline: a.name.clone(),
            candidate: b.name.clone(),
            finding: Finding::Inconclusive,
            settings: conditions::differences(a, b),
            not_comparable,
            harms,
            loses: comparable && loses(b),
            runs: [a.runs.len(), b.runs.len()],
            paired: sides[0].shares_seeds(&sides[1]),
            metrics,
        };
        Self { pair, estimates, unfit: comparable && (jams || loses(b) && !loses(a)) }
    }

    pub(super) fn p_values(&self) -> impl Iterator<Item = f64> {
        self.estimates.iter().flatten().filter_map(Estimate::p_value)
    }

    pub(super) fn judge(self, bar: Bar) -> Pair {
        let Self { pair, estimates, unfit } = self;
        let judge = |(change, estimate): (Change, Option<Estimate>)| {
            let Some(estimate) = estimate else { return change };
            match change.judge(&estimate, bar).advise(&estimate, bar) {
                change if change.finding == Finding::Better && !pair.harms.is_empty() => {
                    change.doubted(Doubt::Harm)
                }
                change => change,
            }
        };
        let metrics: Vec<Change> = pair.metrics.into_iter().zip(estimates).map(judge).collect();
        let any = |finding| metrics.iter().any(|change| change.finding == finding);
        let finding = match (any(Finding::Better), any(Finding::Worse) || unfit) {
            (true, true) => Finding::Mixed,
            (false, true) => Finding::Worse,
            (true, false) => Finding::Better,
            _ if any(Finding::Inconclusive) => Finding::Inconclusive,
            _ => Finding::Same,
        };
        Pair { finding, metrics, ..pair }
    }
}

/// The ways to look fast by not doing the work. From outside, any dead letter may be a good one.
fn guards(a: &CaseResult, b: &CaseResult) -> impl Iterator<Item = Metric> {
    let known = a.metric(GoodDeadLetters).and(b.metric(GoodDeadLetters)).is_some();
    [if known { GoodDeadLetters } else { DeadLettered }, Unfinished, PublishFailed, Lost]
        .into_iter()
}

fn harm(guard: Metric, a: &CaseResult, b: &CaseResult) -> Option<String> {
    let (before, after) = (a.metric(guard)?, b.metric(guard)?);
    let does = match guard {
        Lost if after > 0.0 => "loses messages",
        _ if after <= before => return None,
        GoodDeadLetters => "parks more good messages",
        Unfinished => "leaves more messages unfinished",
        PublishFailed => "has more publishes refused",
        _ => "parks more messages",
    };
    Some(format!("{does} ({} against {})", guard.show(after), guard.show(before)))
}

/// The chosen metrics, or else the headline ones, and the guards that have anything to say.
fn metrics(a: &CaseResult, b: &CaseResult, options: &Options) -> Vec<Metric> {
    let mut metrics: Vec<Metric> = options.metrics.iter().map(|choice| choice.metric).collect();
    if metrics.is_empty() {
        let outside = a.metric(Acked).is_some() != b.metric(Acked).is_some();
        let shown = |&metric: &Metric| match (a.metric(metric), b.metric(metric)) {
            (Some(_), Some(_)) => true,
            (None, None) => false,
            _ => !outside,
        };
        metrics.extend(HEADLINE.into_iter().filter(shown));
        metrics.extend(metrics.contains(&Recovery).then_some(BacklogPeak));
    }
    let occurs = |guard| [a, b].iter().any(|case| case.metric(guard).is_some_and(|n| n > 0.0));
    metrics.extend(guards(a, b).filter(|&guard| guard == GoodDeadLetters || occurs(guard)));
    // In the order of a summary: throughput, waste, harm, then time.
    let first = [Goodput, RedeliveryOverhead, DuplicateEffects, DuplicateAcks];
    metrics.sort_by_key(|&metric| (first.iter().take_while(|&&m| m != metric).count(), metric));
    metrics.dedup();
    metrics
}

fn unjudged(metric: Metric, a: &CaseResult, b: &CaseResult, options: &Options) -> Change {
    let own = options.metrics.iter().rfind(|choice| choice.metric == metric);
    let margin = match own.and_then(|choice| choice.margin).unwrap_or(Margin::Share(options.margin))
    {
        Margin::Amount(amount) => amount,
        Margin::Share(share) => {
            let of_baseline = share * a.metric(metric).unwrap_or(0.0).abs();
            let guarded = guards(a, b).any(|guard| guard == metric);
            if guarded { of_baseline } else { of_baseline.max(negligible(metric)) }
        }
    };
    let open = |case: &CaseResult| {
        case.lower_bounds.contains(&metric)
            || case.runs.iter().any(|run| run.lower_bounds.contains(&metric))
    };
    Change {
        metric,
        finding: Finding::Inconclusive,
        doubt: None,
        no_worse: false,
        baseline: a.metric(metric),
        candidate: b.metric(metric),
        lower_bounds: [open(a), open(b)],
        interval: None,
        margin,
        repeats_needed: None,
    }
}

/// The least margin, since a share of next to nothing would make any wobble count.
fn negligible(metric: Metric) -> f64 {
    match metric.unit() {
        Unit::Count => 1.0,
        Unit::PerSecond if metric == BacklogGrowth => 1.0,
        Unit::PerSecond => 0.0,
        Unit::Millis => 0.2,
        Unit::Share => 0.001,
    }
}
