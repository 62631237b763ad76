//! Measures the model's speed on one core: `cargo run --release -p ackwise-loadgen --example model_speed`.
#![allow(clippy::print_stdout)]

use ackwise_experiment::metric::Metric;
use ackwise_experiment::scenario::{Plan, Source};
use ackwise_loadgen::model;
use rustix::time::{ClockId, clock_gettime};
use std::path::Path;

/// An hour at 2,000 messages a second.
const SCENARIO: &str = r#"
load = { rate = 2000, duration = "1h" }
consumer = { max_deliver = 5, max_ack_pending = 5000 }
workers = { count = 8, concurrency = 16 }
handler.time = { p50 = "20ms", p99 = "200ms" }

[[variant]]
name = "healthy"

[[variant]]
name = "5% of attempts fail"
failures.transient = "5%"

[[variant]]
name = "buffered client"
workers.client = "buffered"
"#;

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let source = Source { text: SCENARIO.into(), ..Source::default() };
    for case in Plan::parse(source, Path::new(""))?.cases {
        let start = cpu_seconds();
        let messages = model::run(&case.scenario, 1)?.metrics[&Metric::Published];
        let seconds = cpu_seconds() - start;
        let (name, millions) = (case.name, messages / seconds / 1e6);
        println!("{name:<20} {seconds:.2} s of CPU, {millions:.2} million messages a second");
    }
    Ok(())
}
