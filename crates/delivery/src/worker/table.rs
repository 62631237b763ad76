//! The deliveries that a worker has, with the running ones linked in the order of their start.

use super::{DeliveryId, Nanos, ParkReason};
use slab::Slab;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Held,
    Running,
    /// Failed, and waiting for the tick to send its NAK.
    Failed {
        gap: Nanos,
    },
    /// The driver is copying it.
    Parking {
        reason: ParkReason,
        refusals: u8,
    },
    /// The copy was refused and will be tried again.
    Refused {
        reason: ParkReason,
        refusals: u8,
    },
}

#[derive(Debug)]
pub(super) struct Entry<T> {
    pub(super) token: T,
    pub(super) phase: Phase,
    /// When it arrived, started or failed: whichever came last.
    pub(super) since: Nanos,
    /// When its deadline last began.
    pub(super) refreshed: Nanos,
    /// Whether a deadline has passed, so that another worker may own the message by now.
    pub(super) lapsed: bool,
    pub(super) attempt: u32,
    pub(super) bytes: u32,
    serial: u32,
    earlier: u32,
    later: u32,
}

#[derive(Debug)]
pub(super) struct Table<T> {
    entries: Slab<Entry<T>>,
    serial: u32,
    oldest: u32,
    newest: u32,
    running: u32,
}

impl<T> Table<T> {
    pub(super) fn new() -> Self {
        Self { entries: Slab::new(), serial: 0, oldest: NONE, newest: NONE, running: 0 }
    }

    pub(super) fn insert(&mut self, now: Nanos, token: T, attempt: u32, bytes: u32) -> DeliveryId {
        self.serial = self.serial.wrapping_add(1);
        let index = self.entries.insert(Entry {
            token,
            phase: Phase::Held,
            since: now,
            refreshed: now,
            lapsed: false,
            attempt,
            bytes,
            serial: self.serial,
            earlier: NONE,
            later: NONE,
        });
        DeliveryId { index: index as u32, serial: self.serial }
    }

    pub(super) fn remove(&mut self, id: DeliveryId) -> T {
        self.entries.remove(id.index()).token
    }

    /// The phase of a delivery that may have ended.
    pub(super) fn phase(&self, id: DeliveryId) -> Option<Phase> {
        let entry = self.entries.get(id.index())?;
        (entry.serial == id.serial).then_some(entry.phase)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn running(&self) -> u32 {
        self.running
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry<T>> {
        self.entries.iter_mut().map(|(_, entry)| entry)
    }

    /// All handlers have one timeout, so this one's comes first.
    pub(super) fn longest_running(&self) -> Option<DeliveryId> {
        let entry = self.entries.get(self.oldest as usize)?;
        Some(DeliveryId { index: self.oldest, serial: entry.serial })
    }

    pub(super) fn start(&mut self, now: Nanos, id: DeliveryId) {
        let earlier = std::mem::replace(&mut self.newest, id.index);
        match self.entries.get_mut(earlier as usize) {
            Some(entry) => entry.later = id.index,
            None => self.oldest = id.index,
        }
        let entry = &mut self[id];
        (entry.phase, entry.since, entry.earlier) = (Phase::Running, now, earlier);
        self.running += 1;
    }

    /// Frees the slot and returns how long the handler ran.
    pub(super) fn stop(&mut self, now: Nanos, id: DeliveryId) -> Nanos {
        let Entry { earlier, later, since, .. } = self[id];
        match self.entries.get_mut(earlier as usize) {
            Some(entry) => entry.later = later,
            None => self.oldest = later,
        }
        match self.entries.get_mut(later as usize) {
            Some(entry) => entry.earlier = earlier,
            None => self.newest = earlier,
        }
        self[id].since = now;
        self.running -= 1;
        now.saturating_sub(since)
    }
}

impl<T> std::ops::Index<DeliveryId> for Table<T> {
    type Output = Entry<T>;

    fn index(&self, id: DeliveryId) -> &Entry<T> {
        &self.entries[id.index()]
    }
}

impl<T> std::ops::IndexMut<DeliveryId> for Table<T> {
    fn index_mut(&mut self, id: DeliveryId) -> &mut Entry<T> {
        &mut self.entries[id.index()]
    }
}
