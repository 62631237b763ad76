//! Measures cases on a real server.
//!
//! Every call blocks and brings its own threads, so use it outside an async runtime.

mod acks;
mod bounds;
mod checks;
mod clock;
mod crew;
mod error;
mod external;
mod generator;
mod incidents;
mod lanes;
mod machine;
mod messages;
mod names;
mod progress;
mod queue;
mod reckoning;
mod simulated;
mod site;
mod speedup;
mod tape;
mod timer;
mod trial;
mod watch;

pub use error::Error;
pub use progress::{Event, Phase, Progress};
pub use site::{Connect, Servers};
pub use speedup::SafeSpeedup;

use ackwise_experiment::result::{CaseResult, Engine, Environment, Results, Run, ServerFacts};
use ackwise_experiment::scenario::{Case, Plan, Scenario};
use error::Doing;
use jiff::Timestamp;
use lanes::Lanes;
use names::Names;
use site::{Blueprint, Site};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;
use trial::Trial;

/// The live engine. Throwaway servers start when first needed, and end when it is dropped.
pub struct Live {
    // Fields drop in this order: connections end before their servers.
    lanes: Lanes,
    control: Runtime,
    sites: Vec<Site>,
    servers: Servers,
    folder: PathBuf,
    speedup: f64,
    /// The length of a run with its drain, by the name of its case.
    expected: HashMap<String, Duration>,
    started: Timestamp,
    cancel: CancellationToken,
    on_event: Box<dyn Fn(Event<'_>)>,
}

impl Live {
    /// An engine for scenarios whose relative paths start from `folder`.
    pub fn new(servers: Servers, folder: impl Into<PathBuf>) -> Result<Self, Error> {
        let control = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            lanes: Lanes::start().doing("start threads")?,
            control: control.doing("start threads")?,
            sites: Vec::new(),
            servers,
            folder: folder.into(),
            speedup: 1.0,
            expected: HashMap::new(),
            started: Timestamp::now(),
            cancel: CancellationToken::new(),
            on_event: Box::new(|_| {}),
        })
    }

    /// Calls `on_event` with notices and progress.
    pub fn on_event(&mut self, on_event: impl Fn(Event<'_>) + 'static) {
        self.on_event = Box::new(on_event);
    }

    /// Divides every duration by `factor`, up to [`SafeSpeedup`]. Figures stay in the scenario's time.
    pub fn set_speedup(&mut self, factor: f64) {
        self.speedup = factor.max(1.0);
    }

    /// Estimates progress by these runs of the same cases, and tells how long all of them will
    /// take. Without them, a drain is known only once it is over.
    pub fn expect_as_long_as(&mut self, predicted: &[CaseResult]) -> Duration {
        let mut total = Duration::ZERO;
        for case in predicted {
            let warmup = Duration::from_nanos(case.scenario.load.window_start());
            let length = |run: &Run| {
                let end = run.timeline.last().map_or(0.0, |last| last.t).max(run.window_seconds);
                warmup + Duration::try_from_secs_f64(end).unwrap_or_default()
            };
            let all: Duration = case.runs.iter().map(length).sum();
            let mean = all.checked_div(case.runs.len() as u32);
            self.expected.extend(mean.map(|mean| (case.name.clone(), mean)));
            total += all;
        }
        total.div_f64(self.speedup)
    }

    /// Cancel this, from any thread, to end the current run and start no other.
    pub fn canceller(&self) -> CancellationToken {
        self.cancel.clone()
    }

    /// Measures a plan. If it is cancelled or fails on the way, the runs that finished are kept.
    pub fn run(&mut self, plan: &Plan) -> Result<Results, Error> {
        let (cases, ending) = self.run_cases(&plan.cases);
        match ending {
            Err(error) if cases.is_empty() => return Err(error),
            Ok(()) | Err(Error::Interrupted) => {}
            Err(ref error) => (self.on_event)(Event::Notice(&format!("Stopped early: {error}"))),
        }
        Ok(Results { interrupted: ending.is_err(), ..self.results(plan, cases) })
    }

    /// Measures every repeat of every case, or fails.
    pub fn measure(&mut self, cases: &[Case]) -> Result<Vec<CaseResult>, Error> {
        let (cases, ending) = self.run_cases(cases);
        ending.map(|()| cases)
    }

    /// A result of `plan` that holds cases which this engine has measured.
    pub fn results(&self, plan: &Plan, cases: Vec<CaseResult>) -> Results {
        let environment = Environment {
            started: Some(self.started),
            machine: Some(machine::describe()),
            server: match &self.servers {
                Servers::Own { urls, .. } => Some(urls.clone()),
                Servers::Throwaway(_) => None,
            },
            ..Environment::default()
        };
        Results { speedup: self.speedup, environment, ..Results::new(plan, Engine::Live, cases) }
    }

    fn run_cases(&mut self, cases: &[Case]) -> (Vec<CaseResult>, Result<(), Error>) {
        let mut measured = vec![(ServerFacts::default(), Vec::new()); cases.len()];
        let ending = self.check(cases).and_then(|sites| self.run_all(cases, &sites, &mut measured));
        if ending.is_err() {
            // An incident may have left a server stopped.
            self.sites.clear();
        }
        let finished = cases.iter().zip(measured).filter(|(_, (_, runs))| !runs.is_empty());
        (finished.map(|(case, (facts, runs))| CaseResult::new(case, facts, runs)).collect(), ending)
    }

    /// Refuses what cannot run, before anything does. Gives each case's throwaway server.
    fn check(&mut self, cases: &[Case]) -> Result<Vec<Option<Blueprint>>, Error> {
        let scenarios = || cases.iter().map(|case| &case.scenario);
        if self.speedup > 1.0 {
            let SafeSpeedup { factor: safe, reason } = SafeSpeedup::of(scenarios());
            if self.speedup > safe {
                return Err(Error::UnsafeSpeedup { asked: self.speedup, safe, reason });
            }
        }
        match &self.servers {
            Servers::Throwaway(locator) => {
                scenarios().try_for_each(checks::on_throwaway)?;
                Ok(Blueprint::of_all(scenarios(), locator, &self.folder)?
                    .into_iter()
                    .map(Some)
                    .collect())
            }
            Servers::Own { urls, connect, allow_capture } => {
                scenarios().try_for_each(checks::on_own)?;
                if self.sites.is_empty() {
                    self.sites.push(self.control.block_on(Site::own(urls, connect))?);
                }
                let site = &self.sites[0];
                scenarios().try_for_each(|scenario| checks::on_site(scenario, site))?;
                let names = Names::unique("probe".into());
                let capturing =
                    self.control.block_on(checks::capturing_streams(&site.control, &names))?;
                if !capturing.is_empty() && !allow_capture {
                    return Err(Error::AdvisoriesCaptured(capturing));
                }
                Ok(vec![None; cases.len()])
            }
        }
    }

    fn run_all(
        &mut self,
        cases: &[Case],
        blueprints: &[Option<Blueprint>],
        measured: &mut [(ServerFacts, Vec<Run>)],
    ) -> Result<(), Error> {
        let order = interleave(cases);
        let planned = |index: usize| {
            let Case { name, scenario, .. } = &cases[index];
            let expected = self.expected.get(name).copied();
            expected.unwrap_or_else(|| planned_time(scenario)).div_f64(self.speedup)
        };
        let mut planned_ahead: Duration = order.iter().map(|&(index, _)| planned(index)).sum();
        let mut unplanned = Duration::ZERO;
        for (finished, &(index, repeat)) in order.iter().enumerate() {
            let (case, began) = (&cases[index], Instant::now());
            planned_ahead -= planned(index);
            // Later runs are taken to drain and start as slowly as those so far.
            let later_runs = (order.len() - finished - 1) as u32;
            let later = planned_ahead
                + unplanned.checked_div(finished as u32).unwrap_or_default() * later_runs;
            let report = |phase, left: Option<Duration>| {
                let left = left
                    .or(Some(planned(index)).filter(|time| !time.is_zero()))
                    .map(|left| left.max(planned(index).saturating_sub(began.elapsed())) + later);
                (self.on_event)(Event::Progress(Progress {
                    case: &case.name,
                    finished,
                    runs: order.len(),
                    phase,
                    left,
                }));
            };
            let known = self.sites.iter().position(|site| site.blueprint == blueprints[index]);
            if let (None, Some(blueprint)) = (known, &blueprints[index]) {
                report(Phase::Preparing, None);
                self.sites.push(self.control.block_on(Site::throwaway(blueprint.clone()))?);
            }
            let trial = Trial {
                site: &self.sites[known.unwrap_or(self.sites.len() - 1)],
                lanes: &self.lanes,
                scenario: &case.scenario,
                seed: case.scenario.seed_of(repeat),
                speedup: self.speedup,
                folder: &self.folder,
                notice: &|text| (self.on_event)(Event::Notice(text)),
                report: &report,
            };
            let (run, facts) = self.control.block_on(trial.run(&self.cancel))?;
            measured[index].0 = facts;
            measured[index].1.push(run);
            unplanned += began.elapsed().saturating_sub(planned(index));
        }
        Ok(())
    }
}

/// Each case and repeat in running order: round by round, and every other round backwards, so
/// that a machine that drifts favours no case.
fn interleave(cases: &[Case]) -> Vec<(usize, u32)> {
    let rounds = cases.iter().map(|case| case.scenario.repeats).max().unwrap_or(0);
    let round = |repeat: u32| {
        let place =
            move |step| if repeat.is_multiple_of(2) { step } else { cases.len() - 1 - step };
        (0..cases.len()).map(move |step| (place(step), repeat))
    };
    (0..rounds)
        .flat_map(round)
        .filter(|&(index, repeat)| repeat < cases[index].scenario.repeats)
        .collect()
}

fn planned_time(scenario: &Scenario) -> Duration {
    Duration::from_nanos(scenario.load.window_end().unwrap_or(0))
}
