//! Stopping.

use crate::support::{Gate, Rig, ms, patient, start, succeeds, text, until};
use ackwise_worker_pool::{
    ConsumerConfig, Ending, Error, ParkReason, Policy, Prefetch, Summary, Verdict,
};
use std::future::{pending, ready};

#[tokio::test]
async fn running_handlers_finish_and_the_rest_goes_to_the_next_pool() {
    let rig = Rig::with(patient()).await;
    rig.publish(["finishes", "stuck", "held"]).await;
    let gate = Gate::default();
    let finishes = gate.handler();
    let policy = Policy { concurrency: 2, prefetch: Prefetch::Buffer(10), ..Policy::default() };
    let pool = start(rig.pool().policy(policy), move |job| {
        if text(&job) == "finishes" { finishes(job) } else { Box::pin(pending()) }
    })
    .await;
    pool.until(|events| events.arrived.len() == 3 && events.started.len() == 2).await;

    pool.stopper.stop_within(ms(600_000));
    pool.until(|events| events.endings() == [Ending::HandedBack]).await;
    gate.open();
    pool.until(|events| events.settled.len() == 2).await;
    pool.stopper.stop_within(ms(0));
    let (summary, events) = pool.end().await;
    let summary = summary.unwrap();
    assert_eq!((summary.deliveries, summary.completed, summary.handed_back), (3, 1, 2));
    assert_eq!(events.verdicts(), [Verdict::Succeeded, Verdict::Interrupted]);

    let next = start(rig.pool(), succeeds).await;
    rig.drained().await;
    let (_, events) = next.stop().await;
    assert_eq!(["finishes", "stuck", "held"].map(|job| events.attempts(job).len()), [0, 1, 1]);
}

#[tokio::test]
async fn when_the_pool_returns_the_server_has_every_ack() {
    let rig = Rig::with(patient()).await;
    rig.publish(0..900).await;
    let gate = Gate::default();
    let pool = start(rig.pool().concurrency(900), gate.handler()).await;
    pool.until(|events| events.started.len() == 900).await;
    gate.open();
    pool.stop().await;
    assert_eq!(rig.info().await.num_ack_pending, 0);
}

#[tokio::test]
async fn acks_that_meet_a_restart_are_sent_again_or_reported() {
    let mut rig = Rig::with(patient()).await;
    rig.publish(["job"]).await;
    let gate = Gate::default();
    let pool = start(rig.pool().concurrency(1), gate.handler()).await;
    pool.until(|events| events.started.len() == 1).await;
    pool.stopper.stop_within(ms(600_000));
    // The ack goes into the socket of a server that never reads it.
    rig.sandbox.freeze(0).unwrap();
    let answer = || tokio::time::timeout(ms(500), rig.stream.get_info());
    until(async || answer().await.is_err()).await;
    gate.open();
    pool.until(|events| events.settled.len() == 1).await;
    rig.sandbox.kill(0).unwrap();
    rig.sandbox.restart(0).unwrap();
    rig.reachable().await;
    match pool.end().await.0 {
        Ok(_) => assert_eq!(rig.info().await.num_ack_pending, 0),
        // On a machine so slow that the restart outlasts the pool's wait.
        Err(error) => assert!(matches!(error, Error::Unconfirmed), "{error}"),
    }
}

#[tokio::test]
async fn an_interrupted_last_attempt_is_parked_since_it_cannot_be_handed_back() {
    let rig = Rig::with(ConsumerConfig { max_deliver: 1, ..patient() }).await;
    rig.publish(["job"]).await;
    let pool = start(rig.pool(), |_| pending()).await;
    pool.until(|events| events.started.len() == 1).await;
    pool.stopper.stop_within(ms(0));
    assert_eq!(pool.end().await.1.endings(), [Ending::Parked(ParkReason::Interrupted)]);
    assert_eq!(rig.dead_letters().await[0].letter.reason.as_str(), "interrupted");
}

#[tokio::test]
async fn a_pool_that_is_stopped_before_it_starts_takes_nothing() {
    let rig = Rig::new().await;
    rig.publish(["job"]).await;
    let pool = rig.pool().bind().await.unwrap();
    assert_eq!(pool.run_until(succeeds, ready(())).await.unwrap(), Summary::default());
    assert_eq!(rig.info().await.num_pending, 1);
}
