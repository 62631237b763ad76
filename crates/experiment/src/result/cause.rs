//! Names what held a case back, from its own evidence.

use super::{CaseResult, Measure};
use crate::metric::Metric::{self, *};
use crate::scenario::{Client, Rate, Time};
use ackwise_delivery::Prefetch;
use serde::{Deserialize, Serialize};
use std::fmt;

/// From this use on, queues in front of the handlers decide the latency.
const BUSY: f64 = 0.85;
/// A window that is full this much of the time shapes the result.
const OFTEN: f64 = 0.1;
/// The share of handler time, or of messages, from which repeated work matters.
const NOTICEABLE: f64 = 0.02;
/// A shorter wait may be the machine's own.
const JITTER_MILLIS: f64 = 1.0;

/// What held a case back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    /// Nothing: it had room to spare.
    None,
    /// The handlers were all busy, or the workers were all within a batch.
    Workers,
    /// MaxAckPending left handlers idle.
    Window,
    /// Retries filled the window or the handlers' time, or their delays made the backlog.
    Retries,
    /// Deadlines passed on messages that workers still had.
    Deadline,
    /// The downstream had more calls than it serves at full speed.
    Downstream,
    /// The server, or the way to it.
    Server,
    /// The load generator itself, so the run is invalid.
    Generator,
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The limit, and the sentence for it.
pub(super) fn explain(case: &CaseResult) -> (Limit, String) {
    let evidence = Evidence(case);
    let (limit, mut why) = evidence.limit();
    if limit != Limit::Deadline && case.valid && evidence.missed_deadlines().is_some() {
        let wasted = evidence.percent(WastedWork);
        why += &format!("; missed deadlines wasted {wasted} of handler time");
    }
    if case.backlog_grows() {
        why += &format!("; the backlog grew by {} a second", evidence.show(BacklogGrowth));
    }
    if evidence.of(GoodDeadLetters) > 0.0 {
        why += &format!("; good messages were parked ({})", evidence.show(GoodDeadLetters));
    }
    (limit, why + ".")
}

struct Evidence<'a>(&'a CaseResult);

impl Evidence<'_> {
    fn of(&self, metric: Metric) -> f64 {
        self.0.metric(metric).unwrap_or(0.0)
    }

    fn show(&self, metric: Metric) -> String {
        metric.show(self.of(metric))
    }

    fn percent(&self, metric: Metric) -> String {
        percent(self.of(metric))
    }

    fn limit(&self) -> (Limit, String) {
        if self.0.runs.iter().any(|run| run.mistimed) {
            let why =
                "The load tool could not keep its own time, so the figures are not the system's";
            return (Limit::Generator, why.into());
        }
        if self.0.scenario.workers.client() == Client::External {
            return self.seen_from_outside();
        }
        let busy = format!("handlers were busy {} of the time", self.percent(WorkerUse));
        let full = format!("The window was full {} of the time", self.percent(WindowFull));
        let is_full = self.of(WindowFull) >= OFTEN;
        let is_busy = self.of(WorkerUse) >= BUSY;
        let retried = self.of(RedeliveriesNak) / self.of(HandlerRuns).max(1.0);
        // Repeated work costs nothing while the window keeps handlers idle anyway.
        let is_window_bound = is_full && !is_busy && self.of(WindowBufferShare) < 0.5;
        if let Some(why) = self.missed_deadlines().filter(|_| !is_window_bound) {
            (Limit::Deadline, why)
        } else if is_full && !is_busy && self.of(WindowRetryShare) >= 0.5 {
            let waiting = self.percent(WindowRetryShare);
            (Limit::Retries, format!("{full}, and {waiting} of it was messages waiting to retry"))
        } else if is_busy && retried >= 0.3 {
            (Limit::Retries, format!("Retries were {} of the work, and {busy}", percent(retried)))
        } else if self.of(DownstreamUse) > 1.0 {
            let calls = self.of(DownstreamUse);
            let why = format!(
                "The downstream had {calls:.1} times the calls that it serves at full speed"
            );
            (Limit::Downstream, why)
        } else if is_busy {
            (Limit::Workers, format!("The {busy}"))
        } else if is_full && self.of(WindowBufferShare) >= 0.5 {
            let held = self.percent(WindowBufferShare);
            (Limit::Window, format!("{full}, with {held} of it in workers' buffers, while {busy}"))
        } else if is_full {
            (Limit::Window, format!("{full}, while {busy}"))
        } else if let Some(why) = self.held_back() {
            (Limit::Server, why)
        } else if let Some(why) = self.held_by_batches() {
            (Limit::Workers, format!("{why}, though {busy}"))
        } else if self.is_saturated()
            && self.of(WindowRetryShare) >= 0.5
            && self.window_holds_backlog()
        {
            let waiting = self.percent(WindowRetryShare);
            let why = format!(
                "Retry delays set the pace: {waiting} of the unsettled messages were waiting one \
                 out, and {busy}"
            );
            (Limit::Retries, why)
        } else if self.is_saturated() {
            let why = format!(
                "Messages waited though the window had room and {busy}: fetching set the pace"
            );
            (Limit::Server, why)
        } else {
            (Limit::None, format!("Nothing was at its limit: {busy}{}", self.window_use()))
        }
    }

    fn missed_deadlines(&self) -> Option<String> {
        let missed = self.of(RedeliveriesDeadline);
        let matters =
            self.of(WastedWork) >= NOTICEABLE || missed >= NOTICEABLE * self.of(Published);
        // Silence and lost acks pass deadlines too, but then no two workers have the message.
        let scenario = &self.0.scenario;
        let injected = scenario.failures.lost_ack.0 * self.of(HandlerRuns);
        let repeats_work = self.of(DuplicateEffects) > 2.0 * injected;
        (matters && repeats_work && missed > 0.0).then(|| {
            let deadline = Time(scenario.consumer.settings().deadline(1));
            let buffered = self.of(WindowBufferShare) >= 0.5;
            let place =
                if buffered { "sat in workers' buffers" } else { "were still being handled" };
            let wasted = self.percent(WastedWork);
            format!(
                "Messages {place} when the deadline of {deadline} passed, so {wasted} of handler \
                 time repeated work"
            )
        })
    }

    /// A batch worker's handlers idle during each fetch and behind the slowest of the batch, so
    /// their use stays low at its limit. The first can be reckoned; the second shows as a queue.
    fn held_by_batches(&self) -> Option<String> {
        let (scenario, policy) = (&self.0.scenario, self.0.scenario.policy());
        let Prefetch::Batch(size) = policy.prefetch else { return None };
        let fetches = self.of(Goodput) / f64::from(size) / f64::from(scenario.workers.count);
        let slots_per_message = (f64::from(policy.concurrency) / f64::from(size)).max(1.0);
        let occupied = fetches * scenario.network.round_trip.seconds()
            + self.of(WorkerUse) * slots_per_message;
        if occupied >= BUSY {
            let share = percent(occupied.min(1.0));
            return Some(format!("Fetching and working through batches took {share} of the time"));
        }
        // Medians, so that the backlog of a short incident does not count.
        let millis = |measure| Some(self.0.histogram(measure)?.value_at_quantile(0.5) as f64 / 1e3);
        let round_trip = millis(Measure::PublishToStored)?;
        let wait = millis(Measure::FirstDelivery)? - round_trip;
        let unqueued = round_trip + millis(Measure::HandlerTime)?;
        (wait >= (unqueued / 2.0).max(JITTER_MILLIS)).then(|| {
            let wait = LatencyP50.show(wait);
            format!("Half of the messages waited {wait} or more for a batch worker to fetch again")
        })
    }

    fn seen_from_outside(&self) -> (Limit, String) {
        if self.of(DuplicateAcks) >= NOTICEABLE * self.of(Acked).max(1.0) {
            let repeated = self.show(DuplicateAcks);
            let why = format!("Deadlines passed before the ack, and {repeated} acks were repeats");
            (Limit::Deadline, why)
        } else if self.of(WindowFull) >= OFTEN {
            let full = self.percent(WindowFull);
            let unseen = "whether handlers were idle cannot be seen from outside";
            (Limit::Window, format!("The window was full {full} of the time; {unseen}"))
        } else if let Some(why) = self.held_back() {
            (Limit::Server, why)
        } else if self.is_saturated() {
            let why = "Messages waited though the window had room, so the workers set the pace";
            (Limit::Workers, why.into())
        } else {
            (Limit::None, format!("The workers kept up{}", self.window_use()))
        }
    }

    fn held_back(&self) -> Option<String> {
        let share = self.of(PublishBlocked) / 1e3 / self.0.window_seconds();
        (share >= OFTEN).then(|| {
            format!("The server held the publisher back for {}", self.show(PublishBlocked))
        })
    }

    fn is_saturated(&self) -> bool {
        let load = &self.0.scenario.load;
        load.is_fixed_batch() || load.rate == Rate::Max || self.0.backlog_grows()
    }

    /// Whether most of the backlog had been delivered, and so did not wait to be fetched.
    fn window_holds_backlog(&self) -> bool {
        let points = self.0.runs.iter().flat_map(|run| &run.timeline);
        points.map(|point| point.num_ack_pending as f64 - point.num_pending as f64).sum::<f64>()
            > 0.0
    }

    fn window_use(&self) -> String {
        let used = self.0.metric(WindowUseP99);
        used.map(|used| format!(", and the window was up to {} full", percent(used.max(0.01))))
            .unwrap_or_default()
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
