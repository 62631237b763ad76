//! What a run calls its stream, consumer and subjects.

use ackwise_experiment::scenario::Scenario;
use ackwise_leftovers::Kind;

#[derive(Clone, Debug)]
pub(super) struct Names {
    pub(super) id: String,
    pub(super) stream: String,
    pub(super) consumer: String,
    /// For messages that bring no subject.
    pub(super) subject: String,
    /// Goes before the subjects of real messages on the user's servers, where those are in use.
    pub(super) prefix: Option<String>,
}

impl Names {
    /// Names that nothing else on the user's servers has. `id` is unique.
    pub(super) fn unique(id: String) -> Self {
        Self {
            stream: Kind::Run.stream(&id),
            consumer: Kind::Run.consumer().into(),
            subject: format!("ackwise.run.{id}.load"),
            prefix: Some(format!("ackwise.run.{id}.")),
            id,
        }
    }

    /// The scenario's own names, on a server that holds nothing else. Short ones by default, since
    /// they travel with every message and ack.
    pub(super) fn pinned(scenario: &Scenario) -> Self {
        let or =
            |given: &Option<String>, default: &str| given.as_deref().unwrap_or(default).to_owned();
        Self {
            id: String::new(),
            stream: or(&scenario.stream.name, "LOAD"),
            consumer: or(&scenario.consumer.name, Kind::Run.consumer()),
            subject: or(&scenario.stream.subject, "load"),
            prefix: None,
        }
    }
}
