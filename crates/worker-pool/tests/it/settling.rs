//! How each kind of result reaches the server and the dead letters.

use crate::support::{CONSUMER, Rig, STREAM, ms, start, text};
use ackwise_dlq::{Reason, Service, Via};
use ackwise_worker_pool::{ConsumerConfig, Failure, Job, Policy};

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
        crate::support::until(async || !rig.dead_letters().await.is_empty()).await;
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
