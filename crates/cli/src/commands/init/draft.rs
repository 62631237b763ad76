//! The text of a new scenario. Each value says whether it was read, observed, given or guessed.

use ackwise_doctor::{Failures, Known, Profile};
use ackwise_snapshot::duration;
use ackwise_text::printable;
use serde_json::json;
use std::fmt::Display;
use std::time::Duration;

/// The longest duration that a scenario takes.
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// The share of failures to start from, where none was measured.
const USUAL: f64 = 0.01;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Client {
    /// A client library left alone: Consume in nats.go, messages() in async-nats
    Buffered,
    /// A loop that fetches some, works through them, and fetches again
    Batch,
    /// The ackwise-worker-pool crate, or `ackwise work`
    Ackwise,
    /// Run your own workers, and measure them from outside
    External,
}

pub(super) struct Draft<'a> {
    pub(super) profile: Option<&'a Profile>,
    pub(super) payload_sizes: &'a [u64],
    pub(super) known: Known,
    pub(super) client: Option<Client>,
}

#[derive(Default)]
struct Page(Vec<String>);

impl Page {
    fn table(&mut self, name: &str) {
        self.0.extend([String::new(), name.into()]);
    }

    fn key(&mut self, key: &str, value: impl Display, comment: impl Display) {
        self.0.push(format!("{:<32} # {comment}", format!("{key} = {value}")));
    }
}

fn time(duration: Duration) -> String {
    format!("\"{}\"", duration::format(duration))
}

/// A rare failure keeps enough digits not to become none.
fn percent(share: f64) -> String {
    let scale = if share < 0.001 { 1e5 } else { 10.0 };
    format!("\"{}%\"", (share * 100.0 * scale).round() / scale)
}

impl Draft<'_> {
    pub(super) fn write(&self) -> String {
        let title = self.profile.map_or("A work queue".into(), |profile| printable(&profile.title));
        let mut page = Page(vec![
            "# Replace each GUESS with what you know, then: ackwise run THIS-FILE".into(),
            "# `ackwise init --schema` lists every key, and lets an editor complete them.".into(),
            String::new(),
            // With its control characters gone, a JSON string is a TOML string.
            format!("description = {}", json!(title)),
        ]);
        page.key("repeats", 3, "runs of each case, so that a difference can be told from luck");
        self.load(&mut page);
        self.stream(&mut page);
        self.consumer(&mut page);
        self.workers(&mut page);
        if self.client != Some(Client::External) {
            self.handler(&mut page);
            self.failures(&mut page);
        }
        page.table("[expect]");
        page.key("latency_p99_ms", "\"< 5000\"", "GUESS: from publish to first success");
        page.key("good_dead_letters", "\"<= 0\"", "nothing that could succeed is given up");
        page.table("# [sweep]");
        page.key("# \"consumer.ack_wait\"", "[\"5s\", \"30s\"]", "every combination is a case");
        page.0.join("\n")
    }

    fn load(&self, page: &mut Page) {
        page.table("[load]");
        let flow = self.profile.and_then(|profile| profile.flow);
        let rate = flow.and_then(|flow| flow.per_second(flow.arrived)).filter(|rate| *rate > 0.0);
        match (rate, flow) {
            (Some(rate), Some(flow)) => {
                let rounded =
                    if rate < 10.0 { (rate * 100.0).ceil() / 100.0 } else { rate.round() };
                let how =
                    if flow.exact { "observed" } else { "GUESS from counters behind a filter" };
                let seconds = flow.seconds.unwrap_or_default();
                page.key("rate", rounded, format_args!("{how}, over {seconds:.1}s; use your peak"));
            }
            _ => page.key("rate", 100, "GUESS: messages a second at your peak"),
        }
        page.key("duration", "\"30s\"", "the measured window");
        let (sizes, stored) = (self.payload_sizes, self.profile.and_then(|it| it.mean_stored_size));
        match (sizes.iter().sum::<u64>().checked_div(sizes.len() as u64), stored) {
            (Some(mean), _) => {
                page.key(
                    "payload",
                    mean,
                    format_args!("observed: mean bytes of {} read", sizes.len()),
                );
            }
            (None, Some(mean)) => page.key("payload", mean, "GUESS from the stream's bytes"),
            (None, None) => page.key("payload", "\"1KiB\"", "GUESS"),
        }
        if let Some(pending @ 1..) = self.profile.and_then(|profile| profile.pending) {
            page.key("# backlog", pending, "read; set it to start as far behind as it was");
        }
    }

    fn stream(&self, page: &mut Page) {
        page.table("[stream]");
        let Some(stream) = self.profile.and_then(|profile| profile.stream.as_ref()) else {
            page.key("retention", "\"limits\"", "GUESS; or \"workqueue\", \"interest\"");
            return page.key("replicas", 1, "GUESS; more than one starts a cluster");
        };
        page.key("retention", json!(stream.retention.name()), "read");
        page.key("storage", json!(if stream.in_memory { "memory" } else { "file" }), "read");
        page.key("replicas", stream.replicas.min(3), format_args!("read: {}", stream.replicas));
        page.key("discard", json!(if stream.discards_new { "new" } else { "old" }), "read");
        match stream.max_age {
            Some(age) if age <= WEEK => page.key("max_age", time(age), "read"),
            Some(age) => page.key("# max_age", time(age), "read; no run lasts that long"),
            None => {}
        }
        if let Some(limit) = stream.max_msgs {
            page.key("max_msgs", limit, "read");
        }
        if let Some(limit) = stream.max_bytes {
            page.key("# max_bytes", limit, "read; the test server would have to reserve it all");
        }
    }

    fn consumer(&self, page: &mut Page) {
        page.table("[consumer]");
        let settings = self.profile.map(|profile| profile.settings.clone());
        let origin = if settings.is_some() { "read" } else { "the server's default" };
        let settings = settings.unwrap_or_default();
        let limit = |limit: Option<u32>| limit.map_or(-1, i64::from);
        if settings.backoff.is_empty() {
            page.key("ack_wait", time(settings.ack_wait), format_args!("{origin}: each deadline"));
        } else {
            let steps: Vec<_> = settings.backoff.iter().copied().map(time).collect();
            let steps = format!("[{}]", steps.join(", "));
            page.key("backoff", steps, "read: deadlines, not pauses; they replace ack_wait");
        }
        let unlimited = format!("{origin}; -1 is unlimited");
        page.key("max_deliver", limit(settings.max_deliver), &unlimited);
        page.key("max_ack_pending", limit(settings.max_ack_pending), &unlimited);
        page.key("# from", "\"deploy/consumer.yaml\"", "in place of these: the file that ships");
    }

    fn workers(&self, page: &mut Page) {
        page.table("[workers]");
        match self.client.as_ref().and_then(clap::ValueEnum::to_possible_value) {
            Some(client) => page.key("client", json!(client.get_name()), "how the workers fetch"),
            None => page.0.extend(
                [
                    "# Which client do your workers use? It changes the answer more than any setting.",
                    "# Until you choose, `run` measures \"ackwise\", and `capacity` and `tune` refuse.",
                    "# client = \"buffered\"            # a client library left alone, such as Consume",
                    "# client = \"batch\"               # fetch some, work through them, fetch again",
                    "# client = \"ackwise\"             # the ackwise-worker-pool crate",
                ]
                .map(Into::into),
            ),
        }
        let pulls = self.profile.and_then(|profile| profile.open_pulls).filter(|pulls| *pulls > 0);
        let likely = pulls.map_or(4, |pulls| pulls.min(64) as u32);
        // The product must be the slots that were given.
        let shares_evenly = |count: &u32| self.known.slots.is_none_or(|slots| slots % count == 0);
        let count = (1..=likely).rfind(shares_evenly).unwrap_or(1);
        let hint = if pulls.is_some() { " from the open pulls" } else { "" };
        page.key("count", count, format_args!("GUESS{hint}: worker processes"));
        if self.client == Some(Client::External) {
            return page.key(
                "# command",
                "[\"./worker\"]",
                "starts one worker; or start them by hand",
            );
        }
        match self.known.slots {
            Some(slots) => {
                page.key("concurrency", slots / count, format_args!("given: {slots} slots in all"))
            }
            None => {
                let usual =
                    if matches!(self.client, None | Some(Client::Ackwise)) { 16 } else { 1 };
                page.key("concurrency", usual, "GUESS: handlers at once, per worker");
            }
        }
        page.key("on_failure", "\"delay\"", "GUESS; or \"nak\" for a plain NAK, or \"silence\"");
        page.key("retry_delays", "[\"1s\", \"5s\"]", "GUESS; the last repeats");
        if let Some(budget) = self.profile.and_then(|profile| profile.pool_budget) {
            page.key("max_attempts", budget, "read from the consumer's metadata");
        }
    }

    fn handler(&self, page: &mut Page) {
        page.table("[handler]");
        let typical = Duration::from_millis(20);
        match (self.known.handler_time, self.profile.and_then(|profile| profile.time_unacked)) {
            (Some(given), _) => page.key("time", time(given), "given; real times vary, see below"),
            (None, Some(held)) => {
                let held = Duration::from_millis(held.min(WEEK).as_millis().max(1) as u64);
                let why = format!(
                    "GUESS; messages stay unacked about {}, waits included",
                    duration::format(held)
                );
                page.key("time", time(held.min(typical)), why);
            }
            (None, None) => page.key("time", time(typical), "GUESS"),
        }
        page.key(
            "# time",
            "{ p50 = \"20ms\", p99 = \"400ms\" }",
            "or { samples = \"timings.csv\" }",
        );
    }

    fn failures(&self, page: &mut Page) {
        page.table("[failures]");
        let is_exact = self.profile.and_then(|it| it.flow).is_some_and(|flow| flow.exact);
        let failures = self.profile.map_or(Failures::Unseen, |profile| profile.failures);
        let (transient, why) = match failures {
            Failures::Repeats(share) if is_exact => {
                (share, "observed: deliveries that were repeats, missed deadlines included")
            }
            Failures::Repeats(share) => {
                (share, "GUESS: at least this many were repeats; a filter hides the rest")
            }
            Failures::Poison(_) => (USUAL, "GUESS: the repeats that were seen came from poison"),
            Failures::Wedged => (USUAL, "GUESS: no ack came, so its usual traffic was not seen"),
            Failures::Incident => (USUAL, "GUESS: too much was repeated to be its usual traffic"),
            Failures::Unseen => (USUAL, "GUESS: attempts that fail this time"),
        };
        page.key("transient", percent(transient), why);
        let (poison, why) = match failures {
            Failures::Poison(Some(share)) => {
                (share, "GUESS: the sample heard about this share of messages fail every time")
            }
            Failures::Poison(None) => {
                (USUAL, "GUESS: the sample heard some messages fail every time, share unknown")
            }
            Failures::Wedged | Failures::Incident => {
                (0.0, "GUESS: messages that fail every time; `doctor --sample` looks for them")
            }
            _ => (0.0, "GUESS: messages that fail every time"),
        };
        page.key("poison", percent(poison), why);
    }
}
