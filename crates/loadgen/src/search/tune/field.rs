//! The candidates tried so far, and how each stands.

use super::conditions::{self, Check, Conditions};
use super::space::{Candidate, Space, WORKERS};
use super::{Effort, Progress};
use crate::search::judge;
use ackwise_experiment::expect::Relation;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::scenario::Scenario;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// How many of the closest misses, and of the cheapest passes, are bred from.
const ELITE: usize = 8;
/// Beside a setting that passes, a miss by more than a factor of two is not worth measuring.
const FAR: f64 = 0.7;
/// Repeated work counts in steps of this share of handler time.
const WASTE_STEP: f64 = 0.01;

/// What a setting costs. Each field counts only where those above it are equal.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
struct Cost {
    workers: usize,
    waste: u32,
    knobs_changed: usize,
    /// How much it uses up of every limit, summed.
    strain: f64,
    steps_from_today: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    /// Ruled out without a run, by this miss.
    RuledOut(f64),
    /// Its run was cut short.
    Hopeless,
    /// It broke a rule, by this miss.
    Failed(f64),
    /// It passed the hardest condition, but costs more than the best.
    Dearer(Cost),
    Passed(Cost),
}

pub(super) struct Field<'a> {
    pub(super) space: &'a Space,
    conditions: &'a Conditions,
    progress: Progress<'a>,
    standings: BTreeMap<Candidate, Standing>,
    best: Option<(Cost, Candidate)>,
}

impl<'a> Field<'a> {
    pub(super) fn new(
        space: &'a Space,
        conditions: &'a Conditions,
        progress: Progress<'a>,
    ) -> Self {
        Self { space, conditions, progress, standings: BTreeMap::new(), best: None }
    }

    pub(super) fn len(&self) -> usize {
        self.standings.len()
    }

    /// The cheapest candidate that passed every condition.
    pub(super) fn best(&self) -> Option<Candidate> {
        self.best.map(|best| best.1)
    }

    /// Whether it is new, and could still win.
    pub(super) fn is_open(&self, candidate: &Candidate) -> bool {
        !self.standings.contains_key(candidate)
            && self.best().is_none_or(|best| candidate[WORKERS] <= best[WORKERS])
    }

    /// Tries a batch on all cores. The outcome does not depend on their number.
    pub(super) fn try_all(&mut self, batch: &[Candidate]) {
        let misses = self.closest_misses();
        let last = misses.get(ELITE - 1).map_or(f64::INFINITY, |last| last.0);
        let judge = |candidate: &Candidate| {
            let give_up_at = match self.best() {
                Some(best) if candidate[WORKERS] >= best[WORKERS] => 0.0,
                Some(_) => last.min(FAR),
                None => last,
            };
            let standing = self.judge(candidate, give_up_at);
            (self.progress)();
            standing
        };
        let standings: Vec<_> = batch.par_iter().map(judge).collect();
        for (&candidate, standing) in batch.iter().zip(standings) {
            self.standings.insert(candidate, standing);
            if let Standing::Passed(cost) = standing
                && self.best.is_none_or(|best| (cost, candidate) < best)
            {
                self.best = Some((cost, candidate));
            }
        }
    }

    /// The failures with fewer workers than the best that came closest, in that order.
    pub(super) fn closest_misses(&self) -> Vec<(f64, Candidate)> {
        let fewer =
            |candidate: &Candidate| self.best().is_none_or(|b| candidate[WORKERS] < b[WORKERS]);
        self.elite(|candidate, standing| match standing {
            Standing::Failed(miss) if fewer(candidate) => Some(miss),
            Standing::RuledOut(miss) if self.best.is_none() => Some(miss + 1e3),
            _ => None,
        })
    }

    /// The cheapest candidates that passed at least the hardest condition.
    pub(super) fn cheapest(&self) -> Vec<Candidate> {
        let elite = self.elite(|_, standing| match standing {
            Standing::Dearer(cost) | Standing::Passed(cost) => Some(cost),
            _ => None,
        });
        elite.into_iter().map(|(_, candidate)| candidate).collect()
    }

    pub(super) fn effort(&self, exhaustive: bool) -> Effort {
        let count = |is: fn(&Standing) -> bool| self.standings.values().filter(|s| is(s)).count();
        Effort {
            possible: self.space.size(),
            considered: self.len(),
            ruled_out: count(|standing| matches!(standing, Standing::RuledOut(_))),
            dropped_early: count(|standing| *standing == Standing::Hopeless),
            exhaustive,
        }
    }

    fn elite<K: PartialOrd + Copy>(
        &self,
        key: impl Fn(&Candidate, Standing) -> Option<K>,
    ) -> Vec<(K, Candidate)> {
        let mut all: Vec<_> = self
            .standings
            .iter()
            .filter_map(|(c, &standing)| Some((key(c, standing)?, *c)))
            .collect();
        all.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
        all.truncate(ELITE);
        all
    }

    fn judge(&self, candidate: &Candidate, give_up_at: f64) -> Standing {
        let setting = self.space.scenario(candidate);
        if let Some(objection) = self.conditions.objection(&setting) {
            return Standing::RuledOut(objection.miss);
        }
        let mut cost = None;
        for condition in self.conditions.all() {
            let Some(check) = self.conditions.check(&setting, condition, give_up_at) else {
                return Standing::Hopeless;
            };
            if !check.shortfalls.is_empty() {
                return Standing::Failed(judge::total_miss(&check.shortfalls));
            }
            let cost = *cost.get_or_insert_with(|| self.cost(candidate, &setting, &check));
            if self.best.is_some_and(|best| (cost, *candidate) > best) {
                return Standing::Dearer(cost);
            }
        }
        cost.map_or(Standing::Hopeless, Standing::Passed)
    }

    fn cost(&self, candidate: &Candidate, setting: &Scenario, check: &Check) -> Cost {
        let of = |metric| check.metrics.get(&metric).copied().unwrap_or(0.0);
        let used = conditions::bounds(setting).into_iter().filter_map(|bound| {
            let upper = matches!(bound.relation, Relation::Below | Relation::AtMost);
            (upper && bound.limit > 0.0).then(|| of(bound.metric) / bound.limit)
        });
        let deadline = setting.consumer.settings().deadline(1).as_secs_f64();
        let waste = of(Metric::WastedWork) / WASTE_STEP;
        let (knobs_changed, steps_from_today) = self.space.changes(candidate);
        Cost {
            workers: candidate[WORKERS],
            waste: waste.round() as u32,
            knobs_changed,
            strain: used.sum::<f64>() + waste + deadline / self.conditions.crash_recovery.seconds(),
            steps_from_today,
        }
    }
}
