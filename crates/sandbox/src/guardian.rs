//! Ends the servers and removes their data when the owner goes, however it goes.
//!
//! A killed process runs no destructor, but the kernel closes its pipes. Two shells each wait on
//! one. The first leads the servers' process group and kills it when the owner's end closes. The
//! second removes the data when the servers' ends have closed too, so nothing is still writing.
//! None of them is in the terminal's process group, so Ctrl-C reaches the owner alone.

use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// Processes that are killed, with all that they started, when this is dropped or its owner dies.
#[derive(Debug)]
pub struct ProcessGroup {
    killer: Child,
}

impl ProcessGroup {
    /// An empty group.
    pub fn new() -> io::Result<Self> {
        Ok(Self { killer: shell("read -r _; kill -s KILL 0").stdin(Stdio::piped()).spawn()? })
    }

    /// Starts a process in the group, with no standard input.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        let group = i32::try_from(self.killer.id()).map_err(io::Error::other)?;
        command.process_group(group).stdin(Stdio::null()).spawn()
    }

    /// Kills the group now.
    pub fn kill(&mut self) {
        // `wait` closes the pipe first, so this also ends whatever a wrapper script started.
        let _ = self.killer.wait();
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
    }
}

#[derive(Debug)]
pub(crate) struct Guardian {
    folder: TempDir,
    group: ProcessGroup,
    cleaner: Child,
    in_use: PipeWriter,
}

impl Guardian {
    pub(crate) fn new() -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("ackwise-sandbox-").tempdir()?;
        let (unused, in_use) = io::pipe()?;
        let cleaner = shell(r#"while read -r _; do :; done; rm -rf -- "$0""#)
            .arg(folder.path())
            .stdin(unused)
            .spawn()?;
        Ok(Self { folder, group: ProcessGroup::new()?, cleaner, in_use })
    }

    pub(crate) fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Starts a process that cannot outlive the owner.
    pub(crate) fn spawn(&self, command: &mut Command) -> io::Result<Child> {
        self.group.spawn(command.stdout(self.in_use.try_clone()?))
    }
}

impl Drop for Guardian {
    fn drop(&mut self) {
        self.group.kill();
        let _ = self.cleaner.kill();
        let _ = self.cleaner.wait();
    }
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    // An orphaned group with a frozen member is sent SIGHUP.
    command.arg("-c").arg(format!("trap '' HUP INT TERM; {script}"));
    command.process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
