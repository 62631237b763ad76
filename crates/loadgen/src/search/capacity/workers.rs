//! The fewest workers. More are not always better: they can swamp a downstream, so the counts
//! that pass may be a narrow band.

use super::trials::{Point, Stopped, Trial, Trials, plain_rate};
use super::{Capacity, Found, Question};
use ackwise_experiment::fate::Fates;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::Limit;
use ackwise_experiment::scenario::{Client, Workers};
use std::collections::BTreeMap;

/// The climb ends after this many steps that bring nothing, once it has tripled the count.
const PATIENCE: u32 = 3;
/// How much a window that holds a trial back is raised for a second try.
const WINDOW_STEP: u32 = 5;

pub(super) fn find(
    trials: &mut Trials,
    rate: f64,
    hint: Option<&Capacity>,
) -> Result<Found, Stopped> {
    let headroom = trials.search.headroom;
    let mut point = Point { rate, ..trials.today() };
    point.workers = full_use(trials, rate);
    let start = hint.and_then(|hint| hint.limit.as_ref()).map_or(point, |limit| limit.point);
    let (limit, beyond) = Counts::new(trials, start).fewest()?;
    let Some(best) = &limit else { return Ok(Found { limit, beyond, recommendation: None }) };

    let hinted = hint.and_then(|hint| hint.recommendation.as_ref());
    let scaled = (f64::from(best.point.workers) * (1.0 + headroom.load)).round() as u32;
    let busier = Point {
        rate: if headroom.load > 0.0 { plain_rate(rate * (1.0 + headroom.load)) } else { rate },
        workers: hinted.map_or(scaled, |hinted| hinted.workers - hinted.spare_workers),
        ..best.point
    };
    let mut recommendation = None;
    if let (Some(proof), _) = Counts::new(trials, busier).fewest()? {
        for spares in (0..=headroom.spare_workers).rev() {
            let all = Point { workers: proof.point.workers + spares, ..proof.point };
            if trials.at(all)?.passed {
                let trial = trials.at(Point { rate, ..all })?;
                if trial.passed {
                    recommendation = Some(trials.recommend(trial, &proof));
                    break;
                }
            }
        }
    }
    Ok(Found { limit, beyond, recommendation })
}

/// The workers that the handlers' time alone would keep busy.
fn full_use(trials: &Trials, rate: f64) -> u32 {
    let today = trials.today();
    let scenario = trials.scenario(today);
    let workers = match scenario.workers.client() {
        Client::External => f64::from(today.workers) * rate / today.rate,
        _ => {
            let seconds = Fates::new(&scenario, scenario.seed).mean_seconds();
            rate * seconds / f64::from(scenario.policy().concurrency)
        }
    };
    workers.ceil() as u32
}

/// The worker counts tried at one rate.
struct Counts<'a, 'b> {
    trials: &'a mut Trials<'b>,
    point: Point,
    may_raise_window: bool,
    tried: BTreeMap<u32, Trial>,
}

impl<'a, 'b> Counts<'a, 'b> {
    fn new(trials: &'a mut Trials<'b>, mut point: Point) -> Self {
        let may_raise_window =
            matches!(trials.search.question, Question::Workers { keep_window: false, .. });
        if let Some(needed) = trials.window_for(point.rate).filter(|_| may_raise_window) {
            point.max_ack_pending = point.max_ack_pending.map(|window| window.max(needed));
        }
        point.workers = point.workers.clamp(trials.fewest_workers(), Workers::MOST);
        Self { trials, point, may_raise_window, tried: BTreeMap::new() }
    }

    /// The lowest count that passes and the one below it; or none, and the closest miss.
    fn fewest(mut self) -> Result<(Option<Trial>, Option<Trial>), Stopped> {
        let start = self.point.workers;
        let Some(mut high) = self.climb(start)?.map_or_else(|| self.close_in(), |n| Ok(Some(n)))?
        else {
            // Where more workers failed too, it is not their number that binds.
            let closest = self.closest().filter(|count| self.tried[count].limit != Limit::Workers);
            let telling = closest.or(self.tried.keys().next_back().copied());
            return Ok((None, telling.and_then(|count| self.tried.remove(&count))));
        };
        let mut step = 1;
        loop {
            let low = self.tried.range(..high).next_back().map(|(&count, _)| count);
            let next = match low {
                Some(low) => low.midpoint(high),
                None => high.saturating_sub(step).max(self.trials.fewest_workers()),
            };
            if self.tried.contains_key(&next) {
                return Ok((self.tried.remove(&high), low.and_then(|low| self.tried.remove(&low))));
            }
            if self.passes(next)? {
                (high, step) = (next, step * 2);
            }
        }
    }

    /// Adds workers in growing steps, for as long as that helps.
    fn climb(&mut self, start: u32) -> Result<Option<u32>, Stopped> {
        let (mut count, mut step) = (start, start.div_ceil(20));
        let (mut least, mut futile) = (f64::INFINITY, 0);
        while !self.passes(count)? {
            let miss = self.tried[&count].miss();
            futile = if miss < 0.95 * least { 0 } else { futile + 1 };
            least = least.min(miss);
            if futile >= PATIENCE && count >= 3 * start || count == Workers::MOST {
                return Ok(None);
            }
            (count, step) = ((count + step).min(Workers::MOST), (step * 2).min(count));
        }
        Ok(Some(count))
    }

    /// Looks on both sides of the closest miss, where the climb may have stepped over a band.
    fn close_in(&mut self) -> Result<Option<u32>, Stopped> {
        while let Some(best) = self.closest() {
            let below = self.tried.range(..best).next_back().map(|(&count, _)| count);
            let above = self.tried.range(best + 1..).next().map(|(&count, _)| count);
            let sides = [below.unwrap_or(self.trials.fewest_workers() - 1), above.unwrap_or(best)];
            let widest = sides.into_iter().max_by_key(|side| side.abs_diff(best)).unwrap_or(best);
            if widest.abs_diff(best) <= 1 + best / 20 {
                break;
            }
            if self.passes(widest.midpoint(best))? {
                return Ok(Some(widest.midpoint(best)));
            }
        }
        Ok(None)
    }

    fn closest(&self) -> Option<u32> {
        let best = self.tried.iter().min_by(|a, b| a.1.miss().total_cmp(&b.1.miss()));
        best.map(|(&count, _)| count)
    }

    fn passes(&mut self, workers: u32) -> Result<bool, Stopped> {
        let mut trial = self.trials.at(Point { workers, ..self.point })?;
        while self.may_raise_window && !trial.passed && window_idles_workers(&trial) {
            let max_ack_pending = self.point.max_ack_pending.map(|n| n.saturating_mul(WINDOW_STEP));
            let wider = self.trials.at(Point { workers, max_ack_pending, ..self.point })?;
            if wider.miss() >= 0.95 * trial.miss() {
                break;
            }
            (self.point.max_ack_pending, trial) = (max_ack_pending, wider);
        }
        let passed = trial.passed;
        self.tried.insert(workers, trial);
        Ok(passed)
    }
}

fn window_idles_workers(trial: &Trial) -> bool {
    trial.metric(Metric::WindowFull) > 0.0 && trial.metric(Metric::WorkerUse) < 0.9
}
