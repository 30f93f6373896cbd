//! `tilemark run`: the three operations on files.

pub(super) mod checkpoint;
mod divergence;
mod files;
pub(super) mod hidden;
mod model;
mod new_folder;
mod newton_schulz;
mod operand;
mod quantised;
mod runner;
mod selection;
mod types;
mod verification;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use self::files::{Output, load};
use self::operand::InputFile;
use self::runner::{FileRunner, Flags};
use self::types::ProductTypes;
use super::paths::is_same_file;
use super::{Ending, print};
use crate::error::{Error, Result, require};
use crate::op::{Along, Matmul, Op, ProductShape, Scan, ScanOp};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    operation: Operation,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Operation {
    /// Multiply two matrices, or two batches that broadcast as in NumPy
    #[command(
        after_help = "Example: tilemark run matmul x.npy weights.npy --transpose-b --relu -o y.npy"
    )]
    Matmul(MatmulArguments),
    /// A running sum, product, log-sum-exp, max or min, or a linear recurrence
    #[command(
        after_help = "Example: tilemark run scan x.npy --op max --dim 0 -o y.npy --indices at.npy"
    )]
    Scan(ScanArguments),
    /// Orthogonalise matrices as Muon does
    #[command(
        after_help = "Example: tilemark run newton-schulz model.safetensors -o out.safetensors"
    )]
    NewtonSchulz(newton_schulz::Arguments),
}

#[derive(Args)]
struct MatmulArguments {
    /// A .npy or .safetensors file; FILE.safetensors:NAME picks one of several tensors
    a: PathBuf,
    /// Likewise
    b: PathBuf,
    /// A .npy or .safetensors file to write
    #[arg(short, long)]
    output: PathBuf,
    /// Use the transpose of A
    #[arg(long)]
    transpose_a: bool,
    /// Use the transpose of B
    #[arg(long)]
    transpose_b: bool,
    /// A vector that is added to each row
    #[arg(long, value_name = "FILE")]
    bias: Option<PathBuf>,
    /// Turn negative results into zero
    #[arg(long)]
    relu: bool,
}

#[derive(Args)]
struct ScanArguments {
    /// A .npy or .safetensors file; FILE.safetensors:NAME picks one of several tensors
    input: PathBuf,
    /// A .npy or .safetensors file to write
    #[arg(short, long)]
    output: PathBuf,
    /// sum, prod, logsumexp, max, min or linear
    #[arg(long, default_value = "sum")]
    op: ScanOp,
    /// The dimension to scan along; a negative one counts from the end
    #[arg(long, default_value_t = -1, allow_negative_numbers = true)]
    dim: isize,
    /// Run from the last element to the first
    #[arg(long)]
    reverse: bool,
    /// For linear, the a of h[t] = a[t]·h[t−1] + x[t], in the input's shape
    #[arg(long, value_name = "FILE")]
    gates: Option<PathBuf>,
    /// For max and min, where to write the indices, as int64
    #[arg(long, value_name = "FILE")]
    indices: Option<PathBuf>,
}

pub(super) fn run(arguments: Arguments) -> Result<Ending> {
    let flags = &arguments.flags;
    match &arguments.operation {
        Operation::Matmul(arguments) => flags.run(|runner| runner.matmul(arguments))?,
        Operation::Scan(arguments) => flags.run(|runner| runner.scan(arguments))?,
        Operation::NewtonSchulz(arguments) => return arguments.run(flags),
    }
    Ok(Ending::Done)
}

impl FileRunner {
    fn matmul(&self, arguments: &MatmulArguments) -> Result<()> {
        let MatmulArguments { transpose_a, transpose_b, relu, .. } = *arguments;
        let sources = [&arguments.a, &arguments.b].into_iter().chain(&arguments.bias);
        let output = Output::create(&arguments.output, sources)?;
        let (a, b) = (load(&arguments.a)?, load(&arguments.b)?);
        let bias = arguments.bias.as_deref().map(load).transpose()?;
        let length = |operand: &InputFile| match *operand.array.shape() {
            [.., rows, _] if transpose_a => rows,
            [.., cols] => cols,
            [] => 1,
        };
        let plan = ProductTypes::of([&a, &b], bias.as_ref(), length(&a), self.dtype);
        // As in NumPy, a vector is a row on the left and a column on the right.
        let vectors = [&a, &b].map(|operand| operand.array.shape().len() == 1);
        let transposes = [transpose_a && !vectors[0], transpose_b || vectors[1]];
        let matrix = |operand: InputFile| match *operand.array.shape() {
            [length] => operand.reshape(&[1, length])?.into_working_type(self.dtype, plan.operands),
            _ => operand.into_working_type(self.dtype, plan.operands),
        };
        let mut inputs = vec![matrix(a)?, matrix(b)?];
        let shape = ProductShape::of(inputs[0].array.spec(), inputs[1].array.spec(), transposes)?;
        let matmul = Matmul::new(shape).with_bias(arguments.bias.is_some()).with_relu(relu);
        if let Some(bias) = bias {
            let (n, dtype) = (matmul.shape.n, matmul.shape.types().output);
            let is_row = bias.array.spec().elements() == n
                && bias.array.shape().last().is_none_or(|&length| length == n);
            require!(
                is_row,
                "the bias has the shape {:?}; it needs {n} values, one for each column of the result",
                bias.array.shape()
            );
            inputs.push(bias.reshape(&[n])?.into_working_type(self.dtype.map(|_| dtype), dtype)?);
        }
        let sides = [matmul.shape.m, matmul.shape.n].into_iter().zip(vectors);
        let sides = sides.filter_map(|(side, vector)| (!vector).then_some(side));
        let shape: Vec<usize> = matmul.shape.batch.iter().copied().chain(sides).collect();
        plan.require_exact(self, &matmul, &inputs)?;
        let mut product = self.compute(&Op::Matmul(matmul), inputs, "the product", 1)?.remove(0);
        if let Some(whole) = plan.whole_result.filter(|&whole| whole != product.dtype()) {
            product = product.to_dtype(whole)?;
        }
        output.write("output", &product.reshape(&shape)?)?.commit()
    }

    fn scan(&self, arguments: &ScanArguments) -> Result<()> {
        require!(
            arguments.indices.is_none() || arguments.op.has_indices(),
            "--indices needs --op max or --op min, not {}",
            arguments.op
        );
        match (arguments.op, &arguments.gates) {
            (ScanOp::Linear, None) => {
                Err("--op linear needs --gates, a file in the input's shape".into())
            }
            (ScanOp::Linear, Some(_)) | (_, None) => Ok(()),
            (op, Some(_)) => Err(format!("--gates needs --op linear, not {op}")),
        }
        .map_err(Error::Invalid)?;
        let create =
            |path| Output::create(path, [&arguments.input].into_iter().chain(&arguments.gates));
        let output = create(&arguments.output)?;
        let indices = arguments.indices.as_deref().map(create).transpose()?;
        require!(
            indices.as_ref().is_none_or(|indices| !indices.is_same_as(&output)),
            "--indices and --output name the same file; use two"
        );
        require!(
            arguments.indices.as_ref().is_none_or(|path| !is_same_file(path, &arguments.input)),
            "--indices names the input, which would be lost; name another file"
        );
        let input = load(&arguments.input)?;
        let gates = arguments.gates.as_deref().map(load).transpose()?;
        let own = types::of_scan(arguments.op, &input, gates.as_ref());
        let input = input.into_working_type(self.dtype, own)?;
        let gates = gates.map(|gates| gates.into_working_type(self.dtype, own)).transpose()?;
        if let Some(InputFile { name, array, .. }) = &gates {
            let (given, wanted) = (array.shape(), input.array.shape());
            require!(
                given == wanted,
                "{name} has the shape {given:?}; the gates need the input's, {wanted:?}"
            );
        }
        if indices.is_some() && input.unrounded.is_some() {
            let cause = format!(
                "{}: values that differ may be equal in {}",
                input.name,
                input.array.dtype()
            );
            print::note(format!("{cause}, and the later then gets the index"));
        }
        let op = Op::Scan(Scan::of(
            arguments.op,
            input.array.spec(),
            Along::new(arguments.dim, arguments.reverse),
        )?);
        let inputs = [input].into_iter().chain(gates).collect();
        let results = self.compute(&op, inputs, "the scan", 1 + usize::from(indices.is_some()))?;
        // Both are complete before either replaces a file.
        let values = output.write("output", &results[0])?;
        indices.map(|file| file.write("indices", &results[1])?.commit()).transpose()?;
        values.commit()
    }
}
