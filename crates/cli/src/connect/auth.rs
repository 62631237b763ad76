//! Credentials and TLS. No message here may quote a secret.

use super::context::Settings;
use ackwise_snapshot::text;
use anyhow::{Context, anyhow, bail, ensure};
use async_nats::ConnectOptions;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::path::{Path, PathBuf};

/// Options that carry the settings' identity. Of several, the first in the `nats` CLI's order wins.
pub(super) fn options(settings: &Settings) -> anyhow::Result<ConnectOptions> {
    let mut options = ConnectOptions::new();
    if !settings.user.is_empty() {
        let password = literal(&settings.password).context("the password")?;
        options = options.user_and_password(settings.user.clone(), password);
    } else if !settings.creds.is_empty() {
        let creds = file(&settings.creds).context("the credentials")?;
        let tidied: String = creds.lines().flat_map(|line| [line.trim(), "\n"]).collect();
        options = options.credentials(&tidied).context("the credentials")?;
    } else if !settings.nkey.is_empty() {
        options = options.nkey(seed_in(&file(&settings.nkey).context("the nkey")?)?);
    } else if !settings.user_jwt.is_empty() {
        options = with_jwt(options, settings)?;
    }
    if !settings.token.is_empty() {
        options = options.token(literal(&settings.token).context("the token")?);
    }
    with_tls(options, settings)
}

fn with_jwt(options: ConnectOptions, settings: &Settings) -> anyhow::Result<ConnectOptions> {
    let jwt = literal(&settings.user_jwt).context("the JWT")?;
    if settings.user_seed.is_empty() {
        // A bearer token signs nothing.
        return Ok(options.jwt(jwt, |_| async { Ok(Vec::new()) }));
    }
    let seed = seed_in(&literal(&settings.user_seed).context("the JWT's seed")?)?;
    let creds = format!("------\n{}\n------\n------\n{seed}\n------\n", jwt.trim());
    options.credentials(&creds).map_err(|_| anyhow!("the JWT or its seed is malformed"))
}

fn with_tls(mut options: ConnectOptions, settings: &Settings) -> anyhow::Result<ConnectOptions> {
    let Settings { cert, key, ca, tls_first, .. } = settings;
    ensure!(cert.is_empty() == key.is_empty(), "--tlscert and --tlskey are needed together");
    if !cert.is_empty() {
        options = options.add_client_certificate(pem(cert, "--tlscert")?, pem(key, "--tlskey")?);
    }
    if !ca.is_empty() {
        options = options.add_root_certificates(pem(ca, "--tlsca")?);
    }
    // Whoever names a certificate does not want to fall back to plain text.
    options = options.require_tls(!cert.is_empty() || !ca.is_empty());
    Ok(if *tls_first { options.tls_first() } else { options })
}

/// The client gets the path, and reads it at each reconnect, so renewed certificates take effect.
fn pem(location: &str, flag: &str) -> anyhow::Result<PathBuf> {
    let path = location.strip_prefix("file://").unwrap_or(location);
    let content = read(path).with_context(|| flag.to_owned())?;
    ensure!(content.contains("-----BEGIN "), "{flag}: {path} is not a PEM file");
    ensure!(
        std::fs::read(path)?.first().is_some_and(u8::is_ascii),
        "{flag}: {path} begins with a byte-order mark, which PEM does not allow: save it as ASCII"
    );
    Ok(path.into())
}

fn seed_in(content: &str) -> anyhow::Result<String> {
    let seed = content.lines().map(str::trim).find(|line| is_seed(line));
    Ok(seed.context("no nkey seed was found: it is 58 characters and begins with SU")?.to_owned())
}

fn is_seed(text: &str) -> bool {
    text.starts_with("SU") && text.len() == 58 && text.bytes().all(|c| c.is_ascii_alphanumeric())
}

/// A value that stands for itself unless it is a reference.
fn literal(value: &str) -> anyhow::Result<String> {
    let found = follow(value)?;
    Ok(found
        .map_or_else(|| value.to_owned(), |text| text.trim_end_matches(['\r', '\n']).to_owned()))
}

/// A value that is a path unless it is a reference.
fn file(value: &str) -> anyhow::Result<String> {
    follow(value)?.map_or_else(|| read(value), Ok)
}

/// What a `file://`, `env://` or `data:` reference holds; `None` for any other text.
fn follow(value: &str) -> anyhow::Result<Option<String>> {
    let Some((scheme, rest)) = value.split_once(':') else { return Ok(None) };
    Ok(Some(match (scheme, rest.strip_prefix("//"), rest.split_once(";base64,")) {
        ("file", Some(path), _) => read(path)?,
        ("env", Some(name), _) => std::env::var(name).map_err(|_| anyhow!("{name} is not set"))?,
        ("data", _, Some((_, encoded))) => {
            let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| anyhow!("invalid base64"))?;
            text::read(&bytes[..], 1)?
        }
        ("op" | "nsc", Some(_), _) => {
            bail!("{scheme}:// is not supported: put the secret in a file or a variable")
        }
        _ => return Ok(None),
    }))
}

fn read(path: &str) -> anyhow::Result<String> {
    ensure!(
        !is_seed(path.trim()) && !path.contains("-----BEGIN"),
        "expected the path of a file, not its content (env://NAME reads a variable)"
    );
    text::read_file(Path::new(path), 4).with_context(|| format!("cannot read {path}"))
}
