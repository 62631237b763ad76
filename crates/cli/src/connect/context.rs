//! The contexts that the `nats` CLI saves.

use ackwise_snapshot::text;
use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// A context's file, in which an empty text means unset. It holds secrets, so it is not `Debug`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Settings {
    pub(super) url: String,
    pub(super) user: String,
    pub(super) password: String,
    pub(super) token: String,
    pub(super) creds: String,
    pub(super) nkey: String,
    pub(super) user_jwt: String,
    pub(super) user_seed: String,
    pub(super) cert: String,
    pub(super) key: String,
    pub(super) ca: String,
    pub(super) tls_first: bool,
    pub(super) jetstream_domain: String,
    pub(super) jetstream_api_prefix: String,
    pub(super) inbox_prefix: String,
    pub(super) socks_proxy: String,
    nsc: String,
    windows_cert_store: String,
}

impl Settings {
    pub(super) fn load(name: &str) -> anyhow::Result<Self> {
        let path = if name.to_lowercase().ends_with(".json") && Path::new(name).is_file() {
            PathBuf::from(name)
        } else {
            ensure!(!name.contains(['/', '\\']), "there is no context file {name}");
            folder()?.join("context").join(format!("{name}.json"))
        };
        let json = match text::read_file(&path, 1) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("there is no context {name:?} (`nats context ls` lists them)")
            }
            read => read.with_context(|| path.display().to_string())?,
        };
        let mut settings = Self::parse(&json, &path)?;
        ensure!(
            settings.nsc.is_empty() && settings.windows_cert_store.is_empty(),
            "context {name:?} uses nsc or the Windows certificate store, which are not supported: \
             save it with --creds or --tlscert instead"
        );
        let Self { creds, nkey, cert, key, ca, .. } = &mut settings;
        for path in [creds, nkey, cert, key, ca] {
            *path = expand(path)?;
        }
        Ok(settings)
    }

    /// As in Go, keys have any letter case and null is unset. The parser's own messages are not
    /// shown, since they could quote a secret.
    fn parse(json: &str, path: &Path) -> anyhow::Result<Self> {
        let path = path.display();
        let fields: Map<String, Value> = serde_json::from_str(json).map_err(|error| {
            anyhow!("{path}:{}:{}: not valid JSON for a context", error.line(), error.column())
        })?;
        let set = fields.into_iter().filter(|(_, value)| !value.is_null());
        let set: Value = set.map(|(key, value)| (key.to_lowercase(), value)).collect();
        serde_path_to_error::deserialize(set)
            .map_err(|error| anyhow!("{path}: {} has a value of the wrong type", error.path()))
    }
}

/// The name chosen with `nats context select`.
pub(super) fn selected() -> anyhow::Result<Option<String>> {
    let Ok(path) = folder().map(|folder| folder.join("context.txt")) else { return Ok(None) };
    match text::read_file(&path, 1) {
        Ok(name) => Ok(Some(name.trim().to_owned()).filter(|name| !name.is_empty())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error).with_context(|| path.display().to_string()),
    }
}

/// The `nats` CLI uses this place on every platform.
fn folder() -> anyhow::Result<PathBuf> {
    let root = match std::env::var_os("XDG_CONFIG_HOME").filter(|root| !root.is_empty()) {
        Some(root) => root.into(),
        None => etcetera::home_dir()?.join(".config"),
    };
    Ok(root.join("nats"))
}

/// Fills in `~`, `$NAME` and `${NAME}`.
fn expand(path: &str) -> anyhow::Result<String> {
    let home = || etcetera::home_dir().ok()?.into_os_string().into_string().ok();
    let expanded = shellexpand::full_with_context(path, home, |name| std::env::var(name).map(Some));
    Ok(expanded.context("a path in the context")?.into_owned())
}
