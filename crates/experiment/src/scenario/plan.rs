//! From a scenario file to its cases.

use super::overrides::{self, Overrides};
use super::units::plain;
use super::{Invalid, Scenario, ScenarioError, spelling};
use crate::inputs::Reader;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

const MOST_CASES: u128 = 1_000;
const LARGEST_FILE_MIB: u64 = 1;

/// A scenario as the user gave it: enough to run it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The file's path as typed, or the name of a built-in scenario.
    pub name: String,
    /// The TOML.
    pub text: String,
    /// Each `--set`, as `key=value`.
    pub overrides: Vec<String>,
}

/// One combination of settings.
#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// The variant's name, or the swept values.
    pub name: String,
    /// The dotted keys that set this case apart.
    pub settings: serde_json::Map<String, Value>,
    /// Whether the others are compared with it. It need not meet `[expect]`.
    pub baseline: bool,
    /// What to run.
    pub scenario: Scenario,
}

impl Case {
    /// A setting's value, as case names and tables show it.
    pub fn label(value: &Value) -> String {
        match value {
            Value::Array(items) => {
                format!("[{}]", items.iter().map(Self::label).collect::<Vec<_>>().join(","))
            }
            Value::Object(table) => {
                let pairs = table.iter().map(|(key, part)| format!("{key}={}", Self::label(part)));
                format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
            }
            other => plain(other),
        }
    }
}

/// Every case of a scenario, checked and ready to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Where it came from.
    pub source: Source,
    /// The folder that the scenario's paths start from.
    pub folder: PathBuf,
    /// The scenario before sweeps and variants.
    pub base: Scenario,
    /// Variants first, then the sweep. Never empty.
    pub cases: Vec<Case>,
}

/// A case before its keys are applied, and where the file defines it.
struct Draft {
    name: String,
    baseline: bool,
    settings: Overrides,
    within: String,
}

impl Plan {
    /// Reads a scenario file, with `--set` overrides.
    pub fn read(path: &Path, overrides: &[String]) -> Result<Self, ScenarioError> {
        let name = path.display().to_string();
        let text = ackwise_snapshot::text::read_file(path, LARGEST_FILE_MIB)
            .map_err(|error| ScenarioError::plain(format!("cannot read {name}: {error}")))?;
        if text.trim().is_empty() {
            return Err(ScenarioError::plain(format!(
                "{name} is empty; `ackwise init` writes a scenario"
            )));
        }
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let folder = path.parent().unwrap_or(Path::new(""));
        Self::parse(Source { name, text, overrides: overrides.to_vec() }, folder)
    }

    /// Expands a scenario whose relative paths start from `folder`.
    pub fn parse(source: Source, folder: &Path) -> Result<Self, ScenarioError> {
        let blame = |within: &str, invalid| ScenarioError::at_key(&source, within, &invalid);
        let top: Overrides = toml::from_str(&source.text)
            .map_err(|error| ScenarioError::at_span(&source, error.message(), error.span()))?;
        let mut top = spelling::tidy_keys(top).map_err(|invalid| blame("", invalid))?;
        let mut sweep = match top.shift_remove("sweep") {
            Some(Value::Object(table)) => overrides::flatten(table, usize::MAX),
            Some(_) => return Err(blame("", Invalid::new("sweep", "write it as [sweep]"))),
            None => Overrides::new(),
        };
        let mut set = Overrides::new();
        for text in &source.overrides {
            let (key, value) = overrides::parse(text).ok_or_else(|| {
                ScenarioError::at_override(text, "write it as consumer.ack_wait=5s")
            })?;
            sweep.retain(|swept, _| !overrides::replaces(&key, swept));
            match key.strip_prefix("sweep.") {
                Some(swept) => sweep.insert(swept.replace('"', ""), value),
                None => set.insert(key, value),
            };
        }
        let mut drafts = variants(top.shift_remove("variant")).map_err(|e| blame("", e))?;
        if drafts.is_empty() || !sweep.is_empty() {
            drafts.extend(combinations(&sweep, drafts.len()).map_err(|e| blame("", e))?);
        }

        let document = Value::Object(top);
        let base = build(&document, &Overrides::new(), &set).map_err(|e| blame("", e))?;
        let mut reader = Reader::new(folder);
        let mut cases = Vec::with_capacity(drafts.len());
        for Draft { name, baseline, mut settings, within } in drafts {
            let scenario = build(&document, &settings, &set)
                .and_then(|scenario| reader.complete(scenario))
                .and_then(|scenario| scenario.validate().map(|()| scenario))
                .map_err(|invalid| blame(&within, invalid))?;
            let replaced = |own: &str| set.keys().any(|key| overrides::replaces(key, own));
            settings.retain(|own, _| !replaced(own) && !own.starts_with("expect."));
            cases.push(Case { name, settings, baseline, scenario });
        }
        Ok(Self { source, folder: folder.to_owned(), base, cases })
    }

    /// An error about one of this plan's keys, pointing at its line.
    pub fn blame(&self, invalid: &Invalid) -> ScenarioError {
        ScenarioError::at_key(&self.source, "sweep", invalid)
    }
}

fn build(document: &Value, case: &Overrides, set: &Overrides) -> Result<Scenario, Invalid> {
    let mut document = document.clone();
    overrides::apply(&mut document, [case, set])?;
    spelling::tidy_choices(&mut document);
    let has = |pointer| document.pointer(pointer).is_some();
    if has("/load/stage") && (has("/load/rate") || has("/load/duration")) {
        let key = if has("/load/rate") { "load.rate" } else { "load.duration" };
        return Err(Invalid::new(key, "stages set the rate and the duration; remove this key"));
    }
    serde_path_to_error::deserialize(document).map_err(|error| Invalid::from_serde(&error))
}

fn variants(list: Option<Value>) -> Result<Vec<Draft>, Invalid> {
    let malformed = || Invalid::new("variant", "write each one as [[variant]]");
    let Value::Array(list) = list.unwrap_or(Value::Array(Vec::new())) else {
        return Err(malformed());
    };
    check_count("variant", list.len() as u128)?;
    let mut names = HashSet::new();
    let mut drafts: Vec<Draft> = Vec::new();
    for (index, variant) in list.into_iter().enumerate() {
        let Value::Object(mut table) = variant else { return Err(malformed()) };
        let within = format!("variant.{index}");
        let name = match table.shift_remove("name") {
            Some(Value::String(name)) if names.insert(name.clone()) => name,
            _ => return Err(Invalid::new(format!("{within}.name"), "give it a name of its own")),
        };
        let baseline = match table.shift_remove("baseline") {
            None | Some(Value::Bool(false)) => false,
            Some(Value::Bool(true)) if !drafts.iter().any(|draft| draft.baseline) => true,
            Some(_) => {
                let key = format!("{within}.baseline");
                return Err(Invalid::new(key, "write `baseline = true`, in one variant only"));
            }
        };
        drafts.push(Draft { name, baseline, settings: overrides::flatten(table, 2), within });
    }
    Ok(drafts)
}

fn combinations(sweep: &Overrides, variants: usize) -> Result<Vec<Draft>, Invalid> {
    let mut axes = Vec::new();
    for (key, values) in sweep {
        let blame = |problem| Invalid::new(format!("sweep.{key}"), problem);
        let values = values.as_array().filter(|values| !values.is_empty());
        let values = values.ok_or_else(|| blame("list the values to try in [brackets]"))?;
        if values.iter().map(Case::label).collect::<HashSet<_>>().len() < values.len() {
            return Err(blame("a value is listed twice; use `repeats` to run a case again"));
        }
        axes.push((key, values));
    }
    let count = axes.iter().fold(1, |n: u128, axis| n.saturating_mul(axis.1.len() as u128));
    check_count("sweep", count.saturating_add(variants as u128))?;

    let mut all = vec![Overrides::new()];
    for (key, values) in axes {
        let extend = |settings: &Overrides, value: &Value| {
            settings.clone().into_iter().chain([(key.clone(), value.clone())]).collect()
        };
        all = all.iter().flat_map(|so_far| values.iter().map(|v| extend(so_far, v))).collect();
    }
    let draft = |settings: Overrides| {
        let pair = |(key, value): (&String, &Value)| {
            let short = key.split_once('.').map_or(key.as_str(), |(_, rest)| rest);
            format!("{short}={}", Case::label(value))
        };
        let name = settings.iter().map(pair).collect::<Vec<_>>().join(" ");
        let name = if name.is_empty() { "default".into() } else { name };
        Draft { name, baseline: false, settings, within: "sweep".into() }
    };
    Ok(all.into_iter().map(draft).collect())
}

fn check_count(key: &str, count: u128) -> Result<(), Invalid> {
    if count <= MOST_CASES {
        return Ok(());
    }
    let problem = format!(
        "this makes {count} cases, and the limit is {MOST_CASES}; \
         list fewer values, or let `ackwise tune` search them"
    );
    Err(Invalid::new(key, problem))
}
