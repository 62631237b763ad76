//! Each state, produced by real workers on a real server.

use crate::saved::{SECOND, alarms};
use crate::scene::{MAIL, PATIENCE, Scene, millis};
use ackwise_doctor::{Cause, Code, Diagnosis, Observation, Severity, Trend};
use ackwise_sandbox::testing;
use ackwise_worker_pool::{Failure, Job, OnFailure, Policy, Prefetch};
use async_nats::{ConnectOptions, jetstream};
use serde_json::json;
use std::time::{Duration, Instant};
use tokio::time::sleep;

fn pool(concurrency: u32) -> Policy {
    Policy { concurrency, ..Policy::default() }
}

/// Somebody else's worker: no heartbeats, no budget, no parking.
fn plain(concurrency: u32, on_failure: OnFailure) -> Policy {
    let (prefetch, retry_delays) = (Prefetch::Adaptive, vec![millis(50)]);
    Policy { concurrency, on_failure, prefetch, retry_delays, ..Policy::buffered() }
}

async fn slow(_: Job) -> Result<(), Failure> {
    sleep(millis(50)).await;
    Ok(())
}

async fn endless(_: Job) -> Result<(), Failure> {
    std::future::pending().await
}

async fn fails_if(fails: bool) -> Result<(), Failure> {
    if fails { Err(Failure::retry("no")) } else { Ok(()) }
}

#[tokio::test]
async fn a_backlog_with_room_in_the_window() {
    let nobody = async {
        let mut scene = Scene::new(json!({"ack_wait": SECOND / 5})).await;
        scene.publish(3000).await;
        let one = scene.until(false, |one| one.trend == Trend::Stalled).await;
        assert_eq!(
            (one.findings[0].code, one.findings[0].severity),
            (Code::NobodyPulling, Severity::Error)
        );
        scene.work(pool(2), slow).await;
        let one = scene.until(false, |one| one.trend == Trend::Draining).await;
        assert!(one.finding(Code::NobodyPulling).is_none() && one.empty_in_seconds > Some(10.0));
    };
    let too_few = async {
        let mut scene = Scene::new(json!({})).await;
        scene.work(pool(1), slow).await;
        scene.feed(200);
        assert_eq!(scene.finds(Code::TooFewWorkers).await.trend, Trend::Growing);
    };
    let long_job = async {
        let mut scene = Scene::new(json!({"ack_wait": 600 * SECOND})).await;
        scene.publish(5).await;
        scene.work(pool(1), endless).await;
        let one = scene.until(false, |one| one.snapshots[0].num_ack_pending > Some(0)).await;
        assert_eq!((one.trend, alarms(&one)), (Trend::Undecided, vec![Code::UnboundedRetries]));
    };
    tokio::join!(nobody, too_few, long_job);
}

#[tokio::test]
async fn heartbeats_do_not_hide_wedged_handlers() {
    let mut scene = Scene::new(json!({"ack_wait": SECOND})).await;
    scene.publish(100).await;
    scene.work(pool(16), endless).await;
    // Each look is far shorter than the deadline.
    let started = Instant::now();
    let finding = loop {
        let seen = Observation::take(&scene.js, MAIL, millis(300), None).await.unwrap();
        let one = Diagnosis::of(&seen.evidence().unwrap(), scene.known).consumers.remove(0);
        match one.finding(Code::NoAcks) {
            Some(finding) => break finding.clone(),
            None => assert!(started.elapsed() < PATIENCE, "{one:#?}"),
        }
    };
    assert!(finding.severity > Severity::Note && finding.measure.is_some());
    assert!(finding.commands[0].contains("--sample"));
    let one = scene.blames(Code::NoAcks, &[Cause::WedgedHandlers]).await;
    assert_eq!(one.trend, Trend::Stalled);
}

#[tokio::test]
async fn poison_that_fills_the_window_is_a_stall_long_before_the_deadline() {
    let mut scene = Scene::new(json!({"ack_wait": 600 * SECOND, "max_ack_pending": 8})).await;
    scene.publish(200).await;
    scene.work(plain(4, OnFailure::Delay), |job| fails_if(job.stream_sequence() % 10 == 1)).await;
    for sample in [true, false] {
        let one = scene.until(sample, |one| one.trend == Trend::Stalled).await;
        assert_eq!(one.finding(Code::WindowFull).unwrap().severity, Severity::Error);
    }
}

#[tokio::test]
async fn what_fills_the_window() {
    let filled = async |consumer, slots| {
        let mut scene = Scene::new(consumer).await;
        scene.publish(3000).await;
        scene.known.slots = Some(slots);
        scene
    };
    let slow_handlers = async {
        let mut scene = filled(json!({"max_ack_pending": 4}), 4).await;
        scene.work(pool(4), slow).await;
        scene.blames(Code::WindowFull, &[Cause::SlowHandlers]).await;
        scene.known.slots = None;
        let blind = scene.finds(Code::WindowFull).await;
        let finding = blind.finding(Code::WindowFull).unwrap();
        assert!(finding.causes.is_empty() && finding.measure.is_some());
        assert!(finding.will_not_help.iter().any(|text| text.contains("Raising MaxAckPending")));
    };
    let small_window = async {
        let mut scene = filled(json!({"max_ack_pending": 2}), 16).await;
        scene.work(pool(16), slow).await;
        let one = scene.blames(Code::WindowFull, &[Cause::WindowSmallerThanPool]).await;
        assert!(one.finding(Code::WindowFull).unwrap().commands[0].contains("--max-pending=24"));
    };
    let retries = async {
        let mut scene = filled(json!({"max_ack_pending": 10}), 16).await;
        let policy = Policy { retry_delays: vec![millis(300)], ..pool(16) };
        scene
            .work(policy, |job| fails_if(job.attempt() == 1 && job.stream_sequence() % 2 == 0))
            .await;
        scene.blames(Code::WindowFull, &[Cause::RetriesWaiting]).await;
    };
    let old_retries = async {
        let mut scene = filled(json!({"max_ack_pending": 10, "ack_wait": SECOND / 2}), 16).await;
        let handler = async |job: Job| match job.stream_sequence() {
            ..10 => Err(Failure::retry_after(Duration::from_secs(600), "later")),
            _ => slow(job).await,
        };
        scene.work(plain(16, OnFailure::Delay), handler).await;
        scene.until(false, |one| one.snapshots[0].num_pending < Some(2990)).await;
        let one = scene.blames(Code::WindowFull, &[Cause::RetriesWaiting]).await;
        assert_eq!(one.sample.unwrap().delayed_naks, 0);
    };
    let wedged = async {
        let mut scene = filled(json!({"max_ack_pending": 4, "ack_wait": SECOND / 2}), 16).await;
        scene.work(pool(16), endless).await;
        let one = scene.blames(Code::WindowFull, &[Cause::WedgedHandlers]).await;
        assert_eq!(one.trend, Trend::Stalled);
    };
    let buffers = async {
        let mut scene = filled(json!({"max_ack_pending": 50}), 1).await;
        scene.work(Policy::buffered(), slow).await;
        scene.blames(Code::WindowFull, &[Cause::ClientBuffers]).await;
    };
    tokio::join!(slow_handlers, small_window, retries, old_retries, wedged, buffers);
}

#[tokio::test]
async fn why_deadlines_pass() {
    let fed = async || {
        let mut scene = Scene::new(json!({"ack_wait": SECOND / 5})).await;
        scene.feed(30);
        scene
    };
    let late = async {
        let mut scene = fed().await;
        let too_slow = async |_| {
            sleep(millis(300)).await;
            Ok(())
        };
        scene.work(plain(64, OnFailure::Delay), too_slow).await;
        let one = scene.blames(Code::RedeliveryGrowing, &[Cause::LateAcks]).await;
        assert!(one.finding(Code::RedeliveryGrowing).unwrap().what_to_do[0].contains("rule out"));
        let blind = scene.finds(Code::RedeliveryGrowing).await;
        assert!(blind.finding(Code::RedeliveryGrowing).unwrap().commands[0].contains("--sample"));
    };
    let dying = async {
        let mut scene = fed().await;
        let dies_once =
            async |job: Job| if job.attempt() == 1 { Err(Failure::abandon()) } else { Ok(()) };
        scene.work(pool(16), dies_once).await;
        scene.blames(Code::RedeliveryGrowing, &[Cause::DyingWorkers]).await;
    };
    tokio::join!(late, dying);
}

#[tokio::test]
async fn why_workers_nak() {
    let fed = async |consumer| {
        let mut scene = Scene::new(consumer).await;
        scene.feed(30);
        scene
    };
    let nak_loop = async {
        let mut scene = fed(json!({})).await;
        let handler = async |job: Job| {
            sleep(Duration::from_millis(10)).await;
            fails_if(job.stream_sequence() == 3).await
        };
        scene.work(plain(4, OnFailure::Nak), handler).await;
        let one = scene.blames(Code::RedeliveryGrowing, &[Cause::NakLoop, Cause::Poison]).await;
        assert_eq!(
            one.finding(Code::RedeliveryGrowing).unwrap().commands,
            ["nats stream get JOBS 3"]
        );
    };
    let poison = async {
        let mut scene = fed(json!({"max_deliver": 4})).await;
        scene
            .work(plain(4, OnFailure::Delay), |job| fails_if(job.stream_sequence() % 4 == 0))
            .await;
        let sample = scene.blames(Code::RedeliveryGrowing, &[Cause::Poison]).await.sample.unwrap();
        assert!(sample.failing.iter().all(|sequence| sequence % 4 == 0), "{sample:?}");
    };
    let transient = async {
        // Behind a filter that skips sequences, only the sample can count the repeats.
        let mut scene = fed(json!({"filter_subject": "jobs.mail"})).await;
        scene.js.publish("jobs.other", "".into()).await.unwrap().await.unwrap();
        scene.work(plain(4, OnFailure::Delay), |job| fails_if(job.attempt() == 1)).await;
        let one = scene.blames(Code::RedeliveryGrowing, &[Cause::TransientFailures]).await;
        assert!(!one.flow.unwrap().exact);
    };
    let outage = async {
        let mut scene = fed(json!({"max_deliver": 3})).await;
        scene.work(plain(4, OnFailure::Delay), |_| fails_if(true)).await;
        scene.blames(Code::RedeliveryGrowing, &[Cause::Outage]).await;
    };
    tokio::join!(nak_loop, poison, transient, outage);
}

#[tokio::test]
async fn acks_from_before_the_first_snapshot_are_not_taken_for_late_ones() {
    // The stream cannot be read, so the first snapshot comes a whole timeout after the listening starts.
    let server = testing::server_with(
        r#"no_auth_user: admin
        authorization { users: [
          { user: admin, password: admin }
          { user: r, password: r, permissions: { publish: "$JS.API.CONSUMER.INFO.*.*" } }
        ] }"#,
    );
    let mut scene = Scene::on(server, json!({}), json!({"ack_wait": 600 * SECOND})).await;
    scene.work(plain(4, OnFailure::Nak), |job| fails_if(job.attempt() == 1)).await;
    scene.feed(50);
    let options = ConnectOptions::with_user_and_password("r".into(), "r".into());
    let options = options.request_timeout(Some(millis(500)));
    let mut reader = jetstream::new(options.connect(scene.server.url()).await.unwrap());
    reader.set_timeout(millis(500));
    for _ in 0..60 {
        let seen = Observation::take(&reader, MAIL, millis(300), Some(&reader)).await.unwrap();
        let one = Diagnosis::of(&seen.evidence().unwrap(), scene.known).consumers.remove(0);
        if let Some(sample) = one.sample.as_ref().filter(|sample| sample.acks > 5) {
            assert!(one.finding(Code::PartialData).unwrap().evidence.contains("retention"));
            return assert_eq!(sample.late_acks, 0);
        }
    }
    panic!("no sample heard any acks");
}

#[tokio::test]
async fn a_sample_leaves_out_the_replies_of_another_domain() {
    let server = testing::server_with("jetstream { domain: leaf }");
    let scene = Scene::on(server, json!({}), json!({})).await;
    let client = scene.js.client();
    let replying = async {
        loop {
            for (domain, reply) in [("hub", "-NAK"), ("leaf", "+WPI")] {
                let subject = format!("$JS.ACK.{domain}.hash.JOBS.mail.1.1.1.1.0");
                client.publish(subject, reply.into()).await.unwrap();
            }
            sleep(millis(20)).await;
        }
    };
    let heard = scene.until(true, |one| one.sample.as_ref().is_some_and(|it| it.heartbeats > 1));
    tokio::select! {
        one = heard => assert_eq!(one.sample.unwrap().plain_naks, 0),
        () = replying => {}
    }
}

#[tokio::test]
async fn exhausted_messages_leave_a_gauge_and_no_incident() {
    let mut scene = Scene::new(json!({"max_deliver": 2})).await;
    scene.work(plain(4, OnFailure::Nak), |job| fails_if(job.stream_sequence() <= 27)).await;
    scene.publish(40).await;
    let is_done = |one: &ackwise_doctor::Diagnosed| {
        (one.snapshots[0].num_pending, one.snapshots[0].num_ack_pending) == (Some(0), Some(0))
    };
    let one = scene.until(false, is_done).await;
    assert_eq!((one.trend, one.snapshots[1].num_redelivered), (Trend::Steady, Some(27)));
    assert_eq!(alarms(&one), [Code::NoAdvisoryCapture]);
}
