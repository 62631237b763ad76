//! What differs between two cases, and whether that rules out comparing them.

use crate::result::{CaseResult, Engine, Machine, Results};
use crate::scenario::Case;
use serde::Serialize;
use serde_json::Value;

/// Keys that change how a case is described or checked, and not what it does.
const INCIDENTAL: [&str; 6] =
    ["description", "seed", "repeats", "expect", "tune", "load.max_lateness"];

/// A setting that two cases do not share.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// Its dotted key.
    pub key: String,
    /// Its value in the baseline; null when not set.
    pub baseline: Value,
    /// Its value in the candidate.
    pub candidate: Value,
}

impl std::fmt::Display for Difference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let show = |value: &Value| match value.as_f64() {
            Some(number) => number.to_string(),
            None if value.is_null() => "unset".into(),
            None => Case::label(value),
        };
        write!(f, "{} {} → {}", self.key, show(&self.baseline), show(&self.candidate))
    }
}

pub(super) fn differences(a: &CaseResult, b: &CaseResult) -> Vec<Difference> {
    between("", &a.scenario, &b.scenario)
}

fn between<T: Serialize>(key: &str, a: &T, b: &T) -> Vec<Difference> {
    let [a, b] = [a, b].map(|settings| serde_json::to_value(settings).unwrap_or_default());
    let mut found = Vec::new();
    descend(key, &a, &b, &mut found);
    found
}

fn descend(key: &str, a: &Value, b: &Value, found: &mut Vec<Difference>) {
    let below = |name: &str| if key.is_empty() { name.to_owned() } else { format!("{key}.{name}") };
    match (a, b) {
        _ if a == b || INCIDENTAL.contains(&key) => {}
        // A table with other keys is another form of one setting, such as a handler's time.
        (Value::Object(left), Value::Object(right))
            if !key.contains('.') || left.keys().eq(right.keys()) =>
        {
            for name in left.keys().chain(right.keys().filter(|name| !left.contains_key(*name))) {
                descend(&below(name), &a[name], &b[name], found);
            }
        }
        (Value::Array(left), Value::Array(right))
            if left.len() == right.len() && left.iter().all(Value::is_object) =>
        {
            for (index, (a, b)) in left.iter().zip(right).enumerate() {
                descend(&below(&index.to_string()), a, b, found);
            }
        }
        _ => found.push(Difference { key: key.into(), baseline: a.clone(), candidate: b.clone() }),
    }
}

pub(super) fn other_load(a: &CaseResult, b: &CaseResult) -> Option<String> {
    let changed = between("load", &a.scenario.load, &b.scenario.load);
    if changed.is_empty() {
        // Another timing file is a setting like any other; the same name with other contents is not.
        let edited = a.inputs_digest != b.inputs_digest && a.scenario.handler == b.scenario.handler;
        return edited.then(|| "the payload or timing files have other contents".into());
    }
    let changed: Vec<String> = changed.iter().map(Difference::to_string).collect();
    Some(format!("another load ({})", changed.join(", ")))
}

pub(super) fn other_server(a: &CaseResult, b: &CaseResult) -> Option<String> {
    let (a, b) = a.server_version.as_ref().zip(b.server_version.as_ref())?;
    (a != b).then(|| format!("another server version ({a} → {b})"))
}

pub(super) fn other_setup(a: &Results, b: &Results) -> Vec<String> {
    let changed = |what: &str, describe: fn(&Results) -> String| {
        let (a, b) = (describe(a), describe(b));
        (a != b).then(|| format!("another {what} ({a} → {b})"))
    };
    let engine = changed("engine", |results| {
        if results.engine == Engine::Model { "predicted" } else { "measured" }.into()
    });
    if let Some(engine) = engine {
        return vec![engine];
    }
    let machine = |results: &Results| match &results.environment.machine {
        Some(Machine { os, arch, cpu, cores }) => {
            format!("{cores} cores of {}, {os}", cpu.as_ref().unwrap_or(arch))
        }
        None => "unknown".into(),
    };
    let server =
        |results: &Results| results.environment.server.clone().unwrap_or("throwaway".into());
    let speedup = |results: &Results| results.speedup.to_string();
    [changed("machine", machine), changed("server", server), changed("speedup", speedup)]
        .into_iter()
        .flatten()
        .collect()
}
