//! When messages come back. Waits are checked from below; from above, a wrong one takes minutes.

use crate::support::{Gate, Rig, ms, patient, start, succeeds};
use ackwise_worker_pool::{
    ConsumerConfig, Ending, Failure, Job, OnFailure, Policy, Prefetch, Verdict,
};
use std::time::Instant;

async fn fails_twice(job: Job) -> Result<(), Failure> {
    if job.attempt() < 3 { Err("not yet".into()) } else { Ok(()) }
}

fn with_backoff(steps: [u64; 2]) -> ConsumerConfig {
    ConsumerConfig { backoff: steps.map(ms).into(), max_deliver: 5, ..patient() }
}

#[tokio::test]
async fn a_plain_nak_retries_at_once_whatever_the_backoff() {
    let rig = Rig::with(with_backoff([600_000, 600_000])).await;
    rig.publish(["job"]).await;
    let policy = Policy { on_failure: OnFailure::Nak, ..Policy::default() };
    let pool = start(rig.pool().policy(policy).retry_delays([ms(600_000)]), fails_twice).await;
    rig.drained().await;
    assert_eq!(pool.stop().await.1.endings(), [Ending::Nacked, Ending::Nacked, Ending::Acked]);
}

#[tokio::test]
async fn a_delayed_nak_waits_as_asked_whatever_the_backoff() {
    // Uncorrected, the second wait would be ten minutes too long, or none at all.
    for config in [patient(), with_backoff([60_000, 660_000]), with_backoff([660_000, 60_000])] {
        let rig = Rig::with(config).await;
        rig.publish(["job"]).await;
        let pool = start(rig.pool().retry_delays([ms(100)]), |job| async move {
            match job.attempt() {
                2 => Err(Failure::retry_after(ms(200), "come back later")),
                _ => fails_twice(job).await,
            }
        })
        .await;
        rig.drained().await;
        let (_, events) = pool.stop().await;
        for (attempt, asked) in [(0, ms(80)..=ms(120)), (1, ms(200)..=ms(200))] {
            let Ending::Delayed { gap, .. } = events.settled[attempt].1 else {
                panic!("{events:?}")
            };
            assert!(asked.contains(&gap), "{gap:?}");
            assert!(events.arrived[attempt + 1].received() - events.ended[attempt].1 >= gap);
        }
    }
}

#[tokio::test]
async fn silence_follows_the_backoff_and_not_the_ack_wait() {
    let rig = Rig::with(ConsumerConfig { max_deliver: 1000, ..with_backoff([100, 300]) }).await;
    rig.publish(["job"]).await;
    let before = Instant::now();
    let policy = Policy { on_failure: OnFailure::Silence, ..Policy::default() };
    let pool = start(rig.pool().policy(policy), fails_twice).await;
    rig.drained().await;
    let (_, events) = pool.stop().await;
    assert_eq!(events.endings()[..2], [Ending::Silent; 2]);
    assert!(events.arrived[1].received() - before >= ms(100));
    assert!(events.arrived[2].received() - before >= ms(400));
}

#[tokio::test]
async fn an_abandoned_message_comes_back_at_its_deadline() {
    let rig = Rig::with(ConsumerConfig { ack_wait: ms(200), ..Default::default() }).await;
    rig.publish(["job"]).await;
    let before = Instant::now();
    let pool = start(rig.pool(), |job| async move {
        if job.attempt() == 1 { Err(Failure::abandon()) } else { Ok(()) }
    })
    .await;
    rig.drained().await;
    let (_, events) = pool.stop().await;
    assert_eq!(
        (events.verdicts()[0], events.endings()[0]),
        (Verdict::Abandoned, Ending::Abandoned)
    );
    assert!(events.arrived[1].received() - before >= ms(200));
}

#[tokio::test]
async fn heartbeats_keep_running_and_held_messages_and_follow_an_edit() {
    let rig = Rig::with(patient()).await;
    let gate = Gate::default();
    // Its open pull would fetch anything that expired.
    let policy = Policy { concurrency: 1, prefetch: Prefetch::Buffer(10), ..Policy::default() };
    let pool = start(rig.pool().policy(policy).refresh_every(ms(100)), gate.handler()).await;
    rig.publish(["running", "held"]).await;
    pool.until(|events| events.arrived.len() == 2).await;
    assert_eq!(pool.events().heartbeats, 0);

    rig.set_consumer(ConsumerConfig { ack_wait: ms(4000), ..Default::default() }).await;
    tokio::time::sleep(ms(4300)).await;
    gate.open();
    rig.drained().await;
    let (summary, events) = pool.stop().await;
    assert_eq!((summary.deliveries, summary.completed), (2, 2));
    assert_eq!(events.edits.iter().map(|edit| edit.ack_wait).collect::<Vec<_>>(), [ms(4000)]);
}

#[tokio::test]
async fn past_its_deadline_a_worker_acks_a_success_and_keeps_a_failure_to_itself() {
    for (fails, ending) in [(false, Ending::Acked), (true, Ending::Silent)] {
        let rig = Rig::with(ConsumerConfig { ack_wait: ms(100), ..Default::default() }).await;
        rig.publish(["job"]).await;
        let policy = Policy { heartbeats: false, concurrency: 1, ..Policy::default() };
        let pool = start(rig.pool().policy(policy), move |job| async move {
            tokio::time::sleep(ms(150)).await;
            if fails { Err("too late".into()) } else { succeeds(job).await }
        })
        .await;
        pool.until(|events| !events.ended.is_empty()).await;
        let (_, events) = pool.stop().await;
        let first = events.ended[0].0.attempt();
        let settled = events.settled.iter().find(|(job, _)| job.attempt() == first);
        assert_eq!(settled.unwrap().1, ending);
    }
}

/// Sent as they occur, these NAKs would hold the server's timer off until the last of them.
#[tokio::test]
async fn retries_arrive_in_the_middle_of_a_storm_of_failures() {
    const MESSAGES: u64 = 3000;
    let rig = Rig::with(ConsumerConfig { max_ack_pending: -1, ..patient() }).await;
    rig.publish(0..MESSAGES).await;
    let pool = start(rig.pool().concurrency(1).retry_delays([ms(50)]), |_| async {
        tokio::time::sleep(ms(1)).await;
        Err("down".into())
    })
    .await;
    pool.until(|events| events.arrived.iter().any(|job| job.attempt() > 1)).await;
    let events = pool.kill().await;
    let before_retry = events.arrived.iter().position(|job| job.attempt() > 1).unwrap();
    assert!((before_retry as u64) < MESSAGES, "{before_retry}");
}
