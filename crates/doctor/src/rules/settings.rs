//! Consumer settings that are traps.

use super::RULE_OUT;
use crate::case::Case;
use crate::{Code, Finding, Severity};
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::duration::format;
use ackwise_snapshot::{AckPolicy, Retention, Setting};
use semver::Version;
use std::time::Duration;

/// Below this, a network hiccup or a garbage collection is enough to miss a deadline.
const SHORTEST_SANE_DEADLINE: Duration = Duration::from_millis(100);

pub(super) fn ack_policy(case: &Case) -> Option<Finding> {
    let finding = |severity, evidence| {
        Finding::new(Code::UnsafeAckPolicy, severity, evidence)
            .todo("For a work queue, create the consumer anew with ack policy explicit.")
            .futile("An edit: the server does not let the ack policy change.")
    };
    match case.config?.ack_policy? {
        AckPolicy::None => Some(finding(
            // Watchers and ordered readers run like this on purpose; a file rarely means it.
            if case.backlog().is_some() { Severity::Note } else { Severity::Warning },
            "The ack policy is none, which is also what a NACK resource or a --config file gets \
             by leaving it out. A message is done once it is sent, and nothing is ever retried.",
        )),
        AckPolicy::All => Some(finding(
            if case.now.counters.num_waiting > Some(1) {
                Severity::Warning
            } else {
                Severity::Note
            },
            "The ack policy is all: one ack also settles every earlier message, even one that \
             another handler has failed or still holds.",
        )),
        AckPolicy::Explicit | AckPolicy::FlowControl => None,
    }
}

pub(super) fn deadline_too_short(case: &Case) -> Option<Finding> {
    let settings = case.deadlines()?;
    let shortest = settings.backoff.iter().copied().min().unwrap_or(settings.ack_wait);
    let handler = case.known.handler_time.filter(|_| !sends_heartbeats(case));
    let (severity, cause) = match handler {
        _ if shortest.is_zero() => {
            (Severity::Error, "Older servers redeliver at once, and 2.15 never times out.".into())
        }
        _ if shortest == Duration::from_nanos(1) => {
            (Severity::Error, "That is what a NACK resource gets when ackWait is left out.".into())
        }
        _ if shortest < Duration::from_millis(1) => {
            (Severity::Error, "That is a slip of units: the API counts in nanoseconds.".into())
        }
        Some(time) if time >= shortest => (
            Severity::Error,
            format!("A handler takes {}, so without heartbeats it runs twice.", format(time)),
        ),
        Some(time) if time > shortest / 2 => (
            Severity::Warning,
            format!("A handler takes {}, which leaves little for a slow one.", format(time)),
        ),
        _ if shortest < SHORTEST_SANE_DEADLINE => (
            Severity::Warning,
            "Any pause of a worker or the network outlasts it. Were seconds meant?".into(),
        ),
        _ => return None,
    };
    let is_slip = shortest < SHORTEST_SANE_DEADLINE;
    let longer = (handler.unwrap_or_default().saturating_mul(3)).max(if is_slip {
        ConsumerSettings::default().ack_wait
    } else {
        Duration::ZERO
    });
    let evidence = format!("The deadline is {}. {cause}", format(shortest));
    let finding = Finding::new(Code::DeadlineTooShort, severity, evidence)
        .todo(RULE_OUT)
        .todo(format!("Then send in-progress heartbeats, or allow about {}.", format(longer)))
        .futile("More attempts: each meets the same deadline.");
    Some(finding.change(case.change(|settings| {
        settings.ack_wait = longer.max(settings.deadline(1));
        settings.backoff.clear();
    })))
}

pub(super) fn backoff_replaces_ack_wait(case: &Case) -> Option<Finding> {
    let settings = case.deadlines()?;
    let first = *settings.backoff.first()?;
    // The server overwrites AckWait, so only a file still shows what was asked for.
    let mut configs = case.views.iter().filter_map(|view| view.config.as_ref());
    let asked = configs
        .find(|it| {
            it.ack_wait_given
                && it.settings.backoff.first() == Some(&first)
                && it.settings.ack_wait != first
        })
        .map(|config| config.settings.ack_wait);
    let evidence = match asked {
        Some(asked) => format!("The first deadline is {}, not {}:", format(first), format(asked)),
        None => format!("The first deadline is {}, whatever AckWait was set to:", format(first)),
    };
    let is_hurting =
        case.flow.map_or(case.redelivered() > case.unacked() / 2, |it| it.repeats_too_much());
    let is_tight = match case.known.handler_time {
        Some(time) => time > first / 2,
        None => first < Duration::from_secs(1) || is_hurting,
    };
    let is_trap = asked.is_some_and(|asked| asked > first) || is_tight && !sends_heartbeats(case);
    let severity = if is_trap { Severity::Warning } else { Severity::Note };
    let longer = asked.unwrap_or(ConsumerSettings::default().ack_wait).max(first);
    let finding = Finding::new(Code::BackoffReplacesAckWait, severity, evidence)
        .seen("BackOff is a list of deadlines, not of pauses, and its first step replaces AckWait.")
        .todo("To space out retries, drop BackOff and let the workers NAK with a delay.")
        .futile("Setting AckWait while the list is there: the server overwrites it.");
    Some(match is_trap {
        true => finding.todo(RULE_OUT).change(case.change(|settings| {
            settings.ack_wait = longer;
            settings.backoff.clear();
        })),
        false => finding,
    })
}

fn sends_heartbeats(case: &Case) -> bool {
    case.pool_budget().is_some() || case.sample.is_some_and(|sample| sample.heartbeats > 0)
}

pub(super) fn unbounded_retries(case: &Case) -> Option<Finding> {
    // The advisory service must never give an advisory up.
    let is_our_reader = case.identity.name.is_some_and(|name| name.starts_with("ACKWISE_"));
    let is_unbounded = case.settings(Setting::MaxDeliver)?.max_deliver.is_none();
    (is_unbounded && case.pool_budget().is_none() && !is_our_reader).then(|| {
        let evidence = "MaxDeliver is unlimited. Unless the workers give up by themselves, a \
                        message that always fails keeps its place in the window for good.";
        let finding = Finding::new(Code::UnboundedRetries, Severity::Warning, evidence)
            .todo("Let the workers park a message after a budget of attempts.")
            .todo("Or start `ackwise dlq serve` for this consumer, and only then set MaxDeliver.")
            .futile("MaxDeliver alone: exhausted messages would vanish without a record.");
        let keeps_no_metadata =
            case.server_version().is_some_and(|it| *it < Version::new(2, 10, 0));
        let finding = match keeps_no_metadata {
            true => {
                finding.undecided("A pool cannot note its budget on this server: ask the workers.")
            }
            false => finding,
        };
        finding.run(case.command("ackwise dlq serve", &[]))
    })
}

pub(super) fn known_server_fault(case: &Case) -> Option<Finding> {
    let version = case.server_version()?;
    let settings = &case.config.filter(|_| case.takes_acks())?.settings;
    let is_before = |minor, patch| *version < Version::new(2, minor, patch);
    let is_finite = case.max_deliver().is_some();
    let stream = case.stream_config();
    let is_interest = stream.is_some_and(|it| it.retention == Retention::Interest);
    let removes_acked = is_interest
        || stream.is_some_and(|it| it.retention == Retention::WorkQueue && it.replicas > 1);
    let faults = [
        (
            is_before(10, 23) && settings.backoff.len() > 1,
            Severity::Warning,
            "A message on a long BackOff step delays the expiry of others (fixed in 2.10.23).",
        ),
        (
            !is_before(10, 0) && is_before(11, 0) && is_finite && removes_acked,
            Severity::Warning,
            "It drops exhausted messages from this kind of stream at a restart or leader change.",
        ),
        (
            is_before(10, 0) && is_interest,
            Severity::Warning,
            "It can lose unacked messages from an interest stream at a restart.",
        ),
        (
            is_before(10, 4),
            Severity::Note,
            "It ignores a Term that gives a reason, and redelivers (fixed in 2.10.4).",
        ),
        (
            is_before(10, 0) && is_finite,
            Severity::Note,
            "After a restart it counts exhausted messages as pending, and repeats their advisories.",
        ),
    ];
    let met = || faults.iter().filter(|(is_met, ..)| *is_met);
    let severity = met().map(|(_, severity, _)| *severity).max()?;
    let finding =
        Finding::new(Code::KnownServerFault, severity, format!("This is nats-server {version}."));
    Some(
        met()
            .fold(finding, |finding, (.., fault)| finding.seen(fault))
            .todo("Upgrade the servers.")
            .futile("A newer client library: the fault is the server's."),
    )
}
