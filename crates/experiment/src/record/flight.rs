//! A message from its first delivery on.

use super::{Publish, Recorder};
use crate::fate::{Fate, Verdict};
use crate::result::Measure;
use crate::{Nanos, nanos};
use ackwise_delivery::{Ending, Reply};
use std::cmp::Reverse;

/// One delivery of a message to a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The message's number.
    pub number: u32,
    /// The server's delivery count, from 1.
    pub attempt: u32,
    /// The worker, from 0.
    pub worker: u32,
}

/// A handler that runs. Hand it back to [`Recorder::ended`] or [`Recorder::cancelled`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Started {
    /// How long it is to take, and how it is to end.
    pub fate: Fate,
    /// When it started.
    pub at: Nanos,
    number: u32,
    wasted: bool,
}

/// Why the server would deliver a message again, as far as the workers know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Awaits {
    #[default]
    Nothing,
    /// A NAK, and when a delayed one asked for the retry.
    Nak(Option<Nanos>),
    /// A failure that the worker kept to itself.
    Deadline,
    WorkerLost,
}

impl Awaits {
    fn is_retry(self) -> bool {
        matches!(self, Self::Nak(_) | Self::Deadline)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flight {
    pub(super) planned: Nanos,
    pub(super) sequence: u64,
    pub(super) awaits: Awaits,
    /// The latest attempt that a worker has seen, and that worker.
    pub(super) attempt: u32,
    worker: u32,
    pub(super) holds: u32,
    running: u32,
    pub(super) completed: bool,
    /// A worker has acked or terminated it.
    pub(super) settled: bool,
}

impl Recorder {
    /// A delivery has reached a worker.
    #[inline]
    pub fn delivered(&mut self, now: Nanos, arrival: Arrival, sequence: u64) {
        let Arrival { number, attempt, worker } = arrival;
        let Some(flight) = self.flight(now, number, sequence) else { return };
        flight.holds += 1;
        let mut awaited = Awaits::Nothing;
        if attempt >= flight.attempt {
            (flight.attempt, flight.worker) = (attempt, worker);
            awaited = std::mem::take(&mut flight.awaits);
        }
        self.held[worker as usize] += 1;
        self.counts.deliveries += 1;
        self.retrying -= u64::from(awaited.is_retry());
        match awaited {
            Awaits::Nothing | Awaits::Deadline => {}
            Awaits::Nak(due) => {
                self.counts.redeliveries_nak += 1;
                if let Some(due) = due.filter(|due| *due >= self.window.start) {
                    self.times.record(Measure::RetryLateness, now.saturating_sub(due));
                }
            }
            Awaits::WorkerLost => {
                self.counts.redeliveries_worker_lost += 1;
                self.counts.last_worker_lost = now;
            }
        }
    }

    /// A handler starts on a delivery that has `waited` in its worker. Draws its fate.
    #[inline]
    pub fn started(&mut self, now: Nanos, arrival: Arrival, waited: Nanos) -> Started {
        let Arrival { number, attempt, .. } = arrival;
        self.running += 1;
        let fate = self.fates.of(number, attempt, now, self.running - self.hung);
        let hangs = fate.verdict == Verdict::Hang;
        self.hung += u32::from(hangs);
        self.busy.step(self.clamped(now), 1);
        self.counts.handler_runs += 1;
        if now >= self.window.start {
            self.times.record(Measure::ClientWait, waited);
        }
        let wasted = self.flights.get_mut(number).is_some_and(|flight| {
            let wasted = flight.completed || flight.running > 0;
            // A second run of a message whose first has hung is the one that does the work.
            flight.running += u32::from(!hangs);
            wasted
        });
        Started { fate, at: now, number, wasted }
    }

    /// A handler has run to the end that its fate gave it.
    #[inline]
    pub fn ended(&mut self, now: Nanos, started: Started) {
        let took = now.saturating_sub(started.at);
        self.counts.timed_runs += 1;
        self.counts.time_asked += u128::from(started.fate.takes);
        self.counts.time_taken += u128::from(took);
        if started.at >= self.window.start {
            self.times.record(Measure::HandlerTime, took);
        }
        self.stopped(now, started, started.fate.verdict.has_effect());
    }

    /// A handler was cut short, by its timeout or with its worker.
    pub fn cancelled(&mut self, now: Nanos, started: Started) {
        self.stopped(now, started, false);
    }

    /// A worker has finished with a delivery.
    #[inline]
    pub fn settled(&mut self, now: Nanos, arrival: Arrival, ending: Ending) {
        let held = &mut self.held[arrival.worker as usize];
        *held = held.saturating_sub(1);
        let Some(flight) = self.flights.get_mut(arrival.number) else { return };
        flight.holds = flight.holds.saturating_sub(1);
        let awaits = match ending {
            Ending::Acked | Ending::Parked(_) | Ending::Terminated => {
                flight.settled = true;
                Awaits::Nothing
            }
            _ if flight.settled => Awaits::Nothing,
            Ending::Delayed { gap, held, .. } => {
                Awaits::Nak(Some((now + nanos(gap)).saturating_sub(nanos(held))))
            }
            Ending::Nacked | Ending::HandedBack => Awaits::Nak(None),
            Ending::Silent if arrival.attempt == flight.attempt => Awaits::Deadline,
            Ending::Silent | Ending::Abandoned => flight.awaits,
        };
        self.retrying -= u64::from(std::mem::take(&mut flight.awaits).is_retry());
        if awaits.is_retry() && self.consumer.is_last_attempt(flight.attempt) {
            // No delivery will end this wait.
            self.last_waits.push(Reverse(match awaits {
                Awaits::Nak(due) => due.unwrap_or(now),
                _ => now + nanos(self.consumer.deadline(flight.attempt)),
            }));
        } else {
            flight.awaits = awaits;
            self.retrying += u64::from(awaits.is_retry());
        }
        if flight.completed && flight.settled && flight.holds == 0 {
            self.flights.remove(arrival.number);
        }
    }

    /// A worker has died with all that it held. Its handlers are still to be
    /// [`cancelled`](Self::cancelled).
    pub fn worker_killed(&mut self, now: Nanos, worker: u32) {
        self.living_workers.step(self.clamped(now), -1);
        self.held[worker as usize] = 0;
        for flight in self.flights.values_mut().filter(|f| f.worker == worker && f.holds > 0) {
            flight.holds -= 1;
            let comes_back = !flight.settled && !self.consumer.is_last_attempt(flight.attempt);
            if comes_back && flight.awaits == Awaits::Nothing {
                flight.awaits = Awaits::WorkerLost;
            }
        }
    }

    /// A killed worker has started again.
    pub fn worker_revived(&mut self, now: Nanos) {
        self.living_workers.step(self.clamped(now), 1);
    }

    /// An external worker has replied to a delivery. That is all that can be seen of it.
    pub fn observed(&mut self, now: Nanos, number: u32, attempt: u32, sequence: u64, reply: Reply) {
        let Some(flight) = self.flight(now, number, sequence) else { return };
        flight.attempt = flight.attempt.max(attempt);
        flight.settled |= reply == Reply::Term;
        if reply == Reply::Ack {
            let before = *flight;
            self.flights.remove(number);
            self.succeeded(now, before);
        }
    }

    /// The flight of a message that is known to be delivered, or `None` if it is not ours.
    #[inline]
    fn flight(&mut self, now: Nanos, number: u32, sequence: u64) -> Option<&mut Flight> {
        if number >= self.ledger.len() {
            return None;
        }
        let line = self.ledger.update(number, |line| line.delivered = true);
        let first = line.filter(|line| !line.delivered);
        if let Some(line) = first {
            self.counts.distinct_deliveries += 1;
            if !matches!(line.publish, Some(Publish::Stored(_))) {
                self.count_published(now);
            }
            if self.window.contains(&line.planned) {
                self.times.record(Measure::FirstDelivery, now.saturating_sub(line.planned));
            }
        }
        if first.is_none() && self.flights.get(number).is_some() {
            return self.flights.get_mut(number);
        }
        // Only a message that is done loses its flight, so a late copy finds it done.
        let (planned, done) = first.map_or((0, true), |line| (line.planned, false));
        let new = Flight { planned, sequence, completed: done, settled: done, ..Flight::default() };
        Some(self.flights.add(number, new))
    }

    #[inline]
    fn stopped(&mut self, now: Nanos, started: Started, has_effect: bool) {
        let hung = started.fate.verdict == Verdict::Hang;
        self.running -= 1;
        self.hung -= u32::from(hung);
        self.busy.step(self.clamped(now), -1);
        let took = u128::from(now.saturating_sub(started.at));
        self.counts.handler_time += took;
        self.counts.wasted_time += if started.wasted { took } else { 0 };
        let Some(flight) = self.flights.get_mut(started.number) else {
            self.counts.duplicates += u64::from(has_effect);
            return;
        };
        flight.running = flight.running.saturating_sub(u32::from(!hung));
        if has_effect {
            let before = *flight;
            flight.completed = true;
            self.succeeded(now, before);
        }
    }

    #[inline]
    fn succeeded(&mut self, now: Nanos, before: Flight) {
        if before.completed {
            self.counts.duplicates += 1;
            return;
        }
        self.counts.completed += 1;
        self.counts.completed_in_window += u64::from(self.window.contains(&now));
        self.counts.last_completed = now;
        if self.window.end == Nanos::MAX {
            self.at_last_completion = Some((self.busy, self.living_workers));
        }
        if self.window.contains(&before.planned) {
            self.times.record_latency(now, now.saturating_sub(before.planned));
        }
    }
}
