//! Finding a server program, or obtaining one into the user's cache.

use crate::binary::OLDEST_VERSION;
use crate::obtain::{self, PROGRAM};
use crate::{Error, PINNED_VERSION, ServerBinary};
use etcetera::BaseStrategy;
use semver::Version;
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::{env, io};

const RELEASES: &str = "https://github.com/nats-io/nats-server/releases/download";

/// The cache entry of Debian's package, whose version is not ours to choose.
const DEBIAN: &str = "debian";

/// Where to look for a server, and whether one may be downloaded.
pub struct Locator {
    named: Option<PathBuf>,
    search_path: OsString,
    cache: Option<PathBuf>,
    releases: String,
    downloads: bool,
    environment_forbids: bool,
    notice: Box<dyn Fn(&str) + Send + Sync>,
}

impl Default for Locator {
    fn default() -> Self {
        Self::new()
    }
}

impl Locator {
    /// Follows `NATS_SERVER_BIN` and `PATH`, and allows downloads unless `ACKWISE_NO_DOWNLOAD` is set.
    pub fn new() -> Self {
        Self {
            named: env::var_os("NATS_SERVER_BIN").filter(|path| !path.is_empty()).map(Into::into),
            search_path: env::var_os("PATH").unwrap_or_default(),
            cache: None,
            releases: RELEASES.into(),
            downloads: true,
            environment_forbids: env::var_os("ACKWISE_NO_DOWNLOAD").is_some_and(|value| {
                !["", "0", "false"].iter().any(|no| value.eq_ignore_ascii_case(no))
            }),
            notice: Box::new(|_| {}),
        }
    }

    /// With `false`, forbids downloads. A server obtained earlier is used either way.
    pub fn downloads(self, downloads: bool) -> Self {
        Self { downloads, ..self }
    }

    /// Calls `notice` with a sentence for the user before anything is downloaded.
    pub fn on_notice(self, notice: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { notice: Box::new(notice), ..self }
    }

    /// Looks for the server, Go and apt in these folders alone, whatever the environment says.
    pub fn search_path(self, folders: impl Into<OsString>) -> Self {
        Self { named: None, environment_forbids: false, search_path: folders.into(), ..self }
    }

    /// Keeps obtained servers here and not in the user's cache.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Takes release archives from a mirror, which serves `<url>/v<version>/<file>`.
    pub fn release_url(self, url: impl Into<String>) -> Self {
        Self { releases: url.into(), ..self }
    }

    /// The server in `NATS_SERVER_BIN`, on the `PATH` or in the cache; else one obtained now.
    pub fn find(&self) -> Result<ServerBinary, Error> {
        match self.named.clone().or_else(|| self.program(PROGRAM)) {
            Some(path) => ServerBinary::at(path),
            None => self.cached_or_obtained(None),
        }
    }

    /// A server of exactly this version, installed, cached or obtained now.
    pub fn version(&self, version: &Version) -> Result<ServerBinary, Error> {
        if *version < OLDEST_VERSION {
            return Err(Error::TooOld(version.clone()));
        }
        let installed = [self.named.clone(), self.program(PROGRAM)].into_iter().flatten();
        first_usable(installed, Some(version))
            .map_or_else(|| self.cached_or_obtained(Some(version)), Ok)
    }

    /// A relative folder on the `PATH` would run whatever lies in the working directory.
    fn program(&self, name: &str) -> Option<PathBuf> {
        which::which_in_global(name, Some(&self.search_path)).ok()?.find(|path| path.is_absolute())
    }

    fn cache(&self) -> io::Result<PathBuf> {
        if let Some(folder) = &self.cache {
            return std::path::absolute(folder);
        }
        let user = etcetera::choose_base_strategy().map_err(io::Error::other)?;
        Ok(user.cache_dir().join("ackwise/servers"))
    }

    fn cached_or_obtained(&self, exactly: Option<&Version>) -> Result<ServerBinary, Error> {
        let cache = self.cache()?;
        let version = exactly.cloned().unwrap_or(PINNED_VERSION);
        let entries = [version.to_string(), DEBIAN.into()].map(|name| cache.join(name));
        let cached = || first_usable(entries.iter().map(|entry| entry.join(PROGRAM)), exactly);
        if let Some(binary) = cached() {
            return Ok(binary);
        }
        if !self.downloads || self.environment_forbids {
            let wanted = exactly.map_or(PROGRAM.into(), |version| format!("{PROGRAM} {version}"));
            return Err(Error::DownloadsForbidden(wanted));
        }
        let _lock = self.lock(&cache)?;
        if let Some(binary) = cached() {
            return Ok(binary);
        }

        let [versioned, debian] = &entries;
        let (go, apt, dpkg) =
            (self.program("go"), self.program("apt-get"), self.program("dpkg-deb"));
        type Fetch<'a> = Box<dyn Fn(&Path) -> io::Result<PathBuf> + 'a>;
        let mut sources: Vec<(&str, &Path, Fetch)> = Vec::new();
        if let Some(go) = &go {
            let fetch = Box::new(|work: &Path| obtain::go_install(go, &version, work));
            sources.push(("`go install`", versioned, fetch));
        }
        let fetch = Box::new(|work: &Path| obtain::release(&self.releases, &version, work));
        sources.push(("the release archive", versioned, fetch));
        if let (Some(apt), Some(dpkg)) = (&apt, &dpkg) {
            let fetch = Box::new(|work: &Path| obtain::debian_package(apt, dpkg, exactly, work));
            sources.push(("Debian's package", debian, fetch));
        }

        let mut attempts = Vec::new();
        for (source, entry, fetch) in sources {
            (self.notice)(&format!(
                "Obtaining nats-server from {source}, once, into {}",
                entry.display()
            ));
            match install(&cache, entry, exactly, &fetch) {
                Ok(binary) => return Ok(binary),
                Err(error) => attempts.push(format!("{source}: {error}")),
            }
        }
        Err(Error::Unobtainable { version: version.clone(), attempts })
    }

    /// Lets one process at a time fill the cache.
    fn lock(&self, cache: &Path) -> io::Result<File> {
        fs::create_dir_all(cache)?;
        let lock = File::create(cache.join("lock"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                (self.notice)("Waiting for another process that is obtaining nats-server");
                lock.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(lock)
    }
}

fn first_usable(
    paths: impl Iterator<Item = PathBuf>,
    exactly: Option<&Version>,
) -> Option<ServerBinary> {
    paths
        .filter_map(|path| ServerBinary::at(path).ok())
        .find(|binary| exactly.is_none_or(|version| binary.version() == version))
}

/// Moves a program into its cache entry only once it has run, so the cache never holds half of one.
fn install(
    cache: &Path,
    entry: &Path,
    exactly: Option<&Version>,
    fetch: &dyn Fn(&Path) -> io::Result<PathBuf>,
) -> io::Result<ServerBinary> {
    // The lock makes a fixed name safe, and a fixed name clears what an interrupted run left.
    let work = cache.join("incoming");
    let _ = fs::remove_dir_all(&work);
    fs::create_dir(&work)?;
    let installed = fetch(&work).and_then(|program| {
        let found = obtain::first_run(&program)?;
        if exactly.is_some_and(|version| found.version() != version) {
            return Err(io::Error::other(format!("it is version {}", found.version())));
        }
        fs::create_dir_all(entry)?;
        fs::rename(program, entry.join(PROGRAM))?;
        ServerBinary::at(entry.join(PROGRAM)).map_err(io::Error::other)
    });
    let _ = fs::remove_dir_all(&work);
    installed
}
