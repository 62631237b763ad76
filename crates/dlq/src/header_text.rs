//! Any text as the name or value of a header.

use ackwise_text::is_hazard;
use percent_encoding::{percent_decode_str, percent_encode_byte};
use std::borrow::Cow;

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
        }
    }
}
