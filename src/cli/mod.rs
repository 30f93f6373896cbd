//! The command line: one file per subcommand. This is the only code that prints.

mod bench;
mod devices;
mod options;
mod print;
mod run;
mod shapes;
mod show;
mod tune;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use crate::{Error, Result};

/// Benchmarks GPUs and the CPU on verified matmul, Newton-Schulz and scan kernels.
///
/// With no command it runs `bench quick` on every device.
#[derive(Parser)]
#[command(name = "tilemark", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    quick: bench::Options,
}

#[derive(Subcommand)]
enum Command {
    /// List this machine's devices
    #[command(after_help = "Example: tilemark devices --format json")]
    Devices(devices::Arguments),
    /// Measure a suite or chosen shapes, and save the results
    #[command(
        after_help = "Example: tilemark bench matmul --m 1024,4096 --n 4096 --k 4096 --dtype f16"
    )]
    Bench(bench::Arguments),
    /// Apply an operation to .npy or .safetensors files
    #[command(after_help = "Example: tilemark run matmul a.npy b.npy -o c.npy")]
    Run(run::Arguments),
    /// Find and remember the fastest kernels for a device
    #[command(after_help = "Example: tilemark tune --device gpu --dtype f16")]
    Tune(tune::Arguments),
}

/// How a command that ran to its end went.
#[derive(PartialEq)]
enum Ending {
    Done,
    CaseFailed,
}

/// Runs the program. The status is 0 when done, 1 when a case failed, and 2 for bad usage or input.
pub fn main() -> ExitCode {
    match parse().and_then(dispatch) {
        Ok(Ending::Done) => ExitCode::SUCCESS,
        Ok(Ending::CaseFailed) => ExitCode::from(1),
        Err(error) => {
            print::error(&error);
            ExitCode::from(if matches!(error, Error::Device(_) | Error::WrongResult(_)) {
                1
            } else {
                2
            })
        }
    }
}

fn parse() -> Result<Arguments> {
    Arguments::try_parse().map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.exit(),
        _ => {
            // The cause and any tip, on one line, without the usage that follows them.
            let text = error.to_string();
            let lines = text
                .lines()
                .map(str::trim)
                .take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            let cause = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
            Error::Invalid(format!("{} (see --help)", cause.trim_start_matches("error: ")))
        }
    })
}

fn dispatch(arguments: Arguments) -> Result<Ending> {
    match arguments.command {
        None => bench::quick(arguments.quick),
        Some(Command::Devices(arguments)) => devices::run(&arguments),
        Some(Command::Bench(arguments)) => bench::run(arguments),
        Some(Command::Run(arguments)) => run::run(arguments),
        Some(Command::Tune(arguments)) => tune::run(&arguments),
    }
}
