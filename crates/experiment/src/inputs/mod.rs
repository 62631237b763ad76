//! The files that a scenario names: handler times, payloads and a saved consumer.

mod messages;
mod timings;

pub use messages::SampleMessage;

use crate::Nanos;
use crate::scenario::{HandlerTime, Invalid, Payload, Samples, Scenario};
use ackwise_snapshot::{Saved, text};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const LARGEST_FILE_MIB: u64 = 64;

/// What a scenario's files held.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    /// Measured handler times.
    pub times: Arc<[Nanos]>,
    /// Real messages to publish, in turn.
    pub messages: Arc<[SampleMessage]>,
    /// Changes with the times and messages, so that results can tell whether they had the same.
    pub digest: String,
}

/// What a file held, and its digest.
type Contents<T> = (Arc<[T]>, String);

/// Reads each file once, however many cases name it.
pub(crate) struct Reader<'a> {
    folder: &'a Path,
    times: HashMap<Samples, Contents<Nanos>>,
    messages: HashMap<(PathBuf, bool), Contents<SampleMessage>>,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(folder: &'a Path) -> Self {
        Self { folder, times: HashMap::new(), messages: HashMap::new() }
    }

    /// Gives `scenario` the contents of the files that it names.
    pub(crate) fn complete(&mut self, mut scenario: Scenario) -> Result<Scenario, Invalid> {
        let folder = self.folder;
        if let Some(path) = &scenario.consumer.from {
            let name = scenario.consumer.name.as_deref();
            let saved = parse_file(folder, path, "consumer.from", |text| {
                let settings = Saved::parse(text).and_then(|saved| saved.settings(name));
                settings.map_err(|error| error.to_string())
            })?;
            scenario.consumer = scenario.consumer.over(&saved);
        }
        if let HandlerTime::Samples(samples) = &scenario.handler.time {
            let (times, digest) = match self.times.entry(samples.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let parse = |text: &str| timings::parse(text, samples);
                    let times = parse_file(folder, &samples.samples, "handler.time", parse)?;
                    let digest = digest(times.iter().map(|time| time.to_le_bytes()));
                    new.insert((times.into(), digest))
                }
            };
            scenario.inputs.times = Arc::clone(times);
            scenario.inputs.digest += digest;
        }
        if let Payload::Lines(path) | Payload::Messages(path) = &scenario.load.payload {
            let lines = matches!(scenario.load.payload, Payload::Lines(_));
            let (messages, digest) = match self.messages.entry((path.clone(), lines)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let parse = if lines { messages::from_lines } else { messages::from_json };
                    let messages = parse_file(folder, path, "load.payload", parse)?;
                    let digest = digest(messages.iter().flat_map(SampleMessage::parts));
                    new.insert((messages.into(), digest))
                }
            };
            scenario.inputs.messages = Arc::clone(messages);
            scenario.inputs.digest += digest;
        }
        Ok(scenario)
    }
}

fn parse_file<T>(
    folder: &Path,
    path: &Path,
    key: &str,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Invalid> {
    let path = folder.join(path);
    text::read_file(&path, LARGEST_FILE_MIB)
        .map_err(|error| error.to_string())
        .and_then(|text| parse(&text))
        .map_err(|problem| Invalid::new(key, format!("{}: {problem}", path.display())))
}

fn digest(parts: impl Iterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_le_bytes());
        hash.update(part);
    }
    BASE64_URL_SAFE_NO_PAD.encode(&hash.finalize()[..9])
}
