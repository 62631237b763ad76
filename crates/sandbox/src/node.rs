//! One server process, with the ports and data that it keeps across restarts.

use crate::guardian::Guardian;
use crate::port::Port;
use crate::{Error, ServerBinary};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use std::fs::{self, File};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

/// How long a clean stop may take before the server is killed.
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// One server of a [`Sandbox`](crate::Sandbox).
#[derive(Debug)]
pub struct Node {
    name: String,
    folder: PathBuf,
    client: Port,
    monitor: Port,
    process: Option<Child>,
    frozen: bool,
}

impl Node {
    /// Writes the configuration: the node's own lines, then `extra`.
    pub(crate) fn prepare(name: String, parent: &Path, extra: &str) -> io::Result<Self> {
        let folder = parent.join(&name);
        let (client, monitor) = (Port::reserve()?, Port::reserve()?);
        fs::create_dir(&folder)?;
        let (listen, http) = (client.address(), monitor.address());
        let config =
            format!("server_name: {name}\nlisten: \"{listen}\"\nhttp: \"{http}\"\n{extra}\n");
        fs::write(folder.join("server.conf"), config)?;
        Ok(Self { name, folder, client, monitor, process: None, frozen: false })
    }

    /// The server's name, as JetStream reports it for leaders and replicas.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.client.address()
    }

    /// The `nats://` URL for clients.
    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    /// The body of a monitoring page such as `/jsz?consumers=true`.
    pub fn monitor(&self, page: &str) -> io::Result<String> {
        let config =
            ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_secs(10)));
        let url = format!("http://{}{page}", self.monitor.address());
        let response = config.build().new_agent().get(url).call();
        response
            .and_then(|response| response.into_body().read_to_string())
            .map_err(io::Error::other)
    }

    /// The process id, unless the node has been stopped or killed.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// Everything that the server has logged, over all its starts.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join("server.log")).unwrap_or_default())
            .into()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.process.is_some() && !self.frozen
    }

    pub(crate) fn spawn(&mut self, binary: &ServerBinary, guardian: &Guardian) -> io::Result<()> {
        let log = File::options().create(true).append(true).open(self.folder.join("server.log"))?;
        let mut command = Command::new(binary.path());
        command.arg("--config").arg(self.folder.join("server.conf"));
        // As flags, these survive a `jetstream` block in the caller's configuration.
        command.args(["--jetstream", "--store_dir"]).arg(&self.folder).stderr(log);
        self.process = Some(guardian.spawn(&mut command)?);
        Ok(())
    }

    /// Fails if the process has ended by itself.
    pub(crate) fn check_alive(&mut self) -> Result<(), Error> {
        if self.process.as_mut().map(Child::try_wait).transpose()?.flatten().is_some() {
            self.process = None;
            return Err(self.start_error("ended while starting"));
        }
        Ok(())
    }

    pub(crate) fn start_error(&self, what: &'static str) -> Error {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let log = lines[lines.len().saturating_sub(8)..].join("\n");
        Error::Start { name: self.name.clone(), what, log }
    }

    pub(crate) fn kill(&mut self) -> io::Result<()> {
        self.frozen = false;
        if let Some(mut process) = self.process.take() {
            process.kill()?;
            process.wait()?;
        }
        Ok(())
    }

    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        if self.process.is_none() {
            return Ok(());
        }
        self.set_frozen(false)?;
        // Old servers treat only SIGINT as a clean stop.
        self.signal(Signal::INT)?;
        let deadline = Instant::now() + STOP_LIMIT;
        while let Some(process) = &mut self.process
            && process.try_wait()?.is_none()
            && Instant::now() < deadline
        {
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(self.kill()?)
    }

    pub(crate) fn set_frozen(&mut self, frozen: bool) -> Result<(), Error> {
        self.signal(if frozen { Signal::STOP } else { Signal::CONT })?;
        if frozen && let Some(process) = &self.process {
            // On a busy machine, its other threads go on answering until one takes the signal.
            let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let process = WaitId::Pid(Pid::from_child(process));
            rustix::io::retry_on_intr(|| waitid(process.clone(), until))
                .map_err(io::Error::from)?;
        }
        self.frozen = frozen;
        Ok(())
    }

    fn signal(&self, signal: Signal) -> Result<(), Error> {
        let process = self.process.as_ref().ok_or_else(|| Error::NotRunning(self.name.clone()))?;
        Ok(kill_process(Pid::from_child(process), signal).map_err(io::Error::from)?)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.kill();
    }
}
