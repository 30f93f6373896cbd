//! `tilemark devices`.

use clap::Args;

use super::options::Format;
use super::{Ending, find, print, show};
use crate::Result;
use crate::report::Table;

#[derive(Args)]
pub(super) struct Arguments {
    /// What goes to standard output
    #[arg(long, default_value = "table")]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Ending> {
    let listed = find::all();
    let mut table = Table::new(&["id", "name", "kind", "driver", "pci", "features"]);
    for device in listed.iter().cloned() {
        table.push([
            device.id,
            device.name,
            device.kind.to_string(),
            device.driver,
            device.pci.unwrap_or_default(),
            device.features.join(", "),
        ]);
    }
    print::result(&match arguments.format {
        Format::Json => format!("{:#}\n", serde_json::json!(listed)),
        format => show::table(&table, format),
    })?;
    find::missing_gpus(&listed).into_iter().for_each(print::note);
    Ok(Ending::Done)
}
