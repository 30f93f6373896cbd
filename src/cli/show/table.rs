//! A table of text, in any output format.

use std::ops::Range;

use comfy_table::{CellAlignment, presets};

use crate::cli::options::Format;
use crate::cli::print::inert;

pub(in crate::cli) struct Table {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
    numeric: Range<usize>,
}

impl Table {
    pub fn new(header: &[impl ToString]) -> Self {
        Self {
            header: header.iter().map(ToString::to_string).collect(),
            rows: vec![],
            numeric: 0..0,
        }
    }

    /// Aligns these columns to the right.
    pub fn numeric(self, numeric: Range<usize>) -> Self {
        Self { numeric, ..self }
    }

    pub fn push(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(cells.into_iter().map(|cell| inert(cell.as_ref())).collect());
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn render(&self, format: Format) -> String {
        match format {
            Format::Table => self.aligned(presets::NOTHING, str::to_owned),
            Format::Markdown => self.aligned(presets::ASCII_MARKDOWN, escaped),
            Format::Csv => {
                crate::record::csv_text([&self.header].into_iter().chain(&self.rows).cloned())
            }
            Format::Json => {
                let object = |row: &Vec<String>| {
                    self.header
                        .iter()
                        .cloned()
                        .zip(row.iter().cloned())
                        .collect::<serde_json::Value>()
                };
                format!("{:#}\n", self.rows.iter().map(object).collect::<serde_json::Value>())
            }
        }
    }

    fn aligned(&self, style: comfy_table::TableStyle, cell: fn(&str) -> String) -> String {
        let mut table = comfy_table::Table::new();
        table.load_style(style).set_header(&self.header);
        table.add_rows(
            self.rows.iter().map(|row| row.iter().map(|text| cell(text)).collect::<Vec<_>>()),
        );
        for column in table.column_iter_mut().skip(self.numeric.start).take(self.numeric.len()) {
            column.set_cell_alignment(CellAlignment::Right);
        }
        table.trim_fmt() + "\n"
    }
}

/// Text that Markdown shows as it is.
pub(super) fn escaped(text: &str) -> String {
    let escape = |character: char| {
        "\\|*_`[]<>&".contains(character).then_some('\\').into_iter().chain([character])
    };
    inert(text).chars().flat_map(escape).collect()
}
