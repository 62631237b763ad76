//! The JetStream API calls that this crate makes, with only the fields that it reads.

use crate::{ApiError, Error};
use ackwise_api::{ErrorCode, absent_on, ask, check_name, list, retrying, streams_on};
use async_nats::Client;
use async_nats::jetstream::Context;
use async_nats::jetstream::stream::{RetentionPolicy, StorageType};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use std::collections::HashMap;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct StreamInfo {
    pub(crate) config: StreamConfig,
    pub(crate) created: Timestamp,
    pub(crate) state: StreamState,
}

impl StreamInfo {
    /// Tells this stream from an earlier one of the same name.
    pub(crate) fn epoch(&self) -> i64 {
        self.created.as_nanosecond() as i64
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct StreamConfig {
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) subjects: Vec<String>,
    pub(crate) retention: RetentionPolicy,
    pub(crate) storage: StorageType,
    pub(crate) num_replicas: usize,
    pub(crate) max_consumers: i64,
    pub(crate) max_msgs: i64,
    pub(crate) max_bytes: i64,
    #[serde(default)]
    max_msg_size: i64,
    pub(crate) discard: String,
    /// In nanoseconds. Zero turns deduplication off.
    #[serde(default)]
    pub(crate) duplicate_window: u64,
    pub(crate) subject_transform: Option<IgnoredAny>,
}

impl StreamConfig {
    pub(crate) fn message_limit(&self) -> Option<usize> {
        usize::try_from(self.max_msg_size).ok().filter(|limit| *limit > 0)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct StreamState {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    pub(crate) first_seq: u64,
    pub(crate) last_seq: u64,
    #[serde(default)]
    subjects: HashMap<String, u64>,
}

impl StreamState {
    /// Whether the stream held this message for certain: it has no gaps, and this lies within.
    pub(crate) fn held(&self, sequence: u64) -> bool {
        (self.first_seq..=self.last_seq).contains(&sequence)
            && self.messages == self.last_seq - self.first_seq + 1
    }

    /// For the state of a dead-letter stream that was asked for with its parts listed.
    pub(crate) fn entries(&self) -> u64 {
        self.messages.saturating_sub(self.subjects.values().sum())
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Account {
    pub(crate) domain: Option<String>,
    limits: AccountLimits,
    #[serde(default)]
    tiers: HashMap<String, Tier>,
}

#[derive(Debug, Deserialize)]
struct Tier {
    limits: AccountLimits,
}

#[derive(Debug, Deserialize)]
struct AccountLimits {
    #[serde(default)]
    max_bytes_required: bool,
}

impl Account {
    pub(crate) fn demands_byte_limits(&self) -> bool {
        let tiers = self.tiers.values().map(|tier| &tier.limits);
        tiers.chain([&self.limits]).any(|limits| limits.max_bytes_required)
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct ConsumerInfo {
    pub(crate) name: String,
    pub(crate) config: ConsumerConfig,
    pub(crate) delivered: Position,
    pub(crate) ack_floor: Position,
    pub(crate) num_ack_pending: u64,
    pub(crate) num_pending: u64,
}

#[derive(Debug, Deserialize)]
pub(crate) struct ConsumerConfig {
    #[serde(default)]
    pub(crate) description: String,
    pub(crate) ack_policy: String,
    #[serde(default)]
    pub(crate) max_deliver: i64,
    #[serde(default)]
    max_batch: i64,
    filter_subject: Option<String>,
    #[serde(default)]
    filter_subjects: Vec<String>,
}

impl ConsumerConfig {
    /// A server puts its `max_request_batch` on every new consumer, and refuses larger pulls.
    pub(crate) fn largest_pull(&self) -> usize {
        usize::try_from(self.max_batch).ok().filter(|most| *most > 0).unwrap_or(usize::MAX)
    }

    /// Never empty: no filter is `>`.
    pub(crate) fn filters(&self) -> Vec<&str> {
        let filters = self.filter_subject.iter().chain(&self.filter_subjects);
        let filters: Vec<_> = filters.map(String::as_str).filter(|f| !f.is_empty()).collect();
        if filters.is_empty() { vec![">"] } else { filters }
    }
}

#[derive(Debug, Deserialize)]
pub(crate) struct Position {
    pub(crate) stream_seq: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Api {
    pub(crate) context: Context,
    pub(crate) client: Client,
}

impl Api {
    pub(crate) fn new(context: &Context) -> Self {
        Self { context: context.clone(), client: context.client() }
    }

    /// A request that is safe to repeat, repeated while a cluster elects a leader.
    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        request: &str,
        body: &Value,
    ) -> Result<T, ApiError> {
        parse(request, retrying(|| ask(&self.context, request, body)).await?)
    }

    pub(crate) async fn account(&self) -> Result<Account, Error> {
        Ok(self.call("INFO", &json!({})).await?)
    }

    pub(crate) async fn find_stream(&self, name: &str) -> Result<Option<StreamInfo>, Error> {
        check_name(name)?;
        let info = self.call(&format!("STREAM.INFO.{name}"), &json!({})).await;
        Ok(absent_on(ErrorCode::STREAM_NOT_FOUND, info)?)
    }

    pub(crate) async fn stream(&self, name: &str) -> Result<StreamInfo, Error> {
        self.find_stream(name).await?.ok_or_else(|| Error::NoStream(name.to_owned()))
    }

    /// Creates a stream, or returns the one that another process has just created.
    pub(crate) async fn create_stream(
        &self,
        name: &str,
        body: &Value,
    ) -> Result<StreamInfo, Error> {
        match self.call(&format!("STREAM.CREATE.{name}"), body).await {
            Err(error) if error.code() == Some(ErrorCode::STREAM_NAME_EXIST) => {
                self.stream(name).await
            }
            created => Ok(created?),
        }
    }

    /// The stream that stores what is published to `subject`.
    pub(crate) async fn stream_holding(&self, subject: &str) -> Result<Option<StreamInfo>, Error> {
        match retrying(|| streams_on(&self.context, Some(subject))).await?.first() {
            Some(name) => self.find_stream(name).await,
            None => Ok(None),
        }
    }

    /// Creates a consumer. A setting that is over a limit of the server, the account or the stream
    /// is left out, so that the server chooses one within it.
    pub(crate) async fn create_consumer(
        &self,
        request: &str,
        stream: &str,
        config: Value,
    ) -> Result<ConsumerInfo, ApiError> {
        let mut body = json!({ "stream_name": stream, "config": config });
        loop {
            let created = self.call(request, &body).await;
            let setting = match created.as_ref().err().and_then(ApiError::code) {
                Some(ErrorCode::CONSUMER_MAX_PENDING_ACK_EXCESS) => "max_ack_pending",
                Some(ErrorCode::CONSUMER_INACTIVE_THRESHOLD_EXCESS) => "inactive_threshold",
                _ => return created,
            };
            if body["config"].as_object_mut().and_then(|config| config.remove(setting)).is_none() {
                return created;
            }
        }
    }

    /// The caller has checked the names.
    pub(crate) async fn consumer(
        &self,
        stream: &str,
        name: &str,
    ) -> Result<ConsumerInfo, ApiError> {
        self.call(&format!("CONSUMER.INFO.{stream}.{name}"), &json!({})).await
    }

    pub(crate) async fn find_consumer(
        &self,
        stream: &str,
        name: &str,
    ) -> Result<Option<ConsumerInfo>, Error> {
        check_name(name)?;
        Ok(absent_on(ErrorCode::CONSUMER_NOT_FOUND, self.consumer(stream, name).await)?)
    }

    /// All consumers of a stream, or an error: in a cluster, some may fail to answer.
    pub(crate) async fn consumers(&self, stream: &str) -> Result<Vec<ConsumerInfo>, Error> {
        let request = &format!("CONSUMER.LIST.{stream}");
        let listing = retrying(|| list(&self.context, request, json!({}), "consumers")).await?;
        if !listing.missing.is_empty() {
            return Err(Error::no_answer(request, "some consumers did not answer"));
        }
        Ok(parse(request, listing.items.into())?)
    }
}

pub(crate) fn parse<T: DeserializeOwned>(request: &str, reply: Value) -> Result<T, ApiError> {
    serde_json::from_value(reply).map_err(|cause| ApiError::no_answer(request, cause))
}
