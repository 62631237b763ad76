//! What every part of one live run shares.

use super::acks::Numbers;
use super::clock::Clock;
use super::timer::Timer;
use ackwise_experiment::record::{Publish, Recorder};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Debug)]
pub(super) struct Tape {
    pub(super) clock: Clock,
    pub(super) timer: Arc<Timer>,
    pub(super) recorder: Mutex<Recorder>,
    /// For external workers, whose acks name a sequence and not a message.
    pub(super) numbers: Option<Mutex<Numbers>>,
    pub(super) last_sequence: AtomicU64,
}

impl Tape {
    #[inline]
    pub(super) fn published(&self, number: u32, publish: Publish) {
        let now = self.clock.now();
        self.recorder.lock().published(now, number, publish);
        if let Publish::Stored(sequence) = publish {
            self.last_sequence.fetch_max(sequence, Relaxed);
            if let Some(numbers) = &self.numbers {
                numbers.lock().learn(sequence, number, &self.recorder);
            }
        }
    }
}
