//! A comparison, with room for every metric of every candidate.

use super::blocks;
use super::details::MOST_IN_FULL;
use crate::comparison::{detail, heading, key, overview};
use crate::text::inert;
use ackwise_experiment::compare::Comparison;
use maud::{Markup, html};

pub(super) fn verdicts(comparison: &Comparison) -> Markup {
    let pairs = &comparison.pairs;
    let details = pairs.iter().map(detail);
    html! {
        section #compared {
            @if pairs.len() > 1 {
                h2 { (inert(&heading(comparison))) }
                (blocks::table(&overview(pairs)))
            }
            @if pairs.len() <= MOST_IN_FULL { @for pair in details {
                @let body = html! { @for each in &pair.blocks { (blocks::block(each)) } };
                @if pairs.len() == 1 {
                    h2 { (inert(&pair.title)) } (body)
                } @else {
                    details { summary { (inert(&pair.title)) } (body) }
                }
            } }
            p.quiet { (inert(&key(comparison))) }
        }
    }
}
