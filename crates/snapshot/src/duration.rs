//! Durations as the `nats` CLI writes them: `500ms`, `1m30s`, `1.5h`, `1d2h`, `1y`.

use jiff::fmt::friendly::{Designator, FractionalUnit, Spacing, SpanPrinter};
use jiff::{Span, SpanRelativeTo};
use std::time::Duration;

/// Why text is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// A number alone could be nanoseconds, milliseconds or seconds.
    #[error("{0} has no unit; write \"{0}s\" for seconds or \"{0}ms\" for milliseconds")]
    NoUnit(String),
    /// Anything else.
    #[error("{0:?} is not a duration; write one like \"500ms\", \"1m30s\" or \"1.5h\"")]
    Malformed(String),
}

/// Reads a duration. Only zero may go without a unit.
pub fn parse(text: &str) -> Result<Duration, DurationError> {
    let text = text.trim();
    match text.parse::<f64>() {
        Ok(0.0) => return Ok(Duration::ZERO),
        Ok(number) if number.is_finite() && number > 0.0 => {
            return Err(DurationError::NoUnit(text.to_owned()));
        }
        _ => {}
    }
    // A comma may be a decimal mark, a thousands mark or a list, and a colon may be hours or minutes.
    Some(text)
        .filter(|text| !text.contains([',', ':']))
        .and_then(|text| text.parse::<Span>().ok())
        .and_then(|span| {
            // The CLI's year is 365 days.
            let days = i64::from(span.get_years()) * 365 + i64::from(span.get_days());
            span.years(0).try_days(days).ok()
        })
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|signed| Duration::try_from(signed).ok())
        .ok_or_else(|| DurationError::Malformed(text.to_owned()))
}

/// Writes a duration exactly, in a form that [`parse`] and Go both read.
pub fn format(duration: Duration) -> String {
    let fractional = match duration.as_micros() {
        0 if !duration.is_zero() => return format!("{}ns", duration.as_nanos()),
        0 | 1_000_000.. => FractionalUnit::Second,
        1..1_000 => FractionalUnit::Microsecond,
        1_000..1_000_000 => FractionalUnit::Millisecond,
    };
    SpanPrinter::new()
        .designator(Designator::Compact)
        .spacing(Spacing::None)
        .fractional(Some(fractional))
        .unsigned_duration_to_string(&duration)
}
