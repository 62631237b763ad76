//! Prometheus metrics of pools, and an endpoint that serves them.
//!
//! ```no_run
//! use ackwise_worker_pool::Pool;
//! use ackwise_worker_pool::metrics::{Endpoint, Metrics, Registry};
//!
//! # async fn example(js: async_nats::jetstream::Context) -> Result<(), Box<dyn std::error::Error>> {
//! let mut registry = Registry::default();
//! let metrics = Metrics::register(&mut registry);
//! let _endpoint = Endpoint::start(9464, registry).await?; // on loopback
//! let pool = Pool::builder(&js, "ORDERS", "shipping").metrics(&metrics).bind().await?;
//! # Ok(()) }
//! ```

pub use ackwise_dlq::metrics::{Endpoint, Registry};

use crate::{Builder, Ending, Job, Observer, Verdict};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Metric;
use std::time::{Duration, Instant};

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

const VERDICTS: [(Verdict, &str); 8] = [
    (Verdict::Succeeded, "succeeded"),
    (Verdict::Duplicate, "duplicate"),
    (Verdict::Failed, "failed"),
    (Verdict::Permanent, "permanent"),
    (Verdict::Abandoned, "abandoned"),
    (Verdict::Panicked, "panicked"),
    (Verdict::TimedOut, "timed_out"),
    (Verdict::Interrupted, "interrupted"),
];
const ENDINGS: [&str; 6] =
    ["completed", "retried", "parked", "terminated", "handed_back", "unanswered"];

/// The `ackwise_pool_*` metrics. Any number of pools can share them, told apart by their labels.
#[derive(Clone, Debug)]
pub struct Metrics {
    deliveries: Family<Labels, Counter>,
    redeliveries: Family<Labels, Counter>,
    handler_runs: Family<Labels, Counter>,
    settled: Family<Labels, Counter>,
    heartbeats: Family<Labels, Counter>,
    parking_failures: Family<Labels, Counter>,
    running: Family<Labels, Gauge>,
    unsettled: Family<Labels, Gauge>,
    handler_seconds: Histograms,
    wait_seconds: Histograms,
}

impl Metrics {
    /// Adds the metrics to a registry.
    pub fn register(registry: &mut Registry) -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, new: M) -> M {
            registry.register(name, help, new.clone());
            new
        }
        let to = registry.sub_registry_with_prefix("ackwise_pool");
        let mut counter = |name, help| add(to, name, help, Family::default());
        // From 1 ms to nearly 9 minutes.
        let seconds = || {
            Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.0, 20)))
        };
        Self {
            deliveries: counter("deliveries", "Deliveries that arrived"),
            redeliveries: counter("redeliveries", "Deliveries that were not a message's first"),
            handler_runs: counter("handler_runs", "Handlers that ended, by verdict"),
            settled: counter("settled", "Deliveries that ended, by ending"),
            heartbeats: counter("heartbeats", "Deadlines extended"),
            parking_failures: counter("parking_failures", "Dead letters that were not stored"),
            running: add(to, "running", "Handlers at work", Family::default()),
            unsettled: add(to, "unsettled", "Deliveries held or running", Family::default()),
            handler_seconds: add(to, "handler_seconds", "Time in the handler", seconds()),
            wait_seconds: add(to, "wait_seconds", "Time from arrival to the handler", seconds()),
        }
    }
}

impl Builder {
    /// Counts this pool's work, under the labels `stream` and `consumer`.
    pub fn metrics(self, metrics: &Metrics) -> Self {
        let names = [("stream", &self.address.stream), ("consumer", &self.address.consumer)];
        // The encoder writes label values as they are, and a name may hold a quote.
        let own: &Labels = &names.map(|(label, name)| (label, name.replace('"', "\\\""))).into();
        let with = |label, value: &str| [&own[..], &[(label, value.to_owned())]].concat();
        self.observer(Meter {
            deliveries: metrics.deliveries.get_or_create_owned(own),
            redeliveries: metrics.redeliveries.get_or_create_owned(own),
            handler_runs: VERDICTS.map(|(verdict, name)| {
                (verdict, metrics.handler_runs.get_or_create_owned(&with("verdict", name)))
            }),
            settled: ENDINGS.map(|name| metrics.settled.get_or_create_owned(&with("ending", name))),
            heartbeats: metrics.heartbeats.get_or_create_owned(own),
            parking_failures: metrics.parking_failures.get_or_create_owned(own),
            running: Share(metrics.running.get_or_create_owned(own), 0),
            unsettled: Share(metrics.unsettled.get_or_create_owned(own), 0),
            handler_seconds: metrics.handler_seconds.get_or_create_owned(own),
            wait_seconds: metrics.wait_seconds.get_or_create_owned(own),
        })
    }
}

struct Meter {
    deliveries: Counter,
    redeliveries: Counter,
    handler_runs: [(Verdict, Counter); VERDICTS.len()],
    settled: [Counter; ENDINGS.len()],
    heartbeats: Counter,
    parking_failures: Counter,
    running: Share,
    unsettled: Share,
    handler_seconds: Histogram,
    wait_seconds: Histogram,
}

/// One pool's part of a gauge, which leaves with the pool.
struct Share(Gauge, i64);

impl Share {
    fn add(&mut self, change: i64) {
        self.0.inc_by(change);
        self.1 += change;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.0.dec_by(self.1);
    }
}

impl Observer for Meter {
    fn arrived(&mut self, job: &Job) {
        self.deliveries.inc();
        self.redeliveries.inc_by((job.attempt() > 1).into());
        self.unsettled.add(1);
    }

    fn started(&mut self, job: &Job, at: Instant) {
        self.running.add(1);
        self.wait_seconds.observe((at - job.received()).as_secs_f64());
    }

    fn ended(&mut self, _: &Job, _: Instant, took: Duration, verdict: Verdict) {
        self.running.add(-1);
        self.handler_seconds.observe(took.as_secs_f64());
        if let Some((_, runs)) = self.handler_runs.iter().find(|runs| runs.0 == verdict) {
            runs.inc();
        }
    }

    fn heartbeat(&mut self, _: &Job) {
        self.heartbeats.inc();
    }

    fn parking_failed(&mut self, _: &Job, _: &ackwise_dlq::Error) {
        self.parking_failures.inc();
    }

    fn settled(&mut self, _: &Job, _: Instant, ending: Ending) {
        self.unsettled.add(-1);
        let [completed, retried, parked, terminated, handed_back, unanswered] = &self.settled;
        let counter = match ending {
            Ending::Acked => completed,
            Ending::Delayed { .. } | Ending::Nacked => retried,
            Ending::Parked(_) => parked,
            Ending::Terminated => terminated,
            Ending::HandedBack => handed_back,
            Ending::Silent | Ending::Abandoned => unanswered,
        };
        counter.inc();
    }
}
