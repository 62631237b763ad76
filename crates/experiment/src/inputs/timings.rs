//! A column of durations, as a spreadsheet or a script saves it.

use crate::scenario::Samples;
use crate::scenario::units::LONGEST;
use crate::{Nanos, nanos};
use ackwise_snapshot::duration;

const MOST_ROWS: usize = 2_000_000;
/// The rows that decide the separator and the column.
const PREVIEW: usize = 200;
const SUMMARY_LABELS: [&str; 6] = ["total", "grand total", "sum", "average", "mean", "median"];
/// What scripts and spreadsheets write in place of a number.
const NO_VALUE: [&str; 8] = ["nan", "inf", "infinity", "n/a", "#n/a", "na", "null", "none"];
const DURATION_WORDS: [&str; 5] = ["duration", "latency", "elapsed", "took", "runtime"];

struct Row {
    line: u64,
    cells: Vec<String>,
}

impl Row {
    fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    fn has_value(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }

    fn is_summary(&self) -> bool {
        let label = self.cells.iter().find(|cell| !cell.is_empty());
        label.is_some_and(|l| {
            SUMMARY_LABELS.contains(&l.trim_end_matches(':').to_lowercase().as_str())
        })
    }
}

pub(super) fn parse(text: &str, options: &Samples) -> Result<Vec<Nanos>, String> {
    let mut rows = rows(text, separator(text));
    let preview: Vec<Row> = rows.by_ref().take(PREVIEW).collect();
    let first = preview.iter().position(Row::has_value).ok_or("it holds no durations")?;
    // A first measurement that is missing or damaged must not pass for the header.
    let heads_values = |row: &Row| {
        let mut columns = preview[first].cells.iter().zip(&row.cells);
        columns.any(|(below, cell)| is_value(below) && is_heading(cell))
    };
    let header = preview[..first].iter().rposition(heads_values);
    let first = header.map_or(first, |header| header + 1);
    let header = header.map(|header| &preview[header]);
    let column = pick_column(header, &preview[first..], options.column.as_deref())?;
    let heading = header.map_or("", |header| header.cell(column)).to_owned();
    let unit = match &options.unit {
        Some(unit) => Some(unit_nanos(unit).ok_or("`unit` is one of ns, us, ms, s and m")?),
        None => heading_unit(&heading),
    };

    let mut cells: Vec<(u64, String)> = Vec::new();
    for row in preview.into_iter().skip(first).chain(rows) {
        let cell = row.cell(column);
        // Joined exports repeat the header.
        if !cell.is_empty() && !row.is_summary() && cell != heading {
            cells.push((row.line, cell.to_owned()));
        }
        if cells.len() > MOST_ROWS {
            return Err(format!("the limit is {MOST_ROWS} durations; take a random sample"));
        }
    }
    let mark = decimal_mark(&cells)?;
    let read = |(line, cell): &(u64, String)| {
        read_cell(cell, mark, unit).map_err(|problem| format!("line {line}: {cell:?} {problem}"))
    };
    if cells.is_empty() {
        Err("the column is empty".into())
    } else {
        cells.iter().map(read).collect()
    }
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    // Flexible rows of valid text cannot fail to parse.
    let rows = reader.into_records().flatten().map(|record| Row {
        line: record.position().map_or(0, csv::Position::line),
        cells: record.iter().map(str::to_owned).collect(),
    });
    rows.filter(|row| {
        row.cells.iter().any(|cell| !cell.is_empty()) && !row.cell(0).starts_with("sep=")
    })
}

/// The separator that splits most rows, and the header as well: under a heading of one cell,
/// `12,5` is a number.
fn separator(text: &str) -> u8 {
    let splits = |separator: &u8| {
        let preview: Vec<Row> = rows(text, *separator).take(PREVIEW).collect();
        let Some(first) = preview.iter().position(Row::has_value) else { return false };
        let split = |row: &&Row| row.cells.len() > 1;
        let data = &preview[first..];
        data.iter().filter(split).count() * 2 > data.len()
            && preview[..first].last().is_none_or(|header| split(&header))
    };
    b"\t;|,".iter().copied().find(splits).unwrap_or(b'\t')
}

fn pick_column(header: Option<&Row>, data: &[Row], wanted: Option<&str>) -> Result<usize, String> {
    let heading = |column| header.map_or("", |header| header.cell(column));
    let width = data.iter().map(|row| row.cells.len()).max().unwrap_or(0);
    let names = |columns: &[usize]| {
        let name = |&column: &usize| match heading(column) {
            "" => format!("\"{}\"", column + 1),
            heading => format!("{heading:?}"),
        };
        columns.iter().take(20).map(name).collect::<Vec<_>>().join(", ")
    };
    let mut columns: Vec<usize> = (0..width).collect();
    if let Some(wanted) = wanted.map(|wanted| wanted.trim().to_lowercase()) {
        let named = columns.iter().copied().find(|&c| heading(c).to_lowercase() == wanted);
        let numbered = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&c| c < width);
        let missing = || format!("it has no column {wanted:?}, only {}", names(&columns));
        return named.or_else(numbered).ok_or_else(missing);
    }
    columns.retain(|&column| data.iter().any(|row| is_value(row.cell(column))));
    let timed = |&column: &usize| {
        let name = heading(column).to_lowercase();
        let named =
            heading_unit(&name).is_some() || DURATION_WORDS.iter().any(|w| name.contains(w));
        let has_units = data.iter().any(|row| unit_nanos(split_unit(row.cell(column)).1).is_some());
        (named || has_units) && !name.contains("stamp")
    };
    let likely: Vec<usize> = columns.iter().copied().filter(timed).collect();
    match (likely.as_slice(), columns.as_slice()) {
        ([only], _) | (_, [only]) => Ok(*only),
        _ => {
            Err(format!("several columns hold numbers; set `column` to one of {}", names(&columns)))
        }
    }
}

/// Splits `12.5 ms` into its number and its unit.
fn split_unit(cell: &str) -> (&str, &str) {
    let number = cell.trim_end_matches(char::is_alphabetic);
    (number.trim_end(), &cell[number.len()..])
}

fn is_value(cell: &str) -> bool {
    let (number, unit) = split_unit(cell);
    let numeric = [',', '.'].iter().any(|&mark| read_number(number, mark).is_some());
    numeric && (unit.is_empty() || unit_nanos(unit).is_some()) || duration::parse(cell).is_ok()
}

fn is_heading(cell: &str) -> bool {
    let word = cell.trim_start_matches('-').to_lowercase();
    let is_error = word.starts_with('#') && word.ends_with(['!', '?']);
    word.contains(char::is_alphabetic)
        && !is_error
        && !word.starts_with(char::is_numeric)
        && !NO_VALUE.contains(&word.as_str())
}

fn unit_nanos(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().as_str() {
        "ns" | "nanos" | "nanoseconds" => 1.0,
        "us" | "µs" | "μs" | "usec" | "micros" | "microseconds" => 1e3,
        "ms" | "msec" | "millis" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "seconds" => 1e9,
        "m" | "mins" | "minutes" => 60e9,
        _ => return None,
    })
}

/// The unit in `duration_ms`, `Time (s)` or `elapsedMs`.
fn heading_unit(heading: &str) -> Option<f64> {
    let last = heading.rsplit(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())?;
    let hump =
        last.rfind(char::is_uppercase).filter(|&at| last[..at].ends_with(char::is_lowercase));
    unit_nanos(last).or_else(|| unit_nanos(&last[hump?..]))
}

/// Reads a number whose other marks, if any, group thousands.
fn read_number(text: &str, mark: char) -> Option<f64> {
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split([',', '.', ' ', '\'', '’', '\u{a0}', '\u{202f}']).collect();
    let grouped = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    if groups.len() > 1 && !(grouped && groups[1..].iter().all(|group| group.len() == 3)) {
        return None;
    }
    let plain = if fraction.is_empty() {
        groups.concat()
    } else {
        format!("{}.{fraction}", groups.concat())
    };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Whether the column writes `1.5` or `1,5`. `1,234` alone could be either.
fn decimal_mark(cells: &[(u64, String)]) -> Result<char, String> {
    let reads = |cell: &str, mark| read_number(split_unit(cell).0, mark).is_some();
    for (_, cell) in cells {
        match (reads(cell, '.'), reads(cell, ',')) {
            (true, false) => return Ok('.'),
            (false, true) => return Ok(','),
            _ => {}
        }
    }
    // Decimal places are written throughout a column, while small numbers have no thousands mark.
    let marked = |mark| cells.iter().find(|(_, cell)| cell.contains(mark) && reads(cell, mark));
    let all_dotted = cells.iter().all(|(_, cell)| cell.contains('.'));
    match marked(',').or(marked('.').filter(|_| !all_dotted)) {
        None => Ok('.'),
        Some((line, cell)) => Err(format!(
            "line {line}: the mark in {cell:?} may separate decimals or thousands; \
             save the column with no thousands marks and one decimal place"
        )),
    }
}

fn read_cell(cell: &str, mark: char, default_unit: Option<f64>) -> Result<Nanos, &'static str> {
    let (number, unit) = split_unit(cell);
    let time = match (read_number(number, mark), unit_nanos(unit)) {
        (Some(number), Some(unit)) => number * unit,
        (Some(number), None) if unit.is_empty() => {
            number
                * default_unit.ok_or("has no unit; add `unit = \"ms\"`, or whichever is right")?
        }
        _ => nanos(duration::parse(cell).map_err(|_| "is not a duration")?) as f64,
    };
    if (0.0..=nanos(LONGEST) as f64).contains(&time) {
        Ok(time.round() as Nanos)
    } else {
        Err("is negative or longer than 7 days; check the column and the unit")
    }
}
