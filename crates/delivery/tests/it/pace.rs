//! How far ahead a worker pulls, against a server with an endless backlog.

use crate::referee::Referee;
use crate::{MS, ms};
use ackwise_delivery::{
    Action, ConsumerSettings, Delivery, Ending, Nanos, Outcome, Policy, PullLimits, Worker,
};
use std::collections::VecDeque;
use std::time::Duration;

struct Flow {
    /// The share of the time that the slots were busy.
    slot_use: f64,
    most_held: usize,
}

fn flow(policy: Policy, handler: Nanos, round_trip: Nanos, bytes: u32) -> Flow {
    const MESSAGES: u64 = 20_000;
    let slots = policy.concurrency;
    let consumer = ConsumerSettings { ack_wait: ms(600_000), ..ConsumerSettings::default() };
    let mut worker = Worker::new(policy, &consumer, 1);
    worker.handle_round_trip(Duration::from_nanos(round_trip));
    worker.handle_pull_limits(PullLimits { max_payload: Some(1 << 20), ..PullLimits::default() });
    let (mut coming, mut running) = (VecDeque::new(), VecDeque::new());
    let (mut now, mut done, mut most_held) = (0, 0, 0);
    while done < MESSAGES {
        while coming.pop_front_if(|due| *due <= now).is_some() {
            worker.handle_message(now, (), Delivery { attempt: 1, bytes });
        }
        while let Some((_, id)) = running.pop_front_if(|(due, _)| *due <= now) {
            done += u64::from(worker.handle_outcome(now, id, Outcome::Success));
        }
        while let Some((id, ())) = worker.poll_start(now) {
            running.push_back((now + handler, id));
        }
        most_held = most_held.max(worker.held());
        worker.handle_timeout(now);
        while let Some(action) = worker.poll_action(now) {
            if let Action::Pull(pull) = action {
                coming.extend((0..pull.batch).map(|_| now + round_trip));
            }
        }
        now =
            coming.front().into_iter().chain(running.front().map(|r| &r.0)).copied().min().unwrap();
    }
    Flow { slot_use: (done * handler) as f64 / (now * u64::from(slots)) as f64, most_held }
}

fn slots(concurrency: u32) -> Policy {
    Policy { concurrency, ..Policy::default() }
}

#[test]
fn slots_stay_busy_from_ten_microseconds_to_thirty_seconds() {
    for (concurrency, handler, round_trip) in [
        (1, MS / 100, MS / 4),
        (1, MS, 5 * MS),
        (16, MS, MS),
        (16, 50 * MS, 5 * MS),
        (4, 30_000 * MS, MS),
        (200, 200 * MS, 20 * MS),
    ] {
        let Flow { slot_use, .. } = flow(slots(concurrency), handler, round_trip, 100);
        assert!(slot_use > 0.95, "{slot_use} with {concurrency} slots of {handler} ns");
    }
    let one_by_one = Policy { prefetch: ackwise_delivery::Prefetch::Batch(1), ..slots(1) };
    assert!(flow(one_by_one, MS, 5 * MS, 100).slot_use < 0.17);
}

#[test]
fn long_jobs_are_never_held_and_large_ones_only_up_to_eight_mebibytes() {
    assert_eq!(flow(slots(16), 30_000 * MS, MS, 100).most_held, 0);
    assert!(flow(slots(1), MS / 100, MS, 100).most_held > 100);
    assert!(flow(slots(1), MS / 100, MS, 1 << 20).most_held <= 8);
}

#[test]
fn messages_pulled_for_a_handler_that_has_turned_slow_are_handed_back() {
    let mut referee = Referee::new(slots(1), ConsumerSettings::default());
    referee.act();
    referee.arrive(1, 10);
    referee.start();
    referee.wait(MS / 10);
    referee.finish(0, Outcome::Success);
    let ahead = referee.pulls[1].batch;
    (0..ahead).for_each(|_| referee.arrive(1, 10));
    referee.start();
    referee.wait(900 * MS);
    assert!(ahead > 10 && referee.worker.held() == ahead as usize - 1);

    referee.wait(600 * MS);
    let mut endings = referee.accounts[2..].iter().map(|account| account.ending.unwrap().1);
    assert!(endings.all(|ending| ending == Ending::HandedBack));
    assert_eq!(referee.pulls.len(), 2, "it must not fetch them straight back");
}

#[test]
fn a_slot_that_a_timeout_has_just_freed_goes_to_the_last_attempt_that_waited_for_it() {
    let policy = Policy { handler_timeout: ms(1250), ..slots(1) };
    let consumer = ConsumerSettings { max_deliver: Some(2), ..ConsumerSettings::default() };
    let mut referee = Referee::new(policy, consumer);
    referee.act();
    referee.arrive(1, 10);
    referee.start();
    referee.arrive(2, 10);
    referee.wait(1250 * MS);
    assert_eq!((referee.cancelled.len(), referee.parking.len()), (1, 0));
    assert!(referee.start());
}

#[test]
fn a_worker_whose_threads_are_all_taken_hands_back_and_pulls_only_once_one_is_free() {
    let policy = Policy { handler_timeout: ms(100), ..slots(1) };
    let mut referee = Referee::new(policy, ConsumerSettings::default());
    referee.act();
    referee.arrive(1, 10);
    referee.wait(60_000 * MS);
    assert_eq!(referee.accounts[0].ending.unwrap().1, Ending::HandedBack);
    assert!(referee.worker.is_wedged() && referee.pulls.len() == 1);
    referee.start();
    assert_eq!(referee.pulls.len(), 2);
}

#[test]
fn slots_whose_pull_was_lost_under_a_backlog_are_used_again() {
    let consumer = ConsumerSettings { ack_wait: ms(600_000), ..ConsumerSettings::default() };
    let mut worker = Worker::new(slots(16), &consumer, 1);
    let (mut lost, mut running, mut busy) = (4, VecDeque::new(), Vec::new());
    for now in (0..8_000).map(|millis| millis * MS) {
        if let Some((_, id)) = running.pop_front_if(|(due, _)| *due <= now) {
            worker.handle_outcome(now, id, Outcome::Success);
        }
        if now % (1_000 * MS) == 0 {
            worker.handle_no_pull_waiting(now);
        }
        worker.handle_timeout(now);
        while let Some(action) = worker.poll_action(now) {
            let Action::Pull(pull) = action else { continue };
            for _ in std::mem::take(&mut lost)..pull.batch {
                worker.handle_message(now, (), Delivery { attempt: 1, bytes: 10 });
            }
        }
        while let Some((id, ())) = worker.poll_start(now) {
            running.push_back((now + 500 * MS, id));
        }
        assert_eq!(worker.held(), 0);
        busy.push(running.len());
    }
    assert!(busy[..2_000].iter().all(|&count| count <= 12));
    assert!(busy[3_000..].iter().all(|&count| count == 16));
}
