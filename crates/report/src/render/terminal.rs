//! A page for a terminal of 100 columns.

use crate::text::{inert_lines, shorten};
use crate::{Block, Cell, Note, Page, Table};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Width, presets};

const WIDTH: u16 = 100;
const GAP: u16 = 2;
const WIDEST_LABEL: u16 = 26;

impl Page {
    /// The page for a terminal. The verdict comes last, where the eye lands.
    pub fn terminal(&self) -> String {
        let head = [self.title.as_str()].into_iter().chain(self.facts.iter().map(String::as_str));
        let mut parts = vec![head.map(paragraph).collect::<Vec<_>>().join("\n")];
        for section in &self.sections {
            let blocks: Vec<String> = section.blocks.iter().filter_map(block).collect();
            match (section.title.as_str(), blocks.join("\n\n")) {
                (_, body) if body.is_empty() => {}
                ("", body) => parts.push(body),
                (title, body) => parts.push(format!("{}\n{body}", paragraph(title))),
            }
        }
        parts.push(paragraph(&self.verdict));
        parts.join("\n\n")
    }
}

fn block(block: &Block) -> Option<String> {
    let text = match block {
        Block::Text(text) => paragraph(text),
        Block::Code(code) => inert_lines(code),
        Block::Notes(all) => notes(all),
        Block::Table(rows) => table(rows),
        Block::Chart(_) => String::new(),
    };
    (!text.is_empty()).then_some(text)
}

/// Text is cut where nobody would read on, which also bounds the work of wrapping it.
fn inert(text: &str) -> String {
    shorten(text, 2_000)
}

fn grid(rows: impl IntoIterator<Item = Vec<String>>) -> comfy_table::Table {
    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    grid.set_width(WIDTH).add_rows(rows);
    for (index, column) in grid.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { GAP }, 0));
    }
    grid
}

fn paragraph(text: &str) -> String {
    grid([vec![inert(text)]]).trim_fmt()
}

fn notes(notes: &[Note]) -> String {
    let mut grid = grid(notes.iter().map(|note| vec![inert(&note.label), inert(&note.text)]));
    grid.set_constraints([ColumnConstraint::UpperBoundary(Width::Fixed(WIDEST_LABEL))]);
    grid.trim_fmt()
}

fn table(table: &Table) -> String {
    let cell = |cell: &Cell| match &cell.detail {
        Some(detail) => format!("{}\n{}", inert(&cell.text), inert(detail)),
        None => inert(&cell.text),
    };
    let head = table.columns.iter().map(|column| inert(&column.title).replacen(' ', "\n", 1));
    let rows = table.rows.iter().map(|row| row.iter().map(cell).collect());
    let mut grid = grid(std::iter::once(head.collect()).chain(rows));
    let widths = grid.column_max_content_widths();
    let crowded = widths.iter().map(|&width| u32::from(width) + u32::from(GAP)).sum::<u32>()
        > u32::from(WIDTH + GAP);
    for (index, (column, shown)) in table.columns.iter().zip(grid.column_iter_mut()).enumerate() {
        if column.figures {
            shown.set_constraint(ColumnConstraint::ContentWidth);
            shown.set_cell_alignment(CellAlignment::Right);
            // Figures that are narrower than their title bring a gap of their own.
            let mut cells = table.rows.iter().filter_map(|row| row.get(index));
            if crowded
                && index > 0
                && cells.all(|cell| cell.text.chars().count() < widths[index].into())
            {
                shown.set_padding((1, 0));
            }
        }
    }
    grid.trim_fmt()
}
