//! Why messages come back.

use super::{RULE_OUT, by_trend, get_command, sample_command};
use crate::case::Case;
use crate::flow::MENTIONED_REDELIVERY;
use crate::words::{count, counted, percent};
use crate::{Cause, Code, Finding, Sample, Severity};

pub(crate) fn growing(case: &Case) -> Option<Finding> {
    let flow = case.flow?;
    let gauge_before = case.before?.counters.num_redelivered.unwrap_or(case.redelivered());
    let gauge_rise = case.redelivered().saturating_sub(gauge_before) as f64;
    let is_gauge_rising = gauge_rise
        > 3.0 * (case.redelivered() as f64 + gauge_before as f64).sqrt()
        && gauge_rise >= 0.05 * flow.deliveries.unwrap_or_default() as f64;
    // Late acks repeat side effects, so far fewer of them matter.
    let has_late_acks =
        case.sample.is_some_and(|it| it.late_acks >= 2 && it.late_acks >= it.acks / 100);
    let is_alarming = flow.repeats_too_much() || is_gauge_rising || has_late_acks;
    if !is_alarming && !flow.repeats_over(MENTIONED_REDELIVERY) {
        return None;
    }
    let share = flow.redelivery_share();
    let gauge = format!(
        "num_redelivered went from {} to {}.",
        count(gauge_before),
        count(case.redelivered())
    );
    let evidence = match (flow.redeliveries, flow.deliveries, share) {
        (Some(repeats), Some(all), Some(share)) => format!(
            "{}{} of {} deliveries were repeats ({}); {gauge}",
            if flow.exact || case.sample.is_some() { "" } else { "At least " },
            count(repeats),
            count(all),
            percent(share),
        ),
        _ => gauge,
    };
    let severity = match is_alarming {
        true if share >= Some(0.5) => by_trend(case),
        true => Severity::Warning,
        false => Severity::Note,
    };
    let finding = Finding::new(Code::RedeliveryGrowing, severity, evidence);
    // Exhaustion shrinks a backlog as well as success does.
    let given_up =
        flow.settled.filter(|count| *count > 0 && flow.exact && !case.acked_in_interval());
    let finding = match given_up {
        Some(given_up) => Finding { severity: Severity::Error, ..finding }
            .seen(format!("No ack came, and the server gave up on {}.", count(given_up))),
        None => finding,
    };
    let finding = match case.sample {
        Some(sample) => explain(case, sample, finding),
        None => finding,
    };
    match finding.causes.as_slice() {
        [] => {}
        [Cause::TransientFailures] => return Some(finding),
        _ => return Some(Finding { severity: finding.severity.max(Severity::Warning), ..finding }),
    }
    let measure = match case.sample {
        Some(sample) if sample.naks() == 0 => {
            "No NAK was heard, so deadlines are passing: acks are late, or workers die or hang. \
             A sample that outlasts two deadlines tells which, and so do the workers' restarts."
        }
        _ => {
            "Late acks, dying workers, a plain-NAK loop and poison look alike in the counters. \
             A sample of the workers' replies tells them apart."
        }
    };
    let finding = finding.todo("Read the workers' errors and restart counts.").todo(RULE_OUT);
    let finding = finding.futile("A larger MaxAckPending: it only lets more messages come back.");
    Some(finding.undecided(measure).run(sample_command(case)))
}

fn explain(case: &Case, sample: &Sample, mut finding: Finding) -> Finding {
    // A cause must account for a fifth of what the sample can explain.
    let explained = sample.late_acks as f64 + sample.unanswered as f64 + sample.naks() as f64;
    let matters = |count: u64| count > 0 && count as f64 >= explained / 5.0;
    if matters(sample.late_acks) {
        finding = finding
            .because(
                Cause::LateAcks,
                format!(
                    "{} of {} came after the deadline, so work is done twice.",
                    count(sample.late_acks),
                    counted(sample.acks, "ack")
                ),
            )
            .todo(RULE_OUT)
            .todo(
                "Fetch no more than the free slots and send in-progress heartbeats, or set the \
                 deadline above the slowest buffer wait plus handler time.",
            )
            .todo("Make the side effect idempotent, and prove it with `ackwise drill`.")
            .futile("A higher MaxDeliver or MaxAckPending: both add duplicates.");
    }
    // A late ack that falls after the sample's end looks unanswered too.
    if matters(sample.unanswered) && sample.unanswered / 3 > sample.late_acks {
        let evidence = format!("{} got no reply at all.", counted(sample.unanswered, "attempt"));
        finding = finding
            .because(Cause::DyingWorkers, evidence)
            .todo(
                "Look for crashes, out-of-memory kills, deploys with no drain, and error paths \
                 that neither ack nor NAK.",
            )
            .futile("A longer deadline: a dead worker's messages only come back later.");
    }
    let is_naking = matters(sample.naks());
    let retries_fail = sample.repeats_failed as f64 >= 0.8 * sample.repeats as f64;
    if is_naking && retries_fail && sample.plain_naks > sample.delayed_naks && sample.repeats > 0 {
        let evidence = format!(
            "{} brought messages straight back, up to attempt {}.",
            counted(sample.plain_naks, "plain NAK"),
            count(sample.highest_attempt),
        );
        finding = finding
            .because(Cause::NakLoop, evidence)
            .todo("NAK with a delay, and give up after a few attempts.")
            .futile("BackOff: a plain NAK ignores it.");
    }
    let first_failures = sample.naks().saturating_sub(sample.repeats_failed);
    if is_naking && sample.acks == 0 && first_failures >= 10 {
        finding
            .because(Cause::Outage, "New messages fail as well, and nothing succeeds.")
            .todo("Repair what the handlers call. Pause meanwhile, or attempts are used up.")
            .futile("More workers: they only use the attempts up sooner.")
    } else if (is_naking && retries_fail || sample.exhausted > 0 && sample.late_acks == 0)
        && let Some(worst) = sample.failing.first()
    {
        let sequences: Vec<_> = sample.failing.iter().map(u64::to_string).collect();
        let evidence = format!("The same messages fail every time: {}.", sequences.join(", "));
        finding
            .because(Cause::Poison, evidence)
            .todo("Look at one. Park what can never succeed on its first failure.")
            .futile("More attempts or longer delays: they hold places in the window for longer.")
            .run(get_command(case, *worst))
    } else if is_naking && !retries_fail {
        finding
            .because(Cause::TransientFailures, "The workers NAK them, and retries succeed.")
            .todo("Read the workers' errors: something that they call is failing part of the time.")
            .futile("A longer deadline: none is being missed.")
    } else {
        finding
    }
}

/// Says why a number that dashboards alarm on is no incident.
pub(super) fn gauge(case: &Case) -> Option<Finding> {
    if case.redelivered() == 0 || growing(case).is_some() {
        return None;
    }
    let evidence = format!(
        "num_redelivered is {}. It is a gauge, and it keeps counting messages that used up \
         MaxDeliver, so by itself it proves no incident.",
        count(case.redelivered())
    );
    let finding = Finding::new(Code::RedeliveredGauge, Severity::Note, evidence)
        .todo("Alert on the share of deliveries that are repeats, not on this number.");
    Some(match case.flow {
        Some(flow) if flow.exact || case.sample.is_some() => finding,
        Some(_) => finding
            .undecided(
                "Skipped sequences, as behind a filter, can hide repeats. A sample counts them.",
            )
            .run(sample_command(case)),
        None => finding.undecided("A second snapshot shows how many deliveries are repeats now."),
    })
}
