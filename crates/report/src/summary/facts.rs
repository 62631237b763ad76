//! What was run, and on what.

use crate::text::{distinct, list, number};
use ackwise_experiment::result::{CaseResult, Engine, Results};
use ackwise_experiment::scenario::{Client, Load, Rate};
use ackwise_text::counted;

/// The scenario's description, or else its name.
pub fn title(results: &Results) -> String {
    match results.scenario.description.trim() {
        "" => results.source.name.clone(),
        description => description.to_owned(),
    }
}

/// Sentences that name the server, the client and the load, and that mark a prediction or a
/// compressed run. Every page that shows a result's figures carries them.
pub fn facts(results: &Results) -> Vec<String> {
    let cases = &results.cases;
    if cases.is_empty() {
        return Vec::new();
    }
    let all = |describe: fn(&CaseResult) -> String| distinct(cases.iter().map(describe));
    let clients = list(&all(|case| case.scenario.workers.client().to_string()));
    let size = match all(size).as_slice() {
        [size] => size.clone(),
        _ => String::new(),
    };
    let mut facts = vec![format!("{}, with {clients} workers{size}.", origin(results))];
    if results.speedup != 1.0 {
        facts.push(format!(
            "Compressed: time ran {} times faster, and figures are in the scenario's own time.",
            number(results.speedup)
        ));
    }
    let load = match all(|case| load(&case.scenario.load)).as_slice() {
        [load] => load.clone(),
        _ => "differs by case".into(),
    };
    let repeats = cases.iter().map(|case| case.runs.len());
    let repeats = match (repeats.clone().min().unwrap_or(0), repeats.max().unwrap_or(0)) {
        (fewest, most) if fewest < most => format!("{fewest} to {most} runs"),
        (runs, _) => counted(runs, "run"),
    };
    let each = if cases.len() > 1 { " of each case" } else { "" };
    facts.push(format!("Load: {load}; {repeats}{each}."));
    match all(incidents).as_slice() {
        [none] if none.is_empty() => {}
        [incidents] => facts.push(format!("Incidents: {incidents}.")),
        _ => facts.push("Incidents differ by case.".into()),
    }
    facts
}

fn origin(results: &Results) -> String {
    if results.engine == Engine::Model {
        return "Predicted by the model, not measured".into();
    }
    let versions = distinct(results.cases.iter().filter_map(|case| case.server_version.clone()));
    let place = results.environment.server.as_ref().map(|address| format!(" at {address}"));
    let server = format!("nats-server {}", list(&versions));
    format!("Measured on {}{}", server.trim_end(), place.unwrap_or_default())
}

fn size(case: &CaseResult) -> String {
    let workers = &case.scenario.workers;
    match workers.concurrency.filter(|_| workers.client() != Client::External) {
        Some(handlers) => {
            format!(" ({} × {})", workers.count, counted(handlers, "handler"))
        }
        None => String::new(),
    }
}

fn load(load: &Load) -> String {
    let lasts = load.window_length().unwrap_or_default();
    let backlog = number(load.backlog.into());
    let flow = match (load.rate, load.peak_rate(), load.messages) {
        (_, Some(peak), _) if !load.stages.is_empty() => {
            let stages = counted(load.stages.len(), "stage");
            format!("up to {} messages a second in {stages}, for {lasts}", number(peak))
        }
        (_, _, Some(messages)) => {
            format!("{} messages, as fast as the server stores them", number(messages.into()))
        }
        (Rate::Max, ..) => format!("as fast as the server stores, for {lasts}"),
        (_, Some(rate), _) => format!("{} messages a second for {lasts}", number(rate)),
        _ => return format!("a backlog of {backlog} messages"),
    };
    if load.backlog > 0 { format!("{flow}, after a backlog of {backlog}") } else { flow }
}

fn incidents(case: &CaseResult) -> String {
    let each = case.scenario.incidents.iter().map(|incident| {
        let lasts = incident.lasts.map(|lasts| format!(" for {lasts}")).unwrap_or_default();
        format!("{} at {}{lasts}", incident.kind, incident.at)
    });
    list(&each.collect::<Vec<_>>())
}
