//! The `[tune]` table.

use super::units::{Share, Time};
use super::{Invalid, Workers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MOST_VALUES: usize = 200;

/// What `ackwise tune` may try, and what its answer must withstand. Other commands ignore it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Tune {
    /// Deadlines to try without a backoff list.
    pub ack_wait: Option<Choice<Time>>,
    /// Backoff lists to try. An empty one stands for the deadlines of `ack_wait`.
    pub backoff: Option<Choice<Vec<Time>>>,
    /// The workers' retry schedules to try.
    pub retry_delays: Option<Choice<Vec<Time>>>,
    /// Delivery limits to try; -1 is unlimited.
    pub max_deliver: Option<Choice<i32>>,
    /// The workers' own attempt budgets to try.
    pub max_attempts: Option<Choice<i32>>,
    /// Windows to try; -1 is unlimited.
    pub max_ack_pending: Option<Choice<i32>>,
    /// Prefetch sizes to try.
    pub prefetch: Option<Choice<i32>>,
    /// Worker counts to try.
    pub workers: Option<Choice<i32>>,
    /// Settings that stay as they are.
    pub keep: Vec<Knob>,
    /// How much more load the expectations must hold under.
    pub more_load: Share,
    /// How much slower the handler is under that load.
    pub slower_handler: Share,
    /// How many workers may die for good.
    pub lost_workers: u32,
    /// The longest that a dead worker's messages may wait. 1m by default, or twice the slowest
    /// handler for workers without heartbeats.
    pub crash_recovery: Option<Time>,
}

impl Default for Tune {
    fn default() -> Self {
        Self {
            ack_wait: None,
            backoff: None,
            retry_delays: None,
            max_deliver: None,
            max_attempts: None,
            max_ack_pending: None,
            prefetch: None,
            workers: None,
            keep: Vec::new(),
            more_load: Share(0.2),
            slower_handler: Share(0.2),
            lost_workers: 1,
            crash_recovery: None,
        }
    }
}

/// A setting that `tune` can turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Knob {
    /// `workers.count`.
    Workers,
    /// `consumer.ack_wait` and `consumer.backoff`, which both set deadlines.
    #[serde(alias = "backoff")]
    AckWait,
    /// `workers.retry_delays` and `workers.on_failure`.
    RetryDelays,
    /// `consumer.max_deliver`.
    MaxDeliver,
    /// `workers.max_attempts`.
    MaxAttempts,
    /// `consumer.max_ack_pending`.
    MaxAckPending,
    /// `workers.prefetch`.
    Prefetch,
}

/// The values that a setting may take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write one value, a [list] of values, or { min = ..., max = ... }, \
                 each as this setting is written elsewhere"
)]
pub enum Choice<T> {
    /// Each of these.
    List(Vec<T>),
    /// Only this.
    One(T),
    /// Both ends, and round values between them.
    Range {
        /// The lowest.
        min: T,
        /// The highest.
        max: T,
    },
}

impl<T: Clone + Ord> Choice<T> {
    /// The values, given the round ones that a range picks from.
    pub fn values(&self, round: impl IntoIterator<Item = T>) -> Vec<T> {
        match self {
            Self::List(values) => values.clone(),
            Self::One(value) => vec![value.clone()],
            Self::Range { min, max } => {
                let within = round.into_iter().filter(|value| min < value && value < max);
                within.chain([min.clone(), max.clone()]).collect()
            }
        }
    }
}

impl Tune {
    pub(super) fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let real = |time: &Time| !time.0.is_zero();
        self.check("ack_wait", Knob::AckWait, &self.ack_wait, real, "a deadline cannot be 0")?;
        let backoff = self.backoff.clone().filter(|choice| *choice != Choice::List(Vec::new()));
        let deadlines = |list: &Vec<Time>| list.iter().all(real);
        self.check("backoff", Knob::AckWait, &backoff, deadlines, "a deadline cannot be 0")?;
        let (delays, problem) = (&self.retry_delays, "a schedule needs at least one delay");
        self.check("retry_delays", Knob::RetryDelays, delays, |list| !list.is_empty(), problem)?;
        for (key, lists) in [("tune.backoff", &self.backoff), ("tune.retry_delays", delays)] {
            if matches!(lists, Some(Choice::Range { .. })) {
                return Err(Invalid::new(key, "list the schedules to try; they have no range"));
            }
        }
        for (key, knob, choice, unlimited, most) in [
            ("max_deliver", Knob::MaxDeliver, &self.max_deliver, true, 1_000_000),
            ("max_attempts", Knob::MaxAttempts, &self.max_attempts, false, 1_000_000),
            ("max_ack_pending", Knob::MaxAckPending, &self.max_ack_pending, true, 1_000_000_000),
            ("prefetch", Knob::Prefetch, &self.prefetch, false, 1_000_000),
            ("workers", Knob::Workers, &self.workers, false, Workers::MOST as i32),
        ] {
            let listed = unlimited && !matches!(choice, Some(Choice::Range { .. }));
            let fits = |&n: &i32| (1..=most).contains(&n) || listed && n == -1;
            self.check(key, knob, choice, fits, &format!("write 1 to {most}"))?;
        }
        Ok(())
    }

    fn check<T: Clone + Ord>(
        &self,
        key: &str,
        knob: Knob,
        choice: &Option<Choice<T>>,
        fits: impl Fn(&T) -> bool,
        problem: &str,
    ) -> Result<(), Invalid> {
        let Some(choice) = choice else { return Ok(()) };
        let values = choice.values([]);
        let problem = match choice {
            _ if self.keep.contains(&knob) => "`keep` names this setting too; remove one".into(),
            Choice::Range { min, max } if min > max => "`min` is above `max`".into(),
            _ if !(1..=MOST_VALUES).contains(&values.len()) => {
                format!("list 1 to {MOST_VALUES} values")
            }
            _ if !values.iter().all(fits) => problem.into(),
            _ => return Ok(()),
        };
        Err(Invalid::new(format!("tune.{key}"), problem))
    }
}
