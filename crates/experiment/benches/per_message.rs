//! What the load tool does for every message: draw its fate, and record its life.
#![allow(clippy::unwrap_used, missing_docs)]

use ackwise_delivery::Ending;
use ackwise_experiment::fate::{Fates, Verdict};
use ackwise_experiment::record::{Arrival, Publish, Recorder};
use ackwise_experiment::scenario::Scenario;
use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use std::hint::black_box;
use std::time::SystemTime;

const MESSAGES: u32 = 50_000;
const IN_FLIGHT: u32 = 1_000;
const FLAKY: &str = r#"
    handler.time = { p50 = "20ms", p99 = "400ms" }
    failures = { transient = "5%", poison = "0.1%", permanent = "0.1%" }
"#;

fn scenario(text: &str) -> Scenario {
    toml::from_str(&format!("load.warmup = 0\n{text}")).unwrap()
}

fn fate(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("fate");
    for (name, text) in [("fixed time", ""), ("log-normal with failures", FLAKY)] {
        let fates = Fates::new(&scenario(text), 1);
        let mut number = 0_u32;
        group.bench_function(name, |bench| {
            bench.iter(|| {
                number = number.wrapping_add(1);
                black_box(&fates).of(number, 1, 0, 1)
            });
        });
    }
}

/// Takes messages from plan to ack, a window at a time. One that fails gets one more attempt.
fn record_lives(recorder: &mut Recorder) {
    let mut now = 0;
    let mut tick = || {
        now += 5_000;
        now
    };
    for _ in 0..MESSAGES / IN_FLIGHT {
        let numbers: Vec<u32> = (0..IN_FLIGHT).map(|_| recorder.plan(tick())).collect();
        for &number in &numbers {
            recorder.published(tick(), number, Publish::Stored(number.into()));
            recorder.delivered(tick(), Arrival { number, attempt: 1, worker: 0 }, number.into());
        }
        for number in numbers {
            for attempt in 1..=2 {
                let arrival = Arrival { number, attempt, worker: 0 };
                if attempt > 1 {
                    recorder.delivered(tick(), arrival, number.into());
                }
                let started = recorder.started(tick(), arrival, 20_000);
                recorder.ended(tick(), started);
                if started.fate.verdict == Verdict::Success {
                    recorder.settled(tick(), arrival, Ending::Acked);
                    break;
                }
                recorder.settled(tick(), arrival, Ending::Nacked);
            }
        }
    }
    assert!(recorder.completed() > u64::from(MESSAGES) * 98 / 100);
}

fn recording(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("recording");
    group.throughput(Throughput::Elements(MESSAGES.into())).sample_size(20);
    for (name, text) in [("first attempts", ""), ("with retries", FLAKY)] {
        let scenario = scenario(text);
        let empty = || {
            let mut recorder = Recorder::new(&scenario, 1);
            recorder.keep_interval_log(SystemTime::UNIX_EPOCH);
            recorder
        };
        group.bench_function(name, |bench| {
            bench.iter_batched_ref(empty, record_lives, BatchSize::PerIteration);
        });
    }
}

criterion_group!(benches, fate, recording);
criterion_main!(benches);
