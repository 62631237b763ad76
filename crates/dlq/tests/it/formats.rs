//! What is stored today must stay readable: the samples are never edited.

use crate::support::{DLQ, Rig, entries, go_on};
use ackwise_dlq::{Error, Job, Letter, Origin, Reason, Via};
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;

const ENTRIES: &str = include_str!("../samples/entries-1.json");
const AUDIT: &str = include_str!("../samples/audit-1.json");

#[derive(Deserialize)]
struct Sample {
    subject: String,
    headers: Vec<String>,
    payload: String,
}

fn samples(text: &str) -> Vec<Sample> {
    serde_json::from_str(text).unwrap()
}

fn store(rig: &Rig, Sample { subject, headers, payload }: &Sample) {
    let block = format!("NATS/1.0\r\n{}\r\n\r\n", headers.join("\r\n"));
    rig.publish_raw(subject, block.as_bytes(), payload.as_bytes());
}

fn first_letter() -> Letter {
    let published = "2026-05-01T12:00:00.123456789Z".parse().ok();
    let origin = Origin { consumer: "shipping".into(), sequence: 17, published };
    let mut letter = Letter::new("orders.new", r#"{"id":17}"#, origin, Reason::Exhausted);
    letter.headers.append("Nats-Msg-Id", "order-17");
    letter.headers.append("Trace", "a");
    letter.headers.append("Trace", "b");
    Letter {
        attempts: 5,
        key: Some("17".into()),
        error: Some("50% done\nthen no".into()),
        ..letter
    }
}

#[tokio::test]
async fn entries_of_format_1_are_read() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    samples(ENTRIES).iter().for_each(|sample| store(&rig, sample));
    let [plain, gone, large] = &entries(&dead_letters).await[..] else { panic!("not three") };
    assert_eq!(
        (&plain.letter, plain.via, plain.payload_gone),
        (&first_letter(), Via::Worker, false)
    );
    assert_eq!((gone.via, gone.payload_gone), (Via::Advisory, true));
    assert_eq!(gone.letter.reason, Reason::Terminated);
    assert_eq!(large.letter.payload, "a payload in two parts");
    assert_eq!(large.letter.headers.get("Trace").unwrap().as_str(), "c");
}

#[tokio::test]
async fn entries_are_written_in_format_1() {
    let rig = Rig::new().await;
    rig.open().await.park(first_letter()).await.unwrap();
    let mut sample = samples(ENTRIES).remove(0);
    let stream = rig.js.get_stream(DLQ).await.unwrap();
    let created = stream.cached_info().created.unix_timestamp_nanos();
    let reader = async_nats::jetstream::consumer::pull::Config::default();
    let mut messages = stream.create_consumer(reader).await.unwrap().messages().await.unwrap();
    let written = messages.next().await.unwrap().unwrap().message;

    let headers = written.headers.unwrap();
    let lines = headers.iter().flat_map(|(n, all)| all.iter().map(move |v| format!("{n}: {v}")));
    let mut lines: Vec<_> = lines.filter(|line| !line.starts_with("Nats-")).collect();
    lines.sort();
    sample.headers.sort();
    assert_eq!((lines, written.payload), (sample.headers, sample.payload.into()));
    let epoch = written.subject.split('.').nth(6).unwrap();
    assert!(epoch.parse::<i128>().unwrap() <= created);
    assert_eq!(written.subject.replace(epoch, "1777636000000000000"), sample.subject);
}

#[tokio::test]
async fn a_newer_format_is_named_and_never_purged() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    store(&rig, &samples(&ENTRIES.replace("Ackwise-Format: 1", "Ackwise-Format: 2"))[0]);
    let error = dead_letters.entry(1).await.unwrap_err();
    assert!(matches!(&error, Error::Unreadable { problem, .. } if problem.contains("upgrade")));
    assert_eq!(dead_letters.purge(&Job::default(), go_on).await.unwrap().unreadable, 1);
    assert_eq!(rig.count(DLQ).await, 1);
}

#[tokio::test]
async fn audit_records_of_format_1_are_read() {
    let rig = Rig::new().await;
    let dead_letters = rig.open().await;
    dead_letters.purge(&Job::default(), go_on).await.unwrap();
    let before = rig.count("ACKWISE_AUDIT_ORDERS").await as usize;
    for body in [AUDIT.to_owned(), AUDIT.replace(r#""format": 1"#, r#""format": 2"#)] {
        rig.js.publish("ackwise.audit.ORDERS._.replay", body.into()).await.unwrap().await.unwrap();
    }
    let mut records = dead_letters.audit().await.unwrap().skip(before);
    let record = records.try_next().await.unwrap().unwrap();
    assert_eq!((record.ids.as_slice(), record.report.done), (&[(1, 3), (7, 7)][..], 4));
    let frozen: serde_json::Value = serde_json::from_str(AUDIT).unwrap();
    assert_eq!(serde_json::to_value(record).unwrap(), frozen);
    assert!(records.try_next().await.unwrap_err().to_string().contains("upgrade"));
}
