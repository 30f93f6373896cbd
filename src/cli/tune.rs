//! `tilemark tune`.

use clap::Args;

use super::options::{self, Format, find_devices};
use super::shapes::Shapes;
use super::show::{Table, units};
use super::{Ending, print};
use crate::engine::{Device, OpenOptions};
use crate::measure::suites::tuning_ops;
use crate::measure::{Effort, Outcome, Trial, Tuned, tune};
use crate::tensor::DType;
use crate::{Error, Result};

#[derive(Args)]
pub(super) struct Arguments {
    /// The shapes to tune; without any, those that people most often meet
    #[command(subcommand)]
    shapes: Option<Shapes>,
    /// An id from `devices`, part of a name, gpu, auto or all; several are joined by commas
    #[arg(long, global = true, default_value = "all")]
    device: String,
    /// f32, f16 or bf16, or a list
    #[arg(long, global = true, default_value = "f32,f16,bf16", value_delimiter = ',', value_parser = options::dtype)]
    dtype: Vec<DType>,
    /// What goes to standard output
    #[arg(long, global = true, default_value = "table")]
    format: Format,
    /// List every kernel that was tried, not only each winner
    #[arg(long, global = true)]
    all_kernels: bool,
}

pub(super) fn run(arguments: &Arguments) -> Result<Ending> {
    let ops = match &arguments.shapes {
        Some(shapes) => shapes.ops(&arguments.dtype)?,
        None => arguments.dtype.iter().flat_map(|&dtype| tuning_ops(dtype)).collect(),
    };
    let mut table =
        Table::new(&["device", "class", "kernel", "time", "over default", "note"]).numeric(3..5);
    let mut ending = Ending::Done;
    for info in find_devices(&arguments.device)? {
        let device = Device::open_with(&info, OpenOptions::default())?;
        let bar = print::progress().with_prefix(info.id.clone());
        bar.set_length(ops.len() as u64);
        for op in bar.wrap_iter(ops.iter()) {
            bar.set_message(format!("{} {}", op.name(), op.dtype()));
            let classes = match tune(&device, op, Effort::Thorough) {
                Err(error @ Error::OutOfMemory { .. }) => {
                    bar.suspend(|| {
                        print::note(format!("skipped a {} on {}: {error}", op.name(), info.id))
                    });
                    continue;
                }
                other => other?,
            };
            for tuned in classes {
                if tuned.ranked().is_empty() {
                    ending = Ending::CaseFailed;
                }
                describe(&info.id, &tuned, arguments.all_kernels, &mut table);
            }
            bar.suspend(|| device.take_notes().into_iter().for_each(print::note));
        }
    }
    if table.is_empty() {
        print::note("nothing to tune: only one kernel suits each of these shapes");
    }
    print::result(&table.render(arguments.format))?;
    Ok(ending)
}

fn describe(device: &str, tuned: &Tuned, all_kernels: bool, table: &mut Table) {
    let (ranked, default) = (tuned.ranked(), tuned.trials[0].seconds());
    let mut push = |kernel: &str, seconds: Option<f64>, note: &str| {
        let gain =
            default.zip(seconds).map(|(default, seconds)| format!("{:.2}x", default / seconds));
        table.push([
            device,
            &tuned.class,
            kernel,
            &seconds.map(units::time).unwrap_or_default(),
            &gain.unwrap_or_default(),
            note,
        ]);
    };
    for (place, &(kernel, seconds)) in
        ranked.iter().enumerate().filter(|&(place, _)| all_kernels || place == 0)
    {
        push(
            kernel,
            Some(seconds),
            &if place == 0 { format!("best of {}", tuned.trials.len()) } else { String::new() },
        );
    }
    for Trial { kernel, outcome } in &tuned.trials {
        match outcome {
            Outcome::Wrong(reason) => push(kernel, None, reason),
            Outcome::Hopeless if all_kernels => push(kernel, None, "dropped as too slow"),
            _ => {}
        }
    }
}
