//! Reading, checking and creating the consumer.

use crate::{ApiError, ConsumerConfig, Error};
use ackwise_api::{ErrorCode, ask, check_name, retrying};
use ackwise_delivery::{
    ConsumerSettings, MAX_ATTEMPTS_METADATA_KEY, Policy, PullLimits, parse_max_attempts,
};
use async_nats::jetstream::Context;
use async_nats::jetstream::consumer::{AckPolicy, Config, Info};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};
use std::fmt;
use std::time::{Duration, Instant};
use tokio::time::timeout;

/// For a context that has no timeout of its own.
const LONGEST_REQUEST: Duration = Duration::from_secs(60);
/// The server's timer does not tell shorter deadlines apart.
const SHORTEST_DEADLINE: Duration = Duration::from_millis(10);
/// The server's MaxAckPending where no limit is lower.
const DEFAULT_WINDOW: i64 = 1000;
/// The settings that decide which messages a consumer gets.
const SELECTING: [&str; 4] = ["filter", "deliver_policy", "opt_start_seq", "opt_start_time"];

/// A setting in which a live consumer differs from the one asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    /// The setting, by the server's name for it.
    pub setting: String,
    /// Its value on the server, which is the one in force.
    pub live: String,
    /// The value asked for.
    pub wanted: String,
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {} on the server, not {}", self.setting, self.live, self.wanted)
    }
}

/// Names a consumer, and reaches it.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) context: Context,
    pub(crate) stream: String,
    pub(crate) consumer: String,
}

/// The server's description of a consumer, with the times around the request.
#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) info: Info,
    /// The server's clock when it answered. Servers before 2.10 do not say.
    pub(crate) server_time: Option<Timestamp>,
    pub(crate) last_delivery: Option<Timestamp>,
    pub(crate) asked: Instant,
    pub(crate) answered: Instant,
}

impl Address {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let checked = check_name(&self.stream).and_then(|()| check_name(&self.consumer));
        checked.map_err(|error| Error::Invalid(error.to_string()))
    }

    pub(crate) async fn read(&self) -> Result<Reading, Error> {
        self.ask_for_info().await.map_err(|error| self.explain(error))
    }

    /// Reads the consumer, trying again while a cluster elects a leader.
    pub(crate) async fn read_patiently(&self) -> Result<Reading, Error> {
        retrying(|| self.ask_for_info()).await.map_err(|error| self.explain(error))
    }

    /// Creates the consumer, or reads the one that another process has just created.
    pub(crate) async fn create(
        &self,
        mut config: ConsumerConfig,
        policy: &Policy,
    ) -> Result<Reading, Error> {
        let Self { stream, consumer, context } = self;
        (config.durable_name, config.name) = (Some(consumer.clone()), None);
        // The server's default, unless that would leave slots idle.
        let window = 4 * i64::from(policy.concurrency);
        let widens = config.max_ack_pending == 0 && window > DEFAULT_WINDOW;
        if widens {
            config.max_ack_pending = window;
        }
        let is_modern = context.client().is_server_compatible(2, 10, 0);
        if let Some(budget) = policy.max_attempts.filter(|_| is_modern) {
            config.metadata.insert(MAX_ATTEMPTS_METADATA_KEY.into(), budget.to_string());
        }
        if let [only] = &mut config.filter_subjects[..] {
            config.filter_subject = std::mem::take(only);
            config.filter_subjects.clear();
        }
        if !is_modern && !config.filter_subjects.is_empty() {
            // An older server would ignore them, and deliver every subject.
            return Err(Error::Invalid("several filters need nats-server 2.10 or later".into()));
        }
        let request = format!("CONSUMER.DURABLE.CREATE.{stream}.{consumer}");
        let mut body = json!({ "stream_name": stream, "config": config, "action": "create" });
        let mut created = self.request(&request, &body).await;
        let refusal = created.as_ref().err().and_then(ApiError::code);
        if widens && refusal == Some(ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS) {
            body["config"]["max_ack_pending"] = 0.into();
            created = self.request(&request, &body).await;
        }
        match created {
            Err(
                ApiError::Refused { code: ErrorCode::CONSUMER_ALREADY_EXISTS, .. }
                | ApiError::NoAnswer { .. },
            ) => self.read_patiently().await,
            created => created.map_err(|error| self.explain(error)),
        }
    }

    async fn ask_for_info(&self) -> Result<Reading, ApiError> {
        self.request(&format!("CONSUMER.INFO.{}.{}", self.stream, self.consumer), &json!({})).await
    }

    async fn request(&self, request: &str, body: &Value) -> Result<Reading, ApiError> {
        let asked = Instant::now();
        let answer = timeout(LONGEST_REQUEST, ask(&self.context, request, body)).await;
        let answered = Instant::now();
        let answer = answer.map_err(|cause| ApiError::no_answer(request, cause))??;
        let time = |pointer| answer.pointer(pointer)?.as_str()?.parse().ok();
        Ok(Reading {
            info: Info::deserialize(&answer)
                .map_err(|cause| ApiError::no_answer(request, cause))?,
            server_time: time("/ts"),
            last_delivery: time("/delivered/last_active"),
            asked,
            answered,
        })
    }

    fn explain(&self, error: ApiError) -> Error {
        let (stream, consumer) = (self.stream.clone(), self.consumer.clone());
        match error.code() {
            Some(ErrorCode::STREAM_NOT_FOUND) => Error::NoStream(stream),
            Some(ErrorCode::CONSUMER_NOT_FOUND) => Error::NoConsumer { stream, consumer },
            _ => error.into(),
        }
    }
}

impl Reading {
    pub(crate) fn settings(&self) -> ConsumerSettings {
        let config = &self.info.config;
        ConsumerSettings {
            ack_wait: config.ack_wait,
            backoff: config.backoff.clone(),
            max_deliver: limit(config.max_deliver),
            max_ack_pending: limit(config.max_ack_pending),
        }
    }

    pub(crate) fn pull_limits(&self, max_payload: usize) -> PullLimits {
        let config = &self.info.config;
        PullLimits {
            max_batch: limit(config.max_batch),
            max_expires: Some(config.max_expires).filter(|most| !most.is_zero()),
            max_bytes: limit(config.max_bytes).map(u64::from),
            max_payload: Some(max_payload as u64),
        }
    }

    /// The attempt budget that the consumer's creator recorded.
    pub(crate) fn budget(&self) -> Option<u32> {
        parse_max_attempts(self.info.config.metadata.get(MAX_ATTEMPTS_METADATA_KEY)?)
    }

    pub(crate) fn check(&self, allow_unsafe: bool) -> Result<(), Error> {
        check_config(&self.info.name, &self.info.config, allow_unsafe)
    }

    /// The settings that `wanted` spells out and the consumer does not have. It is an error if the
    /// consumer gets other messages.
    pub(crate) fn compare(&self, wanted: &ConsumerConfig) -> Result<Vec<Difference>, Error> {
        let (live, wanted) = (comparable(json!(self.info.config)), comparable(json!(wanted)));
        let mut differences = Vec::new();
        for (setting, value) in wanted.as_object().into_iter().flatten() {
            if ["name", "durable_name", "metadata"].contains(&&**setting) || live[setting] == *value
            {
                continue;
            }
            let [live, wanted] = [&live[setting], value].map(|value| show(setting, value));
            let difference = Difference { setting: setting.clone(), live, wanted };
            if SELECTING.contains(&&**setting) {
                return Err(Error::Differs { consumer: self.info.name.clone(), difference });
            }
            differences.push(difference);
        }
        Ok(differences)
    }
}

pub(crate) fn check_config(name: &str, config: &Config, allow_unsafe: bool) -> Result<(), Error> {
    // An ack wait of zero asks for the server's default.
    let mut deadlines =
        config.backoff.iter().chain(Some(&config.ack_wait).filter(|w| !w.is_zero()));
    let problem = if config.deliver_subject.is_some() {
        "it is a push consumer, and the pool needs a pull consumer"
    } else if !config.priority_groups.is_empty() {
        "it has priority groups, which the pool does not join"
    } else if allow_unsafe {
        return Ok(());
    } else if config.ack_policy == AckPolicy::All {
        "its ack policy is all, so one success would also settle every failure before it"
    } else if config.ack_policy != AckPolicy::Explicit {
        "its ack policy is not explicit, so a failed message would never come back"
    } else if config.headers_only {
        "it delivers headers only, so messages would be handled and parked with no payload"
    } else if deadlines.any(|deadline| *deadline < SHORTEST_DEADLINE) {
        "its ack wait or a backoff step is under 10ms, which no heartbeat can keep alive"
    } else {
        return Ok(());
    };
    Err(Error::Unsafe { consumer: name.to_owned(), problem })
}

fn limit(value: i64) -> Option<u32> {
    (value > 0).then(|| u32::try_from(value).unwrap_or(u32::MAX))
}

/// Puts both spellings of the filter into one setting, which is never left out.
fn comparable(mut config: Value) -> Value {
    let mut take = |name| config.as_object_mut().and_then(|fields| fields.shift_remove(name));
    let (one, many) = (take("filter_subject"), take("filter_subjects").unwrap_or_default());
    let filters = one.iter().chain(many.as_array().into_iter().flatten());
    let mut filters: Vec<_> = filters.filter_map(Value::as_str).collect();
    filters.sort_unstable();
    config["filter"] = if filters.is_empty() { ">".into() } else { filters.join(" ").into() };
    config
}

fn show(setting: &str, value: &Value) -> String {
    let is_duration =
        ["ack_wait", "backoff", "max_expires", "inactive_threshold"].contains(&setting);
    match (value, value.as_i64()) {
        (_, Some(nanos)) if is_duration => format!("{:#}", SignedDuration::from_nanos(nanos)),
        (Value::Array(items), _) => {
            format!("[{}]", items.iter().map(|v| show(setting, v)).collect::<Vec<_>>().join(", "))
        }
        (Value::Null, _) => "unset".into(),
        _ => value.to_string(),
    }
}
