//! `tilemark bench`, and `tilemark` by itself.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::options::{self, DEFAULT_BUDGET, Measuring, Output};
use super::session::Job;
use super::shapes::Shapes;
use super::{find, model};
use crate::error::{Error, Result, require};
use crate::measure::{Bench, Case, Suite};
use crate::op::{Op, ScanOp};
use crate::record::Record;
use crate::tensor::DType;

/// Each is a column of the table of layers.
const MOST_BATCHES: usize = 64;

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    suite: Option<SuiteArguments>,
    #[command(flatten)]
    options: GlobalOptions,
}

#[derive(Subcommand)]
enum SuiteArguments {
    /// All three operations in f32, f16 and bf16, and a product in each other type, at sizes that adapt to the device
    #[command(after_help = "Example: tilemark bench quick --device gpu")]
    Quick,
    /// All the experiments: sweep, linear, muon, scan-grid, fusion and roofline
    #[command(after_help = "Example: tilemark bench full --budget 30")]
    Full,
    /// N×N times N×M in bf16, from skinny to square
    #[command(after_help = "Example: tilemark bench sweep --max-n 4096 --dtype f16")]
    Sweep {
        /// The largest N
        #[arg(long, default_value_t = Suite::SWEEP_MAX_N, value_parser = options::max_n)]
        max_n: usize,
    },
    /// One large linear layer in f16
    #[command(after_help = "Example: tilemark bench linear --device gpu")]
    Linear,
    /// Newton-Schulz on 18 matrices in bf16, by method and schedule, in µs per matrix
    #[command(after_help = "Example: tilemark bench muon --rows 256 --cols 1024")]
    Muon {
        /// In place of 768, which is scaled down for a slow device
        #[arg(long, requires = "cols", value_parser = options::size)]
        rows: Option<usize>,
        /// In place of 3072
        #[arg(long, requires = "rows", value_parser = options::size)]
        cols: Option<usize>,
    },
    /// Scans on a 13×13 grid of shapes, against the fixed layout and a copy
    #[command(after_help = "Example: tilemark bench scan-grid --op max")]
    ScanGrid {
        /// sum, prod, logsumexp, max, min or linear
        #[arg(long, default_value = "sum")]
        op: ScanOp,
        /// Skip larger cells [default: 2^30 on a real GPU, otherwise 2^24]
        #[arg(long)]
        max_elements: Option<usize>,
    },
    /// Sums and ReLU in f16 as two kernels and as one, by size
    #[command(after_help = "Example: tilemark bench fusion --trace fusion.trace.json")]
    Fusion,
    /// Batches of square products in bf16
    #[command(after_help = "Example: tilemark bench roofline --dry-run")]
    Roofline,
    /// Search shapes for the highest sustained matmul rate in bf16, within --budget
    #[command(after_help = "Example: tilemark bench best --device gpu --budget 120")]
    Best,
    /// A model's linear layers, and Muon's step on its weights
    #[command(
        allow_negative_numbers = true,
        after_help = "Example: tilemark bench model config.json --tokens 1,512,4096"
    )]
    Model {
        /// Its Hugging Face config.json, its folder, or its .safetensors checkpoint
        config: PathBuf,
        /// The sizes of batch, in tokens
        #[arg(long, default_value = "1,512", value_delimiter = ',', value_parser = options::size)]
        tokens: Vec<usize>,
        /// The tokens that its KV cache holds
        #[arg(long, value_name = "TOKENS", default_value_t = model::USUAL_CONTEXT, value_parser = options::size)]
        context: usize,
        /// Leave out Muon's step, which takes nearly all of a large model's time
        #[arg(long)]
        no_muon: bool,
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
    /// An id from `devices`, part of a name, gpu, gpus, auto, all or allocated; several are joined by commas
    #[arg(long, default_value = "all")]
    device: String,
    /// f32, f16, bf16, f64, tf32, fp8 or int8, or a list [default: all for quick, an experiment's or a model's own, or f32]
    #[arg(long, value_delimiter = ',', value_parser = options::dtype)]
    dtype: Vec<DType>,
    /// Split each matmul by rows among all the devices, which run at the same time
    #[arg(long)]
    split: bool,
    #[command(flatten)]
    measuring: Measuring,
    #[command(flatten)]
    output: Output,
}

impl Arguments {
    pub fn quick(options: Options) -> Self {
        Self { suite: Some(SuiteArguments::Quick), options: GlobalOptions { options } }
    }

    pub fn output(&self) -> &Output {
        &self.options.options.output
    }

    /// An `earlier` run of this command line stands in for the files that it names.
    pub fn job(&self, earlier: Option<&Record>) -> Result<Job> {
        let options = &self.options.options;
        let suite = self.suite.as_ref().ok_or_else(|| {
            Error::Invalid("name a suite, such as quick, full or matmul (see bench --help)".into())
        })?;
        // Sizes that the user has chosen, or that adapt by themselves, get no budget unasked.
        let budget = Some(DEFAULT_BUDGET);
        let (mut dtypes, mut model) = (options.dtype.clone(), None);
        let mut inputs = earlier.map(|record| record.inputs.clone()).unwrap_or_default();
        let lacking = || {
            Error::Invalid(
                "that run did not save what it read from its files; start a new one".into(),
            )
        };
        let (name, suite, budget) = match *suite {
            SuiteArguments::Quick => ("quick", Suite::quick(), None),
            SuiteArguments::Full => ("full", Suite::full(), budget),
            SuiteArguments::Sweep { max_n } => ("sweep", Suite::sweep(max_n), budget),
            SuiteArguments::Linear => ("linear", Suite::linear(), budget),
            SuiteArguments::Muon { rows, cols } => (
                "muon",
                Suite::muon(rows.zip(cols).map(Into::into)),
                budget.filter(|_| rows.is_none()),
            ),
            SuiteArguments::ScanGrid { op, max_elements } => {
                ("scan-grid", Suite::scan_grid(op, max_elements), budget)
            }
            SuiteArguments::Fusion => ("fusion", Suite::fusion(), budget),
            SuiteArguments::Roofline => ("roofline", Suite::roofline(), budget),
            SuiteArguments::Best => ("best", Suite::best(), Some(Suite::SEARCH_SECONDS)),
            SuiteArguments::Model { ref config, ref tokens, context, no_muon } => {
                let (mut network, own) = match earlier {
                    Some(record) => record.model.clone().zip(inputs.dtype).ok_or_else(lacking)?,
                    None => model::read(config, context, options.measuring.anonymous)?,
                };
                (inputs.dtype, network.without_muon) = (Some(own), no_muon);
                network.tokens =
                    Vec::from_iter(BTreeSet::from_iter(tokens.iter().map(|&count| count as u64)));
                require!(
                    network.tokens.len() <= MOST_BATCHES,
                    "--tokens takes at most {MOST_BATCHES} sizes; name fewer"
                );
                if dtypes.is_empty() {
                    dtypes.push(own);
                }
                ("model", Suite::model(model.insert(network).clone()), budget)
            }
            SuiteArguments::Shapes(ref shapes) => {
                if earlier.is_none() {
                    inputs.shapes = shapes.read_sheet(&dtypes)?;
                }
                if dtypes.is_empty() {
                    dtypes.push(DType::F32);
                }
                let cases =
                    Vec::from_iter(shapes.ops(&dtypes, &inputs.shapes)?.into_iter().map(Case::new));
                if cases.is_empty() {
                    return Err(lacking());
                }
                (shapes.name(), Suite::of_cases(cases), None)
            }
        };
        let suite = suite.with_dtypes(&dtypes);
        let devices = find::selected(&options.device)?;
        for case in suite.cases(&devices[0]) {
            case.op.recipe()?;
            require!(
                !options.split || matches!(case.op, Op::Matmul(_)),
                "--split takes only products; use it with matmul, sweep, linear or roofline"
            );
        }
        let most = Bench::MOST_DEVICES;
        require!(
            !options.split || devices.len() <= most,
            "--split takes at most {most} devices; name fewer"
        );
        let teams = devices.chunks(if options.split { devices.len() } else { 1 });
        let teams = teams.map(Vec::from).collect();
        Ok(Job { name, suite, teams, model, inputs, ..Job::of(&options.measuring, budget) })
    }
}
