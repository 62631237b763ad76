//! What becomes of a message that fails.

use super::get_command;
use crate::case::Case;
use crate::words::{count, counted, percent, roughly};
use crate::{Code, Finding, Severity};
use ackwise_snapshot::{Consumer, Retention, duration, shell_command};
use std::time::Duration;

/// The most stranded messages that a live look lists.
pub(crate) const STRANDED_LISTED: usize = 100;

/// Whether a stream stores this consumer's MAX_DELIVERIES advisories, if the evidence tells.
pub(super) fn is_captured(case: &Case) -> Option<bool> {
    let (stream, name) = (case.identity.stream?, case.identity.name?);
    let subject = format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{name}");
    let is_captured = case.streams.capture(case.identity.account, &subject);
    let is_whole_jsz = case.identity.account.is_some() && case.stream_config().is_some();
    (is_captured || case.survey.lists_captures || is_whole_jsz).then_some(is_captured)
}

pub(super) fn no_advisory_capture(case: &Case) -> Option<Finding> {
    let attempts = case.max_deliver()?;
    (!is_captured(case)?).then(|| {
        let place = if case.survey.lists_captures { "" } else { " on this node" };
        let evidence = format!(
            "The server gives a message up after {}, and no stream{place} stores the advisory \
             that says so. It is sent once, to whoever is listening.",
            counted(attempts, "attempt"),
        );
        Finding::new(Code::NoAdvisoryCapture, Severity::Warning, evidence)
            .todo("Run the advisory service, which captures them and parks each such message.")
            .futile("Consumer info, afterwards: it cannot name the exhausted messages.")
            .futile("Capturing all of $JS.EVENT.ADVISORY.>: that stores every NAK and API call.")
            .run(case.command("ackwise dlq serve", &[]))
    })
}

pub(super) fn max_age_too_short(case: &Case) -> Option<Finding> {
    let (max_age, settings) = (case.stream_config()?.max_age?, case.deadlines()?);
    let steps = u32::try_from(settings.backoff.len()).unwrap_or(u32::MAX);
    // With no limit, a message should at least live through the list and one retry.
    let attempts = case.max_deliver().or(case.pool_budget()).unwrap_or(steps.max(2));
    let listed = settings.backoff.iter().take(attempts as usize).copied();
    let repeated = settings.deadline(attempts).saturating_mul(attempts.saturating_sub(steps));
    let schedule = listed.fold(repeated, Duration::saturating_add);
    (max_age < schedule).then(|| {
        let evidence = format!(
            "The stream removes a message after {}, but the deadlines of {} add up to {}, before \
             any backlog or NAK delay. Its payload is gone before its retries end.",
            duration::format(max_age),
            counted(attempts, "attempt"),
            roughly(schedule),
        );
        let edit = |age: Duration| {
            let flag = format!("--max-age={}", duration::format(age).replace('µ', "u"));
            Some(shell_command("nats stream edit", &[case.identity.stream?], &[&flag, "--force"]))
        };
        let finding = Finding::new(Code::MaxAgeTooShort, Severity::Warning, evidence)
            .todo("Raise the stream's max_age, if it has the room, or shorten the retry schedule.")
            .futile("A higher MaxDeliver: the message is gone first.")
            .run(edit(Duration::from_secs(schedule.as_secs().saturating_add(1).saturating_mul(2))));
        Finding { rollback: edit(max_age), ..finding }
    })
}

pub(super) fn retention_loses_payload(case: &Case) -> Option<Finding> {
    let retention = case.stream_config()?.retention;
    if retention == Retention::Limits || !case.takes_acks() || case.pool_budget().is_some() {
        return None;
    }
    let terms = case.sample.map_or(0, |sample| sample.terms);
    let loses_exhausted = retention == Retention::Interest && case.max_deliver().is_some();
    let severity = if terms > 0 || loses_exhausted { Severity::Warning } else { Severity::Note };
    let evidence = format!(
        "Under {} retention a Term deletes the message at once, so its advisory finds no payload \
         to park.",
        retention.name()
    );
    let mut finding = Finding::new(Code::RetentionLosesPayload, severity, evidence);
    if terms > 0 {
        finding = finding.seen(format!("The sample heard {}.", counted(terms, "Term")));
    }
    if loses_exhausted {
        finding = finding.seen("An exhausted message can go too, at a restart or leader change.");
    }
    let todo = "Let the worker copy a message to the dead-letter stream before it settles it.";
    Some(finding.todo(todo).futile("A faster advisory service: the payload goes first."))
}

/// The sequence up to which a consumer is done. The floor passes an exhausted message only at an
/// ack that leaves nothing pending, but with nothing pending, all that was delivered is settled.
pub(crate) fn settled_through(view: &Consumer) -> Option<u64> {
    match view.counters.num_ack_pending? {
        0 => view.counters.delivered_stream_seq,
        _ => view.counters.ack_floor_stream_seq,
    }
}

pub(super) fn stranded(case: &Case) -> Option<Finding> {
    case.stream_config().filter(|stream| stream.retention == Retention::WorkQueue)?;
    let (severity, first, evidence) = match case.survey.stranded.get(&case.now.title()) {
        Some(found) => {
            let bound = if found.len() >= STRANDED_LISTED { "at least " } else { "" };
            let listed: Vec<_> = found.iter().take(5).map(u64::to_string).collect();
            let evidence = format!(
                "The work queue holds {bound}{} that the consumer has given up, starting at {}.",
                counted(found.len(), "message"),
                listed.join(", "),
            );
            (Severity::Error, *found.first()?, evidence)
        }
        None => {
            let stream = case.stream_views.iter().rfind(|view| view.counters.is_some())?;
            let state = stream.counters?;
            let earliest = case.snapshots().next()?;
            // A stream seen before the consumer still holds what has been acked since.
            let was_seen_later = stream.at.zip(earliest.at).is_none_or(|(it, other)| it >= other);
            let surplus = state.messages.saturating_sub(case.backlog()?);
            let is_own = !case.is_filtered() || state.consumer_count == 1;
            let has_given_up = case.redelivered() > 0 || case.max_deliver() == Some(1);
            let is_below = state.first_seq <= settled_through(earliest)?;
            if !(is_own
                && is_below
                && surplus > 0
                && (was_seen_later || has_given_up && case.backlog() == Some(0)))
            {
                return None;
            }
            let evidence = format!(
                "The work queue holds {} more than the consumer has to do, starting at {}, which \
                 the consumer has passed. It seems to have given them up.",
                count(surplus),
                state.first_seq,
            );
            (Severity::Warning, state.first_seq, evidence)
        }
    };
    let finding = Finding::new(Code::StrandedMessages, severity, evidence)
        .todo("Run the advisory service: it parks them, and they can then be replayed.")
        .futile("Raising MaxDeliver: that revives nothing.");
    Some(finding.run(get_command(case, first)).run(case.command("ackwise dlq serve", &[])))
}

pub(super) fn dead_letters_full(case: &Case) -> Option<Finding> {
    let source = case.identity.stream?;
    let name = ackwise_dlq::stream_name(source);
    let stream = case.streams.named(case.identity.account, &name).pop()?;
    let (config, state) = (stream.config.as_ref()?, stream.counters?);
    let share = |used: u64, limit: Option<u64>| limit.map_or(0.0, |it| used as f64 / it as f64);
    let used = share(state.messages, config.max_msgs).max(share(state.bytes, config.max_bytes));
    (used >= 0.9).then(|| {
        let severity = if used >= 0.99 { Severity::Error } else { Severity::Warning };
        let evidence = format!(
            "{name} is {} full. At its limit nothing can be parked, so failed messages stay in \
             the window.",
            percent(used)
        );
        Finding::new(Code::DeadLettersFull, severity, evidence)
            .todo("Replay or purge dead letters, or raise that stream's limits.")
            .futile("Discarding the oldest: each dead letter may be the only copy.")
            .run(Some(shell_command("ackwise dlq list", &[source], &[])))
    })
}
