//! The messages in flight and the rules that settle them, with no I/O. Time is a count of ticks.

use crate::answer::Answer;
use crate::{Message, Options, Outcome, PublishError, Refusal};
use rustc_hash::FxHashMap;
use std::time::Duration;

/// Coarse ticks spare every message a reading of the clock.
pub(crate) const TICK: Duration = Duration::from_millis(25);

/// A message kept so that it can be sent again.
#[derive(Clone)]
pub(crate) struct Kept {
    pub(crate) message: Message,
    /// A generated id is derived from the message's number at each send, so it is not kept.
    pub(crate) needs_id: bool,
}

/// A message that has left the window.
pub(crate) struct Settled<T> {
    pub(crate) token: T,
    pub(crate) slots: u32,
    pub(crate) outcome: Outcome,
}

struct Flight<T> {
    token: T,
    slots: u32,
    /// `None` when sending again is unsafe or useless. Boxed, to keep the window small.
    kept: Option<Box<Kept>>,
    started: u64,
    resend_at: u64,
    give_up_at: u64,
    unanswered: u32,
    in_doubt: bool,
    last_refusal: Option<Box<Refusal>>,
}

impl<T> Flight<T> {
    fn settle(self, outcome: Outcome) -> Settled<T> {
        Settled { token: self.token, slots: self.slots, outcome }
    }

    /// A refusal is certain only when every send was refused.
    fn fail(mut self) -> Settled<T> {
        let error = match self.last_refusal.take().map(|refusal| *refusal) {
            Some(refusal) if self.unanswered == 0 && !self.in_doubt => {
                PublishError::Refused(refusal)
            }
            last_refusal => PublishError::Unconfirmed { last_refusal },
        };
        self.settle(Err(error))
    }
}

pub(crate) struct Window<T> {
    flights: FxHashMap<u64, Flight<T>>,
    next_number: u64,
    now: u64,
    resend_after: u64,
    timeout: u64,
    /// Until something is stored, "no stream" is more likely a wrong subject than an election.
    has_stored: bool,
}

impl<T> Window<T> {
    pub(crate) fn new(options: &Options) -> Self {
        // One more tick, since the current one is partly over.
        let ticks = |time: Duration| time.div_duration_f64(TICK).ceil().min(1e15) as u64 + 1;
        Self {
            flights: FxHashMap::default(),
            next_number: 0,
            now: 0,
            resend_after: ticks(options.resend_after),
            timeout: ticks(options.timeout),
            has_stored: false,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    /// Records the first send of a message, and gives it its number.
    pub(crate) fn admit(&mut self, token: T, slots: u32, kept: Option<Kept>) -> u64 {
        let flight = Flight {
            token,
            slots,
            kept: kept.map(Box::new),
            started: self.now,
            resend_at: self.now + self.resend_after,
            give_up_at: self.now + self.timeout,
            unanswered: 1,
            in_doubt: false,
            last_refusal: None,
        };
        self.next_number += 1;
        self.flights.insert(self.next_number, flight);
        self.next_number
    }

    pub(crate) fn answer(&mut self, number: u64, answer: Answer) -> Option<Settled<T>> {
        if let Answer::Stored(stored) = answer {
            self.has_stored = true;
            return Some(self.flights.remove(&number)?.settle(Ok(stored)));
        }
        let flight = self.flights.get_mut(&number)?;
        let age = self.now - flight.started;
        let (refusal, is_final) = match answer {
            Answer::NotNow(Refusal::NoStream) => {
                let is_hopeless = !self.has_stored && age >= self.resend_after;
                (Some(Refusal::NoStream), is_hopeless && flight.unanswered == 1)
            }
            Answer::NotNow(refusal) => (Some(refusal), false),
            Answer::Refused(refusal) => (Some(refusal), true),
            Answer::InDoubt | Answer::Stored(_) => (None, false),
        };
        flight.unanswered = flight.unanswered.saturating_sub(1);
        match refusal {
            Some(refusal) => flight.last_refusal = Some(Box::new(refusal)),
            None => flight.in_doubt = true,
        }
        if is_final {
            flight.kept = None;
        }
        if flight.kept.is_some() {
            flight.resend_at = self.now + (age / 2).min(self.resend_after / 4).max(1);
        } else if flight.unanswered == 0 {
            return self.flights.remove(&number).map(Flight::fail);
        } else {
            flight.give_up_at = flight.give_up_at.min(self.now + self.resend_after);
        }
        None
    }

    /// What was written to the old socket will never be answered; what was still queued soon will.
    pub(crate) fn reconnected(&mut self) {
        for flight in self.flights.values_mut() {
            flight.resend_at = self.now;
            if flight.kept.is_none() {
                flight.give_up_at = flight.give_up_at.min(self.now + self.resend_after);
            }
        }
    }

    /// Advances time, and gives up the messages that are out of it.
    pub(crate) fn tick(&mut self) -> impl Iterator<Item = Settled<T>> {
        self.now += 1;
        let now = self.now;
        self.flights.extract_if(move |_, flight| flight.give_up_at <= now).map(|(_, f)| f.fail())
    }

    /// Offers the messages that are due to `send`, oldest first, until it takes no more.
    pub(crate) fn resend(&mut self, mut send: impl FnMut(u64, Kept) -> bool) {
        let mut due: Vec<_> =
            self.flights.iter_mut().filter(|(_, flight)| flight.resend_at <= self.now).collect();
        due.sort_unstable_by_key(|(number, _)| **number);
        for (number, flight) in due {
            let Some(kept) = flight.kept.as_deref().cloned() else { continue };
            if !send(*number, kept) {
                break;
            }
            flight.unanswered += 1;
            flight.resend_at = self.now + self.resend_after;
        }
    }

    pub(crate) fn abandon(&mut self) -> impl Iterator<Item = Settled<T>> {
        self.flights.drain().map(|(_, flight)| flight.fail())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stored;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        /// A model server stores, refuses or loses each send, in any order.
        #[test]
        fn every_message_gets_one_outcome_and_it_is_true(
            events in proptest::collection::vec((0..10, any::<usize>()), 0..80),
        ) {
            let options = Options { resend_after: TICK * 2, timeout: TICK * 12, ..Options::default() };
            let mut window = Window::new(&options);
            let (mut admitted, mut sends, mut stored, mut settled) = (0, vec![], vec![], vec![]);
            for (event, pick) in events {
                match event {
                    0 | 1 => {
                        admitted += 1;
                        let kept = Kept { message: Message::new("a", ""), needs_id: true };
                        sends.push(window.admit(admitted, 1, (admitted % 2 == 0).then_some(kept)));
                    }
                    2 => window.reconnected(),
                    3 | 4 => {
                        settled.extend(window.tick());
                        window.resend(|number, _| {
                            assert!(number % 2 == 0, "an unguarded message was sent again");
                            sends.push(number);
                            true
                        });
                    }
                    _ if sends.is_empty() => {}
                    _ => {
                        let number = sends.swap_remove(pick % sends.len());
                        stored.extend((event <= 7).then_some(number));
                        let answer = match event {
                            5 => Answer::Stored(Stored { sequence: number, duplicate: false }),
                            6 => continue,
                            7 => Answer::InDoubt,
                            8 => Answer::NotNow(Refusal::NoStream),
                            _ => Answer::Refused(Refusal::TooLarge { limit: 0 }),
                        };
                        settled.extend(window.answer(number, answer));
                    }
                }
            }
            (0..13).for_each(|_| settled.extend(window.tick()));
            settled.sort_by_key(|settled| settled.token);
            prop_assert!(settled.iter().map(|settled| settled.token).eq(1..=admitted));
            for Settled { token, outcome, .. } in settled {
                let may_be_stored = stored.contains(&token) || sends.contains(&token);
                match outcome {
                    Ok(_) => prop_assert!(stored.contains(&token)),
                    Err(PublishError::Refused(_)) => prop_assert!(!may_be_stored),
                    Err(PublishError::Unconfirmed { .. }) => {}
                }
            }
        }
    }
}
