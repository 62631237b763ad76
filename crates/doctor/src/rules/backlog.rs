//! Why messages wait.

use super::{by_trend, sample_command, window};
use crate::case::Case;
use crate::words::{count, counted, rate, roughly, roughly_seconds};
use crate::{Cause, Code, Finding, Severity, Trend};
use ackwise_snapshot::{Retention, Setting};

/// The one thing that holds the consumer back. Each candidate assumes that the earlier ones do not.
pub(super) fn limiting_factor(case: &Case) -> Option<Finding> {
    if case.now.paused_for.is_some() {
        return None;
    }
    let candidates = [nobody_pulling, window::full, no_acks, too_few_workers, unacked_growing];
    candidates.into_iter().find_map(|rule| rule(case)).or_else(|| standing(case))
}

pub(super) fn paused(case: &Case) -> Option<Finding> {
    let left = Some(case.now.paused_for?).filter(|left| !left.is_zero());
    let left = left.map(|left| format!(" for another {}", roughly(left))).unwrap_or_default();
    let finding = Finding::new(Code::Paused, by_trend(case), format!("Delivery is paused{left}."))
        .todo("Find out who paused it and why, then resume it.")
        .todo("Expect repeats on resuming: deadlines keep running during a pause.")
        .futile("More workers, or any change of settings.");
    Some(finding.run(case.command("nats consumer resume", &["--force"])))
}

pub(super) fn nobody_pulling(case: &Case) -> Option<Finding> {
    let delivered = match case.flow {
        Some(flow) => flow.deliveries.map_or(flow.backlog_change < 0.0, |count| count > 0),
        None => case.now.since_last_delivery.is_some_and(|since| since.as_secs() < 5),
    };
    // Workers whose slots are all busy ask for nothing either.
    let may_be_busy = case.unacked() > 0 && !case.is_push();
    let is_heartbeating =
        case.is_kept_alive() || case.sample.is_some_and(|sample| sample.heartbeats > 0);
    let has_waited = case.snapshots().all(|view| case.backlog_of(view) > Some(0));
    if case.is_asked()?
        || delivered
        || case.backlog()? == 0
        || !has_waited && case.unacked() > 0
        || case.acked_in_interval() && case.before?.counters.num_ack_pending == Some(0)
        || may_be_busy && (!case.is_silent() || is_heartbeating)
    {
        return None;
    }
    let nobody = if case.is_push() { "nobody is subscribed" } else { "no pull is open" };
    let last = case.now.since_last_delivery.map(roughly);
    let last = last
        .map(|last| format!(" The last delivery, heartbeat or delayed NAK was {last} ago."))
        .unwrap_or_default();
    let evidence = format!("There is a backlog of {} and {nobody}.{last}", count(case.backlog()?));
    let is_sure = case.flow.is_some() && has_waited || case.is_silent();
    let severity = if is_sure { Severity::Error } else { by_trend(case) };
    let finding = Finding::new(Code::NobodyPulling, severity, evidence)
        .todo("Check that the workers run, and use this account, stream and consumer name.")
        .todo("Look in their logs for permission errors, and for a fetch loop that has ended.")
        .futile("Any tuning: AckWait, BackOff and MaxAckPending act only on delivered messages.");
    Some(match may_be_busy {
        true => finding
            .seen(format!(
                "Workers took {} and never answered.",
                counted(case.unacked(), "message")
            ))
            .undecided(
                "Workers that are gone and workers whose every slot is stuck look alike here. \
                 The process list tells them apart, and a sample shows any heartbeats.",
            )
            .run(sample_command(case).filter(|_| case.sample.is_none())),
        false => finding,
    })
}

fn no_acks(case: &Case) -> Option<Finding> {
    let is_silent = case.is_silent();
    if !is_silent && !case.may_be_silent() || case.unacked() == 0 && case.trend() != Trend::Stalled
    {
        return None;
    }
    let evidence = format!(
        "No ack has come for {}, with {} delivered and room in the window.",
        roughly(if is_silent { case.silence() } else { case.since_ack() }),
        counted(case.unacked(), "message"),
    );
    if case.is_only_waiting() {
        let why = "Pulls are open and nothing is redelivered, so these are long jobs that send \
                   heartbeats, or retries waiting out a delay.";
        let finding = Finding::new(Code::NoAcks, Severity::Note, evidence).seen(why);
        return Some(finding.todo("Nothing, unless no job or delay of yours lasts this long."));
    }
    let severity = if is_silent || case.pending() > 0 { by_trend(case) } else { Severity::Note };
    let finding = Finding::new(Code::NoAcks, severity, evidence)
        .futile("A larger MaxAckPending: the window is not what holds them back.");
    let finding = match !is_silent || case.is_kept_alive() {
        true => finding.seen(
            "They may be newer than that: the server dates a heartbeat or a delayed NAK as it does \
             a delivery.",
        ),
        false => finding,
    };
    Some(match is_silent {
        true => window::explain_silence(case, finding),
        false => finding
            .todo("If a job can really take this long, say so with --handler-time.")
            .undecided(
                "Jobs that began after a quiet spell and wedged handlers that send heartbeats look \
                 alike in the counters. A sample that outlasts a job shows whether they finish.",
            )
            .run(sample_command(case)),
    })
}

fn too_few_workers(case: &Case) -> Option<Finding> {
    let (flow, before) = (case.flow?, case.before?);
    let queued = case.pending().saturating_sub(before.counters.num_pending?);
    let is_clear = queued as f64 > flow.noise(case.pending()) || flow.settled == Some(0);
    // Where its limit is not shown, the window may be what holds them back.
    let may_be_window = case.takes_acks() && case.settings(Setting::MaxAckPending).is_none();
    if may_be_window || case.trend() != Trend::Growing || queued == 0 || !is_clear {
        return None;
    }
    // A queue that was not there at the first look may be one burst.
    let is_lasting = before.counters.num_pending > Some(0);
    let severity = if is_lasting { Severity::Error } else { Severity::Warning };
    let evidence = format!("The queue grew by {} with room in the window.", count(queued));
    let mut finding = Finding::new(Code::TooFewWorkers, severity, evidence);
    if let (Some(came), Some(went)) = (flow.per_second(flow.arrived), flow.per_second(flow.settled))
    {
        finding = finding.seen(format!("{} arrive and {} are settled.", rate(came), rate(went)));
        let by_time = case.known.handler_time.map(|time| came * time.as_secs_f64());
        let by_slots = case.known.slots.filter(|_| went > 0.0).map(|n| f64::from(n) * came / went);
        finding = match by_slots.or(by_time) {
            Some(slots) => finding.todo(format!(
                "Run at least {} to keep up, and more to drain.",
                counted(slots.ceil() as u64, "handler slot"),
            )),
            None if went > 0.0 => finding.todo(format!(
                "Run at least {:.1} times the handler slots to keep up, and more to drain.",
                came / went
            )),
            None => finding,
        };
    }
    if flow.repeats_too_much() {
        finding = finding.todo("Deal with the redeliveries first: they take up the workers' time.");
    }
    let finding = finding
        .todo("Add workers or make the handler faster, if what it calls can take more.")
        .futile("A larger MaxAckPending: the workers do not fill the window that they have.")
        .futile("A longer AckWait: its clock starts only at delivery.");
    Some(match is_lasting {
        true => finding,
        false => finding.undecided("It may be one burst: look again, with a longer --interval."),
    })
}

fn unacked_growing(case: &Case) -> Option<Finding> {
    let held = case.before?.counters.num_ack_pending?;
    (case.trend() == Trend::Growing && case.unacked() > held).then(|| {
        let evidence = format!(
            "Messages awaiting an ack rose from {} to {}.",
            count(held),
            count(case.unacked())
        );
        let finding = Finding::new(Code::UnackedGrowing, Severity::Note, evidence)
            .todo("If load has just begun or risen, this levels off. If not, it fills the window.")
            .futile("Watching num_pending alone: this backlog has been delivered already.");
        let finding = window::explain_held(case, finding);
        match finding.causes.contains(&Cause::ClientBuffers) {
            true => Finding { severity: Severity::Warning, ..finding },
            false => finding,
        }
    })
}

fn standing(case: &Case) -> Option<Finding> {
    let flow = case.flow.filter(|_| case.trend() == Trend::Steady)?;
    let wait = case.pending() as f64 / flow.per_second(flow.settled).filter(|rate| *rate > 0.0)?;
    (wait > flow.seconds? && case.pending() >= 10).then(|| {
        let evidence = format!(
            "The workers only just keep up, so a new message waits about {}.",
            roughly_seconds(wait)
        );
        Finding::new(Code::StandingBacklog, Severity::Note, evidence)
            .todo("Add workers, if that wait is too long: it will not shrink by itself.")
    })
}

pub(super) fn pulls_at_limit(case: &Case) -> Option<Finding> {
    // A limit of a few pulls is meant to be reached.
    let limit = case.config?.max_waiting.filter(|limit| *limit >= 10)?;
    (case.now.counters.num_waiting? >= limit).then(|| {
        let evidence =
            format!("All {} places for pulls are taken; more are refused.", count(limit));
        Finding::new(Code::PullsAtLimit, Severity::Warning, evidence)
            .todo("Open fewer pulls, or create the consumer anew with a higher max_waiting.")
            .futile("An edit: the server does not let max_waiting change.")
    })
}

/// A limit that drops undelivered messages makes a growing backlog look steady.
pub(super) fn discarded(case: &Case) -> Option<Finding> {
    let (flow, before, config) = (case.flow?, case.before?, case.stream_config()?);
    let mut states = case.stream_views.iter().filter_map(|view| view.counters);
    let (old, new) = (states.next()?, states.next_back()?);
    let near = |used: u64, limit: Option<u64>| limit.is_some_and(|it| used >= it - it / 20);
    let is_full = near(new.messages, config.max_msgs) || near(new.bytes, config.max_bytes);
    let limit = match config.max_age {
        _ if is_full && !config.discards_new => "size",
        Some(_) => "age",
        None => return None,
    };
    // The stream's start moved further past the consumer than the consumer's deliveries account for.
    let next = before.counters.delivered_stream_seq?.saturating_add(1).max(old.first_seq);
    let overtaken = new.first_seq.saturating_sub(next).saturating_sub(flow.deliveries?);
    let had_queue = case.snapshots().all(|view| view.counters.num_pending > Some(0));
    let is_own = !case.is_filtered();
    // Where acks remove messages too, those of other consumers or of a later moment move its start.
    let seen = case.stream_views.iter().rfind(|view| view.counters.is_some())?.at;
    let is_idle = flow.deliveries == Some(0);
    let was_seen_first = seen.zip(case.now.at).is_some_and(|(stream, consumer)| stream <= consumer);
    let is_loss = match config.retention {
        Retention::Limits => is_own || is_idle,
        _ => is_own && (is_idle || was_seen_first),
    };
    (had_queue && overtaken > 0 && is_loss).then(|| {
        let evidence = format!(
            "The stream's {limit} limit, or a purge, removed {} that this consumer had not reached{}.",
            counted(overtaken, "message"),
            if is_own { "" } else { ", on its subjects or others" },
        );
        let severity = if is_own { Severity::Error } else { Severity::Warning };
        Finding::new(Code::BacklogDiscarded, severity, evidence)
            .todo("Raise the limit now, then catch up. No advisory records such a loss.")
            .futile("Watching num_pending: the loss keeps it flat.")
    })
}
