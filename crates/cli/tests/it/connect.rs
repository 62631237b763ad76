//! Every way to reach a server.

use crate::support::{Launch, ackwise};
use ackwise_sandbox::{Sandbox, testing};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use nkeys::KeyPair;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

/// What the probe says once JetStream has answered it.
const REACHED: &str = "has no dead-letter stream";

fn probe(options: &str) -> Command {
    let mut command = ackwise(&format!("dlq list ORDERS {options}"));
    command.env("NATS_TIMEOUT", "60s");
    command
}

fn probe_at(server: &Sandbox, options: &str) -> Command {
    probe(&format!("--server {} {options}", server.url()))
}

#[track_caller]
fn reaches(command: &mut Command) {
    command.exits(3).says(REACHED);
}

/// A text file as Unix, Notepad and PowerShell save it.
fn saved_forms(text: &str) -> [Vec<u8>; 3] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    [text.into(), windows.into(), utf16]
}

#[test]
fn a_password_comes_from_a_flag_a_variable_a_file_or_the_url() {
    let server =
        testing::server_with(r#"authorization { timeout: 60, user: ops, password: "s3/cr,et" }"#);
    let (address, folder) = (server.nodes()[0].address(), TempDir::new().unwrap());
    fs::write(folder.path().join("secret"), "s3/cr,et\r\n").unwrap();
    reaches(&mut probe_at(&server, "--user ops --password s3/cr,et"));
    reaches(probe_at(&server, "--user ops --password file://secret").current_dir(&folder));
    reaches(probe_at(&server, "").envs([("NATS_USER", "ops"), ("NATS_PASSWORD", "s3/cr,et")]));
    let ran = probe("").env("NATS_URL", format!("nats://ops:s3%2Fcr%2Cet@{address}")).exits(3);
    assert!(!ran.says(REACHED).holds("s3%2F"));

    let denied =
        probe(&format!("-s nats://ops:hunter2@{address}")).env("ACKWISE_LOG", "trace").exits(3);
    assert!(!denied.says("authorization").holds("hunter2"));
    let malformed = probe(&format!("-s nats://ops:hunter2/x@{address}")).exits(2);
    assert!(!malformed.says("percent-encode").holds("hunter2"));
    assert!(!probe("--help").env("NATS_PASSWORD", "hunter2").exits(0).holds("hunter2"));
}

#[test]
fn a_token_comes_from_a_flag_a_variable_or_the_url() {
    let server = testing::server_with("authorization { timeout: 60, token: abc }");
    reaches(&mut probe_at(&server, "--token abc"));
    reaches(&mut probe_at(&server, "--user abc"));
    reaches(probe_at(&server, "--token env://SECRET").env("SECRET", "abc"));
    reaches(probe_at(&server, "").env("NATS_TOKEN", "abc"));
    reaches(&mut probe(&format!("-s abc@{}", server.nodes()[0].address())));
    probe_at(&server, "--token wrong").env("NATS_TOKEN", "abc").exits(3).says("authorization");
}

#[test]
fn an_nkey_file_works_however_it_was_saved() {
    let user = KeyPair::new_user();
    let config =
        format!("authorization {{ timeout: 60, users: [{{ nkey: {} }}] }}", user.public_key());
    let (server, folder) = (testing::server_with(&config), TempDir::new().unwrap());
    let seed = user.seed().unwrap();
    for content in saved_forms(&format!("{seed}\n{}\n", user.public_key())) {
        fs::write(folder.path().join("user.nk"), content).unwrap();
        reaches(probe_at(&server, "--nkey user.nk").current_dir(&folder));
    }
    assert!(!probe_at(&server, "--nkey").arg(&seed).exits(2).says("path of a file").holds(&seed));
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, mut claims: Value) -> String {
    claims["version"] = json!(2);
    let (iss, sub) = (issuer.public_key(), subject.public_key());
    let parts = [
        json!({ "typ": "JWT", "alg": "ed25519-nkey" }),
        json!({ "jti": sub, "iat": 1, "iss": iss, "sub": sub, "name": "test", "nats": claims }),
    ];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[test]
fn a_credentials_file_works_however_it_was_saved() {
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let (system, account) = (KeyPair::new_account(), KeyPair::new_account());
    let limits = json!({
        "subs": -1, "data": -1, "payload": -1, "conn": -1, "imports": -1, "exports": -1,
        "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1,
    });
    let server = testing::server_with(&format!(
        "operator: {}\nsystem_account: {system}\nresolver: MEMORY\n\
         resolver_preload {{ {system}: {}, {}: {} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        jwt(&operator, &system, json!({ "type": "account" })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
        system = system.public_key(),
    ));
    let token =
        jwt(&account, &user, json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 }));
    let (seed, folder) = (user.seed().unwrap(), TempDir::new().unwrap());
    let creds = format!(
        "-----BEGIN NATS USER JWT-----\n{token}\n------END NATS USER JWT------\n\nKeep secret.\n\n\
         -----BEGIN USER NKEY SEED-----\n{seed}\n------END USER NKEY SEED------\n"
    );
    for content in saved_forms(&creds).into_iter().chain(saved_forms(creds.trim_end())) {
        fs::write(folder.path().join("user.creds"), content).unwrap();
        reaches(probe_at(&server, "").env("NATS_CREDS", "user.creds").current_dir(&folder));
    }
    reaches(probe_at(&server, "").envs([("NATS_JWT", &token), ("NATS_SEED", &seed)]));
    probe_at(&server, "").exits(3).says("--creds");
    assert!(!probe_at(&server, "").env("NATS_CREDS", &creds).exits(2).holds(&seed));
}

#[test]
#[ignore = "needs openssl"]
fn tls_checks_the_server_and_shows_a_client_certificate() {
    let folder = TempDir::new().unwrap();
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE \
                  -addext subjectAltName=IP:127.0.0.1";
    for (name, options) in [("ca", ""), ("other", ""), ("server", signed), ("client", signed)] {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
             -keyout {name}.key -out {name}.pem {options}"
        );
        Command::new("openssl").args(request.split_whitespace()).current_dir(&folder).exits(0);
    }
    let at = folder.path().display();
    let tls = format!(
        "cert_file: '{at}/server.pem', key_file: '{at}/server.key', ca_file: '{at}/ca.pem', \
         verify: true, timeout: 60"
    );
    let server = testing::server_with(&format!("tls {{ {tls} }}"));
    let run = |server: &Sandbox, ca: &str| {
        let options = format!("--tlsca {ca} --tlscert client.pem --tlskey client.key");
        probe_at(server, &options).current_dir(&folder).exits(3)
    };
    run(&server, "other.pem").says("cannot connect");
    run(&testing::server(), "ca.pem").says("cannot connect");
    probe_at(&server, "--tlsca ca.pem").current_dir(&folder).exits(3).says("cannot connect");

    run(&server, "ca.pem").says(REACHED);
    if server.version().minor >= 11 {
        let silent = testing::server_with(&format!("tls {{ {tls}, handshake_first: true }}"));
        run(&silent, "ca.pem --tlsfirst").says(REACHED);
    }
    let ca = fs::read_to_string(folder.path().join("ca.pem")).unwrap();
    fs::write(folder.path().join("ca.pem"), format!("A title\n{ca}").replace('\n', "\r\n"))
        .unwrap();
    run(&server, "ca.pem").says(REACHED);
    for marked in &saved_forms(&ca)[1..] {
        fs::write(folder.path().join("ca.pem"), marked).unwrap();
        probe_at(&server, "--tlsca ca.pem").current_dir(&folder).exits(2).says("byte-order mark");
    }
}

#[test]
fn a_context_is_found_by_flag_variable_or_selection_and_flags_win() {
    let server = testing::server_with(
        "authorization { timeout: 60, token: abc }\njetstream { domain: hub }",
    );
    let home = TempDir::new().unwrap();
    let folder = home.path().join("nats/context");
    fs::create_dir_all(&folder).unwrap();
    let probe = |options| {
        let mut command = probe(options);
        command.env("XDG_CONFIG_HOME", home.path()).current_dir(&folder);
        command
    };
    let context =
        json!({ "url": server.url(), "Token": "abc", "jetstream_domain": "hub", "creds": null });
    for content in saved_forms(&format!("{context:#}\n")) {
        fs::write(folder.join("prod.json"), content).unwrap();
        reaches(&mut probe("--context prod"));
    }
    fs::copy(folder.join("prod.json"), folder.join("COPY.JSON")).unwrap();
    reaches(&mut probe("--context COPY.JSON"));
    reaches(probe("").env("NATS_CONTEXT", "prod"));
    fs::write(home.path().join("nats/context.txt"), "prod\n").unwrap();
    reaches(&mut probe(""));

    probe("--token wrong").exits(3).says("authorization");
    probe("--no-context").env("NATS_URL", server.url()).exits(3).says("authorization");
    assert!(!probe("--js-domain elsewhere").exits(3).holds(REACHED));
    probe("--context staging").exits(2).says("no context \"staging\"");
    fs::write(folder.join("prod.json"), r#"{"tls_first": "hunter2"}"#).unwrap();
    assert!(!probe("").exits(2).says("tls_first has").holds("hunter2"));
}

#[test]
#[ignore = "needs the nats CLI"]
fn a_context_saved_by_the_nats_cli_works() {
    let server = testing::server_with("authorization { timeout: 60, user: ops, password: secret }");
    let home = TempDir::new().unwrap();
    let add = format!("context add prod --select -s {} --user ops --password secret", server.url());
    Command::new("nats").args(add.split(' ')).env("XDG_CONFIG_HOME", home.path()).exits(0);
    reaches(probe("").env("XDG_CONFIG_HOME", home.path()));
}

#[test]
fn requests_and_replies_use_the_given_prefixes() {
    let server = testing::server_with(
        "jetstream { domain: hub }\nauthorization { timeout: 60, users: [\
         { user: ops, password: p, permissions: { subscribe: ['mine.>'] } }] }",
    );
    let probe = |options| probe_at(&server, &format!("--user ops --password p {options}"));
    reaches(&mut probe("--inbox-prefix mine --js-api-prefix $JS.hub.API"));
    assert!(!probe("--inbox-prefix mine --js-api-prefix other.API").exits(3).holds(REACHED));
    probe("").exits(3).says("lacks a permission").says("_INBOX");
}

#[test]
fn one_live_server_in_the_list_is_enough() {
    let (live, mut dead) = (testing::server(), testing::server());
    dead.kill(0).unwrap();
    reaches(probe("--server").arg(format!("{}, {}", dead.url(), live.url())));
    probe_at(&dead, "").exits(3).says("cannot connect to");
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let server = testing::server();
    for (options, cause) in [
        ("--creds /no/such.creds", "cannot read /no/such.creds"),
        ("--creds op://vault/item", "not supported"),
        ("--tlscert client.pem", "needed together"),
        ("--tlsca Cargo.toml", "not a PEM file"),
        ("--js-domain a.*", "--js-domain"),
        ("--timeout 5", "--timeout"),
    ] {
        probe_at(&server, options).exits(2).says(cause);
    }
    probe(&format!("-s ws://{}", server.nodes()[0].address())).exits(2).says("WebSocket");
}
