//! What a diagnosis is made from, sorted by consumer.

use crate::Sample;
use ackwise_api::covers;
use ackwise_snapshot::{Consumer, ConsumerCounters, Leadership, Saved, Stream};
use semver::Version;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

/// Snapshots of consumers and streams, and what only a live look can add.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    pub(crate) saved: Saved,
    pub(crate) survey: Survey,
}

/// What the user knows and no snapshot shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Known {
    /// Handlers that can run at once, over all workers.
    pub slots: Option<u32>,
    /// How long a handler takes.
    pub handler_time: Option<Duration>,
    /// The time between two snapshots that carry no time of their own.
    pub interval: Option<Duration>,
}

/// What a live look finds beyond the two snapshots.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Survey {
    /// The version of the server that the doctor connected to.
    pub(crate) server_version: Option<Version>,
    /// Whether the snapshots hold every stream that stores advisories.
    pub(crate) lists_captures: bool,
    /// Stranded sequences, by [`Consumer::title`], of the work queues that were searched.
    pub(crate) stranded: BTreeMap<String, Vec<u64>>,
    pub(crate) sample: Option<Sample>,
    pub(crate) gaps: Vec<Gap>,
}

/// A request for consumers that got no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gap {
    pub(crate) stream: Option<String>,
    pub(crate) consumer: Option<String>,
    pub(crate) cause: String,
}

impl From<Saved> for Evidence {
    fn from(saved: Saved) -> Self {
        Self { saved, survey: Survey::default() }
    }
}

impl Evidence {
    /// The evidence that telemetry is missing, and why.
    pub fn missing(cause: impl ToString) -> Self {
        let gaps = vec![Gap { stream: None, consumer: None, cause: cause.to_string() }];
        Self { saved: Saved::default(), survey: Survey { gaps, ..Survey::default() } }
    }

    /// Drops the consumers of other streams and, given a `consumer`, those of other names.
    pub fn narrow(&mut self, stream: &str, consumer: Option<&str>) {
        let fits = |name: &Option<String>, wanted: Option<&str>| {
            name.as_deref().zip(wanted).is_none_or(|(name, wanted)| name == wanted)
        };
        let consumers = &mut self.saved.consumers;
        consumers.retain(|one| fits(&one.stream, Some(stream)) && fits(&one.name, consumer));
        // The user has just said what trimmed output does not.
        for one in consumers {
            one.stream = Some(stream.to_owned());
            one.name = one.name.take().or(consumer.map(Into::into));
        }
        let gaps = &mut self.survey.gaps;
        gaps.retain(|gap| fits(&gap.stream, Some(stream)) && fits(&gap.consumer, consumer));
    }

    /// Every view of each consumer, oldest first.
    pub(crate) fn by_consumer(&self) -> Vec<(Identity<'_>, Vec<&Consumer>)> {
        let all: BTreeSet<_> = self.saved.consumers.iter().map(Identity::of).collect();
        let mut by_name: HashMap<Option<&str>, Vec<Identity>> = HashMap::new();
        for identity in all.into_iter().filter(|one| one.stream.is_some() && one.name.is_some()) {
            by_name.entry(identity.name).or_default().push(identity);
            by_name.entry(None).or_default().push(identity);
        }
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for view in &self.saved.consumers {
            let own = Identity::of(view);
            // A bare configuration names no stream, and trimmed output may name nothing.
            let identity = match by_name.get(&own.name).map(Vec::as_slice) {
                Some([only]) if own.stream.is_none() => *only,
                _ => own,
            };
            groups.entry(identity).or_default().push(view);
        }
        for views in groups.values_mut() {
            if views.iter().filter(|view| has_counters(view)).all(|view| view.at.is_some()) {
                views.sort_by_key(|view| view.at);
            }
            let leads = |view: &&Consumer| view.leadership == Leadership::Leader;
            if views.iter().filter(|view| has_counters(view)).any(leads) {
                views.retain(|view| !matches!(view.leadership, Leadership::FollowerOf(_)));
            }
        }
        groups.into_iter().collect()
    }
}

pub(crate) fn has_counters(view: &Consumer) -> bool {
    view.counters != ConsumerCounters::default()
}

/// As much of a consumer's address as is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Identity<'a> {
    pub(crate) account: Option<&'a str>,
    pub(crate) stream: Option<&'a str>,
    pub(crate) name: Option<&'a str>,
}

impl<'a> Identity<'a> {
    fn of(view: &'a Consumer) -> Self {
        let (account, stream) = (view.account.as_deref(), view.stream.as_deref());
        Self { account, stream, name: view.name.as_deref() }
    }
}

/// The streams in some evidence, indexed so that an account of any size costs linear time.
pub(crate) struct Streams<'a> {
    views: HashMap<(Option<&'a str>, Option<&'a str>), Vec<&'a Stream>>,
    literal_advisories: HashSet<(Option<&'a str>, &'a str)>,
    wildcard_advisories: Vec<(Option<&'a str>, &'a str)>,
}

impl<'a> Streams<'a> {
    pub(crate) fn new(streams: &'a [Stream]) -> Self {
        let mut views: HashMap<_, Vec<_>> = HashMap::new();
        let mut advisories = HashSet::new();
        for stream in streams {
            let account = stream.account.as_deref();
            views.entry((account, stream.name.as_deref())).or_default().push(stream);
            let subjects = stream.config.iter().flat_map(|config| &config.subjects);
            let may_capture = subjects.filter(|subject| subject.starts_with(['$', '*', '>']));
            advisories.extend(may_capture.map(|subject| (account, subject.as_str())));
        }
        for views in views.values_mut().filter(|views| views.iter().all(|it| it.at.is_some())) {
            views.sort_by_key(|view| view.at);
        }
        let (wildcards, literal_advisories): (HashSet<_>, _) =
            advisories.into_iter().partition(|(_, subject)| subject.contains(['*', '>']));
        Self { views, literal_advisories, wildcard_advisories: wildcards.into_iter().collect() }
    }

    /// Every view of one stream, oldest first.
    pub(crate) fn named(&self, account: Option<&str>, name: &str) -> Vec<&'a Stream> {
        let views: &HashMap<_, _> = &self.views;
        let found = views.get(&(account, Some(name))).or(views.get(&(None, Some(name))));
        found.cloned().unwrap_or_default()
    }

    /// Where the consumer or the stream has no name, a lone stream is taken for the consumer's.
    pub(crate) fn of(&self, consumer: Identity) -> Vec<&'a Stream> {
        match self.views.iter().next().filter(|_| self.views.len() == 1) {
            Some(((_, name), views)) if name.is_none() || consumer.stream.is_none() => {
                views.clone()
            }
            _ => consumer.stream.map(|name| self.named(consumer.account, name)).unwrap_or_default(),
        }
    }

    /// Whether some stream stores what is published to this advisory subject.
    pub(crate) fn capture(&self, account: Option<&str>, subject: &str) -> bool {
        let literals: &HashSet<_> = &self.literal_advisories;
        literals.contains(&(account, subject))
            || (self.wildcard_advisories.iter())
                .any(|(owner, filter)| *owner == account && covers(filter, subject))
    }
}
