use crate::support::{plan, scenario, seeded};
use ackwise_delivery::{Ending, Reply};
use ackwise_experiment::metric::Metric::{self, *};
use ackwise_experiment::record::{Arrival, Closing, Publish, Recorder};
use ackwise_experiment::result::{CaseResult, Run, ServerFacts, Verdict};
use ackwise_snapshot::ConsumerCounters;
use proptest::prelude::*;
use std::time::Duration;

const MS: u64 = 1_000_000;
const TEN_SECONDS: &str = "load.warmup = '1s'\nload.duration = '10s'\nhandler.time = 0\n";

fn recorder(keys: &str) -> Recorder {
    Recorder::new(&scenario(&format!("{TEN_SECONDS}{keys}")), 1)
}

fn store(recorder: &mut Recorder, at: u64) -> u32 {
    let number = recorder.plan(at);
    recorder.published(at, number, Publish::Stored(u64::from(number) + 1));
    number
}

fn deliver(recorder: &mut Recorder, at: u64, number: u32, attempt: u32) -> Arrival {
    let arrival = Arrival { number, attempt, worker: 0 };
    recorder.delivered(at, arrival, u64::from(number) + 1);
    arrival
}

fn succeed(recorder: &mut Recorder, at: u64, arrival: Arrival) {
    let started = recorder.started(at, arrival, 0);
    recorder.ended(at, started);
    recorder.settled(at, arrival, Ending::Acked);
}

fn complete(recorder: &mut Recorder, planned: u64, done: u64) -> u32 {
    let number = store(recorder, planned);
    let arrival = deliver(recorder, done, number, 1);
    succeed(recorder, done, arrival);
    number
}

fn finish(recorder: Recorder, num_pending: u64, in_stream: &dyn Fn(u64) -> bool) -> Run {
    let server = ConsumerCounters { num_pending, ..Default::default() };
    recorder.finish(&Closing { at: 20_000 * MS, server, in_stream, backlog_stored_in: None })
}

#[track_caller]
fn assert_metrics(run: &Run, expected: &[(Metric, f64)]) {
    for (metric, value) in expected {
        let found = run.metrics[metric];
        assert!((found - value).abs() <= value / 500.0, "{metric} is {found}, not {value}");
    }
}

#[test]
fn counts_cover_the_warm_up_and_rates_and_latencies_do_not() {
    let mut recorder = recorder("");
    complete(&mut recorder, 100 * MS, 900 * MS);
    for index in 0..50 {
        complete(&mut recorder, (2_000 + index) * MS, (2_010 + index) * MS);
    }
    let run = finish(recorder, 0, &|_| true);
    assert_metrics(
        &run,
        &[
            (Published, 51.0),
            (Completed, 51.0),
            (Goodput, 5.0),
            (PublishRate, 5.0),
            (LatencyMax, 10.0),
        ],
    );
}

#[test]
fn unfinished_messages_make_only_the_percentiles_that_they_could_raise_lower_bounds() {
    let text = format!("{TEN_SECONDS}[expect]\nlatency_p50_ms = '< 1h'\nlatency_p99_ms = '< 1h'");
    let case = plan(&text, &[]).cases.remove(0);
    let mut recorder = Recorder::new(&case.scenario, 1);
    for _ in 0..95 {
        complete(&mut recorder, 2_000 * MS, 2_010 * MS);
    }
    for _ in 0..5 {
        store(&mut recorder, 5_000 * MS);
    }
    let run = finish(recorder, 5, &|_| true);
    assert_metrics(
        &run,
        &[(Unfinished, 5.0), (Lost, 0.0), (LatencyP90, 10.0), (LatencyP99, 15_000.0)],
    );
    assert_eq!(
        Vec::from_iter(run.lower_bounds.clone()),
        [Deliveries, HandlerRuns, LatencyP99, LatencyP999, LatencyMax]
    );

    let result = CaseResult::new(&case, ServerFacts::default(), vec![run]);
    assert_eq!(
        result.expectations.iter().map(|checked| checked.met).collect::<Vec<_>>(),
        [Some(true), Some(false)]
    );
    assert_eq!(result.verdict(), Verdict::Failed);
}

#[test]
fn a_message_that_the_stream_keeps_but_the_consumer_has_given_up_is_lost() {
    let mut recorder = recorder("consumer.max_deliver = 1");
    let exhausted = store(&mut recorder, 2_000 * MS);
    let arrival = deliver(&mut recorder, 2_000 * MS, exhausted, 1);
    recorder.settled(2_001 * MS, arrival, Ending::Nacked);
    store(&mut recorder, 3_000 * MS);
    assert_metrics(&finish(recorder, 1, &|_| true), &[(Unfinished, 1.0), (Lost, 1.0)]);
}

#[test]
fn a_copy_that_comes_after_the_ack_is_a_duplicate_however_late() {
    let mut recorder = recorder("");
    for _ in 0..3_000 {
        complete(&mut recorder, 2_000 * MS, 2_010 * MS);
    }
    let again = deliver(&mut recorder, 9_000 * MS, 5, 2);
    succeed(&mut recorder, 9_000 * MS, again);
    recorder.dead_lettered(9_000 * MS, 5);
    assert_metrics(
        &finish(recorder, 0, &|_| true),
        &[
            (Completed, 3_000.0),
            (DuplicateEffects, 1.0),
            (RedeliveriesDeadline, 1.0),
            (FalseDeadLetters, 1.0),
            (DeadLettered, 0.0),
            (LatencyMax, 10.0),
        ],
    );
}

#[test]
fn redeliveries_are_split_by_cause_and_a_retry_is_late_from_when_it_was_due() {
    let mut recorder = recorder("");
    let [nak, lost] = [(); 2].map(|()| store(&mut recorder, 2_000 * MS));
    let arrival = deliver(&mut recorder, 2_000 * MS, nak, 1);
    let (gap, held) = (Duration::from_secs(1), Duration::from_millis(20));
    recorder.settled(2_020 * MS, arrival, Ending::Delayed { gap, held, sent_nanos: 0 });
    deliver(&mut recorder, 2_000 * MS, lost, 1);
    recorder.worker_killed(2_500 * MS, 0);
    for number in [nak, lost] {
        let arrival = deliver(&mut recorder, 3_030 * MS, number, 2);
        succeed(&mut recorder, 3_030 * MS, arrival);
    }
    let run = finish(recorder, 0, &|_| true);
    assert_metrics(
        &run,
        &[
            (RedeliveriesNak, 1.0),
            (RedeliveriesWorkerLost, 1.0),
            (RedeliveriesDeadline, 0.0),
            (RedeliveryOverhead, 1.0),
        ],
    );
    assert!((30.0..30.3).contains(&run.metrics[&RetryLatenessP99]));
}

#[test]
fn a_late_generator_makes_the_run_invalid_and_a_slow_server_does_not() {
    let run = |late: u64, latency: u64| {
        let mut recorder = recorder("");
        recorder.sent(2_000 * MS, late * MS);
        recorder.blocked(5_000 * MS);
        complete(&mut recorder, 2_000 * MS, (2_000 + latency) * MS);
        let run = finish(recorder, 0, &|_| true);
        assert_eq!(run.mistimed, !run.problems.is_empty());
        run.problems.len()
    };
    assert_eq!([run(1, 5_000), run(50, 60), run(50, 5_000)], [0, 1, 0]);
}

#[test]
fn recovery_counts_from_the_end_of_the_incident_and_is_open_if_the_load_ends_first() {
    let recovery = |normal_from: u64| {
        let mut recorder = recorder("incident = [{ kind = 'outage', at = '2s', lasts = '2s' }]");
        for at in (0..12_000).step_by(100) {
            let num_pending = if (3_000..normal_from).contains(&at) { 500 } else { 3 };
            recorder.sample(at * MS, ConsumerCounters { num_pending, ..Default::default() });
        }
        let run = finish(recorder, 0, &|_| true);
        (run.metrics[&Recovery], run.lower_bounds.contains(&Recovery), run.metrics[&BacklogPeak])
    };
    assert_eq!(recovery(6_500), (1_500.0, false, 500.0));
    assert_eq!(recovery(11_300), (6_000.0, true, 500.0));
}

#[test]
fn neither_an_earlier_backlog_nor_a_silent_server_passes_for_recovery() {
    let recovery = |backlog: fn(u64) -> Option<u64>| {
        let mut recorder = recorder("incident = [{ kind = 'outage', at = '4s', lasts = '1s' }]");
        for (at, num_pending) in (0..11_000).step_by(100).filter_map(|at| Some((at, backlog(at)?)))
        {
            recorder.sample(at * MS, ConsumerCounters { num_pending, ..Default::default() });
        }
        finish(recorder, 0, &|_| true).metrics[&Recovery]
    };
    let after_a_backlog = |at| {
        Some(match at {
            ..1_000 => 50_000,
            5_000..8_000 => 500,
            _ => 3,
        })
    };
    assert_eq!(recovery(after_a_backlog), 2_000.0);
    assert_eq!(recovery(|at| (!(5_000..9_000).contains(&at)).then_some(3)), 3_000.0);
    assert_eq!(recovery(|_| Some(3)), 0.0);
}

#[test]
fn a_term_that_never_arrived_leaves_its_message_unfinished() {
    let mut recorder = recorder("");
    let number = store(&mut recorder, 2_000 * MS);
    let arrival = deliver(&mut recorder, 2_000 * MS, number, 1);
    recorder.settled(2_001 * MS, arrival, Ending::Terminated);
    assert_metrics(&finish(recorder, 1, &|_| true), &[(Unfinished, 1.0), (Lost, 0.0)]);
}

#[test]
fn work_after_the_last_completion_is_outside_a_fixed_batch() {
    let mut recorder = Recorder::new(
        &scenario("load = { rate = 0, backlog = 2 }\nworkers = { count = 2, concurrency = 1 }"),
        1,
    );
    let [good, slow] = [(); 2].map(|()| store(&mut recorder, 0));
    let arrival = deliver(&mut recorder, 0, good, 1);
    let started = recorder.started(0, arrival, 0);
    recorder.ended(10 * MS, started);
    let arrival = deliver(&mut recorder, 10 * MS, slow, 1);
    let started = recorder.started(10 * MS, arrival, 0);
    recorder.cancelled(9_000 * MS, started);
    assert_metrics(&finish(recorder, 2, &|_| true), &[(WorkerUse, 0.5), (Goodput, 100.0)]);
}

#[test]
fn what_external_workers_do_not_show_is_absent() {
    let mut recorder = Recorder::new(&scenario("workers.client = 'external'"), 1);
    let number = store(&mut recorder, 2_000 * MS);
    for (attempt, reply) in [(1, Reply::Nak), (2, Reply::Ack), (3, Reply::Ack)] {
        recorder.observed((2_000 + u64::from(attempt)) * MS, number, attempt, 1, reply);
    }
    let run = finish(recorder, 0, &|_| true);
    assert_metrics(&run, &[(Acked, 1.0), (DuplicateAcks, 1.0), (LatencyMax, 2.0), (Lost, 0.0)]);
    for unseen in [
        Completed,
        DuplicateEffects,
        HandlerRuns,
        WorkerUse,
        WastedWork,
        GoodDeadLetters,
        RedeliveriesNak,
    ] {
        assert!(!run.metrics.contains_key(&unseen), "{unseen}");
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Completed,
    CompletedBeforeConfirmed,
    CompletedUnconfirmed,
    Parked,
    Waiting,
    Deleted,
    Terminated,
    Refused,
    Unconfirmed,
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn every_message_ends_in_exactly_one_place(
        ends in prop::collection::vec(prop::sample::select(&[
            End::Completed, End::CompletedBeforeConfirmed, End::CompletedUnconfirmed, End::Parked, End::Waiting,
            End::Deleted, End::Terminated, End::Refused, End::Unconfirmed,
        ][..]), 1..2_500)
    ) {
        let (mut recorder, at) = (recorder(""), 2_000 * MS);
        let numbers: Vec<u32> = ends.iter().map(|_| recorder.plan(at)).collect();
        for (&number, end) in numbers.iter().zip(&ends).rev() {
            let publish = match end {
                End::Refused => Publish::Refused,
                End::Unconfirmed | End::CompletedUnconfirmed => Publish::Unconfirmed,
                _ => Publish::Stored(u64::from(number) + 1),
            };
            if *end != End::CompletedBeforeConfirmed {
                recorder.published(at, number, publish);
            }
            match end {
                End::Completed | End::CompletedBeforeConfirmed | End::CompletedUnconfirmed => {
                    let arrival = deliver(&mut recorder, at, number, 1);
                    succeed(&mut recorder, at, arrival);
                }
                End::Parked | End::Terminated => {
                    let arrival = deliver(&mut recorder, at, number, 1);
                    recorder.settled(at, arrival, Ending::Terminated);
                }
                _ => {}
            }
            match end {
                End::CompletedBeforeConfirmed => recorder.published(at, number, publish),
                End::Parked => recorder.dead_lettered(at, number),
                _ => {}
            }
        }
        let count = |kinds: &[End]| ends.iter().filter(|end| kinds.contains(end)).count() as f64;
        let run = finish(recorder, count(&[End::Waiting]) as u64, &|sequence| ends[sequence as usize - 1] != End::Deleted);
        for (metric, expected) in [
            (Published, ends.len() as f64 - count(&[End::Refused, End::Unconfirmed])),
            (Completed, count(&[End::Completed, End::CompletedBeforeConfirmed, End::CompletedUnconfirmed])),
            (DeadLettered, count(&[End::Parked])),
            (Unfinished, count(&[End::Waiting])),
            (Lost, count(&[End::Deleted, End::Terminated])),
            (PublishFailed, count(&[End::Refused])),
            (Unconfirmed, count(&[End::Unconfirmed])),
        ] {
            prop_assert_eq!(run.metrics[&metric], expected, "{}", metric);
        }
    }
}
