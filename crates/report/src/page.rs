//! An answer, before it is rendered for a terminal, a pull request or a browser.

use crate::{Chart, Table};

/// A verdict, and the sections that support it.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// What was asked.
    pub title: String,
    /// What kind of news the verdict is.
    pub tone: Tone,
    /// The answer, in a sentence or two.
    pub verdict: String,
    /// What was measured, and on what. See [`facts`](crate::facts).
    pub facts: Vec<String>,
    /// The evidence.
    pub sections: Vec<Section>,
}

/// What kind of news something is. Words must say it too: colour alone reaches only some readers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    /// Neither good nor bad.
    #[default]
    Plain,
    /// Passed, or better.
    Good,
    /// Could not tell, or worth a second look.
    Unsure,
    /// Failed, or worse.
    Bad,
}

/// Blocks under a heading.
#[derive(Clone, Debug)]
pub struct Section {
    /// The heading; empty for none.
    pub title: String,
    /// The content.
    pub blocks: Vec<Block>,
}

impl Section {
    /// A section. One without blocks is left out.
    pub fn new(title: impl Into<String>, blocks: impl IntoIterator<Item = Block>) -> Self {
        Self { title: title.into(), blocks: blocks.into_iter().collect() }
    }
}

/// A piece of a section.
#[derive(Clone, Debug)]
pub enum Block {
    /// A paragraph.
    Text(String),
    /// Lines to copy, such as a command. They are never wrapped.
    Code(String),
    /// Labelled sentences.
    Notes(Vec<Note>),
    /// A table, which a browser can sort.
    Table(Table),
    /// A chart. Only HTML shows it.
    Chart(Chart),
}

/// A sentence about something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// What it is about, in a word or two.
    pub label: String,
    /// The sentence.
    pub text: String,
    /// What kind of news it is.
    pub tone: Tone,
}

impl Note {
    /// A note that is neither good nor bad.
    pub fn new(label: impl Into<String>, text: impl Into<String>) -> Self {
        Self { label: label.into(), text: text.into(), tone: Tone::Plain }
    }

    /// The same note in another tone.
    pub fn toned(self, tone: Tone) -> Self {
        Self { tone, ..self }
    }
}
