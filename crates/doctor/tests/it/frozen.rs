//! Evidence that format 1 wrote must stay readable.

use crate::saved::alarms;
use ackwise_doctor::drill::Record;
use ackwise_doctor::{Code, Diagnosis, Folder, Known};
use std::fs;
use std::path::PathBuf;

fn frozen(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/it/format-1", name].iter().collect()
}

#[test]
fn a_folder_of_format_1_opens_and_gives_its_diagnosis_again() {
    let folder = Folder::at(&frozen(""));
    let kept = folder.diagnosis().unwrap().consumers.remove(0);
    let again = Diagnosis::of(&folder.evidence().unwrap(), Known::default()).consumers.remove(0);
    assert!(alarms(&kept).contains(&Code::RedeliveryGrowing) && kept.sample.is_some());
    assert_eq!(
        (alarms(&again), again.flow, &again.sample),
        (alarms(&kept), kept.flow, &kept.sample)
    );
}

#[test]
fn a_drill_of_format_1_opens() {
    let record: Record = serde_json::from_slice(&fs::read(frozen("drill.json")).unwrap()).unwrap();
    assert_eq!((record.format, record.passed, record.steps.len()), (1, true, 6));
    assert_eq!((record.keys[1].deliveries, record.keys[1].effects), (2, 1));
}

#[test]
fn a_newer_format_is_refused_by_number() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("diagnosis.json"), r#"{"format": 2, "consumers": []}"#).unwrap();
    let error = Folder::at(folder.path()).diagnosis().unwrap_err().to_string();
    assert!(error.ends_with("has format 2; this version reads 1"), "{error}");
}
