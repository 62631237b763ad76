use crate::saved::{SECOND, alarms, diagnose, diagnosis, info};
use ackwise_doctor::{Code, Known, Severity};
use serde_json::{Value, json};
use std::time::Duration;

fn stream(mut config: Value) -> Value {
    (config["name"], config["subjects"]) = (json!("JOBS"), json!(["jobs.>"]));
    config
}

#[test]
fn each_trap_is_named_and_its_safe_neighbour_is_not() {
    use Code::*;
    let budget = json!({"ackwise.max_attempts": "12"});
    let old = |version: &str| json!({"_nats.ver": version});
    let steps = json!([30 * SECOND, 60 * SECOND]);
    for (changes, of_stream, expected) in [
        (json!({}), json!({}), &[][..]),
        (json!({"pause_remaining": SECOND}), json!({}), &[Paused]),
        (json!({"pause_remaining": 0}), json!({}), &[]),
        (json!({"config.backoff": [2 * SECOND]}), json!({}), &[BackoffReplacesAckWait]),
        (
            json!({"config.backoff": [SECOND / 2], "config.ack_wait": SECOND / 2}),
            json!({}),
            &[BackoffReplacesAckWait],
        ),
        (json!({"config.backoff": steps}), json!({}), &[]),
        (json!({"config.ack_wait": 30}), json!({}), &[DeadlineTooShort]),
        (json!({"config.ack_wait": "30ms"}), json!({}), &[DeadlineTooShort]),
        (json!({"config.ack_wait": "1s"}), json!({}), &[]),
        (json!({"config.max_deliver": -1}), json!({}), &[UnboundedRetries]),
        (json!({"config.max_deliver": -1, "config.metadata": budget}), json!({}), &[]),
        (json!({"config.ack_policy": "all"}), json!({}), &[UnsafeAckPolicy]),
        (json!({"config.max_waiting": 512, "num_waiting": 512}), json!({}), &[PullsAtLimit]),
        (json!({}), json!({"max_age": "149s"}), &[MaxAgeTooShort]),
        (json!({}), json!({"max_age": "150s"}), &[]),
        (json!({"config.backoff": steps}), json!({"max_age": "269s"}), &[MaxAgeTooShort]),
        (json!({"config.backoff": steps}), json!({"max_age": "270s"}), &[]),
        (json!({}), json!({"retention": "interest"}), &[RetentionLosesPayload]),
        (json!({"config.metadata": budget}), json!({"retention": "interest"}), &[]),
        (
            json!({"config.backoff": steps, "config.metadata": old("2.10.22")}),
            json!({}),
            &[KnownServerFault],
        ),
        (json!({"config.backoff": steps, "config.metadata": old("2.10.23")}), json!({}), &[]),
        (
            json!({"config.metadata": old("2.10.27")}),
            json!({"retention": "workqueue", "replicas": 3}),
            &[KnownServerFault],
        ),
        (
            json!({"config.metadata": old("2.15.3")}),
            json!({"retention": "workqueue", "replicas": 3}),
            &[],
        ),
    ] {
        let one = diagnose(&[info(0, changes.clone()), stream(of_stream.clone())]);
        assert_eq!(alarms(&one), expected, "{changes} {of_stream}");
    }
}

#[test]
fn an_interest_stream_on_2_9_can_lose_unacked_messages() {
    for (version, retention, loses) in [
        ("2.9.10", "interest", true),
        ("2.9.10", "workqueue", false),
        ("2.11.0", "interest", false),
    ] {
        let consumer = info(0, json!({"config.metadata": {"_nats.ver": version}}));
        let one = diagnose(&[consumer, stream(json!({"retention": retention}))]);
        let fault = one.finding(Code::KnownServerFault);
        let warning = fault.filter(|it| it.severity == Severity::Warning);
        assert_eq!(
            warning.is_some_and(|it| it.evidence.contains("lose unacked")),
            loses,
            "{fault:?}"
        );
    }
}

#[test]
fn a_longer_deadline_is_advised_only_after_what_to_rule_out() {
    let known = Known { handler_time: Some(Duration::from_secs(45)), ..Known::default() };
    let one = diagnosis(&[info(0, json!({}))], known).consumers.remove(0);
    let finding = one.finding(Code::DeadlineTooShort).unwrap();
    assert_eq!(finding.severity, Severity::Error);
    for suspect in ["worker restarts", "downstream latency", "CPU throttling"] {
        assert!(finding.what_to_do[0].contains(suspect));
    }
    assert_eq!(finding.commands, ["nats consumer edit JOBS mail --wait=2m15s --force"]);
    assert_eq!(
        finding.rollback.as_deref(),
        Some("nats consumer edit JOBS mail --wait=30s --force")
    );
}

#[test]
fn the_file_that_ships_shows_the_ack_wait_that_the_server_overwrote() {
    let live = info(0, json!({"config.backoff": ["5s"], "config.ack_wait": "5s"}));
    let file = json!({"durable_name": "mail", "ack_policy": "explicit", "ack_wait": "2m", "backoff": ["5s"]});
    assert_eq!(alarms(&diagnose(std::slice::from_ref(&live))), []);
    let one = diagnose(&[file, live]);
    assert_eq!(alarms(&one), [Code::BackoffReplacesAckWait]);
    assert!(one.findings[0].evidence.starts_with("The first deadline is 5s, not 2m"));
}
