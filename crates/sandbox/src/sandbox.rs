//! One server, or a cluster of three.

use crate::guardian::Guardian;
use crate::port::Port;
use crate::{DelayProxy, Error, Node, ServerBinary, ready};
use semver::Version;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

const CLUSTER_SIZE: usize = 3;

/// Generous, because a busy machine must not fail a start that would have worked.
const START_LIMIT: Duration = Duration::from_secs(90);

/// What to start.
#[derive(Clone, Debug)]
pub struct Builder {
    binary: ServerBinary,
    clustered: bool,
    config: String,
}

impl Builder {
    /// Starts three nodes in place of one. They advertise no addresses to clients, so a client
    /// that should survive the loss of a node needs all of [`Sandbox::urls`].
    pub fn cluster(self, clustered: bool) -> Self {
        Self { clustered, ..self }
    }

    /// Adds lines to every node's configuration file, such as `max_payload: 64KB`,
    /// `authorization { token: abc }` or `jetstream { domain: hub }`. The sandbox itself sets the
    /// name, the ports, the store folder and the `cluster` block.
    pub fn config(mut self, lines: impl AsRef<str>) -> Self {
        self.config.extend([lines.as_ref(), "\n"]);
        self
    }

    /// Starts the servers and waits until JetStream works.
    pub fn start(self) -> Result<Sandbox, Error> {
        let guardian = Guardian::new()?;
        let size = if self.clustered { CLUSTER_SIZE } else { 1 };
        let routes = (0..size).filter(|_| self.clustered).map(|_| Port::reserve());
        let routes = routes.collect::<io::Result<Vec<_>>>()?;
        let mut sandbox = Sandbox { nodes: Vec::new(), binary: self.binary, routes, guardian };
        for index in 0..size {
            let config = sandbox.cluster_block(index) + &self.config;
            sandbox.nodes.push(Node::prepare(format!("n{}", index + 1), sandbox.dir(), &config)?);
            sandbox.launch(index)?;
        }
        if self.clustered {
            sandbox.wait_for_cluster()?;
            sandbox.wait_until(0, "could not place a replicated stream", |sandbox| {
                ready::places_replicas(&sandbox.nodes[0], size).unwrap_or(false)
            })?;
        }
        Ok(sandbox)
    }
}

/// Running servers with JetStream on. Dropping it ends them and removes their data.
///
/// Nodes are addressed by their index in [`nodes`](Self::nodes); a single server is node 0.
#[derive(Debug)]
pub struct Sandbox {
    // Fields drop in this order: the servers end before the guardian removes their folder.
    nodes: Vec<Node>,
    binary: ServerBinary,
    routes: Vec<Port>,
    guardian: Guardian,
}

impl Sandbox {
    /// Describes a sandbox of one node with no extra configuration.
    pub fn builder(binary: ServerBinary) -> Builder {
        Builder { binary, clustered: false, config: String::new() }
    }

    /// The servers, running or not.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The index of the node with this server name, such as a stream's leader.
    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name() == name)
    }

    /// The first node's client URL.
    pub fn url(&self) -> String {
        self.nodes[0].url()
    }

    /// Every node's client URL.
    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Node::url).collect()
    }

    /// The process ids of the nodes that run.
    pub fn pids(&self) -> Vec<u32> {
        self.nodes.iter().filter_map(Node::pid).collect()
    }

    /// The servers' version.
    pub fn version(&self) -> &Version {
        self.binary.version()
    }

    /// The folder with all configuration, logs and data.
    pub fn dir(&self) -> &Path {
        self.guardian.folder()
    }

    /// One proxy for each node, in order, that adds `round_trip` for the clients that use it.
    pub fn delayed(&self, round_trip: Duration) -> Result<Vec<DelayProxy>, Error> {
        self.nodes.iter().map(|node| Ok(DelayProxy::start(node.address(), round_trip)?)).collect()
    }

    /// Ends a node at once, as a crash would.
    pub fn kill(&mut self, node: usize) -> Result<(), Error> {
        Ok(self.node_mut(node)?.kill()?)
    }

    /// Shuts a node down cleanly and waits for it to end.
    pub fn stop(&mut self, node: usize) -> Result<(), Error> {
        self.node_mut(node)?.stop()
    }

    /// Starts a node again on the same ports and data, after a clean stop if it still runs. In a
    /// cluster with a quorum, this also waits until the node has caught up.
    pub fn restart(&mut self, node: usize) -> Result<(), Error> {
        self.stop(node)?;
        self.launch(node)?;
        if self.serving().len() > CLUSTER_SIZE / 2 { self.wait_for_cluster() } else { Ok(()) }
    }

    /// Suspends a node. Its connections stay open and nothing answers.
    pub fn freeze(&mut self, node: usize) -> Result<(), Error> {
        self.node_mut(node)?.set_frozen(true)
    }

    /// Lets a frozen node go on.
    pub fn thaw(&mut self, node: usize) -> Result<(), Error> {
        self.node_mut(node)?.set_frozen(false)
    }

    fn node_mut(&mut self, index: usize) -> Result<&mut Node, Error> {
        self.nodes.get_mut(index).ok_or(Error::NoSuchNode(index))
    }

    fn serving(&self) -> Vec<&Node> {
        self.nodes.iter().filter(|node| node.is_serving()).collect()
    }

    fn cluster_block(&self, index: usize) -> String {
        let Some(own) = self.routes.get(index).map(Port::address) else { return String::new() };
        let routes = self.routes.iter().map(|port| format!("\"nats://{}\"", port.address()));
        let routes = routes.collect::<Vec<_>>().join(", ");
        // An advertised address would lead a reconnecting client around a `DelayProxy`.
        format!(
            "cluster {{ name: sandbox, listen: \"{own}\", no_advertise: true, routes: [{routes}] }}\n"
        )
    }

    fn launch(&mut self, index: usize) -> Result<(), Error> {
        self.nodes[index].spawn(&self.binary, &self.guardian)?;
        self.wait_until(index, "did not start in time", |sandbox| {
            ready::greets(&sandbox.nodes[index])
        })
    }

    fn wait_for_cluster(&mut self) -> Result<(), Error> {
        self.wait_until(0, "found no JetStream leader in time", |sandbox| {
            ready::agree_on_a_leader(&sandbox.serving())
        })
    }

    fn wait_until(
        &mut self,
        blamed: usize,
        failure: &'static str,
        done: impl Fn(&Self) -> bool,
    ) -> Result<(), Error> {
        let started = Instant::now();
        while !done(self) {
            self.nodes.iter_mut().try_for_each(Node::check_alive)?;
            if started.elapsed() > START_LIMIT {
                return Err(self.nodes[blamed].start_error(failure));
            }
            let pause = started.elapsed() / 8;
            thread::sleep(pause.clamp(Duration::from_millis(2), Duration::from_millis(100)));
        }
        Ok(())
    }
}
