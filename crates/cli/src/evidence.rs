//! The options by which `doctor`, `init` and `drill` get at a consumer.

use crate::exit::Failure;
use crate::values::positive;
use ackwise_doctor::{Error, Evidence, Folder, Known};
use ackwise_snapshot::Saved;
use anyhow::Context as _;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

/// Long enough to see a trend, short enough for someone on call.
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct SourceArgs {
    /// The stream
    pub(crate) stream: Option<String>,
    /// The consumer
    pub(crate) consumer: Option<String>,
    /// Read saved output in place of a server: consumer or stream info as JSON or text, a
    /// configuration, /jsz, NACK YAML, or a folder from `doctor --out`. "-" is standard input
    #[arg(long, value_name = "FILE", num_args = 0.., default_missing_value = "-")]
    pub(crate) from: Vec<PathBuf>,
}

impl SourceArgs {
    /// Reads the `--from` files, or else standard input, and keeps the consumers that were named.
    pub(crate) fn read(&self) -> Result<Evidence, Failure> {
        let mut evidence = match self.from.as_slice() {
            [folder] if folder.is_dir() => Folder::at(folder).evidence().map_err(blame)?,
            [] => read_files(&["-".into()])?,
            files => read_files(files)?,
        };
        if let Some(stream) = &self.stream {
            evidence.narrow(stream, self.consumer.as_deref());
        }
        Ok(evidence)
    }
}

fn read_files(paths: &[PathBuf]) -> Result<Evidence, Failure> {
    use ackwise_snapshot::Error::{Api, EmptyListing};
    let mut saved = Saved::default();
    for path in paths {
        let (name, read) = match path.to_str() {
            Some("-") => ("standard input".into(), Saved::read(io::stdin().lock())),
            _ => (path.display().to_string(), Saved::read_file(path)),
        };
        match read {
            // The server's own word that it has nothing is missing data, and not a bad file.
            Err(error @ (Api { .. } | EmptyListing)) => {
                return Ok(Evidence::missing(format_args!("{name}: {error}")));
            }
            other => saved.append(other.context(name).map_err(Failure::bad_input)?),
        }
    }
    Ok(saved.into())
}

#[derive(clap::Args)]
pub(crate) struct KnownArgs {
    /// The time between the two snapshots; with --from, for output that carries no time [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    interval: Option<Duration>,
    /// Handlers that can run at once, over all workers
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    slots: Option<u32>,
    /// How long a handler takes
    #[arg(long, value_name = "DURATION", value_parser = positive)]
    handler_time: Option<Duration>,
}

impl KnownArgs {
    pub(crate) fn known(&self) -> Known {
        Known { slots: self.slots, handler_time: self.handler_time, interval: self.interval }
    }

    pub(crate) fn interval(&self) -> Duration {
        self.interval.unwrap_or(INTERVAL)
    }
}

/// Gives the doctor's error its exit code.
pub(crate) fn blame(error: Error) -> Failure {
    match error {
        Error::Invalid(_) | Error::Folder { .. } => Failure::bad_input(error),
        _ => error.into(),
    }
}
