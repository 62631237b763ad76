//! The user's own workers, as processes.

use super::error::{Doing, Error};
use super::names::Names;
use ackwise_sandbox::ProcessGroup;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

const LOG_TAIL_BYTES: u64 = 1_500;

/// What tells a worker where to work.
pub(super) fn environment(urls: &str, names: &Names) -> [(&'static str, String); 4] {
    [
        ("NATS_URL", urls.to_owned()),
        ("ACKWISE_STREAM", names.stream.clone()),
        ("ACKWISE_CONSUMER", names.consumer.clone()),
        ("ACKWISE_SUBJECT", names.subject.clone()),
    ]
}

/// How to start one worker.
pub(super) struct Launcher {
    pub(super) command: Vec<String>,
    /// The scenario's folder, which the command's relative paths start from.
    pub(super) folder: PathBuf,
    pub(super) environment: [(&'static str, String); 4],
}

/// Dropping it kills the worker and all that it started.
pub(super) struct Process {
    group: ProcessGroup,
    child: Child,
    log: File,
}

impl Launcher {
    pub(super) fn start(&self, index: u32) -> Result<Process, Error> {
        let program = self.command.first().map_or("", String::as_str);
        self.spawn(program, index)
            .map_err(|error| format!("{program:?}: {error}"))
            .doing("start workers.command")
    }

    fn spawn(&self, program: &str, index: u32) -> io::Result<Process> {
        let folder = std::path::absolute(Path::new(".").join(&self.folder))?;
        let mut command =
            Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
        let (group, log) = (ProcessGroup::new()?, tempfile::tempfile()?);
        command.args(self.command.iter().skip(1)).current_dir(folder);
        // A context left in the shell must not lead a worker to another server.
        command
            .env_remove("NATS_CONTEXT")
            .envs(self.environment.clone())
            .env("ACKWISE_WORKER", index.to_string());
        let child = group.spawn(command.stdout(log.try_clone()?).stderr(log.try_clone()?))?;
        Ok(Process { group, child, log })
    }
}

impl Process {
    /// Fails if the worker has ended by itself.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        let Some(status) = self.child.try_wait().doing("watch a worker")? else { return Ok(()) };
        let tail = self.log_tail().doing("read a worker's output")?;
        let lines: Vec<_> =
            tail.lines().map(|line| format!("\n  {}", ackwise_text::printable(line))).collect();
        Err(format!("it ended by itself ({status}){}", lines.concat()))
            .doing("keep workers.command running")
    }

    fn log_tail(&mut self) -> io::Result<String> {
        let start = self.log.metadata()?.len().saturating_sub(LOG_TAIL_BYTES);
        self.log.seek(SeekFrom::Start(start))?;
        let mut tail = Vec::new();
        (&self.log).take(LOG_TAIL_BYTES).read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.kill();
        // One that has left the group is still our child.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
