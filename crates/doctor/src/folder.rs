//! A folder of evidence.

use crate::diagnosis::FORMAT;
use crate::evidence::Survey;
use crate::{Diagnosis, Error, Evidence, Observation};
use ackwise_snapshot::{Saved, text};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const DIAGNOSIS: &str = "diagnosis.json";
const SNAPSHOTS: [&str; 2] = ["before.json", "after.json"];
const SURVEY: &str = "survey.json";
const LIMIT_MIB: u64 = 512;

/// A folder that keeps a diagnosis and the snapshots behind it, or the record of a drill.
#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    /// Makes a folder for new evidence. One with files in it is refused, so that none is lost.
    pub fn create(path: &Path) -> Result<Self, Error> {
        fs::create_dir_all(path).map_err(|error| problem(path, error))?;
        match fs::read_dir(path).map_err(|error| problem(path, error))?.next() {
            Some(_) => Err(problem(path, "is not empty; name a new folder for new evidence")),
            None => Ok(Self::at(path)),
        }
    }

    /// A folder that was written earlier.
    pub fn at(path: &Path) -> Self {
        Self(path.to_owned())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Keeps the server's own replies, from which [`evidence`](Self::evidence) reads them again.
    pub fn keep_observation(&self, observation: &Observation) -> Result<(), Error> {
        for (name, replies) in SNAPSHOTS.iter().zip(&observation.replies) {
            self.write_json(name, replies)?;
        }
        let survey = serde_json::json!({ "format": FORMAT, "survey": observation.survey });
        self.write_json(SURVEY, &survey)
    }

    /// Keeps a diagnosis, as JSON and as text.
    pub fn keep_diagnosis(&self, diagnosis: &Diagnosis) -> Result<(), Error> {
        self.write_json(DIAGNOSIS, diagnosis)?;
        self.write("diagnosis.txt", &diagnosis.to_string())
    }

    /// The diagnosis that it keeps.
    pub fn diagnosis(&self) -> Result<Diagnosis, Error> {
        self.read(DIAGNOSIS, "")
    }

    /// The live observation that it keeps.
    pub fn evidence(&self) -> Result<Evidence, Error> {
        let survey: Survey = self.read(SURVEY, "/survey")?;
        let mut saved = Saved::default();
        for path in SNAPSHOTS.map(|name| self.0.join(name)) {
            match Saved::read_file(&path) {
                Ok(more) => saved.append(more),
                Err(ackwise_snapshot::Error::NoConsumer) => {}
                Err(error) => return Err(problem(&path, error)),
            }
        }
        Ok(Evidence { saved, survey })
    }

    pub(crate) fn write_json(&self, name: &str, value: &impl Serialize) -> Result<(), Error> {
        self.write(name, &serde_json::to_string_pretty(value).map_err(std::io::Error::from)?)
    }

    pub(crate) fn write(&self, name: &str, text: &str) -> Result<(), Error> {
        let path = self.0.join(name);
        fs::write(&path, format!("{text}\n")).map_err(|error| problem(&path, error))
    }

    fn read<T: DeserializeOwned>(&self, name: &str, pointer: &str) -> Result<T, Error> {
        let path = &self.0.join(name);
        let text = text::read_file(path, LIMIT_MIB).map_err(|error| {
            problem(path, format!("{error}; expected a folder from `ackwise doctor --out`"))
        })?;
        let file: Value = serde_json::from_str(&text).map_err(|error| problem(path, error))?;
        if file["format"] != FORMAT {
            let found = &file["format"];
            return Err(problem(path, format!("has format {found}; this version reads {FORMAT}")));
        }
        T::deserialize(file.pointer(pointer).unwrap_or_default()).map_err(|it| problem(path, it))
    }
}

fn problem(path: &Path, problem: impl ToString) -> Error {
    Error::Folder { path: path.to_owned(), problem: problem.to_string() }
}
