//! The command line: one file per subcommand. This is the only code that prints.

mod bench;
mod check;
mod command_line;
mod compare;
mod devices;
mod ending;
mod find;
mod interrupt;
mod load;
mod model;
mod options;
mod ownership;
mod paths;
mod print;
mod pytorch;
mod report;
mod run;
mod saving;
mod selftest;
mod session;
mod shape_logs;
mod shape_sheet;
mod shapes;
mod show;
mod soak;
mod sweep;
mod sweep_file;
mod threads;
mod trace;
mod tune;
mod worker;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::ending::Ending;
use self::options::Output;
use self::session::Job;
use self::sweep_file::SweepFile;
pub use self::threads::start as start_threads;
use crate::record::Record;
use crate::{Error, Result};

/// Benchmarks GPUs and the CPU on verified matmul, Newton-Schulz and scan kernels.
///
/// With no command it runs `bench quick` on every device.
#[derive(Parser)]
#[command(
    name = "tilemark",
    version,
    args_conflicts_with_subcommands = true,
    after_help = "Example: tilemark --device gpu --dtype f16"
)]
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
    /// Sweep matmul from skinny to square, with the flags and the CSV of torchure.py
    #[command(
        after_help = "Example: tilemark sweep --dtype float16 --max-n 4096 --output-file f16.csv"
    )]
    Sweep(sweep::Arguments),
    /// Check every kernel on a device, and print what a bug report needs
    #[command(after_help = "Example: tilemark selftest --device gpu")]
    Selftest(selftest::Arguments),
    /// Hold a verified load, and report throttling and wrong results
    #[command(after_help = "Example: tilemark soak --minutes 30")]
    Soak(soak::Arguments),
    /// Say whether this machine, or the cards in some result files, are healthy
    #[command(after_help = "Example: tilemark check /shared/runs --expect 8 --format junit")]
    Check(check::Arguments),
    /// Say which cases got faster or slower between two runs
    #[command(after_help = "Example: tilemark compare before.json after.json --threshold 5")]
    Compare(compare::Arguments),
    /// Turn result files into one HTML or Markdown page
    #[command(after_help = "Example: tilemark report results -o report.html")]
    Report(report::Arguments),
    /// Print a shell's completion script
    #[command(after_help = "Example: source <(tilemark completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    Worker,
}

/// Runs the program. The status is 0 when done, 1 when a case failed, 2 for bad usage or input, 3 when a
/// check is inconclusive, and 130 when interrupted.
pub fn main() -> ExitCode {
    status_of(std::env::args_os().collect()).into()
}

/// Runs the program inside another, which ends with this status. `launcher` starts another process of it.
pub fn hosted(words: Vec<OsString>, launcher: Vec<OsString>) -> u8 {
    worker::LAUNCHER.get_or_init(|| launcher);
    let status = status_of(words);
    // Only Rust's own `main` does this by itself.
    let _ = std::io::stdout().flush();
    status
}

fn status_of(words: Vec<OsString>) -> u8 {
    match parse(words).and_then(dispatch) {
        Ok(Ending::Done) => 0,
        Ok(Ending::CaseFailed) => 1,
        Ok(Ending::Inconclusive) => 3,
        Ok(Ending::Interrupted) => 130,
        Err(error) => {
            print::error(&error);
            let is_failure =
                matches!(error, Error::Device(_) | Error::Compiler(_) | Error::WrongResult(_));
            if is_failure { 1 } else { 2 }
        }
    }
}

fn parse(mut words: Vec<OsString>) -> Result<Arguments> {
    // Windows' shells leave wildcards to the program. Those of `run` match tensors, not files.
    if cfg!(windows) && words.get(1).is_none_or(|command| command != "run") {
        // The process's own line starts with the words of any host.
        let of_host = std::env::args_os().len().saturating_sub(words.len());
        words.splice(1.., wild::args_os().skip(of_host + 1));
    }
    let parsed = Arguments::command().try_get_matches_from(words).and_then(|matches| {
        command_line::remember(&Arguments::command(), &matches);
        Arguments::from_arg_matches(&matches)
    });
    parsed.map_err(|error| match error.kind() {
        ErrorKind::DisplayHelp
        | ErrorKind::DisplayVersion
        | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => error.exit(),
        _ => {
            // The cause and any tip, on one line, without the usage that follows them.
            let text = error.to_string();
            let is_usage = |line: &str| line.starts_with("Usage:") || line.starts_with("For more");
            let lines = text.lines().map(str::trim).take_while(|line| !is_usage(line));
            let cause = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
            Error::Invalid(format!("{} (see --help)", cause.trim_start_matches("error: ")))
        }
    })
}

impl Arguments {
    fn into_command(self) -> Command {
        self.command.unwrap_or_else(|| Command::Bench(bench::Arguments::quick(self.quick)))
    }
}

fn dispatch(arguments: Arguments) -> Result<Ending> {
    crate::isa::check_cap()?;
    threads::start()?;
    match arguments.into_command() {
        Command::Devices(arguments) => devices::run(&arguments),
        Command::Bench(arguments) => measure(arguments.output(), None, || arguments.job(None)),
        Command::Sweep(arguments) => {
            measure(&arguments.output, arguments.output_file.as_deref(), || arguments.job())
        }
        Command::Run(arguments) => run::run(arguments),
        Command::Tune(arguments) => tune::run(&arguments),
        Command::Selftest(arguments) => selftest::run(&arguments),
        Command::Soak(arguments) => soak::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tilemark", &mut script);
            print::result(&String::from_utf8_lossy(&script)).map(|()| Ending::Done)
        }
        Command::Worker => worker::serve(),
    }
}

fn measure(
    output: &Output,
    sweep_file: Option<&Path>,
    job: impl FnOnce() -> Result<Job>,
) -> Result<Ending> {
    let Some(file) = &output.resume else { return session::run(job()?, output, None) };
    let earlier = Record::read(file)?;
    let mut job = job_of(&earlier, file)?;
    if let Some(saved) = &mut job.sweep_file {
        // What the run named when it began may since have become another's file.
        let path = sweep_file.map_or(saved.path.clone(), Path::to_owned);
        *saved = SweepFile { path, is_named: sweep_file.is_some() };
    }
    session::run(job, output, Some(earlier))
}

/// The job of the command line that began a run.
fn job_of(record: &Record, file: &Path) -> Result<Job> {
    let line = [&record.tool.name].into_iter().chain(&record.tool.arguments);
    let command = Arguments::try_parse_from(line).ok().filter(|_| record.tool.name == "tilemark");
    let job = match command.map(Arguments::into_command) {
        Some(Command::Bench(arguments)) => Some(arguments.job(Some(record))?),
        Some(Command::Sweep(arguments)) => Some(arguments.job()?),
        _ => None,
    };
    job.filter(|job| job.name == record.tool.suite)
        .ok_or_else(|| Error::file(file, "cannot be resumed: only a run of `bench` or `sweep` can"))
}
