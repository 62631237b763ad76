//! The envelope alone, and parking and replaying on a real server.
#![allow(clippy::unwrap_used, missing_docs)]

use ackwise_dlq::{DeadLetters, Job, Letter, Options, Origin, Reason, Replay, Timestamp, Via};
use ackwise_dlq::{envelope, stream_name};
use async_nats::jetstream::{self, stream::Config};
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::hint::black_box;
use std::ops::ControlFlow;

const LETTERS: u64 = 2000;

fn letter(sequence: u64) -> Letter {
    let published = "2026-05-01T12:00:00.123456789Z".parse().ok();
    let origin = Origin { consumer: "shipping".into(), sequence, published };
    let mut letter = Letter::new("orders", vec![b'x'; 128], origin, Reason::Exhausted);
    letter.headers.insert("Nats-Msg-Id", format!("order-{sequence}"));
    letter.headers.insert("traceparent", "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01");
    Letter { attempts: 5, error: Some("the payment service did not answer".into()), ..letter }
}

fn envelope(criterion: &mut Criterion) {
    let letter = letter(17);
    let seal = || envelope::seal("orders", black_box(&letter), Via::Worker, false);
    let sealed = seal();
    let open =
        || envelope::open(1, Timestamp::UNIX_EPOCH, black_box(&sealed), letter.payload.clone());
    assert_eq!(open().unwrap().letter, letter);

    let mut group = criterion.benchmark_group("envelope");
    group.bench_function("seal", |bench| bench.iter(seal));
    group.bench_function("open", |bench| bench.iter(open));
}

fn on_a_server(criterion: &mut Criterion) {
    let server = ackwise_sandbox::testing::server();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let js = runtime
        .block_on(async { jetstream::new(async_nats::connect(server.url()).await.unwrap()) });
    let empty = || {
        runtime.block_on(async {
            let _ = js.delete_stream("orders").await;
            let _ = js.delete_stream(stream_name("orders")).await;
            js.create_stream(Config { name: "orders".into(), ..Default::default() }).await.unwrap();
            DeadLetters::open(&js, "orders", &Options::default()).await.unwrap()
        })
    };
    let park = |dead_letters: DeadLetters| {
        let parking = stream::iter(1..=LETTERS).map(|sequence| dead_letters.park(letter(sequence)));
        let parked: Vec<_> = runtime.block_on(parking.buffer_unordered(256).try_collect()).unwrap();
        assert!(parked.iter().all(|parked| !parked.already_there));
        dead_letters
    };
    let (job, how) = (Job::default(), Replay::default());
    let replay = |dead_letters: DeadLetters| {
        let report =
            runtime.block_on(dead_letters.replay(&job, &how, |_| ControlFlow::Continue(())));
        assert_eq!(report.unwrap().done, LETTERS);
    };

    let mut group = criterion.benchmark_group("dead letters");
    group.throughput(Throughput::Elements(LETTERS)).sample_size(10);
    group.bench_function("park", |bench| bench.iter_batched(empty, park, BatchSize::PerIteration));
    group.bench_function("replay", |bench| {
        bench.iter_batched(|| park(empty()), replay, BatchSize::PerIteration);
    });
}

criterion_group!(benches, envelope, on_a_server);
criterion_main!(benches);
