//! Untrusted text, made harmless for terminals and for headers.

use percent_encoding::{percent_decode_str, percent_encode_byte};
use std::borrow::Cow;

/// Escapes whatever could move the cursor, start a line or reorder text on a terminal.
///
/// ```
/// assert_eq!(ackwise_dlq::printable("a\x1b[2J\nb"), r"a\u{1b}[2J\nb");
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

/// Control characters, line and paragraph separators, and the marks that change text direction.
fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Percent-encodes what a header cannot carry unchanged, and leaves the rest readable.
///
/// That includes the hyphen of `Nats-`: a 2.9 server obeys a control header wherever its name
/// occurs in the header block, even inside another name or a value.
pub(crate) fn to_header(text: &str) -> String {
    let mut encoded = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let is_at_edge = at == 0 || at + character.len_utf8() == text.len();
        if character == '%'
            || is_hazard(character)
            || (character == '-' && text[..at].ends_with("Nats"))
            || (is_at_edge && character.is_whitespace())
        {
            encoded.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
        } else {
            encoded.push(character);
        }
    }
    encoded
}

pub(crate) fn from_header(text: &str) -> Cow<'_, str> {
    percent_decode_str(text).decode_utf8_lossy()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_survives_a_header(text in "(Nats|-|%|2D| |\r\n|\u{a0}|\u{9b}|\u{202e}|(?s:.)){0,12}") {
            let encoded = to_header(&text);
            prop_assert_eq!(from_header(encoded.trim()), text.as_str());
            prop_assert!(!encoded.contains("Nats-") && !encoded.contains(is_hazard));
            prop_assert!(!printable(&text).contains(is_hazard));
        }
    }
}
