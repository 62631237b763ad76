//! A page for a pull request.

use crate::text::{inert, inert_lines};
use crate::{Block, Cell, Column, Note, Page, Table, Tone};

impl Page {
    /// The page as GitHub-flavoured Markdown, verdict first.
    pub fn markdown(&self) -> String {
        let mut parts = vec![
            format!("### {}", escape(&self.title)),
            format!("**{}**", escape(&self.verdict)),
            escape(&self.facts.join(" ")),
        ];
        for section in &self.sections {
            let blocks: Vec<String> = section.blocks.iter().filter_map(block).collect();
            if !blocks.is_empty() && !section.title.is_empty() {
                parts.push(format!("#### {}", escape(&section.title)));
            }
            parts.extend(blocks);
        }
        parts.join("\n\n")
    }
}

fn block(block: &Block) -> Option<String> {
    let text = match block {
        Block::Text(text) => escape(text),
        Block::Code(code) => {
            let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(3.max(longest + 1));
            format!("{fence}\n{}\n{fence}", inert_lines(code))
        }
        Block::Notes(notes) => notes.iter().map(note).collect::<Vec<_>>().join("\n"),
        Block::Table(rows) => table(rows),
        Block::Chart(_) => String::new(),
    };
    (!text.is_empty()).then_some(text)
}

fn note(note: &Note) -> String {
    match escape(&note.label).as_str() {
        "" => format!("  - {}", escape(&note.text)),
        label => format!("- **{label}:** {}", escape(&note.text)),
    }
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = |column: &Column| if column.figures { "--:" } else { ":--" }.to_owned();
    let cell = |cell: &Cell| {
        let stress = if cell.tone == Tone::Bad && !cell.text.is_empty() { "**" } else { "" };
        let detail = cell.detail.as_ref().map(|detail| format!(" <sub>{}</sub>", escape(detail)));
        format!("{stress}{}{stress}{}", escape(&cell.text), detail.unwrap_or_default())
    };
    let head = [
        line(table.columns.iter().map(|column| escape(&column.title)).collect()),
        line(table.columns.iter().map(rule).collect()),
    ];
    let rows = table.rows.iter().map(|row| line(row.iter().map(cell).collect()));
    head.into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

/// Keeps text from becoming markup, a link, a mention or a reference to an issue.
fn escape(text: &str) -> String {
    /// A backslash does not stop a forge from linking, but an invisible joiner does.
    const JOINER: &str = "&#8288;";
    let text = inert(text);
    let text = text.trim();
    let mut escaped = String::with_capacity(text.len());
    for (at, character) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + character.len_utf8()..]);
        let within_word =
            before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        match character {
            '_' if within_word => escaped.push('_'),
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '#' => {
                escaped.extend(['\\', character]);
            }
            '-' | '+' if at == 0 && after.starts_with([' ', '-']) => {
                escaped.extend(['\\', character]);
            }
            _ => escaped.push(character),
        }
        let would_link = match character {
            '@' | '#' => !after.is_empty(),
            ':' => after.starts_with("//"),
            'w' | 'W' => after.starts_with('.') && before.ends_with(['w', 'W']),
            _ => false,
        };
        escaped += if would_link { JOINER } else { "" };
    }
    escaped
}
