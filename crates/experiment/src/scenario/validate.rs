//! Limits, and keys that contradict each other.

use super::units::LONGEST;
use super::{
    Client, DeadLetters, Downstream, Failures, Handler, HandlerTime, IncidentKind, Invalid,
    Payload, Rate, Scenario, Size, Storage, Time, Workers,
};
use crate::nanos;

const MOST_REPEATS: u32 = 100;
const MOST_SLOTS: u64 = 1_000_000;
const HIGHEST_RATE: f64 = 5e6;
const MOST_BACKLOG: u32 = 50_000_000;
const MOST_MESSAGES: f64 = 1e9;

impl Size {
    /// The largest payload in a scenario.
    pub(crate) const LARGEST_PAYLOAD: Self = Self(4 << 20);
}

impl Workers {
    /// The highest `count`.
    pub const MOST: u32 = 1_000;
}

fn require(holds: bool, key: &str, problem: impl ToString) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid::new(key, problem)) }
}

impl Scenario {
    /// Checks limits and contradictions. The cases of a plan have passed it.
    pub fn validate(&self) -> Result<(), Invalid> {
        let repeats = (1..=MOST_REPEATS).contains(&self.repeats);
        require(repeats, "repeats", format_args!("write 1 to {MOST_REPEATS}"))?;
        let one_server = self.server.binary.is_none() || self.server.version.is_none();
        require(one_server, "server.version", "set `binary` or `version`, not both")?;
        let near = self.network.round_trip <= Time::millis(1_000);
        require(near, "network.round_trip", "the limit is 1s")?;
        self.validate_load()?;
        self.validate_stream()?;
        self.validate_consumer()?;
        self.validate_workers()?;
        self.validate_handler()?;
        self.validate_incidents()?;
        self.tune.validate()?;
        self.expect.validate()
    }

    fn validate_load(&self) -> Result<(), Invalid> {
        let load = &self.load;
        let rate = |key: &str, rate: f64| {
            let problem = format_args!("write 0 to {HIGHEST_RATE} messages a second");
            require((0.0..=HIGHEST_RATE).contains(&rate), key, problem)
        };
        if let Rate::PerSecond(per_second) = load.rate {
            rate("load.rate", per_second)?;
            require(load.messages.is_none(), "load.messages", "this needs `rate = \"max\"`")?;
        }
        for (index, stage) in load.stages.iter().enumerate() {
            rate(&format!("load.stage.{index}.rate"), stage.rate)?;
            rate(&format!("load.stage.{index}.to"), stage.final_rate())?;
            require(
                !stage.lasts.0.is_zero(),
                &format!("load.stage.{index}.lasts"),
                "give it a length",
            )?;
        }
        let fits = load.window_length().is_none_or(|Time(t)| !t.is_zero() && t <= LONGEST);
        require(fits, "load.duration", "the measured window must be above 0 and at most 7 days")?;
        let backlog = load.backlog <= MOST_BACKLOG;
        require(backlog, "load.backlog", format_args!("the limit is {MOST_BACKLOG} messages"))?;
        let messages = load.expected_messages();
        let open_ended = load.rate == Rate::Max && load.messages.is_none();
        let some = messages >= 1.0 || open_ended;
        require(some, "load.rate", "nothing would be published; raise it, or set `backlog`")?;
        let problem = format!(
            "a run would have {messages:.0} messages, and the limit is {MOST_MESSAGES}; shorten it"
        );
        require(messages <= MOST_MESSAGES, "load.duration", problem)?;
        if let Payload::Sized { min, max } = load.payload {
            require(min <= max, "load.payload", "`min` is above `max`")?;
            let problem = format_args!("the limit is {}", Size::LARGEST_PAYLOAD);
            require(max <= Size::LARGEST_PAYLOAD, "load.payload", problem)?;
        }
        Ok(())
    }

    fn validate_stream(&self) -> Result<(), Invalid> {
        let stream = &self.stream;
        require((1..=5).contains(&stream.replicas), "stream.replicas", "write 1 to 5")?;
        let age = stream.max_age.is_none_or(|age| age.0.is_zero() || age >= Time::millis(100));
        require(age, "stream.max_age", "the server takes no less than 100ms")?;
        for (key, name) in [("stream.name", &stream.name), ("consumer.name", &self.consumer.name)] {
            let fine =
                name.as_deref().is_none_or(|name| is_token(name) && !name.contains(['/', '\\']));
            require(fine, key, "a name has no spaces, dots, slashes, `*` or `>`")?;
        }
        let fine = stream.subject.as_deref().is_none_or(is_plain_subject);
        require(fine, "stream.subject", "write a subject with no wildcards, such as \"orders.new\"")
    }

    fn validate_consumer(&self) -> Result<(), Invalid> {
        let settings = self.consumer.settings();
        let real = settings.backoff.iter().all(|step| !step.is_zero());
        require(real, "consumer.backoff", "each step is a deadline, so none can be 0")?;
        let check = settings.check(self.server.version.as_ref());
        check.map_err(|refusal| Invalid::new("consumer.backoff", refusal))
    }

    fn validate_workers(&self) -> Result<(), Invalid> {
        let (workers, policy) = (&self.workers, self.policy());
        let few = workers.count <= Workers::MOST;
        require(few, "workers.count", format_args!("the limit is {}", Workers::MOST))?;
        let slots = u64::from(workers.count.max(1)) * u64::from(policy.concurrency);
        let problem = format_args!("write at least 1, and at most {MOST_SLOTS} across all workers");
        require((1..=MOST_SLOTS).contains(&slots), "workers.concurrency", problem)?;
        let problem = "list at least one, or write `on_failure = \"nak\"` to retry at once";
        require(!policy.retry_delays.is_empty(), "workers.retry_delays", problem)?;
        require(policy.max_attempts != Some(0), "workers.max_attempts", "write at least 1")?;
        require(!policy.handler_timeout.is_zero(), "workers.handler_timeout", "it cannot be 0")?;
        if workers.client() != Client::External {
            return require(
                workers.command.is_none(),
                "workers.command",
                "this needs `client = \"external\"`",
            );
        }
        let program = workers.command.as_ref().is_none_or(|command| !command.is_empty());
        require(program, "workers.command", "list the program and its arguments")?;
        let observable = Workers {
            count: workers.count,
            client: workers.client,
            command: workers.command.clone(),
            dead_letters: workers.dead_letters.filter(|who| *who != DeadLetters::Worker),
            ..Workers::default()
        };
        let theirs = "external workers bring their own handler and behaviour";
        let problem = format_args!("{theirs}; keep only `count`, `command` and `dead_letters`");
        require(*workers == observable, "workers.client", problem)?;
        let problem = format_args!("{theirs}; remove this table");
        require(self.handler == Handler::default(), "handler", problem)?;
        require(self.downstream == Downstream::default(), "downstream", problem)?;
        require(self.failures == Failures::default(), "failures", problem)
    }

    fn validate_handler(&self) -> Result<(), Invalid> {
        if let HandlerTime::LogNormal { p50, p99 } = self.handler.time {
            let ordered = !p50.0.is_zero() && p50 <= p99;
            require(ordered, "handler.time", "p50 must be above 0 and no more than p99")?;
        }
        require(self.downstream.capacity != Some(0), "downstream.capacity", "write at least 1")
    }

    fn validate_incidents(&self) -> Result<(), Invalid> {
        let external = self.workers.client() == Client::External;
        for (index, incident) in self.incidents.iter().enumerate() {
            let check = |holds, key: &str, problem: &str| {
                require(holds, &format!("incident.{index}.{key}"), problem)
            };
            let is = |kind| incident.kind == kind;
            let kills = is(IncidentKind::KillWorkers);
            let span = incident.span(&self.load);
            let end = self.load.window_end().unwrap_or(nanos(self.load.drain));
            check(span.start < end, "at", "this is after the load ends; lengthen `load.duration`")?;
            check(kills || incident.lasts.is_some(), "lasts", "say how long it lasts")?;
            check(
                is(IncidentKind::Outage) || incident.share.is_none(),
                "share",
                "only an outage has it",
            )?;
            let slows = is(IncidentKind::Slowdown);
            check(slows || incident.factor.is_none(), "factor", "only a slowdown has it")?;
            let sane = incident.factor.is_none_or(|factor| (1.0..=10_000.0).contains(&factor));
            check(sane, "factor", "write 1 to 10000")?;
            check(kills || incident.count.is_none(), "count", "only kill-workers has it")?;
            let some = !kills || (1..=self.workers.count).contains(&incident.victims());
            check(some, "count", "write 1 to `workers.count`")?;
            let replicated = !is(IncidentKind::LeaderLoss) || self.stream.replicas >= 3;
            check(replicated, "kind", "a leader needs a successor; set `stream.replicas = 3`")?;
            let is_volatile = self.stream.storage == Storage::Memory && self.stream.replicas == 1;
            let problem = "a restart loses a stream that only one server's memory holds, with every message in it";
            check(!(is(IncidentKind::RestartServer) && is_volatile), "kind", problem)?;
            let reachable =
                incident.kind.strikes_server() || kills && self.workers.command.is_some();
            let problem = "of external workers, only those started by `workers.command` can be \
                           killed, and none can be slowed or failed";
            check(!external || reachable, "kind", problem)?;
            let clashes = self.incidents[..index].iter().any(|earlier| {
                let other = earlier.span(&self.load);
                let same_target = kills && earlier.kind == incident.kind
                    || earlier.kind.strikes_server() && incident.kind.strikes_server();
                same_target && other.start <= span.end && span.start <= other.end
            });
            check(!clashes, "at", "it overlaps an earlier incident on the same target")?;
        }
        Ok(())
    }
}

fn is_token(text: &str) -> bool {
    let reserved = |c: char| c.is_whitespace() || c.is_control() || ".*>".contains(c);
    (1..=200).contains(&text.len()) && !text.contains(reserved)
}

/// Whether a message may be published on `subject`. `$` and `_INBOX` are the server's own.
pub(crate) fn is_plain_subject(subject: &str) -> bool {
    let reserved = subject.starts_with('$') || subject.starts_with("_INBOX");
    subject.len() <= 1024 && !reserved && subject.split('.').all(is_token)
}
