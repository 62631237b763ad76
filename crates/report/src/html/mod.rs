//! One HTML file that opens offline.

mod blocks;
mod details;
mod evidence;
mod rerun;
mod verdicts;

use crate::text::inert;
use crate::{Page, comparison, figure, summary};
use ackwise_experiment::compare::Comparison;
use ackwise_experiment::result::{Engine, Results};
use maud::{DOCTYPE, Markup, PreEscaped, html};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
/// The page loads nothing, whatever it is made to hold.
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";

/// The report of a result, with the comparison against its baseline if it has one and repeats.
pub fn report(results: &Results) -> String {
    let carried = comparison::carried(results).map(|carried| verdicts::verdicts(&carried));
    summary::head(results).document(&html! {
        (evidence::evidence(results, carried))
        (rerun::rerun(results, "Run it again", &[]))
    })
}

/// The report of a comparison: within `baseline`, or between it and `candidate`.
pub fn compared(
    comparison: &Comparison,
    baseline: &Results,
    candidate: Option<&Results>,
) -> String {
    let page = Page { sections: Vec::new(), ..crate::comparison(comparison, baseline, candidate) };
    page.document(&html! {
        (verdicts::verdicts(comparison))
        @if let Some(candidate) = candidate {
            (evidence::evidence(&side_by_side(baseline, candidate), None))
            (rerun::rerun(baseline, "Run the baseline again", &[]))
            (rerun::rerun(candidate, "Run the candidate again", &[]))
        } @else {
            (evidence::evidence(baseline, None))
            (rerun::rerun(baseline, "Run it again", &[]))
        }
    })
}

/// The cases of two results as one, each named for its side.
fn side_by_side(baseline: &Results, candidate: &Results) -> Results {
    let mut both = Results { cases: Vec::new(), ..baseline.clone() };
    for (side, results) in [("baseline", baseline), ("candidate", candidate)] {
        let engine = match results.engine {
            _ if baseline.engine == candidate.engine => "",
            Engine::Model => ", predicted",
            Engine::Live => ", measured",
        };
        both.cases.extend(results.cases.iter().cloned().map(|mut case| {
            case.name = format!("{side}{engine}: {}", case.name);
            case.settings.clear();
            case
        }));
    }
    if baseline.engine != candidate.engine {
        both.engine = Engine::Live;
    }
    both.speedup = baseline.speedup.max(candidate.speedup);
    both
}

impl Page {
    /// The page as one HTML file, with the cases of `results` drawn below its own sections.
    /// `command` is the subcommand that gave the answer and its own options, to run it again.
    pub fn html(&self, results: &Results, command: &[String]) -> String {
        self.document(&html! {
            (evidence::evidence(results, None))
            (rerun::rerun(results, "Run it again", command))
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
