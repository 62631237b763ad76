//! Who holds the places in the window.

use super::{backlog, by_trend, sample_command};
use crate::case::Case;
use crate::words::{count, counted, roughly, roughly_seconds};
use crate::{Cause, Code, Finding, Sample, Severity, Trend};

pub(super) fn full(case: &Case) -> Option<Finding> {
    let (evidence, window) = (full_in_words(case)?, case.window()?);
    let is_gaining = case.trend() == Trend::Draining;
    let is_smaller_than_pool = case.known.slots.is_some_and(|slots| u64::from(slots) > window);
    let severity =
        if is_gaining && !is_smaller_than_pool { Severity::Note } else { by_trend(case) };
    let finding = Finding::new(Code::WindowFull, severity, evidence);
    let finding = match case.redelivered().min(case.unacked()) {
        repeated if repeated > case.unacked() / 4 => {
            finding.seen(format!("Up to {} of them have been delivered before.", count(repeated)))
        }
        _ => finding,
    };
    let finding = match case.is_silent() {
        true => {
            explain_silence(case, finding.seen(format!("No ack for {}.", roughly(case.silence()))))
        }
        false => explain_held(case, finding),
    };
    let finding = match finding.causes.as_slice() {
        [Cause::ClientBuffers] => finding,
        [] => finding.futile("More workers, unless these sit in buffers: all share this window."),
        _ => finding.futile("More workers: they all share this one window."),
    };
    Some(match finding.causes.contains(&Cause::WindowSmallerThanPool) {
        true => finding,
        false => finding.futile(
            "Raising MaxAckPending because it is full: whatever holds these places takes the new \
             ones too, and more work lands on what is already slow.",
        ),
    })
}

/// A full window that is only what absent workers left behind.
pub(super) fn abandoned(case: &Case) -> Option<Finding> {
    backlog::nobody_pulling(case).filter(|_| case.now.paused_for.is_none())?;
    let finding = Finding::new(Code::WindowFull, Severity::Warning, full_in_words(case)?)
        .todo("Get the workers pulling again: these messages come first, and free their places.");
    Some(finding.futile("Raising MaxAckPending: nobody would take the new places."))
}

fn full_in_words(case: &Case) -> Option<String> {
    let window = case.window().filter(|_| case.is_window_full())?;
    // A window of a few places, kept for ordering, is full whenever there is work.
    (case.pending() > 0 || window >= 10).then(|| {
        format!(
            "{} of the {} places in the window are taken, and {} wait behind it.",
            count(case.unacked()),
            count(window),
            count(case.pending()),
        )
    })
}

/// Why delivered messages get no ack at all.
pub(super) fn explain_silence(case: &Case, finding: Finding) -> Finding {
    const UNSTICK: &str = "Take a stack dump of a worker, then restart it. Give the handler and \
                           each call that it makes a timeout.";
    let repeats = case.flow.and_then(|flow| flow.redeliveries).unwrap_or_default();
    match case.sample {
        Some(sample) if sample.delayed_naks > 0 => retries_waiting(
            finding,
            format!("The sample heard {}.", counted(sample.delayed_naks, "delayed NAK")),
        ),
        Some(sample) if sample.plain_naks > 0 => finding
            .because(Cause::NakLoop, "The workers NAK everything that they get.")
            .todo("Read the workers' errors: every attempt fails."),
        Some(sample) if sample.heartbeats > 0 => finding
            .because(Cause::WedgedHandlers, "The handlers send heartbeats and finish nothing.")
            .todo("If a job can really take this long, say so with --handler-time.")
            .todo(UNSTICK),
        Some(_) if repeats > 0 => finding
            .because(Cause::WedgedHandlers, "Messages are taken again and never answered.")
            .todo("Check whether the workers keep restarting. If not, they are stuck.")
            .todo(UNSTICK),
        // With a pull open, the server would have sent an expired message again.
        Some(_)
            if case.is_asked() == Some(true)
                && case.now.since_last_delivery > Some(case.patience()) =>
        {
            retries_waiting(finding, "Pulls are open, nothing expires and no heartbeat comes.")
        }
        _ => finding
            .todo("Read the workers' errors.")
            .todo(UNSTICK)
            .undecided(
                "Wedged handlers and retries that wait out long delays look alike in the counters. \
             A sample of the workers' replies that outlasts the deadline tells them apart.",
            )
            .run(sample_command(case)),
    }
}

/// Where the delivered messages are, while the consumer is not silent.
pub(super) fn explain_held(case: &Case, finding: Finding) -> Finding {
    let held = case.unacked() as f64;
    let slots = case.known.slots.map(f64::from);
    let settle_rate = case.flow.and_then(|flow| flow.per_second(flow.settled));
    let settle_rate = settle_rate.filter(|rate| *rate > 0.0);
    // Little's law: how long a place is held, and how many of them handlers account for.
    let finding = match settle_rate {
        Some(rate) => finding.seen(format!("Each is held about {}.", roughly_seconds(held / rate))),
        None => finding,
    };
    let by_time = settle_rate.zip(case.known.handler_time).map(|(r, time)| r * time.as_secs_f64());
    let running = slots.into_iter().chain(by_time).reduce(f64::min);
    let is_elsewhere = running.is_some_and(|running| running < held / 2.0);
    let waiting = case.sample.map(|sample| sample.places_waiting().min(held));
    let pool = case
        .known
        .slots
        .filter(|slots| case.is_window_full() && Some(u64::from(*slots)) > case.window());

    if let Some(waiting) = waiting.filter(|waiting| *waiting >= held / 3.0) {
        let evidence = format!("Delayed NAKs account for about {}.", count(waiting as u64));
        return retries_waiting(finding, evidence);
    }
    if let Some(sample) = case.sample.filter(|sample| is_overtaken(case, sample)) {
        return explain_overtaken(case, sample, finding);
    }
    if let Some(slots) = pool.filter(|_| !is_elsewhere) {
        let raised = slots.saturating_add(slots / 2);
        let finding = match case.sample.is_some() || by_time.is_some() {
            true => finding,
            false => {
                finding.undecided("Waiting retries may hold places too: a sample counts them.")
            }
        };
        return finding
            .because(Cause::WindowSmallerThanPool, format!("The workers have {slots} slots."))
            .todo(format!(
                "If what the handlers call can take {slots} at once, raise MaxAckPending to about \
                 {raised}, which leaves room for retries. A small window may be there for ordering."
            ))
            .change(case.change(|settings| settings.max_ack_pending = Some(raised)));
    }
    let is_answered = case.sample.is_some_and(|sample| sample.acks > 0);
    if is_elsewhere && is_answered {
        return finding
            .because(Cause::ClientBuffers, "Most are neither in a handler nor waiting to retry.")
            .todo("Fetch no more than the free handler slots: a deadline runs in the buffer too.")
            .todo("Then add handler slots, if the backlog still grows.");
    }
    if is_answered || by_time.is_some() && !is_elsewhere {
        let finding = finding
            .because(Cause::SlowHandlers, "The workers hold them, and do finish them.")
            .todo("Find where the handlers' time goes: downstream latency, locks, CPU throttling.");
        return match slots {
            Some(_) => finding,
            None => finding.undecided(
                "Give --slots and --handler-time: they show whether the window is smaller than \
                 the pool, or its messages sit in the workers' buffers.",
            ),
        };
    }
    let measure = match is_elsewhere {
        true => {
            "Handlers account for less than half. The rest wait out retry delays or sit in the \
             workers' buffers, and a sample of the workers' replies tells which."
        }
        false => {
            "Slow handlers, retries that wait out delays and a window smaller than the pool look \
             alike in the counters. A sample, with --slots and --handler-time, tells them apart."
        }
    };
    let finding = finding.todo("Find out what holds the places before you change a setting.");
    finding.undecided(measure).run(sample_command(case))
}

/// New messages pass through a few places, while most of those from before the sample stay put.
fn is_overtaken(case: &Case, sample: &Sample) -> bool {
    let held = case.before.and_then(|before| before.counters.num_ack_pending).unwrap_or_default();
    sample.earlier_answered < held.min(case.unacked()) / 2
        && sample.later_answered / 2 > sample.earlier_answered
}

fn explain_overtaken(case: &Case, sample: &Sample, finding: Finding) -> Finding {
    let finding = finding.seen("Most did not move during the sample, while new messages passed.");
    if sample.heartbeats >= case.unacked() / 2 {
        return finding
            .because(Cause::WedgedHandlers, "Heartbeats keep them alive.")
            .todo("Take a stack dump of a worker, and give the handler a timeout.");
    }
    if sample.seconds > case.patience().as_secs_f64() && sample.repeats < case.unacked() / 2 {
        return retries_waiting(finding, "They outlasted the deadline and did not come back.");
    }
    let measure = "They are retries delayed before the sample began, very slow jobs, or messages \
                   of a dead worker. A sample that outlasts the deadline tells which.";
    finding
        .todo("Read the workers' errors and restart counts.")
        .undecided(measure)
        .run(sample_command(case))
}

fn retries_waiting(finding: Finding, evidence: impl AsRef<str>) -> Finding {
    finding
        .because(Cause::RetriesWaiting, evidence)
        .seen("A retry keeps its place while it waits out its delay.")
        .todo("Fix what fails. Park what can never succeed at once, and shorten long delays.")
        .todo(
            "If this much failure is normal, size the window for it: `ackwise init`, then `tune`.",
        )
}
