//! Stopping without losing a message, and spending as few attempts as possible.

use super::{Action, DeliveryId, MILLISECOND, NEVER, Nanos, Worker, nanos};
use std::time::Duration;

/// The longest wait for messages that are on their way.
const MAX_LINGER: Nanos = 250 * MILLISECOND;

#[derive(Clone, Copy, Debug)]
pub(super) struct Shutdown {
    grace_ends: Nanos,
    /// While this is set, the pulls are still open and what they bring is run as usual.
    linger_ends: Option<Nanos>,
}

impl<T: Clone> Worker<T> {
    /// Stops pulling, gives running handlers `grace` to finish, and hands back the rest. A second
    /// call can shorten the grace period.
    pub fn handle_shutdown(&mut self, now: Nanos, grace: Duration) {
        let grace_ends = now + nanos(grace);
        let first = Shutdown { grace_ends, linger_ends: Some(now + MAX_LINGER) };
        let shutdown = self.shutdown.get_or_insert(first);
        shutdown.grace_ends = shutdown.grace_ends.min(grace_ends);
        self.wake_by(now);
        self.handle_timeout(now);
    }

    /// Whether a shutdown is complete: every delivery has ended and every action has been taken.
    pub fn is_stopped(&self) -> bool {
        self.has_stopped_pulling() && self.table.len() == 0 && self.actions.is_empty()
    }

    pub(super) fn is_past_grace(&self, now: Nanos) -> bool {
        self.shutdown.is_some_and(|shutdown| now >= shutdown.grace_ends)
    }

    /// A message on the server's last attempt cannot be handed back, so it runs if there is time.
    pub(super) fn refuses_arrival(&self, id: DeliveryId) -> bool {
        self.has_stopped_pulling()
            && (!self.is_last_attempt(id) || self.is_past_grace(self.table[id].since))
    }

    fn has_stopped_pulling(&self) -> bool {
        self.shutdown.is_some_and(|shutdown| shutdown.linger_ends.is_none())
    }

    pub(super) fn advance_shutdown(&mut self, now: Nanos) -> Nanos {
        let Some(Shutdown { grace_ends, linger_ends }) = self.shutdown else { return NEVER };
        if let Some(linger_ends) = linger_ends {
            // A message that crosses the withdrawal of its pull has to wait out its deadline.
            let quiet = self.pulling.last_activity + 2 * self.pace.round_trip() + 5 * MILLISECOND;
            let until = quiet.min(linger_ends).min(grace_ends);
            if self.pulling.credit.total() > 0 && now < until {
                return until;
            }
            self.shutdown = Some(Shutdown { grace_ends, linger_ends: None });
            self.pulling.suspend();
            self.actions.push_back(Action::StopPulling);
            self.release_held(now, |worker, _, id| !worker.is_last_attempt(id));
        }
        if now < grace_ends {
            return grace_ends;
        }
        self.release_held(now, |_, _, _| true);
        while let Some(id) = self.table.longest_running() {
            self.table.stop(now, id);
            self.actions.push_back(Action::Cancel(id, self.table[id].token.clone()));
            self.hand_back(now, id);
        }
        NEVER
    }
}
