//! How many messages to have on the way beyond the free slots.

use super::{MILLISECOND, Nanos};

/// The most bytes that wait for a slot before the lookahead closes, and the size of one pull.
pub(super) const BYTE_BUDGET: u64 = 8 << 20;
/// Only a handler of microseconds gets here. The server sends fastest when it is this far ahead.
const MAX_LOOKAHEAD: f64 = 16_000.0;
/// The weight of a new sample in the running means.
const WEIGHT: f64 = 1.0 / 16.0;

#[derive(Debug)]
pub(super) struct Pace {
    slots: f64,
    round_trip: Nanos,
    handler_nanos: Option<f64>,
    message_bytes: f64,
    lookahead: u32,
}

impl Pace {
    pub(super) fn new(slots: u32) -> Self {
        Self {
            slots: slots.into(),
            round_trip: MILLISECOND / 4,
            handler_nanos: None,
            message_bytes: 0.0,
            lookahead: 0,
        }
    }

    /// Zero until a handler has finished: the first jobs may take half an hour.
    #[inline]
    pub(super) fn lookahead(&self) -> u32 {
        self.lookahead
    }

    #[inline]
    pub(super) fn round_trip(&self) -> Nanos {
        self.round_trip
    }

    pub(super) fn handler_time(&self) -> Option<Nanos> {
        self.handler_nanos.map(|mean| mean as Nanos)
    }

    pub(super) fn set_round_trip(&mut self, round_trip: Nanos) {
        self.round_trip = round_trip.min(60_000 * MILLISECOND);
        self.resize();
    }

    #[inline]
    pub(super) fn record(&mut self, handler: Nanos, bytes: u32) {
        let (handler, bytes) = (handler as f64, f64::from(bytes));
        let weight = if self.handler_nanos.is_some() { WEIGHT } else { 1.0 };
        let mean = self.handler_nanos.unwrap_or_default();
        // The floors keep the means from decaying into slow subnormal numbers.
        self.handler_nanos = Some((mean + (handler - mean) * weight).max(1.0));
        self.message_bytes = (self.message_bytes + (bytes - self.message_bytes) * weight).max(1.0);
        self.resize();
    }

    /// Handlers that have not finished yet are slower than the mean says.
    pub(super) fn record_stall(&mut self, waited: Nanos) {
        let stalled = waited as f64 * self.slots;
        self.handler_nanos = Some(self.handler_nanos.unwrap_or_default().max(stalled));
        self.resize();
    }

    #[inline]
    fn resize(&mut self) {
        let Some(handler) = self.handler_nanos else { return };
        let round_trip = self.round_trip as f64;
        // A refill is asked for at half, and that half must outlast a round trip and some jitter.
        let horizon = 3.0 * round_trip + 2.0 * MILLISECOND as f64;
        // One spare message pays once waiting for the next would idle a slot 5% of the time.
        let least = if round_trip * 20.0 >= handler { 1.0 } else { 0.0 };
        let mut wanted = (horizon * self.slots / handler).clamp(least, MAX_LOOKAHEAD);
        if wanted * self.message_bytes > BYTE_BUDGET as f64 {
            wanted = BYTE_BUDGET as f64 / self.message_bytes;
        }
        self.lookahead = wanted as u32;
    }
}
