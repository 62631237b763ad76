//! What a scenario needs of its servers. All of it is checked before any case runs.

use super::bounds::{bytes_of, given_bound, most_messages, own_bound};
use super::error::{Doing, Error};
use super::messages;
use super::names::Names;
use super::site::Site;
use ackwise_experiment::scenario::{Invalid, Retention, Scenario, Size, Storage};
use async_nats::jetstream::Context;
use semver::Version;
use std::collections::BTreeSet;

const MOST_BYTES_IN_MEMORY: u64 = 4 << 30;
/// The most that a run stores on the user's servers without being told to.
const MOST_BYTES_UNASKED: u64 = 8 << 30;

fn refuse(key: &str, problem: impl ToString) -> Result<(), Invalid> {
    Err(Invalid::new(key, problem))
}

pub(super) fn on_version(scenario: &Scenario, version: &Version) -> Result<(), Invalid> {
    let check = scenario.consumer.settings().check(Some(version));
    check.map_err(|refusal| Invalid::new("consumer.backoff", refusal))
}

pub(super) fn on_throwaway(scenario: &Scenario) -> Result<(), Invalid> {
    if scenario.stream.replicas > 3 {
        return refuse(
            "stream.replicas",
            "a throwaway cluster has three nodes; for more, use --server",
        );
    }
    let kept = match scenario.stream.retention {
        Retention::Limits => scenario.load.expected_messages(),
        _ => scenario.load.backlog.into(),
    };
    let kept = kept.min(most_messages(scenario).unwrap_or(i64::MAX) as f64);
    let bytes = bytes_of(scenario, kept).min(given_bound(scenario).unwrap_or(u64::MAX));
    let needed = Size(bytes.saturating_mul(scenario.stream.replicas.into()));
    let (room, place) = match scenario.stream.storage {
        Storage::Memory => (MOST_BYTES_IN_MEMORY, "the limit for a stream in memory is"),
        // The server takes no more than three quarters of the free space.
        Storage::File => (free_disk() / 4 * 3, "the temporary folder has room for"),
    };
    if needed.0 <= room {
        return Ok(());
    }
    let key = if scenario.load.backlog > 0 { "load.backlog" } else { "load.duration" };
    let advice = "send fewer or smaller messages, or use `ackwise predict`";
    refuse(key, format_args!("a run would store {needed}, and {place} {}; {advice}", Size(room)))
}

pub(super) fn on_own(scenario: &Scenario) -> Result<(), Invalid> {
    let needs_throwaway = "this needs a throwaway server; remove it, or leave out --server";
    let incident = scenario.incidents.iter().position(|incident| incident.kind.strikes_server());
    let keys = [
        (incident.is_some(), format!("incident.{}.kind", incident.unwrap_or_default())),
        (!scenario.network.round_trip.0.is_zero(), "network.round_trip".into()),
        (scenario.server.binary.is_some(), "server.binary".into()),
        (scenario.server.version.is_some(), "server.version".into()),
        (scenario.stream.name.is_some(), "stream.name".into()),
        (scenario.stream.subject.is_some(), "stream.subject".into()),
        (
            scenario.consumer.name.is_some() && scenario.consumer.from.is_none(),
            "consumer.name".into(),
        ),
    ];
    if let Some((_, key)) = keys.iter().find(|(is_set, _)| *is_set) {
        return refuse(key, needs_throwaway);
    }
    let bound = Size(own_bound(scenario));
    if bound.0 > MOST_BYTES_UNASKED && given_bound(scenario).is_none() {
        let problem =
            format_args!("a run would reserve {bound} on your servers; set this key to allow it");
        return refuse("stream.max_bytes", problem);
    }
    Ok(())
}

pub(super) fn on_site(scenario: &Scenario, site: &Site) -> Result<(), Invalid> {
    let limit = Size(site.control.client().max_payload() as u64);
    if messages::largest_size(scenario) > limit.0 {
        return refuse(
            "load.payload",
            format_args!("with its headers, it exceeds the server's limit of {limit}"),
        );
    }
    Version::parse(&site.version()).map_or(Ok(()), |version| on_version(scenario, &version))
}

/// The user's streams that would store advisories or API events of a run with these names.
pub(super) async fn capturing_streams(
    context: &Context,
    names: &Names,
) -> Result<Vec<String>, Error> {
    let Names { stream, consumer, .. } = names;
    let of_consumer = ["MAX_DELIVERIES", "MSG_TERMINATED", "MSG_NAKED", "CREATED", "DELETED"];
    let subjects = of_consumer.map(|kind| format!("CONSUMER.{kind}.{stream}.{consumer}"));
    let mut found = BTreeSet::new();
    for subject in subjects.into_iter().chain([format!("STREAM.CREATED.{stream}"), "API".into()]) {
        let subject = format!("$JS.EVENT.ADVISORY.{subject}");
        let streams = ackwise_api::streams_on(context, Some(&subject)).await;
        found.extend(streams.doing("list the server's streams")?);
    }
    Ok(found.into_iter().collect())
}

fn free_disk() -> u64 {
    let disk = rustix::fs::statvfs(std::env::temp_dir());
    disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}
