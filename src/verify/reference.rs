//! Each operation as its definition reads, in f64.

use super::Matrix;
use crate::Result;
use crate::op::{Matmul, NewtonSchulz, NewtonSchulzOptions, Product, Scan, ScanOp, Step};
use crate::tensor::{Array, DType};

/// Product `index` of a batch, unrounded. `inputs` are those of the operation.
pub fn matmul(matmul: &Matmul, inputs: &[Array], index: usize) -> Matrix {
    let shape = &matmul.shape;
    let [a_matrix, b_matrix] = shape.operands_of(index);
    let a = oriented(Matrix::of(&inputs[0], a_matrix), shape.transpose_a);
    let b = oriented(Matrix::of(&inputs[1], b_matrix), shape.transpose_b);
    let c = (matmul.beta != 0.0).then(|| Matrix::of(&inputs[2], index));
    let bias = matmul.bias.then(|| Matrix::of(&inputs[inputs.len() - 1], 0));
    let product = a.times(&b);
    Matrix::from_fn(shape.m, shape.n, |row, col| {
        let value = f64::from(matmul.alpha) * product.at(row, col)
            + c.as_ref().map_or(0.0, |c| f64::from(matmul.beta) * c.at(row, col))
            + bias.as_ref().map_or(0.0, |bias| bias.at(0, col));
        if matmul.relu && value < 0.0 { 0.0 } else { value }
    })
}

fn oriented(matrix: Matrix, transposed: bool) -> Matrix {
    if transposed { matrix.transposed() } else { matrix }
}

/// A scan part-way along a line.
#[derive(Clone, Copy, Debug)]
pub(super) struct Running {
    pub value: f64,
    pub index: usize,
}

impl Running {
    pub fn first(value: f64, index: usize) -> Self {
        Self { value, index }
    }

    /// Only the linear recurrence has a gate.
    pub fn then(self, op: ScanOp, [next, gate]: [f64; 2], index: usize) -> Self {
        let so_far = self.value;
        let value = match op {
            ScanOp::Sum => so_far + next,
            ScanOp::Prod => so_far * next,
            ScanOp::Linear => gate * so_far + next,
            ScanOp::LogSumExp if so_far == next && next.is_infinite() => next,
            ScanOp::LogSumExp => so_far.max(next) + (-(so_far - next).abs()).exp().ln_1p(),
            ScanOp::Max if next >= so_far || next.is_nan() => next,
            ScanOp::Min if next <= so_far || next.is_nan() => next,
            ScanOp::Max | ScanOp::Min => return self,
        };
        Self { value, index }
    }
}

/// The values of a scan, and the indices that max and min give. `inputs` are those of the operation.
pub fn scan(scan: &Scan, inputs: &[Array]) -> (Vec<f64>, Vec<i64>) {
    let [_, length, inner] = scan.extents();
    let (values, gates) = (inputs[0].to_f64(), inputs[inputs.len() - 1].to_f64());
    let mut results = vec![Running::first(0.0, 0); values.len()];
    for position in 0..values.len() {
        let at = if scan.reverse { values.len() - 1 - position } else { position };
        let index = at / inner % length;
        results[at] = match position / inner % length {
            0 => Running::first(values[at], index),
            _ => {
                let before = results[if scan.reverse { at + inner } else { at - inner }];
                before.then(scan.op, [values[at], gates[at]], index)
            }
        };
    }
    results.iter().map(|result| (result.value, result.index as i64)).unzip()
}

/// The iteration on one matrix.
pub fn newton_schulz(input: &Matrix, options: &NewtonSchulzOptions) -> Matrix {
    let tall = input.size().0 > input.size().1;
    let mut x = oriented(normalized(input, options.epsilon), tall);
    for step in 0..options.steps {
        let [a, b, c] = options.coefficients.at(step);
        let gram = x.times(&x.transposed());
        let polynomial = gram.times(&gram).map(|value| c * value).plus(b, &gram);
        x = polynomial.times(&x).plus(a, &x);
    }
    oriented(x, tall)
}

fn normalized(input: &Matrix, epsilon: f32) -> Matrix {
    let divisor = input.norm().max(f64::from(epsilon));
    input.clone().map(|value| value / divisor)
}

/// The iteration on one matrix by its own method, with f32 sums and every stored matrix rounded to
/// `storage`, or else all in f64. Its error is what the method costs; a kernel's should be similar.
pub fn simulate(
    iteration: &NewtonSchulz,
    input: &Matrix,
    storage: Option<DType>,
) -> Result<Matrix> {
    let single = NewtonSchulz { batch: vec![], count: 1, ..iteration.clone() };
    let recipe = crate::op::Op::NewtonSchulz(single).recipe()?;
    let mut tensors = vec![Matrix::from_fn(0, 0, |_, _| 0.0); recipe.tensors.len()];
    for step in recipe.steps() {
        let exact = match step {
            Step::Product(product) => {
                simulate_product(product, &tensors, storage.is_some_and(DType::fits_f32))
            }
            _ => normalized(input, iteration.options.epsilon),
        };
        tensors[step.writes()[0]] = match storage {
            Some(dtype) => exact.rounded(dtype),
            None => exact,
        };
    }
    Ok(tensors.swap_remove(recipe.outputs[0]))
}

fn simulate_product(product: &Product, tensors: &[Matrix], in_f32: bool) -> Matrix {
    let a = oriented(tensors[product.a].clone(), product.shape.transpose_a);
    let b = oriented(tensors[product.b].clone(), product.shape.transpose_b);
    let scaled =
        if in_f32 { a.times_in_f32(&b) } else { a.times(&b) }.map(|value| product.alpha * value);
    let sum = product
        .addends
        .iter()
        .fold(scaled, |sum, &(slot, weight)| sum.plus(weight, &tensors[slot]));
    Matrix::from_fn(product.shape.m, product.shape.n, |row, col| {
        let entry =
            if product.symmetric { sum.at(row.max(col), row.min(col)) } else { sum.at(row, col) };
        entry + if row == col { product.diagonal } else { 0.0 }
    })
}
