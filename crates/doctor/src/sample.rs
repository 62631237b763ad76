//! What the workers' replies say, which no counter shows.

use ackwise_delivery::Reply;
use ackwise_snapshot::ConsumerCounters;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// One reply of a worker, as overheard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Heard {
    /// The time since the first snapshot.
    pub(crate) after: Duration,
    pub(crate) sequence: u64,
    pub(crate) delivery: u64,
    pub(crate) attempt: u32,
    pub(crate) reply: Reply,
}

/// A tally of the replies and advisories of one consumer over a short time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// How long it listened.
    pub seconds: f64,
    /// Acks.
    pub acks: u64,
    /// NAKs with no delay.
    pub plain_naks: u64,
    /// NAKs with a delay.
    pub delayed_naks: u64,
    /// The sum of those delays.
    pub delay_seconds: f64,
    /// Terms.
    pub terms: u64,
    /// In-progress heartbeats.
    pub heartbeats: u64,
    /// MAX_DELIVERIES advisories.
    pub exhausted: u64,
    /// Acks, NAKs and Terms of a second or later attempt.
    pub repeats: u64,
    /// The NAKs and Terms among those.
    pub repeats_failed: u64,
    /// Acks that came after their deadline, or for a message that was acked already.
    pub late_acks: u64,
    /// Attempts that began in the sample, were superseded, and never got a reply.
    pub unanswered: u64,
    /// Messages from before the sample that got an ack, a NAK or a Term in it.
    pub earlier_answered: u64,
    /// Messages first delivered in the sample that got one.
    pub later_answered: u64,
    /// The highest attempt number.
    pub highest_attempt: u32,
    /// The stream sequences, up to five, that failed most often and never succeeded.
    pub failing: Vec<u64>,
}

impl Sample {
    /// `start` is the first snapshot, taken once the listening had begun.
    pub(crate) fn tally(
        heard: &[Heard],
        exhausted: &[u64],
        lasted: Duration,
        start: &ConsumerCounters<Option<u64>>,
        deadline: impl Fn(u32) -> Duration,
    ) -> Self {
        let (seconds, count) = (lasted.as_secs_f64(), exhausted.len() as u64);
        let mut sample = Self { seconds, exhausted: count, ..Self::default() };
        let mut by_message: BTreeMap<u64, Vec<Heard>> = BTreeMap::new();
        for one in heard {
            sample.count(one);
            by_message.entry(one.sequence).or_default().push(*one);
        }
        let mut failing: BTreeMap<u64, u32> =
            exhausted.iter().map(|sequence| (*sequence, u32::MAX)).collect();
        for (sequence, replies) in by_message {
            let is_kept_alive = replies.iter().any(|one| one.reply == Reply::Progress);
            let (mut acked, mut highest) = (None, 0);
            for one in &replies {
                let outlived_deadline = Some(one.delivery) <= start.deliveries
                    && one.after > deadline(one.attempt)
                    && !is_kept_alive;
                let was_settled = acked.is_some_and(|attempt| attempt != one.attempt)
                    || Some(sequence) <= start.ack_floor_stream_seq && one.attempt > 1;
                if one.reply == Reply::Ack {
                    let is_late = outlived_deadline || was_settled || one.attempt < highest;
                    sample.late_acks += u64::from(is_late);
                    acked = Some(one.attempt);
                }
                highest = highest.max(one.attempt);
            }
            let verdicts = || replies.iter().filter(|one| one.reply != Reply::Progress);
            let is_answered = verdicts().next().is_some();
            if start.delivered_stream_seq.is_some_and(|delivered| sequence > delivered) {
                let answered = verdicts().filter(|one| one.attempt < highest).count() as u64;
                sample.unanswered += u64::from(highest.saturating_sub(1)).saturating_sub(answered);
                sample.later_answered += u64::from(is_answered);
            } else {
                sample.earlier_answered += u64::from(is_answered);
            }
            if acked.is_some() {
                failing.remove(&sequence);
            } else if highest > 1 && is_answered {
                failing.entry(sequence).or_insert(highest);
            }
        }
        let mut failing: Vec<_> = failing.into_iter().collect();
        failing.sort_by_key(|(_, attempts)| std::cmp::Reverse(*attempts));
        sample.failing = failing.into_iter().take(5).map(|(sequence, _)| sequence).collect();
        sample
    }

    fn count(&mut self, one: &Heard) {
        *match one.reply {
            Reply::Ack => &mut self.acks,
            Reply::Nak => &mut self.plain_naks,
            Reply::Term => &mut self.terms,
            Reply::Progress => &mut self.heartbeats,
            Reply::DelayedNak { nanos } => {
                self.delay_seconds += nanos.max(0) as f64 / 1e9;
                &mut self.delayed_naks
            }
        } += 1;
        if one.attempt > 1 && one.reply != Reply::Progress {
            self.repeats += 1;
            self.repeats_failed += u64::from(one.reply != Reply::Ack);
        }
        self.highest_attempt = self.highest_attempt.max(one.attempt);
    }

    pub(crate) fn naks(&self) -> u64 {
        self.plain_naks.saturating_add(self.delayed_naks)
    }

    /// Replies that end an attempt.
    pub(crate) fn verdicts(&self) -> u64 {
        self.acks.saturating_add(self.naks()).saturating_add(self.terms)
    }

    pub(crate) fn repeat_share(&self) -> f64 {
        self.repeats as f64 / self.verdicts().max(1) as f64
    }

    /// The places in the window that delayed retries take up, by Little's law.
    pub(crate) fn places_waiting(&self) -> f64 {
        self.delay_seconds / self.seconds.max(1e-3)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sequences up to 10 were delivered before the sample, and those up to 5 were settled.
    fn tally(replies: &[(u64, u64, u32, Reply)]) -> Sample {
        let heard = replies.iter().map(|&(seconds, sequence, attempt, reply)| Heard {
            after: Duration::from_secs(seconds),
            sequence,
            delivery: sequence + 100 * u64::from(attempt - 1),
            attempt,
            reply,
        });
        let start = ConsumerCounters {
            deliveries: Some(10),
            delivered_stream_seq: Some(10),
            ack_floor_stream_seq: Some(5),
            ..Default::default()
        };
        let (lasted, deadline) = (Duration::from_secs(10), |_| Duration::from_secs(2));
        Sample::tally(&heard.collect::<Vec<_>>(), &[], lasted, &start, deadline)
    }

    #[test]
    fn an_ack_is_late_only_with_proof() {
        use Reply::{Ack, Nak, Progress};
        for (replies, late) in [
            (&[(1, 11, 1, Ack), (2, 11, 2, Ack)][..], 1),
            (&[(1, 11, 2, Nak), (2, 11, 1, Ack)], 1),
            (&[(3, 7, 1, Ack)], 1),
            (&[(0, 4, 2, Ack)], 1),
            (&[(1, 7, 1, Progress), (3, 7, 1, Ack)], 0),
            (&[(1, 11, 1, Ack), (1, 11, 1, Ack)], 0),
            (&[(1, 11, 1, Nak), (9, 11, 2, Ack)], 0),
            (&[(0, 4, 1, Ack)], 0),
        ] {
            assert_eq!(tally(replies).late_acks, late, "{replies:?}");
        }
    }

    #[test]
    fn an_attempt_from_before_the_sample_is_not_called_unanswered() {
        assert_eq!(tally(&[(1, 7, 3, Reply::Ack)]).unanswered, 0);
        assert_eq!(tally(&[(1, 11, 3, Reply::Ack)]).unanswered, 2);
        assert_eq!(tally(&[(1, 11, 1, Reply::Nak), (1, 11, 2, Reply::Ack)]).unanswered, 0);
    }
}
