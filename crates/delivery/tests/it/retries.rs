//! When retries leave, and how long they last.

use crate::referee::Referee;
use crate::{MS, ms, seeded};
use ackwise_delivery::{ConsumerSettings, Ending, NAK_TICK, Nanos, Outcome, ParkReason, Policy};
use proptest::prelude::*;
use std::time::Duration;

fn defaults() -> Referee {
    Referee::new(Policy::default(), ConsumerSettings::default())
}

/// Fails this attempt, and gives the time and the way that it was settled.
fn fail(referee: &mut Referee, attempt: u32) -> (Nanos, Ending) {
    referee.arrive(attempt, 10);
    referee.start();
    referee.finish(0, Outcome::Retry);
    if !referee.parking.is_empty() {
        referee.copy(0, true);
    }
    referee.wait(25 * MS);
    referee.accounts.last().unwrap().ending.unwrap()
}

#[test]
fn default_retries_outlast_five_minutes_even_with_the_shortest_jitter() {
    let policy = Policy::default();
    let budget = policy.max_attempts.unwrap();
    let waits: Duration = (1..budget).map(|attempt| policy.retry_delay(attempt)).sum();
    assert!(waits.mul_f64(1.0 - policy.jitter) > Duration::from_secs(300), "{waits:?}");

    let mut referee = defaults();
    assert!(matches!(fail(&mut referee, budget - 1).1, Ending::Delayed { .. }));
    assert_eq!(fail(&mut referee, budget).1, Ending::Parked(ParkReason::Exhausted));
}

#[test]
fn jitter_spreads_the_waits_and_keeps_their_mean() {
    let mut referee = defaults();
    let gaps = (0..400).map(|_| match fail(&mut referee, 1).1 {
        Ending::Delayed { gap, .. } => gap,
        other => panic!("{other:?}"),
    });
    let gaps: Vec<_> = gaps.collect();
    assert!((ms(800)..ms(820)).contains(gaps.iter().min().unwrap()));
    assert!((ms(1180)..=ms(1200)).contains(gaps.iter().max().unwrap()));
    assert!((ms(980)..ms(1020)).contains(&(gaps.iter().sum::<Duration>() / 400)));
}

#[test]
fn a_refused_copy_is_tried_again_and_then_left_to_the_server_for_later() {
    let mut referee = defaults();
    referee.arrive(1, 10);
    referee.start();
    referee.finish(0, Outcome::Permanent);
    let mut tries = 0;
    while referee.worker.unsettled() > 0 {
        referee.copy(0, false);
        referee.wait(1000 * MS);
        tries += 1;
    }
    assert_eq!(tries, 5);
    let ending = referee.accounts[0].ending.unwrap().1;
    assert!(matches!(ending, Ending::Delayed { gap, .. } if gap == ms(5000)), "{ending:?}");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn however_a_workers_clock_is_set_its_naks_leave_on_the_servers_tick(
        ahead in 0..1u64 << 61, waits in prop::collection::vec(0..40 * MS, 1..8),
    ) {
        let mut referee = defaults();
        referee.wait(3 * MS);
        referee.worker.handle_server_clock(referee.now, referee.now + ahead);
        for wait in waits {
            referee.wait(wait);
            let (sent, _) = fail(&mut referee, 1);
            prop_assert_eq!(u128::from(sent + ahead) % NAK_TICK.as_nanos(), 0);
        }
    }
}
