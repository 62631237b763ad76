//! `ackwise dlq audit`.

use super::view::Listing;
use super::{failure, with_dead_letters};
use crate::connect::ConnectArgs;
use crate::exit::{Exit, Outcome};
use crate::output;
use ackwise_dlq::AuditRecord;
use ackwise_text::printable;
use futures_util::TryStreamExt;

/// Show who replayed or purged dead letters, and when
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ackwise dlq audit ORDERS")]
pub(super) struct Args {
    /// The source stream
    stream: String,
    /// Print a JSON array, with the ids of the entries
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

pub(super) async fn run(args: Args) -> Outcome {
    with_dead_letters(&args.connect, &args.stream, async |dead_letters, _| {
        let heading =
            format!("{:20}  ACTION  {:9}  {:>9}  {:32}  REQUEST", "TIME", "PHASE", "DONE", "WHO");
        let mut listing = Listing::new(args.json, &heading);
        let mut records = dead_letters.audit().await.map_err(failure)?;
        while let Some(record) = records.try_next().await.map_err(failure)? {
            if listing.add(&record, || row(&record))?.is_break() {
                break;
            }
        }
        if listing.count == 0 && !args.json {
            output::note("Nothing has been replayed or purged.");
        }
        listing.finish()?;
        Ok(Exit::Fine)
    })
    .await
}

fn row(record: &AuditRecord) -> String {
    let AuditRecord { at, action, phase, report, who, request, error, .. } = record;
    let request: Vec<_> = request.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let error = error.as_ref().map(|error| format!("  ERROR: {error}")).unwrap_or_default();
    let row = format!(
        "{at:.0}  {action:6}  {phase:9}  {:>9}  {who:32}  {}{error}",
        report.done,
        request.join(" ")
    );
    printable(&row).into_owned()
}
