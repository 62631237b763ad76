//! The idempotency guard.

use crate::support::{CONSUMER, Gate, Rig, STREAM, connect, ms, patient, start, succeeds, until};
use ackwise_worker_pool::{Failure, Guard, GuardOptions, Guarded, Job, Key, Verdict};
use futures_util::FutureExt;
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

async fn open(rig: &Rig, consumer: &str, lease: Duration) -> Guard {
    let options = GuardOptions { lease, ..GuardOptions::default() };
    Guard::open(&rig.jetstream, STREAM, consumer, &options).await.unwrap()
}

async fn runs(guard: &Guard, key: &str) -> bool {
    guard.once(key, async { Ok(()) }).await.unwrap() == Guarded::Ran
}

/// Claims `key` for an effect that never ends, and returns once that has started.
async fn hold(guard: &Guard, key: &'static str) -> tokio::task::JoinHandle<Failure> {
    let (guard, started) = (guard.clone(), Gate::default());
    let running = started.passed();
    let effect = async move {
        started.open();
        pending().await
    };
    let holder = tokio::spawn(async move { guard.once(key, effect).await.unwrap_err() });
    running.await.unwrap();
    holder
}

#[tokio::test]
async fn overlapping_and_repeated_messages_have_one_side_effect_across_pools() {
    let rig = Rig::with(patient()).await;
    let (effects, gate) = (Arc::new(Mutex::new(Vec::new())), Gate::default());
    let mut pools = Vec::new();
    for _ in 0..2 {
        let (effects, gate) = (effects.clone(), gate.clone());
        let builder = rig.pool().concurrency(6).idempotent(Key::json_pointer("/id").unwrap());
        let handler = move |job: Job| {
            effects.lock().push(job.key().unwrap().to_owned());
            gate.passed()
        };
        pools.push(start(builder, handler).await);
    }
    let order = |number| format!(r#"{{"id":{}}}"#, number % 3);
    rig.publish((0..12).map(order)).await;
    for pool in &pools {
        pool.until(|events| events.started.len() == 6).await;
    }
    gate.open();
    rig.drained().await;
    rig.publish((0..3).map(order)).await;
    rig.drained().await;

    effects.lock().sort();
    assert_eq!(*effects.lock(), ["0", "1", "2"]);
    let mut verdicts = Vec::new();
    for pool in pools {
        verdicts.extend(pool.stop().await.1.verdicts());
    }
    assert_eq!(verdicts.iter().filter(|verdict| **verdict == Verdict::Duplicate).count(), 12);
}

#[tokio::test]
async fn on_a_cluster_each_key_runs_once_also_after_the_buckets_leader_is_killed() {
    let mut rig = Rig::on(ackwise_sandbox::testing::cluster()).await;
    // No claim lapses while the test runs, however slow the machine is.
    let options = GuardOptions { lease: ms(600_000), ..GuardOptions::default() };
    let mut guards = Vec::new();
    for url in rig.sandbox.urls() {
        // Each talks to a node of its own, and so reads its own replica.
        let jetstream = connect(vec![url]).await;
        until(async || {
            let opened = Guard::open(&jetstream, STREAM, CONSUMER, &options).await;
            opened.map(|guard| guards.push(guard)).is_ok()
        })
        .await;
    }
    let race = async |guards: &[Guard], keys: std::ops::Range<u32>| {
        let winners = keys.map(async |key| {
            let key = key.to_string();
            let ran = join_all(guards.iter().map(|guard| runs(guard, &key))).await;
            ran.into_iter().filter(|ran| *ran).count()
        });
        join_all(winners).await
    };
    assert_eq!(race(&guards, 0..10).await, [1; 10]);

    let mut leader = None;
    until(async || {
        let bucket = rig.jetstream.get_stream("KV_ackwise-idempotency").await.ok();
        leader = bucket.and_then(|bucket| {
            assert_eq!(bucket.cached_info().config.num_replicas, 3);
            rig.sandbox.index_of(bucket.cached_info().cluster.as_ref()?.leader.as_ref()?)
        });
        leader.is_some()
    })
    .await;
    guards.remove(leader.unwrap());
    rig.sandbox.kill(leader.unwrap()).unwrap();
    assert_eq!(race(&guards, 0..20).await, [[0; 10], [1; 10]].concat());
}

#[tokio::test]
async fn a_failure_or_a_panic_frees_the_key_at_once() {
    let rig = Rig::new().await;
    let guard = open(&rig, CONSUMER, ms(600_000)).await;
    let failure = guard.once("key", async { Err(Failure::permanent("no")) }).await.unwrap_err();
    assert!(failure.is_permanent());
    let panicking = guard.once("key", async { panic!("on purpose") });
    assert!(AssertUnwindSafe(panicking).catch_unwind().await.is_err());
    assert!(tokio::time::timeout(ms(90_000), runs(&guard, "key")).await.unwrap());
    assert!(!runs(&guard, "key").await);
}

#[tokio::test]
async fn keys_of_any_text_and_of_other_consumers_stay_apart() {
    let rig = Rig::new().await;
    let guards = [open(&rig, "ship", ms(60_000)).await, open(&rig, "bill", ms(60_000)).await];
    let (long, longer) = ("k".repeat(100_000), "k".repeat(100_001));
    for is_first in [true, false] {
        for guard in &guards {
            for key in
                ["a", "A", "a.b", "a b", "*", ">", "a\r\nb", "é", "", "clock", &long, &longer]
            {
                assert_eq!(runs(guard, key).await, is_first, "{key:.20?}");
            }
        }
    }
}

#[tokio::test]
async fn a_dead_holders_claim_expires_by_its_own_lease() {
    let rig = Rig::new().await;
    let before = Instant::now();
    hold(&open(&rig, CONSUMER, ms(1000)).await, "key").await.abort();
    // Attempts that are each too short to watch a whole lease go by.
    let guard = open(&rig, CONSUMER, ms(600_000)).await;
    let took_over = Gate::default();
    let effect = async || {
        took_over.open();
        Ok(())
    };
    let mut patience = ms(300);
    while took_over.passed().now_or_never().is_none() {
        let _ = tokio::time::timeout(patience, guard.once("key", effect())).await;
        patience += ms(50);
        assert!(before.elapsed() < ms(90_000));
    }
    assert!(before.elapsed() >= ms(1000));
}

#[tokio::test]
async fn a_live_holder_keeps_its_claim_and_one_cut_off_stops_its_effect() {
    let mut rig = Rig::new().await;
    let guard = open(&rig, CONSUMER, ms(800)).await;
    let holder = hold(&guard, "key").await;
    let rival = guard.once("key", async {
        // Only a machine that stalls for most of a lease gets here.
        tokio::time::sleep(ms(50)).await;
        assert!(holder.is_finished(), "both effects are running");
        pending().await
    });
    let _ = tokio::time::timeout(ms(1200), rival).await;

    rig.sandbox.freeze(0).unwrap();
    until(async || holder.is_finished()).await;
    assert_eq!(holder.await.unwrap().to_string(), "the claim on the key could not be renewed");
}

#[tokio::test]
async fn nothing_runs_on_a_record_that_cannot_be_read() {
    let rig = Rig::new().await;
    let guard = open(&rig, CONSUMER, ms(60_000)).await;
    let bucket = rig.jetstream.get_key_value("ackwise-idempotency").await.unwrap();
    bucket.put("JOBS.work.old", r#"{"format":1,"state":"done"}"#.into()).await.unwrap();
    bucket.put("JOBS.work.new", r#"{"format":2}"#.into()).await.unwrap();
    assert!(!runs(&guard, "old").await);
    let failure = guard.once("new", async { unreachable!() }).await.unwrap_err();
    assert!(!failure.is_permanent() && failure.to_string().contains("format 2"), "{failure}");

    bucket.delete("JOBS.work.old").await.unwrap();
    assert!(runs(&guard, "old").await, "deleting an entry lets its key run again");
}

#[tokio::test]
async fn a_message_with_no_key_is_parked_unrun() {
    let rig = Rig::new().await;
    rig.publish(["no headers"]).await;
    let pool = start(rig.pool().idempotent(Key::header("Order-Id")), succeeds).await;
    rig.drained().await;
    assert_eq!(pool.stop().await.0.parked, 1);
    let error = rig.dead_letters().await.remove(0).letter.error;
    assert_eq!(error.unwrap(), "no idempotency key was found in header Order-Id");
}

#[test]
fn a_json_key_is_a_string_or_a_number_that_survives_parsing() {
    let key = Key::json_pointer("/order/id").unwrap();
    let of = |id| key.of(&Job::sample("s", format!(r#"{{"order":{{"id":{id}}}}}"#)).build());
    assert_eq!(of(r#""A-17""#).unwrap(), "A-17");
    assert_eq!(of("18446744073709551615").unwrap(), "18446744073709551615");
    for unusable in ["18446744073709551617", "1.5", "null", "true", "{}", r#""""#, "not json"] {
        assert_eq!(of(unusable), None, "{unusable}");
    }
    assert!(Key::json_pointer("order.id").is_err());
}
