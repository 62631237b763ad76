//! A server to connect to, and a connection to it.

use super::auth;
use super::context::Settings;
use crate::exit::Failure;
use ackwise_text::printable;
use anyhow::{anyhow, ensure};
use async_nats::jetstream::{self, Context};
use async_nats::{Client, ConnectErrorKind, Event, ServerAddr, ServerError, Subject};
use percent_encoding::percent_decode_str;
use std::fmt;
use std::time::Duration;
use tokio::sync::watch;

/// The client's default takes three minutes to notice a peer that has gone silent. Three of these
/// must pass well before a publisher gives up.
const PING_EVERY: Duration = Duration::from_secs(5);

/// Everything needed to connect, any number of times. It displays as its addresses alone.
#[derive(Clone)]
pub(crate) struct Target {
    /// Without credentials, which are in `settings`.
    servers: Vec<ServerAddr>,
    settings: Settings,
    name: String,
    timeout: Duration,
}

/// An open connection.
pub(crate) struct Connection {
    pub(crate) client: Client,
    /// Has the domain or API prefix, and the timeout.
    pub(crate) jetstream: Context,
    /// Opens further connections.
    pub(crate) target: Target,
    denial: watch::Sender<Option<String>>,
}

impl Target {
    pub(super) fn new(
        mut settings: Settings,
        name: &str,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        ensure!(settings.socks_proxy.is_empty(), "SOCKS proxies are not supported");
        ensure!(!timeout.is_zero(), "--timeout must be more than zero");
        for (flag, prefix) in [
            ("--js-domain", &settings.jetstream_domain),
            ("--js-api-prefix", &settings.jetstream_api_prefix),
            ("--inbox-prefix", &settings.inbox_prefix),
        ] {
            let is_plain = Subject::validated(prefix).is_ok() && !prefix.contains(['*', '>']);
            ensure!(
                prefix.is_empty() || is_plain,
                "{flag}: {prefix:?} cannot be part of a subject"
            );
        }
        let urls = std::mem::take(&mut settings.url);
        let urls = if urls.is_empty() { "nats://127.0.0.1:4222" } else { &urls };
        let urls = urls.split(',').map(str::trim).filter(|url| !url.is_empty());
        let servers = urls.map(|url| address(url, &mut settings)).collect::<Result<Vec<_>, _>>()?;
        ensure!(!servers.is_empty(), "the list of servers is empty");
        // Bad credentials files are reported before any work starts.
        auth::options(&settings)?;
        Ok(Self { servers, settings, name: name.to_owned(), timeout })
    }

    /// A server that needs no credentials, such as a throwaway one.
    pub(crate) fn plain(url: &str) -> anyhow::Result<Self> {
        let mut settings = Settings::default();
        settings.url = url.to_owned();
        Self::new(settings, "ackwise", Duration::from_secs(5))
    }

    /// The NATS user name, where the login has one.
    pub(crate) fn user(&self) -> Option<&str> {
        Some(self.settings.user.as_str()).filter(|user| !user.is_empty())
    }

    /// Opens a new connection, which reconnects by itself for as long as it is kept.
    pub(crate) async fn connect(&self) -> Result<Connection, Failure> {
        let Settings { inbox_prefix, jetstream_domain, jetstream_api_prefix, .. } = &self.settings;
        let denial = watch::Sender::new(None);
        let events = denial.clone();
        let mut options = auth::options(&self.settings)
            .map_err(Failure::bad_input)?
            .name(&self.name)
            .connection_timeout(self.timeout)
            .request_timeout(Some(self.timeout))
            .ping_interval(PING_EVERY)
            .event_callback(move |event| {
                observe(&event, &events);
                std::future::ready(())
            });
        if !inbox_prefix.is_empty() {
            options = options.custom_inbox_prefix(inbox_prefix);
        }
        let client = options.connect(&self.servers).await.map_err(|error| {
            let hint = match error.kind() {
                ConnectErrorKind::AuthorizationViolation => " (check --creds, --user or --context)",
                ConnectErrorKind::Tls => " (check --tlsca, --tlscert and --tlskey)",
                _ => "",
            };
            anyhow!("cannot connect to {self}: {}{hint}", printable(&error.to_string()))
        })?;
        let jetstream = if !jetstream_domain.is_empty() {
            jetstream::with_domain(client.clone(), jetstream_domain)
        } else if !jetstream_api_prefix.is_empty() {
            jetstream::with_prefix(client.clone(), jetstream_api_prefix)
        } else {
            jetstream::new(client.clone())
        };
        Ok(Connection { client, jetstream, target: self.clone(), denial })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls: Vec<_> = self.servers.iter().map(ServerAddr::as_url_str).collect();
        f.write_str(&urls.join(","))
    }
}

/// Parses one URL, and moves any credentials in it to `settings`.
fn address(url: &str, settings: &mut Settings) -> anyhow::Result<ServerAddr> {
    // A password with a stray "/" or "," turns up in the host or path, so the URL is not quoted.
    let malformed = || {
        anyhow!("a server URL is not like nats://host:4222 (percent-encode a password inside it)")
    };
    let address: ServerAddr = url.parse().map_err(|_| malformed())?;
    ensure!(!address.is_websocket(), "WebSocket URLs are not supported: use nats:// or tls://");
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    match (address.username(), address.password()) {
        (Some(user), Some(password)) => {
            (settings.user, settings.password) = (decode(user), decode(password));
        }
        (Some(token), None) => settings.token = decode(token),
        (None, _) => {}
    }
    let mut url = address.into_inner();
    url.set_username("").and(url.set_password(None)).map_err(|()| malformed())?;
    ensure!(!url.as_str().contains('@'), malformed());
    Ok(ServerAddr::from_url(url)?)
}

fn observe(event: &Event, denial: &watch::Sender<Option<String>>) {
    let text = printable(&event.to_string()).into_owned();
    match event {
        Event::ServerError(ServerError::Other(error))
            if error.to_lowercase().contains("permissions violation") =>
        {
            let is_first = denial.send_replace(Some(printable(error).into_owned())).is_none();
            if is_first && denial.is_closed() {
                tracing::warn!("{text}");
            }
        }
        Event::ServerError(_) | Event::SlowConsumer(_) => tracing::warn!("{text}"),
        _ => tracing::info!("{text}"),
    }
}

impl Connection {
    /// Gives what is still buffered a second to leave, before the process ends.
    pub(crate) async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.client.flush()).await;
    }

    /// Runs `work`, and fails as soon as the server denies this user something. The server never
    /// answers a denied request, so otherwise that would show only as a timeout.
    pub(crate) async fn unless_denied<T>(
        &self,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut denial = self.denial.subscribe();
        let denied = async { denial.wait_for(Option::is_some).await.ok()?.clone() };
        tokio::select! {
            biased;
            result = work => result,
            Some(denied) = denied => Err(anyhow!("this NATS user lacks a permission: {denied}").into()),
        }
    }
}
