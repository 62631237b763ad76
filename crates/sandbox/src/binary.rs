//! A server program that is known to run.

use crate::Error;
use semver::Version;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The version obtained when none is installed.
pub const PINNED_VERSION: Version = Version::new(2, 15, 3);

/// The oldest version that is supported.
pub(crate) const OLDEST_VERSION: Version = Version::new(2, 9, 0);

/// A `nats-server` program. [`Locator`](crate::Locator) finds or obtains one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerBinary {
    path: PathBuf,
    version: Version,
}

impl ServerBinary {
    /// The program at `path`, which is run once to learn its version.
    pub fn at(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let refuse = |reason: String| Error::NotAServer { path: path.to_owned(), reason };
        let output = Command::new(path)
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| refuse(error.to_string()))?;
        let version = String::from_utf8_lossy(&output.stdout)
            .trim()
            .strip_prefix("nats-server: v")
            .and_then(|version| Version::parse(version).ok())
            .ok_or_else(|| refuse("`--version` named no nats-server version".into()))?;
        if version < OLDEST_VERSION {
            return Err(Error::TooOld(version));
        }
        Ok(Self { path: path.to_owned(), version })
    }

    /// Where the program is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The version that it reports.
    pub fn version(&self) -> &Version {
        &self.version
    }
}
