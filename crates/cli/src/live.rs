//! What the commands that generate load share: where it goes, progress, and Ctrl-C.

use crate::connect::ConnectArgs;
use crate::exit::{Exit, Failure};
use crate::output;
use ackwise_experiment::scenario::Plan;
use ackwise_loadgen::live::{Error, Event, Live, Progress, Servers};
use ackwise_sandbox::Locator;
use ackwise_text::printable;
use ackwise_worker_pool::stop_requested;
use anyhow::anyhow;
use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use std::cell::Cell;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

#[derive(Clone, clap::Args)]
pub(crate) struct LiveArgs {
    /// Never download a nats-server [env: ACKWISE_NO_DOWNLOAD]
    #[arg(long, help_heading = "Server")]
    no_download: bool,
    /// With --server: go on though a stream of yours would store the run's advisories
    #[arg(long, help_heading = "Server")]
    allow_advisory_capture: bool,
    #[command(flatten)]
    connect: ConnectArgs,
}

impl LiveArgs {
    /// An engine that shows its progress and stops at Ctrl-C. Drop it before printing an answer.
    pub(crate) fn start(&self, plan: &Plan) -> Result<Live, Failure> {
        let servers = match self.connect.typed_target()? {
            None => {
                let locator = Locator::new().downloads(!self.no_download);
                Servers::Throwaway(locator.on_notice(|notice| output::note(notice)))
            }
            Some(target) => Servers::Own {
                urls: target.to_string(),
                allow_capture: self.allow_advisory_capture,
                connect: Arc::new(move || {
                    let target = target.clone();
                    Box::pin(async move {
                        Ok(target.connect().await.map_err(|failure| failure.error)?.jetstream)
                    })
                }),
            },
        };
        let mut live = Live::new(servers, &plan.folder)?;
        live.on_event(display()?);
        cancel_on_signal(live.canceller())?;
        Ok(live)
    }
}

/// Gives an engine's error its exit code, and points at the line of the scenario that causes it.
pub(crate) fn blame(plan: &Plan, error: Error) -> Failure {
    match error {
        Error::Invalid(invalid) => Failure::bad_input(plan.blame(&invalid)),
        Error::UnsafeSpeedup { .. } => Failure::bad_input(error),
        Error::AdvisoriesCaptured(_) => Failure::bad_input(anyhow!(
            "{}. Nothing was created. With --allow-advisory-capture the run goes on: those events \
             stay in your stream, and a consumer reads them there until the run ends",
            printable(&error.to_string())
        )),
        error => error.into(),
    }
}

/// A bar on a terminal, and a line for each run in a log.
fn display() -> anyhow::Result<impl Fn(Event<'_>) + 'static> {
    let style = ProgressStyle::with_template("{bar:20} {wide_msg}")?;
    let bar = ProgressBar::new(1_000).with_style(style).with_finish(ProgressFinish::AndClear);
    let logged = Cell::new(None);
    Ok(move |event: Event<'_>| match event {
        Event::Notice(text) => bar.suspend(|| output::note(text)),
        Event::Progress(Progress { case, finished, runs, phase, left }) => {
            let left_text = left.map(|left| format!(", about {} left", HumanDuration(left)));
            let (left_text, case) = (left_text.unwrap_or_default(), printable(case));
            let run = format!("{}/{runs}", finished + 1);
            if !bar.is_hidden() {
                let done = bar.elapsed().div_duration_f64(bar.elapsed() + left.unwrap_or_default());
                bar.set_position(if left.is_some() { (done * 1e3) as u64 } else { 0 });
                bar.set_message(format!("{run} {phase}{left_text}: {case}"));
            } else if logged.replace(Some(finished)) != Some(finished) {
                output::note(format_args!("Run {run}{left_text}: {case}"));
            }
        }
    })
}

/// The first signal ends the current run tidily; the second ends the process.
fn cancel_on_signal(cancel: CancellationToken) -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let first = runtime.block_on(async { stop_requested() })?;
    std::thread::spawn(move || {
        runtime.block_on(async {
            first.await;
            let second = stop_requested();
            cancel.cancel();
            if let Ok(second) = second {
                second.await;
                std::process::exit(Exit::CouldNotTell as i32);
            }
        });
    });
    Ok(())
}
