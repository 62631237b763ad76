//! Each source of a server, with stand-ins for Go, apt and the release host.

use ackwise_sandbox::{Error, Locator, PINNED_VERSION, ServerBinary};
use flate2::write::GzEncoder;
use semver::Version;
use sha2::{Digest, Sha256};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::{fs, thread};
use tempfile::TempDir;

fn stand_in(version: &str) -> String {
    format!("#!/bin/sh\necho 'nats-server: v{version}'\n")
}

/// A shell writes it, because a file that this process has open for writing cannot be run.
fn script(path: &Path, text: &str) {
    let write = r#"mkdir -p "$(dirname "$0")" && printf %s "$1" > "$0" && chmod 755 "$0""#;
    assert!(Command::new("sh").args(["-c", write]).arg(path).arg(text).status().unwrap().success());
}

#[derive(Clone, Copy, PartialEq)]
enum Release {
    Good,
    Tampered,
    Unlisted,
    Absent,
}

/// A machine with an empty PATH and cache, whose release host is on loopback.
struct Machine {
    folder: TempDir,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
    notices: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new(release: Release) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = Arc::clone(&requests);
        thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let lines = BufReader::new(&socket).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                seen.lock().unwrap().push(path.to_owned());
                let (status, body) =
                    page(release, path).map_or((404, Vec::new()), |body| (200, body));
                let head = format!(
                    "HTTP/1.1 {status} \r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                socket.write_all(&[head.as_bytes(), &body].concat()).unwrap();
            }
        });
        Self { folder: TempDir::new().unwrap(), url, requests, notices: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn locator(&self) -> Locator {
        let notices = Arc::clone(&self.notices);
        Locator::new()
            .search_path(self.path("bin"))
            .cache_dir(self.path("cache"))
            .release_url(&self.url)
            .on_notice(move |notice| notices.lock().unwrap().push(notice.to_owned()))
    }

    fn requests(&self) -> usize {
        self.requests.lock().unwrap().len()
    }

    /// A `go` that notes its arguments, and then does this.
    fn with_go(self, then: &str) -> Self {
        script(&self.path("built"), &stand_in(&PINNED_VERSION.to_string()));
        let text = format!(
            "#!/bin/sh\ncd '{}'\necho \"$@\" >> go.log\n{then}\n",
            self.folder.path().display()
        );
        script(&self.path("bin/go"), &text);
        self
    }

    fn go_runs(&self) -> String {
        fs::read_to_string(self.path("go.log")).unwrap_or_default()
    }
}

const BUILDS: &str = r#"cp built "$GOBIN/nats-server""#;

fn page(release: Release, path: &str) -> Option<Vec<u8>> {
    let (version, file) = path.strip_prefix("/v")?.split_once('/')?;
    let archive = |program: String| {
        let mut archive =
            tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (name, text) in [("README.md", "read me"), ("nats-server", &program)] {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            header.set_mode(0o755);
            archive.append_data(&mut header, format!("release/{name}"), text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    };
    let genuine = archive(stand_in(version));
    let sum: String = Sha256::digest(&genuine).iter().map(|byte| format!("{byte:02x}")).collect();
    let platforms = ["linux-amd64", "linux-arm64", "darwin-amd64", "darwin-arm64"];
    let sums =
        platforms.map(|platform| format!("{sum}  nats-server-v{version}-{platform}.tar.gz\n"));
    match (release, file) {
        (Release::Absent, _) => None,
        (Release::Unlisted, "SHA256SUMS") => Some(format!("{sum}  other.tar.gz\n").into()),
        (_, "SHA256SUMS") => Some(sums.concat().into()),
        (Release::Tampered, _) => Some(archive(stand_in(version) + "# changed\n")),
        _ => Some(genuine),
    }
}

#[test]
fn a_server_on_the_path_needs_no_download() {
    let machine = Machine::new(Release::Good).with_go(BUILDS);
    script(&machine.path("bin/nats-server"), &stand_in("2.10.27"));
    assert_eq!(machine.locator().find().unwrap().path(), machine.path("bin/nats-server"));
    assert_eq!((machine.requests(), machine.go_runs()), (0, String::new()));
    // Unless another version is asked for.
    assert_eq!(machine.locator().version(&PINNED_VERSION).unwrap().version(), &PINNED_VERSION);
}

#[test]
fn go_builds_the_pinned_version_once_and_says_so() {
    let machine = Machine::new(Release::Good).with_go(BUILDS);
    let first = machine.locator().find().unwrap();
    assert!(first.path().starts_with(machine.path("cache")));
    assert_eq!(machine.locator().find().unwrap(), first);
    assert_eq!(
        machine.go_runs(),
        format!("install github.com/nats-io/nats-server/v2@v{PINNED_VERSION}\n")
    );
    assert_eq!(machine.requests(), 0);
    let notices = machine.notices.lock().unwrap();
    assert!(matches!(&notices[..], [only] if only.contains("`go install`")), "{notices:?}");
}

#[test]
fn the_release_archive_follows_a_failed_build() {
    let machine = Machine::new(Release::Good).with_go("exit 1");
    assert_eq!(machine.locator().find().unwrap().version(), &PINNED_VERSION);
    let older = Version::new(2, 10, 27);
    assert_eq!(machine.locator().version(&older).unwrap().version(), &older);
    assert_eq!(machine.requests(), 4);
}

#[test]
fn an_archive_that_fails_its_check_is_never_installed() {
    for (release, cause) in [
        (Release::Tampered, "does not match its checksum"),
        (Release::Unlisted, "SHA256SUMS does not list"),
        (Release::Absent, "404"),
    ] {
        let machine = Machine::new(release).with_go("echo 'go: no network' >&2; exit 1");
        let error = machine.locator().find().unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("go: no network"), "{error}");
        let cached: Vec<_> = fs::read_dir(machine.path("cache"))
            .unwrap()
            .map(|it| it.unwrap().file_name())
            .collect();
        assert_eq!(cached, ["lock"]);
    }
}

#[test]
#[ignore = "needs dpkg-deb"]
fn debians_package_is_the_last_resort() {
    let machine = Machine::new(Release::Absent);
    script(&machine.path("package/usr/sbin/nats-server"), &stand_in("2.9.10"));
    let control = "Package: nats-server\nVersion: 2.9.10-1\nArchitecture: all\nMaintainer: none\nDescription: stand-in\n";
    script(&machine.path("package/DEBIAN/control"), control);
    let path = std::env::var("PATH").unwrap();
    let dpkg =
        std::env::split_paths(&path).map(|it| it.join("dpkg-deb")).find(|it| it.exists()).unwrap();
    let package = machine.path("package");
    let apt = format!(
        "#!/bin/sh\n[ \"$1\" = download ] && chmod 755 {package:?}/DEBIAN && {dpkg:?} --build {package:?} server.deb\n"
    );
    script(&machine.path("bin/apt-get"), &apt);
    std::os::unix::fs::symlink(dpkg, machine.path("bin/dpkg-deb")).unwrap();
    assert_eq!(machine.locator().find().unwrap().version(), &Version::new(2, 9, 10));
    assert_eq!(
        machine.locator().downloads(false).find().unwrap().version(),
        &Version::new(2, 9, 10)
    );
    // It is not passed off as another version.
    let error = machine.locator().version(&PINNED_VERSION).unwrap_err().to_string();
    assert!(error.contains("it is version 2.9.10"), "{error}");
}

#[test]
fn with_downloads_off_only_the_cache_is_used() {
    let machine = Machine::new(Release::Good).with_go(BUILDS);
    let error = machine.locator().downloads(false).find().unwrap_err();
    assert!(matches!(error, Error::DownloadsForbidden(_)), "{error}");
    assert_eq!((machine.requests(), machine.go_runs()), (0, String::new()));
    let obtained = machine.locator().find().unwrap();
    assert_eq!(machine.locator().downloads(false).find().unwrap(), obtained);
}

#[test]
fn parallel_callers_share_one_download() {
    // Each locks through a file of its own opening, exactly as separate processes do.
    let machine = Machine::new(Release::Good).with_go(&format!("sleep 0.3; {BUILDS}"));
    let found: Vec<_> = thread::scope(|scope| {
        let callers = [(); 8].map(|()| scope.spawn(|| machine.locator().find().unwrap()));
        callers.map(|caller| caller.join().unwrap()).into()
    });
    assert!(found.iter().all(|binary| *binary == found[0]));
    assert_eq!((machine.go_runs().lines().count(), machine.requests()), (1, 0));
}

#[test]
fn what_an_interrupted_download_left_is_replaced() {
    let machine = Machine::new(Release::Good);
    script(&machine.path("cache/incoming/nats-server"), "half");
    script(&machine.path(&format!("cache/{PINNED_VERSION}/nats-server")), "#!/bin/sh\nexit 1\n");
    assert_eq!(machine.locator().find().unwrap().version(), &PINNED_VERSION);
    assert!(!machine.path("cache/incoming").exists());
}

#[test]
fn what_is_no_usable_server_is_refused_by_name() {
    let machine = Machine::new(Release::Absent);
    script(&machine.path("old"), &stand_in("2.8.4"));
    script(&machine.path("other"), "#!/bin/sh\necho 1.0.0\n");
    for (name, cause) in
        [("old", "2.8.4 is too old"), ("other", "no nats-server version"), ("gone", "gone")]
    {
        let error = ServerBinary::at(machine.path(name)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
