//! `ackwise dlq list`.

use super::select::Select;
use super::view::{Listing, Summary, cell};
use super::{failure, with_dead_letters};
use crate::connect::ConnectArgs;
use crate::exit::{Exit, Outcome};
use crate::output;
use ackwise_dlq::{DeadLetters, Entry, Error, Filter, Payloads};
use ackwise_text::printable;
use anyhow::anyhow;
use futures_util::StreamExt;
use jiff::Timestamp;
use serde::Serialize;
use std::collections::HashMap;

/// Values beyond this many, as when each error names its own order, are counted together.
const MOST_GROUPS: usize = 10_000;

/// List the dead letters of a stream, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq list ORDERS --consumer shipping --since 2h")]
pub(super) struct Args {
    /// The source stream
    stream: String,
    /// Print a count for each value in place of the entries
    #[arg(long, value_name = "FIELD", ignore_case = true)]
    group_by: Option<Field>,
    /// Print at most this many rows
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    select: Select,
    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Field {
    Reason,
    Error,
    Consumer,
    Subject,
}

#[derive(Serialize)]
struct Group {
    /// `None` for all values beyond the most that are told apart.
    value: Option<String>,
    count: u64,
    oldest: Timestamp,
    newest: Timestamp,
}

pub(super) async fn run(args: Args) -> Outcome {
    with_dead_letters(&args.connect, &args.stream, async |found, _| list(&args, found).await).await
}

async fn list(args: &Args, dead_letters: DeadLetters) -> Outcome {
    let heading = match args.group_by {
        Some(_) => format!("{:>9}  {:20}  {:20}  VALUE", "COUNT", "OLDEST", "NEWEST"),
        None => columns([
            "ID", "PARKED", "CONSUMER", "REASON", "VIA", "TRIES", "SUBJECT", "KEY", "ERROR",
        ]),
    };
    let mut listing = Listing::new(args.json, &heading);
    let mut groups = HashMap::new();
    let (mut unreadable, mut first_problem) = (0, None);
    let filter = args.select.filter()?;
    let mut entries = dead_letters.entries(Payloads::Skip);
    while let Some(entry) = entries.next().await {
        match (entry, args.group_by) {
            (Err(error @ Error::Unreadable { .. }), _) => {
                unreadable += 1;
                first_problem.get_or_insert(error);
            }
            (Err(error), _) => return Err(failure(error)),
            (Ok(entry), _) if !filter.matches(&entry) => {}
            (Ok(entry), Some(field)) => count(&mut groups, field, &entry),
            (Ok(entry), None) => {
                let written = listing.add(&Summary::of(&entry), || row(&entry))?;
                if written.is_break() || Some(listing.count) == args.limit {
                    break;
                }
            }
        }
    }

    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by(|a, b| b.count.cmp(&a.count).then_with(|| a.value.cmp(&b.value)));
    for group in groups.iter().take(args.limit.map_or(usize::MAX, |limit| limit as usize)) {
        let Group { value, count, oldest, newest } = group;
        let value = cell(value.as_deref().unwrap_or("(all other values)"), 120);
        let _ = listing.add(group, || format!("{count:>9}  {oldest:.0}  {newest:.0}  {value}"))?;
    }
    if listing.count == 0 && unreadable == 0 {
        // "None" is a fair answer to a search for a key or a text.
        let names = Filter { key: None, error: None, ..filter };
        dead_letters.check(&names).await.map_err(failure)?;
    }
    if listing.count == 0 && !args.json {
        output::note("No dead letters match.");
    }
    listing.finish()?;
    match first_problem {
        Some(first) => {
            Err(anyhow!("{unreadable} left out; {}", printable(&first.to_string())).into())
        }
        None => Ok(Exit::Fine),
    }
}

fn count(groups: &mut HashMap<Option<String>, Group>, field: Field, entry: &Entry) {
    let letter = &entry.letter;
    let value = match field {
        Field::Reason => letter.reason.as_str(),
        Field::Error => letter.error.as_deref().unwrap_or_default(),
        Field::Consumer => &letter.origin.consumer,
        Field::Subject => &letter.subject,
    };
    let mut value = Some(value.to_owned());
    if groups.len() >= MOST_GROUPS && !groups.contains_key(&value) {
        value = None;
    }
    let (oldest, newest) = (entry.parked, entry.parked);
    let group = groups.entry(value).or_insert_with_key(|value| Group {
        value: value.clone(),
        count: 0,
        oldest,
        newest,
    });
    group.count += 1;
    group.newest = newest;
}

fn row(entry: &Entry) -> String {
    let letter = &entry.letter;
    columns([
        &entry.id.to_string(),
        &format!("{:.0}", entry.parked),
        &cell(&letter.origin.consumer, 14),
        &cell(letter.reason.as_str(), 14),
        entry.via.as_str(),
        &letter.attempts.to_string(),
        &cell(if entry.payload_gone { "(PAYLOAD GONE)" } else { &letter.subject }, 24),
        &cell(letter.key.as_deref().unwrap_or("-"), 16),
        &cell(letter.error.as_deref().unwrap_or("-"), 60),
    ])
}

fn columns([id, parked, consumer, reason, via, tries, subject, key, error]: [&str; 9]) -> String {
    format!(
        "{id:>7}  {parked:20}  {consumer:14}  {reason:14}  {via:8}  {tries:>5}  {subject:24}  {key:16}  {error}"
    )
}
