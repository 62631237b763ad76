//! Names and wildcards in subjects.

/// The text cannot be the name of a stream or a consumer.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a valid stream or consumer name")]
pub struct InvalidName(String);

/// Refuses a stream or consumer name that would address something else in a subject.
pub fn check_name(name: &str) -> Result<(), InvalidName> {
    let is_special = |c: char| c.is_whitespace() || c.is_control() || ".*>/\\".contains(c);
    if name.is_empty() || name.len() > 255 || name.contains(is_special) {
        return Err(InvalidName(name.to_owned()));
    }
    Ok(())
}

/// Whether a whole token is `*` or `>`.
///
/// ```
/// use ackwise_api::has_wildcard;
///
/// assert!(has_wildcard("orders.*.eu") && has_wildcard(">") && !has_wildcard("orders.a*"));
/// ```
#[inline]
pub fn has_wildcard(subject: &str) -> bool {
    // A pass with no early exit is vectorised, and it clears nearly every subject that is published.
    subject.bytes().fold(false, |found, byte| found | matches!(byte, b'*' | b'>'))
        && subject.split('.').any(|token| matches!(token, "*" | ">"))
}

/// Whether `filter` matches `subject` or, if that has wildcards too, everything that it matches.
pub fn covers(filter: &str, subject: &str) -> bool {
    let mut tokens = subject.split('.');
    for wanted in filter.split('.') {
        match (wanted, tokens.next()) {
            (_, None | Some("")) => return false,
            (">", _) => return true,
            (_, Some(token)) if wanted == token || wanted == "*" && token != ">" => {}
            _ => return false,
        }
    }
    tokens.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_filter_covers_only_what_it_matches_wholly() {
        let pairs = |all: &'static str| all.split(", ").map(|pair| pair.split_once(' ').unwrap());
        for (filter, subject) in pairs("a.b a.b, a.* a.b, *.b a.b, a.> a.b.c, a.* a.*, > a.>") {
            assert!(covers(filter, subject), "{filter} {subject}");
        }
        for (filter, subject) in pairs("a.> a, a.* a.b.c, a a.b, a.b* a.bc, a.* a.>, a.b a.*, > ") {
            assert!(!covers(filter, subject), "{filter} {subject}");
        }
    }
}
