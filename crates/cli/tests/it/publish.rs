//! `ackwise publish`.

use crate::dlq::{letter, park};
use crate::support::{Launch, ackwise, count, orders, until};
use ackwise_sandbox::{Sandbox, testing};
use async_nats::jetstream::Context;
use serde_json::{Value, json};
use std::io::Write;
use std::process::{Command, Stdio};

fn publish(server: &Sandbox, options: &str) -> Command {
    ackwise(&format!("publish orders.new --json --server {} {options}", server.url()))
}

/// Every payload, after which the stream is emptied.
async fn taken(js: &Context) -> Vec<Vec<u8>> {
    let stream = js.get_stream("ORDERS").await.unwrap();
    let state = &stream.cached_info().state;
    let mut payloads = Vec::new();
    for sequence in (0..state.messages).map(|n| state.first_sequence + n) {
        payloads.push(stream.get_raw_message(sequence).await.unwrap().payload.to_vec());
    }
    stream.purge().await.unwrap();
    payloads
}

fn failed_lines(report: &Value) -> Vec<u64> {
    let failures = report["failures"].as_array().unwrap();
    failures.iter().map(|failure| failure["number"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn lines_give_the_same_messages_however_they_were_saved() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let utf16 = "\u{feff}one\r\n twö\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        "one\n twö\n",
        "one\n twö",
        "\u{feff}one\r\n twö\r\n",
        "one\r twö\r",
        "\none\n \n twö\n\n",
    ];
    for bytes in saved.map(|text| text.as_bytes().to_vec()).into_iter().chain([utf16]) {
        assert_eq!(publish(&server, "").input(&bytes).exits(0).json()["published"], 2);
        assert_eq!(taken(&js).await, ["one".as_bytes(), " twö".as_bytes()], "{bytes:?}");
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, b"caf\xe9\n").unwrap();
    publish(&server, "-H Trace:a:b").arg(file.path()).exits(0);
    let last = js
        .get_stream("ORDERS")
        .await
        .unwrap()
        .get_last_raw_message_by_subject("orders.new")
        .await
        .unwrap();
    assert_eq!(
        (&last.payload[..], last.headers.get("Trace").unwrap().as_str()),
        (&b"caf\xe9"[..], "a:b")
    );
}

#[tokio::test]
async fn ids_make_a_second_run_store_nothing() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let lines = "{\"id\":1}\n{\"id\":\"a\"}\n";
    for (ids, duplicates) in
        [("--id-pointer /id", 2), ("--id-prefix batch", 2), ("", 0), ("--no-ids", 0)]
    {
        publish(&server, ids).input(lines).exits(0);
        assert_eq!(publish(&server, ids).input(lines).exits(0).json()["duplicates"], duplicates);
        assert_eq!(taken(&js).await.len(), 4 - duplicates, "{ids}");
    }
}

#[tokio::test]
async fn a_stream_that_forgets_ids_too_soon_is_named() {
    let sourcing = json!({ "sources": [{ "name": "ELSEWHERE" }] });
    for settings in [sourcing, json!({ "duplicate_window": 10_000_000_000_u64 })] {
        let server = testing::server();
        let js = orders(&server.url(), settings).await;
        let window = js.get_stream("ORDERS").await.unwrap().cached_info().config.duplicate_window;
        // Older servers give a stream with sources the default.
        if window.as_secs() == 120 && server.version().minor < 15 {
            continue;
        }
        let mut running =
            publish(&server, "--id-prefix a --timeout 60s").stdin(Stdio::piped()).start();
        until("the warning", async || running.printed().holds("can be stored twice")).await;
        writeln!(running.child.stdin.take().unwrap(), "one").unwrap();
        assert_eq!(running.exits(0).says("stream ORDERS has").json()["published"], 1);
        if window.is_zero() {
            publish(&server, "--id-prefix a").input("one\n").exits(0);
            assert_eq!(count(&js, "ORDERS").await, 2);
        } else {
            assert_eq!(publish(&server, "--give-up-after 10s").input("").exits(0).stderr, "");
        }
        assert_eq!(publish(&server, "--no-ids").input("one\n").exits(0).stderr, "");

        park(&js, [letter(1)]).await;
        let mut replay = ackwise(&format!("dlq replay ORDERS --all -s {}", server.url()));
        replay.exits(0).says("can be stored twice");
    }
}

#[tokio::test]
async fn a_user_who_may_only_publish_hears_nothing_of_the_stream() {
    let server = testing::server_with(
        r#"no_auth_user: admin
        authorization { timeout: 60, users: [
          { user: admin, password: p }
          { user: w, password: p, permissions: { publish: "orders.>" } }
        ] }"#,
    );
    let js = orders(&server.url(), json!({ "duplicate_window": 1_000_000_000 })).await;
    let options = "--user w --password p --timeout 600s";
    let mut running = publish(&server, options).stdin(Stdio::piped()).start();
    until("the denial", async || server.nodes()[0].log().contains("STREAM.NAMES")).await;
    writeln!(running.child.stdin.take().unwrap(), "one").unwrap();
    assert_eq!((running.exits(0).stderr.as_str(), count(&js, "ORDERS").await), ("", 1));
}

#[tokio::test]
async fn lines_that_cannot_be_stored_are_named_and_the_rest_go_on() {
    let server = testing::server_with("max_payload: 1024");
    let js = orders(&server.url(), json!({ "max_msgs": 2, "discard": "new" })).await;
    let long = format!("{{\"id\":3,\"pad\":\"{}\"}}", "x".repeat(5000));
    let lines =
        [r#"{"id":1}"#, "not JSON", &long, "", r#"{"id":1.5}"#, r#"{"id":6}"#, r#"{"id":7}"#];
    let ran = publish(&server, "--id-pointer /id").input(lines.join("\n")).exits(1);
    assert_eq!(failed_lines(&ran.json()), [2, 3, 5, 7]);
    ran.says("line 3: longer than").says("line 7: refused: maximum messages");
    assert_eq!(count(&js, "ORDERS").await, 2);
}

#[tokio::test]
async fn a_subject_with_no_stream_stores_nothing_and_says_so() {
    let server = testing::server();
    let ran = publish(&server, "--no-ids").input("one\n").exits(1);
    assert_eq!(ran.says("no stream").json()["published"], 0);
}

#[tokio::test]
async fn generated_load_goes_only_where_the_command_line_says() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let mut stray = ackwise("publish orders.new --count 300 --json");
    stray.env("NATS_URL", server.url()).env("NATS_SERVER_BIN", testing::binary().path());
    assert_eq!(stray.exits(0).says("throwaway").json()["published"], 300);
    assert_eq!(count(&js, "ORDERS").await, 0);

    let report = publish(&server, "--count 11 --size 4 --rate 50").exits(0).json();
    assert!(report["seconds"].as_f64().unwrap() >= 0.19, "{report}");
    let payloads = taken(&js).await;
    assert_eq!((&payloads[0][..], &payloads[10][..]), (&b"1   "[..], &b"11  "[..]));

    publish(&server, "--count 70 --size 1KB").exits(0);
    assert_eq!(
        taken(&js).await.iter().map(|payload| payload.len()).collect::<Vec<_>>(),
        [1024; 70]
    );

    let report = publish(&server, "--duration 100ms").exits(0).json();
    assert_eq!(report["published"], count(&js, "ORDERS").await);
}

#[tokio::test]
async fn a_slow_pipe_is_published_as_it_comes_and_a_signal_ends_it() {
    let server = testing::server();
    let js = orders(&server.url(), json!({})).await;
    let mut running = publish(&server, "").stdin(Stdio::piped()).start();
    for (ending, stored) in [("\n", 1), ("\r", 2)] {
        write!(running.child.stdin.as_ref().unwrap(), "line{ending}").unwrap();
        until("the line", async || count(&js, "ORDERS").await == stored).await;
    }
    running.signal("TERM");
    let _open = running.child.stdin.take();
    let report = running.exits(3).json();
    assert_eq!((&report["published"], &report["stopped_early"]), (&json!(2), &json!(true)));
}

#[test]
fn bad_input_is_refused_before_connecting() {
    for (arguments, cause) in [
        ("orders.*", "no wildcard"),
        ("orders.new /no/such/file", "cannot read"),
        ("orders.new .", "cannot read"),
        ("orders.new -H Nats-Msg-Id:1", "--id-prefix"),
        ("orders.new -H Trace", "NAME:VALUE"),
        ("orders.new --id-pointer id", "begins with /"),
        ("orders.new --duration 30", "--duration"),
        ("orders.new --size 1KiB", "--count"),
    ] {
        ackwise(&format!("publish {arguments} --context unused")).exits(2).says(cause);
    }
}
