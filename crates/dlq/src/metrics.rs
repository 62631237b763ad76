//! A Prometheus endpoint, for any [`Registry`].

pub use prometheus_client;
pub use prometheus_client::registry::Registry;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const MOST_SCRAPERS: usize = 32;
const LONGEST_REQUEST: u64 = 16 << 10;
const PATIENCE: Duration = Duration::from_secs(10);

/// Serves `GET /metrics` until it is dropped. It has no authentication.
#[derive(Debug)]
pub struct Endpoint {
    address: SocketAddr,
    _task: JoinSet<()>,
}

impl Endpoint {
    /// Listens on a loopback port; 0 picks a free one.
    pub async fn start(port: u16, registry: Registry) -> io::Result<Self> {
        Self::start_on((Ipv4Addr::LOCALHOST, port).into(), registry).await
    }

    /// Listens on an address that may be reachable from other machines.
    pub async fn start_on(address: SocketAddr, registry: Registry) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        let address = listener.local_addr()?;
        let mut task = JoinSet::new();
        task.spawn(accept(listener, Arc::new(registry)));
        Ok(Self { address, _task: task })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Reads an address as users give it: `9464` and `:9464` mean that port on loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr, std::net::AddrParseError> {
    let port =
        text.strip_prefix("localhost").unwrap_or(text).trim_start_matches(':').parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse())
}

async fn accept(listener: TcpListener, registry: Arc<Registry>) {
    let mut scrapers = JoinSet::new();
    loop {
        if scrapers.len() >= MOST_SCRAPERS {
            scrapers.join_next().await;
        }
        match listener.accept().await {
            Ok((socket, _)) => {
                drop(scrapers.spawn(timeout(PATIENCE, answer(socket, registry.clone()))))
            }
            // Most likely out of file descriptors, which spinning would not cure.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn answer(mut socket: TcpStream, registry: Arc<Registry>) -> io::Result<()> {
    let mut lines = BufReader::new((&mut socket).take(LONGEST_REQUEST)).lines();
    let request = lines.next_line().await?.unwrap_or_default();
    // Closing a socket with unread input would reset it before the answer arrives.
    while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}

    let mut body = String::new();
    let (status, kind) = if request.split([' ', '?']).take(2).eq(["GET", "/metrics"]) {
        prometheus_client::encoding::text::encode(&mut body, &registry)
            .map_err(io::Error::other)?;
        ("200 OK", "application/openmetrics-text; version=1.0.0; charset=utf-8")
    } else {
        body.push_str("Try GET /metrics\n");
        ("404 Not Found", "text/plain")
    };
    let head =
        format!("Content-Type: {kind}\r\nContent-Length: {}\r\nConnection: close", body.len());
    socket.write_all(format!("HTTP/1.1 {status}\r\n{head}\r\n\r\n{body}").as_bytes()).await?;
    socket.shutdown().await
}
