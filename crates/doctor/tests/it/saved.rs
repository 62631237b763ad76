//! Snapshots written by hand, for the rules that need no server.

use ackwise_doctor::{Code, Diagnosed, Diagnosis, Known, Severity};
use ackwise_snapshot::Saved;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

pub(crate) const SECOND: i64 = 1_000_000_000;

/// A time so many seconds after the first snapshot.
pub(crate) fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_secs(seconds)
}

/// A healthy, idle consumer at a time, with `changes` by dotted key.
pub(crate) fn info(seconds: i64, changes: Value) -> Value {
    let position = json!({ "consumer_seq": 5000, "stream_seq": 5000, "last_active": at(seconds) });
    let mut info = json!({
        "stream_name": "JOBS", "name": "mail", "created": at(-86_400), "ts": at(seconds),
        "config": {
            "durable_name": "mail", "deliver_policy": "all", "ack_policy": "explicit",
            "ack_wait": 30 * SECOND, "max_deliver": 5, "max_ack_pending": 64,
        },
        "delivered": position, "ack_floor": position,
        "num_pending": 0, "num_ack_pending": 0, "num_redelivered": 0, "num_waiting": 2,
    });
    for (key, value) in changes.as_object().unwrap() {
        *key.split('.').fold(&mut info, |place, step| &mut place[step]) = value.clone();
    }
    info
}

/// [`info`], after `first` more first deliveries and `repeats` more redeliveries.
pub(crate) fn after(seconds: i64, first: u64, repeats: u64, changes: Value) -> Value {
    let mut later = info(seconds, changes);
    later["delivered"]["stream_seq"] = json!(5000 + first);
    later["delivered"]["consumer_seq"] = json!(5000 + first + repeats);
    later
}

pub(crate) fn diagnosis(documents: &[Value], known: Known) -> Diagnosis {
    Diagnosis::of(&Saved::parse(&json!(documents).to_string()).unwrap().into(), known)
}

pub(crate) fn diagnose(documents: &[Value]) -> Diagnosed {
    diagnosis(documents, Known::default()).consumers.remove(0)
}

/// The codes of the warnings and errors.
pub(crate) fn alarms(one: &Diagnosed) -> Vec<Code> {
    one.findings.iter().filter(|it| it.severity > Severity::Note).map(|it| it.code).collect()
}
