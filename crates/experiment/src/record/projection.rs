//! What the unfinished messages would still add to a run's counts.
//!
//! A run that ends while retries wait has seen neither their deliveries nor their dead letters, and
//! would pass a gate by being short. Their fates are known, so the rest can be worked out.

use super::closing::Open;
use super::{Closing, Recorder, Tally};
use crate::fate::Verdict;
use crate::metric::Metric::{self, *};
use crate::metric::Metrics;
use crate::scenario::{Client, DeadLetters};
use crate::{Nanos, nanos};
use ackwise_delivery::OnFailure;
use std::collections::BTreeSet;

/// A message that fails this often in a row is taken to fail for good.
const MOST_ATTEMPTS_PLAYED: u32 = 200;
/// A figure that would rise by less is not shown as a lower bound.
const NEGLIGIBLE: f64 = 0.01;

/// What is still to come. Endless retries make the deliveries infinite.
#[derive(Default)]
struct Remainder {
    first_deliveries: f64,
    retries: f64,
    /// Those of messages that have been delivered.
    retries_begun: f64,
    given_up: f64,
    good_given_up: f64,
}

impl Recorder {
    /// The values that the metrics which would still rise end at, where that can be told, and those
    /// of them that are far enough off to be only lower bounds. `distinct` messages were delivered.
    pub(super) fn project(
        &self,
        closing: &Closing<'_>,
        tally: &Tally,
        metrics: &Metrics,
        distinct: u64,
    ) -> (Metrics, BTreeSet<Metric>) {
        if tally.unfinished == 0 {
            return Default::default();
        }
        let workers = &self.scenario.workers;
        let parks = workers.dead_letters() != DeadLetters::None;
        let ending = if parks { DeadLettered } else { Lost };
        if workers.client() == Client::External {
            let exhausts = self.consumer.max_deliver.map(|_| ending);
            let open = [Deliveries, RedeliveryOverhead].into_iter().chain(exhausts);
            return (Metrics::new(), open.collect());
        }
        let rest = self.remainder(closing);
        let is_silent = self.scenario.policy().on_failure == OnFailure::Silence;
        let additions = [
            (Deliveries, rest.first_deliveries + rest.retries),
            (HandlerRuns, rest.first_deliveries + rest.retries),
            (if is_silent { RedeliveriesDeadline } else { RedeliveriesNak }, rest.retries),
            (RedeliveryOverhead, rest.retries_begun / distinct as f64),
            (ending, rest.given_up),
            (GoodDeadLetters, if parks { rest.good_given_up } else { 0.0 }),
        ];
        let (mut projected, mut open) = (Metrics::new(), BTreeSet::new());
        for (metric, more) in additions.into_iter().filter(|(_, more)| *more > 0.0) {
            let Some(so_far) = metrics.get(&metric) else { continue };
            projected.extend(more.is_finite().then_some((metric, so_far + more)));
            open.extend((more > NEGLIGIBLE * so_far).then_some(metric));
        }
        (projected, open)
    }

    fn remainder(&self, closing: &Closing<'_>) -> Remainder {
        let policy = self.scenario.policy();
        let own_budget = policy.max_attempts.into_iter();
        let timeout = nanos(policy.handler_timeout);
        let mut rest = Remainder::default();
        for Open { number, .. } in self.open().filter(|open| {
            !open.settled
                && !self.dead_letters.contains_key(&open.number)
                && Self::may_finish(open, closing)
        }) {
            let flight = self.flights.get(number);
            let made = flight.map_or(0, |flight| flight.attempt);
            let is_held = flight.is_some_and(|flight| flight.holds > 0);
            let next = made.saturating_add(u32::from(!is_held));
            // A worker tries what it is sent, even past its own budget.
            let own = own_budget.clone().map(|budget| budget.max(next));
            let budget = own.chain(self.consumer.max_deliver).min();
            let (last, succeeds) = match self.last_attempt(number, next, closing.at, timeout) {
                Some((last, succeeds)) if budget.is_none_or(|budget| last <= budget) => {
                    (f64::from(last), succeeds)
                }
                _ => (budget.map_or(f64::INFINITY, f64::from), false),
            };
            let retries = (last - f64::from(made.max(1))).max(0.0);
            rest.first_deliveries += f64::from(made == 0);
            rest.retries += retries;
            rest.retries_begun += if made > 0 { retries } else { 0.0 };
            let is_given_up = !succeeds && last.is_finite();
            rest.given_up += f64::from(is_given_up);
            rest.good_given_up += f64::from(is_given_up && !self.fates.is_doomed(number));
        }
        rest
    }

    /// The first attempt from `next` on that needs no other, and whether it succeeds.
    fn last_attempt(
        &self,
        number: u32,
        next: u32,
        now: Nanos,
        timeout: Nanos,
    ) -> Option<(u32, bool)> {
        (next..next.saturating_add(MOST_ATTEMPTS_PLAYED)).find_map(|attempt| {
            let fate = self.fates.of(number, attempt, now, 1);
            let is_final = fate.verdict.has_effect() || fate.verdict == Verdict::Permanent;
            (is_final && fate.takes <= timeout).then_some((attempt, fate.verdict.has_effect()))
        })
    }
}
