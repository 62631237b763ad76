//! `ackwise work`.

use crate::support::{Launch, ackwise, api, orders, until};
use ackwise_dlq::{DeadLetters, Letter, Payloads};
use ackwise_sandbox::{Sandbox, testing};
use async_nats::HeaderMap;
use async_nats::jetstream::Context;
use futures_util::TryStreamExt;
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

async fn server_with(payloads: &[&str]) -> (Sandbox, Context) {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    for payload in payloads {
        js.publish("orders.new", payload.to_string().into()).await.unwrap().await.unwrap();
    }
    (server, js)
}

fn work(server: &Sandbox, options: &str, script: &str) -> Command {
    let mut command = ackwise(&format!("work ORDERS ship -s {} {options} -- sh -c", server.url()));
    command.arg(script).current_dir(server.dir());
    command
}

async fn letters(js: &Context) -> Vec<Letter> {
    let dead_letters = DeadLetters::find(js, "ORDERS").await.unwrap().unwrap();
    dead_letters.entries(Payloads::Read).map_ok(|entry| entry.letter).try_collect().await.unwrap()
}

async fn consumer(js: &Context) -> Value {
    api(js, "CONSUMER.INFO.ORDERS.ship", json!({})).await
}

#[tokio::test]
async fn the_exit_code_decides_and_the_dead_letter_keeps_the_error() {
    let (server, js) = server_with(&["exit 0", "exit 65", "exit 1", "kill -9 $$"]).await;
    let options = "--create --until-empty --json --max-attempts 2 --retry-delays 10ms";
    let script = r#"echo out; printf 'why \033[2J\n' >&2; eval "$(cat)""#;
    let ran = work(&server, options, script).exits(0);
    let counts = ["completed", "retried", "parked"].map(|name| ran.json()[name].clone());
    assert_eq!(counts, [1, 2, 3]);
    ran.says("out\n").says("Message 2, attempt 1: exit code 65; parked.");
    ran.says("Message 3, attempt 1: exit code 1; retrying in ");

    let mut letters = letters(&js).await;
    letters.sort_by_key(|letter| letter.origin.sequence);
    let stories: Vec<_> = letters
        .iter()
        .map(|l| (l.reason.as_str(), l.attempts, l.error.as_deref().unwrap()))
        .collect();
    assert_eq!(
        stories,
        [
            ("permanent", 1, "exit code 65, after: why \x1b[2J"),
            ("exhausted", 2, "exit code 1, after: why \x1b[2J"),
            ("exhausted", 2, "ended by signal: 9 (SIGKILL), after: why \x1b[2J"),
        ]
    );
}

#[tokio::test]
async fn the_message_reaches_the_command_as_data_and_never_as_code() {
    let (server, js) = server_with(&[]).await;
    let hostile = "$(touch hacked); `touch hacked`";
    let mut headers = HeaderMap::new();
    headers.insert("Order-Id", hostile);
    headers.append("PATH", "/nowhere");
    headers.append("PATH", "second");
    let payload: Vec<u8> = (0..=255).cycle().take(500_000).collect();
    let published = js.publish_with_headers("orders.$(id)", headers, payload.clone().into());
    published.await.unwrap().await.unwrap();

    let options = "--create --until-empty --key-header order-id";
    let mut command = work(&server, options, r#"cat > payload; env; echo "argument=$0""#);
    let ran = command.arg(hostile).env("ACKWISE_HEADER_STALE", "1").exits(0);
    for line in [
        "ACKWISE_STREAM=ORDERS",
        "ACKWISE_CONSUMER=ship",
        "ACKWISE_SUBJECT=orders.$(id)",
        "ACKWISE_SEQUENCE=1",
        "ACKWISE_ATTEMPT=1",
        "ACKWISE_MAX_ATTEMPTS=12",
        "ACKWISE_HEADER_PATH=/nowhere",
        &format!("ACKWISE_KEY={hostile}"),
        &format!("ACKWISE_HEADER_ORDER_ID={hostile}"),
        &format!(r#"ACKWISE_HEADERS={{"Order-Id":["{hostile}"],"PATH":["/nowhere","second"]}}"#),
        &format!("argument={hostile}"),
    ] {
        assert!(ran.stdout.lines().any(|printed| printed == line), "no {line} in {ran:#?}");
    }
    assert!(ran.holds("ACKWISE_PUBLISHED=2") && !ran.holds("STALE"));
    assert_eq!(std::fs::read(server.dir().join("payload")).unwrap(), payload);
    assert!(!server.dir().join("hacked").exists());
}

#[tokio::test]
async fn a_command_may_ignore_its_input_and_runs_once_for_each_key() {
    let padding = "x".repeat(500_000);
    let order = |id| json!({ "id": id, "padding": padding }).to_string();
    let (server, js) = server_with(&[&order("a"), &order("a"), &order("b"), &order("\0")]).await;
    let options = "--create --until-empty --idempotent --key-json /id";
    let ran = work(&server, options, "echo $ACKWISE_KEY").exits(0);
    let mut keys: Vec<_> = ran.stdout.lines().collect();
    keys.sort_unstable();
    assert_eq!(keys, ["a", "b"]);
    ran.says("Completed 3, retried 0, parked 1");
    assert!(letters(&js).await[0].error.as_ref().unwrap().contains("do not fit"));
}

#[tokio::test]
async fn a_timeout_kills_the_command_with_all_that_it_started() {
    let (server, js) = server_with(&["job"]).await;
    let options = "--create --until-empty --max-attempts 1 --handler-timeout 500ms";
    let mut command = work(&server, options, "sleep 600 & wait");
    // The pipe reaches its end only when every process that inherited it is gone.
    let output = tokio::task::spawn_blocking(move || command.output().unwrap());
    let output = tokio::time::timeout(crate::support::PATIENCE, output).await.unwrap().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert!(letters(&js).await[0].error.as_ref().unwrap().contains("within 500ms"));
}

#[tokio::test]
async fn running_commands_end_with_a_worker_that_is_killed() {
    // What a command that succeeded left behind is no longer the worker's to end.
    let leaves =
        "(while [ -e server.conf ] && [ ! -e go ]; do sleep 0.05; done; touch kept) >&- 2>&- &";
    let stays = "sleep 600 & echo started; wait";
    let (server, js) = server_with(&[leaves, stays, stays]).await;
    let (mut command, folder) =
        (work(&server, "--create", r#"eval "$(cat)""#), server.dir().join("n1"));
    let mut worker =
        command.current_dir(&folder).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(worker.stdout.take().unwrap()).lines();
    assert_eq!(lines.by_ref().take(2).count(), 2);
    until("the first ack", async || consumer(&js).await["num_ack_pending"] == 2).await;

    worker.kill().and_then(|()| worker.wait()).unwrap();
    // The pipe reaches its end only when every process that inherited it is gone.
    let reader = std::thread::spawn(move || lines.count());
    until("the commands to end", async || reader.is_finished()).await;
    std::fs::write(folder.join("go"), "").unwrap();
    until("what was left behind", async || folder.join("kept").exists()).await;
}

#[tokio::test]
async fn one_signal_lets_commands_finish_and_a_second_hands_the_rest_back() {
    let (server, js) = server_with(&["go", "never"]).await;
    let script = "file=$(cat); echo started $file; until [ -e $file ]; do sleep 0.05; done";
    let worker = work(&server, "--create --ack-wait 10m --grace 10m --metrics 0", script).start();
    let has_said = |text| worker.printed().holds(text);
    until("both commands", async || has_said("started go") && has_said("started never")).await;
    let printed = worker.printed().stderr;
    let address = printed.split_once("http://").unwrap().1.split_once('/').unwrap().0;
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    assert!(scrape(address).contains(r#"ackwise_pool_running{stream="ORDERS",consumer="ship"} 2"#));

    worker.signal("TERM");
    until("the notice", async || has_said("Stopping within 10m")).await;
    std::fs::write(server.dir().join("go"), "").unwrap();
    until("the first ack", async || consumer(&js).await["num_ack_pending"] == 1).await;
    worker.signal("INT");
    worker.exits(0).says("Completed 1, retried 0, parked 0, handed back 1.");
    assert_eq!(work(&server, "--until-empty", "cat").exits(0).stdout, "never");
}

fn scrape(address: &str) -> String {
    let mut socket = std::net::TcpStream::connect(address).unwrap();
    std::io::Write::write_all(&mut socket, b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
    std::io::read_to_string(socket).unwrap()
}

#[tokio::test]
async fn bad_input_is_named_before_any_message_is_taken() {
    let (server, js) = server_with(&["job"]).await;
    let run = |rest: &str| ackwise(&format!("work -s {} {rest}", server.url()));
    run("ORDERS ship --create -- no-such-program").exits(2).says("not an executable file");
    run("ORDERS ship --create --").arg("echo hello").exits(2).says("sh -c");
    run("ORDERS ship -- true").exits(2).says("pass --create");
    run("ORDRES ship --create -- true").exits(2).says("there is no stream ORDRES");
    run("ORDERS ship --create -j 0 -- true").exits(2).says("concurrency");
    run("ORDERS ship --create --retry-delays 30 -- true").exits(2).says("has no unit");
    run("ORDERS ship --create --idempotent -- true").exits(2).says("--key-header");
    run("ORDERS ship --create --key-json id -- true").exits(2).says("not a JSON pointer");
    run("ORDERS ship --create --permanent-exit 0 -- true").exits(2);
    assert_eq!(api(&js, "INFO", json!({})).await["consumers"], 0);

    run("ORDERS ship --create --filter orders.eu --until-empty -- false").exits(0);
    run("ORDERS ship --create --filter orders.us -- true").exits(2).says("filter is");
    assert_eq!(consumer(&js).await["delivered"]["consumer_seq"], 0);
}

#[tokio::test]
async fn a_deleted_consumer_ends_the_worker_with_an_error() {
    let (server, js) = server_with(&[]).await;
    let worker = work(&server, "--create", "true").start();
    until("the worker", async || worker.printed().holds("Working on")).await;
    api(&js, "CONSUMER.DELETE.ORDERS.ship", json!({})).await;
    worker.exits(3).says("consumer ship of stream ORDERS has been deleted");
}

#[tokio::test]
async fn the_documented_role_is_enough_to_retry_park_and_guard() {
    let page = include_str!("../../../../docs/worker-pool.md");
    let role = page.split_once("```hcl").unwrap().1.split_once("```").unwrap().0;
    let users = "{user: admin, password: a}, {user: worker, password: w, permissions: $WORKER}";
    let server = testing::server_with(&format!(
        "{role}\nauthorization {{ users: [{users}] }}\nno_auth_user: admin"
    ));
    let js = orders(&server.url(), json!({})).await;
    let work = |more: &str| {
        let options =
            "--until-empty --idempotent --key-json /id --max-attempts 2 --retry-delays 10ms";
        ackwise(&format!("work ORDERS shipping -s {} {options} {more} -- grep good", server.url()))
    };
    work("--create").exits(0);
    for id in ["good", "good", "bad"] {
        js.publish("orders.new", json!({ "id": id }).to_string().into())
            .await
            .unwrap()
            .await
            .unwrap();
    }
    let ran = work("--user worker --password w").exits(0);
    assert!(!ran.says("Completed 2, retried 1, parked 1").holds("Violation"), "{ran:#?}");
}

#[test]
fn the_documented_worker_is_the_example_that_is_compiled() {
    let page = include_str!("../../../../docs/worker-pool.md");
    let worker = page.split_once("```rust").unwrap().1.split_once("```").unwrap().0;
    assert!(include_str!("../../../worker-pool/examples/worker.rs").ends_with(worker));
}
