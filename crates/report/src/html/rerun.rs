//! All that is needed to run a result again.

use super::blocks;
use crate::Note;
use crate::text::{distinct, inert};
use ackwise_experiment::result::{Engine, Results};
use ackwise_text::counted;
use maud::{Markup, html};

/// `asked` is the command and its own options; without it, the one that makes a plain result.
pub(super) fn rerun(results: &Results, title: &str, asked: &[String]) -> Markup {
    let resolved = serde_json::to_value(&results.scenario).unwrap_or_default();
    let tables = resolved.as_object().into_iter().flatten();
    let resolved: Vec<Note> = tables
        .map(|(key, value)| Note::new(key, value.to_string().replace(",\"", ", \"")))
        .collect();
    html! {
        section {
            h2 { (title) }
            (blocks::code(&command(results, asked)))
            (blocks::notes(&environment(results)))
            details open { summary { (inert(&results.source.name)) } (blocks::code(&results.source.text)) }
            details.resolved { summary { "The scenario with every default written out" } (blocks::notes(&resolved)) }
        }
    }
}

fn command(results: &Results, asked: &[String]) -> String {
    let verb = if results.engine == Engine::Model { "predict" } else { "run" };
    let (verb, options) =
        asked.split_first().map_or((verb, asked), |(verb, rest)| (verb.as_str(), rest));
    let name = &results.source.name;
    let name = if name.starts_with('-') { format!("./{name}") } else { name.clone() };
    let mut words = vec!["ackwise".into(), verb.into(), name];
    for assignment in &results.source.overrides {
        words.extend(["--set".into(), assignment.clone()]);
    }
    words.extend_from_slice(options);
    if results.speedup != 1.0 && asked.is_empty() {
        words.extend(["--speedup".into(), results.speedup.to_string()]);
    }
    if let Some(server) = &results.environment.server {
        words.extend(["--server".into(), server.clone()]);
    }
    let words: Vec<String> = words.iter().map(|word| inert(word)).collect();
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

fn environment(results: &Results) -> Vec<Note> {
    let environment = &results.environment;
    let mut notes = vec![Note::new("Ackwise", &environment.tool_version)];
    let versions = distinct(results.cases.iter().filter_map(|case| case.server_version.as_deref()));
    if !versions.is_empty() {
        let place = environment.server.as_deref().unwrap_or("a throwaway server on loopback");
        notes.push(Note::new("Server", format!("nats-server {}, {place}", versions.join(", "))));
    }
    notes.extend(environment.machine.iter().map(|machine| {
        let cpu = machine.cpu.as_ref().map(|cpu| format!(" of {cpu}")).unwrap_or_default();
        let cores = counted(machine.cores, "core");
        Note::new("Machine", format!("{cores}{cpu}, {} on {}", machine.os, machine.arch))
    }));
    let started = environment.started.map(|time| time.strftime("%F %T UTC").to_string());
    notes.extend(started.map(|time| Note::new("Started", time)));
    notes.push(Note::new("Seed", results.scenario.seed.to_string()));
    notes
}
