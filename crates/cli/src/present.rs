//! How the measuring commands hand over an answer: a folder, a summary and an exit code.

mod folder;
mod stored;

pub(crate) use stored::{copy, read, redraw, write_drawings};

use crate::exit::{Exit, Failure, Outcome};
use crate::output;
use ackwise_experiment::result::{Results, Verdict};
use ackwise_report::Page;
use folder::Folder;
use serde::Serialize;
use std::io;
use std::path::PathBuf;

/// What standard output gets.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct FormatArgs {
    /// Print one JSON document in place of the summary
    #[arg(long)]
    pub(crate) json: bool,
    /// Print the summary as Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

impl FormatArgs {
    pub(crate) fn is_for_terminal(self) -> bool {
        !self.json && !self.markdown
    }

    /// Prints an answer: `document` with `--json`, and otherwise its page.
    pub(crate) fn print(self, page: &Page, document: &impl Serialize) -> io::Result<()> {
        match self {
            Self { json: true, .. } => output::json(document),
            Self { markdown: true, .. } => output::answer(page.markdown()),
            _ => output::answer(page.terminal()),
        }
    }
}

/// Where a result goes.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct OutputArgs {
    /// The result folder; an earlier result in it is replaced [default: a new one in results/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) format: FormatArgs,
}

impl OutputArgs {
    /// Chooses and checks the folder. Call it before the work, so that none is lost to a bad path.
    pub(crate) fn prepare(&self, scenario_name: &str) -> Result<Presenter, Failure> {
        let folder = match &self.out {
            Some(path) => Folder::at(path),
            None => Folder::fresh(scenario_name),
        };
        Ok(Presenter { folder: folder.map_err(Failure::bad_input)?, format: self.format })
    }
}

/// A checked result folder, waiting for its result.
pub(crate) struct Presenter {
    folder: Folder,
    format: FormatArgs,
}

impl Presenter {
    /// Writes the folder and prints the summary. The exit code is that of the result's verdict.
    pub(crate) fn present(&self, results: &Results) -> Outcome {
        let saved = self.folder.save(results, &ackwise_report::report(results), None);
        self.finish(&ackwise_report::summary(results), results, saved)?;
        Ok(exit(results.verdict()))
    }

    /// Presents a command's own answer, with the cases that it rests on. `page` is the summary
    /// and the top of `report.html`; `answer` is what `--json` prints and `answer.json` holds.
    pub(crate) fn present_answer(
        &self,
        results: &Results,
        page: &Page,
        answer: &impl Serialize,
    ) -> Result<(), Failure> {
        let json = serde_json::to_string_pretty(answer)?;
        let saved = self.folder.save(results, &page.html(results, &question()), Some(&json));
        self.finish(page, answer, saved)
    }

    /// The answer is printed even if saving failed, since it may have taken an hour.
    fn finish(
        &self,
        page: &Page,
        document: &impl Serialize,
        saved: anyhow::Result<PathBuf>,
    ) -> Result<(), Failure> {
        self.format.print(page, document)?;
        output::note(format_args!("Report: {}", saved?.display()));
        Ok(())
    }
}

/// This command, with the options that shape its answer. They are listed, and not the ones to
/// leave out, so that no credential can reach a report.
fn question() -> Vec<String> {
    const WITH_VALUE: [&str; 8] = [
        "--case",
        "--workers-for",
        "--headroom",
        "--spare-workers",
        "--precision",
        "--candidates",
        "--stream",
        "--consumer",
    ];
    const SWITCHES: [&str; 4] = ["--keep-window", "--model", "--no-confirm", "--real-time"];
    let mut given = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    let mut kept = Vec::from_iter(given.next());
    while let Some(word) = given.next() {
        match word.split_once('=') {
            Some((option, _)) if WITH_VALUE.contains(&option) => kept.push(word),
            None if WITH_VALUE.contains(&word.as_str()) => {
                kept.extend([word].into_iter().chain(given.next()))
            }
            None if SWITCHES.contains(&word.as_str()) => kept.push(word),
            _ => {}
        }
    }
    kept
}

/// The exit code of a verdict.
pub(crate) fn exit(verdict: Verdict) -> Exit {
    match verdict {
        Verdict::Passed => Exit::Fine,
        Verdict::Unknown => Exit::CouldNotTell,
        Verdict::Failed => Exit::Failed,
    }
}
