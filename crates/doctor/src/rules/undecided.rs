//! Work and no ack, before that proves a stall.

use super::NOT_HEALTH;
use crate::case::Case;
use crate::words::{count, roughly};
use crate::{Code, Finding, Severity};
use ackwise_snapshot::duration;
use std::time::Duration;

const LONGEST_SAMPLE: u64 = 120;
const LONGEST_LOOK: u64 = 3600;

/// A note, since slow jobs look the same. It still keeps the verdict from being "fine".
pub(super) fn no_ack_yet(case: &Case) -> Option<Finding> {
    let backlog = case.backlog().filter(|_| case.is_undecided())?;
    let evidence = format!("No ack came between the snapshots, with {} to do.", count(backlog));
    let finding = Finding::new(Code::NoAckYet, Severity::Note, evidence)
        .undecided(format!(
            "Slow jobs and a consumer that has just stopped look alike. A look that outlasts {} \
             tells them apart.",
            roughly(case.patience())
        ))
        .todo("Look again for longer. If a job can outlast that, say so with --handler-time.")
        .futile(NOT_HEALTH);
    Some(finding.run(longer_look(case)))
}

/// Whether a finding already says why no ack came, as one about a setting does not.
pub(super) fn explains_silence(finding: &Finding) -> bool {
    use Code::{NoAcks, NobodyPulling, Paused, RedeliveryGrowing, WindowFull};
    finding.severity == Severity::Error
        && matches!(finding.code, NobodyPulling | Paused | WindowFull | NoAcks | RedeliveryGrowing)
}

fn longer_look(case: &Case) -> Option<String> {
    let seconds = case.patience().as_secs().saturating_add(5).clamp(10, LONGEST_LOOK);
    let flag = |name, time| format!("--{name}={}", duration::format(time));
    let flags = [
        (seconds <= LONGEST_SAMPLE).then(|| "--sample".to_owned()),
        case.known.handler_time.map(|time| flag("handler-time", time)),
        Some(flag("interval", Duration::from_secs(seconds))),
    ];
    let flags: Vec<_> = flags.iter().flatten().map(String::as_str).collect();
    case.command("ackwise doctor", &flags)
}
