//! Ack subjects, replies, and the server's rules.

use crate::{ms, seeded};
use ackwise_delivery::{AckSubject, ConsumerSettings, Refusal, Reply};
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn both_formats_of_subject_give_back_their_fields(
        stream in "[^.]{1,8}", consumer in "[^.]{1,8}", attempt: u32, numbers: [u64; 4],
        format in prop::sample::select(vec![
            ("", "", None), ("_.hash.", "", None), ("hub.hash.", ".extra", Some("hub")),
        ]),
    ) {
        let (head, tail, domain) = format;
        let [stream_sequence, consumer_sequence, published_nanos, pending] = numbers;
        let numbers = numbers.map(|number| number.to_string()).join(".");
        let subject = format!("$JS.ACK.{head}{stream}.{consumer}.{attempt}.{numbers}{tail}");
        let expected = AckSubject {
            domain, stream: &stream, consumer: &consumer, attempt,
            stream_sequence, consumer_sequence, published_nanos, pending,
        };
        prop_assert_eq!(AckSubject::parse(&subject), Some(expected));
    }

    #[test]
    fn a_subject_that_is_read_has_five_numbers(rest in "((\\.|1|é|x|-)\\.?){0,16}") {
        if AckSubject::parse(&format!("$JS.ACK.{rest}")).is_some() {
            prop_assert!(rest.split('.').filter(|token| token.parse::<u64>().is_ok()).count() >= 5);
        }
    }

    #[test]
    fn every_reply_is_read_as_it_was_written(nanos: i64) {
        for reply in [Reply::Ack, Reply::Nak, Reply::DelayedNak { nanos }, Reply::Progress, Reply::Term] {
            prop_assert_eq!(Reply::parse(reply.body().as_bytes()), Some(reply));
        }
    }

    #[test]
    fn whatever_follows_nak_is_still_a_nak(delay in "(0|1|\\.|-|\\+|s|ms|µ|h| |\\{|\\}|\"delay\":){0,8}") {
        let reply = Reply::parse(format!("-NAK {delay}").as_bytes());
        let is_nak = matches!(reply, Some(Reply::Nak | Reply::DelayedNak { .. }));
        prop_assert!(is_nak);
    }
}

#[test]
fn subjects_of_another_shape_are_refused() {
    for subject in
        ["", "_INBOX.a", "$JS.ACK.S.C.1.2.3.4", "$JS.ACK.S.C.1.2.3.4.5.6", "$JS.ACK.S..1.2.3.4.5"]
    {
        assert_eq!(AckSubject::parse(subject), None, "{subject}");
    }
}

#[test]
fn replies_of_other_clients_are_read_as_the_server_reads_them() {
    let delayed = |nanos| Some(Reply::DelayedNak { nanos });
    for (body, reply) in [
        ("", Some(Reply::Ack)),
        ("+NXT {}", Some(Reply::Ack)),
        ("+TERM bad address", Some(Reply::Term)),
        ("-NAK 1m30.5s", delayed(90_500_000_000)),
        ("-NAK -2µs", delayed(-2000)),
        ("-NAK 0", delayed(0)),
        (r#"-NAK {"Delay": 5}"#, delayed(5)),
        ("-NAK 30", Some(Reply::Nak)),
        ("?", None),
    ] {
        assert_eq!(Reply::parse(body.as_bytes()), reply, "{body}");
    }
}

#[test]
fn backoff_replaces_the_ack_wait_and_its_last_step_repeats() {
    let settings =
        ConsumerSettings { backoff: [200, 500, 900].map(ms).into(), ..Default::default() };
    assert_eq!(
        [1, 2, 3, 4].map(|attempt| settings.deadline(attempt)),
        [200, 500, 900, 900].map(ms)
    );
    assert_eq!([1, 2, 9].map(|k| settings.nak_distortion_nanos(k) / 1_000_000), [0, 300, 700]);
    assert_eq!(ConsumerSettings::default().deadline(7), ms(30_000));
}

#[test]
fn a_refusal_names_the_first_version_that_takes_the_settings() {
    let check = |max_deliver, server: &str| {
        let settings =
            ConsumerSettings { backoff: vec![ms(1); 2], max_deliver, ..Default::default() };
        settings.check(Some(&server.parse().unwrap()))
    };
    assert_eq!(check(Some(3), "2.9.10"), Ok(()));
    assert_eq!(check(Some(1), "2.15.3"), Err(Refusal::BackoffTooLong { steps: 2, max_deliver: 1 }));
    for (max_deliver, before, first) in
        [(Some(2), "2.10.22", "2.10.23"), (None, "2.9.10", "2.10.14")]
    {
        assert!(check(max_deliver, before).unwrap_err().to_string().contains(first));
        assert_eq!(check(max_deliver, first), Ok(()));
    }
}
