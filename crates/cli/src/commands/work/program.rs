//! Runs the user's command on one message.

use super::Args;
use super::environment::Environment;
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
use tokio::process::{Child, ChildStderr, Command};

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
        })
    }

    pub(super) async fn run(&self, environment: &Environment, job: &Job) -> Result<(), Failure> {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments).stdin(Stdio::piped()).stderr(Stdio::piped());
        if self.stdout_is_ours {
            command.stdout(io::stderr());
        }
        // Out of reach of the terminal's Ctrl-C, so that it gets its grace period.
        #[cfg(unix)]
        command.process_group(0);
        environment.apply(job, &mut command);
        let mut process = Process(command.kill_on_drop(true).spawn().map_err(not_started)?);

        let tail = Arc::default();
        let relay = tokio::spawn(relay(process.0.stderr.take(), Arc::clone(&tail)));
        let stdin = process.0.stdin.take();
        let feeding = async {
            if let Some(mut stdin) = stdin {
                // A command is free to leave its input unread.
                let _ = stdin.write_all(job.payload()).await;
            }
            std::future::pending().await
        };
        let status = tokio::select! {
            status = process.0.wait() => status?,
            never = feeding => never,
        };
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

/// A command that is killed, with all that it started, if its handler is cancelled.
struct Process(Child);

#[cfg(unix)]
impl Drop for Process {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        // There is an id only until the child is reaped, so it cannot be another's by now.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}
