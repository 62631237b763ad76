//! The filter options of `list`, `replay` and `purge`.

use crate::exit::Failure;
use ackwise_dlq::{Filter, Reason, Via};
use anyhow::anyhow;
use async_nats::Subject;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(super) struct Select {
    /// Given up by this consumer
    #[arg(long, value_name = "NAME")]
    consumer: Option<String>,
    /// Original subject; * and > are wildcards
    #[arg(long, value_parser = pattern)]
    subject: Option<String>,
    /// Such as exhausted, permanent or max-deliveries; `list --group-by reason` shows those in use
    #[arg(long, value_parser = reason)]
    reason: Option<Reason>,
    /// Parked by a worker, or from an advisory
    #[arg(long, ignore_case = true, value_parser = PossibleValuesParser::new(["worker", "advisory"])
        .map(|via| if via.eq_ignore_ascii_case("worker") { Via::Worker } else { Via::Advisory }))]
    via: Option<Via>,
    /// Business key
    #[arg(long)]
    key: Option<String>,
    /// Text that the last error contains
    #[arg(long, value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    error: Option<String>,
    /// Parked at or after this time: an age such as 2h, or 2026-05-01T12:00:00Z
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,
    /// Parked before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,
}

impl Select {
    pub(super) fn filter(&self) -> Result<Filter, Failure> {
        if let Some((since, until)) = self.since.zip(self.until).filter(|(from, to)| from >= to) {
            return Err(Failure::bad_input(anyhow!(
                "no time is both since {since:.0} and until {until:.0}; --since takes the earlier one"
            )));
        }
        Ok(Filter {
            consumer: self.consumer.clone(),
            subject: self.subject.clone(),
            reason: self.reason.clone(),
            via: self.via,
            key: self.key.clone(),
            error: self.error.clone(),
            since: self.since,
            until: self.until,
            ..Filter::default()
        })
    }
}

fn pattern(text: &str) -> Result<String, &'static str> {
    if Subject::validated(text).is_err() || text.split('.').rev().skip(1).any(|token| token == ">")
    {
        return Err("expected a subject such as orders.new, orders.* or orders.>");
    }
    Ok(text.to_owned())
}

/// A known reason however it is spelled, or else an application's own, as written.
fn reason(text: &str) -> Result<Reason, std::convert::Infallible> {
    Ok(match Reason::from(text.to_lowercase().replace('_', "-").as_str()) {
        Reason::Other(_) => Reason::Other(text.to_owned()),
        known => known,
    })
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = ackwise_snapshot::duration::parse(text).ok();
    ago.and_then(|age| Timestamp::now().checked_sub(age).ok())
        .or_else(|| text.parse().ok())
        .ok_or("expected an age such as 90m, or a time with its zone such as 2026-05-01T12:00:00Z")
}
