//! Chooses entries.

use crate::{Entry, Reason, Via};
use ackwise_api::covers;
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;

/// An entry matches when every condition that is set holds. The default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Any of these ids; no condition if empty.
    pub ids: BTreeSet<u64>,
    /// No id above this one. [`Report::through`](crate::Report::through) of a dry run, put here,
    /// spares what has been parked since.
    pub through: Option<u64>,
    /// The consumer that gave it up.
    pub consumer: Option<String>,
    /// The original subject, in which `*` and `>` are wildcards.
    pub subject: Option<String>,
    /// Why it was parked.
    pub reason: Option<Reason>,
    /// Who parked it.
    pub via: Option<Via>,
    /// The whole business key.
    pub key: Option<String>,
    /// Part of the last error.
    pub error: Option<String>,
    /// Parked at or after this time.
    pub since: Option<Timestamp>,
    /// Parked before this time.
    pub until: Option<Timestamp>,
}

impl Filter {
    /// Whether `entry` meets every condition.
    pub fn matches(&self, entry: &Entry) -> bool {
        let letter = &entry.letter;
        (self.ids.is_empty() || self.ids.contains(&entry.id))
            && self.through.is_none_or(|through| entry.id <= through)
            && self.consumer.as_ref().is_none_or(|consumer| *consumer == letter.origin.consumer)
            && self.subject.as_ref().is_none_or(|pattern| covers(pattern, &letter.subject))
            && self.reason.as_ref().is_none_or(|reason| *reason == letter.reason)
            && self.via.is_none_or(|via| via == entry.via)
            && (self.key.is_none() || self.key == letter.key)
            && (self.error.as_ref())
                .is_none_or(|part| letter.error.as_ref().is_some_and(|all| all.contains(part)))
            && self.since.is_none_or(|since| entry.parked >= since)
            && self.until.is_none_or(|until| entry.parked < until)
    }

    /// The conditions that are set, for the audit record. That record lists the ids by itself.
    pub(crate) fn conditions(&self) -> Map<String, Value> {
        let conditions = [
            ("named_ids", json!(Some(self.ids.len()).filter(|count| *count > 0))),
            ("through", json!(self.through)),
            ("consumer", json!(self.consumer)),
            ("subject", json!(self.subject)),
            ("reason", json!(self.reason.as_ref().map(Reason::as_str))),
            ("via", json!(self.via.map(Via::as_str))),
            ("key", json!(self.key)),
            ("error", json!(self.error)),
            ("since", json!(self.since)),
            ("until", json!(self.until)),
        ];
        let set = conditions.into_iter().filter(|(_, value)| !value.is_null());
        set.map(|(name, value)| (name.to_owned(), value)).collect()
    }
}
