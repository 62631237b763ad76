//! Setting a pool up.

use crate::consumer::{Address, Reading, check_config};
use crate::observer::Observers;
use crate::{ConsumerConfig, Difference, Error, Guard, GuardOptions, Key, Observer, Pool};
use ackwise_delivery::{MAX_ATTEMPTS_METADATA_KEY, Policy};
use ackwise_dlq::DeadLetters;
use async_nats::jetstream::consumer::IntoConsumerConfig;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

/// Far above what one process can use, and low enough to catch a slip of the keyboard.
const MOST_SLOTS: u32 = 1_000_000;

/// The settings of a pool. [`Pool::builder`] makes one, and [`bind`](Self::bind) ends it.
#[must_use]
pub struct Builder {
    pub(crate) address: Address,
    pub(crate) policy: Policy,
    pub(crate) seed: u64,
    pub(crate) key: Option<Key>,
    pub(crate) guard: Option<Guard>,
    pub(crate) dead_letters: Option<DeadLetters>,
    pub(crate) observers: Observers,
    pub(crate) grace: Duration,
    pub(crate) refresh_every: Duration,
    pub(crate) allow_unsafe: bool,
    guard_options: Option<GuardOptions>,
    has_own_budget: bool,
    creates: bool,
    wanted: Option<ConsumerConfig>,
}

impl Builder {
    pub(crate) fn new(address: Address) -> Self {
        Self {
            address,
            policy: Policy::default(),
            seed: RandomState::new().hash_one(()),
            key: None,
            guard: None,
            guard_options: None,
            dead_letters: None,
            observers: Observers::default(),
            grace: Duration::from_secs(20),
            refresh_every: Duration::from_secs(5),
            allow_unsafe: false,
            has_own_budget: false,
            creates: false,
            wanted: None,
        }
    }

    /// Creates the consumer if there is none: durable, for every message of the stream, with no
    /// MaxDeliver and no BackOff. One that exists is used as it is.
    pub fn create_if_missing(self) -> Self {
        Self { creates: true, ..self }
    }

    /// Creates the consumer with these settings if there is none. The names in them are ignored.
    ///
    /// A live consumer is never changed. If its filter or start differs, binding fails. Any other
    /// [difference](Pool::differences) is logged, and the live value is used.
    pub fn create_if_missing_with(self, config: ConsumerConfig) -> Self {
        Self { creates: true, wanted: Some(config), ..self }
    }

    /// Handlers running at once: 16 by default.
    pub fn concurrency(mut self, slots: u32) -> Self {
        self.policy.concurrency = slots;
        self
    }

    /// The attempt whose failure parks a message. By default it is what the consumer's metadata
    /// says, or else 12. A smaller MaxDeliver wins.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.policy.max_attempts = Some(attempts);
        Self { has_own_budget: true, ..self }
    }

    /// The wait after each failed attempt, give or take 20%; the last repeats. The default is 1 s,
    /// 5 s, 15 s, 30 s and 1 min.
    pub fn retry_delays(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.policy.retry_delays = delays.into_iter().collect();
        self
    }

    /// When a handler is cancelled and its attempt counts as failed: after 5 minutes by default.
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.policy.handler_timeout = timeout;
        self
    }

    /// How long running handlers get to finish at shutdown: 20 s by default.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Where to find the business key, which the handler gets and a dead letter keeps.
    pub fn key(self, key: Key) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Runs the handler once for each business key, under a [`Guard`]. A message with no key is
    /// parked.
    pub fn idempotent(self, key: Key) -> Self {
        self.idempotent_with(key, GuardOptions::default())
    }

    /// Like [`idempotent`](Self::idempotent), with another bucket, memory or lease.
    pub fn idempotent_with(self, key: Key, options: GuardOptions) -> Self {
        Self { guard_options: Some(options), ..self.key(key) }
    }

    /// Parks here. By default the pool opens the stream's dead letters with default limits.
    pub fn dead_letters(self, dead_letters: DeadLetters) -> Self {
        Self { dead_letters: Some(dead_letters), ..self }
    }

    /// Adds an observer.
    pub fn observer(mut self, observer: impl Observer) -> Self {
        self.observers.0.push(Box::new(observer));
        self
    }

    /// How often to read the consumer, to follow edits and the server's clock: every 5 s by default.
    pub fn refresh_every(self, refresh_every: Duration) -> Self {
        Self { refresh_every, ..self }
    }

    /// Replaces the whole policy, and with it the concurrency, budget, delays and timeout set so
    /// far. One that does not park opens no dead-letter stream, and terminates what it gives up.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, has_own_budget: true, ..self }
    }

    /// Makes the jitter of retries repeatable.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Also takes a consumer on which messages can be lost, in order to measure it.
    pub fn allow_unsafe_consumer(self) -> Self {
        Self { allow_unsafe: true, ..self }
    }

    /// Reads the consumer and opens the dead-letter stream. Nothing is pulled until the pool runs.
    pub async fn bind(mut self) -> Result<Pool, Error> {
        self.check()?;
        let reading = match self.address.read_patiently().await {
            Err(Error::NoConsumer { consumer, .. }) if self.creates => {
                let wanted = self.wanted.clone().unwrap_or_default();
                check_config(&consumer, &(&wanted).into_consumer_config(), self.allow_unsafe)?;
                self.address.create(wanted, &self.policy).await?
            }
            reading => reading?,
        };
        reading.check(self.allow_unsafe)?;
        let differences = self.adopt(&reading)?;
        let Address { context, stream, consumer } = &self.address;
        if let Some(options) = &self.guard_options {
            self.guard = Some(Guard::open(context, stream, consumer, options).await?);
        }
        if self.policy.parks && self.dead_letters.is_none() {
            self.dead_letters =
                Some(DeadLetters::open(context, stream, &Default::default()).await?);
        }
        Ok(Pool::new(self, reading, differences))
    }

    fn check(&self) -> Result<(), Error> {
        self.address.check()?;
        let Policy { concurrency, max_attempts, handler_timeout, retry_delays, .. } = &self.policy;
        let source = self.dead_letters.as_ref().map(DeadLetters::source);
        let problem = if !(1..=MOST_SLOTS).contains(concurrency) {
            &format!("the concurrency must be from 1 to {MOST_SLOTS}")
        } else if *max_attempts == Some(0) {
            "the most attempts must be 1 or more"
        } else if handler_timeout.is_zero() {
            "the handler timeout must be more than zero"
        } else if retry_delays.is_empty() {
            "there must be at least one retry delay"
        } else if source.is_some_and(|source| source != self.address.stream) {
            "the dead letters given are those of another stream"
        } else {
            return Ok(());
        };
        Err(Error::Invalid(problem.to_owned()))
    }

    fn adopt(&mut self, reading: &Reading) -> Result<Vec<Difference>, Error> {
        let wanted = self.wanted.as_ref();
        let differences = wanted.map_or(Ok(Vec::new()), |wanted| reading.compare(wanted))?;
        let consumer = &self.address.consumer;
        for difference in &differences {
            tracing::warn!("consumer {consumer} was left as it is: {difference}");
        }
        match (reading.budget(), self.policy.max_attempts) {
            (Some(recorded), _) if !self.has_own_budget => {
                self.policy.max_attempts = Some(recorded)
            }
            (Some(recorded), Some(own)) if recorded != own => tracing::warn!(
                "this pool parks after {own} attempts, but consumer {consumer} has \
                 {MAX_ATTEMPTS_METADATA_KEY}={recorded} in its metadata"
            ),
            _ => {}
        }
        Ok(differences)
    }
}
