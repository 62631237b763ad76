//! `ackwise dlq show`.

use super::view::{self, Summary};
use super::{failure, with_dead_letters};
use crate::connect::ConnectArgs;
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_dlq::{Entry, Via};
use ackwise_text::printable;
use anyhow::anyhow;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use std::collections::BTreeMap;
use std::io::{IsTerminal, Write, stdout};

/// Show one dead letter with its headers and payload
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq show ORDERS 17 --payload > order.json")]
pub(super) struct Args {
    /// The source stream
    stream: String,
    /// The entry's id, as `dlq list` prints it
    id: u64,
    /// Print only the payload: byte for byte to a file or pipe, escaped to a terminal
    #[arg(long, conflicts_with = "json")]
    payload: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    replays: u32,
    headers: BTreeMap<&'a str, Vec<&'a str>>,
    /// `None` unless it is UTF-8.
    payload: Option<&'a str>,
    payload_base64: Option<String>,
}

pub(super) async fn run(args: Args) -> Outcome {
    with_dead_letters(&args.connect, &args.stream, async |dead_letters, _| {
        let entry = dead_letters.entry(args.id).await.map_err(failure)?;
        let missing = || anyhow!("{} has no dead letter {}", args.stream, args.id);
        show(&args, &entry.ok_or_else(missing).map_err(Failure::bad_input)?)
    })
    .await
}

fn show(args: &Args, entry: &Entry) -> Outcome {
    let payload = (!entry.payload_gone).then_some(&entry.letter.payload[..]);
    if args.json {
        output::answer(view::json(&Whole {
            summary: Summary::of(entry),
            replays: entry.replays(),
            headers: view::headers(entry),
            payload: payload.and_then(|payload| str::from_utf8(payload).ok()),
            payload_base64: payload.map(|payload| BASE64_STANDARD.encode(payload)),
        })?)?;
    } else if args.payload {
        let payload =
            payload.ok_or_else(|| anyhow!("the payload was gone when this was parked"))?;
        if stdout().is_terminal() {
            output::answer(readable(payload))?;
        } else {
            let _ =
                output::unless_gone(stdout().write_all(payload).and_then(|()| stdout().flush()))?;
        }
    } else {
        output::answer(describe(entry))?;
    }
    Ok(Exit::Fine)
}

fn describe(entry: &Entry) -> String {
    let letter = &entry.letter;
    let origin = &letter.origin;
    let via = match entry.via {
        Via::Worker => "by a worker",
        Via::Advisory => "from an advisory (a slow handler may have succeeded since)",
    };
    let fields = [
        ("Id", Some(entry.id.to_string())),
        ("Parked", Some(format!("{:.3} {via}", entry.parked))),
        (
            "Origin",
            Some(format!(
                "{} sequence {}, consumer {}",
                entry.stream, origin.sequence, origin.consumer
            )),
        ),
        ("Subject", (!entry.payload_gone).then(|| letter.subject.to_string())),
        ("Published", origin.published.map(|time| format!("{time:.3}"))),
        ("Key", letter.key.clone()),
        ("Reason", Some(letter.reason.to_string())),
        ("Attempts", Some(letter.attempts.to_string())),
        ("Error", letter.error.clone()),
    ];
    let headers = view::headers(entry).into_iter().flat_map(|(name, values)| {
        values.into_iter().map(move |value| ("Header", Some(format!("{name}: {value}"))))
    });
    let lines: String = (fields.into_iter().chain(headers))
        .filter_map(|(name, value)| Some(format!("{name:10} {}\n", printable(&value?))))
        .collect();
    if entry.payload_gone {
        return format!("{lines}Payload    GONE: the source stream no longer had the message");
    }
    format!("{lines}Payload    {} bytes\n\n{}", entry.size, readable(&letter.payload))
}

/// Text keeps its lines; anything else is shown as escaped bytes.
fn readable(payload: &[u8]) -> String {
    match str::from_utf8(payload) {
        Ok(text) => output::printable_lines(text),
        Err(_) => payload.escape_ascii().to_string(),
    }
}
