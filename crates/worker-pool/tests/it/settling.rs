//! How each kind of result reaches the server and the dead letters.

use crate::support::{CONSUMER, Rig, STREAM, ms, patient, start, succeeds, text, until};
use ackwise_dlq::{DeadLetters, Options, Reason, Service, Via};
use ackwise_worker_pool::{ConsumerConfig, Ending, Failure, Job, Key, ParkReason, Policy};
use async_nats::HeaderMap;
use async_nats::jetstream::AckKind;
use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;

async fn fails_poison(job: Job) -> Result<(), Failure> {
    if text(&job) == "poison" { Err("it is poison".into()) } else { Ok(()) }
}

#[tokio::test]
async fn poison_is_tried_three_times_and_parked_once_by_either_way() {
    for (policy, via, reason) in [
        (Policy::default(), Via::Worker, Reason::Exhausted),
        (Policy::buffered(), Via::Advisory, Reason::MaxDeliveries),
        (Policy::batch(), Via::Advisory, Reason::MaxDeliveries),
    ] {
        let rig = Rig::with(ConsumerConfig { max_deliver: 3, ..Default::default() }).await;
        let service = Service::start(&rig.jetstream, STREAM, CONSUMER, Default::default());
        let service = service.await.unwrap();
        rig.publish(["good-1", "poison", "good-2"]).await;
        let pool = start(rig.pool().policy(policy).retry_delays([ms(20)]), fails_poison).await;
        rig.drained().await;
        until(async || !rig.dead_letters().await.is_empty()).await;
        service.caught_up(ms(60_000)).await.unwrap();
        let (summary, events) = pool.stop().await;

        assert_eq!(events.attempts("good-1"), [1]);
        assert_eq!(events.attempts("good-2"), [1]);
        assert_eq!(events.attempts("poison"), [1, 2, 3]);
        assert_eq!((summary.deliveries, summary.completed), (5, 2));
        let [entry] = &rig.dead_letters().await[..] else { panic!("not exactly one entry") };
        assert_eq!((entry.via, &entry.letter.reason, entry.letter.attempts), (via, &reason, 3));
        assert_eq!(entry.letter.payload, "poison");
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the carrier said no")]
struct Declined(#[source] std::io::Error);

#[tokio::test]
async fn a_permanent_failure_is_parked_at_once_with_its_whole_story() {
    let rig = Rig::new().await;
    let mut headers = HeaderMap::new();
    headers.insert("order-id", "17");
    let published = rig.jetstream.publish_with_headers("jobs.eu", headers.clone(), "{}".into());
    published.await.unwrap().await.unwrap();
    let pool = start(rig.pool().key(Key::header("Order-Id")), |job| async move {
        assert_eq!(job.key(), Some("17"));
        Err(Failure::permanent(Declined(std::io::Error::other("no such street"))))
    })
    .await;
    rig.drained().await;
    assert_eq!(pool.stop().await.1.endings(), [Ending::Parked(ParkReason::Permanent)]);

    let letter = rig.dead_letters().await.remove(0).letter;
    assert_eq!((&*letter.subject, letter.headers, letter.attempts), ("jobs.eu", headers, 1));
    assert_eq!((&*letter.origin.consumer, letter.origin.sequence), (CONSUMER, 1));
    assert_eq!(letter.key.unwrap(), "17");
    assert_eq!(letter.error.unwrap(), "the carrier said no: no such street");
}

#[tokio::test]
async fn deliveries_spent_by_restarts_park_a_message_only_past_the_crash_limit() {
    let crash_limit = Policy { max_attempts: Some(2), ..Policy::default() }.crash_limit().unwrap();
    for (spent, ending) in
        [(crash_limit - 1, Ending::Acked), (crash_limit, Ending::Parked(ParkReason::CrashLimit))]
    {
        let rig = Rig::with(patient()).await;
        rig.publish(["good"]).await;
        let consumer: PullConsumer = rig.stream.get_consumer(CONSUMER).await.unwrap();
        for _ in 0..spent {
            let batch = consumer.batch().max_messages(1).expires(ms(60_000)).messages().await;
            let message = batch.unwrap().next().await.unwrap().unwrap();
            message.ack_with(AckKind::Nak(None)).await.unwrap();
        }
        let pool = start(rig.pool().max_attempts(2), succeeds).await;
        rig.drained().await;
        let (_, events) = pool.stop().await;
        assert_eq!(events.endings(), [ending]);
        assert_eq!(events.started.is_empty(), ending != Ending::Acked);
    }
}

#[tokio::test]
async fn a_message_stays_unsettled_while_the_dead_letters_are_full() {
    let rig = Rig::with(patient()).await;
    let options = Options { max_entries: Some(1), ..Options::default() };
    let dead_letters = DeadLetters::open(&rig.jetstream, STREAM, &options).await.unwrap();
    rig.publish(["first", "second"]).await;
    let builder = rig.pool().concurrency(1).dead_letters(dead_letters.clone());
    let pool = start(builder, |_| async { Err(Failure::permanent("bad")) }).await;
    pool.until(|events| events.parking_failures > 0 && !events.settled.is_empty()).await;
    assert!(rig.info().await.num_ack_pending > 0);
    assert_eq!(rig.dead_letters().await.len(), 1);

    rig.jetstream.get_stream(dead_letters.name()).await.unwrap().purge().await.unwrap();
    rig.drained().await;
    assert_eq!(pool.stop().await.0.parked, 2);
    assert_eq!(rig.dead_letters().await[0].letter.payload, "second");
}

#[tokio::test]
async fn a_policy_that_does_not_park_terminates_and_makes_no_stream() {
    let rig = Rig::new().await;
    rig.publish(["bad"]).await;
    let policy = Policy { parks: false, ..Policy::default() };
    let pool = start(rig.pool().policy(policy), |_| async { Err(Failure::permanent("bad")) }).await;
    rig.drained().await;
    assert_eq!(pool.stop().await.1.endings(), [Ending::Terminated]);
    assert!(DeadLetters::find(&rig.jetstream, STREAM).await.unwrap().is_none());
}
