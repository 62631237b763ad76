use super::{Bench, assert_counts};
use ackwise_experiment::metric::Metric::*;

const STEADY: &str =
    "load = { rate = 100, arrivals = 'constant', warmup = 0, duration = '3s', drain = '80s' }\n";

#[test]
fn a_server_frozen_for_a_second_shows_in_p99() {
    let bench = Bench::new(&format!(
        "{STEADY}handler.time = 0\nincident = [{{ kind = 'freeze-server', at = '200ms', lasts = '1s' }}]"
    ));
    let case = &bench.cases("", 0)[0];
    assert_counts(case, &[(Completed, 300), (Lost, 0)]);
    assert!(case.metric(LatencyP99) > Some(800.0), "{:#?}", case.metrics);
}

#[test]
fn what_a_killed_worker_held_comes_back_after_its_deadline() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 5, drain = '7s' }
         consumer.ack_wait = '3s'
         workers = { client = 'batch', prefetch = 5, count = 1, concurrency = 5 }
         handler.time = '1h'
         incident = [{ kind = 'kill-workers', at = '2s', lasts = '10ms' }]",
    );
    let case = &bench.cases("", 0)[0];
    assert_counts(case, &[(Deliveries, 10), (RedeliveriesWorkerLost, 5), (Unfinished, 5)]);
}

#[test]
fn no_message_is_lost_in_a_restart_or_with_a_leader() {
    let bench = Bench::new(&format!(
        "{STEADY}consumer.ack_wait = '2s'
         [[variant]]
         name = 'restart'
         incident = [{{ kind = 'restart-server', at = '1s', lasts = '300ms' }}]
         [[variant]]
         name = 'leader'
         stream.replicas = 3
         incident = [{{ kind = 'leader-loss', at = '1s', lasts = '300ms' }}]"
    ));
    for case in bench.cases("", 0) {
        assert_counts(&case, &[(Lost, 0), (Unfinished, 0), (DeadLettered, 0)]);
        let count = |metric| case.metric(metric).unwrap();
        assert_eq!(count(Published) + count(PublishFailed) + count(Unconfirmed), 300.0);
        assert!(
            count(LatencyMax) > 250.0 && case.metric(Recovery).is_some(),
            "{:#?}",
            case.metrics
        );
    }
    assert!(!bench.has_left_files());
}
