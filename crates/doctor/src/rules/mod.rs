//! The rules. Each looks at one case and gives at most one finding.

mod backlog;
mod data;
pub(crate) mod redelivery;
mod settings;
pub(crate) mod storage;
mod undecided;
mod window;

use crate::case::Case;
use crate::{Finding, Severity, Trend};
use ackwise_snapshot::{duration, shell_command};
use std::cmp::Reverse;
use std::time::Duration;

type Rule = fn(&Case) -> Option<Finding>;

/// These need a leader's counters.
const ON_COUNTERS: [Rule; 7] = [
    backlog::discarded,
    backlog::limiting_factor,
    window::abandoned,
    redelivery::growing,
    redelivery::gauge,
    backlog::pulls_at_limit,
    storage::stranded,
];

const ON_SETTINGS: [Rule; 10] = [
    backlog::paused,
    settings::ack_policy,
    settings::deadline_too_short,
    settings::backoff_replaces_ack_wait,
    settings::unbounded_retries,
    storage::dead_letters_full,
    storage::no_advisory_capture,
    storage::max_age_too_short,
    storage::retention_loses_payload,
    settings::known_server_fault,
];

/// What not to do with missing telemetry.
pub(crate) const NOT_HEALTH: &str = "Reading this as healthy, or as lag: it is neither.";

/// What must be ruled out before anyone lengthens a deadline.
const RULE_OUT: &str = "Before you lengthen the deadline, rule out worker restarts, downstream \
    latency and CPU throttling: a longer one hides each of them, and delays every recovery.";

pub(crate) fn findings(case: &Case) -> Vec<Finding> {
    let on_counters = ON_COUNTERS.into_iter().filter(|_| case.backlog().is_some());
    let rules = [data::missing as Rule].into_iter().chain(on_counters).chain(ON_SETTINGS);
    let mut findings: Vec<_> =
        rules.chain([data::partial as Rule]).filter_map(|rule| rule(case)).collect();
    if !findings.iter().any(undecided::explains_silence) {
        findings.splice(..0, undecided::no_ack_yet(case));
    }
    findings.sort_by_key(|finding| Reverse(finding.severity));
    findings
}

/// A bottleneck is an error while the consumer falls behind.
fn by_trend(case: &Case) -> Severity {
    match case.trend() {
        Trend::Stalled | Trend::Growing => Severity::Error,
        Trend::Unknown if case.is_silent() && case.pending() > 0 => Severity::Error,
        _ => Severity::Warning,
    }
}

/// Shows one stored message.
fn get_command(case: &Case, sequence: u64) -> Option<String> {
    Some(shell_command("nats stream get", &[case.identity.stream?, &sequence.to_string()], &[]))
}

/// Asks for a sample that outlasts two deadlines, so that a message is seen to expire.
fn sample_command(case: &Case) -> Option<String> {
    let deadline = case.deadlines().map_or(Duration::ZERO, |settings| settings.deadline(1));
    let seconds = deadline.as_secs().saturating_mul(2).saturating_add(5).clamp(10, 120);
    let interval = format!("--interval={}", duration::format(Duration::from_secs(seconds)));
    case.command("ackwise doctor", &["--sample", &interval])
}
