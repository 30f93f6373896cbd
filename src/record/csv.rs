//! Results as CSV: the fields of the JSON rows, with the device's name and without the samples.

use serde_json::Value;

use super::row::plain;
use super::{Record, Row};
use crate::tensor::DType;

impl Record {
    /// One line for each result, under a header.
    pub fn to_csv(&self) -> String {
        let header = self
            .fields(&Row::skipped("", "", DType::F32, Default::default()))
            .keys()
            .cloned()
            .collect();
        let rows = self.results.iter().map(|row| self.fields(row).values().map(plain).collect());
        csv_text([header].into_iter().chain(rows))
    }

    fn fields(&self, row: &Row) -> serde_json::Map<String, Value> {
        let Ok(Value::Object(mut fields)) = serde_json::to_value(row) else {
            unreachable!("a row is a struct")
        };
        let device = self.devices.iter().find(|device| device.id == row.device);
        fields.shift_remove("samples_s");
        fields["params"] = row.params_text().into();
        fields.shift_insert(
            1,
            "device_name".into(),
            device.map(|device| device.name.as_str()).into(),
        );
        fields.shift_insert(
            2,
            "device_kind".into(),
            device.map(|device| device.kind.name()).into(),
        );
        fields
    }
}

/// Lines of equal length as CSV. A driver's text is kept from running as a spreadsheet's formula.
pub(crate) fn csv_text(lines: impl Iterator<Item = Vec<String>>) -> String {
    let inert = |cell: String| {
        if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell }
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    for line in lines {
        writer.write_record(line.into_iter().map(inert)).expect("every line has the same fields");
    }
    String::from_utf8_lossy(&writer.into_inner().expect("memory takes any write")).into_owned()
}
