//! The threads that the publisher and the workers run on.
//!
//! A connection and the tasks that use it share one thread. Handing each message to another
//! thread would cost more than everything else that the load tool does with it.

use super::timer::{Timer, TimerThread};
use std::io;
use std::num::NonZero;
use std::sync::Arc;
use tokio::runtime::{Builder, Handle, Runtime};

/// More threads than this would only contend for the recorder.
const MOST_WORKER_LANES: usize = 4;

#[derive(Debug)]
pub(super) struct Lanes {
    publisher: Runtime,
    workers: Vec<Runtime>,
    timer: TimerThread,
}

impl Lanes {
    /// Takes up to half the cores for workers, and leaves the rest to the server.
    pub(super) fn start() -> io::Result<Self> {
        let lane = |name: &str| {
            Builder::new_multi_thread().worker_threads(1).thread_name(name).enable_all().build()
        };
        let count = (cores() / 2).clamp(1, MOST_WORKER_LANES);
        Ok(Self {
            publisher: lane("ackwise-publish")?,
            workers: (0..count).map(|_| lane("ackwise-work")).collect::<Result<_, _>>()?,
            timer: TimerThread::start()?,
        })
    }

    pub(super) fn publisher(&self) -> &Handle {
        self.publisher.handle()
    }

    pub(super) fn worker(&self, index: u32) -> &Handle {
        self.workers[index as usize % self.workers.len()].handle()
    }

    pub(super) fn timer(&self) -> Arc<Timer> {
        Arc::clone(&self.timer.0)
    }
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}
