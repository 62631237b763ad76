//! Which candidates to try next.

use super::field::Field;
use super::space::{AXES, Candidate, Space, WORKERS};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

/// Fixed, and not a multiple of the cores, so that every machine finds the same answer.
const BATCH: usize = 32;
/// Proposals that may come to nothing before a batch goes out as it is.
const TRIES: usize = 50 * BATCH;

/// Tries every candidate that could win.
pub(super) fn enumerate(field: &mut Field) {
    let mut all = field.space.all();
    loop {
        let batch: Vec<_> = all.by_ref().filter(|next| field.is_open(next)).take(BATCH).collect();
        if batch.is_empty() {
            return;
        }
        field.try_all(&batch);
    }
}

/// Samples the space, breeds from the cheapest passes and the closest misses until `budget` is
/// spent, and then goes on until no change of a single knob improves the best.
pub(super) fn evolve(field: &mut Field, budget: usize, seed: u64) {
    let random = &mut Random::seed_from_u64(seed);
    let space = field.space;
    let today = space.axes.each_ref().map(|axis| axis.today.unwrap_or(axis.values.len() / 2));
    let mut batch = vec![today];
    while field.len() < budget {
        let misses: Vec<_> = field.closest_misses().into_iter().map(|miss| miss.1).collect();
        let (cheapest, sampling) = (field.cheapest(), field.len() < budget / 8);
        for _ in 0..TRIES {
            // Half of the children look for fewer workers, and half for a better use of as many.
            let fewer = cheapest.is_empty() || random.random_bool(0.5);
            let parents =
                if fewer && !misses.is_empty() && random.random_bool(0.7) || cheapest.is_empty() {
                    &misses
                } else {
                    &cheapest
                };
            let mut child = match parents.choose(random).zip(parents.choose(random)) {
                Some(pair) if !sampling && random.random_bool(0.95) => breed(space, pair, random),
                _ => space.axes.each_ref().map(|axis| random.random_range(0..axis.values.len())),
            };
            if let Some(best) = field.best() {
                let most = best[WORKERS].saturating_sub(usize::from(fewer));
                let leap = if fewer && random.random_bool(0.2) { most / 4 } else { 0 };
                child[WORKERS] = most - random.random_range(0..=leap);
            }
            if field.is_open(&child) && !batch.contains(&child) {
                batch.push(child);
            }
            if batch.len() >= BATCH.min(budget - field.len()) {
                break;
            }
        }
        if batch.is_empty() {
            break;
        }
        field.try_all(&std::mem::take(&mut batch));
    }
    polish(field);
}

fn breed(
    space: &Space,
    (mother, father): (&Candidate, &Candidate),
    random: &mut Random,
) -> Candidate {
    let crosses = random.random_bool(0.3);
    let mut child: Candidate = std::array::from_fn(|axis| {
        if crosses && random.random_bool(0.5) { father[axis] } else { mother[axis] }
    });
    loop {
        let index = random.random_range(0..AXES);
        let (axis, place) = (&space.axes[index], &mut child[index]);
        let (last, step) = (axis.values.len() - 1, 1 + axis.values.len() / 12);
        *place = match random.random_range(0..10) {
            0..3 => (*place + random.random_range(1..=step)).min(last),
            3..6 => place.saturating_sub(random.random_range(1..=step)),
            6..8 => axis.today.unwrap_or(*place),
            _ => random.random_range(0..=last),
        };
        if random.random_bool(0.4) {
            return child;
        }
    }
}

fn polish(field: &mut Field) {
    while let Some(best) = field.best() {
        let mut batch = Vec::new();
        for workers in best[WORKERS].saturating_sub(1)..=best[WORKERS] {
            for (index, axis) in field.space.axes.iter().enumerate().skip(1) {
                batch.extend((0..axis.values.len()).map(|place| {
                    let mut neighbour = best;
                    (neighbour[WORKERS], neighbour[index]) = (workers, place);
                    neighbour
                }));
            }
        }
        batch.sort_unstable();
        batch.dedup();
        batch.retain(|neighbour| field.is_open(neighbour));
        if batch.is_empty() {
            return;
        }
        field.try_all(&batch);
    }
}
