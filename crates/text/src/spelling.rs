//! Suggestions for a mistyped word.

/// The known word that `typed` most likely misspells, if any is close.
///
/// ```
/// use ackwise_text::nearest;
///
/// assert_eq!(nearest("Exausted", ["permanent", "exhausted"]), Some("exhausted"));
/// assert_eq!(nearest("slow", ["permanent", "exhausted"]), None);
/// ```
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let score = |word: &'a str| (strsim::jaro_winkler(&typed, &word.to_lowercase()), word);
    let close = known.into_iter().map(score).filter(|(score, _)| *score > 0.8);
    close.max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}
