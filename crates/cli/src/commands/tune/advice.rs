//! What to do, and how to undo it.

use super::given_up::GivenUp;
use ackwise_experiment::scenario::{Case, Plan, Scenario};
use ackwise_loadgen::search::tune::{Difference, Tuning};
use ackwise_report::{Block, Section};
use ackwise_snapshot::{Change, Consumer, Saved, Target};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "The printed commands")]
pub(super) struct Names {
    /// Your stream's name [default: from the scenario]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// Your consumer's name [default: from the scenario]
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Advice {
    #[serde(flatten)]
    given_up: GivenUp,
    /// `None` when only the workers change.
    consumer: Option<Edits>,
    workers: Vec<Difference>,
    /// Whether the commands hold STREAM or CONSUMER in place of a name.
    placeholders: bool,
}

#[derive(Debug, Serialize)]
struct Edits {
    apply: String,
    rollback: String,
    nack: String,
    nack_rollback: String,
}

impl Advice {
    /// `None` if there is nothing to do.
    pub(super) fn new(tuning: &Tuning, names: &Names, plan: &Plan) -> Option<Self> {
        let (today, best) = (&tuning.current.scenario, &tuning.best);
        let saved = saved_consumer(today, plan);
        // `ackwise init` gives a scenario the title of its consumer.
        let titled = today.description.split_once(" > ");
        let titled = titled.filter(|(stream, name)| !stream.contains(' ') && !name.contains(' '));
        let stream = (names.stream.as_deref())
            .or(saved.as_ref().and_then(|saved| saved.stream.as_deref()))
            .or(today.stream.name.as_deref().or(titled.map(|title| title.0)));
        let consumer = (names.consumer.as_deref())
            .or(saved.as_ref().and_then(|saved| saved.name.as_deref()))
            .or(today.consumer.name.as_deref().or(titled.map(|title| title.1)));
        // A whole configuration fits only the consumer that it was saved from.
        let same = saved.as_ref().filter(|saved| saved.name.as_deref() == consumer);
        let target = Target {
            stream: stream.unwrap_or("STREAM"),
            consumer: consumer.unwrap_or("CONSUMER"),
            config: same.and_then(|saved| saved.config.as_ref()),
        };
        let given_up = GivenUp::under(&best.scenario, &target);
        let change =
            Change::new(target, &today.consumer.settings(), &best.scenario.consumer.settings());
        let workers = best.changes.iter().filter(|change| change.key.starts_with("workers."));
        (!best.changes.is_empty() || given_up.matters()).then(|| Self {
            placeholders: (change.is_some() || given_up.matters())
                && stream.and(consumer).is_none(),
            given_up,
            consumer: change.map(|Change { apply, rollback, .. }| Edits {
                apply: apply.command,
                rollback: rollback.command,
                nack: apply.nack,
                nack_rollback: rollback.nack,
            }),
            workers: workers.cloned().collect(),
        })
    }

    pub(super) fn sections(&self) -> [Section; 2] {
        let (mut apply, mut undo) = (self.given_up.blocks(), Vec::new());
        if let Some(edits) = &self.consumer {
            apply.extend([
                Block::Text("Edit the consumer:".into()),
                Block::Code(edits.apply.clone()),
                Block::Text("Or, with NACK:".into()),
                Block::Code(edits.nack.trim_end().into()),
            ]);
            undo.push(Block::Code(edits.rollback.clone()));
            let was =
                edits.nack_rollback.lines().filter(|line| !edits.nack.lines().any(|l| l == *line));
            let was = was.map(str::trim).collect::<Vec<_>>().join(", ");
            undo.push(Block::Text(format!("With NACK: {was}.")));
        }
        if !self.workers.is_empty() {
            let list = |side: fn(&Difference) -> &Value| {
                let each = self.workers.iter().map(|change| in_words(change.key, side(change)));
                each.collect::<Vec<_>>().join("; ")
            };
            apply.push(Block::Text(format!("In the workers: {}.", list(|change| &change.to))));
            undo.push(Block::Text(format!("In the workers: {}.", list(|change| &change.from))));
        }
        if self.placeholders {
            apply.push(Block::Text("--stream and --consumer fill in the names.".into()));
        }
        [Section::new("What to do", apply), Section::new("To roll back", undo)]
    }
}

/// The plan has read this file already, so it only fails if the file has changed since.
fn saved_consumer(today: &Scenario, plan: &Plan) -> Option<Consumer> {
    let saved = Saved::read_file(&plan.folder.join(today.consumer.from.as_ref()?)).ok()?;
    saved.consumer(today.consumer.name.as_deref()).ok().cloned()
}

fn in_words(key: &str, value: &Value) -> String {
    let value = Case::label(value);
    match (key.trim_start_matches("workers."), value.as_str()) {
        ("count", _) => format!("run {value} of them"),
        ("prefetch", "auto") => "leave the prefetch to the pool".into(),
        ("prefetch", _) => format!("fetch at most {value} at a time, running ones included"),
        ("on_failure", "delay") => "answer a failure with a delayed NAK".into(),
        ("on_failure", "nak") => "answer a failure with a plain NAK".into(),
        ("on_failure", _) => "leave a failure unanswered".into(),
        ("retry_delays", "null") => "drop the retry delays".into(),
        ("retry_delays", _) => format!("delay retries by {value}, repeating the last"),
        ("max_attempts", "null") => "leave the attempts to MaxDeliver".into(),
        ("max_attempts", _) => format!("give up after {value} attempts"),
        (key, _) => format!("set {key} to {value}"),
    }
}
