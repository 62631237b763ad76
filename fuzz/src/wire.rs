//! What arrives from a server.

use ackwise_delivery::{AckSubject, Reply};
use ackwise_dlq::{Timestamp, envelope};
use async_nats::{HeaderMap, HeaderName, HeaderValue};

/// A delivery's reply subject, or what a worker sends to one.
pub fn ack(data: &[u8]) {
    if let Some(reply) = Reply::parse(data) {
        assert_eq!(Reply::parse(reply.body().as_bytes()), Some(reply));
    }
    let text = String::from_utf8_lossy(data);
    let Some(subject) = AckSubject::parse(&text) else { return };
    let AckSubject { stream, consumer, attempt, published_nanos, pending, .. } = subject;
    let (domain, sequences) = (
        subject.domain.unwrap_or("_"),
        format!("{}.{}", subject.stream_sequence, subject.consumer_sequence),
    );
    let written = format!(
        "$JS.ACK.{domain}.hash.{stream}.{consumer}.{attempt}.{sequences}.{published_nanos}.{pending}"
    );
    assert_eq!(AckSubject::parse(&written), Some(subject));
}

/// The headers of a dead letter, one on each line. What opens can be sealed and opened again.
pub fn envelope(data: &[u8]) {
    let mut headers = HeaderMap::new();
    for line in String::from_utf8_lossy(data).lines() {
        if let Some((name, value)) = line.split_once(':')
            && let (Ok(name), Ok(value)) =
                (name.parse::<HeaderName>(), value.trim().parse::<HeaderValue>())
        {
            headers.append(name, value);
        }
    }
    let open = |headers| envelope::open(1, Timestamp::UNIX_EPOCH, headers, "payload".into());
    let Ok(entry) = open(&headers) else { return };
    let sealed = envelope::seal(&entry.stream, &entry.letter, entry.via, false);
    for (name, values) in sealed.iter() {
        assert!(values.iter().all(|value| !format!("{name}: {value}").contains("Nats-")));
    }
    let again = open(&sealed).unwrap();
    // Longer texts are cut, and a byte that is not UTF-8 grows to three.
    if data.len() < 600 {
        assert_eq!((again.letter, again.stream), (entry.letter, entry.stream));
    }
}
