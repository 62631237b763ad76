//! Runs the user's command on one message.

use super::Args;
use super::environment::Environment;
use super::process::Watchdog;
use ackwise_worker_pool::{Failure, Job};
use anyhow::Context;
use parking_lot::Mutex;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, Command};

/// Parts how a command ended from the last of what it printed.
pub(super) const BEFORE_OUTPUT: &str = ", after: ";
/// The end of standard error that a dead letter keeps.
const KEPT_BYTES: usize = 1024;
/// Something that the command left running can keep its standard error open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub(super) struct Program {
    path: PathBuf,
    arguments: Vec<OsString>,
    permanent_exits: Vec<u8>,
    stdout_is_ours: bool,
    watchdog: Watchdog,
}

impl Program {
    /// A misspelt command must fail here, and not spend the attempts of every message.
    pub(super) fn find(args: &Args) -> anyhow::Result<Self> {
        let (name, arguments) = args.command.split_first().context("no command follows --")?;
        let path = which::which(name).ok().with_context(|| {
            let is_a_line = name.to_string_lossy().contains(' ');
            let hint = if is_a_line { "; for a shell line, write -- sh -c '...'" } else { "" };
            format!("{name:?} is not an executable file, nor one on the PATH{hint}")
        })?;
        Ok(Self {
            path,
            arguments: arguments.to_vec(),
            permanent_exits: args.permanent_exit.clone(),
            stdout_is_ours: args.json,
            watchdog: Watchdog::start()?,
        })
    }

    pub(super) async fn run(&self, environment: &Environment, job: &Job) -> Result<(), Failure> {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
        if self.stdout_is_ours {
            command.stdout(io::stderr());
        }
        environment.apply(job, &mut command);
        let mut process = self.watchdog.spawn(&mut command).map_err(not_started)?;

        let tail = Arc::default();
        let relay = tokio::spawn(relay(process.child.stderr.take(), Arc::clone(&tail)));
        let stdin = process.child.stdin.take();
        let feeding = async {
            if let Some(mut stdin) = stdin {
                // A command is free to leave its input unread.
                let _ = stdin.write_all(job.payload()).await;
            }
            std::future::pending().await
        };
        let status = tokio::select! {
            status = process.child.wait() => status?,
            never = feeding => never,
        };
        drop(process);
        let _ = tokio::time::timeout(LAST_OUTPUT, relay).await;

        let mut error = match status.code() {
            Some(0) => return Ok(()),
            Some(code) => format!("exit code {code}"),
            None => format!("ended by {status}"),
        };
        let tail = tail.lock();
        if !tail.trim_ascii().is_empty() {
            error.extend([BEFORE_OUTPUT, &String::from_utf8_lossy(tail.trim_ascii())]);
        }
        let is_permanent = self.permanent_exits.iter().any(|&c| status.code() == Some(c.into()));
        Err(if is_permanent { Failure::permanent(error) } else { Failure::retry(error) })
    }
}

fn not_started(error: io::Error) -> Failure {
    match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::ArgumentListTooLong => Failure::permanent(format!(
            "the subject, key or headers do not fit in the environment: {error}"
        )),
        _ => Failure::retry(format!("the command could not be started: {error}")),
    }
}

/// Passes standard error on, and keeps its end.
async fn relay(from: Option<ChildStderr>, tail: Arc<Mutex<Vec<u8>>>) {
    let (Some(mut from), mut to) = (from, tokio::io::stderr()) else { return };
    let mut buffer = vec![0; 8 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        {
            let mut tail = tail.lock();
            tail.extend(&buffer[..length]);
            let excess = tail.len().saturating_sub(KEPT_BYTES);
            tail.drain(..excess);
        }
        let _ = to.write_all(&buffer[..length]).await;
        let _ = to.flush().await;
    }
}
