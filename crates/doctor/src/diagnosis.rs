//! The answer: each consumer's trend and findings, worst first.

use crate::case::Case;
use crate::evidence::{Gap, Streams, has_counters};
use crate::words::{count, rate, roughly, roughly_seconds};
use crate::{
    Code, Evidence, Finding, Flow, Known, Recovery, Sample, Settings, Severity, Trend, rules,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// The version of the files in an evidence folder.
pub(crate) const FORMAT: u32 = 1;

/// What the doctor found. It displays as a page for a terminal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    /// The version of this layout.
    pub format: u32,
    /// Worst first. With nothing to diagnose, one nameless entry says so.
    pub consumers: Vec<Diagnosed>,
}

/// One consumer's state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosed {
    /// The account, which only `/jsz` names.
    pub account: Option<String>,
    /// Its stream's name.
    pub stream: Option<String>,
    /// Its own name.
    pub name: Option<String>,
    /// Where its backlog is going.
    pub trend: Trend,
    /// The same in a sentence.
    pub summary: String,
    /// When a draining backlog will be gone, at this pace.
    pub empty_in_seconds: Option<f64>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The settings in force, if the evidence shows them all.
    pub settings: Option<Settings>,
    /// The counters of the one or two snapshots, oldest first.
    pub snapshots: Vec<Reading>,
    /// What moved between two snapshots.
    pub flow: Option<Flow>,
    /// The workers' replies, if they were sampled.
    pub sample: Option<Sample>,
    /// How it compares with an earlier diagnosis.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<Recovery>,
}

/// The worst that a diagnosis says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Warnings at most.
    Fine,
    /// Telemetry is missing, or there is work and no ack has been seen yet.
    CouldNotTell,
    /// An error-level finding, or a failed check of recovery.
    Failed,
}

/// The counters that are called lag, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    /// When.
    pub at: Option<Timestamp>,
    /// Messages never delivered yet.
    pub num_pending: Option<u64>,
    /// Messages delivered and not settled.
    pub num_ack_pending: Option<u64>,
    /// Unacked messages that were delivered more than once, exhausted ones included.
    pub num_redelivered: Option<u64>,
    /// Open pull requests.
    pub num_waiting: Option<u64>,
}

impl Diagnosis {
    /// Diagnoses every consumer in the evidence. It reads no clock and asks no server.
    pub fn of(evidence: &Evidence, known: Known) -> Self {
        let streams = Streams::new(&evidence.saved.streams);
        let groups = evidence.by_consumer();
        let cases = groups.iter().filter_map(|(identity, views)| {
            Case::new(*identity, views, &streams, &evidence.survey, known)
        });
        let mut consumers: Vec<_> = cases.map(|case| Diagnosed::of(&case)).collect();
        consumers.extend(evidence.survey.gaps.iter().map(Diagnosed::unseen));
        if consumers.is_empty() {
            let cause = "there is no such consumer in what was read".into();
            consumers.push(Diagnosed::unseen(&Gap { stream: None, consumer: None, cause }));
        }
        consumers.sort_by_cached_key(|one| {
            let backlog = one.snapshots.last().and_then(|reading| reading.num_pending);
            Reverse((one.verdict(), one.severity(), one.trend, backlog))
        });
        Self { format: FORMAT, consumers }
    }

    /// The worst over all consumers.
    pub fn verdict(&self) -> Verdict {
        self.consumers.iter().map(Diagnosed::verdict).max().unwrap_or(Verdict::CouldNotTell)
    }
}

impl Diagnosed {
    fn of(case: &Case) -> Self {
        let trend = case.trend();
        let empty_in_seconds = case
            .flow
            .filter(|_| trend == Trend::Draining)
            .and_then(|flow| Some(case.backlog()? as f64 / -flow.backlog_change * flow.seconds?));
        let readings = case.snapshots().filter(|view| has_counters(view)).map(|view| Reading {
            at: view.at,
            num_pending: view.counters.num_pending,
            num_ack_pending: view.counters.num_ack_pending,
            num_redelivered: view.counters.num_redelivered,
            num_waiting: view.counters.num_waiting,
        });
        let config = case.config.filter(|config| config.unknown.is_empty() && case.takes_acks());
        Self {
            account: case.identity.account.map(Into::into),
            stream: case.identity.stream.map(Into::into),
            name: case.identity.name.map(Into::into),
            trend,
            summary: summary(case, empty_in_seconds),
            empty_in_seconds,
            findings: rules::findings(case),
            settings: config.map(|config| (&config.settings).into()),
            snapshots: readings.collect(),
            flow: case.flow,
            sample: case.sample.cloned(),
            recovery: None,
        }
    }

    pub(crate) fn unseen(gap: &Gap) -> Self {
        let evidence = format!("No consumer could be read: {}.", gap.cause);
        let finding = Finding::new(Code::NoData, Severity::Warning, evidence)
            .todo("Check the names, the account or domain, and this user's permissions.")
            .todo("Save /jsz with ?consumers=true&config=true, or `nats consumer info` itself.")
            .futile(rules::NOT_HEALTH);
        Self {
            account: None,
            stream: gap.stream.clone(),
            name: gap.consumer.clone(),
            trend: Trend::Unknown,
            summary: "There is no telemetry to judge by.".into(),
            empty_in_seconds: None,
            findings: vec![finding],
            settings: None,
            snapshots: Vec::new(),
            flow: None,
            sample: None,
            recovery: None,
        }
    }

    /// The severity of its worst finding.
    pub fn severity(&self) -> Option<Severity> {
        self.findings.iter().map(|finding| finding.severity).max()
    }

    /// Its finding with this code.
    pub fn finding(&self, code: Code) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.code == code)
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let own = if self.severity() == Some(Severity::Error) {
            Verdict::Failed
        } else if self.findings.iter().any(Finding::is_missing_data)
            || self.finding(Code::NoAckYet).is_some()
        {
            Verdict::CouldNotTell
        } else {
            Verdict::Fine
        };
        self.recovery.as_ref().map_or(own, |recovery| own.max(recovery.verdict()))
    }
}

fn summary(case: &Case, empty_in_seconds: Option<f64>) -> String {
    let Some(backlog) = case.backlog() else {
        return match has_counters(case.now) {
            true => "There is no telemetry to judge by.".into(),
            false => "Only the settings were checked.".into(),
        };
    };
    let size = count(backlog);
    let Some(flow) = case.flow else {
        return format!("The backlog is {size}. A second snapshot would show where it is going.");
    };
    let change = flow.backlog_change.abs();
    let pace = flow.seconds.map_or_else(|| count(change as u64), |time| rate(change / time));
    match case.trend() {
        Trend::Stalled if !case.is_silent() => format!(
            "The backlog is {size}, with no ack for {} and a window full of retries that fail.",
            roughly(case.since_ack())
        ),
        Trend::Stalled => {
            format!("The backlog is {size}, with no ack for {}.", roughly(case.silence()))
        }
        Trend::Growing => format!("The backlog is {size} and grows by {pace}."),
        Trend::Draining => {
            let end = empty_in_seconds.map(|time| format!(": empty in {}", roughly_seconds(time)));
            format!("The backlog is {size} and shrinks by {pace}{}.", end.unwrap_or_default())
        }
        Trend::Undecided => format!("The backlog is {size}, and no ack came during this look."),
        Trend::InFlight => format!("Nothing waits for delivery; {size} await an ack."),
        _ if backlog == 0 => "There is no backlog.".into(),
        _ => format!("The backlog stays near {size}."),
    }
}
