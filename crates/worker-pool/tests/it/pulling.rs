//! How many messages a pool takes, and how it runs them.

use crate::support::{Gate, Rig, ms, patient, start, succeeds, until};
use ackwise_worker_pool::{ConsumerConfig, Job, Policy, Prefetch};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_message_runs_once_at_any_number_of_slots() {
    for slots in [1, 16, 10_000] {
        let rig = Rig::new().await;
        rig.publish(0..3000).await;
        let pool = start(rig.pool().concurrency(slots), |job| async move {
            if job.stream_sequence() % 500 < 10 {
                tokio::time::sleep(ms(1)).await;
            }
            Ok(())
        })
        .await;
        rig.drained().await;
        let (summary, events) = pool.stop().await;
        assert_eq!(summary.completed, 3000);
        let mut run: Vec<_> = events.started.iter().map(Job::stream_sequence).collect();
        run.sort_unstable();
        assert!(run.into_iter().eq(1..=3000));
    }
}

#[tokio::test]
async fn every_slot_is_used_and_no_more() {
    let rig = Rig::new().await;
    rig.publish(0..1600).await;
    let gate = Gate::default();
    let pool = start(rig.pool().concurrency(1500), gate.handler()).await;
    pool.until(|events| events.started.len() >= 1500).await;
    assert_eq!(rig.info().await.num_pending, 100);
    gate.open();
    rig.drained().await;
    assert_eq!(pool.stop().await.0.completed, 1600);
}

#[tokio::test]
async fn long_jobs_are_left_for_an_idle_pool_where_a_buffer_hoards_them() {
    for (prefetch, taken) in [(Prefetch::Adaptive, 2), (Prefetch::Buffer(500), 10)] {
        let rig = Rig::with(patient()).await;
        rig.publish(0..10).await;
        let gate = Gate::default();
        let policy = Policy { prefetch, concurrency: 2, ..Policy::default() };
        let busy = start(rig.pool().policy(policy), gate.handler()).await;
        busy.until(|events| events.arrived.len() >= taken).await;
        let idle = start(rig.pool(), succeeds).await;
        idle.until(|events| events.settled.len() == 10 - taken).await;
        gate.open();
        rig.drained().await;
        assert_eq!(busy.stop().await.0.deliveries, taken as u64);
        idle.stop().await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn handlers_that_compute_run_on_several_threads() {
    let rig = Rig::with(patient()).await;
    let running = Arc::new(AtomicUsize::new(0));
    let entered = running.clone();
    let pool = start(rig.pool(), move |_| {
        let (entered, since) = (entered.clone(), Instant::now());
        async move {
            entered.fetch_add(1, SeqCst);
            while entered.load(SeqCst) < 3 {
                assert!(since.elapsed() < ms(60_000));
                std::thread::sleep(ms(1));
            }
            Ok(())
        }
    })
    .await;
    // One at a time, so that each arrives while the others hold their threads.
    for count in 1..=3 {
        rig.publish([count]).await;
        until(async || running.load(SeqCst) >= count).await;
    }
    rig.drained().await;
    let (summary, _) = pool.stop().await;
    assert_eq!((summary.deliveries, summary.completed), (3, 3));
}

#[tokio::test]
async fn pools_take_turns_on_a_consumer_at_max_waiting() {
    let rig = Rig::with(ConsumerConfig { max_waiting: 1, ..patient() }).await;
    let gate = Gate::default();
    let first = start(rig.pool().concurrency(1), gate.handler()).await;
    until(async || rig.info().await.num_waiting == 1).await;
    let second = start(rig.pool().concurrency(1), gate.handler()).await;
    tokio::time::sleep(ms(100)).await;
    rig.publish(0..2).await;
    for pool in [&first, &second] {
        pool.until(|events| events.started.len() == 1).await;
    }
    gate.open();
    rig.drained().await;
    assert_eq!(first.stop().await.0.completed + second.stop().await.0.completed, 2);
}

#[tokio::test]
async fn pulls_keep_within_the_limits_of_the_consumer() {
    for limited in [
        ConsumerConfig { max_batch: 3, max_expires: ms(200), ..patient() },
        ConsumerConfig { max_bytes: 1000, ..patient() },
    ] {
        let rig = Rig::with(limited).await;
        rig.publish(0..50).await;
        let pool = start(rig.pool(), succeeds).await;
        rig.drained().await;
        assert_eq!(pool.stop().await.0.deliveries, 50);
    }
}

#[tokio::test]
async fn messages_at_the_size_limit_all_arrive_through_pulls_bounded_in_bytes() {
    let rig = Rig::with(patient()).await;
    let largest = "x".repeat(rig.jetstream.client().max_payload());
    rig.publish([&largest; 20]).await;
    let gate = Gate::default();
    let pool = start(rig.pool().concurrency(20), gate.handler()).await;
    pool.until(|events| events.started.len() == 20).await;
    gate.open();
    let (summary, events) = pool.stop().await;
    assert_eq!(summary.completed, 20);
    assert!(events.arrived.iter().all(|job| job.payload().len() == largest.len()));
}
