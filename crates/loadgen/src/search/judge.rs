//! Whether a case could go on for good. `[expect]` alone does not say so.

use ackwise_experiment::expect::{Bound, Checked, Relation};
use ackwise_experiment::metric::{Metric, Unit};
use ackwise_experiment::result::{CaseResult, Run};
use ackwise_experiment::scenario::{Client, Scenario};
use ackwise_experiment::sizing;
use serde::Serialize;

/// The share of messages that may be parked though good, unless `[expect]` has its own bound.
const GOOD_DEAD_SHARE: f64 = 1e-4;
/// Workers this busy never catch up, though a short run may not show the backlog yet.
const SATURATED: f64 = 0.98;
const GREW: &str = "the backlog grew by";

/// A rule that a case breaks.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Shortfall {
    /// The rule, such as `latency_p99_ms < 2 s`.
    pub rule: String,
    /// What was found in its place, as a clause that can be read without the rule.
    pub found: String,
    /// How far off it is, as the logarithm of a ratio, so that misses of any unit add up.
    #[serde(skip)]
    pub(super) miss: f64,
}

impl Shortfall {
    pub(super) fn new(rule: impl Into<String>, found: impl Into<String>, miss: f64) -> Self {
        Self { rule: rule.into(), found: found.into(), miss: miss.max(0.01) }
    }
}

impl std::fmt::Display for Shortfall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.found)
    }
}

pub(super) fn total_miss(shortfalls: &[Shortfall]) -> f64 {
    shortfalls.iter().map(|shortfall| shortfall.miss).sum()
}

/// The scenario's bounds that `binds` picks, and the two that hold without being written.
pub(super) fn bounds(scenario: &Scenario, binds: impl Fn(&Bound) -> bool) -> Vec<Bound> {
    let at_most = |metric, limit| Bound { metric, relation: Relation::AtMost, limit };
    let mut bounds = scenario.expect.bounds();
    bounds.retain(|bound| bound.metric == Metric::GoodDeadLetters || binds(bound));
    let bounded = |metric| bounds.iter().any(|bound| bound.metric == metric);
    let good_dead = (GOOD_DEAD_SHARE * scenario.load.expected_messages()).floor();
    // From outside, a good dead letter cannot be told from any other.
    let unseen = scenario.workers.client() == Client::External;
    let implied = [
        (!bounded(Metric::GoodDeadLetters) && !unseen)
            .then(|| at_most(Metric::GoodDeadLetters, good_dead)),
        (!bounded(Metric::Lost)).then(|| at_most(Metric::Lost, 0.0)),
    ];
    bounds.extend(implied.into_iter().flatten());
    bounds
}

/// Such a bound was written for the scenario's own rate.
pub(super) fn is_on_throughput(bound: &Bound) -> bool {
    use Metric::{Acked, Completed, Goodput, PublishRate, Published};
    matches!(bound.metric, Goodput | PublishRate | Published | Completed | Acked)
}

/// More load breaks a ceiling on throughput however well it is served.
pub(super) fn binds_under_more_load(bound: &Bound) -> bool {
    !is_on_throughput(bound) || matches!(bound.relation, Relation::AtLeast | Relation::Above)
}

/// How far `value` lies from a bound's limit, on either side.
pub(super) fn distance(bound: &Bound, value: f64) -> f64 {
    let grain = if bound.metric.unit() == Unit::Share { 0.001 } else { 1.0 };
    ((value.abs() + grain) / (bound.limit.abs() + grain)).ln().abs()
}

/// Every rule that `case` breaks.
pub(super) fn shortfalls(
    case: &CaseResult,
    scenario: &Scenario,
    bounds: &[Bound],
) -> Vec<Shortfall> {
    let invalid = case.problems.first().map(|problem| {
        let found = format!("the run was invalid ({})", problem.trim_end_matches('.'));
        Shortfall::new("validity", found, 1.0)
    });
    let unmet = bounds.iter().filter_map(|bound| unmet(bound.check(&case.runs)));
    let lasting = [window(scenario), backlog(case), intake(case)];
    invalid.into_iter().chain(unmet).chain(lasting.into_iter().flatten()).collect()
}

/// What held `case` back, less what its shortfalls say already.
pub(super) fn why(case: &CaseResult, shortfalls: &[Shortfall]) -> String {
    let told = |start: &str| shortfalls.iter().any(|missed| missed.found.starts_with(start));
    let repeats = |clause: &str| {
        clause.starts_with(GREW) && told(GREW)
            || clause.starts_with("good messages") && told(Metric::GoodDeadLetters.name())
    };
    let clauses = case.why.trim_end_matches('.').split("; ");
    clauses.filter(|clause| !repeats(clause)).collect::<Vec<_>>().join("; ") + "."
}

fn unmet(Checked { bound, worst, lower_bound, projected, met }: Checked) -> Option<Shortfall> {
    let (found, miss) = match worst.filter(|_| met.is_some()) {
        _ if met == Some(true) => return None,
        None => ("not measured".into(), 10.0),
        Some(value) => {
            let broken = !bound.admits(value, false);
            let miss = if broken { distance(&bound, value) } else { 0.0 };
            let (sign, open) = if lower_bound { ("at least ", 0.5) } else { ("", 0.0) };
            (format!("{sign}{}", bound.metric.show(value)), miss + open)
        }
    };
    let was = if projected { "would come to" } else { "was" };
    let found = format!("{} {was} {found} (expected {})", bound.metric, bound.condition());
    Some(Shortfall::new(bound.to_string(), found, miss))
}

/// The window's own rule needs no run.
pub(super) fn window(scenario: &Scenario) -> Option<Shortfall> {
    let why = sizing::unsustainable(scenario)?;
    let has = scenario.consumer.settings().max_ack_pending.unwrap_or(1);
    let miss = (sizing::window_needed(scenario)? / f64::from(has)).ln().min(10.0);
    Some(Shortfall::new("window size", why, miss))
}

fn backlog(case: &CaseResult) -> Option<Shortfall> {
    let of = |metric| case.metric(metric).unwrap_or(0.0);
    let rule = "backlog growth";
    let (rate, used) = (of(Metric::PublishRate).max(1e-3), of(Metric::WorkerUse));
    let scenario = &case.scenario;
    if !scenario.incidents.is_empty() || !scenario.load.stages.is_empty() {
        // An incident or a burst may pile up work, as long as it is gone again.
        let left = case.runs.iter().map(backlog_left).fold(0.0, f64::max);
        let allowed = case.wandering().max(1.0);
        let found = format!(
            "the backlog was {} larger when the load ended",
            Metric::BacklogPeak.show(left)
        );
        return (left > allowed).then(|| Shortfall::new(rule, found, (left / allowed).ln()));
    }
    // In a short run, waiting retries are still building up to the level that the window allows for.
    let only_retries = of(Metric::WindowRetryShare) >= 0.5 && of(Metric::WindowFull) == 0.0;
    if case.backlog_grows() && !(only_retries && used < 0.85) {
        let growth = of(Metric::BacklogGrowth);
        let found = format!("{GREW} {} a second", Metric::BacklogGrowth.show(growth));
        Some(Shortfall::new(rule, found, 1.0 + 5.0 * growth / rate))
    } else {
        let found = "the handlers had no time left to catch up";
        (used >= SATURATED).then(|| Shortfall::new(rule, found, 1.0))
    }
}

/// How much larger the backlog is at the end of the measured window than at its start.
fn backlog_left(run: &Run) -> f64 {
    let at = |seconds: f64| {
        let point = run.timeline.iter().rfind(|point| point.t <= seconds).or(run.timeline.first());
        point.map_or(0.0, |point| (point.num_pending + point.num_ack_pending) as f64)
    };
    at(run.window_seconds) - at(0.0)
}

/// A server that holds the publisher back, or refuses it, leaves the workers an easy time.
fn intake(case: &CaseResult) -> Option<Shortfall> {
    let (planned, stored) = (case.scenario.load.mean_rate()?, case.metric(Metric::PublishRate)?);
    let chance = 5.0 * (planned / case.window_seconds()).sqrt();
    (planned - stored > chance.max(0.02 * planned)).then(|| {
        let found = format!("the server stored only {} a second", Metric::PublishRate.show(stored));
        Shortfall::new("the server's intake", found, (planned / stored.max(1e-3)).ln())
    })
}
