//! Seeded inputs on which a wrong result cannot hide.

use rayon::prelude::*;

use crate::Result;
use crate::op::{Op, Scan, ScanOp};
use crate::tensor::{Array, DType, Random};

/// The inputs of `op` for a seed.
pub fn inputs(op: &Op, seed: u64) -> Result<Vec<Array>> {
    let recipe = op.recipe()?;
    let mut arrays = Vec::new();
    for (index, &slot) in recipe.inputs.iter().enumerate() {
        let (shape, dtype) = (&recipe.tensors[slot].shape, recipe.tensors[slot].dtype);
        let seed = seed.wrapping_add((index as u64) << 32);
        arrays.push(match op {
            Op::Matmul(_) | Op::Add(_) if dtype.is_float() => Array::normal(shape, dtype, seed),
            Op::Scan(scan) if dtype.is_float() => {
                let forwards = if index == 0 { scan_input(scan, seed) } else { gates(scan, seed) };
                forwards.map(|own| in_direction(scan, own.with_all_digits(seed)))
            }
            // Any other factors would overflow.
            Op::Scan(Scan { op: ScanOp::Prod, .. }) => {
                Array::random(shape, dtype, seed, |random, _| random.weight().signum())
            }
            Op::Matmul(_) | Op::Add(_) | Op::Scan(_) => {
                Array::random(shape, dtype, seed, |random, _| random.below(256) as f32 - 128.0)
            }
            // Uniform, in values that every type holds, so that one reference serves them all.
            Op::NewtonSchulz(_) => {
                Array::random(shape, dtype, seed, |random, _| random.below(256) as f32 / 256.0)
            }
            Op::Probe(_) => {
                Array::random(shape, dtype, seed, |random, _| (1 + random.below(255)) as f32)
            }
        }?);
    }
    Ok(arrays)
}

fn scan_input(scan: &Scan, seed: u64) -> Result<Array> {
    let [_, length, inner] = scan.extents();
    let progress = move |index: usize| (index / inner % length) as f32 / length as f32;
    // Rare values on a ramp: the record keeps moving, yet most results come from the carry.
    let record = move |random: &mut Random, index| {
        if random.below(64) == 0 { 1.0 + progress(index) } else { random.uniform() }
    };
    let (shape, dtype) = (&scan.shape, scan.dtype);
    match scan.op {
        // Signed, so that an f16 sum stays in range.
        ScanOp::Sum => Array::normal(shape, dtype, seed),
        // Rare terms, so that most results come from the carry.
        ScanOp::Linear => Array::random(shape, dtype, seed, |random, index| {
            random.normal()
                * if random.below(16) == 0 || index / inner % length < 16 {
                    1.0
                } else {
                    1.0 / 64.0
                }
        }),
        ScanOp::Prod => bounded_factors(scan, seed),
        // Rising, so that late elements still move the result.
        ScanOp::LogSumExp => Array::random(shape, dtype, seed, |random, index| {
            random.normal() + 12.0 * progress(index) - 12.0
        }),
        ScanOp::Max => Array::random(shape, dtype, seed, record),
        ScanOp::Min => Array::random(shape, dtype, seed, |random, index| -record(random, index)),
    }
}

/// The product of any run is near ±1, so a lost carry shows however far it came. One in 64 lines has a zero.
fn gates(scan: &Scan, seed: u64) -> Result<Array> {
    let [_, length, _] = scan.extents();
    let mut gates = bounded_factors(scan, seed)?;
    let (size, bytes) = (scan.dtype.size(), gates.bytes_mut());
    bytes
        .chunks_mut(size)
        .skip(length / 3)
        .step_by(64 * length + 1)
        .skip(1)
        .for_each(|gate| gate.fill(0));
    Ok(gates)
}

/// A reverse scan meets the same elements in the same order.
fn in_direction(scan: &Scan, mut array: Array) -> Array {
    if scan.reverse {
        array.bytes_mut().reverse();
        array.bytes_mut().chunks_mut(scan.dtype.size()).for_each(<[u8]>::reverse);
    }
    array
}

/// Factors whose running product jumps about within ±[0.5, 1.5], however long the line is.
fn bounded_factors(scan: &Scan, seed: u64) -> Result<Array> {
    let [_, length, inner] = scan.extents();
    let mut factors = Array::random(&scan.shape, DType::F32, seed, |random, _| random.weight())?;
    let targets: &mut [f32] = bytemuck::cast_slice_mut(factors.bytes_mut());
    targets.par_chunks_mut((length * inner).max(1)).for_each(|lines| {
        let mut products = vec![1.0f64; inner];
        for (at, value) in lines.iter_mut().enumerate() {
            let factor = scan.dtype.round(f64::from(*value) / products[at % inner]);
            products[at % inner] *= factor;
            *value = factor as f32;
        }
    });
    factors.to_dtype(scan.dtype)
}
