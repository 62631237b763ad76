//! Streams, clusters and permissions, on real servers.

use crate::saved::{SECOND, alarms};
use crate::scene::{MAIL, PATIENCE, Scene, millis};
use ackwise_dlq::{DeadLetters, Letter, Options, Origin, Reason, Service, ServiceOptions};
use ackwise_doctor::{Code, Diagnosis, Known, Observation, Scope, Severity, Verdict};
use ackwise_sandbox::testing;
use ackwise_snapshot::Saved;
use ackwise_worker_pool::{Failure, Job, OnFailure, Policy};
use async_nats::{ConnectOptions, jetstream};
use serde_json::json;
use std::time::Instant;

fn from_jsz(scene: &Scene, node: usize) -> Diagnosis {
    let page = scene.server.nodes()[node].monitor("/jsz?consumers=true&config=true").unwrap();
    Diagnosis::of(&Saved::parse(&page).unwrap().into(), Known::default())
}

#[tokio::test]
async fn a_work_queue_strands_what_nobody_parks() {
    let queue = json!({"retention": "workqueue"});
    let mut scene = Scene::on(testing::server(), queue, json!({"max_deliver": 2})).await;
    let handler = async |job: Job| {
        if job.stream_sequence() == 2 { Err(Failure::retry("no")) } else { Ok(()) }
    };
    scene.work(Policy { on_failure: OnFailure::Nak, ..Policy::buffered() }, handler).await;
    scene.publish(3).await;
    let one = scene.finds(Code::StrandedMessages).await;
    assert_eq!(alarms(&one), [Code::StrandedMessages, Code::NoAdvisoryCapture]);
    assert_eq!(one.findings[0].commands[0], "nats stream get JOBS 2");
    assert_eq!(alarms(&from_jsz(&scene, 0).consumers[0]), alarms(&one));

    let _service =
        Service::start(&scene.js, "JOBS", "mail", ServiceOptions::default()).await.unwrap();
    scene.until(false, |one| alarms(one).is_empty()).await;
    let saved = from_jsz(&scene, 0);
    let mail = saved.consumers.iter().find(|one| one.name.as_deref() == Some("mail")).unwrap();
    assert_eq!(alarms(mail), []);
}

#[tokio::test]
async fn a_limit_that_eats_the_backlog_and_full_dead_letters() {
    let mut scene = Scene::on(testing::server(), json!({"max_msgs": 20}), json!({})).await;
    scene.publish(20).await;
    scene.feed(100);
    let options = Options { max_entries: Some(1), ..Options::default() };
    let dead_letters = DeadLetters::open(&scene.js, "JOBS", &options).await.unwrap();
    let one = scene.finds(Code::BacklogDiscarded).await;
    assert!(one.finding(Code::DeadLettersFull).is_none());
    let origin = Origin { consumer: "mail".into(), sequence: 1, published: None };
    dead_letters.park(Letter::new("jobs.mail", "", origin, Reason::Permanent)).await.unwrap();
    let one = scene.finds(Code::DeadLettersFull).await;
    assert_eq!(one.finding(Code::DeadLettersFull).unwrap().severity, Severity::Error);
}

#[tokio::test]
async fn a_pause_and_a_push_consumer_with_no_subscriber() {
    let scene = Scene::new(json!({"deliver_subject": "nowhere"})).await;
    scene.publish(3).await;
    let one = scene.finds(Code::NobodyPulling).await;
    assert!(one.findings[0].evidence.contains("nobody is subscribed"));
    if scene.js.client().is_server_compatible(2, 11, 0) {
        scene.api("CONSUMER.PAUSE.JOBS.mail", json!({"pause_until": "2200-01-01T00:00:00Z"})).await;
        assert!(scene.finds(Code::Paused).await.finding(Code::NobodyPulling).is_none());
    }
}

#[tokio::test]
async fn a_followers_page_is_not_taken_for_an_empty_backlog() {
    let scene = Scene::on(testing::cluster(), json!({"num_replicas": 3}), json!({})).await;
    scene.publish(5).await;
    let started = Instant::now();
    loop {
        let pages = [0, 1, 2].map(|node| from_jsz(&scene, node).consumers.remove(0));
        let followers = pages.iter().filter(|one| one.finding(Code::NotLeader).is_some()).count();
        if followers == 2 && pages.iter().any(|one| one.finding(Code::NobodyPulling).is_some()) {
            break;
        }
        assert!(started.elapsed() < PATIENCE, "{pages:#?}");
        tokio::time::sleep(millis(100)).await;
    }
}

#[tokio::test]
async fn a_user_who_may_only_read_sees_every_consumer_of_a_stream_or_an_account() {
    let server = testing::server_with(
        r#"no_auth_user: admin
        authorization { users: [
          { user: admin, password: admin }
          { user: reader, password: reader, permissions: { publish: [
            "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.LIST", "$JS.API.STREAM.MSG.GET.*",
            "$JS.API.CONSUMER.INFO.*.*", "$JS.API.CONSUMER.LIST.*"] } }
        ] }"#,
    );
    let scene = Scene::on(server, json!({}), json!({"max_deliver": 3, "ack_wait": SECOND})).await;
    // One more than fits on a page of the list.
    for number in 0..256 {
        scene
            .consumer(
                &format!("idle{number}"),
                json!({"filter_subject": "jobs.idle", "mem_storage": true}),
            )
            .await;
    }
    scene.publish(3).await;
    let options = ConnectOptions::with_user_and_password("reader".into(), "reader".into());
    let client = options.connect(scene.server.url()).await.unwrap();
    let mut js = jetstream::new(client);
    js.set_timeout(PATIENCE);
    let look = async |scope, listener| {
        let seen = Observation::take(&js, scope, millis(10), listener).await.unwrap();
        Diagnosis::of(&seen.evidence().unwrap(), Known::default())
    };
    for (scope, count) in [(MAIL, 1), (Scope::Stream("JOBS"), 257), (Scope::Account, 257)] {
        let all = look(scope, (scope == MAIL).then_some(&js)).await;
        assert_eq!(all.consumers.len(), count);
        assert_eq!(alarms(&all.consumers[0]), [Code::NobodyPulling, Code::NoAdvisoryCapture]);
    }
    for scope in [Scope::Consumer("JOBS", "gone"), Scope::Stream("GONE")] {
        assert_eq!(look(scope, None).await.verdict(), Verdict::CouldNotTell);
    }
    let log = scene.server.nodes()[0].log();
    assert!(!log.contains("Violation"), "{log}");
}
