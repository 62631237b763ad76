//! Spans and metrics.

use crate::support::{Rig, ms, start};
use ackwise_worker_pool::{Failure, Job};
use parking_lot::Mutex;
use std::sync::Arc;

async fn fails_once(job: Job) -> Result<(), Failure> {
    tracing::info!("inside");
    if job.attempt() == 1 { Err("bad \x1b[2J news".into()) } else { Ok(()) }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl std::io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn each_attempt_has_a_span_and_its_error_is_logged_as_text() {
    let log = Log::default();
    let writer = log.clone();
    // For the whole process: one for this thread alone races with other tests over cached filters.
    tracing_subscriber::fmt().with_writer(move || writer.clone()).with_target(false).init();
    let rig = Rig::new().await;
    rig.jetstream.publish("jobs.traced", "job".into()).await.unwrap().await.unwrap();
    let pool = start(rig.pool().retry_delays([ms(10)]), fails_once).await;
    rig.drained().await;
    pool.stop().await;

    let log = String::from_utf8(log.0.lock().clone()).unwrap();
    let span = r#"attempt{stream="JOBS" consumer="work" subject="jobs.traced" sequence=1 "#;
    let lines: Vec<_> = log.lines().filter_map(|line| Some(line.split_once(span)?.1)).collect();
    let failed = r"attempt=1}: the attempt failed: bad \u{1b}[2J news";
    assert_eq!(lines, ["attempt=1}: inside", failed, "attempt=2}: inside"]);
}

#[cfg(feature = "metrics")]
#[tokio::test]
async fn metrics_count_each_delivery_and_forget_a_killed_pools_gauges() {
    use ackwise_worker_pool::metrics::{Metrics, Registry};
    let mut registry = Registry::default();
    let metrics = Metrics::register(&mut registry);
    let value = |name: &str, label: &str| {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        let series = format!(r#"ackwise_pool_{name}{{stream="JOBS",consumer="work"{label}}} "#);
        text.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u32>().ok()).expect(name)
    };
    let rig = Rig::new().await;
    rig.publish(["job", "stuck"]).await;
    let pool = start(rig.pool().retry_delays([ms(10)]).metrics(&metrics), |job| async move {
        if job.stream_sequence() == 2 {
            std::future::pending().await
        } else {
            fails_once(job).await
        }
    })
    .await;
    pool.until(|events| events.settled.len() == 2 && events.started.len() == 3).await;
    for (name, label, expected) in [
        ("deliveries_total", "", 3),
        ("redeliveries_total", "", 1),
        ("handler_runs_total", r#",verdict="failed""#, 1),
        ("settled_total", r#",ending="retried""#, 1),
        ("settled_total", r#",ending="completed""#, 1),
        ("settled_total", r#",ending="parked""#, 0),
        ("handler_seconds_count", "", 2),
        ("running", "", 1),
        ("unsettled", "", 1),
    ] {
        assert_eq!(value(name, label), expected, "{name}{label}");
    }
    pool.kill().await;
    crate::support::until(async || value("running", "") + value("unsettled", "") == 0).await;
}
