//! Capacity searches on the model, where arithmetic gives the answer.

use crate::model::plan;
use ackwise_experiment::result::{Limit, Verdict};
use ackwise_experiment::scenario::Case;
use ackwise_loadgen::model;
use ackwise_loadgen::search::capacity::{Attempt, Capacity, Headroom, Question, Search};

const USUAL: Headroom = Headroom { load: 0.2, spare_workers: 1 };
/// Five workers whose ten slots do 100 messages a second.
const BASE: &str = r#"
    load = { rate = 30, arrivals = "constant", duration = "30s", drain = "5s" }
    handler.time = "100ms"
    workers.client = "ackwise"
    workers.count = 5
    workers.concurrency = 2
"#;

fn search(keys: &str, question: Question) -> Search {
    Search::new(&plan(&format!("{BASE}{keys}")).cases[0], question, USUAL, 0.05).unwrap()
}

fn predicted(case: &Case) -> Attempt {
    Attempt::Ran(Box::new(model::predict(case).unwrap()))
}

fn workers_for(rate: f64) -> Question {
    Question::Workers { rate, keep_window: false }
}

#[track_caller]
fn assert_limit(capacity: &Capacity, rates: std::ops::RangeInclusive<f64>, limited_by: Limit) {
    let rate = capacity.limit.as_ref().unwrap().point.rate;
    assert!(rates.contains(&rate), "{rate}");
    assert_eq!(capacity.limited_by, limited_by);
    assert!(capacity.beyond.as_ref().unwrap().point.rate <= 1.05 * rate);
}

#[test]
fn the_highest_rate_is_what_the_slots_can_do_and_the_plan_leaves_room() {
    let capacity = search("expect.goodput = '>= 1000'", Question::Rate).predict();
    assert_limit(&capacity, 93.0..=100.0, Limit::Workers);
    for (trial, case) in capacity.trials.iter().zip(&capacity.cases) {
        assert_eq!(trial.passed, case.verdict() == Verdict::Passed, "{}", case.name);
    }
    let plan = capacity.recommendation.unwrap();
    assert!((0.93..=1.0).contains(&(plan.rate * 1.2 / 80.0)), "four workers do 80: {}", plan.rate);
    assert_eq!((plan.workers, plan.spare_workers), (5, 1));
    assert!((8..=20).contains(&plan.max_ack_pending), "{}", plan.max_ack_pending);
}

#[test]
fn it_names_the_window_retries_and_the_downstream() {
    let find = |keys| search(keys, Question::Rate).predict();
    assert_limit(&find("consumer.max_ack_pending = 2"), 18.0..=20.0, Limit::Window);
    assert_limit(&find("downstream.capacity = 4"), 37.0..=42.0, Limit::Downstream);
    // No run is long enough to fill this window: 5% hold their slots for 20 minutes.
    let jam = "failures.poison = '5%'\nworkers.retry_delays = ['10m']\nconsumer.max_deliver = 3";
    assert_limit(&find(jam), 15.0..=16.7, Limit::Retries);
}

#[test]
fn waiting_retries_are_no_growing_backlog() {
    let keys =
        "failures.transient = '20%'\nworkers.retry_delays = ['1m']\nconsumer.max_ack_pending = -1";
    assert!(search(keys, Question::Rate).predict().limit.unwrap().point.rate > 75.0);
}

#[test]
fn no_rate_passes_what_the_load_does_not_cause() {
    for (keys, rule) in [
        ("failures.transient = '30%'\nconsumer.max_deliver = 2", "good_dead_letters"),
        ("expect.latency_p50_ms = '< 50'", "latency_p50_ms"),
        ("failures.permanent = 0.5\nworkers.dead_letters = 'none'", "lost"),
    ] {
        let capacity = search(keys, Question::Rate).predict();
        assert_eq!((&capacity.limit, &capacity.recommendation), (&None, &None), "{keys}");
        assert!(capacity.beyond.unwrap().shortfalls[0].rule.starts_with(rule));
    }
}

#[test]
fn an_incident_must_be_caught_up_with() {
    let keys = "incident = [{ kind = 'kill-workers', count = 5, at = '2s', lasts = '14s' }]";
    // 14 s of arrivals have 14 s to go, and a tenth of a minute's worth may be left.
    assert_limit(&search(keys, Question::Rate).predict(), 46.0..=54.0, Limit::Workers);
}

#[test]
fn the_fewest_workers_come_with_the_window_that_they_need() {
    let keys = "consumer.max_ack_pending = 10";
    let capacity = search(keys, workers_for(190.0)).predict();
    assert_eq!(capacity.limit.unwrap().point.workers, 10);
    assert_eq!(capacity.beyond.unwrap().point.workers, 9);
    let plan = capacity.recommendation.unwrap();
    assert_eq!((plan.workers, plan.spare_workers), (13, 1), "228 a second need 12");
    assert!(plan.max_ack_pending >= 23);

    let kept = search(keys, Question::Workers { rate: 190.0, keep_window: true }).predict();
    assert_eq!((kept.limit, kept.limited_by), (None, Limit::Window));
}

#[test]
fn a_bound_on_todays_throughput_does_not_forbid_another_rate() {
    for (rate, workers) in [(190.0, 10), (15.0, 1)] {
        let capacity = search("expect.goodput = ['> 25', '< 35']", workers_for(rate)).predict();
        assert_eq!(capacity.limit.unwrap().point.workers, workers);
    }
}

#[test]
fn a_search_that_is_stopped_keeps_its_trials_and_claims_no_limit() {
    // The rates are 30, 60 and 120.
    let mut left = 0..3;
    let engine = |case: &Case| left.next().map_or(Attempt::Stopped, |_| predicted(case));
    let capacity = search("", Question::Rate).run(engine, |_| {}, None);
    assert!(capacity.interrupted && !capacity.is_conclusive());
    assert_eq!((capacity.trials.len(), capacity.cases.len()), (3, 3));
    assert_eq!((capacity.limit.unwrap().point.rate, capacity.recommendation), (60.0, None));
}

#[test]
fn it_finds_a_narrow_band_of_worker_counts() {
    // A stand-in for a system that only 17 workers suit.
    let engine = |case: &Case| {
        let mut judged = case.clone();
        let off = case.scenario.workers.count.abs_diff(17);
        judged.scenario.network.round_trip.0 =
            std::time::Duration::from_millis(20 * u64::from(off));
        judged.scenario.workers.count = 10;
        predicted(&judged)
    };
    let search = search("expect.latency_p50_ms = '< 110'", workers_for(30.0));
    let capacity = search.run(engine, |_| {}, None);
    assert_eq!(capacity.limit.unwrap().point.workers, 17);
    assert_eq!(
        capacity.recommendation.map(|plan| (plan.workers, plan.spare_workers)),
        Some((17, 0))
    );
}

#[test]
fn more_workers_do_not_help_a_full_downstream() {
    let capacity = search("downstream.capacity = 4", workers_for(60.0)).predict();
    assert_eq!((capacity.limit, capacity.limited_by), (None, Limit::Downstream));
    assert!(capacity.trials.len() < 15, "{}", capacity.trials.len());
}

#[test]
fn a_hint_saves_trials_and_a_wrong_one_does_no_harm() {
    let search = search("", Question::Rate);
    let (right, wrong) =
        (search.predict(), self::search("consumer.max_ack_pending = 1", Question::Rate).predict());
    let [hinted, misled] = [&right, &wrong].map(|hint| search.run(predicted, |_| {}, Some(hint)));
    assert!(hinted.trials.len() < right.trials.len());
    assert_limit(&misled, 93.0..=100.0, Limit::Workers);
}

#[test]
fn a_late_generator_is_not_taken_for_the_systems_limit() {
    let engine = |case: &Case| {
        let mut run = model::run(&case.scenario, 1).unwrap();
        run.mistimed = case.scenario.load.mean_rate() > Some(50.0);
        run.problems.extend(run.mistimed.then(|| "The generator ran late.".into()));
        let result =
            ackwise_experiment::result::CaseResult::new(case, Default::default(), vec![run]);
        Attempt::Ran(Box::new(result))
    };
    let capacity = search("", Question::Rate).run(engine, |_| {}, None);
    assert_limit(&capacity, 47.0..=50.0, Limit::Generator);
    assert!(!capacity.beyond.unwrap().conclusive);
}
