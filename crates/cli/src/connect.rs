//! Connection options, as the `nats` CLI takes them: flags, then the environment, then a context.

mod auth;
mod context;
mod target;

pub(crate) use target::{Connection, Target};

use crate::exit::Failure;
use anyhow::Context as _;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use context::Settings;
use std::time::Duration;

// The environment is read by hand: clap would print secrets in `--help`, and load commands must
// know whether the server was typed.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Connection")]
pub(crate) struct ConnectArgs {
    /// NATS server URLs, separated by commas [env: NATS_URL, which load commands ignore]
    #[arg(short, long, value_name = "URL", value_parser = NonEmptyStringValueParser::new())]
    server: Option<String>,
    /// A context of the nats CLI, by name or .json file [env: NATS_CONTEXT, which load commands ignore]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    context: Option<String>,
    /// Use no context, not even the selected one
    #[arg(long, conflicts_with = "context")]
    no_context: bool,
    /// User name, or a token if no password is given [env: NATS_USER]
    #[arg(long, hide_short_help = true)]
    user: Option<String>,
    /// Password [env: NATS_PASSWORD]
    #[arg(long, hide_short_help = true)]
    password: Option<String>,
    /// Token [env: NATS_TOKEN]
    #[arg(long, hide_short_help = true)]
    token: Option<String>,
    /// Credentials file [env: NATS_CREDS]
    #[arg(long, value_name = "FILE")]
    creds: Option<String>,
    /// File with an nkey seed [env: NATS_NKEY]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    nkey: Option<String>,
    /// User JWT [env: NATS_JWT]
    #[arg(long, hide_short_help = true)]
    jwt: Option<String>,
    /// The seed that goes with --jwt [env: NATS_SEED]
    #[arg(long, value_name = "SEED", hide_short_help = true)]
    jwt_seed: Option<String>,
    /// TLS client certificate [env: NATS_CERT]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    tlscert: Option<String>,
    /// TLS client key [env: NATS_KEY]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    tlskey: Option<String>,
    /// Certificate authorities to trust in place of the system's [env: NATS_CA]
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    tlsca: Option<String>,
    /// Begin with the TLS handshake, before the server's greeting
    #[arg(long, alias = "tls-first", hide_short_help = true)]
    tlsfirst: bool,
    /// JetStream domain
    #[arg(long, alias = "domain", value_name = "DOMAIN", conflicts_with = "js_api_prefix")]
    js_domain: Option<String>,
    /// Subject prefix of a JetStream API imported from another account
    #[arg(long, value_name = "PREFIX", hide_short_help = true)]
    js_api_prefix: Option<String>,
    /// Subject prefix for replies, in place of _INBOX
    #[arg(long, value_name = "PREFIX", hide_short_help = true)]
    inbox_prefix: Option<String>,
    /// The connection's name in the server's monitoring [default: ackwise]
    #[arg(long, value_name = "NAME", hide_short_help = true)]
    connection_name: Option<String>,
    /// How long to wait for the server's answer [default: 5s] [env: NATS_TIMEOUT]
    #[arg(id = "nats_timeout", long = "timeout", value_name = "DURATION", hide_short_help = true)]
    timeout: Option<String>,
}

impl ConnectArgs {
    /// Connects to the server that the `nats` CLI would use.
    pub(crate) async fn connect(&self) -> Result<Connection, Failure> {
        self.target()?.connect().await
    }

    /// The server that the `nats` CLI would use.
    pub(crate) fn target(&self) -> Result<Target, Failure> {
        let resolve = || {
            let context = match or_env(&self.context, "NATS_CONTEXT") {
                _ if self.no_context => None,
                Some(name) => Some(name),
                None => context::selected()?,
            };
            self.resolve(or_env(&self.server, "NATS_URL"), context.as_deref())
        };
        resolve().map_err(Failure::bad_input)
    }

    /// For commands that generate load: the server named on the command line, if one is.
    ///
    /// `NATS_URL`, `NATS_CONTEXT` and the selected context play no part, so what is left in a
    /// shell never sends load to production.
    pub(crate) fn typed_target(&self) -> Result<Option<Target>, Failure> {
        if self.server.is_none() && self.context.is_none() {
            return Ok(None);
        }
        let target = self.resolve(self.server.clone(), self.context.as_deref());
        target.map(Some).map_err(Failure::bad_input)
    }

    fn resolve(&self, server: Option<String>, context: Option<&str>) -> anyhow::Result<Target> {
        let mut settings = context.map(Settings::load).transpose()?.unwrap_or_default();
        let (mut user, password) =
            (or_env(&self.user, "NATS_USER"), or_env(&self.password, "NATS_PASSWORD"));
        let lone_user = user.take_if(|_| password.is_none());
        if self.js_domain.is_some() || self.js_api_prefix.is_some() {
            settings.jetstream_domain.clear();
            settings.jetstream_api_prefix.clear();
        }
        for (setting, given) in [
            (&mut settings.url, server),
            (&mut settings.user, user),
            (&mut settings.password, password),
            (&mut settings.token, lone_user.or(or_env(&self.token, "NATS_TOKEN"))),
            (&mut settings.creds, or_env(&self.creds, "NATS_CREDS")),
            (&mut settings.nkey, or_env(&self.nkey, "NATS_NKEY")),
            (&mut settings.user_jwt, or_env(&self.jwt, "NATS_JWT")),
            (&mut settings.user_seed, or_env(&self.jwt_seed, "NATS_SEED")),
            (&mut settings.cert, or_env(&self.tlscert, "NATS_CERT")),
            (&mut settings.key, or_env(&self.tlskey, "NATS_KEY")),
            (&mut settings.ca, or_env(&self.tlsca, "NATS_CA")),
            (&mut settings.socks_proxy, or_env(&None, "NATS_SOCKS_PROXY")),
            (&mut settings.jetstream_domain, self.js_domain.clone()),
            (&mut settings.jetstream_api_prefix, self.js_api_prefix.clone()),
            (&mut settings.inbox_prefix, self.inbox_prefix.clone()),
        ] {
            if let Some(given) = given {
                *setting = given;
            }
        }
        settings.tls_first |= self.tlsfirst;
        let timeout = match or_env(&self.timeout, "NATS_TIMEOUT") {
            Some(text) => ackwise_snapshot::duration::parse(&text).context("--timeout")?,
            None => Duration::from_secs(5),
        };
        Target::new(settings, self.connection_name.as_deref().unwrap_or("ackwise"), timeout)
    }
}

/// The flag, or else the variable. An empty one counts as unset.
fn or_env(flag: &Option<String>, variable: &str) -> Option<String> {
    flag.clone().or_else(|| std::env::var(variable).ok()).filter(|value| !value.is_empty())
}
