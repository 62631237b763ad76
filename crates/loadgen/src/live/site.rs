//! Where a run takes place: on a throwaway server, or on the user's own.

use super::error::{Doing, Error};
use super::{checks, messages};
use ackwise_experiment::scenario::{Invalid, Scenario, Server};
use ackwise_sandbox::{DelayProxy, Locator, Sandbox, ServerBinary};
use async_nats::ConnectOptions;
use async_nats::jetstream::{self, Context};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::error::Error as StdError;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

const DEFAULT_MAX_PAYLOAD: u64 = 1 << 20;
/// Generous, so that a busy machine slows a run and does not fail it.
const PATIENCE: Duration = Duration::from_secs(20);

/// Opens a new connection to the user's servers, on the runtime that polls it.
pub type Connect = Arc<
    dyn Fn() -> BoxFuture<'static, Result<Context, Box<dyn StdError + Send + Sync>>> + Send + Sync,
>;

/// The servers to run on.
pub enum Servers {
    /// Start throwaway ones on loopback.
    Throwaway(Locator),
    /// Use the user's own, on streams that the run creates and removes.
    Own {
        /// Their URLs, separated by commas and without credentials.
        urls: String,
        /// How to reach them.
        connect: Connect,
        /// Whether to go on though a stream of the user's would store the run's advisories.
        allow_capture: bool,
    },
}

/// One way to the servers.
#[derive(Clone)]
pub(super) struct Route {
    pub(super) urls: String,
    connect: Connect,
    _proxies: Arc<Vec<DelayProxy>>,
}

impl Route {
    fn plain(urls: Vec<String>, proxies: Vec<DelayProxy>) -> Self {
        let joined = urls.join(",");
        let connect: Connect = Arc::new(move || {
            let urls = urls.clone();
            Box::pin(async move {
                let options = ConnectOptions::new().name("ackwise").connection_timeout(PATIENCE);
                let options = options.request_timeout(Some(PATIENCE));
                // The client's own backoff reaches 4 s, which would be taken for the server's recovery.
                let options = options
                    .reconnect_delay_callback(|tries| Duration::from_millis(tries.min(50) as u64));
                let mut context = jetstream::new(options.connect(urls).await?);
                context.set_timeout(PATIENCE);
                Ok(context)
            })
        });
        Self { urls: joined, connect, _proxies: Arc::new(proxies) }
    }

    pub(super) async fn connect(&self) -> Result<Context, Error> {
        (self.connect)().await.doing("connect")
    }
}

/// What sets one throwaway server apart from another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Blueprint {
    binary: ServerBinary,
    clustered: bool,
    large_payloads: bool,
}

impl Blueprint {
    /// Finds or obtains each scenario's server, and checks that it takes the settings. Paths
    /// start from `folder`.
    pub(super) fn of_all<'a>(
        scenarios: impl Iterator<Item = &'a Scenario>,
        locator: &Locator,
        folder: &Path,
    ) -> Result<Vec<Self>, Error> {
        let mut found: Vec<(&Server, ServerBinary)> = Vec::new();
        let blueprint = |scenario: &'a Scenario| {
            let server = &scenario.server;
            let binary = match found.iter().find(|(known, _)| *known == server) {
                Some((_, binary)) => binary.clone(),
                None => {
                    let binary = locate(server, locator, folder)?;
                    found.push((server, binary.clone()));
                    binary
                }
            };
            checks::on_version(scenario, binary.version())?;
            let large_payloads = messages::largest_size(scenario) > DEFAULT_MAX_PAYLOAD;
            Ok(Self { binary, clustered: scenario.stream.replicas > 1, large_payloads })
        };
        scenarios.map(blueprint).collect()
    }
}

fn locate(server: &Server, locator: &Locator, folder: &Path) -> Result<ServerBinary, Error> {
    Ok(match (&server.binary, &server.version) {
        (Some(path), _) => ServerBinary::at(folder.join(path))
            .map_err(|error| Invalid::new("server.binary", error))?,
        (None, Some(version)) => locator.version(version)?,
        (None, None) => locator.find()?,
    })
}

/// Servers that are ready for runs.
pub(super) struct Site {
    /// `None` for the user's own servers.
    pub(super) blueprint: Option<Blueprint>,
    pub(super) sandbox: Option<Arc<Mutex<Sandbox>>>,
    /// For the tool's own requests and observations, which no added round trip slows.
    pub(super) direct: Route,
    pub(super) control: Context,
}

impl Site {
    pub(super) async fn throwaway(blueprint: Blueprint) -> Result<Self, Error> {
        let config = if blueprint.large_payloads { "max_payload: 8MB" } else { "" };
        let builder = Sandbox::builder(blueprint.binary.clone()).cluster(blueprint.clustered);
        let sandbox = builder.config(config).start()?;
        let direct = Route::plain(sandbox.urls(), Vec::new());
        let (control, sandbox) = (direct.connect().await?, Arc::new(Mutex::new(sandbox)));
        Ok(Self { blueprint: Some(blueprint), sandbox: Some(sandbox), direct, control })
    }

    pub(super) async fn own(urls: &str, connect: &Connect) -> Result<Self, Error> {
        let direct =
            Route { urls: urls.into(), connect: Arc::clone(connect), _proxies: Arc::default() };
        Ok(Self { blueprint: None, sandbox: None, control: direct.connect().await?, direct })
    }

    pub(super) fn is_own(&self) -> bool {
        self.sandbox.is_none()
    }

    pub(super) fn version(&self) -> String {
        self.control.client().server_info().version
    }

    /// The way for the publisher and the workers.
    pub(super) fn route(&self, round_trip: Duration) -> Result<Route, Error> {
        let Some(sandbox) = self.sandbox.as_ref().filter(|_| !round_trip.is_zero()) else {
            return Ok(self.direct.clone());
        };
        let proxies = sandbox.lock().delayed(round_trip)?;
        Ok(Route::plain(proxies.iter().map(DelayProxy::url).collect(), proxies))
    }
}
