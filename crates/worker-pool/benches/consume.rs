//! Consuming and acking a backlog on a real server, from the first pull to the confirmed last ack.
#![allow(missing_docs, clippy::unwrap_used)]

use ackwise_publisher::{Message, Options, Pipeline};
use ackwise_sandbox::testing;
use ackwise_worker_pool::{Ending, Job, Observer, Pool};
use async_nats::jetstream::{self, Context, stream};
use criterion::{Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use std::time::{Duration, Instant};
use tokio::sync::oneshot;

const BACKLOG: u64 = if cfg!(debug_assertions) { 1_000 } else { 50_000 };

struct Countdown(u64, Option<oneshot::Sender<()>>);

impl Observer for Countdown {
    fn settled(&mut self, _: &Job, _: Instant, _: Ending) {
        self.0 = self.0.saturating_sub(1);
        if let Some(done) = self.1.take_if(|_| self.0 == 0) {
            done.send(()).unwrap();
        }
    }
}

async fn fill(url: String) -> Context {
    let jetstream = jetstream::new(async_nats::connect(url).await.unwrap());
    let config = stream::Config { name: "JOBS".into(), ..Default::default() };
    jetstream.create_stream(config).await.unwrap();
    let pipeline = Pipeline::new(jetstream.client(), Options::default(), |(), outcome| {
        outcome.unwrap();
    });
    let pipeline = pipeline.await.unwrap();
    for _ in 0..BACKLOG {
        pipeline.send((), Message::new("JOBS", &[b'x'; 128][..])).await;
    }
    pipeline.settled().await;
    jetstream
}

/// With `waits`, the handler gives up its thread once, as one that does I/O would.
async fn drain(jetstream: &Context, slots: u32, waits: bool) -> Duration {
    let (done, finished) = oneshot::channel();
    let builder = Pool::builder(jetstream, "JOBS", "bench").create_if_missing().concurrency(slots);
    let pool = builder.observer(Countdown(BACKLOG, Some(done))).bind().await.unwrap();
    let handler = move |_| async move {
        if waits {
            tokio::task::yield_now().await;
        }
        Ok(())
    };
    let started = Instant::now();
    let summary = pool.run_until(handler, finished).await.unwrap();
    let took = started.elapsed();
    assert_eq!(summary.completed, BACKLOG);
    jetstream.delete_consumer_from_stream("bench", "JOBS").await.unwrap();
    took
}

fn consume(criterion: &mut Criterion) {
    let (server, runtime) = (testing::server(), tokio::runtime::Runtime::new().unwrap());
    let jetstream = runtime.block_on(fill(server.url()));
    let mut group = criterion.benchmark_group("consume");
    group.throughput(Throughput::Elements(BACKLOG)).sampling_mode(SamplingMode::Flat);
    group.sample_size(10);
    for (name, slots, waits) in [
        ("empty handler", 16, false),
        ("empty handler, 1 slot", 1, false),
        ("waiting handler", 16, true),
        ("waiting handler, 10,000 slots", 10_000, true),
    ] {
        group.bench_function(name, |bencher| {
            bencher.iter_custom(|runs| {
                (0..runs).map(|_| runtime.block_on(drain(&jetstream, slots, waits))).sum()
            });
        });
    }
}

criterion_group!(benches, consume);
criterion_main!(benches);
