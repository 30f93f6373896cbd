//! `tilemark bench`, and `tilemark` by itself.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::options::{self, Format, find_devices};
use super::shapes::Shapes;
use super::{Ending, print, show};
use crate::engine::{Device, DeviceInfo, OpenOptions};
use crate::error::{Result, require};
use crate::measure::suites::Suite;
use crate::measure::{Bench, Case, Event, Settings};
use crate::op::ScanOp;
use crate::record::{Destination, Record};
use crate::tensor::DType;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    suite: SuiteArguments,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Subcommand)]
enum SuiteArguments {
    /// All three operations in all three dtypes, at sizes that adapt to the device
    Quick,
    /// Newton-Schulz on 18 matrices, by method and schedule, in µs per matrix
    Muon {
        /// In place of 768, which is scaled down for a slow device
        #[arg(long, requires = "cols", value_parser = options::size)]
        rows: Option<usize>,
        /// In place of 3072
        #[arg(long, requires = "rows", value_parser = options::size)]
        cols: Option<usize>,
    },
    /// Scans on a 13×13 grid of shapes, against the fixed layout and a copy
    ScanGrid {
        /// sum, prod, logsumexp, max or min
        #[arg(long, default_value = "sum")]
        op: ScanOp,
        /// Skip larger cells [default: 2^30 on a real GPU, otherwise 2^24]
        #[arg(long)]
        max_elements: Option<usize>,
    },
    #[command(flatten)]
    Shapes(Shapes),
}

/// Under `bench` the options may also follow the suite. At the top they must not be global, or
/// every command would inherit them.
#[derive(Args)]
#[command(mut_args = |argument| argument.global(true))]
struct GlobalOptions {
    #[command(flatten)]
    options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Measuring")]
pub(super) struct Options {
    /// An id from `devices`, part of a name, gpu, auto or all; several are joined by commas
    #[arg(long, default_value = "all")]
    device: String,
    /// f32, f16 or bf16, or a list [default: all three for quick, bf16 for muon, otherwise f32]
    #[arg(long, value_delimiter = ',', value_parser = options::dtype)]
    dtype: Vec<DType>,
    /// Force a kernel; an unknown name lists the real ones
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// What goes to standard output
    #[arg(long, default_value = "table")]
    format: Format,
    /// Where the JSON and CSV files are saved
    #[arg(long, value_name = "DIR", default_value = "results")]
    out: PathBuf,
    /// The seed of all inputs
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Sample each case for at most about this long [default: 1; 0.2 for scan-grid]
    #[arg(long, value_name = "SECONDS", value_parser = options::seconds)]
    sample_time: Option<f64>,
    /// Use the cache or the default kernel, even for a shape that was never tuned
    #[arg(long)]
    no_tune: bool,
    /// Do not measure the device's peak rates, nor each row's share of them
    #[arg(long)]
    no_ceilings: bool,
}

pub(super) fn quick(options: Options) -> Result<Ending> {
    run(Arguments { suite: SuiteArguments::Quick, options: GlobalOptions { options } })
}

pub(super) fn run(
    Arguments { suite, options: GlobalOptions { options } }: Arguments,
) -> Result<Ending> {
    let dtypes = |default: &[DType]| {
        if options.dtype.is_empty() { default.to_vec() } else { options.dtype.clone() }
    };
    let (name, suite) = match suite {
        SuiteArguments::Quick => ("quick", Suite::Quick { dtypes: dtypes(&DType::FLOATS) }),
        SuiteArguments::Muon { rows, cols } => (
            "muon",
            Suite::Muon { dtypes: dtypes(&[DType::BF16]), shape: rows.zip(cols).map(Into::into) },
        ),
        SuiteArguments::ScanGrid { op, max_elements } => {
            ("scan-grid", Suite::ScanGrid { dtypes: dtypes(&[DType::F32]), op, max_elements })
        }
        SuiteArguments::Shapes(shapes) => (
            shapes.name(),
            Suite::Cases(shapes.ops(&dtypes(&[DType::F32]))?.into_iter().map(Case::new).collect()),
        ),
    };
    let settings = Settings {
        seed: options.seed,
        sample_time: options.sample_time.unwrap_or(if name == "scan-grid" {
            0.2
        } else {
            Settings::default().sample_time
        }),
        tune: !options.no_tune,
        ceilings: !options.no_ceilings,
        kernel: options.kernel,
    };
    let listed = find_devices(&options.device)?;
    let devices: Vec<_> =
        listed.iter().map(|info| Device::open_with(info, OpenOptions::default())).collect();
    validate(devices.iter().flatten(), &suite, settings.kernel.as_deref())?;
    if cfg!(debug_assertions) {
        print::note("this is a debug build, so its times mean little; build with --release");
    }

    let mut record = Record::begin(name, settings.seed, settings.sample_time);
    record.devices = listed;
    let destination = Destination::claim(&options.out, &record)?;
    let mut bench = Bench::new(settings);
    for (info, device) in record.devices.clone().iter().zip(devices) {
        match device {
            Ok(device) => measure(&mut bench, &device, &suite, &mut record, &destination),
            Err(error) => record.results.extend(unopened(info, &suite, &error)),
        }
    }

    // Printed even if saving fails, and saved even if printing does.
    let saved = destination.save(&record);
    print::result(&show::record(&record, options.format))?;
    saved?;
    print::note(format!(
        "saved {} and {}",
        destination.json().display(),
        destination.csv().display()
    ));
    Ok(if record.any_failed() { Ending::CaseFailed } else { Ending::Done })
}

/// Refuses invalid cases, and a kernel that no device has for any case.
fn validate<'a>(
    devices: impl Iterator<Item = &'a Device>,
    suite: &Suite,
    kernel: Option<&str>,
) -> Result<()> {
    let mut known = vec!["default".to_owned()];
    for device in devices {
        for case in suite.cases(device.info()) {
            known.extend(device.kernels(&case.op)?);
        }
    }
    known.sort();
    known.dedup();
    if let Some(kernel) = kernel {
        require!(
            known.iter().any(|name| name == kernel),
            "unknown kernel '{kernel}'; for these cases and devices there are {}",
            known.join(", ")
        );
    }
    Ok(())
}

fn measure(
    bench: &mut Bench,
    device: &Device,
    suite: &Suite,
    record: &mut Record,
    destination: &Destination,
) {
    let bar = print::progress().with_prefix(device.info().id.clone());
    let mut last_saved = std::time::Instant::now();
    bench.run(device, suite, |event| match event {
        Event::Starting { row, done, total } => {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(format!("{} {} {}", row.op, row.dtype, row.params_text()));
        }
        Event::Note(note) => bar.suspend(|| print::note(note)),
        Event::Finished(row) => {
            record.results.push(row.clone());
            // A run that is cut short keeps its rows. A failure to save is reported at the end.
            if last_saved.elapsed().as_secs_f64() > 0.2 && destination.save(record).is_ok() {
                last_saved = std::time::Instant::now();
            }
        }
    });
}

/// A device that will not open fails its first case, and the other devices still run.
fn unopened(info: &DeviceInfo, suite: &Suite, error: &crate::Error) -> Option<crate::record::Row> {
    Some(suite.cases(info).first()?.ended(info, error))
}
