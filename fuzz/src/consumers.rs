//! Saved output and evidence folders, through to a diagnosis.

use super::{assert_printable, with_files};
use ackwise_doctor::{Diagnosis, Evidence, Folder, Known, Profile};
use ackwise_snapshot::Saved;
use serde_json::Value;
use std::time::Duration;

/// Output in any of the saved forms.
pub fn saved(data: &[u8]) {
    let Ok(saved) = Saved::read(data) else { return };
    assert_ne!(saved, Saved::default());
    let _ = saved.settings(None);
    diagnose(&saved.into(), None);
}

/// A folder from `doctor --out`, as a JSON array of its four files.
pub fn evidence(data: &[u8]) {
    let Ok(files) = serde_json::from_slice::<[Value; 4]>(data) else { return };
    let contents = files.map(|file| file.to_string());
    let names = ["before.json", "after.json", "survey.json", "diagnosis.json"];
    let files: Vec<_> = names.into_iter().zip(contents.iter().map(String::as_bytes)).collect();
    with_files(&files, |path| {
        let folder = Folder::at(path);
        if let Ok(evidence) = folder.evidence() {
            diagnose(&evidence, folder.diagnosis().ok().as_ref());
        }
    });
}

/// A diagnosis is safe to print, and opens again once it is stored.
fn diagnose(evidence: &Evidence, earlier: Option<&Diagnosis>) {
    let second = Some(Duration::from_secs(1));
    for known in
        [Known::default(), Known { slots: Some(8), handler_time: second, interval: second }]
    {
        let _ = Profile::of(evidence, known);
        let mut diagnosis = Diagnosis::of(evidence, known);
        let stored = serde_json::to_string(&diagnosis).unwrap();
        let stored = serde_json::from_str(&stored).unwrap();
        diagnosis.check_recovery(earlier.unwrap_or(&stored));
        assert_printable(&diagnosis.to_string());
    }
}
