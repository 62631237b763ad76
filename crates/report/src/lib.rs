//! Shows a result: in a terminal, as Markdown, as CSV, and as one HTML file.
//!
//! An answer is a [`Page`]: a verdict, then sections of text, tables and charts. A page is built
//! once and rendered for each reader. [`summary`] builds the page of a result; a command with an
//! answer of its own builds another, and passes the result to [`Page::html`] to have the cases
//! drawn below it.
//!
//! Every string in a page is plain text. Each renderer escapes it for its own medium.

mod cases;
mod comparison;
mod csv;
mod figure;
mod html;
mod page;
mod render;
mod summary;
mod table;
mod text;

pub use cases::pictures;
pub use comparison::comparison;
pub use csv::csv;
pub use figure::{Axis, Chart, Mark, Series, Stroke};
pub use html::{compared, report};
pub use page::{Block, Note, Page, Section, Tone};
pub use summary::{facts, summary, title};
pub use table::{Cell, Column, Table};

/// Near the start of every HTML and SVG file of this crate, so that one can be told from a user's.
pub const SIGNATURE: &str = "<!-- Drawn by Ackwise -->";
