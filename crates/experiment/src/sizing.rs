//! What a load needs in the long run, by Little's law. A short run can hide a slow jam.

use crate::fate::Fates;
use crate::scenario::{Client, Failures, Scenario, VariesBy};
use ackwise_delivery::{ConsumerSettings, OnFailure, Policy};

/// Attempts that are summed one by one. Schedules repeat their last step, so the rest is a series.
const ATTEMPTS_SUMMED: u32 = 1_000;
/// Every endless tail passes a timeout at some point. Less than once an hour, it is left out.
const RARE_PER_SECOND: f64 = 1.0 / 3600.0;

/// The MaxAckPending that the scenario's mean rate needs, with every retry's wait: infinite when
/// some messages retry forever, and `None` without a planned rate or with external workers.
pub fn window_needed(scenario: &Scenario) -> Option<f64> {
    let rate =
        scenario.load.mean_rate().filter(|_| scenario.workers.client() != Client::External)?;
    let handler_timeout = scenario.policy().handler_timeout.as_secs_f64();
    let timeout = scenario
        .downstream
        .timeout
        .map_or(handler_timeout, |time| time.seconds().min(handler_timeout));
    let (slow, success) = Fates::new(scenario, scenario.seed).split_at(timeout);
    let slow = if slow * rate < RARE_PER_SECOND { 0.0 } else { slow };
    let slot = Slot::new(scenario, success);
    let failure = scenario.handler.failure_time.map_or(success, |time| time.seconds());
    let Failures { permanent, poison, transient, .. } = scenario.failures;

    let weigh = |share: f64, seconds: f64| if share > 0.0 { share * seconds } else { 0.0 };
    let ordinary = match scenario.handler.varies_by {
        // A message that is too slow once is too slow every time.
        VariesBy::Message => {
            weigh(slow, slot.seconds_held(1.0, timeout))
                + weigh(1.0 - slow, slot.seconds_held(transient.0, failure))
        }
        VariesBy::Attempt => {
            let fails = slow + (1.0 - slow) * transient.0;
            let timed_out = if fails > 0.0 { slow / fails } else { 0.0 };
            slot.seconds_held(fails, failure + timed_out * (timeout - failure))
        }
    };
    let seconds = weigh(permanent.0, failure + slot.round_trip)
        + weigh((1.0 - permanent.0) * poison.0, slot.seconds_held(1.0, failure))
        + weigh((1.0 - permanent.0) * (1.0 - poison.0), ordinary);
    Some(weigh(rate, seconds))
}

/// Why the case cannot last, if it needs a larger window than it has.
pub fn unsustainable(scenario: &Scenario) -> Option<String> {
    let needed = window_needed(scenario)?;
    if needed.is_infinite() {
        return Some(
            "messages that always fail or time out are retried forever, and pile up in the window"
                .into(),
        );
    }
    let limit =
        scenario.consumer.settings().max_ack_pending.filter(|&limit| needed > f64::from(limit))?;
    Some(format!("this load needs a window of {} in the long run, and has {limit}", needed.ceil()))
}

/// How long a message holds its place in the window, in seconds.
struct Slot {
    consumer: ConsumerSettings,
    policy: Policy,
    success: f64,
    round_trip: f64,
    hang: f64,
    lost_ack: f64,
}

impl Slot {
    fn new(scenario: &Scenario, success: f64) -> Self {
        Self {
            consumer: scenario.consumer.settings(),
            policy: scenario.policy(),
            success,
            round_trip: scenario.network.round_trip.seconds(),
            hang: scenario.failures.hang.0,
            lost_ack: scenario.failures.lost_ack.0,
        }
    }

    /// The expected time over all attempts, for a message whose attempts fail at `failure_share`,
    /// each after `failure` seconds.
    fn seconds_held(&self, failure_share: f64, failure: f64) -> f64 {
        let fails = (1.0 - self.hang) * failure_share;
        let loses_ack = (1.0 - self.hang - fails) * self.lost_ack;
        let succeeds = 1.0 - self.hang - fails - loses_ack;
        let last = self.consumer.max_deliver.into_iter().chain(self.policy.max_attempts).min();
        let (mut reaches, mut total, mut attempt) = (1.0, 0.0, 1);
        loop {
            let deadline = self.consumer.deadline(attempt).as_secs_f64();
            let timeout = self.policy.handler_timeout.as_secs_f64();
            let hung = if self.policy.heartbeats || timeout < deadline {
                self.until_retry(attempt, timeout)
            } else {
                deadline
            };
            let held = succeeds * (self.success + self.round_trip)
                + fails * self.until_retry(attempt, failure)
                + loses_ack * deadline
                + self.hang * hung;
            total += reaches * held;
            reaches *= 1.0 - succeeds;
            if Some(attempt) == last || reaches < 1e-12 {
                return total;
            }
            if attempt == ATTEMPTS_SUMMED {
                let left = last.map_or(f64::INFINITY, |last| f64::from(last - attempt));
                let rest = left.min(1.0 / succeeds.max(0.0));
                return if rest.is_infinite() { rest } else { total + reaches * held * rest };
            }
            attempt += 1;
        }
    }

    /// From the delivery of an attempt that fails after `worked`, to its release or next delivery.
    fn until_retry(&self, attempt: u32, worked: f64) -> f64 {
        let policy = &self.policy;
        let gives_up = policy.max_attempts.is_some_and(|budget| attempt >= budget)
            || policy.parks && self.consumer.is_last_attempt(attempt);
        let distortion = self.consumer.nak_distortion_nanos(attempt) as f64 / 1e9;
        let wait = match policy.on_failure {
            _ if gives_up => 0.0,
            OnFailure::Nak => 0.0,
            OnFailure::Silence => return self.consumer.deadline(attempt).as_secs_f64(),
            OnFailure::Delay if policy.paced_naks => policy.retry_delay(attempt).as_secs_f64(),
            OnFailure::Delay => (policy.retry_delay(attempt).as_secs_f64() + distortion).max(0.0),
        };
        worked + wait + self.round_trip
    }
}
