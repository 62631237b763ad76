//! The fault suite: messages flow through real processes while those are killed.
//!
//! Each test runs one stream of each retention policy side by side. `FAULT_SUITE_MESSAGES` and
//! `FAULT_SUITE_SEED` set its size and its seed; `scripts/fault-suite.sh` runs the long form.

#![allow(clippy::print_stdout, clippy::print_stderr)]

mod audit;
mod fate;
mod fleet;
mod run;
mod worker;

use audit::Report;
use fleet::Fault::{self, *};
use serde::{Deserialize, Serialize};

const PROCESS_FAULTS: [Fault; 4] = [KillWorker, KillWorker, ReplaceWorker, KillService];
const SERVER_FAULTS: [Fault; 2] = [RestartServer, KillServer];
const LEADER_FAULTS: [Fault; 3] = [MoveStreamLeaders, MoveConsumerLeaders, MoveDeadLetterLeaders];
/// The messages of one stream for each pass through the list of faults, in the long form.
const MESSAGES_PER_PASS: u32 = 25_000;

/// What the workers and the audit both need to know.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Plan {
    seed: u64,
    /// For each stream.
    messages: u32,
    is_clustered: bool,
    /// With a limit, some messages also kill their worker on every attempt.
    max_deliver: Option<u32>,
}

/// Runs the suite, and checks what holds under every setting. In a process that the suite has
/// started as a worker, it works instead and never returns.
fn suite(is_clustered: bool, max_deliver: Option<u32>, faults: &[&[Fault]]) -> Vec<Report> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    if let Ok(orders) = std::env::var(worker::ORDERS) {
        runtime.block_on(worker::work(serde_json::from_str(&orders).unwrap()));
        std::process::exit(0);
    }
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u32>().expect(name));
    let messages = setting("FAULT_SUITE_MESSAGES").map_or(1200, |all| all.div_ceil(3));
    let seed = setting("FAULT_SUITE_SEED").unwrap_or(1).into();
    let plan = Plan { seed, messages, is_clustered, max_deliver };
    let faults = faults.concat().repeat(messages.div_ceil(MESSAGES_PER_PASS) as usize);
    let reports = runtime.block_on(run::run(plan, faults));
    for report in &reports {
        assert_eq!(report.confirmed, messages as usize, "{report:?}");
        let Report { parked_twice, parked_wrongly, overlooked, .. } = *report;
        assert_eq!((parked_twice, parked_wrongly, overlooked), (0, 0, 0), "{report:?}");
        assert!(report.completed > 0 && report.parked_by_worker > 0, "{report:?}");
    }
    reports
}

fn assert_nothing_missing(reports: &[Report]) {
    for report in reports {
        assert!(report.left_in_stream.is_empty() && report.gone.is_empty(), "{report:?}");
    }
}

/// After a restart, 2.9 sometimes drops or forgets unacked messages of an interest stream. There
/// that stream is only measured.
fn assert_nothing_missing_through_restarts(reports: &[Report]) {
    let is_old = ackwise_sandbox::testing::binary().version().minor < 10;
    assert_nothing_missing(if is_old { &reports[..2] } else { reports });
}

#[test]
fn defaults_lose_nothing_on_one_server() {
    assert_nothing_missing_through_restarts(&suite(
        false,
        None,
        &[&PROCESS_FAULTS, &SERVER_FAULTS],
    ));
}

#[test]
fn defaults_lose_nothing_on_a_cluster() {
    assert_nothing_missing_through_restarts(&suite(
        true,
        None,
        &[&PROCESS_FAULTS, &SERVER_FAULTS, &LEADER_FAULTS],
    ));
}

#[test]
fn max_deliver_loses_nothing_while_the_server_stays_up() {
    let reports = suite(false, Some(2), &[&PROCESS_FAULTS]);
    assert!(reports.iter().all(|report| report.parked_by_service > 0), "{reports:?}");
    assert_nothing_missing(&reports);
}

/// A failover can drop advisories, so this measures how many messages get no dead letter.
#[test]
fn max_deliver_through_failovers_leaves_the_rest_in_a_limits_stream() {
    let reports = suite(true, Some(2), &[&[KillWorker, KillServer], &LEADER_FAULTS]);
    let limits = &reports[0];
    assert!(limits.parked_by_service > 0 && limits.gone.is_empty(), "{limits:?}");
}
