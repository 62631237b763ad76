//! Whether a consumer has recovered since an earlier diagnosis.

use crate::evidence::Gap;
use crate::words::{count, percent};
use crate::{Code, Diagnosed, Diagnosis, Scope, Severity, Trend, Verdict};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A consumer now, against its earlier diagnosis.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recovery {
    /// The settings that differ, such as `ack_wait: 2s -> 30s`.
    pub changes: Vec<String>,
    /// The backlog, the window and redeliveries.
    pub checks: Vec<Check>,
    /// The warnings and errors that are gone.
    pub resolved: Vec<Code>,
    /// What no counter can show.
    pub left_to_you: Vec<String>,
}

/// One sign of recovery.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    /// `backlog-draining`, `window-headroom` or `redeliveries-normal`.
    pub name: String,
    /// `None` where the evidence cannot tell.
    pub passed: Option<bool>,
    /// Then and now.
    pub evidence: String,
}

impl Diagnosis {
    /// The narrowest scope that holds all of its consumers.
    pub fn scope(&self) -> Scope<'_> {
        let Some(first) = self.consumers.first() else { return Scope::Account };
        match (&first.stream, &first.name) {
            (Some(stream), Some(name)) if self.consumers.len() == 1 => {
                Scope::Consumer(stream, name)
            }
            (Some(stream), _) if self.consumers.iter().all(|one| one.stream == first.stream) => {
                Scope::Stream(stream)
            }
            _ => Scope::Account,
        }
    }

    /// Checks each consumer against its `earlier` self, and says whether any had one. A consumer
    /// that has vanished is missing data.
    pub fn check_recovery(&mut self, earlier: &Self) -> bool {
        let key = |one: &Diagnosed| (one.stream.clone(), one.name.clone(), one.account.clone());
        let mut earlier: BTreeMap<_, _> =
            earlier.consumers.iter().map(|it| (key(it), it)).collect();
        for now in &mut self.consumers {
            let (stream, name, account) = key(now);
            // Only /jsz names accounts, so either side may lack one.
            let first = (stream.clone(), name.clone(), None);
            let same = earlier.range(first..).map(|(key, _)| key);
            let found = same
                .take_while(|other| other.0 == stream && other.1 == name)
                .find(|other| other.2.is_none() || account.is_none() || other.2 == account);
            let then = found.cloned().and_then(|key| earlier.remove(&key));
            now.recovery = then.map(|then| Recovery::between(then, now));
        }
        if self.consumers.iter().all(|one| one.recovery.is_none()) {
            return false;
        }
        self.consumers.extend(earlier.into_values().map(|gone| {
            let cause = "it is in the earlier evidence, and not in this".into();
            Diagnosed::unseen(&Gap {
                stream: gone.stream.clone(),
                consumer: gone.name.clone(),
                cause,
            })
        }));
        true
    }
}

impl Recovery {
    fn between(then: &Diagnosed, now: &Diagnosed) -> Self {
        let settings = then.settings.as_ref().zip(now.settings.as_ref());
        let is_open = |one: &Diagnosed, code| {
            one.finding(code).is_some_and(|finding| finding.severity > Severity::Note)
        };
        let can_tell = !now.findings.iter().any(|finding| finding.is_missing_data());
        let codes = then.findings.iter().map(|finding| finding.code);
        let check =
            |name: &str, passed: Option<bool>, describe: fn(&Diagnosed) -> Option<String>| {
                let [then, now] = [then, now].map(|one| describe(one).unwrap_or("unknown".into()));
                let evidence = format!("was {then}, is {now}");
                Check { name: name.into(), passed: passed.filter(|_| can_tell), evidence }
            };
        let queue = now.snapshots.last().and_then(|reading| reading.num_pending);
        let drains = match now.trend {
            Trend::Unknown => None,
            // What limits remove also leaves the backlog.
            _ if now.finding(Code::BacklogDiscarded).is_some() => Some(false),
            Trend::Draining => Some(true),
            Trend::Stalled => Some(false),
            Trend::Undecided => now.finding(Code::NoAckYet).is_none().then_some(false),
            Trend::InFlight => Some(true),
            _ if queue == Some(0) => Some(true),
            Trend::Growing => Some(false),
            // A queue that the workers clear within a second is no backlog.
            Trend::Steady => {
                now.flow.map(|flow| flow.per_second(flow.settled) >= queue.map(|it| it as f64))
            }
        };
        let has_headroom =
            now.settings.as_ref().zip(now.snapshots.last()).and_then(|(it, reading)| {
                let is_near = reading.num_ack_pending? as f64 >= 0.9 * it.max_ack_pending as f64;
                Some(
                    it.max_ack_pending < 0
                        || !is_near
                        || queue == Some(0) && it.max_ack_pending < 10,
                )
            });
        // A consumer that delivers nothing repeats nothing, which proves nothing while work waits.
        let repeats_little = (now.flow.and_then(|flow| flow.deliveries))
            .filter(|deliveries| *deliveries > 0 || queue == Some(0))
            .map(|_| !is_open(now, Code::RedeliveryGrowing));
        Self {
            changes: settings.map(|(old, new)| old.changes_to(new)).unwrap_or_default(),
            checks: vec![
                check("backlog-draining", drains, backlog),
                check("window-headroom", has_headroom, window),
                check("redeliveries-normal", repeats_little, repeats),
            ],
            resolved: codes
                .filter(|code| {
                    can_tell
                        && now.trend != Trend::Unknown
                        && now.finding(Code::NoAckYet).is_none()
                        && is_open(then, *code)
                        && !is_open(now, *code)
                })
                .collect(),
            left_to_you: vec![
                "The workers' error rate and restarts are back to normal.".into(),
                "The business result is right: each job took effect, and only once.".into(),
            ],
        }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let verdicts = self.checks.iter().map(|check| match check.passed {
            Some(true) => Verdict::Fine,
            Some(false) => Verdict::Failed,
            None => Verdict::CouldNotTell,
        });
        verdicts.max().unwrap_or(Verdict::CouldNotTell)
    }
}

fn backlog(one: &Diagnosed) -> Option<String> {
    let reading = one.snapshots.last()?;
    let backlog = reading.num_pending?.saturating_add(reading.num_ack_pending?);
    Some(format!("{} ({})", count(backlog), one.trend))
}

fn window(one: &Diagnosed) -> Option<String> {
    let [.., (_, limit)] = one.settings.as_ref()?.pairs();
    Some(format!("{} of {limit}", count(one.snapshots.last()?.num_ack_pending?)))
}

fn repeats(one: &Diagnosed) -> Option<String> {
    let flow = one.flow?;
    let share = flow.redelivery_share().map(|share| format!("{} of deliveries", percent(share)));
    share.or(flow.deliveries.map(|_| "no deliveries".into()))
}
