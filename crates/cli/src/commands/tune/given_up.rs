//! What becomes of the messages that some settings give up. The server parks none of them.

use ackwise_experiment::scenario::{DeadLetters, Retention, Scenario};
use ackwise_report::{Block, Note, Tone};
use ackwise_snapshot::{Target, shell_command};
use serde::Serialize;

#[derive(Debug, Serialize)]
pub(super) struct GivenUp {
    /// The service, if the figures assume that it runs.
    first: Option<Step>,
    /// Which messages nothing would keep.
    warning: Option<String>,
}

#[derive(Debug, Serialize)]
struct Step {
    command: String,
    why: &'static str,
}

impl GivenUp {
    /// It goes by the settings and not by a run, which may have met no message that fails for good.
    pub(super) fn under(scenario: &Scenario, target: &Target<'_>) -> Self {
        let command = shell_command("ackwise dlq serve", &[target.stream, target.consumer], &[]);
        let policy = scenario.policy();
        let exhausts = scenario.consumer.settings().max_deliver.is_some();
        let terminates =
            !policy.parks && (policy.max_attempts.is_some() || scenario.failures.permanent.0 > 0.0);
        let (why, warning) = match scenario.workers.dead_letters() {
            _ if !exhausts && !terminates => (None, None),
            DeadLetters::Worker => (
                Some(
                    "The workers park what they give up, but the server gives up a message whose \
                     last delivery goes unanswered, and the figures assume that the service parks it.",
                ),
                None,
            ),
            DeadLetters::Advisory => (
                Some(
                    "The figures assume that it runs. Without it, a message that is given up \
                     leaves no record.",
                ),
                (terminates && scenario.stream.retention != Retention::Limits).then(|| {
                    "Messages that the workers terminate would be dropped: this stream deletes them \
                     before the service can copy them. Let the workers park them, or fail with a NAK."
                        .into()
                }),
            ),
            DeadLetters::None => (
                None,
                Some(format!(
                    "Messages would be dropped: these settings give up on what keeps failing, and \
                     the scenario has no dead letters. To keep them, first start `{command}`."
                )),
            ),
        };
        Self { first: why.map(|why| Step { command, why }), warning }
    }

    pub(super) fn matters(&self) -> bool {
        self.first.is_some() || self.warning.is_some()
    }

    pub(super) fn blocks(&self) -> Vec<Block> {
        let step = self.first.iter().flat_map(|Step { command, why }| {
            let text = format!("First start the dead-letter service, and keep it running. {why}");
            [Block::Text(text), Block::Code(command.clone())]
        });
        let warn = |text| Block::Notes(vec![Note::new("Warning", text).toned(Tone::Bad)]);
        step.chain(self.warning.as_ref().map(warn)).collect()
    }
}
