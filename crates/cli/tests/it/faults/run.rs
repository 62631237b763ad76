//! Publishes in rounds, with a fault in the middle of each.

use super::Plan;
use super::audit::{self, Report};
use super::fate::{Fate, LANES, payload};
use super::fleet::{Fault, Fleet};
use ackwise_publisher::{Message, Options, Pipeline};
use parking_lot::Mutex;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A fault waits at most this long for the workers to get into its round.
const LONGEST_LAG: Duration = Duration::from_secs(30);

pub(super) async fn run(plan: Plan, mut faults: Vec<Fault>) -> Vec<Report> {
    let started = Instant::now();
    let mut draws = Xoshiro256PlusPlus::seed_from_u64(plan.seed);
    faults.shuffle(&mut draws);
    let mut fleet = Fleet::start(plan).await;

    // For each stream, the sequence of each message that the server confirmed.
    let stored = Arc::new(Mutex::new(LANES.map(|_| vec![None; plan.messages as usize])));
    let confirmations = stored.clone();
    let options = Options { timeout: Duration::from_secs(110), ..Default::default() };
    let confirm = move |(lane, number): (usize, u32), outcome: ackwise_publisher::Outcome| {
        let sequence = outcome.inspect_err(|error| println!("message {number}: {error}")).ok();
        confirmations.lock()[lane][number as usize] = sequence.map(|stored| stored.sequence);
    };
    let pipeline = Pipeline::new(fleet.jetstream.client(), options, confirm).await.unwrap();

    let boundary = |round: usize| (plan.messages as usize * round / faults.len()) as u32;
    for (round, fault) in faults.iter().enumerate() {
        let numbers = boundary(round)..boundary(round + 1);
        let publishing = tokio::spawn(publish(pipeline.clone(), numbers.clone()));
        let midway = numbers.start + numbers.len() as u32 * draws.random_range(10..60) / 100;
        let due = (0..midway).filter(|&number| Fate::of(&plan, number).can_succeed()).count();
        let waiting = Instant::now();
        while audit::successes(&fleet) < due * LANES.len() && waiting.elapsed() < LONGEST_LAG {
            fleet.supervise();
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        println!("{:6.1}s {fault:?}", started.elapsed().as_secs_f64());
        fleet.strike(*fault, &mut draws).await;
        publishing.await.unwrap();
    }

    let stored = stored.lock().clone();
    let reports = audit::settle(&mut fleet, &plan, &stored).await;
    let (version, seconds) = (fleet.sandbox.version(), started.elapsed().as_secs());
    println!("{plan:?} on nats-server {version}: {} faults in {seconds}s", faults.len());
    audit::print(&reports);
    reports
}

async fn publish(pipeline: Pipeline<(usize, u32)>, numbers: Range<u32>) {
    for number in numbers {
        for (lane, (stream, _)) in LANES.iter().enumerate() {
            pipeline.send((lane, number), Message::new(*stream, payload(number))).await;
        }
    }
    pipeline.settled().await;
}
