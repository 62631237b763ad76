//! Reading a stored result, and drawing it again.

use super::folder::{ANSWER, CSV, Folder, REPORT, write};
use crate::exit::Failure;
use ackwise_experiment::result::{FILE_NAME, Results};
use anyhow::{Context, anyhow};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// Opens a result folder, or its `result.json`.
pub(crate) fn read(path: &Path) -> Result<Results, Failure> {
    let file = if path.is_dir() { &path.join(FILE_NAME) } else { path };
    let results = Results::read(file).map_err(|error| anyhow!("{error}"));
    results.with_context(|| format!("cannot read {}", file.display())).map_err(Failure::bad_input)
}

/// Writes HTML and SVG files, over earlier drawings but over nothing else.
pub(crate) fn write_drawings(drawings: &[(PathBuf, String)]) -> Result<(), Failure> {
    if let Some((path, _)) = drawings.iter().find(|(path, _)| path.exists() && !is_drawing(path)) {
        let path = path.display();
        let refusal =
            anyhow!("{path} is in the way, and Ackwise did not draw it; choose another name");
        return Err(Failure::bad_input(refusal));
    }
    drawings.iter().try_for_each(|(path, drawing)| write(path, drawing)).map_err(Failure::bad_input)
}

fn is_drawing(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(512).read_to_end(&mut start)).is_ok()
        && (start.is_empty() || String::from_utf8_lossy(&start).contains(ackwise_report::SIGNATURE))
}

/// Draws the report of the folder that `results` came from, if they came from one.
pub(crate) fn redraw(results: &Results, source: &Path) -> Result<Option<PathBuf>, Failure> {
    let Some(folder) = folder_of(source) else { return Ok(None) };
    let report = folder.join(REPORT);
    // The report of `capacity` or `tune` has an answer on top that the result alone cannot give.
    if !(folder.join(ANSWER).exists() && report.exists()) {
        write_drawings(&[(report.clone(), ackwise_report::report(results))])?;
    }
    if !folder.join(CSV).exists() {
        write(&folder.join(CSV), &ackwise_report::csv(results))?;
    }
    Ok(Some(report))
}

/// Makes `out` a folder of `results`, and returns the path of its report.
pub(crate) fn copy(
    results: &Results,
    source: &Path,
    out: &Path,
) -> Result<Option<PathBuf>, Failure> {
    let real = |folder: &Path| folder.join(FILE_NAME).canonicalize().ok();
    if real(out).is_some() && real(out) == folder_of(source).and_then(real) {
        return redraw(results, source);
    }
    let folder = Folder::at(out).map_err(Failure::bad_input)?;
    Ok(Some(folder.save(results, &ackwise_report::report(results), None)?))
}

fn folder_of(source: &Path) -> Option<&Path> {
    if source.is_dir() {
        Some(source)
    } else {
        source.parent().filter(|_| source.ends_with(FILE_NAME))
    }
}
