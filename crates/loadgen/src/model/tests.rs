//! The modelled consumer against what real servers were seen to do.

use super::MILLISECOND as MS;
use super::consumer::{Consumer, Message};
use ackwise_delivery::{ConsumerSettings, Pull, Reply};
use ackwise_experiment::Nanos;
use std::time::Duration;

struct Bench {
    consumer: Consumer,
    now: Nanos,
}

fn settings(backoff: &[u64], max_deliver: Option<u32>, window: u32) -> ConsumerSettings {
    ConsumerSettings {
        ack_wait: Duration::from_millis(400),
        backoff: backoff.iter().copied().map(Duration::from_millis).collect(),
        max_deliver,
        max_ack_pending: Some(window),
    }
}

fn delayed(millis: i64) -> Reply {
    Reply::DelayedNak { nanos: millis * MS as i64 }
}

impl Bench {
    fn new(settings: ConsumerSettings, messages: u32) -> Self {
        let mut consumer = Consumer::new(&settings);
        (0..messages).for_each(|_| _ = consumer.store());
        Self { consumer, now: 0 }
    }

    fn pull(&mut self, worker: u32, batch: u32) -> Vec<(u32, Message)> {
        let pull = Pull { batch, max_bytes: None, expires: Duration::from_secs(3600) };
        self.consumer.pull(self.now, worker, pull);
        self.take()
    }

    fn take(&mut self) -> Vec<(u32, Message)> {
        std::iter::from_fn(|| self.consumer.deliver(self.now)).collect()
    }

    fn reply(&mut self, message: Message, reply: Reply) {
        self.consumer.reply(self.now, message, reply);
    }

    /// Waits until something is delivered, or `millis` have passed.
    fn wait(&mut self, millis: u64) -> Vec<(u32, Message)> {
        let end = self.now + millis * MS;
        loop {
            let delivered = self.take();
            if !delivered.is_empty() || self.now == end {
                return delivered;
            }
            self.now = self.consumer.timeout().min(end);
            self.consumer.handle_timeout(self.now, |_, _| {});
        }
    }
}

/// The milliseconds from each of the first four attempts to the next.
fn gaps(backoff: &[u64], reply: impl Fn(u32) -> Option<Reply>) -> Vec<u64> {
    let mut bench = Bench::new(settings(backoff, None, 10), 1);
    let mut message = bench.pull(0, 10)[0].1;
    let gap = |attempt| {
        let start = bench.now;
        assert_eq!(message.attempt, attempt);
        reply(attempt).into_iter().for_each(|reply| bench.reply(message, reply));
        message = bench.wait(10_000)[0].1;
        (bench.now - start) / MS
    };
    (1..=4).map(gap).collect()
}

#[test]
fn gaps_between_attempts_are_those_of_a_real_server() {
    let list = [200, 500, 900];
    assert_eq!(gaps(&list, |_| None), [201, 501, 901, 901]);
    assert_eq!(gaps(&list, |_| Some(Reply::Progress)), [201, 501, 901, 901]);
    assert_eq!(gaps(&list, |_| Some(Reply::Nak)), [0; 4]);
    assert_eq!(gaps(&list, |_| Some(delayed(300))), [300, 600, 1000, 1000]);
    assert_eq!(gaps(&list, |_| Some(delayed(0))), [10, 300, 700, 700]);
    let compensated = |attempt: u32| Some(delayed([300, 0, -400, -400][attempt as usize - 1]));
    assert_eq!(gaps(&list, compensated), [300; 4]);
    assert_eq!(gaps(&[], |_| Some(delayed(300))), [300; 4]);
}

#[test]
fn frequent_delayed_naks_starve_the_timer_and_a_pause_frees_it() {
    for (spacing, returns_at) in [(4, 1210), (12, 100)] {
        let mut bench = Bench::new(settings(&[60_000], None, 1000), 400);
        let all = bench.pull(0, 1000);
        bench.reply(all[0].1, delayed(100));
        let mut returned = Vec::new();
        for (_, other) in &all[1..=300] {
            returned = bench.wait(spacing);
            if !returned.is_empty() {
                break;
            }
            bench.reply(*other, delayed(50_000));
        }
        returned.extend(if returned.is_empty() { bench.wait(1000) } else { Vec::new() });
        assert_eq!(returned[0].1.number, 0);
        assert!((returns_at..=returns_at + 10).contains(&(bench.now / MS)), "{}", bench.now);
    }
}

#[test]
fn waiting_retries_hold_their_slots_and_go_before_new_messages() {
    let mut bench = Bench::new(settings(&[], None, 2), 5);
    let first = bench.pull(0, 10);
    assert_eq!(first.len(), 2);
    bench.reply(first[1].1, delayed(300));
    bench.reply(first[0].1, delayed(300));
    assert_eq!(bench.wait(299), []);
    let again = bench.wait(10);
    assert_eq!(
        again.iter().map(|(_, m)| (m.number, m.attempt)).collect::<Vec<_>>(),
        [(0, 2), (1, 2)]
    );
    bench.reply(again[0].1, Reply::Ack);
    bench.reply(again[1].1, Reply::Nak);
    assert_eq!(bench.take().iter().map(|(_, m)| m.number).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn pulls_take_turns() {
    let mut bench = Bench::new(settings(&[], None, 100), 0);
    [5, 2, 3].into_iter().zip(0..).for_each(|(batch, worker)| _ = bench.pull(worker, batch));
    (0..12).for_each(|_| _ = bench.consumer.store());
    let order: String = bench.take().iter().map(|(w, _)| char::from(b'a' + *w as u8)).collect();
    assert_eq!(order, "abcabcacaa");
}

#[test]
fn stale_replies_count_for_the_current_attempt() {
    let mut bench = Bench::new(settings(&[], None, 10), 1);
    let stale = bench.pull(0, 10)[0].1;
    assert_eq!(bench.wait(1000)[0].1.attempt, 2);
    bench.reply(stale, Reply::Nak);
    assert_eq!(bench.take()[0].1.attempt, 3);
    bench.reply(stale, Reply::Ack);
    assert_eq!(bench.consumer.counters().num_ack_pending, 0);

    // The next message takes over the slot, and must not be hit in its place.
    bench.consumer.store();
    assert_eq!(bench.take().len(), 1);
    bench.reply(stale, Reply::Ack);
    assert_eq!(bench.consumer.counters().num_ack_pending, 1);
}

#[test]
fn a_heartbeat_erases_a_delay_but_does_not_undo_an_expiry() {
    let mut bench = Bench::new(settings(&[], None, 10), 1);
    let message = bench.pull(0, 2)[0].1;
    bench.reply(message, delayed(1500));
    bench.wait(50);
    bench.reply(message, Reply::Progress);
    assert_eq!((bench.wait(2000).len(), bench.now / MS), (1, 451));

    assert_eq!(bench.wait(4000), []);
    bench.reply(message, Reply::Progress);
    assert_eq!(bench.pull(0, 1)[0].1.attempt, 3, "no pull, so no attempt was spent");
}

#[test]
fn exhaustion_is_noticed_on_the_next_pull() {
    let mut bench = Bench::new(settings(&[], Some(2), 10), 1);
    let message = bench.pull(0, 2)[0].1;
    assert_eq!(bench.wait(1000).len(), 1);
    bench.wait(5000);
    assert!(bench.consumer.advisories.is_empty());
    assert_eq!(bench.consumer.counters().num_ack_pending, 1);
    assert_eq!(bench.pull(0, 1), []);
    assert_eq!(bench.consumer.advisories, [0]);
    let counters = bench.consumer.counters();
    assert_eq!((counters.num_ack_pending, counters.num_redelivered), (0, 1));
    bench.reply(message, Reply::Ack);
    assert_eq!(bench.consumer.counters().num_redelivered, 0);

    let mut single = Bench::new(settings(&[], Some(1), 10), 1);
    single.pull(0, 1);
    single.wait(1000);
    assert_eq!(single.consumer.advisories, [0]);
}

#[test]
fn a_run_never_ends_below_a_floor_that_it_had() {
    use ackwise_experiment::scenario::{Plan, Source};
    let text = r#"
        load = { rate = 200, duration = "10s" }
        consumer = { ack_wait = "300ms", max_deliver = 3 }
        workers = { count = 3, concurrency = 4, retry_delays = ["100ms"] }
        handler.time = { p50 = "30ms", p99 = "500ms" }
        failures = { transient = "20%", poison = "1%" }
        sweep.workers.client = ["ackwise", "buffered", "batch"]
        sweep.consumer.max_ack_pending = [8, 1000]"#;
    let source = Source { text: text.into(), ..Source::default() };
    for case in Plan::parse(source, "".as_ref()).unwrap().cases {
        let (mut simulation, mut seen) =
            (super::Simulation::new(&case.scenario, 1).unwrap(), Vec::new());
        while simulation.advance().unwrap() {
            seen.extend(simulation.record().1.floors());
        }
        let last = simulation.finish().unwrap().metrics;
        for (metric, floor) in &seen {
            assert!(*floor <= last[metric], "{}: {metric} was at least {floor}", case.name);
        }
        let p99 = ackwise_experiment::metric::Metric::LatencyP99;
        assert!(seen.iter().any(|&(metric, floor)| metric == p99 && floor > 0.5 * last[&p99]));
    }
}
