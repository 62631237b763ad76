use super::{Bench, assert_counts};
use crate::support::{Launch, Running, ackwise, wait_until};
use ackwise_experiment::metric::Metric::*;
use ackwise_experiment::result::CaseResult;
use ackwise_sandbox::testing;
use futures_util::StreamExt;
use std::process::Command;

const BACKLOG: &str = "load = { rate = 0, backlog = 40 }\nworkers.client = 'external'\n";

/// A scenario whose workers are this shell script, with the binary as `$0`.
fn scripted(script: &str, keys: &str) -> Bench {
    let command = ["sh", "-c", script, env!("CARGO_BIN_EXE_ackwise")];
    Bench::new(&format!("{BACKLOG}workers.count = 2\nworkers.command = {command:?}\n{keys}"))
}

/// The address that a run gives to workers that are started by hand.
fn address(running: &Running) -> String {
    wait_until("the address", || running.printed().holds("ACKWISE_SUBJECT"));
    let printed = running.printed().stderr;
    printed.split_whitespace().find_map(|word| word.strip_prefix("NATS_URL=")).unwrap().into()
}

const WORK: &str =
    r#"echo $$ >> pids; exec "$0" work "$ACKWISE_STREAM" "$ACKWISE_CONSUMER" -- true"#;

#[test]
fn acks_are_counted_and_what_cannot_be_seen_is_absent() {
    let bench = scripted(WORK, "");
    let case = &bench.cases("", 0)[0];
    assert_counts(case, &[(Acked, 40), (Lost, 0), (Unfinished, 0)]);
    assert!(
        [Completed, DuplicateEffects, HandlerRuns]
            .iter()
            .all(|metric| case.metric(*metric).is_none())
    );
    assert!(case.metric(LatencyP99).is_some());
    for pid in std::fs::read_to_string(bench.folder.path().join("pids")).unwrap().lines() {
        let probe = Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap();
        assert!(!probe.status.success(), "worker {pid} has outlived the run");
    }
    bench.exits("--set expect.duplicate_effects=<1", 3);
}

#[test]
fn acks_in_the_longer_subject_format_are_seen() {
    if testing::binary().version().minor < 14 {
        return;
    }
    let server = testing::server_with("feature_flags { js_ack_fc_v2: true }");
    let cases = scripted(WORK, "").cases(&format!("--server {}", server.url()), 0);
    assert_counts(&cases[0], &[(Acked, 40), (Lost, 0)]);
}

#[test]
fn workers_can_be_started_by_hand_on_pinned_names() {
    let bench = Bench::new(&format!("{BACKLOG}stream.name = 'ORDERS'\nconsumer.name = 'shipping'"));
    let running = bench.command("").start();
    let url = address(&running);
    let _worker = ackwise(&format!("work ORDERS shipping --server {url} -- true")).start();
    running.exits(0);
    assert_counts(&bench.results().cases[0], &[(Acked, 40)]);
}

/// Ten messages, and a worker that polls without waiting and gives each delivery this reply.
async fn polled(keys: &str, reply: &'static str) -> CaseResult {
    let bench = Bench::new(&format!(
        "load = {{ rate = 10, arrivals = 'constant', warmup = 0, duration = '1s' }}
         workers.client = 'external'\n{keys}"
    ));
    let running = bench.command("").start();
    let client = async_nats::connect(address(&running)).await.unwrap();
    let polling = tokio::spawn(async move {
        let mut answers = client.subscribe("answers").await.unwrap();
        loop {
            let pull = r#"{"batch": 1, "no_wait": true}"#.into();
            let next = "$JS.API.CONSUMER.MSG.NEXT.LOAD.workers";
            client.publish_with_reply(next, "answers", pull).await.unwrap();
            match answers.next().await.and_then(|message| message.reply) {
                Some(ack) => client.publish(ack, reply.into()).await.unwrap(),
                None => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
            }
        }
    });
    running.exits(0);
    polling.abort();
    bench.results().cases.remove(0)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_whose_pulls_never_wait_is_noticed() {
    assert_counts(&polled("", "+ACK").await, &[(Acked, 10)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ack_that_clears_a_parked_message_is_not_taken_for_the_workers() {
    let case = polled("stream.retention = 'workqueue'\nconsumer.max_deliver = 2", "-NAK").await;
    assert_counts(&case, &[(Acked, 0), (DeadLettered, 10), (Deliveries, 20)]);
}

#[test]
fn acks_that_may_not_be_watched_are_not_called_lost() {
    let server = testing::server_with(
        r#"authorization { users = [{ user: u, password: p, permissions: { subscribe: { deny: "$JS.ACK.>" } } }] }"#,
    );
    let bench = scripted(WORK, "");
    let mut command = bench.command(&format!("--server {}", server.url()));
    command.env("NATS_USER", "u").env("NATS_PASSWORD", "p").exits(3).says("did not see every ack");
}

#[test]
fn a_worker_that_dies_is_reported_with_its_last_words() {
    scripted("echo no database >&2; exit 7", "")
        .exits("", 3)
        .says("exit status: 7")
        .says("no database");
}

#[test]
#[ignore = "needs Go"]
fn a_plain_nats_go_worker_is_measured_with_its_buffers_duplicates() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 30 }\nconsumer.ack_wait = '1s'
         workers = { client = 'external', count = 1, command = ['./worker', '-time', '50ms'] }",
    );
    let peers = concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/peers");
    let mut build = Command::new("go");
    build
        .args(["build", "-C", peers, "-o"])
        .arg(bench.folder.path().join("worker"))
        .arg("./worker");
    assert!(build.status().unwrap().success());
    // It buffers all thirty, and needs half as long again as their deadline.
    let case = &bench.cases("", 0)[0];
    assert_counts(case, &[(Acked, 30), (Lost, 0)]);
    assert!(
        case.metric(Deliveries) > Some(30.0) && case.metric(DuplicateAcks) > Some(0.0),
        "{:#?}",
        case.metrics
    );
}
