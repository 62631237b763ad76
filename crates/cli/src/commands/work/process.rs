//! Ends a command, with all that it started, when its handler or the worker itself ends.

use rustix::process::{Pid, Signal, kill_process_group};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use tokio::process::{Child, Command};

/// Keeps a variable for each running group, and kills those that are left when its input ends.
const WATCH: &str = r#"
    trap '' HUP INT TERM
    while read -r change; do $change; done
    set | while IFS== read -r name _; do
        case $name in GROUP_*) kill -s KILL -- "-${name#GROUP_}" ;; esac
    done"#;

/// A shell that outlives the worker: a killed process runs no destructor, but its pipes close.
pub(super) struct Watchdog(PipeWriter);

impl Watchdog {
    pub(super) fn start() -> io::Result<Self> {
        let (input, pipe) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCH]).env_clear().process_group(0);
        // An image with no shell needs none: a container ends all of its processes together.
        let _ = shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self(pipe))
    }

    /// Starts a command in a group of its own, out of reach of the terminal's Ctrl-C, so that it
    /// gets its grace period.
    pub(super) fn spawn(&self, command: &mut Command) -> io::Result<Process<'_>> {
        let child = command.process_group(0).kill_on_drop(true).spawn()?;
        let group = child.id().unwrap_or_default();
        self.tell(&format!("export GROUP_{group}=\n"));
        Ok(Process { child, group, watchdog: self })
    }

    fn tell(&self, line: &str) {
        let _ = (&self.0).write_all(line.as_bytes());
    }
}

/// A command whose group is killed if this is dropped while it runs.
pub(super) struct Process<'a> {
    pub(super) child: Child,
    group: u32,
    watchdog: &'a Watchdog,
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        // There is an id only until the child is reaped, so it cannot be another's by now.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed())) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        self.watchdog.tell(&format!("unset GROUP_{}\n", self.group));
    }
}
