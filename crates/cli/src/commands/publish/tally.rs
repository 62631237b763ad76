//! Counts outcomes, and says how the run went.

use crate::exit::{Exit, Outcome};
use crate::output;
use ackwise_publisher::{PublishError, Refusal};
use ackwise_text::printable;
use indicatif::{ProgressBar, ProgressFinish};
use parking_lot::Mutex;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio_util::sync::CancellationToken;

const LISTED_IN_JSON: usize = 100_000;
const LISTED_AS_TEXT: usize = 10;

#[derive(Default, Serialize)]
struct Counts {
    /// Confirmed, duplicates included.
    published: u64,
    duplicates: u64,
    publish_failed: u64,
    unconfirmed: u64,
    seconds: f64,
    publish_rate: f64,
    stopped_early: bool,
    /// The highest line or message number that has an outcome.
    last_number: u64,
    failures: Vec<Failed>,
}

#[derive(Serialize)]
struct Failed {
    number: u64,
    error: String,
}

#[derive(Clone)]
pub(super) struct Tally {
    /// What a number counts: lines or messages.
    unit: &'static str,
    counts: Arc<Mutex<Counts>>,
    outage: CancellationToken,
}

impl Tally {
    pub(super) fn new(unit: &'static str) -> Self {
        Self { unit, counts: Arc::default(), outage: CancellationToken::new() }
    }

    pub(super) fn record(&self, number: u64, outcome: ackwise_publisher::Outcome) {
        let mut counts = self.counts.lock();
        let error = match outcome {
            Ok(stored) => {
                counts.published += 1;
                counts.duplicates += u64::from(stored.duplicate);
                counts.last_number = counts.last_number.max(number);
                return;
            }
            Err(error) => error,
        };
        match error {
            PublishError::Refused(_) => counts.publish_failed += 1,
            PublishError::Unconfirmed { .. } => counts.unconfirmed += 1,
        }
        if !matches!(
            error,
            PublishError::Refused(Refusal::Server { .. } | Refusal::TooLarge { .. })
        ) {
            self.outage.cancel();
        }
        counts.list(number, error.to_string());
    }

    /// Counts a line that was not sent.
    pub(super) fn reject(&self, number: u64, problem: String) {
        let mut counts = self.counts.lock();
        counts.publish_failed += 1;
        counts.list(number, problem);
    }

    /// Ends when a failure shows that sending more is pointless.
    pub(super) async fn outage(&self) {
        self.outage.cancelled().await;
    }

    /// Never ends. Shows nothing in the first second, or unless standard error is a terminal.
    pub(super) async fn show_progress(&self) {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            bar.set_message(format!("{} stored", self.counts.lock().published));
        }
    }

    pub(super) fn conclude(&self, elapsed: Duration, is_whole: bool, as_json: bool) -> Outcome {
        let counts = &mut *self.counts.lock();
        counts.seconds = elapsed.as_secs_f64();
        counts.publish_rate = counts.published as f64 / counts.seconds.max(1e-9);
        counts.stopped_early = !is_whole;
        counts.failures.sort_by_key(|failed| failed.number);
        let Counts { published, duplicates, publish_failed, unconfirmed, .. } = *counts;
        if as_json {
            output::json(counts)?;
        } else {
            output::answer(format_args!(
                "{published} stored ({duplicates} of them already there), {publish_failed} refused, \
                 {unconfirmed} unconfirmed, in {:.2} s: {:.0} a second.",
                counts.seconds, counts.publish_rate
            ))?;
        }
        for Failed { number, error } in counts.failures.iter().take(LISTED_AS_TEXT) {
            output::note(format_args!("{} {number}: {}", self.unit, printable(error)));
        }
        if counts.failures.len() > LISTED_AS_TEXT && !as_json {
            output::note("There are more, which --json lists.");
        }
        if !is_whole {
            output::note(format_args!(
                "Stopped early: nothing after {} {} was sent.",
                self.unit, counts.last_number
            ));
        }
        Ok(match (unconfirmed, publish_failed) {
            (0, 0) if is_whole => Exit::Fine,
            (0, 1..) => Exit::Failed,
            _ => Exit::CouldNotTell,
        })
    }
}

impl Counts {
    fn list(&mut self, number: u64, error: String) {
        self.last_number = self.last_number.max(number);
        if self.failures.len() < LISTED_IN_JSON {
            self.failures.push(Failed { number, error });
        }
    }
}
