//! The Kubernetes resources of NACK, the JetStream controller.

use crate::fields::{Fields, wrong};
use crate::{AckPolicy, Consumer, Error, Saved, Stream};
use serde_json::Value;
use std::time::Duration;

pub(super) fn is_yaml(text: &str) -> bool {
    text.lines().any(|line| line.trim_start_matches([' ', '-']).starts_with("kind:"))
}

pub(super) fn documents(text: &str) -> Result<Vec<Value>, Error> {
    // At the margin, YAML has only keys, dashes and comments. The rest is a prompt or a title.
    let is_yaml = |line: &str| {
        let key =
            line.split_once(':').filter(|(_, value)| value.is_empty() || value.starts_with(' '));
        line.starts_with([' ', '\t', '-', '#'])
            || key.is_some_and(|(key, _)| key.bytes().all(|byte| byte.is_ascii_alphanumeric()))
    };
    let lines: Vec<_> = text.lines().map(|line| if is_yaml(line) { line } else { "" }).collect();
    let yaml = lines.join("\n");
    // The limit of a million nodes still holds; the default of 1,024 documents is one chart's worth.
    let options =
        serde_saphyr::options! { budget: serde_saphyr::budget! { max_documents: 100_000 } };
    let documents =
        serde_saphyr::iter_from_str_with_options(&yaml, options).collect::<Result<_, _>>();
    documents.map_err(|error: serde_saphyr::Error| {
        // Only the first line: the excerpt below it could show a Secret from the same file.
        let words = error.to_string();
        let cause = words.lines().next().unwrap_or_default().trim_start_matches("error: ");
        let hint = if text.contains("{{") { "; render a Helm template first" } else { "" };
        Error::Syntax(format!("the YAML cannot be read: {cause}{hint}"))
    })
}

pub(super) fn collect(resource: Fields, saved: &mut Saved) -> Result<(), Error> {
    if resource.text("api_version").is_some_and(|group| !group.starts_with("jetstream.nats.io/")) {
        return Ok(());
    }
    let spec = resource.object("spec");
    match resource.text("kind").as_deref() {
        Some("Stream") => {
            require_units(spec, "maxAge")?;
            let stream = Stream::read(spec)?;
            // Unlike the API, NACK keeps a stream in memory unless told otherwise.
            let config = stream.config.map(|mut config| {
                config.in_memory |= !spec.has("storage");
                config
            });
            saved.streams.push(Stream { config, ..stream });
        }
        Some("Consumer") => {
            require_units(spec, "ackWait")?;
            require_units(spec, "backoff")?;
            let mut consumer = Consumer::read(spec, None)?;
            if let Some(config) = &mut consumer.config {
                config.api_json = None;
                config.ack_policy = config.ack_policy.or(Some(AckPolicy::None));
                if spec.get("ackWait").is_none() {
                    // The resource definition's own default.
                    config.settings.ack_wait = Duration::from_nanos(1);
                }
            }
            saved.consumers.push(consumer);
        }
        _ => {}
    }
    Ok(())
}

/// In the API a bare number is nanoseconds; here it is a mistake.
fn require_units(spec: Fields, key: &str) -> Result<(), Error> {
    match spec.list(key).iter().find(|value| value.as_f64().is_some_and(|number| number != 0.0)) {
        Some(number) => Err(wrong(key, crate::duration::DurationError::NoUnit(number.to_string()))),
        None => Ok(()),
    }
}
