use crate::{CAPTURED, STREAMS, WRITTEN, input};
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::{
    AckPolicy, ConsumerCounters, Error, Retention, Saved, Setting, StreamConfig,
};
use std::io::{self, Read};
use std::time::Duration;

fn parse(name: &str) -> Saved {
    Saved::parse(&input(name)).unwrap()
}

#[test]
fn every_form_gives_the_same_settings() {
    let backoff = [45, 90, 300].map(Duration::from_secs).to_vec();
    let expected = ConsumerSettings {
        ack_wait: backoff[0],
        backoff,
        max_deliver: Some(6),
        max_ack_pending: Some(1500),
    };
    for name in CAPTURED.into_iter().chain(WRITTEN) {
        let saved = parse(name);
        assert_eq!(saved.settings(Some("mailer")).unwrap(), expected, "{name}");
        let config = saved.consumers[0].config.as_ref().unwrap();
        assert_eq!(config.filter_subjects, ["invoices.due"], "{name}");
        assert_eq!(config.ack_policy, Some(AckPolicy::Explicit), "{name}");
    }
}

#[test]
fn every_capture_gives_the_same_counters() {
    let expected = ConsumerCounters {
        num_pending: 2489,
        num_ack_pending: 4,
        num_redelivered: 1,
        num_waiting: 0,
        deliveries: 13,
        delivered_stream_seq: 11,
        ack_floor_consumer_seq: 7,
        ack_floor_stream_seq: 7,
    };
    for name in CAPTURED {
        let saved = parse(name);
        assert_eq!(saved.consumers[0].counters.complete(), Some(expected), "{name}");
        assert_eq!(saved.consumers[0].title(), "INVOICES > mailer", "{name}");
    }
    let pasted = &parse("cli-0.5.0/consumer.txt").consumers[0];
    assert_eq!(pasted.since_last_ack, Some(Duration::from_millis(1200)));
    assert_eq!(pasted.server_version, Some(semver::Version::new(2, 15, 3)));
}

#[test]
fn every_form_gives_the_same_stream() {
    let expected = StreamConfig {
        subjects: vec!["invoices.>".into()],
        retention: Retention::WorkQueue,
        in_memory: false,
        replicas: 1,
        max_age: Some(Duration::from_secs(48 * 3600)),
        max_msgs: Some(500_000),
        max_bytes: Some(1 << 30),
        discards_new: true,
    };
    for name in
        STREAMS.into_iter().chain(["cli-0.5.0/jsz.json", "cli-0.0.35/jsz.json", "nack.yaml"])
    {
        let stream = parse(name).streams.remove(0);
        assert_eq!(stream.config.as_ref(), Some(&expected), "{name}");
        let state = stream.counters.map(|it| (it.messages, it.first_seq, it.last_seq));
        assert_eq!(state, (name != "nack.yaml").then_some((2493, 8, 2500)), "{name}");
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for name in CAPTURED.into_iter().chain(WRITTEN).chain(STREAMS) {
        let clean = input(name);
        let crlf = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let ways: [(&str, Vec<u8>); 7] = [
            ("UTF-8 with a mark", crlf.clone().into()),
            ("PowerShell", crlf.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            ("UTF-16BE", crlf.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            ("prompts", format!("[ops@box ~]$ nats consumer info\n{clean}\n[ops@box ~]$ ").into()),
            ("a code fence", format!("PS C:\\> nats c info\n```\n{clean}```\n").into()),
            ("no-break spaces", clean.replace("  ", "\u{a0}\u{a0}").into()),
            (
                "colours",
                clean
                    .lines()
                    .flat_map(|line| ["\x1b[1;32m", line, "\x1b[0m\n"])
                    .collect::<String>()
                    .into(),
            ),
        ];
        for (way, bytes) in ways {
            let saved =
                Saved::read(bytes.as_slice()).unwrap_or_else(|it| panic!("{name}, {way}: {it}"));
            assert_eq!(saved, parse(name), "{name}, {way}");
        }
    }
}

#[test]
fn two_pastes_in_one_file_are_two_snapshots() {
    for name in CAPTURED {
        let both = input(name) + &input(name).replace("2,489", "2,600").replace("2489", "2600");
        let saved = Saved::parse(&both).unwrap();
        let pending: Vec<_> = saved.consumers.iter().map(|it| it.counters.num_pending).collect();
        assert_eq!(pending, [Some(2489), Some(2600)], "{name}");
    }
}

#[test]
fn what_was_trimmed_away_is_unknown_and_not_a_default() {
    let text = input("cli-0.5.0/consumer.txt");
    let state_only = &text[text.find("State:").unwrap()..];
    for trimmed in [state_only, r#"{"num_pending": 2489, "max_ack_pending": 1500}"#] {
        let saved = Saved::parse(trimmed).unwrap();
        let config = saved.consumers[0].config.as_ref().unwrap();
        assert_eq!(config.unknown, [Setting::AckWait, Setting::Backoff, Setting::MaxDeliver]);
        assert_eq!(config.settings.max_ack_pending, Some(1500));
        assert!(matches!(saved.settings(None), Err(Error::Incomplete(_))));
    }
}

#[test]
fn nack_has_defaults_of_its_own() {
    let resource = "kind: Consumer\nspec:\n  durableName: mailer\n";
    assert!(matches!(Saved::parse(resource).unwrap().settings(None), Err(Error::NoAcks)));
    let saved = Saved::parse(&format!("{resource}  ackPolicy: explicit\n")).unwrap();
    assert_eq!(saved.settings(None).unwrap().ack_wait, Duration::from_nanos(1));
}

#[test]
fn a_refusal_names_its_cause() {
    let (json, text) = (input("cli-0.5.0/consumer.json"), input("cli-0.5.0/consumer.txt"));
    let mut bomb = "kind: Consumer\na0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..20 {
        bomb += &format!("a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(8));
    }
    for (input, cause) in [
        ("", "holds no consumer"),
        (&json[..200], "it is cut off"),
        (&text.replace("2,489", "2 489"), "line 25"),
        (&text.replace("2,489", "2.489"), "\"2.489\" is not a value"),
        (r#"{"num_pending": -1}"#, "num_pending: -1 is negative"),
        (&input("nack.yaml").replace("ackWait: 45s", "ackWait: 45"), "45 has no unit"),
        ("kind: Consumer\nspec:\n  {{- toYaml .Values | nindent 2 }}\n  a: b", "Helm"),
        (r#"{"error": {"err_code": 10014, "description": "consumer not found"}}"#, "10014"),
        (r#"{"server_id": "N1", "streams": 1, "consumers": 1}"#, "?consumers=true"),
        ("{\0\"\0a\0", "UTF-16"),
        (&"{\"data\":".repeat(100_000), "recursion limit"),
        (&bomb, "the YAML cannot be read"),
    ] {
        let error = Saved::parse(input).unwrap_err().to_string();
        assert!(error.contains(cause), "{error:?} does not say {cause:?}");
    }
}

#[test]
fn endless_input_is_refused_at_the_limit() {
    let mut source = io::repeat(b' ').take(u64::MAX);
    let error = Saved::read(&mut source).unwrap_err();
    assert_eq!(error.to_string(), "larger than the limit of 128 MiB");
    assert_eq!(u64::MAX - source.limit(), (128 << 20) + 1);
}

#[test]
fn a_large_deployment_fits_in_one_yaml_file() {
    let resource = |n| format!("---\nkind: Consumer\nspec:\n  durableName: c{n}\n  ackWait: 5s\n");
    let saved = Saved::parse(&(0..1500).map(resource).collect::<String>()).unwrap();
    assert_eq!(saved.consumers.len(), 1500);
    assert!(saved.consumer(None).unwrap_err().to_string().contains("and 1490 more"));
}
