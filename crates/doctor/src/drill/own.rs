//! The user's worker, and the command that counts its side effects.

use super::stage::Stage;
use super::tap;
use crate::Error;
use ackwise_sandbox::ProcessGroup;
use std::fs::File;
use std::io::Seek;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

const LOG: &str = "worker.log";
const LONGEST_COUNT: Duration = Duration::from_secs(60);

/// A worker in any language. Both commands run in a shell, with `NATS_URL`, `ACKWISE_STREAM`,
/// `ACKWISE_CONSUMER` and `ACKWISE_SUBJECT` set.
#[derive(Clone, Debug)]
pub struct OwnWorker {
    /// Starts the worker, and runs for as long as it does.
    pub command: String,
    /// Prints how many side effects there have been: for the key in `ACKWISE_KEY`, or in all.
    pub count_effects: String,
    /// A payload that the worker can never handle. Without one, the built-in worker takes that step.
    pub poison: Option<String>,
    /// The subject to publish on, by default one that the original consumer takes.
    pub subject: Option<String>,
    /// The drill's server, which must be a throwaway one: the drill takes the original's names.
    pub server: SocketAddr,
}

/// Killed, with all that it started, when dropped.
struct Process {
    group: ProcessGroup,
    child: Child,
}

impl Process {
    async fn ended(&mut self) -> Result<ExitStatus, Error> {
        loop {
            match self.child.try_wait()? {
                Some(status) => return Ok(status),
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.group.kill();
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn shell(stage: &Stage, line: &str, server: SocketAddr) -> Command {
    let mut command = Command::new("/bin/sh");
    // A context left in the shell must not lead the worker to another server.
    command.args(["-c", line]).env_remove("NATS_CONTEXT").envs([
        ("NATS_URL", &format!("nats://{server}")),
        ("ACKWISE_STREAM", &stage.names.stream),
        ("ACKWISE_CONSUMER", &stage.names.consumer),
        ("ACKWISE_SUBJECT", &stage.names.subject),
    ]);
    command
}

fn spawn(command: &mut Command) -> Result<Process, Error> {
    let group = ProcessGroup::new()?;
    Ok(Process { child: group.spawn(command)?, group })
}

impl OwnWorker {
    /// Starts the worker behind a tap, and gives the future that keeps both alive.
    pub(super) async fn start(
        &self,
        stage: &Stage<'_>,
    ) -> Result<impl Future<Output = Error> + Send + use<>, Error> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let path = stage.folder.path().join(LOG);
        let log = File::create(&path)?;
        let mut command = shell(stage, &self.command, listener.local_addr()?);
        let mut process = spawn(command.stdout(log.try_clone()?).stderr(log))?;
        let tap = tap::serve(listener, self.server, stage.receipts.clone());
        Ok(async move {
            tokio::select! {
                error = tap => error.into(),
                status = process.ended() => status.map_or_else(|error| error, |status| {
                    Error::failed("the worker", format!("it ended ({status}); see {}", path.display()))
                }),
            }
        })
    }

    pub(super) async fn effects(&self, stage: &Stage<'_>, key: &str) -> Result<i64, Error> {
        let mut printed = tempfile::tempfile()?;
        let mut command = shell(stage, &self.count_effects, self.server);
        let mut process = spawn(command.env("ACKWISE_KEY", key).stdout(printed.try_clone()?))?;
        let status = timeout(LONGEST_COUNT, process.ended()).await;
        let status =
            status.map_err(|_| Error::failed("counting effects", "it took over a minute"))??;
        printed.rewind()?;
        let text = ackwise_snapshot::text::read(printed, 1)?;
        // With no effects yet, `grep -c` fails, and prints nothing if its file is not there. A broken
        // counter still cannot pass, since the steps need a rise of exactly one.
        let number = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("0");
        number.parse::<u32>().map(i64::from).map_err(|_| {
            let start: String = text.chars().take(60).collect();
            Error::Invalid(format!("the command that counts effects must print one number; it printed {start:?} ({status})"))
        })
    }
}
