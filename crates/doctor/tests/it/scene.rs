//! A real server with a stream `JOBS`, its consumer `mail`, and whatever workers a test starts.

use ackwise_doctor::{Cause, Code, Diagnosed, Diagnosis, Known, Observation, Scope};
use ackwise_sandbox::{Sandbox, testing};
use ackwise_worker_pool::{Failure, Job, Policy, Pool};
use async_nats::jetstream::{self, Context};
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
pub(crate) const MAIL: Scope = Scope::Consumer("JOBS", "mail");

pub(crate) fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

pub(crate) async fn connect(url: &str) -> Context {
    let mut context = jetstream::new(async_nats::connect(url).await.unwrap());
    context.set_timeout(PATIENCE);
    context
}

pub(crate) struct Scene {
    tasks: JoinSet<()>,
    pub(crate) js: Context,
    pub(crate) server: Sandbox,
    pub(crate) known: Known,
}

impl Scene {
    pub(crate) async fn new(consumer: Value) -> Self {
        Self::on(testing::server(), json!({}), consumer).await
    }

    pub(crate) async fn on(server: Sandbox, mut stream: Value, consumer: Value) -> Self {
        let js = connect(&server.url()).await;
        let scene = Self { tasks: JoinSet::new(), js, server, known: Known::default() };
        (stream["name"], stream["subjects"]) = (json!("JOBS"), json!(["jobs.>"]));
        scene.api("STREAM.CREATE.JOBS", stream).await;
        scene.consumer("mail", consumer).await;
        scene
    }

    pub(crate) async fn consumer(&self, name: &str, mut config: Value) {
        (config["durable_name"], config["ack_policy"]) = (json!(name), json!("explicit"));
        let request = json!({ "stream_name": "JOBS", "config": config });
        self.api(&format!("CONSUMER.DURABLE.CREATE.JOBS.{name}"), request).await;
    }

    pub(crate) async fn api(&self, request: &str, body: Value) -> Value {
        let reply: Value = self.js.request(request.to_owned(), &body).await.unwrap();
        assert!(reply["error"].is_null(), "{request}: {reply}");
        reply
    }

    pub(crate) async fn publish(&self, count: usize) {
        for _ in 1..count {
            self.js.client().publish("jobs.mail", "job".into()).await.unwrap();
        }
        self.js.publish("jobs.mail", "job".into()).await.unwrap().await.unwrap();
    }

    /// Publishes this many a second from now on.
    pub(crate) fn feed(&mut self, rate: u32) {
        let client = self.js.client();
        self.tasks.spawn(async move {
            let mut ticks = tokio::time::interval(Duration::from_secs(1) / rate);
            while client.publish("jobs.mail", "job".into()).await.is_ok() {
                ticks.tick().await;
            }
        });
    }

    /// Starts a worker on a connection of its own.
    pub(crate) async fn work<F>(
        &mut self,
        policy: Policy,
        handler: impl Fn(Job) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let js = connect(&self.server.url()).await;
        let pool = Pool::builder(&js, "JOBS", "mail").policy(policy).bind().await.unwrap();
        self.tasks.spawn(async move { drop(pool.run(handler).await) });
    }

    /// Looks until the doctor says what is expected: a busy machine may need more than one look.
    pub(crate) async fn until(
        &self,
        sample: bool,
        holds: impl Fn(&Diagnosed) -> bool,
    ) -> Diagnosed {
        let listener = connect(&self.server.url()).await;
        let (started, mut interval) = (Instant::now(), millis(if sample { 800 } else { 300 }));
        loop {
            let seen =
                Observation::take(&self.js, MAIL, interval, sample.then_some(&listener)).await;
            let mut all = Diagnosis::of(&seen.unwrap().evidence().unwrap(), self.known);
            if holds(&all.consumers[0]) {
                return all.consumers.remove(0);
            }
            assert!(started.elapsed() < PATIENCE, "the doctor keeps saying:\n{all}");
            interval = interval.mul_f64(1.2);
        }
    }

    pub(crate) async fn finds(&self, code: Code) -> Diagnosed {
        self.until(false, |one| one.finding(code).is_some()).await
    }

    /// Samples until the finding has exactly these causes.
    pub(crate) async fn blames(&self, code: Code, causes: &[Cause]) -> Diagnosed {
        self.until(true, |one| one.finding(code).is_some_and(|it| it.causes == causes)).await
    }
}
