//! A change of a consumer's settings and its rollback, as commands and as a NACK resource.

use crate::{ConsumerConfig, duration};
use ackwise_delivery::ConsumerSettings;
use serde_json::{Value, json};
use std::fmt::{self, Write};
use std::time::Duration;

/// The consumer to change.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Its stream's name.
    pub stream: &'a str,
    /// Its own name.
    pub consumer: &'a str,
    /// Its configuration, if at hand. A `--config` file replaces all of it, so without the API's
    /// JSON that file is made from the live consumer, with `jq`.
    pub config: Option<&'a ConsumerConfig>,
}

/// How to go from one set of settings to another, and back. It displays as a block for a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// The way there.
    pub apply: Edit,
    /// The way back, once `apply` has been made.
    pub rollback: Edit,
}

/// One edit of a consumer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// One line for a POSIX shell. Where flags cannot say the change, it writes a `--config` file.
    pub command: String,
    /// The same as a NACK resource.
    pub nack: String,
}

impl Change {
    /// The change from `before` to `after`, or `None` if the server would see no difference.
    pub fn new(
        target: Target,
        before: &ConsumerSettings,
        after: &ConsumerSettings,
    ) -> Option<Self> {
        let in_force = |settings: &ConsumerSettings| ConsumerSettings {
            ack_wait: settings.deadline(1),
            ..settings.clone()
        };
        (in_force(before) != in_force(after)).then(|| Self {
            apply: Edit::new(target, before, after, "new"),
            rollback: Edit::new(target, after, before, "old"),
        })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "Apply:\n  {}\nRoll back:\n  {}", self.apply.command, self.rollback.command)?;
        write!(f, "With NACK, apply:")?;
        self.apply.nack.lines().try_for_each(|line| write!(f, "\n  {line}"))
    }
}

impl Edit {
    fn new(target: Target, from: &ConsumerSettings, to: &ConsumerSettings, label: &str) -> Self {
        let names = [target.stream, target.consumer];
        let edit = |flags: &[&str]| {
            shell_command("nats consumer edit", &names, &[flags, &["--force"]].concat())
        };
        let nack = nack_resource(target, to);
        if let Some(flags) = flags(from, to) {
            let flags: Vec<_> = flags.iter().map(String::as_str).collect();
            return Self { command: edit(&flags), nack };
        }
        let name = format!("{}-{label}.json", slug(target));
        // The CLI refuses a new `ack_wait` beside a list. The server sets it from the list anyway.
        let ack_wait = if to.backoff.is_empty() { to.ack_wait } else { from.deadline(1) };
        let patch = api_fields(&ConsumerSettings { ack_wait, ..to.clone() });
        let write = match target.config.and_then(|config| config.api_json.clone()) {
            Some(mut config) => {
                config.extend(patch.as_object().cloned().unwrap_or_default());
                format!("printf '%s\\n' {}", quote(&Value::Object(config).to_string()))
            }
            None => {
                let info = shell_command("nats consumer info", &names, &["--json"]);
                format!("{info} | jq {}", quote(&format!(".config + {patch}")))
            }
        };
        let edit = edit(&[&format!("--config={name}")]);
        Self { command: format!("{write} > {name} && {edit}"), nack }
    }
}

/// A command for a POSIX shell: `start` as it is, then `names` and `flags` as plain text.
pub fn shell_command(start: &str, names: &[&str], flags: &[&str]) -> String {
    let words = if names.iter().any(|name| name.starts_with(['-', '@'])) {
        [flags, &["--"], names].concat()
    } else {
        [names, flags].concat()
    };
    words.iter().fold(start.to_owned(), |command, word| command + " " + &quote(word))
}

fn quote(word: &str) -> String {
    // No name holds a control character, and one from a file must not reach a terminal.
    let word = word.replace(char::is_control, "\u{fffd}");
    // shlex would quote every flag for its `=`.
    if word.starts_with("--")
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-=.".contains(&byte))
    {
        return word;
    }
    shlex::try_quote(&word).map(Into::into).unwrap_or_default()
}

/// The flags for a change, unless it needs a file: no flag takes a list, and `--max-pending=-1`
/// means "as it is".
fn flags(from: &ConsumerSettings, to: &ConsumerSettings) -> Option<Vec<String>> {
    let mut flags = Vec::new();
    if to.backoff != from.backoff {
        flags.push(to.backoff.is_empty().then(|| "--backoff=none".to_owned())?);
    }
    if to.deadline(1) != from.deadline(1) {
        flags.push(format!("--wait={}", duration::format(to.deadline(1)).replace('µ', "u")));
    }
    if to.max_deliver != from.max_deliver {
        flags.push(format!("--max-deliver={}", limit(to.max_deliver)));
    }
    if to.max_ack_pending != from.max_ack_pending {
        flags.push(format!("--max-pending={}", to.max_ack_pending?));
    }
    Some(flags)
}

/// The settings as an object with the fields of a consumer's configuration in the API.
pub fn api_fields(settings: &ConsumerSettings) -> Value {
    let nanos = |duration: &Duration| i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX);
    json!({
        "ack_wait": nanos(&settings.ack_wait),
        "backoff": settings.backoff.iter().map(nanos).collect::<Vec<_>>(),
        "max_deliver": limit(settings.max_deliver),
        "max_ack_pending": limit(settings.max_ack_pending),
    })
}

fn nack_resource(target: Target, settings: &ConsumerSettings) -> String {
    let mut yaml = format!(
        "# Keep the other fields of your own resource.\napiVersion: jetstream.nats.io/v1beta2\n\
         kind: Consumer\nmetadata:\n  name: {}\nspec:\n",
        slug(target)
    );
    // JSON values are YAML too, and keep any name plain text.
    let mut field = |key: &str, value: Value| _ = writeln!(yaml, "  {key}: {value}");
    field("streamName", json!(target.stream));
    field("durableName", json!(target.consumer));
    match target.config.map_or(&[][..], |config| &config.filter_subjects) {
        [] => {}
        [subject] => field("filterSubject", json!(subject)),
        subjects => field("filterSubjects", json!(subjects)),
    }
    let acks_all =
        target.config.is_some_and(|config| config.ack_policy == Some(crate::AckPolicy::All));
    field("ackPolicy", json!(if acks_all { "all" } else { "explicit" }));
    field("ackWait", json!(duration::format(settings.deadline(1))));
    field("backoff", settings.backoff.iter().map(|step| duration::format(*step)).collect());
    field("maxDeliver", json!(limit(settings.max_deliver)));
    field("maxAckPending", json!(limit(settings.max_ack_pending)));
    yaml
}

fn limit(limit: Option<u32>) -> i64 {
    limit.map_or(-1, i64::from)
}

/// A name that is safe for a file and for a Kubernetes resource.
fn slug(target: Target) -> String {
    let name = format!("{} {}", target.stream, target.consumer).to_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "consumer".into() } else { words.join("-") }
}
