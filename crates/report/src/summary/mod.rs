//! The page of a result: what was run, a row for each case, and why each did as it did.

mod cases;
mod facts;
mod histogram;
mod merge;
mod notes;
mod verdict;

pub(crate) use cases::{key, table};
pub use facts::{facts, title};
pub(crate) use notes::{notes, remarks};
pub(crate) use verdict::status;

use crate::{Block, Page, Section, comparison};
use ackwise_experiment::result::Results;

/// The page of a result, for a terminal or a pull request. [`report`](crate::report) shows more.
pub fn summary(results: &Results) -> Page {
    let mut page = head(results);
    if !results.cases.is_empty() {
        let table = [Block::Table(table(results, false))].into_iter();
        page.sections = vec![
            Section::new("", table.chain(key(results, false).map(Block::Text))),
            Section::new("", histogram::histogram(results).map(Block::Code)),
            Section::new("", [Block::Notes(notes(results, false))]),
        ];
        page.sections
            .extend(comparison::carried(results).iter().map(|c| comparison::listing(c, false)));
    }
    page
}

/// A result's title, verdict and facts.
pub(crate) fn head(results: &Results) -> Page {
    let (tone, verdict) = verdict::verdict(results);
    Page { title: title(results), tone, verdict, facts: facts(results), sections: Vec::new() }
}
