//! `ackwise run` on real servers. Only counts and lower bounds on time are asserted, so that a busy
//! machine cannot fail a test.

mod accounting;
mod external;
mod incidents;
mod input;
mod own_server;

use crate::support::{Launch, Ran, ackwise};
use ackwise_experiment::fate::{Fates, Verdict};
use ackwise_experiment::metric::Metric;
use ackwise_experiment::result::{CaseResult, Results};
use ackwise_experiment::scenario::Scenario;
use std::process::Command;
use tempfile::TempDir;

/// A scenario in a folder of its own.
struct Bench {
    folder: TempDir,
}

impl Bench {
    fn new(scenario: &str) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("s.toml"), scenario).unwrap();
        std::fs::create_dir(folder.path().join("tmp")).unwrap();
        Self { folder }
    }

    /// However late the generator is, the run stays valid.
    fn command(&self, arguments: &str) -> Command {
        let mut command =
            ackwise(&format!("run s.toml --out out --set load.max_lateness=1h {arguments}"));
        command.current_dir(self.folder.path()).env("TMPDIR", self.folder.path().join("tmp"));
        command
    }

    #[track_caller]
    fn exits(&self, arguments: &str, code: i32) -> Ran {
        self.command(arguments).exits(code)
    }

    /// The saved result, in which every case's messages must add up.
    #[track_caller]
    fn results(&self) -> Results {
        use Metric::{Acked, Completed, DeadLettered, Lost, Published, Unfinished};
        let results = Results::read(&self.folder.path().join("out")).unwrap();
        for run in results.cases.iter().flat_map(|case| &case.runs) {
            let ends = [Completed, Acked, DeadLettered, Unfinished, Lost];
            let ended: f64 = ends.iter().filter_map(|metric| run.metrics.get(metric)).sum();
            assert_eq!(run.metrics[&Published], ended, "{:#?}", run.metrics);
        }
        results
    }

    #[track_caller]
    fn cases(&self, arguments: &str, code: i32) -> Vec<CaseResult> {
        self.exits(arguments, code);
        self.results().cases
    }

    fn has_left_files(&self) -> bool {
        self.folder.path().join("tmp").read_dir().unwrap().next().is_some()
    }
}

#[track_caller]
fn assert_counts(case: &CaseResult, expected: &[(Metric, u32)]) {
    for &(metric, count) in expected {
        assert_eq!(
            case.metric(metric),
            Some(count.into()),
            "{metric} of {}: {:#?}",
            case.name,
            case.metrics
        );
    }
}

/// The deliveries and dead letters that the fates of the first `messages` decide.
fn destined(scenario: &Scenario, messages: u32, attempts: u32) -> (u32, u32) {
    let fates = Fates::new(scenario, scenario.seed);
    let (mut deliveries, mut dead_letters) = (0, 0);
    for number in 0..messages {
        let verdict = |attempt| fates.of(number, attempt, 0, 1).verdict;
        let ends =
            |attempt: &u32| matches!(verdict(*attempt), Verdict::Success | Verdict::Permanent);
        let last = (1..=attempts).find(ends).unwrap_or(attempts);
        deliveries += last;
        dead_letters += u32::from(verdict(last) != Verdict::Success);
    }
    (deliveries, dead_letters)
}
