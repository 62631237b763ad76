//! Runs the binary, in the foreground or the background, and talks to its server.

use async_nats::jetstream::{self, Context};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// How long any wait may last, on however slow a machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// The binary with these space-separated arguments, blind to the developer's own NATS settings.
pub(crate) fn ackwise(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ackwise"));
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("NATS_") && name != "NATS_SERVER_BIN" {
            command.env_remove(name);
        }
    }
    command.env("XDG_CONFIG_HOME", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-contexts"));
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    command
}

/// Ways to run a command.
pub(crate) trait Launch {
    /// Gives it this standard input.
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self;
    /// Starts it in the background.
    fn start(&mut self) -> Running;
    /// Runs it to its end, and insists on this exit code.
    #[track_caller]
    fn exits(&mut self, code: i32) -> Ran {
        self.start().exits(code)
    }
}

impl Launch for Command {
    fn input(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes.as_ref()).and_then(|()| file.rewind()).unwrap();
        self.stdin(file)
    }

    fn start(&mut self) -> Running {
        let folder = TempDir::new().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let child = self.stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Running { child, folder }
    }
}

/// What a command printed.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    /// Standard output, which must be one JSON document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    /// Insists that either output holds `text`.
    #[track_caller]
    pub(crate) fn says(&self, text: &str) -> &Self {
        assert!(self.holds(text), "no {text:?} in {self:#?}");
        self
    }

    /// Whether either output holds `text`.
    pub(crate) fn holds(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

/// A process, killed when this is dropped.
pub(crate) struct Running {
    pub(crate) child: Child,
    folder: TempDir,
}

impl Running {
    /// What it has printed so far.
    pub(crate) fn printed(&self) -> Ran {
        let read = |name| fs::read(self.folder.path().join(name)).unwrap();
        let text = |name| String::from_utf8_lossy(&read(name)).into_owned();
        Ran { stdout: text("out"), stderr: text("err") }
    }

    /// Sends it a signal, such as `TERM`.
    pub(crate) fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for its end, and insists on this exit code.
    #[track_caller]
    pub(crate) fn exits(mut self, code: i32) -> Ran {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (status, ran) = (self.child.try_wait().unwrap(), self.printed());
        assert_eq!(status.and_then(|status| status.code()), Some(code), "{status:?}: {ran:#?}");
        ran
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// Waits until a condition holds.
pub(crate) async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Connects, and creates the stream `ORDERS` on `orders.>` with these further settings.
pub(crate) async fn orders(url: &str, mut settings: Value) -> Context {
    let mut js = jetstream::new(async_nats::connect(url).await.unwrap());
    js.set_timeout(PATIENCE);
    (settings["name"], settings["subjects"]) = (json!("ORDERS"), json!(["orders.>"]));
    api(&js, "STREAM.CREATE.ORDERS", settings).await;
    js
}

/// A JetStream API request that must succeed.
pub(crate) async fn api(js: &Context, request: &str, body: Value) -> Value {
    let answer: Value = js.request(request.to_owned(), &body).await.unwrap();
    assert!(answer["error"].is_null(), "{request}: {answer}");
    answer
}

/// How many messages a stream holds.
pub(crate) async fn count(js: &Context, stream: &str) -> u64 {
    api(js, &format!("STREAM.INFO.{stream}"), json!({})).await["state"]["messages"]
        .as_u64()
        .unwrap()
}

/// Waits until a condition holds, outside an async test.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
