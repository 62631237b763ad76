//! A server with a stream, and a record of what a pool did.

use ackwise_dlq::{DeadLetters, Entry, Payloads};
use ackwise_sandbox::{Sandbox, testing};
use ackwise_worker_pool::{
    Builder, ConsumerConfig, ConsumerSettings, Ending, Error, Failure, Job, Observer, Pool,
    Stopper, Summary, Verdict,
};
use async_nats::ConnectOptions;
use async_nats::jetstream::{self, Context, consumer, stream};
use futures_util::TryStreamExt;
use futures_util::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;

pub(crate) const STREAM: &str = "JOBS";
pub(crate) const CONSUMER: &str = "work";
const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[track_caller]
pub(crate) fn until(mut holds: impl AsyncFnMut() -> bool) -> impl Future<Output = ()> {
    let (caller, started) = (std::panic::Location::caller(), Instant::now());
    async move {
        while !holds().await {
            assert!(started.elapsed() < PATIENCE, "gave up waiting at {caller}");
            tokio::time::sleep(ms(10)).await;
        }
    }
}

pub(crate) async fn connect(urls: Vec<String>) -> Context {
    let options =
        ConnectOptions::new().reconnect_delay_callback(|tries| ms(20 * tries.min(5) as u64));
    let mut context = jetstream::new(options.connect(urls).await.unwrap());
    context.set_timeout(Duration::from_secs(20));
    context
}

pub(crate) struct Rig {
    pub(crate) sandbox: Sandbox,
    pub(crate) jetstream: Context,
    pub(crate) stream: stream::Stream,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::on(testing::server()).await
    }

    /// With a consumer of these settings.
    pub(crate) async fn with(config: ConsumerConfig) -> Self {
        let rig = Self::new().await;
        rig.set_consumer(config).await;
        rig
    }

    pub(crate) async fn on(sandbox: Sandbox) -> Self {
        let jetstream = connect(sandbox.urls()).await;
        let config = stream::Config {
            name: STREAM.into(),
            subjects: vec!["jobs.>".into()],
            num_replicas: sandbox.nodes().len(),
            ..Default::default()
        };
        let stream = jetstream.create_stream(config).await.unwrap();
        Self { sandbox, jetstream, stream }
    }

    /// Creates the consumer, or edits it.
    pub(crate) async fn set_consumer(&self, config: ConsumerConfig) {
        let config = ConsumerConfig { durable_name: Some(CONSUMER.into()), ..config };
        self.stream.create_consumer(config).await.unwrap();
    }

    pub(crate) async fn publish(&self, payloads: impl IntoIterator<Item = impl ToString>) {
        let mut acks = Vec::new();
        for payload in payloads {
            acks.push(
                self.jetstream.publish("jobs.new", payload.to_string().into()).await.unwrap(),
            );
        }
        for ack in acks {
            ack.await.unwrap();
        }
    }

    pub(crate) fn pool(&self) -> Builder {
        Pool::builder(&self.jetstream, STREAM, CONSUMER).create_if_missing()
    }

    pub(crate) async fn info(&self) -> consumer::Info {
        self.stream.consumer_info(CONSUMER).await.unwrap()
    }

    /// Waits until the consumer answers again, without waiting for requests that got lost.
    pub(crate) async fn reachable(&self) {
        let info = || tokio::time::timeout(ms(1000), self.stream.consumer_info(CONSUMER));
        until(async || matches!(info().await, Ok(Ok(_)))).await;
    }

    /// Waits until the server has nothing left to deliver and awaits no ack.
    pub(crate) async fn drained(&self) {
        until(async || {
            let info = self.stream.consumer_info(CONSUMER).await;
            info.is_ok_and(|info| (info.num_pending, info.num_ack_pending) == (0, 0))
        })
        .await;
    }

    pub(crate) async fn dead_letters(&self) -> Vec<Entry> {
        let dead_letters = DeadLetters::find(&self.jetstream, STREAM).await.unwrap().unwrap();
        dead_letters.entries(Payloads::Read).try_collect().await.unwrap()
    }
}

pub(crate) async fn succeeds(_: Job) -> Result<(), Failure> {
    Ok(())
}

/// A deadline that no test reaches, so that any redelivery was asked for.
pub(crate) fn patient() -> ConsumerConfig {
    ConsumerConfig { ack_wait: Duration::from_secs(600), ..Default::default() }
}

/// Holds handlers back until the test opens it.
#[derive(Clone, Default)]
pub(crate) struct Gate(tokio::sync::watch::Sender<bool>);

impl Gate {
    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }

    pub(crate) fn passed(&self) -> impl Future<Output = Result<(), Failure>> + use<> {
        let mut is_open = self.0.subscribe();
        async move { Ok(is_open.wait_for(|is_open| *is_open).await.map(drop)?) }
    }

    /// A handler that succeeds once the gate is open.
    pub(crate) fn handler(
        &self,
    ) -> impl Fn(Job) -> BoxFuture<'static, Result<(), Failure>> + use<> {
        let gate = self.clone();
        move |_| Box::pin(gate.passed())
    }
}

pub(crate) fn text(job: &Job) -> &str {
    str::from_utf8(job.payload()).unwrap()
}

#[derive(Debug, Default)]
pub(crate) struct Events {
    pub(crate) arrived: Vec<Job>,
    pub(crate) started: Vec<Job>,
    pub(crate) ended: Vec<(Job, Instant, Verdict)>,
    pub(crate) settled: Vec<(Job, Ending)>,
    pub(crate) heartbeats: usize,
    pub(crate) parking_failures: usize,
    pub(crate) edits: Vec<ConsumerSettings>,
}

impl Events {
    /// The attempts on which a message with this payload arrived.
    pub(crate) fn attempts(&self, payload: &str) -> Vec<u32> {
        self.arrived.iter().filter(|job| text(job) == payload).map(Job::attempt).collect()
    }

    pub(crate) fn verdicts(&self) -> Vec<Verdict> {
        self.ended.iter().map(|ended| ended.2).collect()
    }

    pub(crate) fn endings(&self) -> Vec<Ending> {
        self.settled.iter().map(|settled| settled.1).collect()
    }
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Events>>);

impl Observer for Recorder {
    fn arrived(&mut self, job: &Job) {
        self.0.lock().arrived.push(job.clone());
    }

    fn started(&mut self, job: &Job, _: Instant) {
        self.0.lock().started.push(job.clone());
    }

    fn ended(&mut self, job: &Job, at: Instant, _: Duration, verdict: Verdict) {
        self.0.lock().ended.push((job.clone(), at, verdict));
    }

    fn heartbeat(&mut self, _: &Job) {
        self.0.lock().heartbeats += 1;
    }

    fn parking_failed(&mut self, _: &Job, _: &ackwise_dlq::Error) {
        self.0.lock().parking_failures += 1;
    }

    fn settled(&mut self, job: &Job, _: Instant, ending: Ending) {
        self.0.lock().settled.push((job.clone(), ending));
    }

    fn consumer_changed(&mut self, settings: &ConsumerSettings) {
        self.0.lock().edits.push(settings.clone());
    }
}

/// A pool at work in a task of its own.
pub(crate) struct Running {
    recorder: Recorder,
    pub(crate) stopper: Stopper,
    pub(crate) task: JoinHandle<Result<Summary, Error>>,
}

pub(crate) async fn start<H, F>(builder: Builder, handler: H) -> Running
where
    H: Fn(Job) -> F + Send + Sync + 'static,
    F: Future<Output = Result<(), Failure>> + Send + 'static,
{
    let recorder = Recorder::default();
    let pool = builder.observer(recorder.clone()).bind().await.unwrap();
    Running { recorder, stopper: pool.stopper(), task: tokio::spawn(pool.run(handler)) }
}

impl Running {
    pub(crate) fn events(&self) -> MutexGuard<'_, Events> {
        self.recorder.0.lock()
    }

    #[track_caller]
    pub(crate) fn until(&self, holds: impl Fn(&Events) -> bool) -> impl Future<Output = ()> {
        until(async move || holds(&self.events()))
    }

    pub(crate) async fn stop(self) -> (Summary, Events) {
        self.stopper.stop_within(PATIENCE);
        let (result, events) = self.end().await;
        (result.unwrap(), events)
    }

    /// Waits for the pool to end.
    pub(crate) async fn end(self) -> (Result<Summary, Error>, Events) {
        let result = tokio::time::timeout(PATIENCE, self.task).await.unwrap().unwrap();
        (result, std::mem::take(&mut self.recorder.0.lock()))
    }

    pub(crate) async fn kill(self) -> Events {
        self.task.abort();
        assert!(self.task.await.unwrap_err().is_cancelled());
        std::mem::take(&mut self.recorder.0.lock())
    }
}
