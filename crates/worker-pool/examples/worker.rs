//! A complete worker: heartbeats, retries, dead letters and a clean shutdown.
#![allow(clippy::print_stdout)]

use ackwise_worker_pool::{Failure, Job, Pool, stop_requested};

async fn ship(job: Job) -> Result<(), Failure> {
    let order: serde_json::Value = job.json()?;
    println!("shipping {order}, attempt {}", job.attempt());
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let url = std::env::var("NATS_URL").unwrap_or_else(|_| "localhost".into());
    let jetstream = async_nats::jetstream::new(async_nats::connect(url).await?);
    let pool = Pool::builder(&jetstream, "ORDERS", "shipping").create_if_missing().bind().await?;
    pool.run_until(ship, stop_requested()?).await?;
    Ok(())
}
