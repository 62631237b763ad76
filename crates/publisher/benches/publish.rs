//! Confirmed publishes to a real server, end to end.
#![allow(clippy::unwrap_used, missing_docs)]

use ackwise_publisher::{Message, Options, Outcome, Pipeline};
use async_nats::jetstream::{self, stream};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MESSAGES: u64 = 10_000;

fn publish(criterion: &mut Criterion) {
    let server = ackwise_sandbox::testing::server();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime.block_on(async_nats::connect(server.url())).unwrap();
    let js = runtime.block_on(async { jetstream::new(client.clone()) });
    let config = stream::Config { name: "orders".into(), ..Default::default() };
    let message = Message::new("orders", vec![b'x'; 128]);

    let mut group = criterion.benchmark_group("publish");
    group.throughput(Throughput::Elements(MESSAGES)).sample_size(10);
    for (name, message_ids) in [("without ids", false), ("with ids", true)] {
        let stored = Arc::new(AtomicU64::new(0));
        let counter = stored.clone();
        let count = move |(), outcome: Outcome| {
            counter.fetch_add(outcome.is_ok().into(), Relaxed);
        };
        let options = Options { message_ids, ..Options::default() };
        let pipeline = runtime.block_on(Pipeline::new(client.clone(), options, count)).unwrap();
        // A stream that grew would make each sample slower than the last.
        let fresh_stream = || {
            let _ = runtime.block_on(js.delete_stream(&config.name));
            runtime.block_on(js.create_stream(&config)).unwrap();
        };
        let send_all = |()| {
            runtime.block_on(async {
                for _ in 0..MESSAGES {
                    pipeline.send((), message.clone()).await;
                }
                pipeline.settled().await;
            });
            assert_eq!(stored.swap(0, Relaxed), MESSAGES);
        };
        group.bench_function(name, |bench| {
            bench.iter_batched(fresh_stream, send_all, BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, publish);
criterion_main!(benches);
