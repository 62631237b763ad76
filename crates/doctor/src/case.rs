//! One consumer's evidence, in the terms that the rules ask about.

use crate::evidence::{Identity, Streams, Survey, has_counters};
use crate::{Flow, Known, Sample};
use ackwise_api::covers;
use ackwise_delivery::{ConsumerSettings, MAX_ATTEMPTS_METADATA_KEY, parse_max_attempts};
use ackwise_snapshot::{
    AckPolicy, Change, Consumer, ConsumerConfig, Leadership, Retention, Setting, Stream,
    StreamConfig, StreamCounters, Target, shell_command,
};
use semver::Version;

pub(crate) struct Case<'a> {
    pub(crate) identity: Identity<'a>,
    /// Every view, oldest first.
    pub(crate) views: &'a [&'a Consumer],
    pub(crate) now: &'a Consumer,
    /// The earlier snapshot, if it can be compared with `now`.
    pub(crate) before: Option<&'a Consumer>,
    /// Why an earlier snapshot cannot be.
    pub(crate) mismatch: Option<&'static str>,
    pub(crate) config: Option<&'a ConsumerConfig>,
    pub(crate) stream_views: Vec<&'a Stream>,
    pub(crate) flow: Option<Flow>,
    pub(crate) sample: Option<&'a Sample>,
    pub(crate) known: Known,
    pub(crate) survey: &'a Survey,
    pub(crate) streams: &'a Streams<'a>,
}

impl<'a> Case<'a> {
    /// `None` without a view.
    pub(crate) fn new(
        identity: Identity<'a>,
        views: &'a [&'a Consumer],
        streams: &'a Streams<'a>,
        survey: &'a Survey,
        known: Known,
    ) -> Option<Self> {
        let counted = || views.iter().copied().filter(|view| has_counters(view));
        let now = counted().next_back().or(views.last().copied())?;
        let earliest = counted().next().filter(|first| {
            !std::ptr::eq(*first, now) && (first.at.is_none() || first.at != now.at)
        });
        let mismatch = earliest.and_then(|first| mismatch(first, now, counted().count()));
        let mut case = Self {
            identity,
            views,
            now,
            before: None,
            mismatch,
            config: now.config.as_ref().or(views.iter().rev().find_map(|it| it.config.as_ref())),
            stream_views: streams.of(identity),
            flow: None,
            sample: survey.sample.as_ref(),
            known,
            survey,
            streams,
        };
        case.before = earliest.filter(|first| {
            mismatch.is_none() && case.backlog_of(first).and(case.backlog_of(now)).is_some()
        });
        case.flow = case.before.map(|before| {
            Flow::between(before, now, known.interval, case.is_filtered(), case.sample)
        });
        // Acks that the server got and the sample did not: it was listening in the wrong place.
        let is_deaf = |sample: &Sample| sample.verdicts() == 0 && case.acked_in_interval();
        case.sample = case.sample.filter(|sample| !is_deaf(sample));
        Some(case)
    }

    /// Messages not yet settled, if this view knows.
    pub(crate) fn backlog_of(&self, view: &Consumer) -> Option<u64> {
        let held = view.counters.num_ack_pending.or((!self.takes_acks()).then_some(0));
        let backlog = view.counters.num_pending?.saturating_add(held?);
        (view.leadership == Leadership::Leader).then_some(backlog)
    }

    pub(crate) fn backlog(&self) -> Option<u64> {
        self.backlog_of(self.now)
    }

    pub(crate) fn pending(&self) -> u64 {
        self.now.counters.num_pending.unwrap_or_default()
    }

    pub(crate) fn unacked(&self) -> u64 {
        self.now.counters.num_ack_pending.unwrap_or_default()
    }

    pub(crate) fn redelivered(&self) -> u64 {
        self.now.counters.num_redelivered.unwrap_or_default()
    }

    /// The one or two snapshots.
    pub(crate) fn snapshots(&self) -> impl Iterator<Item = &'a Consumer> {
        self.before.into_iter().chain([self.now])
    }

    /// Whether a worker was asking for messages in some snapshot. `None` if they do not show it.
    pub(crate) fn is_asked(&self) -> Option<bool> {
        if self.is_push() {
            return Some(self.snapshots().any(|view| view.push_bound));
        }
        self.snapshots().map(|view| Some(view.counters.num_waiting? > 0)).max().flatten()
    }

    pub(crate) fn is_push(&self) -> bool {
        self.now.push_bound || self.config.is_some_and(|config| config.deliver_subject.is_some())
    }

    pub(crate) fn takes_acks(&self) -> bool {
        let policy = self.config.and_then(|config| config.ack_policy);
        !matches!(policy, Some(AckPolicy::None | AckPolicy::FlowControl))
    }

    /// The settings, if they have any effect and the output shows this one.
    pub(crate) fn settings(&self, needed: Setting) -> Option<&'a ConsumerSettings> {
        let config = self.config.filter(|config| self.takes_acks() && config.knows(needed));
        config.map(|config| &config.settings)
    }

    /// The settings, if the output shows the first deadline.
    pub(crate) fn deadlines(&self) -> Option<&'a ConsumerSettings> {
        let has_steps = self.config.is_some_and(|config| !config.settings.backoff.is_empty());
        match self.config {
            Some(config) if has_steps && self.takes_acks() => Some(&config.settings),
            _ => self.settings(Setting::AckWait),
        }
    }

    pub(crate) fn window(&self) -> Option<u64> {
        self.settings(Setting::MaxAckPending)?.max_ack_pending.map(u64::from)
    }

    pub(crate) fn max_deliver(&self) -> Option<u32> {
        self.settings(Setting::MaxDeliver)?.max_deliver
    }

    /// The attempt budget that a pool of ours has noted. Such a pool heartbeats and parks.
    pub(crate) fn pool_budget(&self) -> Option<u32> {
        parse_max_attempts(self.config?.metadata.get(MAX_ATTEMPTS_METADATA_KEY)?)
    }

    pub(crate) fn stream_config(&self) -> Option<&'a StreamConfig> {
        self.stream_views.iter().rev().find_map(|view| view.config.as_ref())
    }

    pub(crate) fn server_version(&self) -> Option<&'a Version> {
        self.now.server_version.as_ref().or(self.survey.server_version.as_ref())
    }

    /// Whether the stream may hold messages that are not for this consumer.
    pub(crate) fn is_filtered(&self) -> bool {
        let Some(filters) = self.config.map(|config| &config.filter_subjects) else { return true };
        let is_taken = |subject: &str| filters.iter().any(|filter| covers(filter, subject));
        let subjects = self.stream_config().map_or(&[][..], |stream| &stream.subjects);
        let takes_all = !subjects.is_empty() && subjects.iter().all(|subject| is_taken(subject));
        // A stream that holds one subject, and holds something for this consumer, holds no other.
        // It may have, though, if a second consumer removes what it acks.
        let keeps_all = self.stream_config().is_some_and(|it| it.retention == Retention::Limits);
        let is_uniform = |state: StreamCounters| {
            state.num_subjects == 1 && (keeps_all || state.consumer_count == 1)
        };
        let states = self.stream_views.iter().filter_map(|view| view.counters);
        let holds_only_ours =
            self.backlog() > Some(0) && states.map(is_uniform).min() == Some(true);
        !(filters.is_empty() || is_taken(">") || takes_all || holds_only_ours)
    }

    /// Nine tenths counts as full, since places change hands all the time.
    pub(crate) fn is_window_full(&self) -> bool {
        let use_of = |view: &Consumer| {
            view.counters.num_ack_pending.unwrap_or_default() as f64
                / self.window().map_or(f64::INFINITY, |window| window as f64)
        };
        use_of(self.now) >= 0.9
            || use_of(self.now) >= 0.5
                && self.pending() > 0
                && self.before.is_some_and(|before| use_of(before) >= 0.9)
    }

    /// A command about this consumer, if its names are known.
    pub(crate) fn command(&self, start: &str, flags: &[&str]) -> Option<String> {
        Some(shell_command(start, &[self.identity.stream?, self.identity.name?], flags))
    }

    /// The commands that make and undo an edit of the settings.
    pub(crate) fn change(&self, edit: impl FnOnce(&mut ConsumerSettings)) -> Option<Change> {
        let config = self.config.filter(|config| config.unknown.is_empty())?;
        let (stream, consumer) = (self.identity.stream?, self.identity.name?);
        let mut changed = config.settings.clone();
        edit(&mut changed);
        Change::new(Target { stream, consumer, config: Some(config) }, &config.settings, &changed)
    }
}

fn mismatch(first: &Consumer, last: &Consumer, views: usize) -> Option<&'static str> {
    let went_back = first.counters.deliveries.zip(last.counters.deliveries);
    // A replica that takes over can differ on the creation time by a moment.
    let apart = first.created.zip(last.created).map(|(old, new)| new.duration_since(old).abs());
    if apart.is_some_and(|apart| apart.as_secs() >= 1) {
        Some("the consumer was created anew between them")
    } else if went_back.is_some_and(|(old, new)| new < old) {
        Some("the counters run backwards: the later one came first, or the consumer was reset")
    } else if last.name.is_none() && views > 2 {
        Some("there are several and they carry no names, so they may be different consumers")
    } else {
        None
    }
}
