//! The Prometheus endpoint of the commands that keep running.

use crate::output;
use ackwise_dlq::metrics::{Endpoint, Registry, parse_address};
use anyhow::Context;
use std::net::SocketAddr;

#[derive(clap::Args)]
pub(crate) struct MetricsArgs {
    /// Serve Prometheus metrics on this loopback port, or on ADDRESS:PORT
    #[arg(long, value_name = "PORT", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
}

impl MetricsArgs {
    /// With `--metrics`, serves what `register` adds, for as long as the endpoint is kept.
    pub(crate) async fn serve(
        &self,
        register: impl FnOnce(&mut Registry),
    ) -> anyhow::Result<Option<Endpoint>> {
        let Some(address) = self.metrics else { return Ok(None) };
        let mut registry = Registry::default();
        register(&mut registry);
        let endpoint = Endpoint::start_on(address, registry).await;
        let endpoint = endpoint.with_context(|| format!("cannot listen on {address}"))?;
        output::note(format_args!("Metrics: http://{}/metrics", endpoint.address()));
        Ok(Some(endpoint))
    }
}
