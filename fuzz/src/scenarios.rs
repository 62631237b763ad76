//! Scenarios, the values in them, and the files that they name.

use super::{assert_round_trip, with_files};
use ackwise_experiment::compare::Choice;
use ackwise_experiment::expect::Expect;
use ackwise_experiment::inputs::Inputs;
use ackwise_experiment::result::{CaseResult, ServerFacts};
use ackwise_experiment::scenario::{Plan, Rate, Scenario, Share, Size, Source, Time};
use ackwise_snapshot::duration;
use serde_json::{from_value, json};
use std::path::Path;

/// TOML in which a line that begins with `--set ` is an override. Each case can be stored.
pub fn scenario(data: &[u8]) {
    // With no slash, plain or escaped, it can name no file outside its empty folder.
    let text = String::from_utf8_lossy(data).replace('/', "_");
    let text = text.replace("2f", "20").replace("2F", "20");
    let (sets, lines): (Vec<_>, Vec<_>) = text.split('\n').partition(|l| l.starts_with("--set "));
    let overrides = sets.iter().map(|set| set["--set ".len()..].to_owned()).collect();
    let Some(plan) = with_files(&[], |folder| plan(lines.join("\n"), overrides, folder)) else {
        return;
    };
    assert!(!plan.cases.is_empty());
    let stored = serde_json::to_string(&plan.base.resolved()).unwrap();
    serde_json::from_str::<Scenario>(&stored).unwrap();
    for case in plan.cases.iter().take(4) {
        let result = CaseResult::new(case, ServerFacts::default(), Vec::new());
        assert_round_trip(&result);
    }
}

/// One value, read as each kind that it could be.
pub fn value(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    if let Ok(parsed) = duration::parse(&text) {
        assert_eq!(duration::parse(&duration::format(parsed)), Ok(parsed));
    }
    if let Ok(share) = from_value::<Share>(json!(text)) {
        assert!((0.0..=1.0).contains(&share.0));
        assert_round_trip(&share);
    }
    from_value::<Time>(json!(text)).iter().for_each(assert_round_trip);
    from_value::<Size>(json!(text)).iter().for_each(assert_round_trip);
    from_value::<Rate>(json!(text)).iter().for_each(assert_round_trip);
    let metrics = ["goodput", "latency_p99_ms", "lost", "redelivery_overhead"];
    for metric in metrics {
        let _ = format!("{metric}={text}").parse::<Choice>();
        for bound in from_value::<Expect>(json!({ metric: text })).unwrap().bounds() {
            assert!(bound.to_string().starts_with(metric));
            assert_round_trip(&bound);
        }
    }
}

/// A CSV file of handler times, which reads the same with other line ends.
pub fn timings(data: &[u8]) {
    for options in ["", ", unit = 'ms', column = '2'"] {
        let key = format!("handler.time = {{ samples = 'file'{options} }}");
        let Some(Inputs { times, .. }) = inputs(&key, data) else { continue };
        assert!(!times.is_empty() && times.iter().all(|time| *time <= 7 * 86_400_000_000_000));
        if let Some(text) = str::from_utf8(data).ok().filter(|text| !text.contains(['\r', '"'])) {
            let windows = inputs(&key, text.replace('\n', "\r\n").as_bytes());
            assert_eq!(windows.map(|inputs| inputs.times), Some(times));
        }
    }
}

/// A file of messages, none of which can break the protocol or command the server.
pub fn messages(data: &[u8]) {
    for key in ["load.payload.lines = 'file'", "load.payload.messages = 'file'"] {
        let Some(Inputs { messages, .. }) = inputs(key, data) else { continue };
        assert!(!messages.is_empty());
        for message in messages.iter() {
            if let Some(subject) = &message.subject {
                async_nats::Subject::validated(subject).unwrap();
            }
            for (name, value) in &message.headers {
                assert!(!name.starts_with("Nats-"));
                name.parse::<async_nats::HeaderName>().unwrap();
                value.parse::<async_nats::HeaderValue>().unwrap();
            }
        }
    }
}

fn plan(text: String, overrides: Vec<String>, folder: &Path) -> Option<Plan> {
    Plan::parse(Source { name: "scenario.toml".into(), text, overrides }, folder).ok()
}

fn inputs(key: &str, file: &[u8]) -> Option<Inputs> {
    let plan = with_files(&[("file", file)], |folder| plan(key.into(), Vec::new(), folder));
    Some(plan?.cases.remove(0).scenario.inputs)
}
