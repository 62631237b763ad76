//! What the evidence does not show.

use super::NOT_HEALTH;
use crate::case::Case;
use crate::evidence::has_counters;
use crate::{Code, Finding, Severity};
use ackwise_snapshot::{Leadership, Setting};

pub(super) fn missing(case: &Case) -> Option<Finding> {
    let finding = |code, evidence: String| {
        let info = case.command("nats consumer info", &["--json"]);
        Some(Finding::new(code, Severity::Warning, evidence).futile(NOT_HEALTH).run(info))
    };
    match &case.now.leadership {
        Leadership::Leader => {}
        Leadership::FollowerOf(leader) => {
            let evidence = "This is a follower's view, which knows neither backlog nor pulls.";
            let todo = format!("Take /jsz from {leader}, or ask through the API.");
            return Some(finding(Code::NotLeader, evidence.into())?.todo(todo));
        }
        Leadership::Leaderless => {
            let evidence = "The consumer has no leader, so nothing is delivered or counted.";
            let todo = "Bring back enough of its replicas for a quorum, then look again.";
            return Some(finding(Code::NotLeader, evidence.into())?.todo(todo));
        }
    }
    if let Some(mismatch) = case.mismatch {
        let evidence = format!("The snapshots cannot be compared: {mismatch}.");
        let todo = "Give two snapshots of one consumer, the earlier one first.";
        return Some(finding(Code::NoData, evidence)?.todo(todo));
    }
    let lacks = lacks(case, true);
    let evidence = format!("The input does not show {}.", lacks.join(", "));
    let todo = "Save the whole consumer info, or add &config=true to /jsz.";
    Some(finding(Code::NoData, evidence).filter(|_| !lacks.is_empty())?.todo(todo))
}

pub(super) fn partial(case: &Case) -> Option<Finding> {
    let mut unchecked = lacks(case, false);
    if case.stream_config().is_none() {
        unchecked.push("the stream's retention and limits");
    }
    if case.max_deliver().is_some() && super::storage::is_captured(case).is_none() {
        unchecked.push("whether a stream captures the advisories of exhausted messages");
    }
    if case.flow.is_some_and(|flow| flow.seconds.is_none()) {
        unchecked.push("the time between the snapshots (give --interval)");
    }
    if case.survey.sample.is_some() && case.sample.is_none() {
        unchecked.push("the workers' replies: the server got acks that the sample could not hear");
    }
    (!unchecked.is_empty()).then(|| {
        let evidence = format!("Not seen, so not checked: {}.", unchecked.join("; "));
        Finding::new(Code::PartialData, Severity::Note, evidence)
            .todo("Give fuller output, or ask the server as a user who may also read streams.")
    })
}

/// What the output leaves out: either what a verdict needs, or the rest.
fn lacks(case: &Case, essential: bool) -> Vec<&'static str> {
    let counters = &case.now.counters;
    let (is_counted, acks) = (has_counters(case.now), case.takes_acks());
    let no_setting = |setting| acks && case.settings(setting).is_none();
    [
        ("num_pending", true, is_counted && counters.num_pending.is_none()),
        ("num_ack_pending", true, is_counted && acks && counters.num_ack_pending.is_none()),
        ("max_ack_pending", true, no_setting(Setting::MaxAckPending)),
        ("ack_wait", false, acks && case.deadlines().is_none()),
        ("backoff", false, no_setting(Setting::Backoff)),
        ("max_deliver", false, no_setting(Setting::MaxDeliver)),
        ("num_waiting", false, is_counted && case.is_asked().is_none()),
        ("the delivery counters", false, is_counted && counters.deliveries.is_none()),
    ]
    .into_iter()
    .filter_map(|(what, needed, lacking)| (lacking && needed == essential).then_some(what))
    .collect()
}
