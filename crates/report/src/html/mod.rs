//! One HTML file that opens offline.

mod blocks;
mod details;
mod evidence;
mod rerun;

use crate::text::inert;
use crate::{Page, comparison, figure, summary};
use ackwise_experiment::result::Results;
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The page loads nothing, whatever it is made to hold.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The report of a result, with the comparison against its baseline if it has one and repeats.
pub fn report(results: &Results) -> String {
    let carried = comparison::carried(results);
    let sections = carried.iter().flat_map(|carried| comparison::sections(carried, true));
    let compared = html! { @for section in sections { (blocks::section(&section)) } };
    summary::head(results).document(
        &html! { (evidence::evidence(results, &compared)) (rerun::rerun(results, "Run it again")) },
    )
}

/// The page of a comparison between two results, with their cases drawn side by side.
pub fn compared(page: &Page, baseline: &Results, candidate: &Results) -> String {
    let mut both = Results { cases: Vec::new(), ..baseline.clone() };
    for (side, results) in [("baseline", baseline), ("candidate", candidate)] {
        both.cases.extend(results.cases.iter().cloned().map(|mut case| {
            case.name = format!("{side}: {}", case.name);
            case.settings.clear();
            case
        }));
    }
    page.document(&html! {
        (evidence::evidence(&both, &html! {}))
        (rerun::rerun(baseline, "Run the baseline again"))
        (rerun::rerun(candidate, "Run the candidate again"))
    })
}

impl Page {
    /// The page as one HTML file. Given `results`, their cases are drawn below its own sections.
    pub fn html(&self, results: Option<&Results>) -> String {
        self.document(&html! {
            @if let Some(results) = results {
                (evidence::evidence(results, &html! {}))
                (rerun::rerun(results, "Run it again"))
            }
        })
    }

    fn document(&self, below: &Markup) -> String {
        let document = html! {
            (DOCTYPE) (PreEscaped(crate::SIGNATURE))
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    link rel="icon" href="data:,";
                    title { (inert(&self.title)) " · Ackwise" }
                    style { (PreEscaped(figure::STYLE)) (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        p.brand { "Ackwise" }
                        h1 { (inert(&self.title)) }
                        p #verdict class=[blocks::class(self.tone)] { (inert(&self.verdict)) }
                        p.quiet { (inert(&self.facts.join(" "))) }
                    }
                    main {
                        @for section in &self.sections { (blocks::section(section)) }
                        (below)
                    }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        };
        document.into_string() + "\n"
    }
}
