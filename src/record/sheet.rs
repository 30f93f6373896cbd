//! CSV as a spreadsheet gives it back: any delimiter, decimal commas, title rows and empty ones.

use std::fmt::Display;
use std::str::FromStr;

/// What a sheet is expected to hold.
pub(crate) struct Columns<'a> {
    pub required: &'a [&'a str],
    /// Those that show how numbers are written.
    pub numeric: &'a [&'a str],
    pub numbers: Numbers,
    /// The column that a header stands for, if it is another word for one.
    pub alias: fn(&str) -> Option<&'static str>,
    /// The number of the first line, which is 0 if the user's file does not have it.
    pub first_line: u64,
}

/// What a sheet's numbers are, which can tell whether `1,024` has a thousands separator.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Numbers {
    Any,
    Whole,
    /// These may have a currency beside them.
    Prices,
}

impl<'a> Columns<'a> {
    pub fn new(required: &'a [&'a str], numeric: &'a [&'a str]) -> Self {
        Self { required, numeric, numbers: Numbers::Any, alias: |_| None, first_line: 1 }
    }
}

/// The rows under a header.
pub(crate) struct Sheet {
    numbers: Numbers,
    header: Vec<String>,
    /// The header as it is written.
    titles: Vec<String>,
    /// Each with its line number.
    rows: Vec<(u64, Vec<String>)>,
    /// None if no number shows which it is.
    decimal_mark: Option<char>,
}

/// One row of a sheet.
pub(crate) struct Line<'a> {
    sheet: &'a Sheet,
    pub number: u64,
    cells: &'a [String],
}

/// A header is looked for in this many rows.
const HEADER_WITHIN: usize = 100;

/// Headers match whatever their case, spaces and punctuation.
fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase())
}

fn canonical(name: &str) -> String {
    letters(name).collect()
}

impl Sheet {
    /// The sheet under the first row that names all the required columns, if there is one.
    pub fn find(text: &str, columns: &Columns) -> Result<Option<Self>, String> {
        let required: Vec<_> = columns.required.iter().map(|name| canonical(name)).collect();
        let name = |cell: &String| {
            let own = canonical(cell);
            (columns.alias)(&own).map_or(own, canonical)
        };
        let names = |cells: &[String]| cells.iter().map(name).collect::<Vec<_>>();
        for delimiter in *b",;\t|" {
            let mut reader = csv::ReaderBuilder::new();
            reader.delimiter(delimiter).has_headers(false).flexible(true);
            let reader = reader.from_reader(text.as_bytes());
            let mut line_at = line_counter(text.as_bytes(), columns.first_line);
            let mut records = reader.into_records().map_while(Result::ok).map(|record| {
                let cells: Vec<_> = record.iter().map(unguarded).collect();
                (line_at(record.position().map_or(0, |at| at.byte() as usize)), cells)
            });
            let mut candidates =
                records.by_ref().take(HEADER_WITHIN).map(|(_, cells)| (names(&cells), cells));
            let is_header =
                |(names, _): &(Vec<String>, _)| required.iter().all(|name| names.contains(name));
            let Some((header, titles)) = candidates.find(is_header) else { continue };
            let is_repeated = |name: &&String| header.iter().filter(|own| own == name).count() > 1;
            if let Some(twice) = required.iter().find(is_repeated) {
                return Err(format!("has two columns named {twice}; remove one"));
            }
            let is_data = |cells: &[String]| {
                let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
                filled > 0 && !cells[0].starts_with("# ") && names(cells) != header
            };
            let rows: Vec<_> = records.filter(|(_, cells)| is_data(cells)).collect();
            let width = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
            let is_long = |cells: &[String]| cells.iter().skip(width).any(|cell| !cell.is_empty());
            if let Some((line, _)) = rows.iter().find(|(_, cells)| is_long(cells)) {
                return Err(format!(
                    "line {line} has more cells than the header; if commas are decimal marks, save it with semicolons between the cells"
                ));
            }
            let mut sheet =
                Self { numbers: columns.numbers, header, titles, rows, decimal_mark: None };
            let shown = sheet.find_decimal_mark(columns.numeric)?;
            sheet.decimal_mark = shown.or_else(|| sheet.likely_mark(columns.numeric, delimiter));
            return Ok(Some(sheet));
        }
        Ok(None)
    }

    /// Each column's name for this program, and its title.
    pub fn columns(&self) -> impl Iterator<Item = (&str, &str)> {
        self.header.iter().zip(&self.titles).map(|(name, title)| (&**name, &**title))
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.rows.iter().map(|(number, cells)| Line { sheet: self, number: *number, cells })
    }

    fn find_decimal_mark(&self, numeric: &[&str]) -> Result<Option<char>, String> {
        let mut found: Option<(char, u64)> = None;
        for line in self.lines() {
            let cells = numeric.iter().filter_map(|column| line.digits(column));
            for mark in cells.filter(|cell| !is_zero(cell)).filter_map(decimal_mark_of) {
                let (first, at) = *found.get_or_insert((mark, line.number));
                if first != mark {
                    return Err(format!(
                        "has the decimal mark '{first}' on line {at} and '{mark}' on line {}; use one, and no thousands separator",
                        line.number
                    ));
                }
            }
        }
        Ok(found.map(|(mark, _)| mark))
    }

    /// The decimal mark when every number with a mark is like `1,024`, if what they are can tell.
    fn likely_mark(&self, numeric: &[&str], delimiter: u8) -> Option<char> {
        let is_thousands = |cell: &str, mark: char| match self.numbers {
            Numbers::Any => false,
            Numbers::Whole => !cell.ends_with("000"),
            // Hourly prices have three decimals, but semicolons come with decimal commas.
            Numbers::Prices => mark == ',' || delimiter == b';',
        };
        let shows = |mark: char| {
            let groups = |cell: &str| cell.contains(mark) && is_thousands(cell, mark);
            self.lines().any(|line| numeric.iter().filter_map(|name| line.digits(name)).any(groups))
        };
        match (shows(','), shows('.')) {
            (true, false) => Some('.'),
            (false, true) => Some(','),
            _ => None,
        }
    }
}

/// Gives the line of each record in turn, from its offset. The CSV reader's own count leaves out the
/// empty lines before a record, and is wrong unless lines end in a bare line feed.
fn line_counter(text: &[u8], first: u64) -> impl FnMut(usize) -> u64 {
    let (mut counted, mut line) = (0, first);
    move |offset| {
        let start =
            offset + text[offset..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        let ends_line = |&at: &usize| {
            text[at] == b'\n' || text[at] == b'\r' && text.get(at + 1) != Some(&b'\n')
        };
        line += (counted..start).filter(ends_line).count() as u64;
        counted = start;
        line
    }
}

/// Without the apostrophe that keeps text from being a formula, or the `="…"` that keeps it text.
fn unguarded(cell: &str) -> String {
    let cell = cell.trim();
    let inner =
        cell.strip_prefix("=\"").or(cell.strip_prefix('"')).and_then(|rest| rest.strip_suffix('"'));
    inner.or(cell.strip_prefix('\'')).unwrap_or(cell).trim().into()
}

/// A price's number, and the text before and after it.
fn split_price(cell: &str) -> (&str, [&str; 2]) {
    let is_digit = |character: char| character.is_ascii_digit();
    // A spreadsheet's error, such as `#DIV/0!`, holds no price.
    let digits = cell.find(is_digit).zip(cell.rfind(is_digit)).filter(|_| !cell.starts_with('#'));
    let Some((first, last)) = digits else {
        return (cell, [""; 2]);
    };
    // The dot of `Rs.500` is no decimal mark.
    let lead = cell[..first].trim_end_matches(['-', '.', ',']);
    let start = if lead.ends_with(char::is_alphabetic) { first } else { lead.len() };
    (&cell[start..=last], [cell[..start].trim(), cell[last + 1..].trim()])
}

/// Zero reads the same with either mark.
fn is_zero(cell: &str) -> bool {
    cell.chars().all(|character| "0.,".contains(character))
}

/// The decimal mark that a number implies. `1,024` implies none.
fn decimal_mark_of(cell: &str) -> Option<char> {
    let at = cell.rfind(['.', ','])?;
    let (before, after) = (&cell[..at], &cell[at + 1..]);
    let (last, other) = if cell[at..].starts_with('.') { ('.', ',') } else { (',', '.') };
    if before.contains(last) {
        return Some(other);
    }
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let could_group = (1..=3).contains(&before.len())
        && digits(before)
        && !before.starts_with('0')
        && after.len() == 3
        && digits(after);
    (!could_group).then_some(last)
}

impl Line<'_> {
    /// None if the column is missing or the cell is empty.
    pub fn text(&self, column: &str) -> Option<&str> {
        let is_it = |name: &String| name.chars().eq(letters(column));
        let cell = self.cells.get(self.sheet.header.iter().position(is_it)?)?;
        Some(cell.as_str()).filter(|cell| !cell.is_empty())
    }

    /// Whether it is labelled as the total of other rows.
    pub fn is_total(&self) -> bool {
        let labels = ["total", "totals", "subtotal", "grandtotal"];
        self.cells.iter().any(|cell| labels.contains(&&*canonical(cell)))
    }

    /// The cell without any currency.
    fn digits(&self, column: &str) -> Option<&str> {
        let cell = self.text(column)?;
        Some(if self.sheet.numbers == Numbers::Prices { split_price(cell).0 } else { cell })
    }

    /// What stands beside a price's number.
    pub fn currency(&self, column: &str) -> String {
        self.text(column).map(|cell| split_price(cell).1.concat()).unwrap_or_default()
    }

    /// None for an empty cell, and for NaN as any program spells it.
    pub fn figure(&self, column: &str) -> Result<Option<f64>, String> {
        const ABSENT: [&str; 9] =
            ["nan", "na", "n/a", "#n/a", "#num!", "#value!", "null", "none", "-"];
        let is_present = |cell: &&str| !ABSENT.iter().any(|word| cell.eq_ignore_ascii_case(word));
        let Some(cell) = self.digits(column).filter(is_present) else { return Ok(None) };
        let fault = |cause: &str| self.fault(format!("{column} is '{cell:.40}', {cause}"));
        // What was lost may have been a thousands separator, or a second currency.
        if self.text(column).is_some_and(|whole| whole.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(fault("with a sign that is not in UTF-8; save the sheet as CSV UTF-8"));
        }
        if self.sheet.decimal_mark.is_none() && cell.contains(['.', ',']) && !is_zero(cell) {
            return Err(fault(
                "which could be a fraction or thousands; save it with more decimals and no thousands separator",
            ));
        }
        let digit = |character: char| match character {
            _ if Some(character) == self.sheet.decimal_mark => Some('.'),
            '.' | ',' | '\'' | '’' => None,
            _ => Some(character).filter(|character| !character.is_whitespace()),
        };
        let number = cell.chars().filter_map(digit).collect::<String>().parse::<f64>().ok();
        let number = number.filter(|number| number.is_finite() && *number >= 0.0);
        number.map(Some).ok_or_else(|| fault("not a number of at least 0; mend or remove that row"))
    }

    pub fn count(&self, column: &str) -> Result<Option<u64>, String> {
        match self.figure(column)? {
            Some(figure) if figure.fract() != 0.0 => {
                Err(self.fault(format!("{column} is {figure}, not a whole number; mend that row")))
            }
            figure => Ok(figure.map(|figure| figure as u64)),
        }
    }

    pub fn required<T>(&self, column: &str, value: Option<T>) -> Result<T, String> {
        value
            .ok_or_else(|| format!("line {} has no {column}; mend or remove that row", self.number))
    }

    /// A cell that names a value of `T`.
    pub fn named<T: FromStr<Err = crate::Error>>(&self, column: &str) -> Result<Option<T>, String> {
        self.text(column).map(str::parse).transpose().map_err(|error| self.fault(error))
    }

    /// The cause of an error, after the number of this line.
    pub fn fault(&self, cause: impl Display) -> String {
        format!("line {}: {cause}", self.number)
    }
}
