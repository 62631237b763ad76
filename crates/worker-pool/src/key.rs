//! Where a message's business key is found.

use crate::{Error, Job};
use serde_json::Value;
use std::fmt;
use std::sync::Arc;

type Finder = dyn Fn(&Job) -> Option<String> + Send + Sync;

/// Where to find what a message is about, such as an order number. An empty key counts as none.
#[derive(Clone)]
pub struct Key {
    find: Arc<Finder>,
    place: Arc<str>,
}

impl Key {
    /// The value of this header.
    pub fn header(name: impl Into<String>) -> Self {
        let name = name.into();
        let place = format!("header {name}").into();
        Self { find: Arc::new(move |job| job.header(&name).map(str::to_owned)), place }
    }

    /// The string or whole number at this JSON pointer in the payload, such as `/order/id`.
    pub fn json_pointer(pointer: impl Into<String>) -> Result<Self, Error> {
        let pointer = pointer.into();
        if !pointer.starts_with('/') {
            return Err(Error::Invalid(format!(
                "{pointer:?} is not a JSON pointer; write one like \"/order/id\""
            )));
        }
        let place = format!("JSON field {pointer}").into();
        let find = move |job: &Job| match job.json::<Value>().ok()?.pointer_mut(&pointer)?.take() {
            Value::String(text) => Some(text),
            // Anything else has been rounded, so two keys could become one.
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => None,
        };
        Ok(Self { find: Arc::new(find), place })
    }

    /// Whatever this function returns.
    pub fn from_fn(find: impl Fn(&Job) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { find: Arc::new(find), place: "the key function".into() }
    }

    /// The key of this job.
    pub fn of(&self, job: &Job) -> Option<String> {
        (self.find)(job).filter(|key| !key.is_empty())
    }

    pub(crate) fn label(&self, job: &Job) {
        if let Some(key) = self.of(job) {
            job.set_key(key);
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}
