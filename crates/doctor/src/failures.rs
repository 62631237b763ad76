//! What the repeats between two snapshots say about a consumer's ordinary traffic.

use crate::case::Case;
use crate::{Cause, Sample, rules};

/// Fewer deliveries than this give no share worth calling observed.
const FEWEST_DELIVERIES: u64 = 20;

/// How often work fails, or why the evidence does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failures {
    /// This share of deliveries were repeats, in traffic that flowed.
    Repeats(f64),
    /// The sample heard the same messages fail every time. Their share of all messages is an
    /// estimate, where the evidence allows one.
    Poison(Option<f64>),
    /// There was work and no ack.
    Wedged,
    /// So much was repeated that an incident, or a few messages, may account for it.
    Incident,
    /// There were too few deliveries to count, or no two snapshots.
    Unseen,
}

impl Failures {
    pub(crate) fn of(case: &Case) -> Self {
        let Some(flow) = case.flow else { return Self::Unseen };
        let causes = rules::redelivery::growing(case).map(|it| it.causes).unwrap_or_default();
        let is_poison = |sample: &&Sample| causes.contains(&Cause::Poison) || few_fail(sample);
        if let Some(sample) = case.sample.filter(is_poison) {
            return Self::Poison(poison_share(case, sample));
        }
        if case.backlog() > Some(0) && !case.acked_in_interval() {
            return Self::Wedged;
        }
        match flow.redelivery_share().filter(|_| flow.deliveries >= Some(FEWEST_DELIVERIES)) {
            None => Self::Unseen,
            // Traffic that flows cannot be mostly retries unless most attempts fail.
            Some(share) if share > 0.6 => Self::Incident,
            Some(_) if flow.repeats_too_much() && causes != [Cause::TransientFailures] => {
                Self::Incident
            }
            Some(share) => Self::Repeats(share),
        }
    }
}

/// The share of first attempts that failed, if any were heard.
fn first_failures(sample: &Sample) -> Option<f64> {
    let failed = sample.naks().saturating_add(sample.terms).saturating_sub(sample.repeats_failed);
    let all = sample.verdicts().saturating_sub(sample.repeats);
    (all > 0).then(|| failed as f64 / all as f64)
}

/// Retries mostly fail while first attempts mostly succeed, which chance does not explain.
fn few_fail(sample: &Sample) -> bool {
    !sample.failing.is_empty()
        && sample.repeats_failed >= 5
        && sample.repeats_failed > sample.repeats / 2
        && first_failures(sample).is_some_and(|share| share < 0.25)
}

fn poison_share(case: &Case, sample: &Sample) -> Option<f64> {
    let has_enough = sample.verdicts().saturating_sub(sample.repeats) >= FEWEST_DELIVERIES;
    let among_new = first_failures(sample).filter(|share| has_enough && *share > 0.0);
    // The oldest stuck message holds the ack floor, so all of them lie among what came after it.
    let among_passed = || {
        let counters = &case.now.counters;
        let passed = counters.delivered_stream_seq?.checked_sub(counters.ack_floor_stream_seq?)?;
        let stuck = case.redelivered().min(case.unacked());
        (stuck > 0 && !case.is_filtered()).then(|| stuck as f64 / passed as f64)
    };
    // Where most messages fail, the cause is an outage or a bad batch, and not the usual mix.
    among_new.or_else(among_passed).filter(|share| *share < 0.5)
}
