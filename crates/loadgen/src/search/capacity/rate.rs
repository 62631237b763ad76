//! The highest rate: bracket it, then halve the bracket.

use super::trials::{Point, Stopped, Trial, Trials, plain_rate};
use super::{Capacity, Found};
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::Limit;

/// With fewer messages than this, a trial passes or fails by luck.
const FEWEST_MESSAGES: f64 = 50.0;

pub(super) fn find(trials: &mut Trials, hint: Option<&Capacity>) -> Result<Found, Stopped> {
    let (today, headroom) = (trials.today(), trials.search.headroom);
    // A little inside the precision, so that one step can settle it despite rounding.
    let near = 1.0 + 0.8 * trials.search.precision;
    let (start, step) = match hint.and_then(|hint| hint.limit.as_ref()) {
        Some(limit) => (limit.point.rate, near),
        None => (today.rate, 2.0),
    };
    let (limit, beyond) = highest(trials, Point { rate: start, ..today }, step, f64::INFINITY)?;
    let Some(best) = &limit else { return Ok(Found { limit, beyond, recommendation: None }) };

    // The spares come out of today's workers if any would be left, and otherwise on top.
    let survivors = today.workers.saturating_sub(headroom.spare_workers);
    let (proof, workers) = if survivors >= trials.fewest_workers() {
        let bound = best.metric(Metric::WorkerUse) >= 0.5;
        let share = if bound { f64::from(survivors) / f64::from(today.workers) } else { 1.0 };
        let start =
            Point { rate: plain_rate(best.point.rate * share), workers: survivors, ..today };
        (highest(trials, start, near, best.point.rate)?.0, today.workers)
    } else {
        (limit.clone(), today.workers + headroom.spare_workers)
    };
    let mut recommendation = None;
    if let Some(proof) = proof {
        let rate = plain_rate(proof.point.rate / (1.0 + headroom.load));
        let trial = trials.at(Point { rate, workers, ..today })?;
        recommendation = trial.passed.then(|| trials.recommend(trial, &proof));
    }
    // The foot of the curve, which a good hint would leave undrawn.
    let half = best.point.rate / 2.0;
    if trials
        .done
        .iter()
        .all(|trial| trial.point.workers != today.workers || trial.point.rate > half)
    {
        trials.at(Point { rate: plain_rate(half), ..today })?;
    }
    Ok(Found { limit, beyond, recommendation })
}

/// The highest trial that passes, up to `ceiling`, and the lowest above it that fails.
fn highest(
    trials: &mut Trials,
    mut point: Point,
    mut step: f64,
    ceiling: f64,
) -> Result<(Option<Trial>, Option<Trial>), Stopped> {
    let (mut passed, mut failed) = (None::<Trial>, None::<Trial>);
    loop {
        let (trial, tried) = (trials.at(point)?, point.rate);
        let side = if trial.passed { &mut passed } else { &mut failed };
        *side = Some(trial);
        let rate = |trial: &Option<Trial>| trial.as_ref().map(|trial| trial.point.rate);
        let next = match (rate(&passed), rate(&failed)) {
            (Some(low), Some(high)) if high <= low * (1.0 + trials.search.precision) => break,
            (Some(low), Some(high)) => (low * high).sqrt(),
            (Some(low), None) => (low * step).min(ceiling),
            _ if failed.as_ref().is_some_and(is_idle) => break,
            _ => tried / step,
        };
        point.rate = plain_rate(next);
        let too_few = trials.scenario(point).load.expected_messages() < FEWEST_MESSAGES;
        let known = [rate(&passed), rate(&failed)].contains(&Some(point.rate));
        if known || passed.is_none() && too_few {
            break;
        }
        step = (step * step).min(2.0);
    }
    Ok((passed, failed))
}

/// Whether messages were in nobody's way, so that fewer of them could only pass by luck.
fn is_idle(failed: &Trial) -> bool {
    let below = |metric, limit| failed.metric(metric) < limit;
    failed.metrics.contains_key(&Metric::WorkerUse)
        && matches!(failed.limit, Limit::None | Limit::Deadline)
        && failed.metric(Metric::PublishRate) > 0.9 * failed.point.rate
        && !failed.outgrows_window()
        && below(Metric::WorkerUse, 0.1)
        && below(Metric::DownstreamUse, 0.3)
        && below(Metric::WindowUseP99, 0.9)
        && below(Metric::RetryLatenessP99, 100.0)
}
