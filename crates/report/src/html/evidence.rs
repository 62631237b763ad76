//! A result's cases: the table, the reasons and the pictures.

use super::{blocks, details};
use crate::cases::{self, Lineup};
use crate::summary;
use crate::text::inert;
use ackwise_experiment::result::{Engine, Results};
use maud::{Markup, html};

/// `compared` goes between the table and the pictures.
pub(super) fn evidence(results: &Results, compared: Option<Markup>) -> Markup {
    if results.cases.is_empty() {
        return html! {};
    }
    let lineup = Lineup::new(&results.cases);
    // A reader who lands in the middle, or a cropped screenshot, must not take these for measurements.
    let heading = |text: &str| {
        html! {
            h2 {
                (text)
                @if results.engine == Engine::Model { " " span.tag { "predicted" } }
                @if results.speedup != 1.0 { " " span.tag { "compressed time" } }
            }
        }
    };
    let heat_maps = cases::heat_maps(&results.cases);
    let timelines = cases::timelines(&lineup);
    html! {
        section #cases {
            (heading("Cases"))
            (blocks::table(&summary::table(results, true)))
            @if let Some(key) = summary::key(results, true) { p.quiet { (key) } }
            (blocks::notes(&summary::notes(results, true)))
        }
        (compared.unwrap_or_default())
        section #lines {
            (heading("Latency, goodput and counters"))
            @if results.cases.len() > 1 {
                ul.legend #key {
                    @for (number, (case, class)) in (1..).zip(lineup.cases.iter().zip(&lineup.classes)) {
                        li class=(class) { (number) ". " (inert(&case.name)) }
                    }
                }
                p.quiet.scripted { "Choose rows of the table to colour their lines. Point at a name or a line to single it out." }
            }
            @if let Some(figure) = cases::percentiles(&lineup) { (figure.inline()) }
            div.grid { @for (_, figure) in &timelines { (figure.inline()) } }
            @if !timelines.is_empty() && results.cases.iter().any(|case| case.runs.len() > 1) {
                p.quiet { "Charts over time show the first run of each case." }
            }
        }
        @if !heat_maps.is_empty() {
            section #heat {
                (heading("Two settings at a time"))
                p.quiet { (cases::HEAT_KEY) }
                div.tabs.scripted { @for (metric, _) in &heat_maps { button { (metric) } } }
                @for (_, maps) in &heat_maps {
                    div.grid.tab { @for map in maps { (map.inline()) } }
                }
            }
        }
        section {
            (heading("Repeated work"))
            @match cases::causes(&results.cases) {
                Some(figure) => (figure.inline()),
                None => p.quiet { "No redelivery was counted." },
            }
        }
        section { (heading("Each case in full")) (details::details(&results.cases)) }
    }
}
