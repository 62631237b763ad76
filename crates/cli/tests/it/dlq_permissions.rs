//! The roles in `docs/dead-letters.md` allow what that page says, and no more.

use crate::dlq::{DLQ, consumer, letter, park, serving, terminate_one};
use crate::support::{Launch, ackwise, count, orders, until};
use ackwise_dlq::Letter;
use ackwise_sandbox::{Sandbox, testing};
use serde_json::json;
use std::process::Command;

/// Each role is a user of that name. A client that gives no name may do anything.
fn server_with_roles() -> Sandbox {
    let page = std::fs::read_to_string("../../docs/dead-letters.md").unwrap();
    let roles = page.split("```hcl").nth(1).unwrap().split("```").next().unwrap();
    let users = ["READ", "REPLAY", "SERVE"]
        .map(|role| format!("{{ user: {role}, password: p, permissions: ${role} }}"));
    testing::server_with(&format!(
        "max_payload: 8192\n{roles}\nno_auth_user: admin\n\
         authorization {{ timeout: 60, users: [{{ user: admin, password: p }}, {}] }}",
        users.join(", ")
    ))
}

fn dlq_as(role: &str, server: &Sandbox, arguments: &str) -> Command {
    ackwise(&format!("dlq {arguments} -s {} --user {role} --password p", server.url()))
}

#[tokio::test]
async fn a_reader_can_look_and_only_a_replayer_can_change() {
    let server = server_with_roles();
    let js = orders(&server.url(), json!({})).await;
    let large = Letter { payload: vec![b'x'; 8192].into(), ..letter(5) };
    park(&js, (1..=4).map(letter).chain([large])).await;
    dlq_as("REPLAY", &server, "replay ORDERS 1 2").exits(0);
    let stored = count(&js, DLQ).await;

    for arguments in
        ["list ORDERS", "show ORDERS 3", "audit ORDERS", "purge ORDERS --all --dry-run"]
    {
        assert_eq!(dlq_as("READ", &server, arguments).exits(0).stderr, "");
    }
    dlq_as("READ", &server, "list ORDERS --consumer shiping").exits(2).says("`shipping`");
    for arguments in ["replay ORDERS --all", "purge ORDERS --all --yes", "serve ORDERS shipping"] {
        dlq_as("READ", &server, arguments).exits(3).says("lacks a permission").says("$JS.API.");
    }
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (2, stored));

    for arguments in
        ["purge ORDERS 3 -y", "replay ORDERS 4 --to orders.retry", "replay ORDERS --all"]
    {
        assert_eq!(dlq_as("REPLAY", &server, arguments).exits(0).stderr, "");
    }
    assert_eq!((count(&js, "ORDERS").await, count(&js, DLQ).await), (4, 0));
    dlq_as("READ", &server, "audit ORDERS").exits(0).says("as REPLAY");
}

#[tokio::test]
async fn the_service_can_park_and_cannot_remove() {
    let server = server_with_roles();
    let js = orders(&server.url(), json!({ "retention": "workqueue" })).await;
    consumer(&js, "shipping").await;
    let service = serving(&mut dlq_as("SERVE", &server, "serve ORDERS shipping --metrics 0")).await;
    terminate_one(&js).await;
    until("the entry", async || count(&js, DLQ).await == 1).await;
    service.signal("TERM");
    assert!(!service.exits(0).holds("iolation"));
    dlq_as("SERVE", &server, "purge ORDERS --all --yes").exits(3).says("lacks a permission");
    assert_eq!(count(&js, DLQ).await, 1);
}
