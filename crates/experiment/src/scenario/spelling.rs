//! Letter case does not matter in keys, nor in values that are a choice of words.

use super::Invalid;
use super::overrides::Overrides;
use serde_json::Value;

const CHOICES: [&str; 9] = [
    "arrivals",
    "retention",
    "storage",
    "discard",
    "client",
    "dead_letters",
    "on_failure",
    "varies_by",
    "kind",
];

/// Lowers every key. Also refuses TOML's `inf` and `nan`, which would otherwise read as "not set".
pub(super) fn tidy_keys(table: Overrides) -> Result<Overrides, Invalid> {
    let mut tidy = Overrides::new();
    for (key, value) in table {
        let key = key.to_lowercase();
        let value = tidy_value(value).map_err(|invalid| under(&key, invalid))?;
        if tidy.insert(key.clone(), value).is_some() {
            return Err(Invalid::new(key, "it is set twice, in different letter case"));
        }
    }
    Ok(tidy)
}

fn tidy_value(value: Value) -> Result<Value, Invalid> {
    match value {
        Value::Null => Err(Invalid::new("", "write a finite number")),
        Value::Object(table) => tidy_keys(table).map(Value::Object),
        Value::Array(items) => {
            let item = |(index, item): (usize, _)| {
                tidy_value(item).map_err(|e| under(&index.to_string(), e))
            };
            items.into_iter().enumerate().map(item).collect()
        }
        other => Ok(other),
    }
}

fn under(parent: &str, invalid: Invalid) -> Invalid {
    Invalid { key: format!("{parent}.{}", invalid.key).trim_end_matches('.').into(), ..invalid }
}

pub(super) fn tidy_choices(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(tidy_choices),
        Value::Object(table) => {
            for (key, value) in table {
                match value {
                    Value::String(word) if CHOICES.contains(&key.as_str()) => {
                        *word = word.trim().to_lowercase()
                    }
                    other => tidy_choices(other),
                }
            }
        }
        _ => {}
    }
}
