//! What a live run tells the person watching.

use std::fmt;
use std::time::Duration;

/// News of a live run.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A sentence that the user should see.
    Notice(&'a str),
    /// Where the work stands. It comes several times a second.
    Progress(Progress<'a>),
}

/// Where the work stands.
#[derive(Clone, Copy, Debug)]
pub struct Progress<'a> {
    /// The name of the case that runs.
    pub case: &'a str,
    /// The runs that have finished.
    pub finished: usize,
    /// The runs in all: each repeat of each case.
    pub runs: usize,
    /// What the current run is doing.
    pub phase: Phase,
    /// About how long all the rest will take; `None` while that cannot be told.
    pub left: Option<Duration>,
}

/// The part of a run that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Creating streams and storing the backlog.
    Preparing,
    /// External workers have yet to pull.
    AwaitingWorkers,
    /// Load before the measured window.
    WarmingUp,
    /// The measured window.
    Measuring,
    /// The load has ended, and messages are unfinished.
    Draining,
    /// Checking the record against the server.
    Counting,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Preparing => "preparing",
            Self::AwaitingWorkers => "waiting for workers",
            Self::WarmingUp => "warming up",
            Self::Measuring => "measuring",
            Self::Draining => "draining",
            Self::Counting => "counting",
        })
    }
}
