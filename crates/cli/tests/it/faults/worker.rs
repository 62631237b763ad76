//! A worker process: a pool on each stream, whose side effect is a record in a file.

use super::Plan;
use super::fate::{CONSUMER, Fate, LANES, number_in};
use ackwise_worker_pool::{Failure, Job, Policy, Pool};
use async_nats::ConnectOptions;
use async_nats::jetstream::{self, Context};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::time::sleep;

/// The environment variable that makes a test process a worker.
pub(super) const ORDERS: &str = "FAULT_SUITE_WORKER";
pub(super) const RECORD_BYTES: usize = size_of::<u32>();

#[derive(Serialize, Deserialize)]
pub(super) struct Orders {
    pub(super) plan: Plan,
    pub(super) urls: Vec<String>,
    pub(super) folder: PathBuf,
}

/// The file in which every success on this stream is recorded, before its ack.
pub(super) fn ledger(folder: &Path, stream: &str) -> PathBuf {
    folder.join(format!("{stream}.ledger"))
}

pub(super) async fn connect(urls: &[String]) -> Context {
    let options = ConnectOptions::new()
        .retry_on_initial_connect()
        .reconnect_delay_callback(|tries| Duration::from_millis(20 * tries.min(10) as u64));
    let mut context = jetstream::new(options.connect(urls).await.unwrap());
    context.set_timeout(Duration::from_secs(3));
    context
}

/// Works until standard input closes, which it also does if the suite is killed.
pub(super) async fn work(Orders { plan, urls, folder }: Orders) {
    let jetstream = connect(&urls).await;
    let stop = async { drop(tokio::io::stdin().read_u8().await) }.shared();
    let lane = async |stream| {
        let pool = tokio::select! {
            pool = bind(&jetstream, stream) => pool,
            () = stop.clone() => return,
        };
        let ledger = Arc::new(File::options().append(true).open(ledger(&folder, stream)).unwrap());
        let result = pool.run_until(move |job| handle(plan, job, ledger.clone()), stop.clone());
        match result.await {
            Ok(_) | Err(ackwise_worker_pool::Error::Unconfirmed) => {}
            Err(error) => panic!("the pool on {stream} gave up: {error}"),
        }
    };
    futures_util::future::join_all(LANES.map(|(stream, _)| lane(stream))).await;
}

/// The defaults, except that waits are shorter.
async fn bind(jetstream: &Context, stream: &str) -> Pool {
    loop {
        let pool = Pool::builder(jetstream, stream, CONSUMER)
            .retry_delays(Policy::default().retry_delays.iter().map(|delay| *delay / 200))
            .handler_timeout(Duration::from_millis(1500))
            .grace(Duration::from_millis(100));
        match pool.bind().await {
            Ok(pool) => return pool,
            Err(error) => eprintln!("waiting for {stream}: {error}"),
        }
        sleep(Duration::from_millis(200)).await;
    }
}

async fn handle(plan: Plan, job: Job, ledger: Arc<File>) -> Result<(), Failure> {
    let number = number_in(job.payload()).unwrap();
    match (Fate::of(&plan, number), job.attempt()) {
        (Fate::Slow, _) => sleep(Duration::from_millis(30)).await,
        (Fate::FailsOnce, 1) | (Fate::Poison, _) => return Err("it failed".into()),
        (Fate::PanicsOnce, 1) => std::panic::resume_unwind(Box::new("it panicked")),
        (Fate::HangsOnce, 1) => std::future::pending().await,
        (Fate::Permanent, _) => return Err(Failure::permanent("it cannot succeed")),
        (Fate::Deadly, _) => return Err(Failure::abandon()),
        _ => {}
    }
    Ok((&*ledger).write_all(&number.to_le_bytes())?)
}
