//! What the evidence says about a consumer's load, for a scenario that imitates it.

use crate::case::Case;
use crate::evidence::Streams;
use crate::live::api;
use crate::{Error, Evidence, Failures, Flow, Known};
use ackwise_delivery::ConsumerSettings;
use ackwise_snapshot::{Consumer, ConsumerConfig, StreamConfig};
use async_nats::jetstream::Context;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::Duration;

const PAYLOADS_MEASURED: u32 = 20;
/// What a file store adds to each message, with a subject of ordinary length.
const STORAGE_OVERHEAD: u64 = 45;

/// One consumer, and as much of its load as can be seen.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// `STREAM > name`.
    pub title: String,
    /// Its stream's name.
    pub stream_name: Option<String>,
    /// Its own name.
    pub name: Option<String>,
    /// Its retry settings.
    pub settings: ConsumerSettings,
    /// Its whole configuration.
    pub config: Option<ConsumerConfig>,
    /// Its stream's settings.
    pub stream: Option<StreamConfig>,
    /// What moved between two snapshots.
    pub flow: Option<Flow>,
    /// What its repeats say about how often work fails.
    pub failures: Failures,
    /// Messages never delivered yet.
    pub pending: Option<u64>,
    /// Open pull requests, a hint at the number of workers.
    pub open_pulls: Option<u64>,
    /// How long a message stays unacked, by Little's law. No handler can take longer on average.
    pub time_unacked: Option<Duration>,
    /// The stream's bytes per message, less the server's overhead.
    pub mean_stored_size: Option<u64>,
    /// The attempt budget that a pool of ours has noted on it.
    pub pool_budget: Option<u32>,
}

impl Profile {
    /// The only consumer in the evidence. It must show its retry settings.
    pub fn of(evidence: &Evidence, known: Known) -> Result<Self, Error> {
        if let Some(gap) = evidence.survey.gaps.first() {
            return Err(Error::failed("reading the consumer", &gap.cause));
        }
        let invalid = |error: ackwise_snapshot::Error| Error::Invalid(format!("the input {error}"));
        let (streams, groups) = (Streams::new(&evidence.saved.streams), evidence.by_consumer());
        let case = match groups.as_slice() {
            [(identity, views)] => Case::new(*identity, views, &streams, &evidence.survey, known),
            _ => None,
        };
        let Some(case) = case else {
            let why = evidence.saved.consumer(None).err();
            return Err(invalid(why.unwrap_or(ackwise_snapshot::Error::NoConsumer)));
        };
        let whole = Consumer { config: case.config.cloned(), ..case.now.clone() };
        let settings = whole.settings().map_err(|error| match error {
            ackwise_snapshot::Error::NoAcks => Error::Invalid(error.to_string()),
            _ => invalid(error),
        })?;
        let settle_rate = case.flow.and_then(|flow| flow.per_second(flow.settled));
        let unacked = case.snapshots().filter_map(|view| view.counters.num_ack_pending);
        let unacked = unacked.map(|count| count as f64).sum::<f64>() / 2.0;
        let stored = case.stream_views.iter().rev().find_map(|view| view.counters);
        let mean_size = stored.and_then(|state| state.bytes.checked_div(state.messages));
        Ok(Self {
            title: whole.title(),
            stream_name: case.identity.stream.map(Into::into),
            name: case.identity.name.map(Into::into),
            settings,
            config: whole.config,
            stream: case.stream_config().cloned(),
            flow: case.flow,
            failures: Failures::of(&case),
            pending: case.backlog().and(case.now.counters.num_pending),
            open_pulls: case.snapshots().filter_map(|view| view.counters.num_waiting).max(),
            time_unacked: settle_rate
                .and_then(|rate| Duration::try_from_secs_f64(unacked / rate).ok())
                .filter(|time| !time.is_zero()),
            mean_stored_size: mean_size.map(|size| size.saturating_sub(STORAGE_OVERHEAD)),
            pool_budget: case.pool_budget(),
        })
    }

    /// Reads a few of a consumer's messages, spread over the stream and over `during`, and keeps
    /// only their sizes. There are none if the stream is empty or this user may not read it.
    pub async fn payload_sizes(
        context: &Context,
        stream: &str,
        consumer: &str,
        during: Duration,
    ) -> Vec<u64> {
        let (about_stream, about_consumer) = tokio::join!(
            api::stream_info(context, stream),
            api::consumer_info(context, stream, consumer)
        );
        let replies = about_stream.and_then(|it| Ok(json!([it, about_consumer?])));
        let Some(saved) = replies.ok().and_then(|replies| api::read(&replies).ok()) else {
            return Vec::new();
        };
        let state = saved.streams.first().and_then(|stream| stream.counters).unwrap_or_default();
        let config = saved.consumers.first().and_then(|consumer| consumer.config.as_ref());
        let filters = config.map_or(&[][..], |config| &config.filter_subjects);
        let mut filters = filters.iter().map(String::as_str).cycle();
        let span = state.last_seq.saturating_sub(state.first_seq);
        let (mut sizes, subject) = (BTreeMap::new(), format!("STREAM.MSG.GET.{stream}"));
        let measure = async {
            for step in 0..u64::from(PAYLOADS_MEASURED) {
                let seq = state.first_seq.max(1)
                    + span.saturating_mul(step) / u64::from(PAYLOADS_MEASURED - 1);
                let request = json!({ "seq": seq, "next_by_subj": filters.next().unwrap_or(">") });
                if let Ok(reply) = ackwise_api::ask(context, &subject, &request).await {
                    let base64 = reply["message"]["data"].as_str().unwrap_or_default();
                    let size = base64.trim_end_matches('=').len() as u64 * 3 / 4;
                    sizes.insert(reply["message"]["seq"].as_u64(), size);
                }
                tokio::time::sleep(during / PAYLOADS_MEASURED).await;
            }
        };
        // A denied request is never answered, so do not wait out twenty of them.
        let _ = tokio::time::timeout(during.saturating_add(Duration::from_secs(10)), measure).await;
        sizes.into_values().collect()
    }
}
