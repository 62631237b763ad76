//! How long the confirmation takes, by the model's runs of the same cases.

use crate::output;
use ackwise_experiment::result::{CaseResult, Run};
use ackwise_loadgen::live::{Event, Progress};
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

pub(super) struct Countdown {
    /// For each case, the length of each run that has not begun.
    ahead: BTreeMap<String, VecDeque<Duration>>,
    /// How many runs came before the present one, and when it should end.
    running: Option<(usize, Instant)>,
}

impl Countdown {
    pub(super) fn new(predicted: &[CaseResult], speedup: f64) -> Self {
        let lengths = |case: &CaseResult| {
            let warmup = Duration::from_nanos(case.scenario.load.window_start());
            let length = |run: &Run| {
                let end = run.timeline.last().map_or(0.0, |last| last.t).max(run.window_seconds);
                (warmup + Duration::from_secs_f64(end)).div_f64(speedup)
            };
            (case.name.clone(), case.runs.iter().map(length).collect())
        };
        Self { ahead: predicted.iter().map(lengths).collect(), running: None }
    }

    pub(super) fn left(&self) -> Duration {
        let present = self.running.map(|(_, ends)| ends.saturating_duration_since(Instant::now()));
        self.ahead.values().flatten().chain(&present).sum()
    }

    /// Notes which run is going on, and tells whether it is a new one.
    fn begins(&mut self, case: &str, finished: usize) -> bool {
        let is_new = self.running.is_none_or(|(before, _)| before != finished);
        if is_new {
            let length = self.ahead.get_mut(case).and_then(VecDeque::pop_front);
            self.running = Some((finished, Instant::now() + length.unwrap_or_default()));
        }
        is_new
    }

    /// Shows progress by this estimate. The engine's own knows of a drain only once it is over.
    pub(super) fn display(self) -> anyhow::Result<impl Fn(Event<'_>) + 'static> {
        let total = self.left();
        let bar = ProgressBar::new(total.as_millis() as u64)
            .with_style(ProgressStyle::with_template("{bar:20} {wide_msg}")?)
            .with_finish(ProgressFinish::AndClear);
        let countdown = RefCell::new(self);
        Ok(move |event: Event<'_>| match event {
            Event::Notice(text) => bar.suspend(|| output::note(text)),
            Event::Progress(Progress { case, finished, runs, phase, .. }) => {
                let is_new = countdown.borrow_mut().begins(case, finished);
                let (run, left) = (finished + 1, countdown.borrow().left());
                bar.set_position(total.saturating_sub(left).as_millis() as u64);
                let left = HumanDuration(left);
                bar.set_message(format!("{run}/{runs} {phase}, about {left} left: {case}"));
                if is_new && bar.is_hidden() {
                    output::note(format_args!("Run {run}/{runs}, about {left} left: {case}"));
                }
            }
        })
    }
}
