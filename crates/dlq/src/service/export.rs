//! The service's Prometheus metrics.

use super::{Parker, Service, waiting};
use crate::Status;
use jiff::Timestamp;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;

const REFRESH: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct Export {
    parker: Arc<Parker>,
    /// The stream's status and the advisories waiting; `None` while the server does not answer.
    reading: watch::Receiver<Option<(Status, u64)>>,
}

impl Service {
    /// Adds the `ackwise_dlq_*` metrics to a registry, and keeps them fresh while the service runs.
    pub fn register(&mut self, registry: &mut Registry) {
        let (readings, reading) = watch::channel(None);
        let (parker, plan) = (self.parker.clone(), self.plan.clone());
        self.tasks.spawn(async move {
            loop {
                let status = parker.dead_letters.status().await.ok();
                readings.send_replace(status.zip(waiting(&parker.store().api, &plan).await.ok()));
                tokio::time::sleep(REFRESH).await;
            }
        });
        // The encoder writes label values as they are, and a name may hold a quote.
        let label =
            |name: &'static str, value: &str| (name.into(), value.replace('"', "\\\"").into());
        let labels = [
            label("stream", self.dead_letters().source()),
            label("consumer", &self.parker.consumer),
        ];
        registry
            .sub_registry_with_prefix("ackwise_dlq")
            .sub_registry_with_labels(labels.into_iter())
            .register_collector(Box::new(Export { parker: self.parker.clone(), reading }));
    }
}

impl Collector for Export {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let mut put = |name, help, metric: &dyn EncodeMetric| {
            metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
        };
        let counts = *self.parker.counts.lock();
        for (name, help, count) in [
            ("parked", "New entries", counts.parked),
            ("payload_gone", "New entries whose payload was gone", counts.payload_gone),
            ("stranded", "New entries found by searching a work queue", counts.stranded),
            ("already_parked", "Messages that had an entry already", counts.already_parked),
            ("ignored_advisories", "Advisories about another stream, or malformed", counts.ignored),
            ("parking_failures", "Attempts to park that failed", counts.failures),
        ] {
            put(name, help, &ConstCounter::new(count))?;
        }
        let reading = self.reading.borrow();
        put("up", "Whether the server answers", &ConstGauge::new(i64::from(reading.is_some())))?;
        let Some((status, waiting)) = &*reading else { return Ok(()) };
        let age = status.oldest.map_or(0.0, |at| Timestamp::now().duration_since(at).as_secs_f64());
        for (name, help, value) in [
            ("depth", "Entries in the dead-letter stream", status.entries as f64),
            ("oldest_age_seconds", "Age of the oldest entry", age.max(0.0)),
            ("fullness", "Share used of the stream's nearer limit", status.fullness()),
            ("advisories_waiting", "Advisories captured and not yet parked", *waiting as f64),
        ] {
            put(name, help, &ConstGauge::new(value))?;
        }
        Ok(())
    }
}
