//! `tilemark devices`.

use clap::Args;

use super::options::{Format, missing_gpus};
use super::show::Table;
use super::{Ending, print};
use crate::Result;
use crate::engine::devices;

#[derive(Args)]
pub(super) struct Arguments {
    /// What goes to standard output
    #[arg(long, default_value = "table")]
    format: Format,
}

pub(super) fn run(arguments: &Arguments) -> Result<Ending> {
    let listed = devices();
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
        format => table.render(format),
    })?;
    missing_gpus(&listed).into_iter().for_each(print::note);
    Ok(Ending::Done)
}
