//! One HTML file that opens offline.

mod blocks;

use crate::text::inert;
use crate::{Page, figure, summary};
use ackwise_experiment::result::Results;
use maud::{DOCTYPE, PreEscaped, html};

/// The report of a result.
pub fn report(results: &Results) -> String {
    summary::head(results).html(Some(results))
}

impl Page {
    /// The page as one HTML file. Given `results`, their cases are drawn below its own sections.
    pub fn html(&self, results: Option<&Results>) -> String {
        let cases = results.map(summary).unwrap_or_default();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    title { (inert(&self.title)) }
                    style { (PreEscaped(figure::STYLE)) }
                }
                body {
                    h1 { (inert(&self.title)) }
                    p { (inert(&self.verdict)) }
                    p { (inert(&self.facts.join(" "))) }
                    @for section in self.sections.iter().chain(&cases.sections) { (blocks::section(section)) }
                }
            }
        };
        page.into_string()
    }
}
