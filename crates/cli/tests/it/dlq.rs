//! `ackwise dlq`.

use crate::support::{Launch, Running, ackwise, api, count, orders, until};
use ackwise_dlq::{DeadLetters, Letter, Options, Origin, Reason};
use ackwise_sandbox::{Sandbox, testing};
use async_nats::jetstream::Context;
use futures_util::StreamExt;
use serde_json::{Value, json};
use std::io::{Read, Write};
use std::process::Command;

pub(crate) const DLQ: &str = "ACKWISE_DLQ_ORDERS";

fn dlq(server: &Sandbox, arguments: &str) -> Command {
    ackwise(&format!("dlq {arguments} --timeout 60s --server {}", server.url()))
}

pub(crate) fn letter(sequence: u64) -> Letter {
    let origin = Origin { consumer: "shipping".into(), sequence, published: None };
    let reason = if sequence.is_multiple_of(3) { Reason::Permanent } else { Reason::Exhausted };
    let letter = Letter::new("orders.new", format!("order-{sequence}"), origin, reason);
    Letter { key: Some(format!("k{sequence}")), error: Some("card declined".into()), ..letter }
}

pub(crate) async fn park(js: &Context, letters: impl IntoIterator<Item = Letter>) {
    let dead_letters = DeadLetters::open(js, "ORDERS", &Options::default()).await.unwrap();
    for letter in letters {
        dead_letters.park(letter).await.unwrap();
    }
}

async fn with_parked(entries: u64) -> (Sandbox, Context) {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    park(&js, (1..=entries).map(letter)).await;
    (server, js)
}

pub(crate) async fn consumer(js: &Context, name: &str) {
    let config = json!({ "durable_name": name, "ack_policy": "explicit", "max_deliver": 1 });
    let request = json!({ "stream_name": "ORDERS", "config": config });
    api(js, &format!("CONSUMER.DURABLE.CREATE.ORDERS.{name}"), request).await;
}

/// Publishes a message, which `shipping` receives and terminates.
pub(crate) async fn terminate_one(js: &Context) {
    js.publish("orders.new", "poison".into()).await.unwrap().await.unwrap();
    let inbox = js.client().new_inbox();
    let mut deliveries = js.client().subscribe(inbox.clone()).await.unwrap();
    let pull = async_nats::Request::new().inbox(inbox).payload("1".into());
    js.send_request("CONSUMER.MSG.NEXT.ORDERS.shipping", pull).await.unwrap();
    let delivery = deliveries.next().await.unwrap();
    js.client().request(delivery.reply.unwrap(), "+TERM".into()).await.unwrap();
}

pub(crate) async fn serving(command: &mut Command) -> Running {
    let mut service = command.start();
    until("the service", async || {
        assert!(service.child.try_wait().unwrap().is_none(), "{:?}", service.printed());
        service.printed().holds("Ctrl-C stops")
    })
    .await;
    service
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

fn metrics(service: &Running) -> String {
    let stderr = service.printed().stderr;
    let address = stderr.split("http://").nth(1).unwrap().split('/').next().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let (mut socket, mut page) = (std::net::TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    socket.read_to_string(&mut page).unwrap();
    page.replace(r#"{stream="ORDERS",consumer="shipping"}"#, "")
}

#[tokio::test]
async fn serve_parks_exports_metrics_and_catches_up_after_a_kill() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    consumer(&js, "shipping").await;
    let plan = dlq(&server, "serve ORDERS shipping --dry-run").exits(0);
    plan.says("ACKWISE_DLQ_ORDERS (to be created)").says("replicas: 1, messages: 1000000");
    let plan = dlq(&server, "serve ORDERS shipping --dry-run --json --max-entries 5").exits(0);
    assert_eq!(plan.json()["dead_letters"]["max_messages"], 5);
    let plan =
        dlq(&server, "serve ORDERS shipping --dry-run --json --max-bytes 1GB").exits(0).json();
    // A server before 2.10.14 is given no byte limit.
    assert!(plan["dead_letters"]["max_bytes"] == 1 << 30 || server.version().minor <= 10);
    assert_eq!(api(&js, "STREAM.NAMES", json!({})).await["total"], 1);

    let first = serving(&mut dlq(&server, "serve ORDERS shipping --max-entries 1")).await;
    drop(first);
    until("the server to see it gone", async || {
        server.nodes()[0].monitor("/connz").unwrap().matches("\"cid\"").count() == 1
    })
    .await;
    terminate_one(&js).await;
    terminate_one(&js).await;

    let second = serving(&mut dlq(&server, "serve ORDERS shipping --metrics 0 --json")).await;
    until("the metrics", async || {
        let page = metrics(&second);
        ["depth 1", "parked_total 1", "fullness 1", "advisories_waiting 1", "oldest_age_seconds"]
            .iter()
            .all(|line| page.contains(&format!("\nackwise_dlq_{line}")))
            && !page.contains("parking_failures_total 0")
    })
    .await;
    second.signal("TERM");
    assert_eq!(second.exits(0).says("maximum messages").json()["parked"], 1);
    dlq(&server, "replay ORDERS --all").exits(0).says("1 came from an advisory");
}

#[tokio::test]
async fn the_commands_in_the_docs_work() {
    let (server, js) = with_parked(3).await;
    consumer(&js, "shipping").await;
    let page = std::fs::read_to_string("../../docs/dead-letters.md").unwrap();
    for arguments in page.lines().filter_map(|line| line.strip_prefix("ackwise dlq ")) {
        dlq(&server, arguments).exits(0);
    }
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (2, 1));
}

#[tokio::test]
async fn mistakes_are_named() {
    let (server, js) = with_parked(1).await;
    for (arguments, code, cause) in [
        ("serve ORDER shipping", 2, "no stream ORDER"),
        ("serve ORDERS shiping", 2, "--before-consumer"),
        ("serve ORDERS a.b", 2, "not a valid"),
        ("list ORDER", 3, "check the name"),
        ("list ORDERS --since yesterday", 2, "an age such as"),
        ("list ORDERS --since 2026-05-01T12:00:00", 2, "its zone"),
        ("show ORDERS 2", 2, "no dead letter 2"),
        ("replay ORDERS", 2, "--all"),
        ("replay ORDERS 2", 1, "do not exist"),
        ("replay ORDERS --all --to nowhere", 2, "no stream stores"),
        ("purge ORDERS --yes", 2, "--all"),
        ("purge ORDERS --all", 2, "--yes"),
    ] {
        dlq(&server, arguments).exits(code).says(cause);
    }
    assert_eq!(count(&js, DLQ).await, 1);
}

#[tokio::test]
async fn a_mistyped_filter_is_refused_before_anything_is_written() {
    let (server, js) = with_parked(2).await;
    park(&js, [Letter { reason: Reason::Other("Fraud".into()), ..letter(3) }]).await;
    consumer(&js, "billing").await;
    for command in ["list ORDERS --json", "replay ORDERS", "purge ORDERS --yes"] {
        for (filter, hint) in [
            ("--reason exausted", "did you mean `exhausted`?"),
            ("--reason fraud", "did you mean `Fraud`?"),
            ("--reason zzz", "known ones include Fraud, crash-limit"),
            ("--reason exhausted --consumer shiping", "did you mean `shipping`?"),
            ("--consumer biling", "did you mean `billing`?"),
            ("--subject orders.nwe", "did you mean `orders.new`?"),
            ("--since 1h --until 2h", "--since takes the earlier"),
        ] {
            let ran = dlq(&server, &format!("{command} {filter}")).exits(2);
            assert_eq!(ran.says(hint).stdout, "");
        }
    }
    for filter in ["--key k9", "--error Declined"] {
        dlq(&server, &format!("list ORDERS {filter}")).exits(0).says("No dead letters match");
        dlq(&server, &format!("replay ORDERS {filter}")).exits(2).says("no dead letter has");
        dlq(&server, &format!("purge ORDERS -y {filter}")).exits(2).says("no dead letter has");
    }
    assert_eq!(api(&js, "STREAM.NAMES", json!({})).await["total"], 2, "no audit stream");

    // Real values that match nothing, alone or together, are no mistake.
    for filter in [
        "--reason Interrupted",
        "--reason undeliverable",
        "--consumer billing",
        "--reason Fraud --key k1",
        "--consumer shipping --until 1h",
    ] {
        dlq(&server, &format!("purge ORDERS --yes {filter}")).exits(0).says("0 of 3");
    }
    dlq(&server, "purge ORDERS --yes --subject orders.>").exits(0).says("3 of 3");
    dlq(&server, "purge ORDERS --yes --subject orders.>").exits(0).says("0 of 0");
}

#[tokio::test]
async fn list_filters_and_groups() {
    let (server, js) = with_parked(4).await;
    for (filter, ids) in [
        ("", json!([1, 2, 3, 4])),
        ("--limit 2", json!([1, 2])),
        ("--reason Permanent", json!([3])),
        ("--key k2 --consumer shipping --subject orders.* --error declined", json!([2])),
        ("--since 1h --until 2999-01-01T00:00:00+02:00 --via worker", json!([1, 2, 3, 4])),
        ("--until 1h", json!([])),
    ] {
        let rows = dlq(&server, &format!("list ORDERS --json {filter}")).exits(0).json();
        assert_eq!(column(&rows, "id"), ids, "{filter}");
    }
    let groups = dlq(&server, "list ORDERS --group-by reason --json").exits(0).json();
    assert_eq!(column(&groups, "value"), json!(["exhausted", "permanent"]));
    assert_eq!(column(&groups, "count"), json!([3, 1]));
    assert_eq!(
        dlq(&server, "list ORDERS").exits(0).says("card declined").stdout.lines().count(),
        5
    );

    js.publish("ackwise.dlq.ORDERS._.note", "?".into()).await.unwrap().await.unwrap();
    let partial = dlq(&server, "list ORDERS --json").exits(3);
    assert_eq!(column(&partial.says("1 left out").json(), "id"), json!([1, 2, 3, 4]));
}

#[tokio::test]
async fn nothing_in_an_entry_can_drive_the_terminal() {
    const HOSTILE: &str = "a\x1b]0;title\x07\x1b[2J\r\u{9b}31m\u{202e}\x7fz";
    let (server, js) = with_parked(0).await;
    let mut hostile = Letter {
        subject: "orders.\x1b[2J".into(),
        payload: HOSTILE.into(),
        reason: Reason::Other(HOSTILE.into()),
        error: Some(format!("{HOSTILE}\nForged: line")),
        key: Some(HOSTILE.into()),
        ..letter(1)
    };
    hostile.headers.insert("Note", HOSTILE);
    park(&js, [hostile, Letter { payload: vec![0x1b, 0xff].into(), ..letter(2) }]).await;

    let printing =
        ["list ORDERS", "list ORDERS --group-by error", "show ORDERS 1", "show ORDERS 2"];
    let purge = "purge ORDERS -y --limit 1 --key";
    let (mistyped, others) = ("list ORDERS --reason a", [purge, "audit ORDERS"]);
    park(&js, (3..=4).map(|n| Letter { key: Some(format!("{HOSTILE}!")), ..letter(n) })).await;
    for arguments in printing.into_iter().chain([mistyped]).chain(others) {
        for json in [None, Some("--json")] {
            let key = arguments.ends_with("--key").then_some(format!("{HOSTILE}!"));
            let mut command = ackwise(&format!("dlq {arguments}"));
            let code = if arguments == mistyped { 2 } else { 0 };
            let ran = command.args(key).args(json).env("NATS_URL", server.url()).exits(code);
            let is_hazard = |c: char| c != '\n' && (c.is_control() || c == '\u{202e}');
            assert!(!ran.stdout.contains(is_hazard) && !ran.stderr.contains(is_hazard), "{ran:?}");
            assert!(!ran.holds("\nForged"));
        }
    }
    assert_eq!(dlq(&server, "show ORDERS 1 --json").exits(0).json()["key"], HOSTILE);
    assert_eq!(dlq(&server, "show ORDERS 2 --json").exits(0).json()["payload_base64"], "G/8=");
    assert_eq!(dlq(&server, "show ORDERS 1 --payload").exits(0).stdout, HOSTILE);
}

#[tokio::test]
async fn replay_and_purge_leave_a_trail() {
    let (server, js) = with_parked(6).await;
    consumer(&js, "billing").await;
    dlq(&server, "replay ORDERS --all").exits(2).says("billing").says("--allow-other-consumers");
    let replay = "replay ORDERS --reason exhausted --allow-other-consumers --json";
    assert_eq!(dlq(&server, &format!("{replay} --dry-run")).exits(0).json()["done"], 4);
    assert_eq!(count(&js, "ORDERS").await, 0);
    assert_eq!(dlq(&server, replay).exits(0).json()["done"], 4);
    dlq(&server, "purge ORDERS 6 --yes").env("SUDO_USER", "ops").exits(0).says("1 of 2");
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (4, 1));

    let trail = dlq(&server, "audit ORDERS --json").exits(0).json();
    let last = trail.as_array().unwrap().last().unwrap();
    assert_eq!([&last["action"], &last["who"]], ["purge", "ops from 127.0.0.1"]);
    let mut id = std::process::Command::new("sh");
    let account = id.args(["-c", "id -un >/dev/null && id -un || echo uid $(id -u)"]).output();
    let account = String::from_utf8(account.unwrap().stdout).unwrap();
    assert_eq!(trail[0]["who"], format!("{} from 127.0.0.1", account.trim()));
}

#[tokio::test]
async fn a_replay_that_is_stopped_or_killed_resumes_and_stores_each_message_once() {
    let (server, js) = with_parked(400).await;
    for signal in ["INT", "KILL"] {
        let before = count(&js, "ORDERS").await;
        let replay = dlq(&server, "replay ORDERS --all --rate 4").start();
        until("some progress", async || count(&js, "ORDERS").await > before).await;
        replay.signal(signal);
        if signal == "INT" {
            replay.exits(3).says("The same command goes on");
        }
    }
    dlq(&server, "replay ORDERS --all").exits(0);
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (400, 0));
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs script, from util-linux"]
async fn purge_asks_on_a_terminal() {
    let (server, js) = with_parked(2).await;
    for (answer, code, left) in [("\n", 1, 2), ("y\n", 0, 0)] {
        let purge = format!("\"$ACKWISE\" dlq purge ORDERS --all --no-context -s {}", server.url());
        let mut terminal = Command::new("script");
        terminal.args(["-qec", &purge, "/dev/null"]).env("ACKWISE", env!("CARGO_BIN_EXE_ackwise"));
        terminal.input(answer).exits(code).says("Delete 2 of the 2 dead letters of ORDERS");
        assert_eq!(count(&js, DLQ).await, left);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs the nats CLI, and script from util-linux"]
async fn the_nats_cli_can_view_an_entry() {
    let (server, _js) = with_parked(1).await;
    let view = format!("nats --no-context -s {} stream view {DLQ}", server.url());
    let ran = Command::new("script").args(["-qec", &view, "/dev/null"]).input("").exits(0);
    ran.says("order-1").says("Ackwise-Error: card declined");
}

#[tokio::test]
async fn every_command_works_in_a_jetstream_domain() {
    let server = testing::server_with("jetstream { domain: hub }");
    let js = orders(&server.url(), json!({})).await;
    consumer(&js, "shipping").await;
    let _service = serving(&mut dlq(&server, "serve ORDERS shipping --js-domain hub")).await;
    terminate_one(&js).await;
    until("the entry", async || count(&js, DLQ).await == 1).await;
    for arguments in ["list ORDERS", "show ORDERS 1", "replay ORDERS 1", "audit ORDERS"] {
        dlq(&server, &format!("{arguments} --js-domain hub")).exits(0);
    }
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (2, 0));
}
