//! What `replay` and `purge` share: their options, their progress and their summary.

use super::select::Select;
use super::{failure, view};
use crate::connect::{ConnectArgs, Connection};
use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_dlq::{Error, Filter, Job, Report};
use ackwise_text::printable;
use ackwise_worker_pool::stop_requested;
use futures_util::FutureExt;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use std::num::NonZeroU32;
use std::ops::ControlFlow;

#[derive(clap::Args)]
pub(super) struct Drain {
    /// The source stream
    pub(super) stream: String,
    /// Ids of entries, as `dlq list` prints them
    #[arg(value_name = "ID")]
    ids: Vec<u64>,
    /// Every entry; needed when no id or filter is given
    #[arg(long, conflicts_with = "ids")]
    all: bool,
    /// Stop after this many entries
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// At most this many entries a second
    #[arg(long, value_name = "N")]
    rate: Option<NonZeroU32>,
    /// Count, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the counts as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    select: Select,
    #[command(flatten)]
    pub(super) connect: ConnectArgs,
}

pub(super) type Progress<'a> = &'a mut dyn FnMut(&Report) -> ControlFlow<()>;

impl Drain {
    /// Refuses to take "nothing chosen" for "everything".
    pub(super) fn filter(&self) -> Result<Filter, Failure> {
        let filter = Filter { ids: self.ids.iter().copied().collect(), ..self.select.filter()? };
        if filter == Filter::default() && !self.all {
            return Err(Failure::bad_input(anyhow::anyhow!(
                "give ids, a filter such as --reason, or --all"
            )));
        }
        Ok(filter)
    }

    pub(super) fn job(&self, filter: Filter, connection: &Connection) -> Job {
        // A container's account often has no name.
        let account = uzers::get_current_username().map(|name| name.display().to_string());
        let user = std::env::var("SUDO_USER").ok().or(account);
        let user = user.unwrap_or_else(|| format!("uid {}", uzers::get_current_uid()));
        let login = connection.target.user().map(|user| format!(" as {user}")).unwrap_or_default();
        let address = connection.client.server_info().client_ip;
        let who = format!("{user} from {address}{login}");
        Job { filter, limit: self.limit, rate: self.rate, dry_run: self.dry_run, who }
    }

    /// Prints the result. `done` is the verb, such as "replayed".
    pub(super) fn conclude(&self, done: &str, report: &Report, warning: Option<String>) -> Outcome {
        #[derive(Serialize)]
        struct Answer<'a> {
            dry_run: bool,
            #[serde(flatten)]
            report: &'a Report,
        }
        let would = if self.dry_run { "would be " } else { "" };
        output::answer(match self.json {
            true => view::json(&Answer { dry_run: self.dry_run, report })?,
            false => format!("{} of {} dead letters {would}{done}.", report.done, report.total),
        })?;
        warning.into_iter().for_each(output::note);

        let kept = [
            (report.payload_gone, "have no payload to replay"),
            (report.looping, "have been replayed too often (see --max-replays)"),
            (report.failed, "could not be stored"),
            (report.unreadable, "cannot be read"),
        ];
        for (count, why) in kept.iter().filter(|(count, _)| *count > 0) {
            output::note(format_args!("Kept: {count} that {why}."));
        }
        if let Some(problem) = &report.first_problem {
            output::note(format_args!("First problem: {}", printable(problem)));
        }
        if report.interrupted {
            output::note("Stopped early. The same command goes on with the rest.");
            return Ok(Exit::CouldNotTell);
        }
        let named = self.ids.iter().collect::<std::collections::BTreeSet<_>>().len() as u64;
        let kept: u64 = kept.iter().map(|(count, _)| count).sum();
        let absent = named.min(self.limit.unwrap_or(named)).saturating_sub(report.done + kept);
        if absent > 0 {
            output::note(format_args!(
                "{absent} of the ids do not exist or do not match the filter."
            ));
        }
        Ok(if kept + absent > 0 { Exit::Failed } else { Exit::Fine })
    }
}

/// Runs a job under a progress bar. Ctrl-C stops it at the end of a step.
pub(super) async fn watched(
    job: impl AsyncFnOnce(Progress) -> Result<Report, Error>,
) -> Result<Report, Failure> {
    let mut stop = Box::pin(stop_requested()?);
    let style = ProgressStyle::with_template(
        "{bar:40} {human_pos}/{human_len} read, {msg} done, {eta} left",
    )?;
    let bar = ProgressBar::no_length().with_style(style);
    let (mut done, mut is_stopped) = (0, false);
    let result = job(&mut |report| {
        done = report.done;
        bar.set_length(report.total);
        bar.set_position(report.scanned);
        bar.set_message(done.to_string());
        is_stopped = is_stopped || stop.as_mut().now_or_never().is_some();
        if is_stopped { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })
    .await;
    bar.finish_and_clear();
    if done > 0 && !matches!(result, Ok(_) | Err(Error::OtherConsumers(_))) {
        output::note(format_args!(
            "Cut short after {done}. The same command goes on with the rest."
        ));
    }
    result.map_err(failure)
}
