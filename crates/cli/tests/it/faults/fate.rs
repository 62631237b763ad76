//! What each message does to its handler, as a function of the seed.

use super::Plan;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The streams, by name and retention policy.
pub(super) const LANES: [(&str, &str); 3] =
    [("LIMITS", "limits"), ("WORKQUEUE", "workqueue"), ("INTEREST", "interest")];
pub(super) const CONSUMER: &str = "work";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Quick,
    /// Takes long enough to be running when a fault strikes.
    Slow,
    FailsOnce,
    PanicsOnce,
    HangsOnce,
    /// Fails on every attempt.
    Poison,
    Permanent,
    /// Its worker is never heard from, on any attempt.
    Deadly,
}

impl Fate {
    pub(super) fn of(plan: &Plan, number: u32) -> Self {
        let mut draws = Xoshiro256PlusPlus::seed_from_u64(plan.seed << 32 | u64::from(number));
        match draws.random_range(0..2000) {
            0..40 => Self::Slow,
            40..140 => Self::FailsOnce,
            140..142 => Self::PanicsOnce,
            142..144 => Self::HangsOnce,
            144..154 => Self::Poison,
            154..174 => Self::Permanent,
            174..374 if plan.max_deliver.is_some() => Self::Deadly,
            _ => Self::Quick,
        }
    }

    pub(super) fn can_succeed(self) -> bool {
        !matches!(self, Self::Poison | Self::Permanent | Self::Deadly)
    }
}

/// 128 bytes that name the message.
pub(super) fn payload(number: u32) -> String {
    format!("{number:0128}")
}

pub(super) fn number_in(payload: &[u8]) -> Option<u32> {
    str::from_utf8(payload).ok()?.parse().ok()
}
