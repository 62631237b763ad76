//! The result folder.

use ackwise_experiment::result::{FILE_NAME, ReadError, Results};
use anyhow::{Context, Result, bail};
use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

pub(super) const CSV: &str = "cases.csv";
pub(super) const REPORT: &str = "report.html";
pub(super) const ANSWER: &str = "answer.json";
const LOGS: &str = "latency";

/// A folder that can be written, and in which nothing of the user's would be overwritten.
pub(super) struct Folder {
    path: PathBuf,
    created: bool,
}

impl Folder {
    /// A new folder under `results/`. Its name starts with the time, which git ignores.
    pub(super) fn fresh(scenario_name: &str) -> Result<Self> {
        let stem = Path::new(scenario_name).file_stem().unwrap_or_default().to_string_lossy();
        let plain = |c: char| if c.is_alphanumeric() || c == '_' { c } else { '-' };
        let stem: String = stem.chars().take(48).map(plain).collect();
        let name = format!("results/{}-{stem}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        let advice = "cannot create a folder in results/; name another with --out";
        fs::create_dir_all("results").context(advice)?;
        let (mut path, mut attempt) = (PathBuf::from(&name), 1);
        loop {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                made => break made.context(advice)?,
            }
            path = format!("{name}-{attempt}").into();
        }
        Ok(Self { path, created: true })
    }

    /// The folder that the user named.
    pub(super) fn at(path: &Path) -> Result<Self> {
        let holds_result =
            matches!(Results::read(&path.join(FILE_NAME)), Ok(_) | Err(ReadError::Newer(_)));
        let mut ours =
            [FILE_NAME, CSV, REPORT, ANSWER, LOGS].into_iter().map(|name| path.join(name));
        if let Some(taken) = ours.find(|path| !holds_result && path.symlink_metadata().is_ok()) {
            let taken = taken.display();
            bail!(
                "{taken} is in the way, and is no part of a result; name another folder with --out"
            );
        }
        let folder = Self { path: path.to_owned(), created: !path.exists() };
        fs::create_dir_all(path)
            .and_then(|()| NamedTempFile::new_in(path))
            .with_context(|| format!("--out {}: cannot write there", path.display()))?;
        Ok(folder)
    }

    /// Writes a result in place of any earlier one, and returns the path of its report.
    pub(super) fn save(
        &self,
        results: &Results,
        html: &str,
        answer: Option<&str>,
    ) -> Result<PathBuf> {
        write(&self.path.join(FILE_NAME), &(serde_json::to_string(results)? + "\n"))?;
        self.remove_earlier().with_context(|| format!("cannot clear {}", self.path.display()))?;
        write(&self.path.join(CSV), &ackwise_report::csv(results))?;
        if let Some(answer) = answer {
            write(&self.path.join(ANSWER), &format!("{answer}\n"))?;
        }
        for (number, case) in (1..).zip(&results.cases) {
            for (repeat, run) in (1..).zip(&case.runs) {
                let Some(log) = &run.interval_log else { continue };
                write(&self.path.join(format!("{LOGS}/case-{number}-run-{repeat}.hlog")), log)?;
            }
        }
        let report = self.path.join(REPORT);
        write(&report, html).map(|()| report)
    }

    /// Removes the files of an earlier result that this one might not overwrite.
    fn remove_earlier(&self) -> std::io::Result<()> {
        let logs = fs::read_dir(self.path.join(LOGS)).into_iter().flatten().flatten();
        let ours = logs.filter(|log| {
            log.file_name().to_str().is_some_and(|n| n.starts_with("case-") && n.ends_with(".hlog"))
        });
        let earlier = ours.map(|log| log.path()).chain([self.path.join(ANSWER)]);
        earlier.filter(|path| path.is_file()).try_for_each(fs::remove_file)?;
        // It stays if the user keeps anything in it.
        let _ = fs::remove_dir(self.path.join(LOGS));
        Ok(())
    }
}

impl Drop for Folder {
    /// A command that failed leaves no empty folder. One with files in it cannot be removed.
    fn drop(&mut self) {
        if self.created {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Writes a file whole or not at all, making its folder if need be.
pub(super) fn write(path: &Path, contents: &str) -> Result<()> {
    let write = || {
        let folder = path.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)?;
        // A file opened the usual way gets the usual permissions.
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        file.write_all(contents.as_bytes())?;
        file.persist(path).map_err(|failure| failure.error)
    };
    write().map(drop).with_context(|| format!("cannot write {}", path.display()))
}
