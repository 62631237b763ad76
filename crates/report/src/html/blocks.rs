//! The blocks of a page, as HTML.

use crate::table::Whisker;
use crate::text::{inert, inert_lines};
use crate::{Block, Cell, Column, Note, Section, Table, Tone};
use maud::{Markup, html};

pub(super) fn class(tone: Tone) -> Option<&'static str> {
    match tone {
        Tone::Plain => None,
        Tone::Good => Some("good"),
        Tone::Unsure => Some("unsure"),
        Tone::Bad => Some("bad"),
    }
}

pub(super) fn section(section: &Section) -> Markup {
    html! {
        @if !section.blocks.is_empty() {
            section {
                @if !section.title.is_empty() { h2 { (inert(&section.title)) } }
                @for each in &section.blocks { (block(each)) }
            }
        }
    }
}

pub(super) fn block(block: &Block) -> Markup {
    match block {
        Block::Text(text) => html! { p { (inert(text)) } },
        Block::Code(text) => code(text),
        Block::Notes(all) => notes(all),
        Block::Table(rows) => table(rows),
        Block::Chart(chart) => chart.figure().inline(),
    }
}

pub(super) fn code(text: &str) -> Markup {
    html! { pre { (inert_lines(text)) } }
}

pub(super) fn notes(notes: &[Note]) -> Markup {
    html! {
        dl { @for note in notes {
            dt { (inert(&note.label)) }
            dd class=[class(note.tone)] { (inert(&note.text)) }
        } }
    }
}

pub(super) fn table(table: &Table) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for column in &table.columns {
                th class=[(!column.figures).then_some("t")] title=[&column.hint] {
                    button { (inert(&column.title)) }
                }
            } } }
            tbody { @for row in &table.rows {
                tr { @for (each, column) in row.iter().zip(&table.columns) { (cell(each, column)) } }
            } }
        } }
    }
}

fn cell(cell: &Cell, column: &Column) -> Markup {
    let classes = [(!column.figures).then_some("t"), class(cell.tone)];
    let classes = classes.into_iter().flatten().collect::<Vec<_>>().join(" ");
    html! {
        td class=[(!classes.is_empty()).then_some(classes)] data-n=[cell.order.map(|n| n as f32)] {
            @if let Some(change) = cell.whisker { (whisker(change)) }
            (inert(&cell.text))
            @if let Some(detail) = &cell.detail { " " small { (inert(detail)) } }
        }
    }
}

/// Each row has its own scale, on which the margin is a band.
fn whisker(Whisker { low, value, high, margin }: Whisker) -> Markup {
    let reach = (2.5 * margin).max(1.1 * low.abs().max(high.abs())).max(1e-9);
    let reach = reach.min(f64::MAX);
    let x = |amount: f64| (600.0 + 560.0 * (amount / reach).clamp(-1.0, 1.0)).round() / 10.0;
    html! {
        svg.whisker width="120" height="14" aria-hidden="true" {
            rect x=(x(-margin) - 0.5) width=((x(margin) - x(-margin) + 1.0).round()) height="14" {}
            line x1=(x(low)) x2=(x(high)) y1="7" y2="7" {}
            circle cx=(x(value)) cy="7" r="4" {}
        }
    }
}
