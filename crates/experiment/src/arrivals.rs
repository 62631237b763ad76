//! When each message is due to be sent.

use crate::Nanos;
use crate::scenario::{Arrivals, Load, Stage};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

/// The planned send times of a load, warm-up included. It is empty when there is no plan:
/// for `rate = 0` and `rate = "max"`.
///
/// Arrivals are drawn at a rate of one and then stretched over the stages, so that cases with
/// different rates meet the same bursts.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Remaining stages, last first.
    stages: Vec<Stretch>,
    /// The last arrival, in expected messages since the current stage began.
    position: f64,
    random: Option<Xoshiro256PlusPlus>,
}

#[derive(Clone, Copy, Debug)]
struct Stretch {
    start: Nanos,
    last: Nanos,
    messages: f64,
    rate: f64,
    slope: f64,
}

impl Schedule {
    /// Plans one run.
    pub fn new(load: &Load, seed: u64) -> Self {
        let measured = load.measured_stages();
        let warmup = measured.first().map(|first| Stage { lasts: load.warmup, to: None, ..*first });
        let mut start = 0;
        let mut stages = Vec::new();
        for stage in warmup.iter().chain(&measured).filter(|stage| !stage.lasts.0.is_zero()) {
            let end = start + crate::nanos(stage.lasts);
            let slope = (stage.final_rate() - stage.rate) / stage.lasts.seconds();
            let (messages, rate) = (stage.messages(), stage.rate);
            stages.push(Stretch { start, last: end - 1, messages, rate, slope });
            start = end;
        }
        stages.reverse();
        match load.arrivals {
            // Half a step in, so that no arrival sits on the edge of a stage.
            Arrivals::Constant => Self { stages, position: -0.5, random: None },
            Arrivals::Poisson => {
                let random = Some(Xoshiro256PlusPlus::seed_from_u64(seed));
                Self { stages, position: 0.0, random }
            }
        }
    }
}

impl Iterator for Schedule {
    type Item = Nanos;

    #[inline]
    fn next(&mut self) -> Option<Nanos> {
        self.position += self.random.as_mut().map_or(1.0, |random| random.sample(Exp1));
        loop {
            let stage = self.stages.last()?;
            if self.position < stage.messages {
                // Solves rate·t + slope·t²/2 = position, in a form that holds for a slope of 0.
                let rate_now =
                    (stage.rate.powi(2) + 2.0 * stage.slope * self.position).max(0.0).sqrt();
                let seconds = 2.0 * self.position / (stage.rate + rate_now);
                return Some((stage.start + (seconds * 1e9) as Nanos).min(stage.last));
            }
            self.position -= stage.messages;
            self.stages.pop();
        }
    }
}
