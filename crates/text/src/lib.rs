//! Text for a terminal, a log or a page: other people's made safe, and numbers made readable.

mod numbers;
mod spelling;

pub use numbers::{counted, separated};
pub use spelling::nearest;

use std::borrow::Cow;

/// Spells out whatever could move the cursor, start a line or reorder the text around it.
///
/// ```
/// use ackwise_text::printable;
///
/// assert_eq!(printable("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
/// assert_eq!(printable("é\u{9b}\u{202e}\u{ffff}"), r"é\u{9b}\u{202e}\u{ffff}");
/// ```
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_hazard) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len() + 16);
    for character in text.chars() {
        if is_hazard(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

/// What [`printable`] spells out: control characters, line and paragraph separators, the marks
/// that change text direction, and the two code points that XML forbids.
pub fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{fffe}' | '\u{ffff}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
