//! Numbers as people read them.

use ackwise_snapshot::duration;
use std::time::Duration;

pub(crate) use ackwise_text::{counted, separated as count};

/// `1,200/s`, `0.4/s`.
pub(crate) fn rate(per_second: f64) -> String {
    match per_second {
        10.0.. => format!("{}/s", count(per_second.round() as u64)),
        _ => format!("{}/s", (per_second * 100.0).round() / 100.0),
    }
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share > 0.0 && share < 0.1), share * 100.0)
}

/// A measured time, without the digits that mean nothing.
pub(crate) fn roughly(time: Duration) -> String {
    let unit: u128 = match time.as_millis() {
        0 => 1_000,
        1..1_000 => 1_000_000,
        1_000..10_000 => 100_000_000,
        10_000..3_600_000 => 1_000_000_000,
        _ => 60_000_000_000,
    };
    let nanos = (time.as_nanos() + unit / 2) / unit * unit;
    duration::format(Duration::from_nanos(u64::try_from(nanos).unwrap_or(u64::MAX)))
}

pub(crate) fn roughly_seconds(seconds: f64) -> String {
    roughly(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
