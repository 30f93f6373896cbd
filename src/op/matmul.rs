//! Matrix products.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Types;
use crate::error::{Result, require};
use crate::setters::setters;
use crate::tensor::{DType, Spec};

/// The sizes of a product of an `m`×`k` and a `k`×`n` matrix, and how the operands are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProductShape {
    /// The leading dimensions of the result, and of each operand that is not repeated; empty for
    /// one product.
    pub batch: Vec<usize>,
    /// Rows of the result.
    pub m: usize,
    /// Columns of the result.
    pub n: usize,
    /// The length of each sum.
    pub k: usize,
    /// A is stored as `k`×`m`.
    pub transpose_a: bool,
    /// B is stored as `n`×`k`.
    pub transpose_b: bool,
    /// One B serves the whole batch.
    pub shared_b: bool,
    /// The type of the operands.
    pub dtype: DType,
    /// The leading dimensions of A and of B as stored, where `batch` and `shared_b` cannot say them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) broadcast: Option<[Vec<usize>; 2]>,
}

setters!(ProductShape {
    with_batch => batch: Vec<usize>,
    with_transpose_a => transpose_a: bool,
    with_transpose_b => transpose_b: bool,
    with_shared_b => shared_b: bool,
});

impl ProductShape {
    /// The longest sum of int8 products that cannot overflow i32.
    pub const MOST_INT8_K: usize = (1 << 17) - 1;
    /// Matrix units that cut the terms of a sum short get no longer a one than this.
    pub(crate) const LONGEST_CUT_SUM: usize = 8192;

    /// One product, with neither operand transposed.
    pub fn new(m: usize, n: usize, k: usize, dtype: DType) -> Self {
        Self {
            batch: vec![],
            m,
            n,
            k,
            transpose_a: false,
            transpose_b: false,
            shared_b: false,
            dtype,
            broadcast: None,
        }
    }

    /// One product in its type's usual layout. That of an optional type is X·Wᵀ, as a GPU reads it.
    pub(crate) fn usual([m, n, k]: [usize; 3], dtype: DType) -> Self {
        Self { transpose_b: dtype.is_optional(), ..Self::new(m, n, k, dtype) }
    }

    /// The product of two tensors, or of their transposes. Their batches are broadcast as in
    /// NumPy: aligned at the end, a dimension that is 1 or absent repeats to match the other's.
    pub fn of(a: &Spec, b: &Spec, [transpose_a, transpose_b]: [bool; 2]) -> Result<Self> {
        let (a_batch, m, k) = matrices("A", a, transpose_a)?;
        let (b_batch, b_rows, n) = matrices("B", b, transpose_b)?;
        require!(
            k == b_rows,
            "cannot multiply {m}x{k} by {b_rows}x{n}: A's columns must equal B's rows; check the order and the transposes"
        );
        let batch = broadcast(a_batch, b_batch)?;
        require!(
            a.dtype == b.dtype,
            "A is {} and B is {}; convert them to one dtype",
            a.dtype,
            b.dtype
        );
        let shared_b = b_batch != batch && b_batch.iter().all(|&length| length == 1);
        let is_plain = b_batch.is_empty() || b_batch == a_batch;
        let broadcast = (!is_plain).then(|| [a_batch.to_vec(), b_batch.to_vec()]);
        Ok(Self { batch, m, n, k, transpose_a, transpose_b, shared_b, dtype: a.dtype, broadcast })
    }

    /// Fails if the public fields were changed so that they contradict the operands' batches.
    pub(super) fn validate(&self) -> Result<()> {
        if let Some([a, b]) = &self.broadcast {
            require!(
                broadcast(a, b)? == self.batch
                    && (!self.shared_b || b.iter().all(|&length| length == 1)),
                "the batch or shared_b was changed after {a:?} and {b:?} were broadcast; make the shape again from its operands"
            );
        }
        Ok(())
    }

    /// The leading dimensions of A and of B as stored.
    fn operand_batches(&self) -> [&[usize]; 2] {
        match &self.broadcast {
            Some([a, b]) => [a, b],
            None => [&self.batch, if self.shared_b { &[] } else { &self.batch }],
        }
    }

    /// Which matrix of A and which of B make product number `index`.
    pub(crate) fn operands_of(&self, index: usize) -> [usize; 2] {
        let Some(batches) = &self.broadcast else {
            return [index, if self.shared_b { 0 } else { index }];
        };
        batches.each_ref().map(|own| {
            let (mut rest, mut matrix, mut stride) = (index, 0, 1);
            for (length, own) in self.batch.iter().rev().zip(own.iter().rev()) {
                matrix += rest % length % own * stride;
                (rest, stride) = (rest / length, stride * own);
            }
            matrix
        })
    }

    /// The batch falls into runs of this many products. Along a run each operand either stays at
    /// one matrix or steps to the next, so one stride describes it.
    pub(crate) fn run_length(&self) -> usize {
        let batches = self.operand_batches();
        let dimensions = self.batch.iter().rev().enumerate().filter(|&(_, &length)| length != 1);
        let mut dimensions = dimensions
            .map(|(back, &length)| (length, batches.map(|own| from_end(own, back) == 1)))
            .peekable();
        let innermost = dimensions.peek().map(|&(_, repeats)| repeats);
        let alike = dimensions.take_while(|&(_, repeats)| Some(repeats) == innermost);
        alike.map(|(length, _)| length).product()
    }

    /// One product of other sizes, with the same type and transposition.
    pub(crate) fn resized(&self, [m, n, k]: [usize; 3]) -> Self {
        Self { batch: vec![], m, n, k, shared_b: false, broadcast: None, ..*self }
    }

    /// If one B serves a batch of dense As, the one product that has all their rows.
    pub(crate) fn stacked(&self) -> Cow<'_, Self> {
        match self.shared_b && !self.transpose_a && !self.batch.is_empty() {
            true => Cow::Owned(self.resized([self.count().saturating_mul(self.m), self.n, self.k])),
            false => Cow::Borrowed(self),
        }
    }

    /// The sizes and transposes of Bᵀ·Aᵀ.
    pub(crate) fn swapped(&self) -> Self {
        let (transpose_a, transpose_b) = (!self.transpose_b, !self.transpose_a);
        Self {
            batch: self.batch.clone(),
            transpose_a,
            transpose_b,
            ..self.resized([self.n, self.m, self.k])
        }
    }

    /// The types of the operands, of the accumulators and of the result.
    pub fn types(&self) -> Types {
        Types::new(self.dtype, self.dtype.product())
    }

    /// The number of products.
    pub fn count(&self) -> usize {
        Spec::new(&self.batch, self.dtype).elements()
    }

    /// Multiplications and additions.
    pub fn flops(&self) -> f64 {
        2.0 * self.count() as f64 * self.m as f64 * self.n as f64 * self.k as f64
    }

    /// Whether the operand with more lines (A's rows, or B's columns) has each line contiguous.
    pub(crate) fn large_is_k_major(&self) -> bool {
        if self.m >= self.n { !self.transpose_a } else { self.transpose_b }
    }

    /// A as stored.
    pub fn a(&self) -> Spec {
        self.stored(self.operand_batches()[0], self.m, self.k, self.transpose_a)
    }

    /// B as stored.
    pub fn b(&self) -> Spec {
        self.stored(self.operand_batches()[1], self.k, self.n, self.transpose_b)
    }

    /// The result.
    pub fn out(&self) -> Spec {
        Spec { dtype: self.types().output, ..self.stored(&self.batch, self.m, self.n, false) }
    }

    fn stored(&self, batch: &[usize], rows: usize, cols: usize, transposed: bool) -> Spec {
        let matrix = if transposed { [cols, rows] } else { [rows, cols] };
        Spec::new(&[batch, &matrix].concat(), self.dtype)
    }
}

/// `relu(alpha·A·B + beta·C + bias)`. The inputs are A, B, then C unless `beta` is zero, then the
/// bias if there is one. C and the bias have the result's type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Matmul {
    /// Sizes, transposition and type.
    pub shape: ProductShape,
    /// The weight of the product.
    pub alpha: f32,
    /// The weight of C.
    pub beta: f32,
    /// Whether a vector of `n` values is added to each row.
    pub bias: bool,
    /// Whether negative results become zero.
    pub relu: bool,
    /// Apply ReLU in a second kernel, through a temporary, to see what fusing it gains.
    pub unfused: bool,
}

setters!(Matmul {
    with_alpha => alpha: f32,
    with_beta => beta: f32,
    with_bias => bias: bool,
    with_relu => relu: bool,
    with_unfused => unfused: bool,
});

impl Matmul {
    /// A product with no epilogue.
    pub fn new(shape: ProductShape) -> Self {
        Self { shape, alpha: 1.0, beta: 0.0, bias: false, relu: false, unfused: false }
    }
}

/// A dimension counted from the last. Those before the first are 1.
fn from_end(batch: &[usize], back: usize) -> usize {
    batch.iter().rev().nth(back).copied().unwrap_or(1)
}

fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let dimension = |back| {
        let (of_a, of_b) = (from_end(a, back), from_end(b, back));
        require!(
            of_a == of_b || of_a == 1 || of_b == 1,
            "A has the batch {a:?} and B has {b:?}; counted from the end, each pair of dimensions must be equal, or one of them 1"
        );
        Ok(if of_a == 1 { of_b } else { of_a })
    };
    (0..a.len().max(b.len())).rev().map(dimension).collect()
}

/// Splits a shape into its batch, rows and columns.
pub(super) fn matrices<'a>(
    name: &str,
    spec: &'a Spec,
    transposed: bool,
) -> Result<(&'a [usize], usize, usize)> {
    match spec.shape[..] {
        [ref batch @ .., cols, rows] if transposed => Ok((batch, rows, cols)),
        [ref batch @ .., rows, cols] => Ok((batch, rows, cols)),
        _ => Err(crate::Error::Invalid(format!(
            "{name} has the shape {:?}; it needs at least two dimensions, so reshape it to a matrix",
            spec.shape
        ))),
    }
}
