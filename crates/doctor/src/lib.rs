//! Names the cause behind a JetStream consumer's counters.
//!
//! A [`Diagnosis`] is a pure function of [`Evidence`], which comes from saved output or from a
//! read-only [`Observation`] of a server.
//!
//! ```
//! use ackwise_doctor::{Code, Diagnosis, Known};
//!
//! let info = r#"{"num_pending": 18240, "num_ack_pending": 64, "max_ack_pending": 64}"#;
//! let evidence = ackwise_snapshot::Saved::parse(info)?.into();
//! let diagnosis = Diagnosis::of(&evidence, Known::default());
//! assert_eq!(diagnosis.consumers[0].findings[0].code, Code::WindowFull);
//! # Ok::<(), ackwise_snapshot::Error>(())
//! ```

mod case;
mod diagnosis;
pub mod drill;
mod error;
mod evidence;
mod failures;
mod finding;
mod flow;
mod folder;
mod live;
mod profile;
mod recovery;
mod render;
mod rules;
mod sample;
mod settings;
mod trend;
mod words;

pub use diagnosis::{Diagnosed, Diagnosis, Reading, Verdict};
pub use error::Error;
pub use evidence::{Evidence, Known};
pub use failures::Failures;
pub use finding::{Cause, Code, Finding, Severity};
pub use flow::Flow;
pub use folder::Folder;
pub use live::{Observation, Scope};
pub use profile::Profile;
pub use recovery::{Check, Recovery};
pub use sample::Sample;
pub use settings::Settings;
pub use trend::Trend;
