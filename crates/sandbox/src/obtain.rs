//! The three sources of a server. Each leaves the program somewhere in `work` and returns its path.

use crate::{Error, ServerBinary};
use flate2::read::GzDecoder;
use semver::Version;
use sha2::{Digest, Sha256};
use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, thread};
use ureq::tls::TlsConfig;

pub(crate) const PROGRAM: &str = "nats-server";

/// Release archives are under 10 MiB.
const DOWNLOAD_LIMIT: u64 = 128 << 20;

pub(crate) fn go_install(go: &Path, version: &Version, work: &Path) -> io::Result<PathBuf> {
    let package = format!("github.com/nats-io/nats-server/v2@v{version}");
    let mut command = Command::new(go);
    command.args(["install", &package]).env("GOBIN", work).env("CGO_ENABLED", "0");
    run(command.env_remove("GOOS").env_remove("GOARCH").current_dir(work))?;
    Ok(work.join(PROGRAM))
}

pub(crate) fn release(releases: &str, version: &Version, work: &Path) -> io::Result<PathBuf> {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = match ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "arm" => "arm7",
        other => other,
    };
    let name = format!("{PROGRAM}-v{version}-{os}-{arch}.tar.gz");
    let sums = download(&format!("{releases}/v{version}/SHA256SUMS"))?;
    let sums = String::from_utf8_lossy(&sums);
    let expected = sums
        .lines()
        .filter_map(|line| line.split_once(' '))
        .find_map(|(sum, file)| (file.trim_start_matches([' ', '*']) == name).then_some(sum))
        .ok_or_else(|| io::Error::other(format!("SHA256SUMS does not list {name}")))?;
    let archive = download(&format!("{releases}/v{version}/{name}"))?;
    let actual: String =
        Sha256::digest(&archive).iter().map(|byte| format!("{byte:02x}")).collect();
    if !actual.eq_ignore_ascii_case(expected) {
        return Err(io::Error::other(format!("{name} does not match its checksum")));
    }
    for entry in tar::Archive::new(GzDecoder::new(archive.as_slice())).entries()? {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() && entry.path()?.ends_with(PROGRAM) {
            entry.unpack(work.join(PROGRAM))?;
            return Ok(work.join(PROGRAM));
        }
    }
    Err(io::Error::other(format!("{name} holds no {PROGRAM}")))
}

/// Unpacks the package without installing it, which needs no root.
pub(crate) fn debian_package(
    apt_get: &Path,
    dpkg_deb: &Path,
    exactly: Option<&Version>,
    work: &Path,
) -> io::Result<PathBuf> {
    let package = exactly.map_or(PROGRAM.into(), |version| format!("{PROGRAM}={version}-*"));
    run(Command::new(apt_get).args(["download", &package]).current_dir(work))?;
    let package = fs::read_dir(work)?.next().ok_or(io::ErrorKind::NotFound)??.path();
    run(Command::new(dpkg_deb).arg("--extract").arg(package).arg(work))?;
    ["usr/sbin", "usr/bin"]
        .map(|folder| work.join(folder).join(PROGRAM))
        .into_iter()
        .find(|path| path.is_file())
        .ok_or_else(|| io::Error::other(format!("the package holds no {PROGRAM}")))
}

/// Runs a program that was just written. While it was open for writing, another thread may have
/// forked, and Linux refuses to run it until that child has called `exec`.
pub(crate) fn first_run(program: &Path) -> io::Result<ServerBinary> {
    let busy = io::Error::from(rustix::io::Errno::TXTBSY).to_string();
    let mut tries = 0;
    loop {
        match ServerBinary::at(program) {
            Err(Error::NotAServer { reason, .. }) if reason == busy && tries < 250 => tries += 1,
            outcome => return outcome.map_err(io::Error::other),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

fn download(url: &str) -> io::Result<Vec<u8>> {
    #[allow(
        deprecated,
        reason = "the NATS client uses ring, and a second provider needs a C build"
    )]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let mut config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().unversioned_rustls_crypto_provider(crypto).build())
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_global(Some(Duration::from_secs(600)));
    if url.starts_with("http://127.0.0.1:") {
        config = config.proxy(None);
    }
    let response = config.build().new_agent().get(url).call();
    response
        .and_then(|response| {
            response.into_body().into_with_config().limit(DOWNLOAD_LIMIT).read_to_vec()
        })
        .map_err(io::Error::other)
}

fn run(command: &mut Command) -> io::Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(());
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    let last = errors.lines().rfind(|line| !line.trim().is_empty());
    Err(io::Error::other(last.map_or(output.status.to_string(), |line| line.trim().into())))
}
