//! Errors that point at the line, and name the likely fix.

use super::{Scenario, Source};
use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde_json::Value;
use std::ops::Range;
use toml::de::{DeTable, DeValue};

/// The bytes that are shown of a `--set` or of one word, and of a whole problem.
const LONGEST_WORD: usize = 160;
const LONGEST_PROBLEM: usize = 800;

/// A scenario that cannot run. It displays the file, the line, the cause and the likely fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ScenarioError(String);

/// A key whose value cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{key}: {problem}")]
pub struct Invalid {
    /// The dotted key.
    pub key: String,
    /// The cause, and the likely fix.
    pub problem: String,
}

impl Invalid {
    /// Blames `key`.
    pub fn new(key: impl Into<String>, problem: impl ToString) -> Self {
        Self { key: key.into(), problem: problem.to_string() }
    }

    pub(super) fn from_serde(error: &serde_path_to_error::Error<serde_json::Error>) -> Self {
        let key = error.path().to_string().replace('[', ".").replace(']', "");
        let message = error.inner().to_string();
        let mut quoted = message.split('`').skip(1).step_by(2);
        let problem = match quoted.next() {
            Some(typed) if message.starts_with("unknown field") => {
                let known: Vec<&str> = quoted.collect();
                match (home_of(typed), ackwise_text::nearest(typed, known.iter().copied())) {
                    (Some(table), _) => format!("unknown key here; it belongs {table}"),
                    (_, Some(near)) => format!("unknown key; did you mean `{near}`?"),
                    _ => format!("unknown key; the keys here are {}", known.join(", ")),
                }
            }
            _ => message
                .replace("unknown variant", "unknown value")
                .replace("a sequence", "a list in [brackets]")
                .replace("invalid type: map", "invalid type: table")
                .replace("expected struct", "expected the table")
                .replace("expected u32", "expected a whole number from 0 to 4294967295")
                .replace("expected u64", "expected a whole number from 0")
                .replace("expected i32", "expected a whole number, or -1 for no limit"),
        };
        Self { key, problem }
    }
}

fn home_of(key: &str) -> Option<String> {
    let Ok(Value::Object(tables)) = serde_json::to_value(Scenario::default()) else { return None };
    if tables.get(key).is_some_and(|value| !value.is_object()) {
        return Some("at the top of the file, above the first table".into());
    }
    let (table, _) = tables.iter().find(|(_, table)| table.get(key).is_some())?;
    Some(format!("under [{table}]"))
}

impl ScenarioError {
    pub(super) fn plain(message: String) -> Self {
        Self(message)
    }

    pub(super) fn at_override(assignment: &str, problem: &str) -> Self {
        Self(format!("--set {}: {}", abridge(assignment, LONGEST_WORD), brief(problem)))
    }

    pub(super) fn at_span(source: &Source, title: &str, span: Option<Range<usize>>) -> Self {
        let title = brief(title);
        let Some(span) = span else { return Self(format!("{}: {title}", source.name)) };
        let snippet = Snippet::source(&source.text)
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(span));
        let report = [Level::ERROR.primary_title(title).element(snippet)];
        Self(Renderer::plain().render(&report).trim_start_matches("error: ").to_owned())
    }

    /// Points at the key, where the file has it under `within` or at the top.
    pub(super) fn at_key(source: &Source, within: &str, invalid: &Invalid) -> Self {
        let set = source.overrides.iter().rev().find(|text| {
            let key = text.split('=').next().unwrap_or_default().trim().to_lowercase();
            let (key, blamed) = (format!("{key}."), format!("{}.", invalid.key));
            key.starts_with(&blamed) || blamed.starts_with(&key)
        });
        if let Some(set) = set {
            return Self::at_override(set, &invalid.problem);
        }
        let span = DeTable::parse(&source.text).ok().and_then(|table| {
            let root = DeValue::Table(table.into_inner());
            let scoped = locate(&root, &format!("{within}.{}", invalid.key));
            let depth = within.split('.').count();
            let in_case = scoped.filter(|found| found.0 > depth);
            let top = locate(&root, &invalid.key);
            // The place that spells out more of the key is the one that set it.
            match (in_case, top) {
                (Some(case), Some(top)) if top.0 > case.0 - depth => Some(top.1),
                (case, top) => case.or(top).map(|found| found.1),
            }
        });
        Self::at_span(source, &invalid.to_string(), span)
    }
}

/// A problem quotes what the user wrote, which may be a whole file pasted by mistake.
fn brief(problem: &str) -> String {
    let words: Vec<_> = problem.split(' ').map(|word| abridge(word, LONGEST_WORD)).collect();
    abridge(&words.join(" "), LONGEST_PROBLEM)
}

/// Leaves out the middle, since the key stands first and the fix last.
fn abridge(text: &str, most: usize) -> String {
    if text.len() <= most {
        return text.into();
    }
    let head = text.floor_char_boundary(most / 2);
    let tail = text.ceil_char_boundary(text.len() - most / 2);
    format!("{}…{}", &text[..head], &text[tail..])
}

/// How many parts of a dotted key the file has, and where the last of them is.
fn locate(value: &DeValue<'_>, key: &str) -> Option<(usize, Range<usize>)> {
    let children: Vec<_> = match value {
        DeValue::Table(table) => table
            .iter()
            .map(|(name, child)| (name.get_ref().to_lowercase(), name.span(), child))
            .collect(),
        DeValue::Array(items) => items
            .iter()
            .enumerate()
            .map(|(i, child)| (i.to_string(), child.span(), child))
            .collect(),
        _ => return None,
    };
    let found = children.into_iter().filter_map(|(name, span, child)| {
        if name.starts_with(&format!("{key}.")) || name == key {
            return Some((key.split('.').count(), span));
        }
        let rest = key.strip_prefix(&name)?.strip_prefix('.')?;
        let (deeper, span) = locate(child.get_ref(), rest).unwrap_or((0, span));
        Some((name.split('.').count() + deeper, span))
    });
    found.max_by_key(|(parts, _)| *parts)
}
