//! Tells a mistyped filter from one that has nothing to match today.

use crate::{DeadLetters, Entry, Error, Filter, Payloads, Reason};
use ackwise_api::covers;
use futures_util::StreamExt;
use std::collections::BTreeSet;

/// How many values are kept to suggest from: each entry can have a subject of its own.
const MOST_KNOWN: usize = 10_000;
const MOST_NAMED: usize = 12;

#[derive(Clone, Copy)]
enum Field {
    Reason,
    Consumer,
    Subject,
    Key,
    Error,
}

/// One condition of a filter, which nothing has borne out yet.
struct Doubt<'a> {
    field: Field,
    typed: &'a str,
    known: BTreeSet<String>,
}

impl DeadLetters {
    /// Fails with [`Error::UnknownValue`] if a value in `filter` looks mistyped: no entry has it,
    /// and it is no built-in reason, no consumer of the source, and no subject that the source or
    /// a consumer names. Each value is judged alone. It reads until all are found, and writes
    /// nothing.
    pub async fn check(&self, filter: &Filter) -> Result<(), Error> {
        let mut doubts = Doubt::all(filter);
        let mut entries = self.entries(Payloads::Skip);
        while !doubts.is_empty() {
            match entries.next().await {
                Some(Ok(entry)) => doubts.retain_mut(|doubt| !doubt.is_settled_by(&entry)),
                Some(Err(Error::Unreadable { .. })) => {}
                Some(Err(error)) => return Err(error),
                None => break,
            }
        }
        for mut doubt in doubts {
            let names = self.names_in_source(doubt.field).await?;
            if !names.iter().any(|name| doubt.is_met_by(name)) {
                doubt.known.extend(names);
                return Err(doubt.into_error());
            }
        }
        Ok(())
    }

    async fn names_in_source(&self, field: Field) -> Result<Vec<String>, Error> {
        let (api, source) = (&self.0.api, &self.0.source);
        if !matches!(field, Field::Consumer | Field::Subject) {
            return Ok(Vec::new());
        }
        // Dead letters can outlive their source.
        let Some(stream) = api.find_stream(source).await? else { return Ok(Vec::new()) };
        let consumers = api.consumers(source).await?;
        Ok(match field {
            Field::Consumer => consumers.into_iter().map(|consumer| consumer.name).collect(),
            _ => (consumers.iter().flat_map(|consumer| consumer.config.filters()))
                .filter(|filter| *filter != ">")
                .map(str::to_owned)
                .chain(stream.config.subjects)
                .collect(),
        })
    }
}

impl<'a> Doubt<'a> {
    fn all(filter: &'a Filter) -> Vec<Self> {
        let own_reason = filter.reason.as_ref().filter(|it| matches!(it, Reason::Other(_)));
        let built_in = Reason::KNOWN.iter().map(Reason::to_string).collect();
        [
            (Field::Reason, own_reason.map(Reason::as_str), built_in),
            (Field::Consumer, filter.consumer.as_deref(), BTreeSet::new()),
            (Field::Subject, filter.subject.as_deref(), BTreeSet::new()),
            (Field::Key, filter.key.as_deref(), BTreeSet::new()),
            (Field::Error, filter.error.as_deref(), BTreeSet::new()),
        ]
        .into_iter()
        .filter_map(|(field, typed, known)| Some(Self { field, typed: typed?, known }))
        .collect()
    }

    fn is_met_by(&self, value: &str) -> bool {
        match self.field {
            Field::Subject => covers(self.typed, value),
            Field::Error => value.contains(self.typed),
            _ => value == self.typed,
        }
    }

    fn is_settled_by(&mut self, entry: &Entry) -> bool {
        let letter = &entry.letter;
        let value = match self.field {
            Field::Reason => Some(letter.reason.as_str()),
            Field::Consumer => Some(letter.origin.consumer.as_str()),
            Field::Subject => (!entry.payload_gone).then_some(letter.subject.as_str()),
            Field::Key => letter.key.as_deref(),
            Field::Error => letter.error.as_deref(),
        };
        let Some(value) = value else { return false };
        // A key that is nearly the same belongs to another order, so none is suggested.
        let is_name = !matches!(self.field, Field::Key | Field::Error);
        if is_name && self.known.len() < MOST_KNOWN && !self.known.contains(value) {
            self.known.insert(value.to_owned());
        }
        self.is_met_by(value)
    }

    fn into_error(self) -> Error {
        let nearest = ackwise_text::nearest(self.typed, self.known.iter().map(String::as_str));
        let named: Vec<_> = self.known.iter().take(MOST_NAMED).map(String::as_str).collect();
        let hint = match nearest {
            Some(name) => format!("did you mean `{name}`?"),
            None if named.is_empty() => "check its spelling and letter case".into(),
            None => format!("known ones include {}", named.join(", ")),
        };
        let field = match self.field {
            Field::Reason => "reason",
            Field::Consumer => "consumer",
            Field::Subject => "subject",
            Field::Key => "key",
            Field::Error => "error text",
        };
        Error::UnknownValue { field, value: self.typed.to_owned(), hint }
    }
}
