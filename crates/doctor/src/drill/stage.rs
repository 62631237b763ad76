//! The drill's own stream and consumer, and what runs on them.

use super::receipts::{Event, Receipts};
use super::{Drill, builtin};
use crate::live::{Look, api};
use crate::{Error, Folder, Scope};
use ackwise_api::{ErrorCode, absent_on, ask, covers, has_wildcard};
use ackwise_delivery::ConsumerSettings;
use ackwise_dlq::{Options, Plan, Service, ServiceOptions};
use ackwise_leftovers::{DESCRIPTION, Kind};
use ackwise_snapshot::{ConsumerCounters, api_fields};
use async_nats::jetstream::Context;
use async_nats::{HeaderMap, Subject};
use serde_json::json;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

pub(super) struct Names {
    pub(super) id: String,
    pub(super) stream: String,
    pub(super) consumer: String,
    pub(super) subject: String,
    pub(super) bucket: String,
    subjects: Vec<String>,
    filters: Vec<String>,
}

pub(super) struct Stage<'a> {
    pub(super) drill: &'a Drill,
    pub(super) context: &'a Context,
    pub(super) folder: &'a Folder,
    pub(super) names: Names,
    pub(super) receipts: Receipts,
    /// The worker, which ends only with an error.
    worker: JoinSet<Error>,
    /// Every stream that may have been made, the drill's own first.
    streams: Vec<String>,
}

impl Names {
    /// Names that nobody else has or, for the user's worker, those that it expects.
    fn new(drill: &Drill) -> Result<Self, Error> {
        let id = nuid::next().to_string();
        let original = drill.original.as_ref().filter(|_| drill.worker.is_some());
        let filters =
            original.and_then(|it| it.config.as_ref()).map(|it| it.filter_subjects.clone());
        let subjects = original.and_then(|it| it.stream.as_ref()).map(|it| it.subjects.clone());
        let (filters, mut subjects) = (filters.unwrap_or_default(), subjects.unwrap_or_default());
        let taken =
            filters.iter().chain(&subjects).next().map(|it| it.replace(['*', '>'], "drill"));
        let given = drill.worker.as_ref().and_then(|worker| worker.subject.clone());
        let subject = given.or(taken).unwrap_or(format!("ackwise.drill.{id}"));
        let is_taken = |by: &[String]| by.iter().any(|filter| covers(filter, &subject));
        let is_plain = Subject::validated(&subject).is_ok() && !has_wildcard(&subject);
        if !is_plain || !filters.is_empty() && !is_taken(&filters) {
            return Err(Error::Invalid(format!("the consumer takes no message on {subject:?}")));
        }
        if !is_taken(&subjects) {
            subjects = if filters.is_empty() { vec![subject.clone()] } else { filters.clone() };
        }
        let own = Kind::Drill.stream(&id);
        let stream = original.and_then(|it| it.stream_name.clone()).unwrap_or(own.clone());
        let consumer =
            original.and_then(|it| it.name.clone()).unwrap_or(Kind::Drill.consumer().into());
        Scope::Consumer(&stream, &consumer).check()?;
        Ok(Self { id, stream, consumer, subject, bucket: own, subjects, filters })
    }
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        drill: &'a Drill,
        context: &'a Context,
        folder: &'a Folder,
    ) -> Result<Self, Error> {
        let (names, receipts) = (Names::new(drill)?, Receipts::default());
        Ok(Self {
            drill,
            context,
            folder,
            names,
            receipts,
            worker: JoinSet::new(),
            streams: Vec::new(),
        })
    }

    /// Makes the stream and the consumer, and starts the advisory service.
    pub(super) async fn build(&mut self) -> Result<Service, Error> {
        let (context, Names { stream, consumer, .. }) = (self.context, &self.names);
        let failed = |cause: ackwise_dlq::Error| Error::failed("the advisory service", cause);
        let captures = ackwise_dlq::captures(context, stream, consumer).await.map_err(failed)?;
        if let Some(theirs) = captures.iter().find_map(|capture| capture.stream.as_ref()) {
            return Err(Error::Invalid(format!(
                "stream {theirs} would store the drill's advisories, and whatever reads it would \
                 act on them; drill on a throwaway server"
            )));
        }
        if absent_on(ErrorCode::STREAM_NOT_FOUND, api::stream_info(context, stream).await)?
            .is_some()
        {
            return Err(Error::Invalid(format!(
                "stream {stream} exists, and the drill needs its own"
            )));
        }
        let original = self.drill.original.as_ref().and_then(|it| it.stream.as_ref());
        let retention = original.map(|stream| stream.retention).unwrap_or_default();
        let config = json!({
            "name": stream,
            "description": DESCRIPTION,
            "subjects": self.names.subjects,
            "retention": retention.name(),
        });
        self.streams.extend([stream.clone(), format!("KV_{}", self.names.bucket)]);
        ask(context, &format!("STREAM.CREATE.{stream}"), &config).await?;
        self.configure(&self.drill.settings).await?;

        let streams = Options { max_bytes: None, ..Options::default() };
        let plan = Plan::make(context, stream, consumer, &streams).await.map_err(failed)?;
        let planned = plan.advisories.into_iter().chain([plan.dead_letters]);
        self.streams.extend(planned.filter(|it| !it.exists).map(|it| it.settings.name));
        // No sweep, so that only an advisory can lead to the dead letter.
        let options = ServiceOptions { streams, sweep_every: None, ..ServiceOptions::default() };
        Service::start(context, stream, consumer, options).await.map_err(failed)
    }

    /// Replaces whatever worker runs with the user's, if there is one and `own` is set.
    pub(super) async fn start_worker(&mut self, service: &Service, own: bool) -> Result<(), Error> {
        self.worker.shutdown().await;
        match self.drill.worker.as_ref().filter(|_| own) {
            Some(worker) => {
                let running = worker.start(self).await?;
                self.worker.spawn(running)
            }
            None => {
                let running = builtin::start(self, service.dead_letters()).await?;
                self.worker.spawn(running)
            }
        };
        Ok(())
    }

    /// Creates the consumer, or edits it.
    pub(super) async fn configure(&self, settings: &ConsumerSettings) -> Result<(), Error> {
        let version = self.context.client().server_info().version.parse().ok();
        settings.check(version.as_ref()).map_err(|refusal| Error::Invalid(refusal.to_string()))?;
        let Names { stream, consumer, filters, .. } = &self.names;
        let mut config = api_fields(settings);
        config["durable_name"] = json!(consumer);
        config["ack_policy"] = json!("explicit");
        match filters.as_slice() {
            [] => {}
            [only] => config["filter_subject"] = json!(only),
            several => config["filter_subjects"] = json!(several),
        }
        let request = json!({ "stream_name": stream, "config": config });
        let subject = format!("CONSUMER.DURABLE.CREATE.{stream}.{consumer}");
        ask(self.context, &subject, &request).await?;
        Ok(())
    }

    /// Keeps a snapshot under this name, and gives the settings that the server has.
    pub(super) async fn snapshot(&self, name: &str) -> Result<ConsumerSettings, Error> {
        let scope = Scope::Consumer(&self.names.stream, &self.names.consumer);
        let replies = Look::take(self.context, scope).await.replies();
        self.folder.write_json(name, &replies)?;
        api::read(&replies)?.settings(None).map_err(|cause| Error::failed("reading back", cause))
    }

    pub(super) async fn counters(&self) -> Result<ConsumerCounters, Error> {
        let info =
            api::consumer_info(self.context, &self.names.stream, &self.names.consumer).await?;
        let counters = api::read(&info)?.consumers.first().and_then(|it| it.counters.complete());
        counters.ok_or_else(|| Error::failed("reading the consumer", "it has no counters"))
    }

    /// The sequence that the next message will get.
    pub(super) async fn next_sequence(&self) -> Result<u64, Error> {
        let info = api::stream_info(self.context, &self.names.stream).await?;
        Ok(info["state"]["last_seq"].as_u64().unwrap_or_default() + 1)
    }

    pub(super) async fn publish(
        &self,
        key: &str,
        payload: String,
        is_poison: bool,
    ) -> Result<u64, Error> {
        let mut headers = HeaderMap::new();
        headers.insert(self.drill.key_header.as_str(), key);
        if is_poison {
            headers.insert(builtin::POISON, "yes");
        }
        let subject = self.names.subject.clone();
        let stored = async {
            self.context.publish_with_headers(subject, headers, payload.into()).await?.await
        };
        Ok(stored.await.map_err(|cause| Error::failed("publishing", cause))?.sequence)
    }

    /// A count that rises by one with each side effect for this key.
    pub(super) async fn effects(&self, key: &str, sequence: u64) -> Result<i64, Error> {
        match &self.drill.worker {
            Some(worker) => worker.effects(self, key).await,
            None => Ok(self.receipts.of(sequence, Event::Effect).len() as i64),
        }
    }

    /// Whether a condition came to hold in time. A worker that ends meanwhile is an error.
    pub(super) async fn until(
        &mut self,
        limit: Duration,
        holds: impl AsyncFn(&Self) -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let started = Instant::now();
        while !holds(self).await? {
            if let Some(ended) = self.worker.try_join_next() {
                return Err(ended.unwrap_or_else(|panic| Error::failed("the worker", panic)));
            }
            if started.elapsed() > limit {
                return Ok(false);
            }
            sleep(
                (started.elapsed() / 10)
                    .clamp(Duration::from_millis(5), Duration::from_millis(250)),
            )
            .await;
        }
        Ok(true)
    }

    /// Stops the worker and deletes the streams. Its own goes last, since it marks the others.
    pub(super) async fn clear(mut self) -> Result<(), Error> {
        self.worker.shutdown().await;
        for stream in self.streams.iter().rev() {
            let deleted = ask(self.context, &format!("STREAM.DELETE.{stream}"), &json!({})).await;
            absent_on(ErrorCode::STREAM_NOT_FOUND, deleted)?;
        }
        Ok(())
    }
}
