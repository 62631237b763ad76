//! The stream, consumer and dead letters of one run.

use super::bounds;
use super::clock::Clock;
use super::error::{Doing, Error};
use super::names::Names;
use super::site::Site;
use ackwise_api as api;
use ackwise_delivery::{ConsumerSettings, MAX_ATTEMPTS_METADATA_KEY};
use ackwise_dlq::{Service, ServiceOptions};
use ackwise_experiment::nanos;
use ackwise_experiment::scenario::{DeadLetters, Discard, Scenario};
use ackwise_snapshot::{ConsumerCounters, Leadership, Saved};
use async_nats::jetstream::Context;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::time::Duration;

/// A request that a dying server took with it is never answered.
pub(super) const ASK_AGAIN: Duration = Duration::from_secs(2);

pub(super) struct Queue<'a> {
    pub(super) context: &'a Context,
    pub(super) names: Names,
    scenario: &'a Scenario,
    is_own: bool,
}

/// The consumer, as its leader sees it.
pub(super) struct ConsumerView {
    pub(super) counters: ConsumerCounters,
    pub(super) settings: Option<ConsumerSettings>,
    pub(super) config: Value,
    pub(super) leader: Option<String>,
}

impl<'a> Queue<'a> {
    pub(super) fn new(site: &'a Site, scenario: &'a Scenario) -> Self {
        let context = &site.control;
        let names = match site.is_own() {
            true => Names::unique(nuid::next().to_string()),
            false => Names::pinned(scenario),
        };
        Self { context, names, scenario, is_own: site.is_own() }
    }

    fn stream_config(&self, clock: &Clock) -> Value {
        let (stream, names) = (&self.scenario.stream, &self.names);
        let precaution = bounds::precaution(self.scenario, self.is_own);
        let max_bytes = bounds::given_bound(self.scenario).or(precaution);
        let is_precaution = bounds::has_only_precaution(self.scenario, self.is_own);
        json!({
            "name": names.stream,
            "description": ackwise_leftovers::DESCRIPTION,
            "subjects": self.subjects(),
            "retention": stream.retention,
            "storage": stream.storage,
            "num_replicas": stream.replicas,
            "max_age": stream.max_age.map_or(0, |age| nanos(clock.real(age))),
            "max_msgs": stream.max_msgs.unwrap_or(-1),
            "max_bytes": max_bytes.and_then(|bytes| i64::try_from(bytes).ok()).unwrap_or(-1),
            // A bound that is only our precaution must never drop a message.
            "discard": if is_precaution { Discard::New } else { stream.discard },
        })
    }

    /// Creates the stream, and returns how far the server's clock is ahead of ours.
    pub(super) async fn create_stream(&self, clock: &Clock) -> Result<SignedDuration, Error> {
        let (subject, config) =
            (format!("STREAM.CREATE.{}", self.names.stream), self.stream_config(clock));
        let asked = Timestamp::now();
        let reply =
            api::insist(self.context, &subject, &config).await.doing("create the run's stream")?;
        let created = reply["created"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        Ok(created.map_or(SignedDuration::ZERO, |created| {
            created.duration_since(created.max(asked).min(Timestamp::now()))
        }))
    }

    /// Lifts the stream's `max_age`, if it has one.
    pub(super) async fn stop_ageing(&self, clock: &Clock) -> Result<(), Error> {
        let mut config = self.stream_config(clock);
        if std::mem::replace(&mut config["max_age"], 0.into()) != 0 {
            let subject = format!("STREAM.UPDATE.{}", self.names.stream);
            api::insist(self.context, &subject, &config)
                .await
                .doing("lift the stream's max_age")?;
        }
        Ok(())
    }

    /// Listens for pulls, also those that wait for nothing and so never show in the counters.
    pub(super) async fn pulls(&self) -> Result<async_nats::Subscriber, Error> {
        let Names { stream, consumer, .. } = &self.names;
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}");
        self.context.client().subscribe(subject).await.doing("listen for pulls")
    }

    fn subjects(&self) -> BTreeSet<String> {
        if let Some(prefix) = &self.names.prefix {
            return [format!("{prefix}>")].into();
        }
        // By first token, since real subjects often hold an id.
        let real = self.scenario.inputs.messages.iter().filter_map(|m| m.subject.as_deref());
        let widen = |subject: &str| match subject.split_once('.') {
            Some((first, _)) if first != "ackwise" => format!("{first}.>"),
            _ => subject.to_owned(),
        };
        real.chain([self.names.subject.as_str()]).map(widen).collect()
    }

    /// The consumer's settings in real time.
    pub(super) fn settings(&self, clock: &Clock) -> ConsumerSettings {
        let settings = self.scenario.consumer.settings();
        let backoff: Vec<_> = settings.backoff.iter().map(|step| clock.real(*step)).collect();
        ConsumerSettings { ack_wait: clock.real(settings.ack_wait), backoff, ..settings }
    }

    pub(super) async fn create_consumer(&self, clock: &Clock) -> Result<(), Error> {
        let (settings, Names { stream, consumer, .. }) = (self.settings(clock), &self.names);
        let mut config = ackwise_snapshot::api_fields(&settings);
        config["durable_name"] = json!(consumer);
        config["ack_policy"] = json!("explicit");
        // As a pool does that creates its own consumer, so that the doctor sees the budget.
        let policy = self.scenario.policy();
        if let Some(budget) = policy.max_attempts.filter(|_| policy.parks) {
            config["metadata"] = json!({ MAX_ATTEMPTS_METADATA_KEY: budget.to_string() });
        }
        let subject = format!("CONSUMER.DURABLE.CREATE.{stream}.{consumer}");
        let request = json!({ "stream_name": stream, "config": config });
        api::insist(self.context, &subject, &request)
            .await
            .map(drop)
            .doing("create the run's consumer")
    }

    /// Starts the advisory service, unless nobody parks. It also stands behind workers that do.
    pub(super) async fn start_service(&self) -> Result<Option<Service>, Error> {
        if self.scenario.workers.dead_letters() == DeadLetters::None {
            return Ok(None);
        }
        let planned = self.scenario.load.expected_messages() as u64;
        let mut options = ServiceOptions::default();
        let streams = &mut options.streams;
        streams.max_entries = streams.max_entries.map(|most| most.max(4 * planned));
        streams.max_bytes = self.is_own.then(|| 2 * bounds::own_bound(self.scenario));
        let Names { stream, consumer, .. } = &self.names;
        Service::start(self.context, stream, consumer, options)
            .await
            .map(Some)
            .doing("start the advisory service")
    }

    /// Asks once. `None` while no leader answers.
    pub(super) async fn consumer(&self) -> Result<Option<ConsumerView>, Error> {
        let subject = format!("CONSUMER.INFO.{}.{}", self.names.stream, self.names.consumer);
        let mut reply = match api::ask(self.context, &subject, &json!({})).await {
            Ok(reply) => reply,
            // A node that is still starting says the same of a consumer that exists.
            Err(error) if error.is_not_found() && self.is_own => {
                return Err(error).doing("read the run's consumer");
            }
            Err(_) => return Ok(None),
        };
        let saved = Saved::from_reply(&reply, Timestamp::now()).doing("read the run's consumer")?;
        let consumer = saved.consumer(None).doing("read the run's consumer")?;
        let counters =
            consumer.counters.complete().filter(|_| consumer.leadership == Leadership::default());
        Ok(counters.map(|counters| ConsumerView {
            counters,
            settings: consumer.settings().ok(),
            leader: reply["cluster"]["leader"].as_str().map(str::to_owned),
            config: reply["config"].take(),
        }))
    }

    /// Asks until a leader answers.
    pub(super) async fn consumer_soon(&self) -> Result<ConsumerView, Error> {
        let asking = async {
            loop {
                match tokio::time::timeout(ASK_AGAIN, self.consumer()).await {
                    Ok(Ok(None)) | Err(_) => tokio::time::sleep(ASK_AGAIN / 50).await,
                    Ok(Ok(Some(view))) => return Ok(view),
                    Ok(Err(error)) => return Err(error),
                }
            }
        };
        tokio::time::timeout(30 * ASK_AGAIN, asking).await.doing("reach the consumer's leader")?
    }
}
