//! The model against a real server, where no stall of the machine can move the answer.
//! `scripts/validate-model.py` compares the rest.

use crate::model::plan;
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::result::CaseResult;
use ackwise_loadgen::live::{Live, Servers};
use ackwise_loadgen::model;
use ackwise_sandbox::Locator;

/// Each case as measured and as predicted, once their `counts` have proved equal.
fn agreeing(text: &str, counts: &[Metric]) -> Vec<(CaseResult, CaseResult)> {
    let cases = plan(text).cases;
    let measured = Live::new(Servers::Throwaway(Locator::new()), "").unwrap().measure(&cases);
    let predicted = model::predict_all(&cases, || {}).unwrap();
    let pairs: Vec<_> = measured.unwrap().into_iter().zip(predicted).collect();
    for (measured, predicted) in &pairs {
        let of =
            |case: &CaseResult| counts.iter().map(|&m| (m, case.metric(m))).collect::<Vec<_>>();
        assert_eq!(of(measured), of(predicted), "{}", measured.name);
    }
    pairs
}

#[test]
fn every_client_meets_the_same_fates_in_both_engines() {
    let pairs = agreeing(
        r#"load = { rate = 400, warmup = 0, duration = "500ms", drain = "5m" }
        consumer = { ack_wait = "10m", max_deliver = 3, max_ack_pending = 20 }
        workers = { count = 2, concurrency = 4, retry_delays = ["20ms"] }
        handler.time = { mean = "2ms" }
        failures = { transient = "30%", poison = "3%", permanent = "3%" }
        sweep.workers.client = ["ackwise", "buffered", "batch"]"#,
        &[Published, Completed, DeadLettered, GoodDeadLetters, Deliveries, HandlerRuns, Lost],
    );
    assert!(pairs.iter().all(|(live, _)| live.metric(GoodDeadLetters) > Some(0.0)));
}

#[test]
fn deadlines_use_up_every_attempt_in_both_engines() {
    let pairs = agreeing(
        r#"load = { rate = 0, backlog = 30, drain = "5m" }
        consumer = { backoff = ["100ms", "200ms"], max_deliver = 3, max_ack_pending = 15 }
        workers = { client = "buffered", on_failure = "silence" }
        failures.poison = 1"#,
        &[Deliveries, RedeliveriesDeadline, DeadLettered, Unfinished, Lost],
    );
    assert_eq!(pairs[0].0.metric(Deliveries), Some(90.0));
}

#[test]
fn backoff_stretches_delayed_naks_in_both_engines() {
    let pairs = agreeing(
        r#"load = { rate = 0, backlog = 20, drain = "5m" }
        consumer = { backoff = ["10m", "10m0.7s"], max_deliver = 3 }
        workers = { client = "batch", retry_delays = ["100ms"] }
        handler.time = "1ms"
        failures.transient = "50%""#,
        &[Deliveries, Completed, DeadLettered],
    );
    // Two delays and the distortion. A stall can only add to what was measured.
    let (measured, predicted) = &pairs[0];
    let slowest = predicted.metric(LatencyMax).unwrap();
    assert!((900.0..940.0).contains(&slowest), "{slowest}");
    assert!(measured.metric(LatencyMax).unwrap() >= 0.95 * slowest);
}
