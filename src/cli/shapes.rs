//! The flags that describe cases, for `bench` and `tune`. Every list is crossed with the others.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use itertools::{Itertools, iproduct};

use super::options::{Iteration, size};
use super::shape_sheet;
use crate::error::{Result, require};
use crate::op::{Along, Matmul, Method, NewtonSchulz, Op, ProductShape, Scan, ScanOp};
use crate::record::SheetShape;
use crate::tensor::{DType, Spec};

/// A typo in a list should not start a run of weeks.
const MOST_CASES: usize = 30_000;

#[derive(Subcommand)]
pub(super) enum Shapes {
    /// Products of an M×K and a K×N matrix
    #[command(
        allow_negative_numbers = true,
        after_help = "Example: tilemark bench matmul --m 256,1024 --n 1024 --k 1024 --dtype f16"
    )]
    Matmul(MatmulShapes),
    /// Scans along each row of a matrix
    #[command(
        allow_negative_numbers = true,
        after_help = "Example: tilemark bench scan --rows 128 --cols 65536 --op sum,max"
    )]
    Scan(ScanShapes),
    /// Muon's orthogonalisation
    #[command(
        allow_negative_numbers = true,
        after_help = "Example: tilemark bench newton-schulz --rows 256 --cols 1024 --method gram"
    )]
    NewtonSchulz(IterationShapes),
}

#[derive(Args)]
pub(super) struct MatmulShapes {
    /// Rows of the result; sizes take lists, as in 256,1024
    #[arg(long, required_unless_present = "shapes", value_delimiter = ',', value_parser = size)]
    m: Vec<usize>,
    /// Columns of the result
    #[arg(long, required_unless_present = "shapes", value_delimiter = ',', value_parser = size)]
    n: Vec<usize>,
    /// Terms in each sum
    #[arg(long, required_unless_present = "shapes", value_delimiter = ',', value_parser = size)]
    k: Vec<usize>,
    /// A CSV sheet with the columns m, n and k, and perhaps batch, dtype, transA and transB; or a BLAS library's log
    #[arg(long, value_name = "FILE", conflicts_with_all = ["m", "n", "k"])]
    shapes: Option<PathBuf>,
    /// Products in one operation [default: 1]
    #[arg(long, value_delimiter = ',', value_parser = size)]
    batch: Vec<usize>,
    /// One B serves the whole batch
    #[arg(long)]
    shared_b: bool,
    /// A is stored as K×M
    #[arg(long)]
    transpose_a: bool,
    /// B is stored as N×K, as a linear layer's weights are
    #[arg(long)]
    transpose_b: bool,
    /// Add a bias to each row
    #[arg(long)]
    bias: bool,
    /// Turn negative results into zero
    #[arg(long)]
    relu: bool,
}

#[derive(Args)]
pub(super) struct Matrices {
    /// Rows; sizes take lists, as in 256,1024
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    rows: Vec<usize>,
    /// Columns
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    cols: Vec<usize>,
}

#[derive(Args)]
pub(super) struct ScanShapes {
    #[command(flatten)]
    matrices: Matrices,
    /// sum, prod, logsumexp, max, min or linear
    #[arg(long, default_value = "sum", value_delimiter = ',')]
    op: Vec<ScanOp>,
    /// 0 scans down the columns
    #[arg(long, default_value_t = -1)]
    dim: isize,
    /// Run from the last element to the first
    #[arg(long)]
    reverse: bool,
}

#[derive(Args)]
pub(super) struct IterationShapes {
    #[command(flatten)]
    matrices: Matrices,
    /// auto, original, polynomial, symmetric, gram or paired
    #[arg(long, default_value = "auto", value_delimiter = ',')]
    method: Vec<Method>,
    /// Matrices in one operation, taken in sequence
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = size)]
    count: Vec<usize>,
    /// Deal the matrices to this many independent chains, interleaved on the queue
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = size)]
    chains: Vec<usize>,
    /// Take all the matrices through each step in one dispatch
    #[arg(long, conflicts_with = "chains")]
    batched: bool,
    #[command(flatten)]
    iteration: Iteration,
}

impl Shapes {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Matmul(_) => "matmul",
            Self::Scan(_) => "scan",
            Self::NewtonSchulz(_) => "newton-schulz",
        }
    }

    /// The rows of `--shapes`, if it was given. `asked` has the types of `--dtype`.
    pub fn read_sheet(&self, asked: &[DType]) -> Result<Vec<SheetShape>> {
        let Self::Matmul(flags @ MatmulShapes { shapes: Some(path), .. }) = self else {
            return Ok(vec![]);
        };
        let (list, file) = (shape_sheet::read(path)?, path.display());
        for shape in &list.shapes {
            require!(
                !list.is_log || shape.dtype.is_some() || !asked.is_empty(),
                "{file} is a library's log that names no type; give --dtype"
            );
            let contradictions = [
                ("--dtype", shape.dtype.is_some_and(|own| asked.iter().any(|&other| other != own))),
                (
                    "--batch",
                    shape.batch.is_some_and(|own| flags.batch.iter().any(|&other| other != own)),
                ),
                ("--transpose-a", flags.transpose_a && shape.transpose_a == Some(false)),
                ("--transpose-b", flags.transpose_b && shape.transpose_b == Some(false)),
            ];
            for (flag, contradicts) in contradictions {
                let sizes = shape.sizes.iter().join("x");
                require!(
                    !contradicts,
                    "{flag} contradicts the row for {sizes} in {file}; leave the flag out, or empty that column"
                );
            }
        }
        Ok(list.shapes)
    }

    /// Every combination, validated.
    pub fn ops(&self, dtypes: &[DType], sheet: &[SheetShape]) -> Result<Vec<Op>> {
        let each = |of: &dyn Fn(DType) -> Result<Vec<Op>>| {
            dtypes.iter().map(|&dtype| of(dtype)).flatten_ok().collect()
        };
        let ops = match self {
            Self::Matmul(shapes) => shapes.ops(dtypes, sheet),
            Self::Scan(shapes) => each(&|dtype| shapes.ops(dtype, dtypes.len())),
            Self::NewtonSchulz(shapes) => each(&|dtype| shapes.ops(dtype, dtypes.len())),
        }?;
        ops.iter().try_for_each(|op| op.recipe().map(drop))?;
        Ok(ops)
    }
}

impl MatmulShapes {
    fn ops(&self, dtypes: &[DType], lines: &[SheetShape]) -> Result<Vec<Op>> {
        let Self { shared_b, transpose_a, transpose_b, bias, relu, .. } = *self;
        let batches = if self.batch.is_empty() { &vec![1] } else { &self.batch };
        let op = |(dtype, sizes, transposes): (DType, [usize; 4], [bool; 2])| {
            let ([batch, m, n, k], [transpose_a, transpose_b]) = (sizes, transposes);
            let plain = ProductShape::new(m, n, k, dtype);
            let shape =
                ProductShape { batch: vec![batch], transpose_a, transpose_b, shared_b, ..plain };
            Op::Matmul(Matmul { bias, relu, ..Matmul::new(shape) })
        };
        if self.shapes.is_none() {
            let sizes = crossed([batches, &self.m, &self.n, &self.k], dtypes.len())?;
            return Ok(iproduct!(dtypes.iter().copied(), sizes, [[transpose_a, transpose_b]])
                .map(op)
                .collect());
        }
        let places = crossed([batches, &(0..lines.len()).collect()], dtypes.len())?;
        let cases = iproduct!(dtypes, &places).map(|(&dtype, &[batch, index])| {
            let (own, [m, n, k]) = (lines[index], lines[index].sizes);
            let transposes =
                [own.transpose_a.unwrap_or(transpose_a), own.transpose_b.unwrap_or(transpose_b)];
            (own.dtype.unwrap_or(dtype), [own.batch.unwrap_or(batch), m, n, k], transposes)
        });
        Ok(cases.unique().map(op).collect())
    }
}

impl ScanShapes {
    fn ops(&self, dtype: DType, dtypes: usize) -> Result<Vec<Op>> {
        let shapes = crossed([&self.matrices.rows, &self.matrices.cols], dtypes * self.op.len())?;
        let op = |(&op, shape): (_, &[usize; 2])| {
            Scan::of(op, &Spec::new(shape, dtype), Along::new(self.dim, self.reverse))
        };
        iproduct!(&self.op, &shapes).map(|pair| op(pair).map(Op::Scan)).collect()
    }
}

impl IterationShapes {
    fn ops(&self, dtype: DType, dtypes: usize) -> Result<Vec<Op>> {
        let lists = [&self.matrices.rows, &self.matrices.cols, &self.count, &self.chains];
        let op = |(&method, &[rows, cols, count, chains]): (_, &[usize; 4])| {
            let (batch, count) = if self.batched { (vec![count], 1) } else { (vec![], count) };
            let (options, one) =
                (self.iteration.options(method), NewtonSchulz::new(rows, cols, dtype));
            Op::NewtonSchulz(NewtonSchulz { batch, count, chains, options, ..one })
        };
        Ok(iproduct!(&self.method, &crossed(lists, dtypes * self.method.len())?).map(op).collect())
    }
}

/// One value from each list, in every way, with the last list changing fastest. Each will make
/// `cases_each` cases.
fn crossed<const N: usize>(lists: [&Vec<usize>; N], cases_each: usize) -> Result<Vec<[usize; N]>> {
    let count = lists.iter().fold(1usize, |count, list| count.saturating_mul(list.len()));
    let cases = count.saturating_mul(cases_each);
    require!(
        cases <= MOST_CASES,
        "the lists make {cases} cases, more than the limit of {MOST_CASES}; shorten them"
    );
    let combinations = lists.map(|list| list.iter().copied()).into_iter().multi_cartesian_product();
    Ok(combinations.map(|values| std::array::from_fn(|index| values[index])).collect())
}
