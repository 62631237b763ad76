use crate::support::{seeded, try_plan};
use ackwise_experiment::inputs::Inputs;
use proptest::prelude::*;

fn read(key: &str, contents: impl AsRef<[u8]>) -> Result<Inputs, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), contents).unwrap();
    try_plan(key, &[], folder.path()).map(|mut plan| plan.cases.remove(0).scenario.inputs)
}

fn millis(contents: impl AsRef<[u8]>) -> Result<Vec<f64>, String> {
    let inputs = read("handler.time = { samples = 'f' }", contents)?;
    Ok(inputs.times.iter().map(|time| *time as f64 / 1e6).collect())
}

#[test]
fn timings_read_the_same_however_they_were_saved() {
    let utf16: Vec<u8> =
        "\u{feff}ms\r\n12.5\r\n1500\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(millis(utf16), Ok(vec![12.5, 1500.0]));
    for saved in [
        "12.5ms\n1.5s\n",
        "duration_ms\n12.5\n1500",
        "\u{feff}Duration (ms)\r\n12.5\r\n\r\n1500\r\n\r\n",
        "duration_ms\r12.5\r1500\r",
        "Time [s]\n0,0125\n1,5\n",
        "id,elapsedMs,status\n1,12.5,ok\n2,\"1,500.0\",ok\n",
        "id;DURATION_MS\n1;12,5\n2;1.500,0\n;\n",
        "sep=;\nid;duration_ms\n1;12,5\n2;1500\n",
        "order\ttook (µs)\na\t12 500\nb\t1 500 000\n",
        "Handler timings,\nExported in March,\n,\nid,latency_ms\n1,12.5\n2,1500\nTotal,1512.5\n",
        "request,duration_ms\na,\nb,12.5\nc,1500\n",
        ",duration_ms\n0,12.5\n1,1500\n",
        "duration_ms\n12.5\nduration_ms\n1500\n",
    ] {
        assert_eq!(millis(saved), Ok(vec![12.5, 1500.0]), "{saved:?}");
    }
}

#[test]
fn ambiguous_timings_are_refused_with_the_cause() {
    for (saved, cause) in [
        ("12\n15\n", "has no unit"),
        ("queue_ms,work_ms\n1,2\n", r#"set `column` to one of "queue_ms", "work_ms""#),
        ("duration_ms\n\"1,500\"\n", "decimals or thousands"),
        ("duration_ms\n12\nslow\n", r#"line 3: "slow" is not a duration"#),
        ("request,duration_ms\na,NaN\nb,1\n", r#"line 2: "NaN" is not a duration"#),
        ("duration_ms\n#DIV/0!\n1\n", r##"line 2: "#DIV/0!" is not a duration"##),
        ("duration_ms\n-4\n", "negative"),
        ("", "no durations"),
    ] {
        let message = millis(saved).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn real_messages_keep_subject_and_headers_but_not_the_servers_own() {
    let typed = r#"{"subject": "orders.eu", "headers": {"Trace": ["a", "b"], "Nats-Rollup": "all"}, "payload": {"id": 1}}"#;
    let fetched = r#"{"subject": "orders.eu", "seq": 9, "hdrs": "TkFUUy8xLjANClRyYWNlOiBhDQpUcmFjZTogYg0KDQo=", "data": "eyJpZCI6MX0="}"#;
    for saved in [format!("{typed}\r\n\r\n{fetched}\r\n"), format!("[{typed},\n{fetched}]")] {
        let messages = read("load.payload = { messages = 'f' }", saved).unwrap().messages;
        assert_eq!((messages.len(), &messages[0]), (2, &messages[1]));
        assert_eq!(
            (messages[0].subject.as_deref(), &messages[0].payload[..]),
            (Some("orders.eu"), &br#"{"id":1}"#[..])
        );
        assert_eq!(
            messages[0].headers,
            [("Trace".into(), "a".into()), ("Trace".into(), "b".into())]
        );
    }
    for (unsendable, cause) in [
        (r#"{"subject": "$JS.API.STREAM.DELETE.X", "payload": ""}"#, "not a subject to publish on"),
        (r#"{"headers": {"A": "b\r\nC: d"}, "payload": ""}"#, "cannot send"),
        (r#"{"id": 1}"#, "{ lines = "),
    ] {
        assert!(read("load.payload = { messages = 'f' }", unsendable).unwrap_err().contains(cause));
    }
}

#[test]
fn files_that_differ_in_any_part_have_different_digests() {
    let files = [
        r#"{"payload": "ab"} {"payload": "c"}"#,
        r#"{"payload": "a"} {"payload": "bc"}"#,
        r#"{"payload": "a"} {"payload": "bc", "subject": "s"}"#,
        r#"{"payload": "a"} {"payload": "bc", "headers": {"K": "1"}}"#,
        r#"{"payload": "a"} {"payload": "bc", "headers": {"K": "2"}}"#,
    ];
    let digests = files.map(|file| read("load.payload = { messages = 'f' }", file).unwrap().digest);
    assert_eq!(std::collections::HashSet::from(digests).len(), files.len());
}

#[test]
fn a_file_named_anywhere_in_an_override_is_relative_to_the_shell() {
    let expected = std::env::current_dir().unwrap().join("missing.csv");
    for set in [
        "handler.time.samples=missing.csv",
        "handler.time={samples=missing.csv}",
        "handler={time={samples='missing.csv'}}",
        "sweep.consumer.from=[missing.csv]",
        r#"sweep."handler.time"=[{samples='missing.csv'}]"#,
    ] {
        let error = try_plan("", &[set], "/elsewhere".as_ref()).unwrap_err();
        assert!(error.contains(expected.to_str().unwrap()), "{error}");
    }
}

#[test]
fn a_saved_consumer_gives_the_settings_that_no_key_overrides() {
    let folder = tempfile::tempdir().unwrap();
    let saved = r#"{"durable_name": "mail", "ack_policy": "explicit", "ack_wait": 45000000000, "max_deliver": 7}"#;
    std::fs::write(folder.path().join("mail.json"), saved).unwrap();
    let plan =
        try_plan("[consumer]\nfrom = 'mail.json'\nmax_deliver = 2", &[], folder.path()).unwrap();
    let settings = plan.cases[0].scenario.consumer.settings();
    assert_eq!((settings.ack_wait.as_secs(), settings.max_deliver), (45, Some(2)));
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_table_gives_times_or_a_message(text in "(ms|duration|[0-9]{1,4}|[,;.\t\"é -]|\r?\n|1e99|s){0,24}") {
        match millis(&text) {
            Ok(times) => prop_assert!(!times.is_empty() && times.iter().all(|time| *time <= 7.0 * 86_400e3)),
            Err(message) => prop_assert!(message.contains("handler.time"), "{}", message),
        }
    }
}
