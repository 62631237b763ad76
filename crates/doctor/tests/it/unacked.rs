//! Looks in which no ack came, and the last one is less than a deadline old.

use crate::saved::{after, alarms, at, diagnosis, info};
use ackwise_doctor::{Code, Diagnosis, Known, Trend, Verdict};
use serde_json::json;
use std::time::Duration;

/// Each snapshot is `(num_pending, num_ack_pending)`, in a window of 64.
fn look(before: (u64, u64), now: (u64, u64), repeats: u64, job: Option<u64>) -> Diagnosis {
    let state = |(pending, unacked)| {
        json!({
            "num_pending": pending, "num_ack_pending": unacked,
            "delivered.last_active": at(-2), "ack_floor.last_active": at(-3),
        })
    };
    let known = Known { handler_time: job.map(Duration::from_secs), ..Known::default() };
    diagnosis(&[info(0, state(before)), after(5, now.1 - before.1, repeats, state(now))], known)
}

#[test]
fn work_without_an_ack_is_never_steady_and_never_fine_while_messages_wait() {
    for state in [(0, 1), (0, 64), (1, 1), (369, 20), (369, 64)] {
        for (repeats, job) in [(0, None), (1, None), (500, None), (0, Some(60)), (64, Some(60))] {
            let all = look(state, state, repeats, job);
            assert_ne!(all.consumers[0].trend, Trend::Steady, "{all}");
            assert!(all.verdict() != Verdict::Fine || state.0 + repeats == 0, "{all}");
        }
    }
    assert_eq!(look((369, 64), (369, 64), 64, None).verdict(), Verdict::CouldNotTell);
    assert_eq!(look((369, 64), (369, 64), 128, None).consumers[0].trend, Trend::Stalled);
    assert_eq!(look((0, 40), (0, 40), 0, None).verdict(), Verdict::CouldNotTell);
}

#[test]
fn slow_jobs_and_idle_consumers_raise_no_alarm() {
    for (before, now, job, trend, verdict) in [
        ((0, 0), (0, 0), None, Trend::Steady, Verdict::Fine),
        ((0, 0), (0, 1), None, Trend::InFlight, Verdict::Fine),
        ((0, 3), (0, 3), None, Trend::InFlight, Verdict::Fine),
        ((0, 40), (0, 40), Some(12), Trend::InFlight, Verdict::Fine),
        ((9, 3), (9, 3), None, Trend::Undecided, Verdict::CouldNotTell),
        ((9, 3), (10, 3), None, Trend::Undecided, Verdict::CouldNotTell),
    ] {
        let all = look(before, now, 0, job);
        let one = &all.consumers[0];
        assert_eq!((one.trend, all.verdict(), alarms(one)), (trend, verdict, vec![]), "{all}");
    }
}

#[test]
fn the_next_look_outlasts_two_jobs() {
    let all = look((9, 3), (9, 3), 0, Some(90));
    assert_eq!(
        all.consumers[0].finding(Code::NoAckYet).unwrap().commands,
        ["ackwise doctor JOBS mail --handler-time=1m30s --interval=3m5s"]
    );
}

#[test]
fn a_look_without_an_ack_proves_no_recovery() {
    let mut now = look((0, 40), (0, 40), 0, None);
    assert!(now.check_recovery(&look((369, 64), (369, 64), 128, None)));
    assert_eq!(now.verdict(), Verdict::CouldNotTell);
    assert_eq!(now.consumers[0].recovery.as_ref().unwrap().resolved, []);
}
