//! The highest rate, or the fewest workers, at which a scenario could go on for good.
//!
//! The search is the same for both engines: it hands cases to a function, one at a time.

mod rate;
mod trials;
mod workers;

pub use trials::{Attempt, Point, Trial};

use super::searchable;
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Limit};
use ackwise_experiment::scenario::{Case, Client, Invalid};
use serde::Serialize;
use trials::Trials;

/// What is asked.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "mode", rename_all = "lowercase")]
pub enum Question {
    /// The highest rate for the scenario's workers and settings.
    Rate,
    /// The fewest workers for a rate.
    Workers {
        /// Messages a second.
        rate: f64,
        /// Whether MaxAckPending must stay as it is, however small. One that keeps order always does.
        keep_window: bool,
    },
}

/// The room that a recommendation leaves.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Headroom {
    /// How much more load it must take: 0.2 is 20%.
    pub load: f64,
    /// How many workers it can lose.
    pub spare_workers: u32,
}

/// A question about one case.
#[derive(Clone, Debug)]
pub struct Search {
    case: Case,
    question: Question,
    headroom: Headroom,
    precision: f64,
    /// The scenario's own rate.
    rate: f64,
}

/// The answer, with every trial behind it.
#[derive(Clone, Debug, Serialize)]
pub struct Capacity {
    /// What was asked.
    pub question: Question,
    /// The room that the recommendation leaves.
    pub headroom: Headroom,
    /// Whether the engine stopped first. `limit` is then only the best so far, with nothing beyond
    /// it and no recommendation.
    pub interrupted: bool,
    /// The trial with the highest rate, or the fewest workers, that passed.
    pub limit: Option<Trial>,
    /// The failed trial next to it or, if none passed, the one that came closest.
    pub beyond: Option<Trial>,
    /// What sets the limit.
    pub limited_by: Limit,
    /// What to plan for.
    pub recommendation: Option<Recommendation>,
    /// Every trial, in the order of running.
    pub trials: Vec<Trial>,
    /// The results of those that ran.
    #[serde(skip)]
    pub cases: Vec<CaseResult>,
}

impl Capacity {
    /// Whether the search met the system's own limit, and not first the engine's or an early end.
    pub fn is_conclusive(&self) -> bool {
        !self.interrupted && self.beyond.as_ref().is_none_or(|beyond| beyond.conclusive)
    }
}

/// A way to run with headroom.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Recommendation {
    /// Messages a second.
    pub rate: f64,
    /// Workers, spares included.
    pub workers: u32,
    /// The spares among them. Fewer than asked for when more workers did harm.
    pub spare_workers: u32,
    /// The MaxAckPending that this needs.
    pub max_ack_pending: u32,
    /// Its own trial, at `rate` with all of `workers`.
    pub trial: Trial,
}

/// The trials that a mode settled on.
struct Found {
    limit: Option<Trial>,
    beyond: Option<Trial>,
    recommendation: Option<Recommendation>,
}

impl Search {
    /// Checks that `case` can answer `question`. A rate is found to within the share `precision`.
    pub fn new(
        case: &Case,
        mut question: Question,
        headroom: Headroom,
        precision: f64,
    ) -> Result<Self, Invalid> {
        let rate = searchable(&case.scenario)?;
        let workers = &case.scenario.workers;
        if workers.client() == Client::External && workers.command.is_none() {
            let problem = "each trial starts its own workers, so set `command`";
            return Err(Invalid::new("workers.client", problem));
        }
        if let Question::Workers { keep_window, .. } = &mut question {
            *keep_window |= case.scenario.consumer.keeps_order();
        }
        Ok(Self { case: case.clone(), question, headroom, precision: precision.max(0.01), rate })
    }

    /// Answers by the model.
    pub fn predict(&self) -> Capacity {
        let engine = |case: &Case| match crate::model::predict(case) {
            Ok(result) => Attempt::Ran(Box::new(result)),
            Err(outside) => Attempt::OutOfReach(outside.to_string()),
        };
        self.run(engine, |_| {}, None)
    }

    /// Answers with `engine`, and tells `progress` of each trial. An earlier answer, such as the
    /// model's, only decides where the trials start.
    pub fn run(
        &self,
        mut engine: impl FnMut(&Case) -> Attempt,
        mut progress: impl FnMut(&Trial),
        hint: Option<&Capacity>,
    ) -> Capacity {
        let mut trials = Trials::new(self, &mut engine, &mut progress);
        let found = match self.question {
            Question::Rate => rate::find(&mut trials, hint),
            Question::Workers { rate, .. } => workers::find(&mut trials, rate, hint),
        };
        let interrupted = found.is_err();
        let so_far = |_| Found { limit: trials.best_so_far(), beyond: None, recommendation: None };
        let Found { limit, beyond, recommendation } = found.unwrap_or_else(so_far);
        Capacity {
            interrupted,
            question: self.question,
            headroom: self.headroom,
            limited_by: beyond.as_ref().map_or(Limit::None, limited_by),
            limit,
            beyond,
            recommendation,
            trials: trials.done,
            cases: trials.cases,
        }
    }
}

/// Queues break a latency bound well before anything is full, so the busiest part gets the blame.
fn limited_by(failed: &Trial) -> Limit {
    let short = failed.metric(Metric::PublishRate) < 0.9 * failed.point.rate;
    match failed.limit {
        Limit::None if short => Limit::Server,
        Limit::None if failed.metric(Metric::GoodDeadLetters) > 0.0 => Limit::Retries,
        Limit::None if failed.outgrows_window() => match failed.metric(Metric::WindowRetryShare) {
            0.5.. => Limit::Retries,
            _ => Limit::Window,
        },
        Limit::None if failed.metric(Metric::DownstreamUse) >= 0.7 => Limit::Downstream,
        Limit::None if failed.metric(Metric::WindowFull) > 0.0 => Limit::Window,
        Limit::None if failed.metric(Metric::WorkerUse) >= 0.3 => Limit::Workers,
        named => named,
    }
}
