//! What happens when a handler runs.
//!
//! Every draw is a pure function of the seed, the message's number and the server's delivery
//! count. All cases and both engines therefore meet the same failures.

use crate::scenario::{Failures, HandlerTime, IncidentKind, Scenario, VariesBy};
use crate::{Nanos, nanos};
use rand::{Rng, RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};
use rand_xoshiro::SplitMix64;
use statrs::distribution::{ContinuousCDF, Normal};
use std::ops::Range;
use std::sync::Arc;

/// The 99th percentile of the standard normal distribution.
const Z_99: f64 = 2.326_347_874_040_841;
/// Keeps a freak draw from overflowing a run's clock.
const LONGEST_NANOS: f64 = 30.0 * 24.0 * 3600e9;

/// How a handler's run ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The side effect happens.
    Success,
    /// The side effect happens, then neither ack nor heartbeat leaves.
    LostAck,
    /// It fails, and asks for a retry.
    Failure,
    /// It fails, and knows that no retry can help.
    Permanent,
    /// It never returns.
    Hang,
}

impl Verdict {
    /// Whether the side effect happens.
    pub fn has_effect(self) -> bool {
        matches!(self, Self::Success | Self::LostAck)
    }
}

/// One run of a handler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fate {
    /// How long it takes, unless it hangs.
    pub takes: Nanos,
    /// How it ends.
    pub verdict: Verdict,
}

/// The seed of a worker's own draws, which jitter its retries.
pub fn worker_seed(seed: u64, worker: u32) -> u64 {
    seed.wrapping_add(u64::from(worker) << 32)
}

/// The independent draws. Each has a generator of its own, so changing one share moves no other.
#[derive(Clone, Copy)]
enum Draw {
    Time,
    Transient,
    Poison,
    Permanent,
    Hang,
    LostAck,
    Outage,
    Size,
}

#[derive(Clone, Debug)]
enum Times {
    Fixed(f64),
    Exponential(f64),
    LogNormal { median: f64, sigma: f64 },
    Samples(Arc<[Nanos]>),
}

/// The fates of one run.
#[derive(Clone, Debug)]
pub struct Fates {
    key: u64,
    times: Times,
    varies_by: VariesBy,
    failure_time: Option<f64>,
    failures: Failures,
    capacity: Option<f64>,
    timeout: f64,
    outages: Vec<(Range<Nanos>, f64)>,
    slowdowns: Vec<(Range<Nanos>, f64)>,
}

impl Fates {
    /// The fates that `scenario` has under `seed`.
    pub fn new(scenario: &Scenario, seed: u64) -> Self {
        let length = |time| nanos(time) as f64;
        let of_kind =
            |kind| scenario.incidents.iter().filter(move |incident| incident.kind == kind);
        Self {
            key: SplitMix64::seed_from_u64(seed).next_u64(),
            times: match scenario.handler.time {
                HandlerTime::Fixed(time) => Times::Fixed(length(time)),
                HandlerTime::Exponential(mean) => Times::Exponential(length(mean)),
                HandlerTime::LogNormal { p50, p99 } => Times::LogNormal {
                    median: length(p50),
                    sigma: (length(p99) / length(p50)).ln() / Z_99,
                },
                HandlerTime::Samples(_) => Times::Samples(Arc::clone(&scenario.inputs.times)),
            },
            varies_by: scenario.handler.varies_by,
            failure_time: scenario.handler.failure_time.map(length),
            failures: scenario.failures,
            capacity: scenario.downstream.capacity.map(f64::from),
            timeout: scenario.downstream.timeout.map_or(f64::INFINITY, length),
            outages: of_kind(IncidentKind::Outage)
                .map(|outage| {
                    (outage.span(&scenario.load), outage.share.map_or(1.0, |share| share.0))
                })
                .collect(),
            slowdowns: of_kind(IncidentKind::Slowdown)
                .map(|slowdown| (slowdown.span(&scenario.load), slowdown.factor.unwrap_or(5.0)))
                .collect(),
        }
    }

    /// The fate of a handler that starts at `now`, as one of `running` across all workers.
    #[inline]
    pub fn of(&self, number: u32, attempt: u32, now: Nanos, running: u32) -> Fate {
        let failures = &self.failures;
        let strikes = |draw, share: f64| self.happens(draw, number, attempt, share);
        let in_outage = || {
            self.outages
                .iter()
                .any(|(span, share)| span.contains(&now) && strikes(Draw::Outage, *share))
        };
        let verdict = if self.happens(Draw::Permanent, number, 0, failures.permanent.0) {
            Verdict::Permanent
        } else if strikes(Draw::Hang, failures.hang.0) {
            return Fate { takes: 0, verdict: Verdict::Hang };
        } else if self.happens(Draw::Poison, number, 0, failures.poison.0)
            || strikes(Draw::Transient, failures.transient.0)
            || in_outage()
        {
            Verdict::Failure
        } else if strikes(Draw::LostAck, failures.lost_ack.0) {
            Verdict::LostAck
        } else {
            Verdict::Success
        };

        let quick_failure = self.failure_time.filter(|_| !verdict.has_effect());
        let mut takes = quick_failure.unwrap_or_else(|| self.time(number, attempt));
        for (_, factor) in self.slowdowns.iter().filter(|(span, _)| span.contains(&now)) {
            takes *= factor;
        }
        if let Some(capacity) = self.capacity {
            takes *= (f64::from(running) / capacity).max(1.0);
        }
        if takes > self.timeout {
            return Fate { takes: self.timeout as Nanos, verdict: Verdict::Failure };
        }
        Fate { takes: takes.min(LONGEST_NANOS) as Nanos, verdict }
    }

    /// Whether the message can never succeed, being poison or permanent.
    pub fn is_doomed(&self, number: u32) -> bool {
        self.happens(Draw::Permanent, number, 0, self.failures.permanent.0)
            || self.happens(Draw::Poison, number, 0, self.failures.poison.0)
    }

    /// The size of a generated payload, from `min` to `max`.
    pub fn payload_size(&self, number: u32, min: u64, max: u64) -> u64 {
        if min >= max { min } else { self.generator(Draw::Size, number, 0).random_range(min..=max) }
    }

    /// The mean time of an undisturbed handler, in seconds.
    pub fn mean_seconds(&self) -> f64 {
        let mean = match &self.times {
            Times::Fixed(mean) | Times::Exponential(mean) => *mean,
            Times::LogNormal { median, sigma } => median * (sigma * sigma / 2.0).exp(),
            Times::Samples(all) => {
                all.iter().map(|&t| t as f64).sum::<f64>() / all.len().max(1) as f64
            }
        };
        mean / 1e9
    }

    /// The share of undisturbed handlers that take more than `limit` seconds, and the mean time
    /// of the others.
    pub(crate) fn split_at(&self, limit: f64) -> (f64, f64) {
        let (limit_nanos, mean) = (limit * 1e9, self.mean_seconds());
        let (slower, quick_total) = match &self.times {
            Times::LogNormal { median, sigma } if *sigma > 0.0 => {
                let (z, normal) = ((limit_nanos / median).ln() / sigma, Normal::standard());
                (normal.sf(z), mean * normal.cdf(z - sigma))
            }
            Times::Exponential(_) => {
                let slower = (-limit / mean).exp();
                (slower, mean - slower * (limit + mean))
            }
            Times::Samples(all) => {
                let quick =
                    || all.iter().map(|&time| time as f64).filter(|&time| time <= limit_nanos);
                let count = all.len().max(1) as f64;
                (1.0 - quick().count() as f64 / count, quick().sum::<f64>() / count / 1e9)
            }
            Times::Fixed(_) | Times::LogNormal { .. } => (f64::from(mean > limit), mean),
        };
        (
            slower,
            if slower < 1.0 { (quick_total / (1.0 - slower)).clamp(0.0, limit) } else { limit },
        )
    }

    /// The median time of an undisturbed handler, in seconds.
    pub fn median_seconds(&self) -> f64 {
        let median = match &self.times {
            Times::Fixed(median) | Times::LogNormal { median, .. } => *median,
            Times::Exponential(mean) => mean * std::f64::consts::LN_2,
            Times::Samples(all) if all.is_empty() => 0.0,
            Times::Samples(all) => *all.to_vec().select_nth_unstable(all.len() / 2).1 as f64,
        };
        median / 1e9
    }

    /// The time of an undisturbed handler, in nanoseconds.
    #[inline]
    pub(crate) fn time(&self, number: u32, attempt: u32) -> f64 {
        let attempt = if self.varies_by == VariesBy::Attempt { attempt } else { 1 };
        let random = || self.generator(Draw::Time, number, attempt);
        match &self.times {
            Times::Fixed(time) => *time,
            Times::Exponential(mean) => mean * random().sample::<f64, _>(Exp1),
            Times::LogNormal { median, sigma } => {
                median * (sigma * random().sample::<f64, _>(StandardNormal)).exp()
            }
            Times::Samples(all) if all.is_empty() => 0.0,
            Times::Samples(all) => all[random().random_range(0..all.len())] as f64,
        }
    }

    #[inline]
    fn happens(&self, draw: Draw, number: u32, attempt: u32, share: f64) -> bool {
        share > 0.0 && self.generator(draw, number, attempt).random::<f64>() < share
    }

    #[inline]
    fn generator(&self, draw: Draw, number: u32, attempt: u32) -> SplitMix64 {
        let place = u64::from(number) << 32 | u64::from(attempt << 3) | draw as u64;
        // Hashed once more, since neighbouring SplitMix seeds give related streams.
        SplitMix64::seed_from_u64(SplitMix64::seed_from_u64(self.key ^ place).next_u64())
    }
}
