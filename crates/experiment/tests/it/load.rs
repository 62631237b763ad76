use crate::support::scenario;
use ackwise_experiment::arrivals::Schedule;
use ackwise_experiment::fate::{Fates, Verdict};

const SECOND: u64 = 1_000_000_000;
const DRAWS: u32 = 100_000;

#[test]
fn constant_arrivals_are_counted_exactly_through_a_ramp_and_a_pause() {
    let load = scenario(
        "[load]\narrivals = 'constant'\nwarmup = '1s'
         stage = [{ lasts = '2s', rate = 100, to = 300 }, { lasts = '1s', rate = 0 }, { lasts = '1s', rate = 50 }]",
    )
    .load;
    let times: Vec<u64> = Schedule::new(&load, 1).collect();
    assert!(times.is_sorted());
    let per_second =
        (0..5).map(|second| times.iter().filter(|time| *time / SECOND == second).count());
    assert_eq!(per_second.collect::<Vec<_>>(), [100, 150, 250, 0, 50]);
}

#[test]
fn poisson_counts_vary_as_much_as_their_mean() {
    let load = scenario("[load]\nrate = 100\nwarmup = 0\nduration = '1000s'").load;
    let mut counts = [0.0; 1000];
    Schedule::new(&load, 7).for_each(|time| counts[(time / SECOND) as usize] += 1.0);
    let mean = counts.iter().sum::<f64>() / 1000.0;
    let variance = counts.iter().map(|count| (count - mean).powi(2)).sum::<f64>() / 999.0;
    assert!((mean - 100.0).abs() < 1.0 && (variance - 100.0).abs() < 15.0, "{mean} {variance}");
}

fn times(handler: &str) -> Vec<f64> {
    let fates = Fates::new(&scenario(&format!("handler.time = {handler}")), 1);
    let mut times: Vec<f64> = (0..DRAWS).map(|n| fates.of(n, 1, 0, 1).takes as f64 / 1e6).collect();
    times.sort_by(f64::total_cmp);
    times
}

#[test]
fn handler_times_have_the_percentiles_asked_for() {
    let near =
        |found: f64, asked: f64| assert!((found / asked - 1.0).abs() < 0.04, "{found} for {asked}");
    let long_tail = times("{ p50 = '20ms', p99 = '400ms' }");
    near(long_tail[50_000], 20.0);
    near(long_tail[99_000], 400.0);
    near(times("{ mean = '20ms' }").iter().sum::<f64>() / f64::from(DRAWS), 20.0);
    assert!(times("'2ms'").iter().all(|time| *time == 2.0));
}

#[test]
fn failures_are_independent_and_one_share_moves_no_other() {
    let fails = |fates: &Fates, number, attempt| {
        fates.of(number, attempt, 0, 1).verdict == Verdict::Failure
    };
    let plain = Fates::new(&scenario("failures.transient = 0.1"), 1);
    let count =
        |attempts: u32| (0..DRAWS).filter(|&n| (1..=attempts).all(|a| fails(&plain, n, a))).count();
    assert!(
        (9_700..10_300).contains(&count(1))
            && (900..1_100).contains(&count(2))
            && (70..130).contains(&count(3))
    );

    let mixed = Fates::new(
        &scenario("failures.transient = 0.1\nfailures.poison = 0.01\nconsumer.ack_wait = '1s'"),
        1,
    );
    for number in 0..DRAWS {
        assert_eq!(fails(&mixed, number, 2), fails(&plain, number, 2) || mixed.is_doomed(number));
    }
}

#[test]
fn a_crowded_downstream_slows_calls_until_they_time_out() {
    let fates = Fates::new(
        &scenario("handler.time = '50ms'\ndownstream = { capacity = 10, timeout = '200ms' }"),
        1,
    );
    let among = |running| {
        (fates.of(0, 1, 0, running).takes / 1_000_000, fates.of(0, 1, 0, running).verdict)
    };
    assert_eq!(
        [among(10), among(30), among(50)],
        [(50, Verdict::Success), (150, Verdict::Success), (200, Verdict::Failure)]
    );
}
