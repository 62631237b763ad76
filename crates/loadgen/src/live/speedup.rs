//! How far a scenario's time can be compressed before the server's own pace shows in the answer.

use super::messages;
use ackwise_delivery::OnFailure;
use ackwise_experiment::fate::Fates;
use ackwise_experiment::scenario::{Client, IncidentKind, Scenario};

/// The server's timers fire up to 10 ms late, and paced NAKs wait for a tick of 25 ms.
const SHORTEST_DEADLINE: f64 = 0.1;
const SHORTEST_RETRY_DELAY: f64 = 0.2;
/// A delivery takes about 0.2 ms on loopback, and some 0.5 ms through a cluster.
const SHORTEST_HANDLER: f64 = 0.002;
const SHORTEST_HANDLER_IN_CLUSTER: f64 = 0.005;
const SHORTEST_ROUND_TRIP: f64 = 0.002;
const SHORTEST_MAX_AGE: f64 = 2.0;
/// About a tenth of what a server does on two cores, so that its queues stay empty.
const HIGHEST_RATE: f64 = 10_000.0;
const HIGHEST_BYTE_RATE: f64 = 50e6;
const TIMER_QUIET: f64 = ackwise_delivery::NAK_TIMER_RESET.as_secs_f64();
/// The share of a retry's wait that timer starvation may add.
const STARVATION_TOLERANCE: f64 = 0.05;

/// The largest factor by which a scenario can safely be compressed.
#[derive(Clone, Debug, PartialEq)]
pub struct SafeSpeedup {
    /// At least 1, in tenths.
    pub factor: f64,
    /// What a larger one would distort.
    pub reason: String,
}

impl SafeSpeedup {
    /// The largest factor that is safe for all of `scenarios`.
    pub fn of<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>) -> Self {
        let bounds = scenarios.into_iter().flat_map(bounds);
        let (factor, reason) = bounds.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((1.0, ""));
        Self { factor: ((factor * 10.0 + 1e-6).floor() / 10.0).max(1.0), reason: reason.into() }
    }
}

fn bounds(scenario: &Scenario) -> Vec<(f64, &'static str)> {
    if scenario.workers.client() == Client::External {
        return vec![(1.0, "external workers keep their own time")];
    }
    if scenario.incidents.iter().any(|incident| incident.kind.strikes_server()) {
        return vec![(1.0, "a server's restart and its elections cannot be sped up")];
    }
    if scenario.load.rate == ackwise_experiment::scenario::Rate::Max {
        return vec![(1.0, "the load is already as fast as the server")];
    }
    let (consumer, policy) = (scenario.consumer.settings(), scenario.policy());
    let fates = Fates::new(scenario, scenario.seed);
    let slots = f64::from(scenario.workers.count) * f64::from(policy.concurrency);
    let most_runs = slots / fates.mean_seconds();
    let rate =
        scenario.load.peak_rate().filter(|_| scenario.load.backlog == 0).unwrap_or(most_runs);
    let rate = rate.max(scenario.load.peak_rate().unwrap_or(0.0));
    let shortest_handler =
        if scenario.stream.replicas > 1 { SHORTEST_HANDLER_IN_CLUSTER } else { SHORTEST_HANDLER };
    let deadline = consumer.backoff.iter().min().unwrap_or(&consumer.ack_wait).as_secs_f64();
    let mut bounds = vec![
        (HIGHEST_RATE / rate, "the rate would near the server's own limit"),
        (
            HIGHEST_BYTE_RATE / rate / messages::stored_size(scenario) as f64,
            "the bytes a second would near the server's own limit",
        ),
        (
            fates.median_seconds() / shortest_handler,
            "handlers would be so quick that the server's round trip shows",
        ),
        (deadline / SHORTEST_DEADLINE, "a deadline would near the step of the server's timer"),
    ];
    let nonzero = |seconds: f64| Some(seconds).filter(|seconds| *seconds > 0.0);
    let round_trip = nonzero(scenario.network.round_trip.seconds());
    bounds.extend(round_trip.map(|time| {
        (time / SHORTEST_ROUND_TRIP, "the added round trip would drown in the real one")
    }));
    let max_age = scenario.stream.max_age.and_then(|age| nonzero(age.seconds()));
    bounds.extend(
        max_age.map(|age| {
            (age / SHORTEST_MAX_AGE, "max_age would near the step of the server's sweep")
        }),
    );

    let failing = failing_share(scenario);
    if failing > 0.0 && policy.on_failure == OnFailure::Nak {
        bounds.push((
            HIGHEST_RATE / most_runs.min(rate / (1.0 - failing)),
            "a loop of plain NAKs would near the server's own limit",
        ));
    }
    let delay = policy.retry_delays.iter().min().map_or(0.0, |delay| delay.as_secs_f64());
    if failing > 0.0 && policy.on_failure == OnFailure::Delay {
        bounds.push((
            delay / SHORTEST_RETRY_DELAY,
            "a retry delay would near the step of the server's timer",
        ));
        if !policy.paced_naks {
            let by_window =
                consumer.max_ack_pending.map_or(f64::INFINITY, |limit| f64::from(limit) / delay);
            let naks = (rate * failing / (1.0 - failing).max(0.5)).min(by_window);
            bounds.push((
                starvation_bound(naks, delay),
                "delayed NAKs would come so often that they starve the server's timer",
            ));
        }
    }
    bounds
}

/// The highest share of attempts that fail at any time.
fn failing_share(scenario: &Scenario) -> f64 {
    let failures = &scenario.failures;
    let outages =
        scenario.incidents.iter().filter(|incident| incident.kind == IncidentKind::Outage);
    let outage =
        outages.map(|outage| outage.share.map_or(1.0, |share| share.0)).fold(0.0, f64::max);
    let timeouts =
        scenario.downstream.timeout.is_some() || scenario.workers.handler_timeout.is_some();
    (failures.transient.0 + failures.poison.0 + failures.hang.0 + outage)
        .max(if timeouts { 0.01 } else { 0.0 })
        .min(1.0)
}

/// The largest factor at which the wait for a gap between delayed NAKs stays what it was.
fn starvation_bound(naks_per_second: f64, delay: f64) -> f64 {
    let wait = |rate: f64| (TIMER_QUIET * rate).exp_m1() / rate - TIMER_QUIET;
    let added = |factor: f64| factor * wait(factor * naks_per_second) - wait(naks_per_second);
    let factors = std::iter::successors(Some(1.0), |factor| Some(factor * 1.02)).take(600);
    factors
        .take_while(|&factor| added(factor) <= STARVATION_TOLERANCE * delay)
        .last()
        .unwrap_or(1.0)
}
