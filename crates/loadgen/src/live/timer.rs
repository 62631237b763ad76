//! Sleeps that are accurate to well under a millisecond, without spinning.
//!
//! Tokio rounds every sleep up to its next millisecond, which would make a 2 ms handler take 3.

use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// The most by which a sleep is cut short to make up for the time that waking takes.
const LONGEST_LEAD_NANOS: i64 = 250_000;

type Key = (Instant, u64);

#[derive(Debug, Default)]
struct Queue {
    sleepers: BTreeMap<Key, Waker>,
    serial: u64,
    closed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Timer {
    queue: Mutex<Queue>,
    earlier: Condvar,
    lead_nanos: AtomicI64,
}

/// Runs a timer's thread for as long as it is kept.
#[derive(Debug)]
pub(super) struct TimerThread(pub(super) Arc<Timer>);

impl TimerThread {
    pub(super) fn start() -> io::Result<Self> {
        let timer = Arc::<Timer>::default();
        let own = Arc::clone(&timer);
        std::thread::Builder::new()
            .name("ackwise-timer".into())
            .spawn(move || own.wake_sleepers())?;
        Ok(Self(timer))
    }
}

impl Drop for TimerThread {
    fn drop(&mut self) {
        self.0.queue.lock().closed = true;
        self.0.earlier.notify_one();
    }
}

impl Timer {
    /// Never ends before `due`.
    pub(super) fn sleep_until(&self, due: Instant) -> Sleep<'_> {
        Sleep { timer: self, due, key: None }
    }

    /// Ends at `due` on average, by starting to wake as much earlier as waking has been taking.
    pub(super) async fn sleep_to_about(&self, due: Instant) {
        let lead = self.lead_nanos.load(Relaxed);
        let wake = due - Duration::from_nanos(lead as u64);
        if wake <= Instant::now() {
            // Too short to sleep for. Other tasks run in between.
            while Instant::now() < due {
                tokio::task::yield_now().await;
            }
            return;
        }
        self.sleep_until(wake).await;
        let took = (wake.elapsed().as_nanos() as i64).min(LONGEST_LEAD_NANOS);
        self.lead_nanos.store(lead + (took - lead) / 16, Relaxed);
    }

    fn wake_sleepers(&self) {
        let mut due = Vec::new();
        let mut queue = self.queue.lock();
        while !queue.closed {
            let now = Instant::now();
            while let Some(first) =
                queue.sleepers.first_entry().filter(|first| first.key().0 <= now)
            {
                due.push(first.remove());
            }
            match queue.sleepers.first_key_value() {
                _ if !due.is_empty() => {
                    MutexGuard::unlocked(&mut queue, || due.drain(..).for_each(Waker::wake));
                }
                Some((&(next, _), _)) => drop(self.earlier.wait_until(&mut queue, next)),
                None => self.earlier.wait(&mut queue),
            }
        }
    }
}

#[derive(Debug)]
pub(super) struct Sleep<'a> {
    timer: &'a Timer,
    due: Instant,
    key: Option<Key>,
}

impl Future for Sleep<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let (timer, due) = (self.timer, self.due);
        if Instant::now() >= due {
            // If the thread has not come to it yet, it is about to.
            self.key = None;
            return Poll::Ready(());
        }
        let mut queue = timer.queue.lock();
        queue.serial += 1;
        let key = *self.key.get_or_insert((due, queue.serial));
        queue.sleepers.insert(key, context.waker().clone());
        if queue.sleepers.first_key_value().is_some_and(|(first, _)| *first == key) {
            drop(queue);
            timer.earlier.notify_one();
        }
        Poll::Pending
    }
}

impl Drop for Sleep<'_> {
    fn drop(&mut self) {
        if let Some(key) = self.key {
            self.timer.queue.lock().sleepers.remove(&key);
        }
    }
}
