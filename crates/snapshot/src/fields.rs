//! Typed access to the fields of a JSON object, however its keys are spelled.

use crate::{Error, duration};
use jiff::Timestamp;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::time::Duration;

/// An object, or the lack of one. `ack_wait` also finds NACK's `ackWait`.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub(crate) Option<&'a Map<String, Value>>);

impl<'a> Fields<'a> {
    pub(crate) fn of(value: &'a Value) -> Self {
        Self(value.as_object())
    }

    fn find(self, key: &str) -> Option<&'a Value> {
        fn letters(key: &str) -> impl Iterator<Item = u8> {
            key.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
        }
        let map = self.0?;
        let respelled = || map.iter().find(|(other, _)| letters(other).eq(letters(key)));
        map.get(key).or_else(|| respelled().map(|(_, value)| value))
    }

    /// Whether the key is there, even as the `null` that `jq` writes for a field left at its default.
    pub(crate) fn has(self, key: &str) -> bool {
        self.find(key).is_some()
    }

    pub(crate) fn has_any(self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }

    pub(crate) fn get(self, key: &str) -> Option<&'a Value> {
        self.find(key).filter(|value| !value.is_null())
    }

    pub(crate) fn object(self, key: &str) -> Self {
        Self(self.get(key).and_then(Value::as_object))
    }

    /// The object under `key` or, where `jq` has flattened it, this one.
    pub(crate) fn object_or_self(self, key: &str) -> Self {
        Self(self.object(key).0.or(self.0))
    }

    /// A lone value counts as a list of one.
    pub(crate) fn list(self, key: &str) -> &'a [Value] {
        self.get(key).map_or(&[], |value| {
            value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
        })
    }

    pub(crate) fn text(self, key: &str) -> Option<String> {
        self.get(key).and_then(scalar_text)
    }

    pub(crate) fn texts(self, key: &str) -> Vec<String> {
        self.list(key).iter().filter_map(scalar_text).collect()
    }

    pub(crate) fn text_map(self, key: &str) -> BTreeMap<String, String> {
        let entries = self.object(key).0.into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.clone(), scalar_text(value)?))).collect()
    }

    pub(crate) fn flag(self, key: &str) -> Option<bool> {
        self.get(key)?.as_bool()
    }

    /// Go's zero time stands for none.
    pub(crate) fn time(self, key: &str) -> Option<Timestamp> {
        self.get(key)?.as_str()?.parse().ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
    }

    pub(crate) fn integer(self, key: &str) -> Result<Option<i128>, Error> {
        let read = |value| {
            integer(value).ok_or_else(|| wrong(key, format!("{value} is not a whole number")))
        };
        self.get(key).map(read).transpose()
    }

    pub(crate) fn count(self, key: &str) -> Result<Option<u64>, Error> {
        let read = |number: i128| match number {
            0.. => Ok(u64::try_from(number).unwrap_or(u64::MAX)),
            _ => Err(wrong(key, format!("{number} is negative"))),
        };
        self.integer(key)?.map(read).transpose()
    }

    /// A limit, where zero and below mean none.
    pub(crate) fn limit(self, key: &str) -> Result<Option<u64>, Error> {
        Ok(self
            .integer(key)?
            .and_then(|limit| u64::try_from(limit).ok())
            .filter(|limit| *limit > 0))
    }

    pub(crate) fn duration(self, key: &str) -> Result<Option<Duration>, Error> {
        self.get(key).map(|value| duration_of(key, value)).transpose()
    }

    pub(crate) fn durations(self, key: &str) -> Result<Vec<Duration>, Error> {
        self.list(key).iter().map(|value| duration_of(key, value)).collect()
    }

    /// One of a few words, whatever its case and spacing.
    pub(crate) fn choice<T: Copy>(
        self,
        key: &str,
        words: &[(&str, T)],
    ) -> Result<Option<T>, Error> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let plain = text.to_lowercase().replace([' ', '_'], "");
        let found = words.iter().find(|(word, _)| *word == plain).map(|(_, choice)| Some(*choice));
        found.ok_or_else(|| {
            let words: Vec<_> = words.iter().map(|(word, _)| *word).collect();
            wrong(key, format!("{text:?} is not one of {}", words.join(", ")))
        })
    }

    /// Fails if this is the server's refusal of a request.
    pub(crate) fn check_reply(self) -> Result<(), Error> {
        let error = self.object("error");
        let Some(description) = error.text("description") else { return Ok(()) };
        let code = error.count("err_code")?.or(error.count("code")?).unwrap_or_default();
        Err(Error::Api { code, description })
    }
}

pub(crate) fn wrong(field: &str, problem: impl ToString) -> Error {
    Error::Value { field: field.to_owned(), problem: problem.to_string() }
}

fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// `jq` writes large integers as floats.
fn integer(value: &Value) -> Option<i128> {
    let rounded = || value.as_f64().filter(|float| float.fract() == 0.0).map(|float| float as i128);
    let exact = value.as_number().and_then(serde_json::Number::as_i128);
    exact.or_else(rounded).or_else(|| value.as_str()?.trim().parse().ok())
}

/// A number is nanoseconds, as in the API; text has a unit.
fn duration_of(key: &str, value: &Value) -> Result<Duration, Error> {
    if let Some(text) = value.as_str() {
        return duration::parse(text).map_err(|error| wrong(key, error));
    }
    match integer(value) {
        Some(nanos @ 0..) => Ok(Duration::from_nanos(nanos.min(i64::MAX.into()) as u64)),
        _ => Err(wrong(key, format!("{value} is not a whole, positive number of nanoseconds"))),
    }
}
