//! Two looks at a server. Every request here only reads.

pub(crate) mod api;
mod listen;

use crate::evidence::{Gap, Survey};
use crate::rules::storage::{STRANDED_LISTED, settled_through};
use crate::{Error, Evidence, Sample};
use ackwise_api::{Listing, check_name};
use ackwise_snapshot::{Retention, Saved};
use async_nats::jetstream::Context;
use futures_util::{StreamExt, stream};
use listen::Listener;
use serde_json::{Value, json};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;
use tokio::time::{Instant, sleep_until};

/// Few, because the server that is asked may be in trouble already.
const REQUESTS_AT_ONCE: usize = 8;
const LONGEST_INTERVAL: Duration = Duration::from_secs(3600);
const LONGEST_SAMPLE: Duration = Duration::from_secs(120);

/// Which consumers to look at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope<'a> {
    /// All of the account's.
    Account,
    /// All of a stream's.
    Stream(&'a str),
    /// One, by its stream's name and its own.
    Consumer(&'a str, &'a str),
}

impl<'a> Scope<'a> {
    /// Refuses names that would address something else in a subject.
    pub fn check(self) -> Result<Self, Error> {
        let (stream, consumer) = self.names();
        for name in stream.into_iter().chain(consumer) {
            check_name(name).map_err(|error| Error::Invalid(error.to_string()))?;
        }
        Ok(self)
    }

    fn names(self) -> (Option<&'a str>, Option<&'a str>) {
        match self {
            Self::Account => (None, None),
            Self::Stream(stream) => (Some(stream), None),
            Self::Consumer(stream, consumer) => (Some(stream), Some(consumer)),
        }
    }
}

/// What a server said, an interval apart.
#[derive(Clone, Debug)]
pub struct Observation {
    pub(crate) replies: [Value; 2],
    pub(crate) survey: Survey,
}

impl Observation {
    /// Takes two snapshots. A consumer that does not answer is missing data, not an error.
    ///
    /// With a `listener`, which should be on a connection of its own, the replies of the one
    /// consumer's workers are sampled in between.
    pub async fn take(
        context: &Context,
        scope: Scope<'_>,
        interval: Duration,
        listener: Option<&Context>,
    ) -> Result<Self, Error> {
        Self::check(scope, interval, listener.is_some())?;
        let listener = match (listener, scope) {
            (Some(own), Scope::Consumer(stream, name)) => {
                Some(Listener::start(own, stream, name).await?)
            }
            _ => None,
        };
        let version = context.client().server_info().version;
        let mut survey = Survey { server_version: version.parse().ok(), ..Survey::default() };
        let before = Look::take(context, scope).await;
        let start = Instant::now();
        if before.consumers.is_empty() {
            return Ok(before.into());
        }
        let first = api::read(&before.replies())?;
        let second_look = async {
            sleep_until(start + interval).await;
            Look::take(context, scope).await
        };
        let sample = async {
            let consumer = first.consumers.first()?;
            let listener = listener?.within(before.streams.first());
            let heard =
                listener.listen(start, start + interval, consumer.counters.deliveries?).await;
            let settings = &consumer.config.as_ref()?.settings;
            let deadline = |attempt| settings.deadline(attempt);
            let start = &consumer.counters;
            Some(Sample::tally(&heard.replies, &heard.exhausted, heard.lasted, start, deadline))
        };
        let (mut after, sample, stranded) =
            tokio::join!(second_look, sample, stranded(context, &first));
        (survey.sample, survey.stranded) = (sample, stranded);
        survey.lists_captures = after.add_related_streams(context, scope).await;
        survey.gaps = after.gaps.clone();
        Ok(Self { replies: [before.replies(), after.replies()], survey })
    }

    /// Takes one snapshot, which is enough for settings.
    pub async fn once(context: &Context, scope: Scope<'_>) -> Result<Self, Error> {
        Ok(Look::take(context, scope.check()?).await.into())
    }

    /// Refuses what [`take`](Self::take) would, with no server.
    pub fn check(scope: Scope, interval: Duration, samples: bool) -> Result<(), Error> {
        let problem = match scope.check()? {
            _ if interval.is_zero() || interval > LONGEST_INTERVAL => {
                "the interval must be more than zero and at most 1h"
            }
            Scope::Account | Scope::Stream(_) if samples => {
                "a sample needs one consumer: name its stream and itself"
            }
            _ if samples && interval > LONGEST_SAMPLE => "a sample lasts at most 2m",
            _ => return Ok(()),
        };
        Err(Error::Invalid(problem.into()))
    }

    /// The observation of a server that could not be reached.
    pub fn unreachable(scope: Scope, cause: impl ToString) -> Self {
        let (stream, consumer) = scope.names();
        let survey = Survey { gaps: vec![gap(stream, consumer, cause)], ..Survey::default() };
        Self { replies: [json!({}), json!({})], survey }
    }

    /// What there is to diagnose.
    pub fn evidence(&self) -> Result<Evidence, Error> {
        let mut saved = api::read(&self.replies[0])?;
        saved.append(api::read(&self.replies[1])?);
        Ok(Evidence { saved, survey: self.survey.clone() })
    }
}

impl From<Look> for Observation {
    fn from(look: Look) -> Self {
        let replies = [look.replies(), json!({})];
        Self { replies, survey: Survey { gaps: look.gaps, ..Survey::default() } }
    }
}

/// The server's replies at one moment.
#[derive(Default)]
pub(crate) struct Look {
    streams: Vec<Value>,
    consumers: Vec<Value>,
    pub(crate) gaps: Vec<Gap>,
}

impl Look {
    /// Streams come first, so that what they no longer hold was gone when the consumers were seen.
    pub(crate) async fn take(context: &Context, scope: Scope<'_>) -> Self {
        let mut look = Self::default();
        match scope {
            Scope::Consumer(stream, name) => {
                // A user who may read only the consumer still gets most of a diagnosis.
                look.streams.extend(api::stream_info(context, stream).await);
                match api::consumer_info(context, stream, name).await {
                    Ok(info) => look.consumers.push(info),
                    Err(error) => look.gaps.push(gap(Some(stream), Some(name), error)),
                }
            }
            Scope::Stream(stream) => {
                look.streams.extend(api::stream_info(context, stream).await);
                look.add_consumers(context, &[stream.to_owned()]).await;
            }
            Scope::Account => match api::list(context, "STREAM.LIST", json!({}), "streams").await {
                Ok(Listing { items: streams, missing }) => {
                    let used = streams.iter().filter(|it| it["state"]["consumer_count"] != 0);
                    let names = used.filter_map(stream_name).map(str::to_owned).chain(missing);
                    look.add_consumers(context, &names.collect::<Vec<_>>()).await;
                    look.streams = streams;
                }
                Err(error) => look.gaps.push(gap(None, None, error)),
            },
        }
        look
    }

    async fn add_consumers(&mut self, context: &Context, streams: &[String]) {
        let lists = streams.iter().map(|stream| async move {
            let subject = format!("CONSUMER.LIST.{stream}");
            (stream, api::list(context, &subject, json!({}), "consumers").await)
        });
        let mut lists = stream::iter(lists).buffered(REQUESTS_AT_ONCE);
        while let Some((stream, list)) = lists.next().await {
            match list {
                Ok(Listing { items: consumers, missing }) => {
                    self.consumers.extend(consumers);
                    let silent = |name: &String| gap(Some(stream), Some(name), "it did not answer");
                    self.gaps.extend(missing.iter().map(silent));
                }
                Err(error) => self.gaps.push(gap(Some(stream), None, error)),
            }
        }
    }

    /// Adds the streams that store advisories and dead letters. False if that is not allowed.
    async fn add_related_streams(&mut self, context: &Context, scope: Scope<'_>) -> bool {
        let (Some(stream), consumer) = scope.names() else {
            return self.gaps.iter().all(|gap| gap.consumer.is_some());
        };
        let name = consumer.unwrap_or("*");
        let subject = format!("$JS.EVENT.ADVISORY.CONSUMER.MAX_DELIVERIES.{stream}.{name}");
        let dead_letters = ackwise_dlq::stream_name(stream);
        let (captures, dead_letters) = tokio::join!(
            api::list(context, "STREAM.LIST", json!({ "subject": subject }), "streams"),
            api::stream_info(context, &dead_letters)
        );
        self.streams.extend(dead_letters);
        let Ok(Listing { items: captures, missing }) = captures else { return false };
        let known: HashSet<_> =
            self.streams.iter().filter_map(stream_name).map(str::to_owned).collect();
        let is_new = |info: &Value| stream_name(info).is_some_and(|name| !known.contains(name));
        self.streams.extend(captures.into_iter().filter(is_new));
        missing.is_empty()
    }

    pub(crate) fn replies(&self) -> Value {
        json!({ "streams": self.streams, "consumers": self.consumers })
    }
}

fn stream_name(info: &Value) -> Option<&str> {
    info["config"]["name"].as_str()
}

fn gap(stream: Option<&str>, consumer: Option<&str>, cause: impl ToString) -> Gap {
    Gap {
        stream: stream.map(Into::into),
        consumer: consumer.map(Into::into),
        cause: cause.to_string(),
    }
}

/// Searches the work queues that hold a message below their consumer's position.
async fn stranded(context: &Context, saved: &Saved) -> BTreeMap<String, Vec<u64>> {
    let queues = saved.streams.iter().filter_map(|stream| {
        stream.config.as_ref().filter(|config| config.retention == Retention::WorkQueue)?;
        Some((stream.name.as_deref()?, stream.counters?))
    });
    let queues: HashMap<_, _> = queues.collect();
    let queues = &queues;
    let searches = saved.consumers.iter().map(|consumer| async move {
        let (stream, name) = (consumer.stream.as_deref()?, consumer.name.as_deref()?);
        let state = queues.get(stream)?;
        let found = match state.messages > 0 && state.first_seq <= settled_through(consumer)? {
            true => {
                ackwise_dlq::find_stranded(context, stream, name, STRANDED_LISTED).await.ok()?
            }
            false => Vec::new(),
        };
        Some((consumer.title(), found))
    });
    let searches = stream::iter(searches).buffer_unordered(REQUESTS_AT_ONCE);
    searches.filter_map(std::future::ready).collect().await
}
