//! Numbers as people read them.

use std::fmt::Display;

/// A number with commas between its thousands.
///
/// ```
/// use ackwise_text::separated;
///
/// assert_eq!([999, 18_240, -100_000].map(separated), ["999", "18,240", "-100,000"]);
/// assert_eq!(separated(1_234_567.8912), "1,234,567.8912");
/// ```
pub fn separated(number: impl Display) -> String {
    let mut text = number.to_string();
    let (first, end) = (usize::from(text.starts_with('-')), text.find('.').unwrap_or(text.len()));
    for at in (first + 1..end).rev().filter(|at| (end - at).is_multiple_of(3)) {
        if text.is_char_boundary(at) {
            text.insert(at, ',');
        }
    }
    text
}

/// A number of things, whose plural takes an s.
///
/// ```
/// use ackwise_text::counted;
///
/// assert_eq!([1, 1000].map(|n| counted(n, "message")), ["1 message", "1,000 messages"]);
/// ```
pub fn counted(number: impl Display, noun: &str) -> String {
    let number = separated(number);
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
