//! The flags that describe cases, for `bench` and `tune`. Every list is crossed with the others.

use clap::{Args, Subcommand};

use super::options::{Iteration, size};
use crate::error::{Result, require};
use crate::op::{Matmul, Method, NewtonSchulz, Op, ProductShape, Scan, ScanOp};
use crate::tensor::DType;

/// A typo in a list should not start a run of weeks.
const MOST_CASES: usize = 10_000;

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
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    m: Vec<usize>,
    /// Columns of the result
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    n: Vec<usize>,
    /// Terms in each sum
    #[arg(long, required = true, value_delimiter = ',', value_parser = size)]
    k: Vec<usize>,
    /// Products in one operation
    #[arg(long, default_value = "1", value_delimiter = ',', value_parser = size)]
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
    /// sum, prod, logsumexp, max or min
    #[arg(long, default_value = "sum", value_delimiter = ',')]
    op: Vec<ScanOp>,
    /// 0 scans down the columns
    #[arg(long, default_value_t = -1)]
    dim: isize,
}

#[derive(Args)]
pub(super) struct IterationShapes {
    #[command(flatten)]
    matrices: Matrices,
    /// auto, original, polynomial, symmetric or gram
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

    /// Every combination, validated.
    pub fn ops(&self, dtypes: &[DType]) -> Result<Vec<Op>> {
        let mut ops = Vec::new();
        for &dtype in dtypes {
            match self {
                Self::Matmul(shapes) => {
                    let MatmulShapes { shared_b, transpose_a, transpose_b, bias, relu, .. } =
                        *shapes;
                    for [batch, m, n, k] in
                        crossed([&shapes.batch, &shapes.m, &shapes.n, &shapes.k])?
                    {
                        let shape = ProductShape {
                            batch: vec![batch],
                            m,
                            n,
                            k,
                            transpose_a,
                            transpose_b,
                            shared_b,
                            dtype,
                        };
                        ops.push(Op::Matmul(Matmul { bias, relu, ..Matmul::new(shape) }));
                    }
                }
                Self::Scan(ScanShapes { matrices, op, dim }) => {
                    for (&op, shape) in pairs(op, &crossed([&matrices.rows, &matrices.cols])?) {
                        ops.push(Op::Scan(Scan::of(op, &crate::Spec::new(shape, dtype), *dim)?));
                    }
                }
                Self::NewtonSchulz(IterationShapes {
                    matrices,
                    method,
                    count,
                    chains,
                    batched,
                    iteration,
                }) => {
                    for (&method, &[rows, cols, count, chains]) in
                        pairs(method, &crossed([&matrices.rows, &matrices.cols, count, chains])?)
                    {
                        let (batch, count) =
                            if *batched { (vec![count], 1) } else { (vec![], count) };
                        let options = iteration.options(method);
                        ops.push(Op::NewtonSchulz(NewtonSchulz {
                            batch,
                            count,
                            chains,
                            options,
                            ..NewtonSchulz::new(rows, cols, dtype)
                        }));
                    }
                }
            }
        }
        require!(
            ops.len() <= 3 * MOST_CASES,
            "the lists make {} cases, more than the limit of {}; shorten them",
            ops.len(),
            3 * MOST_CASES
        );
        ops.iter().try_for_each(|op| op.recipe().map(drop))?;
        Ok(ops)
    }
}

fn pairs<'a, A, B>(first: &'a [A], second: &'a [B]) -> impl Iterator<Item = (&'a A, &'a B)> {
    first.iter().flat_map(move |a| second.iter().map(move |b| (a, b)))
}

/// One value from each list, in every way, with the last list changing fastest.
fn crossed<const N: usize>(lists: [&Vec<usize>; N]) -> Result<Vec<[usize; N]>> {
    let count = lists.iter().fold(1usize, |count, list| count.saturating_mul(list.len()));
    require!(
        count <= MOST_CASES,
        "the lists make {count} shapes, more than the limit of {MOST_CASES}; shorten them"
    );
    let combination = |mut index: usize| {
        let mut values = [0; N];
        for (value, list) in values.iter_mut().zip(lists).rev() {
            (*value, index) = (list[index % list.len()], index / list.len());
        }
        values
    };
    Ok((0..count).map(combination).collect())
}
