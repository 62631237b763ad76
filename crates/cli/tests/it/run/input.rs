use super::{Bench, assert_counts};
use crate::support::{Launch, ackwise};
use ackwise_experiment::metric::Metric::*;
use ackwise_experiment::scenario::Plan;
use std::fs;
use std::net::TcpListener;

#[test]
fn bad_input_is_refused_before_a_server_is_looked_for() {
    for (scenario, cause) in [
        ("\n[consumer]\nack_wait = 30", "s.toml:3:1"),
        ("stream.replicas = 5", "three nodes"),
        ("load = { backlog = 40000000, payload = '4MiB' }", "a run would store"),
    ] {
        let bench = Bench::new(scenario);
        bench.command("").env("NATS_SERVER_BIN", "/nowhere").exits(2).says(cause);
        assert!(!bench.has_left_files() && !bench.folder.path().join("out").exists());
    }
    ackwise("run tuor").exits(2).says("those are tour, ");
    ackwise("run no/such.toml").exits(2).says("cannot read no/such.toml");
}

#[test]
fn control_characters_in_a_scenario_never_reach_the_terminal() {
    let run = |scenario: &str, code| {
        let bench = Bench::new(scenario);
        ackwise("predict s.toml --json").current_dir(bench.folder.path()).exits(code)
    };
    let refused = run(r#"consumer.from = "\u001b[2J\u009b""#, 2);
    assert!(!refused.says(r"\u{9b}").stderr.contains(['\x1b', '\u{9b}']), "{refused:?}");
    let answered = run("load.duration = '1s'\ndescription = \"é\\u009b2J\\u202e\"", 0);
    assert!(!answered.stdout.contains(['\u{9b}', '\u{202e}']));
    assert_eq!(answered.json()["scenario"]["description"], "é\u{9b}2J\u{202e}");
}

#[test]
fn a_missing_server_is_could_not_tell_and_no_download_is_kept_to() {
    let bench = Bench::new("seed = 1");
    let home = bench.folder.path();
    // Were a download tried, it would get no further than this.
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let proxy = format!("http://{}", proxy.local_addr().unwrap());
    for (arguments, variable) in [
        ("run s.toml --no-download", "0"),
        ("run s.toml", "1"),
        ("drill", "1"),
        ("publish orders.new --count 1", "1"),
    ] {
        let mut command = ackwise(arguments);
        command.current_dir(home).env_clear().env("HOME", home).env("ALL_PROXY", &proxy);
        command.env("ACKWISE_NO_DOWNLOAD", variable).exits(3).says("downloads are off");
    }
}

#[test]
fn the_deadline_in_force_is_named_and_read_back() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 1 }\nconsumer = { ack_wait = '30s', backoff = ['20s', '1m'], max_deliver = 3 }",
    );
    bench.exits("", 0).says("The first deadline is 20s, not 30s");
    assert_eq!(bench.results().cases[0].consumer.as_ref().unwrap()["ack_wait"], 20_000_000_000_u64);
}

#[test]
fn real_messages_and_the_largest_payload_are_followed_into_the_dead_letters() {
    let bench = Bench::new(
        "load = { rate = 0, backlog = 6 }\nfailures.permanent = 1\nhandler.time = { samples = 't.csv' }
         sweep.load.payload = [{ messages = 'm.json' }, { lines = 'm.json' }, '1MiB']",
    );
    let messages = r#"{"subject": "orders.eu.1", "headers": {"Trace": "a"}, "payload": "00000000"}
        {"subject": "orders", "payload": ""} {"payload": "x"}"#;
    fs::write(bench.folder.path().join("m.json"), messages).unwrap();
    fs::write(bench.folder.path().join("t.csv"), "took_ms\n1\n2\n").unwrap();
    for case in bench.cases("", 0) {
        assert_counts(&case, &[(Published, 6), (DeadLettered, 6)]);
    }
}

#[test]
fn every_shipped_scenario_loads_and_is_built_in() {
    let listed = ackwise("scenarios --json").exits(0).json();
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert!(files.len() > 10 && listed.as_array().unwrap().len() == files.len());
    for file in files {
        let plan = Plan::read(&file, &[]).unwrap();
        assert!(!plan.base.description.is_empty());
        let name = file.file_stem().unwrap().to_str().unwrap();
        assert_eq!(ackwise(&format!("scenarios {name}")).exits(0).stdout, plan.source.text);
    }
}
