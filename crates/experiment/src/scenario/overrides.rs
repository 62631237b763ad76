//! Dotted keys laid over a scenario: `--set`, sweeps and variants.

use super::Invalid;
use serde_json::{Map, Value};

/// Dotted keys and their values, in the order written.
pub(super) type Overrides = Map<String, Value>;

const FILE_KEYS: [&str; 5] =
    ["consumer.from", "server.binary", "time.samples", "payload.lines", "payload.messages"];

/// No setting has lists and tables nested deeper than this.
const DEEPEST: u32 = 8;

/// Reads `key=value`. Shells eat quotes, so strings need none.
pub(super) fn parse(assignment: &str) -> Option<(String, Value)> {
    let (key, text) = assignment.split_once('=')?;
    let (key, text) = (key.trim().to_lowercase(), text.trim());
    let is_path = names_file(&key) && !key.starts_with("sweep.");
    let mut value =
        if is_path { text.trim_matches('"').into() } else { loose_value(text, DEEPEST) };
    anchor_files(&key, &mut value)?;
    Some((key, value))
}

fn names_file(key: &str) -> bool {
    FILE_KEYS.iter().any(|file| key.trim_end_matches('"').ends_with(file))
}

/// A file typed on the command line is relative to the shell, not to the scenario.
fn anchor_files(key: &str, value: &mut Value) -> Option<()> {
    match value {
        Value::String(path) if names_file(key) => {
            *path = std::path::absolute(&path).ok()?.to_string_lossy().into();
            Some(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| anchor_files(key, item)),
        Value::Object(table) => table.iter_mut().try_for_each(|(part, inner)| {
            anchor_files(&format!("{}.{part}", key.trim_end_matches('"')), inner)
        }),
        _ => Some(()),
    }
}

fn loose_value(text: &str, depth: u32) -> Value {
    let text = text.trim();
    let strict = toml::from_str::<Value>(&format!("value = {text}"));
    if let Some(value) = strict.ok().map(|mut table| table["value"].take()).filter(|v| !v.is_null())
    {
        return value;
    }
    let inside =
        |open, close| items(text.strip_prefix(open)?.strip_suffix(close).filter(|_| depth > 0)?);
    let pair = |pair: &str| {
        let (key, value) = pair.split_once('=')?;
        Some((key.trim().to_owned(), loose_value(value, depth - 1)))
    };
    if let Some(items) = inside('[', ']') {
        items.into_iter().map(|item| loose_value(item, depth - 1)).collect()
    } else if let Some(table) = inside('{', '}')
        .and_then(|pairs| pairs.into_iter().map(pair).collect::<Option<Overrides>>())
    {
        table.into()
    } else {
        text.into()
    }
}

/// Splits at the commas outside brackets and quotes. `None` if the brackets do not pair up.
fn items(text: &str) -> Option<Vec<&str>> {
    let (mut items, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    let (mut quote, mut previous) = (None, ',');
    for (at, character) in text.char_indices().filter(|(_, c)| !c.is_whitespace()) {
        match character {
            _ if quote.is_some() => quote = quote.filter(|&open| open != character),
            // Within a bare word, it is an apostrophe.
            '"' | '\'' if "[{,=".contains(previous) => quote = Some(character),
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.checked_sub(1)?,
            ',' if depth == 0 => {
                items.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
        previous = character;
    }
    items.extend(Some(&text[start..]).filter(|last| !last.trim().is_empty()));
    (depth == 0).then_some(items)
}

/// Joins nested tables into dotted keys, since `a.b = 1` and `"a.b" = 1` mean the same to people.
pub(super) fn flatten(table: Overrides, depth: usize) -> Overrides {
    let mut flat = Overrides::new();
    for (key, value) in table {
        let parts = key.split('.').count();
        match value {
            Value::Object(inner) if parts < depth => {
                let inner = flatten(inner, depth - parts).into_iter();
                flat.extend(inner.map(|(rest, value)| (format!("{key}.{rest}"), value)));
            }
            value => drop(flat.insert(key, value)),
        }
    }
    flat
}

/// Lays a case's keys over `document`, and then those of `--set`.
pub(super) fn apply(document: &mut Value, layers: [&Overrides; 2]) -> Result<(), Invalid> {
    // Naming a file tests that file, and not the keys that the scenario has in its place.
    if layers.iter().any(|layer| layer.contains_key("consumer.from"))
        && let Some(Value::Object(consumer)) = document.get_mut("consumer")
    {
        consumer.retain(|key, _| key == "name");
    }
    layers.into_iter().flatten().try_for_each(|(key, value)| set(document, key, value))
}

/// Whether setting `key` leaves nothing of `earlier`.
pub(super) fn replaces(key: &str, earlier: &str) -> bool {
    let is_part = format!("{earlier}.").starts_with(&format!("{key}."));
    is_part || form_of(key).zip(form_of(earlier)).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1)
}

fn set(document: &mut Value, key: &str, value: &Value) -> Result<(), Invalid> {
    if key.split('.').count() > 8 {
        return Err(Invalid::new(key, "unknown key"));
    }
    drop_other_forms(document, key);
    let mut place = document;
    for part in key.split('.') {
        place = match place {
            Value::Array(items) => {
                let count = items.len();
                let item = part.parse().ok().and_then(|index: usize| items.get_mut(index));
                item.ok_or_else(|| {
                    Invalid::new(key, format!("`{part}` must number one of {count} items, from 0"))
                })?
            }
            other => {
                if !other.is_object() {
                    *other = Overrides::new().into();
                }
                &mut other[part]
            }
        };
    }
    match (place, value) {
        // `handler.time.p99 = ...` changes one part; a table of another shape replaces the whole.
        (Value::Object(old), Value::Object(new)) if new.keys().all(|key| old.contains_key(key)) => {
            old.extend(new.clone());
        }
        (place, value) => *place = value.clone(),
    }
    Ok(())
}

/// For a key of a value that has several forms: that value's key, and all keys of the same form.
fn form_of(key: &str) -> Option<(&str, &'static [&'static str])> {
    let (table, part) = key.rsplit_once('.')?;
    let forms: [&[&str]; 3] = match table {
        "handler.time" => [&["p50", "p99"], &["mean"], &["samples", "column", "unit"]],
        "load.payload" => [&["min", "max"], &["lines"], &["messages"]],
        _ => return None,
    };
    Some((table, forms.into_iter().find(|form| form.contains(&part))?))
}

/// A key of one form of a value, such as `handler.time.samples`, replaces those of any other.
fn drop_other_forms(document: &mut Value, key: &str) -> Option<()> {
    let (table, form) = form_of(key)?;
    let table = document.pointer_mut(&format!("/{}", table.replace('.', "/")))?.as_object_mut()?;
    table.retain(|key, _| form.contains(&key.as_str()));
    Some(())
}
