//! The work that the pool does for each message, apart from I/O.
#![allow(missing_docs)]

use ackwise_delivery::{
    AckSubject, Action, ConsumerSettings, Delivery, Nanos, Outcome, Policy, Worker,
};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use std::collections::VecDeque;
use std::hint::black_box;

const MESSAGES: u64 = 20_000;
/// The virtual time between two messages.
const STEP: Nanos = 5_000;

fn ack_subject(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ack subject");
    for (format, subject) in [
        ("v1", "$JS.ACK.ORDERS.shipping.1.4811516.4811620.1798974000123456789.2042"),
        ("v2", "$JS.ACK.hub.x7Gk2Lq9.ORDERS.shipping.1.4811516.4811620.1798974000123456789.2042"),
    ] {
        assert!(AckSubject::parse(subject).is_some());
        group.bench_function(format, |bencher| {
            bencher.iter(|| AckSubject::parse(black_box(subject)))
        });
    }
}

/// Takes messages from pull to settlement with every slot in use. Returns how many were settled.
fn flow(concurrency: u32, outcome: Outcome) -> u64 {
    let policy = Policy { concurrency, ..Policy::default() };
    let mut worker = Worker::new(policy, &ConsumerSettings::default(), 1);
    let (mut running, mut asked, mut settled, mut now) = (VecDeque::new(), 0, 0, 0);
    while settled < MESSAGES {
        now += STEP;
        if asked > 0 {
            asked -= 1;
            worker.handle_message(now, now, Delivery { attempt: 1, bytes: 128 });
        }
        running.extend(worker.poll_start(now).map(|(id, _)| id));
        if let Some(id) =
            (asked == 0 || worker.free_slots() == 0).then(|| running.pop_front()).flatten()
        {
            worker.handle_outcome(now, id, outcome);
        }
        worker.handle_timeout(now);
        while let Some(action) = worker.poll_action(now) {
            match action {
                Action::Pull(pull) => asked += pull.batch,
                Action::Settle(..) => settled += 1,
                _ => {}
            }
        }
    }
    settled
}

fn worker(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("worker");
    group.throughput(Throughput::Elements(MESSAGES));
    for (name, slots, outcome) in [
        ("ack, 1 slot", 1, Outcome::Success),
        ("ack, 16 slots", 16, Outcome::Success),
        ("ack, 10,000 slots", 10_000, Outcome::Success),
        ("retry, 16 slots", 16, Outcome::Retry),
    ] {
        group.bench_function(name, |bencher| bencher.iter(|| flow(black_box(slots), outcome)));
    }
}

criterion_group!(benches, ack_subject, worker);
criterion_main!(benches);
