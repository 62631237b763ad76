//! One thing that the doctor has to say about a consumer.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A state or a trap, with its evidence and its repair.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// What it is.
    pub code: Code,
    /// How bad it is.
    pub severity: Severity,
    /// The causes that the evidence supports, where one code has several.
    pub causes: Vec<Cause>,
    /// What was seen.
    pub evidence: String,
    /// What to do, in order.
    pub what_to_do: Vec<String>,
    /// Repairs that suggest themselves and fail.
    pub will_not_help: Vec<String>,
    /// The measurement that would decide, where the evidence cannot.
    pub measure: Option<String>,
    /// Lines for a POSIX shell.
    pub commands: Vec<String>,
    /// The line that undoes `commands`, where they change a setting.
    pub rollback: Option<String>,
}

/// How bad a finding is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Worth knowing.
    Note,
    /// It costs something now, or will at the next failure.
    Warning,
    /// Work is not getting done, or is being lost.
    Error,
}

/// The kinds of finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// Counters or settings that a verdict needs are missing.
    NoData,
    /// The counters come from a node that does not know them.
    NotLeader,
    /// The input allows only some of the checks.
    PartialData,
    /// Delivery is paused.
    Paused,
    /// Messages wait and no worker asks for them.
    NobodyPulling,
    /// Messages arrive faster than the workers take them.
    TooFewWorkers,
    /// Delivered messages get no ack.
    NoAcks,
    /// There is work, and the look was too short to tell slow jobs from a stall.
    NoAckYet,
    /// Delivered messages pile up, with room left in the window.
    UnackedGrowing,
    /// A backlog neither grows nor shrinks.
    StandingBacklog,
    /// The stream's limits remove messages before they are delivered.
    BacklogDiscarded,
    /// MaxAckPending holds new messages back.
    WindowFull,
    /// MaxWaiting turns pulls away.
    PullsAtLimit,
    /// Many deliveries are repeats.
    RedeliveryGrowing,
    /// `num_redelivered` is above zero and not rising.
    RedeliveredGauge,
    /// The first BackOff step is the deadline.
    BackoffReplacesAckWait,
    /// Handlers cannot meet the deadline.
    DeadlineTooShort,
    /// A message that always fails is retried forever.
    UnboundedRetries,
    /// The ack policy loses failed messages.
    UnsafeAckPolicy,
    /// Exhausted messages leave no record.
    NoAdvisoryCapture,
    /// The stream removes a message before its retries end.
    MaxAgeTooShort,
    /// The stream removes a payload before it can be parked.
    RetentionLosesPayload,
    /// A work queue holds messages that its consumer has given up.
    StrandedMessages,
    /// The dead-letter stream is at its limit.
    DeadLettersFull,
    /// This server version has a fault that these settings meet.
    KnownServerFault,
}

/// What lies behind a full window, missing acks or redelivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Handlers finish, and hold their places for long.
    SlowHandlers,
    /// Handlers do not finish.
    WedgedHandlers,
    /// Failed messages hold their places while they wait to be retried.
    RetriesWaiting,
    /// Messages wait in the workers' buffers.
    ClientBuffers,
    /// The workers have more slots than the window has places.
    WindowSmallerThanPool,
    /// Handlers succeed after the deadline.
    LateAcks,
    /// Deliveries get no reply at all.
    DyingWorkers,
    /// A plain NAK brings the same message back at once, again and again.
    NakLoop,
    /// The same messages fail every time.
    Poison,
    /// Attempts fail, and retries succeed.
    TransientFailures,
    /// Every message fails.
    Outage,
}

macro_rules! display_as_stored {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_stored!(Severity, Code, Cause, crate::Trend);

impl Finding {
    pub(crate) fn new(code: Code, severity: Severity, evidence: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            causes: Vec::new(),
            evidence: evidence.into(),
            what_to_do: Vec::new(),
            will_not_help: Vec::new(),
            measure: None,
            commands: Vec::new(),
            rollback: None,
        }
    }

    /// Whether it says that the doctor could not tell.
    pub(crate) fn is_missing_data(&self) -> bool {
        matches!(self.code, Code::NoData | Code::NotLeader)
    }

    pub(crate) fn because(mut self, cause: Cause, evidence: impl AsRef<str>) -> Self {
        self.causes.push(cause);
        self.seen(evidence)
    }

    pub(crate) fn seen(mut self, evidence: impl AsRef<str>) -> Self {
        self.evidence.extend([" ", evidence.as_ref()]);
        self
    }

    pub(crate) fn todo(mut self, action: impl Into<String>) -> Self {
        self.what_to_do.push(action.into());
        self
    }

    pub(crate) fn futile(mut self, action: impl Into<String>) -> Self {
        self.will_not_help.push(action.into());
        self
    }

    pub(crate) fn undecided(self, measure: impl Into<String>) -> Self {
        Self { measure: Some(measure.into()), ..self }
    }

    pub(crate) fn run(mut self, command: Option<String>) -> Self {
        self.commands.extend(command);
        self
    }

    pub(crate) fn change(self, change: Option<ackwise_snapshot::Change>) -> Self {
        let (apply, rollback) = change.map(|it| (it.apply.command, it.rollback.command)).unzip();
        Self { rollback, ..self.run(apply) }
    }
}
