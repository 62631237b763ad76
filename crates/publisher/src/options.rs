//! How much may be in flight, and for how long.

use std::time::Duration;

/// The settings of a [`Publisher`](crate::Publisher) or a [`Pipeline`](crate::Pipeline).
#[derive(Clone, Debug)]
pub struct Options {
    /// The most messages that await an answer at once: 2,000 by default, and at most 60,000.
    pub max_messages: usize,
    /// The most bytes that await an answer at once: 32 MiB by default. A larger message goes alone.
    pub max_bytes: usize,
    /// Whether a message with no guard of its own gets a unique `Nats-Msg-Id`; on by default.
    ///
    /// Only a message with an id or an expected sequence is ever sent twice. One so near the
    /// server's `max_payload` that an id would not fit goes without.
    pub message_ids: bool,
    /// The silence after which a guarded message is sent again: 2 s by default.
    pub resend_after: Duration,
    /// When to give a message up: 30 s by default. Keep it under the stream's duplicate window,
    /// or a resend can be stored twice. A stream with sources may have none unless it is set.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_messages: 2_000,
            max_bytes: 32 << 20,
            message_ids: true,
            resend_after: Duration::from_secs(2),
            timeout: Duration::from_secs(30),
        }
    }
}

/// What to tell a user whose stream forgets ids before [`Options::timeout`] has passed, if it does.
pub fn resend_warning(
    stream: &str,
    duplicate_window: Duration,
    timeout: Duration,
) -> Option<String> {
    let has = match duplicate_window {
        window if window >= timeout => return None,
        Duration::ZERO => "no duplicate window".to_owned(),
        window => format!("a duplicate window of only {window:?}"),
    };
    Some(format!(
        "stream {stream} has {has}, so a message that is sent again can be stored twice; \
         set its duplicate window to {timeout:?} or more"
    ))
}

/// The window as equal slots, of which a large message takes several: one count bounds both limits.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slots {
    pub(crate) count: u32,
    bytes_each: usize,
}

impl Slots {
    /// A subscription drops what exceeds 65,536 unread answers.
    const MOST: usize = 60_000;

    pub(crate) fn new(options: &Options) -> Self {
        let count = options.max_messages.min(options.max_bytes).clamp(1, Self::MOST);
        Self { count: count as u32, bytes_each: (options.max_bytes / count).max(1) }
    }

    pub(crate) fn needed_for(self, bytes: usize) -> u32 {
        bytes.div_ceil(self.bytes_each).clamp(1, self.count as usize) as u32
    }
}
