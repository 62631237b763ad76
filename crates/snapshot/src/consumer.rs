//! A consumer at one moment.

use crate::fields::Fields;
use crate::{ConsumerCounters, Error};
use ackwise_delivery::ConsumerSettings;
use jiff::Timestamp;
use semver::Version;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::time::Duration;

/// A consumer, as far as some output shows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consumer {
    /// The account, which only `/jsz` names.
    pub account: Option<String>,
    /// Its stream's name.
    pub stream: Option<String>,
    /// Its own name.
    pub name: Option<String>,
    /// When it was created.
    pub created: Option<Timestamp>,
    /// When the server took this view. Servers before 2.10 and pasted text do not say.
    pub at: Option<Timestamp>,
    /// Its settings.
    pub config: Option<ConsumerConfig>,
    /// Its counters.
    pub counters: ConsumerCounters<Option<u64>>,
    /// How long ago the last message was sent.
    pub since_last_delivery: Option<Duration>,
    /// How long ago the last message was acked or terminated.
    pub since_last_ack: Option<Duration>,
    /// How much longer it is paused.
    pub paused_for: Option<Duration>,
    /// Whether a push consumer has a subscriber.
    pub push_bound: bool,
    /// Whether the counters come from the node that knows them.
    pub leadership: Leadership,
    /// The server's version, which those from 2.11 note in the metadata.
    pub server_version: Option<Version>,
}

/// Whose view of a consumer this is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Leadership {
    /// The leader's, or a single server's.
    #[default]
    Leader,
    /// That of a follower of the named server, which does not know the backlog or the pulls.
    FollowerOf(String),
    /// The consumer has no leader.
    Leaderless,
}

/// How messages are acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AckPolicy {
    /// Each by itself.
    Explicit,
    /// An ack also settles all earlier messages.
    All,
    /// A message is done once it is sent.
    None,
    /// By flow control, for sourcing one stream from another.
    FlowControl,
}

/// One of the [`ConsumerSettings`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    /// `ack_wait`.
    AckWait,
    /// `backoff`.
    Backoff,
    /// `max_deliver`.
    MaxDeliver,
    /// `max_ack_pending`.
    MaxAckPending,
}

impl Setting {
    pub(crate) const ALL: [Self; 4] =
        [Self::AckWait, Self::Backoff, Self::MaxDeliver, Self::MaxAckPending];

    /// The API's name for it.
    fn key(self) -> &'static str {
        match self {
            Self::AckWait => "ack_wait",
            Self::Backoff => "backoff",
            Self::MaxDeliver => "max_deliver",
            Self::MaxAckPending => "max_ack_pending",
        }
    }
}

/// A consumer's configuration.
#[derive(Clone, Debug, PartialEq)]
pub struct ConsumerConfig {
    /// The retry settings as written, with defaults for those left out.
    pub settings: ConsumerSettings,
    /// Settings that trimmed output does not show, whose value in `settings` is no evidence.
    pub unknown: Vec<Setting>,
    /// Whether `ack_wait` was written, and is not somebody's default.
    pub ack_wait_given: bool,
    /// The ack policy, unless the output was trimmed.
    pub ack_policy: Option<AckPolicy>,
    /// The subjects that it takes; all of them if empty.
    pub filter_subjects: Vec<String>,
    /// Where a push consumer sends.
    pub deliver_subject: Option<String>,
    /// The most open pull requests.
    pub max_waiting: Option<u64>,
    /// Its metadata.
    pub metadata: BTreeMap<String, String>,
    /// The whole configuration, where the source is the API's own JSON.
    pub(crate) api_json: Option<Map<String, Value>>,
}

impl ConsumerConfig {
    /// Whether the output shows this setting.
    pub fn knows(&self, setting: Setting) -> bool {
        !self.unknown.contains(&setting)
    }

    /// `whole` says that what is left out has its default, and was not trimmed away.
    fn read(config: Fields, whole: bool) -> Result<Self, Error> {
        let defaults = ConsumerSettings::default();
        let narrow = |limit: u64| u32::try_from(limit).unwrap_or(u32::MAX);
        let ack_wait = config.duration("ack_wait")?.filter(|wait| !wait.is_zero());
        let settings = ConsumerSettings {
            ack_wait: ack_wait.unwrap_or(defaults.ack_wait),
            backoff: config.durations("backoff")?,
            max_deliver: config.limit("max_deliver")?.map(narrow),
            max_ack_pending: match config.integer("max_ack_pending")? {
                None | Some(0) => defaults.max_ack_pending,
                Some(_) => config.limit("max_ack_pending")?.map(narrow),
            },
        };
        let policies = [
            ("explicit", AckPolicy::Explicit),
            ("all", AckPolicy::All),
            ("none", AckPolicy::None),
            ("flowcontrol", AckPolicy::FlowControl),
        ];
        let deployable = whole && config.has("durable_name");
        let unknown = |setting: &Setting| !whole && !config.has(setting.key());
        Ok(Self {
            settings,
            unknown: Setting::ALL.into_iter().filter(unknown).collect(),
            ack_wait_given: ack_wait.is_some(),
            ack_policy: config
                .choice("ack_policy", &policies)?
                .or(deployable.then_some(AckPolicy::None)),
            filter_subjects: [config.texts("filter_subject"), config.texts("filter_subjects")]
                .concat(),
            deliver_subject: config.text("deliver_subject"),
            max_waiting: config.limit("max_waiting")?,
            metadata: config.text_map("metadata"),
            api_json: config.0.filter(|map| whole && map.contains_key("durable_name")).cloned(),
        })
    }
}

impl Consumer {
    pub(crate) const CONFIG_KEYS: [&str; 6] =
        ["ack_wait", "backoff", "max_deliver", "max_ack_pending", "ack_policy", "durable_name"];
    pub(crate) const COUNTER_KEYS: [&str; 6] = [
        "num_pending",
        "num_ack_pending",
        "num_redelivered",
        "num_waiting",
        "delivered",
        "ack_floor",
    ];

    /// Reads an object in the API's shape. `now` stands in for a missing `ts`.
    pub(crate) fn read(info: Fields, now: Option<Timestamp>) -> Result<Self, Error> {
        let config = info.object_or_self("config");
        // The server always writes `deliver_policy`; a file without counters is a configuration.
        let whole = config.has("deliver_policy") || !info.has_any(&Self::COUNTER_KEYS);
        let at = info.time("ts").or(now);
        let since = |key| {
            let elapsed = at?.duration_since(info.object(key).time("last_active")?);
            Some(Duration::try_from(elapsed).unwrap_or_default())
        };
        let until_resumed =
            at.zip(config.time("pause_until")).map(|(at, end)| end.duration_since(at));
        let paused_for = info
            .duration("pause_remaining")?
            .filter(|left| !left.is_zero())
            .or(until_resumed.and_then(|left| left.try_into().ok()))
            .or(info.flag("paused").filter(|paused| *paused).map(|_| Duration::ZERO));
        Ok(Self {
            account: None,
            stream: info.text("stream_name").or(info.text("stream")),
            name: config.text("durable_name").or(info.text("name")).or(config.text("name")),
            created: info.time("created"),
            at,
            config: config
                .has_any(&Self::CONFIG_KEYS)
                .then(|| ConsumerConfig::read(config, whole))
                .transpose()?,
            counters: ConsumerCounters::read(info)?,
            since_last_delivery: since("delivered"),
            since_last_ack: since("ack_floor"),
            paused_for,
            push_bound: info.flag("push_bound") == Some(true),
            leadership: leadership(info.object("cluster")),
            server_version: config
                .text_map("metadata")
                .get("_nats.ver")
                .and_then(|text| text.parse().ok()),
        })
    }

    /// `STREAM > name`, as the `nats` CLI writes it, or as much of that as is known.
    pub fn title(&self) -> String {
        let name = self.name.as_deref().unwrap_or("(unnamed consumer)");
        self.stream.as_ref().map_or(name.into(), |stream| format!("{stream} > {name}"))
    }

    /// The retry settings, if the output shows them all and they have any effect.
    pub fn settings(&self) -> Result<ConsumerSettings, Error> {
        let config = self.config.as_ref();
        let config = config.ok_or_else(|| Error::Incomplete("the consumer's settings".into()))?;
        if !config.unknown.is_empty() {
            let keys: Vec<_> = config.unknown.iter().map(|setting| setting.key()).collect();
            return Err(Error::Incomplete(format!("all of {}", keys.join(", "))));
        }
        if config.ack_policy == Some(AckPolicy::None) {
            return Err(Error::NoAcks);
        }
        Ok(config.settings.clone())
    }
}

/// A node lists every peer but itself as a replica, so a leader in that list is another node.
fn leadership(cluster: Fields) -> Leadership {
    let replicas = cluster.list("replicas");
    match cluster.text("leader") {
        None if cluster.has("name") || !replicas.is_empty() => Leadership::Leaderless,
        Some(leader) if replicas.iter().any(|replica| replica["name"] == *leader) => {
            Leadership::FollowerOf(leader)
        }
        _ => Leadership::Leader,
    }
}
