//! The names and subjects that derive from a source stream's name.

use crate::Origin;

const NO_DOMAIN: &str = "_";

/// The name of the dead-letter stream of `source`.
pub fn stream_name(source: &str) -> String {
    format!("ACKWISE_DLQ_{source}")
}

/// The name of the stream in which the advisory service captures what no other stream does.
pub fn advisory_stream_name(source: &str, consumer: &str) -> String {
    format!("ACKWISE_ADVISORIES_{consumer}@{source}")
}

/// The one subject of a stream of ours. Subjects cross leaf-node links, so it names the domain:
/// otherwise two domains with a stream of the same name would store each other's messages.
pub(crate) fn stream_subject(kind: &str, source: &str, domain: Option<&str>) -> String {
    format!("ackwise.{kind}.{source}.{}.>", domain.unwrap_or(NO_DOMAIN))
}

/// The subjects inside a dead-letter stream.
#[derive(Debug)]
pub(crate) struct Subjects {
    domain: String,
    entries: String,
    parts: String,
}

impl Subjects {
    /// `None` unless the stream's subjects are those of [`stream_subject`].
    pub(crate) fn of(source: &str, subjects: &[String]) -> Option<Self> {
        let [subject] = subjects else { return None };
        let domain = subject.strip_prefix(&format!("ackwise.dlq.{source}."))?.strip_suffix(".>")?;
        let root = subject.trim_end_matches('>');
        Some(Self {
            domain: domain.to_owned(),
            entries: format!("{root}entry."),
            parts: format!("{root}part."),
        })
    }

    pub(crate) fn domain(&self) -> &str {
        &self.domain
    }

    pub(crate) fn has_domain(&self) -> bool {
        self.domain != NO_DOMAIN
    }

    /// One subject for each message, so that the server can refuse a second copy. `epoch` is the
    /// source's creation time, since a stream created again reuses sequences.
    pub(crate) fn entry(&self, epoch: i64, origin: &Origin) -> String {
        format!("{}{}.{epoch}.{}", self.entries, origin.consumer, origin.sequence)
    }

    /// What the subjects of an entry's parts begin with.
    pub(crate) fn parts_of(&self, entry: &str) -> String {
        format!("{}{}.", self.parts, entry.strip_prefix(&self.entries).unwrap_or(entry))
    }

    pub(crate) fn all_entries(&self) -> String {
        format!("{}>", self.entries)
    }

    pub(crate) fn all_parts(&self) -> String {
        format!("{}>", self.parts)
    }

    pub(crate) fn is_part(&self, subject: &str) -> bool {
        subject.starts_with(&self.parts)
    }
}
