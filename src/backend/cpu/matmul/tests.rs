//! Holds every micro-kernel that can run here, whichever the CPU would choose.

use super::micro::runnable;
use super::*;
use crate::op::{Matmul, Op, ProductShape};
use crate::tensor::Array;
use crate::verify::{Verifier, inputs};

/// Multiplies on a pool of `threads`, verifies the result, and gives its bytes and the state.
fn verified(
    nest: LoopNest,
    shape: &ProductShape,
    arrays: &[Array],
    threads: usize,
) -> (Vec<u8>, ChainState) {
    let op = Op::Matmul(Matmul::new(shape.clone()));
    let recipe = op.recipe().unwrap();
    let spec = &recipe.tensors[recipe.outputs[0]];
    let (mut out, mut state) =
        (Array::zeros(&spec.shape, spec.dtype).unwrap(), ChainState::default());
    out.bytes_mut().fill(0xff);
    let (product, level) = (Product::plain(shape.clone(), 0, 1, 2), crate::isa::level());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let views = Vec::from_iter(arrays.iter().map(Array::view));
    let read = |slot: usize| &views[slot];
    pool.install(|| run(level, nest, &product, read, out.floats_mut(), &mut state)).unwrap();
    let bytes = out.bytes().to_vec();
    let verdict = Verifier::default().check(&op, arrays, &[out]);
    assert!(verdict.is_ok(), "{nest:?} {shape:?}: {verdict:?}");
    (bytes, state)
}

fn normal(shape: &ProductShape) -> Vec<Array> {
    inputs(&Op::Matmul(Matmul::new(shape.clone())), 3).unwrap()
}

#[test]
fn every_micro_kernel_gets_ragged_products_right_in_each_layout() {
    for micro in runnable() {
        let dtype = micro.packing.dtype();
        for [m, n, k] in
            [[1, 1, 1], [7, 5, 0], [37, 81, 63], [33, 17, 530], [65, 34, 64], [3, 9, 4099]]
        {
            for (transpose_a, transpose_b) in [(false, false), (false, true), (true, false)] {
                let shape =
                    ProductShape { transpose_a, transpose_b, ..ProductShape::new(m, n, k, dtype) };
                let (_, state) =
                    verified(LoopNest::Packed(Blocking::new(micro, 0)), &shape, &normal(&shape), 1);
                assert!(!state.fell_back);
                verified(LoopNest::Swapped(Blocking::new(micro, 0)), &shape, &normal(&shape), 1);
            }
        }
    }
}

#[test]
fn narrow_results_are_right_in_deep_blocks_whatever_the_cache() {
    for micro in runnable() {
        let dtype = micro.packing.dtype();
        for [m, n, k] in [[41, 9, 2048], [35, 16, 2311], [33, 130, 1027]] {
            let shape = ProductShape::new(m, n, k, dtype);
            let [small, large] = [0, 1 << 21].map(|l2_bytes| {
                verified(
                    LoopNest::Packed(Blocking::for_shape(micro, l2_bytes, &shape)),
                    &shape,
                    &normal(&shape),
                    2,
                )
                .0
            });
            assert!(small == large, "{micro:?} {shape:?}");
        }
    }
}

#[test]
fn every_peak_adds_one_in_each_round() {
    for micro in runnable() {
        let compute = micro.packing.dtype().compute();
        let before = Vec::from_iter((0..4 * PEAK_UNIT / compute.size()).map(|at| at as f64));
        let mut values =
            Array::from_f64(&[before.len()], &before).unwrap().to_dtype(compute).unwrap();
        // SAFETY: it can run here.
        unsafe { (micro.peak)(8, bytemuck::cast_slice_mut(values.bytes_mut())) };
        assert!(
            values.to_f64().iter().zip(before).all(|(&after, before)| after == before + 8.0),
            "{micro:?}"
        );
    }
}

#[test]
fn the_longest_sum_of_the_most_negative_int8s_is_exact() {
    let shape = ProductShape::new(7, 3, ProductShape::MOST_INT8_K, DType::I8);
    for micro in runnable().filter(|micro| micro.packing.dtype() == DType::I8) {
        for values in [[-128i8, -128], [-128, 127], [127, 127]] {
            let mut arrays = normal(&shape);
            arrays
                .iter_mut()
                .zip(values)
                .for_each(|(array, value)| array.bytes_mut().fill(value as u8));
            let (bytes, _) =
                verified(LoopNest::Packed(Blocking::new(micro, 0)), &shape, &arrays, 2);
            let expected = i32::from(values[0]) * i32::from(values[1]) * shape.k as i32;
            assert_eq!(bytes, expected.to_le_bytes().repeat(21), "{micro:?}");
        }
    }
}

#[test]
fn shared_panels_and_other_caches_give_the_same_bits() {
    let micro = MicroKernel::plain(DType::F32);
    let shape = ProductShape { transpose_b: true, ..ProductShape::new(301, 140, 270, DType::F32) };
    let arrays = normal(&shape);
    let (alone, state) = verified(LoopNest::Packed(Blocking::new(micro, 0)), &shape, &arrays, 1);
    assert!(state.panels.0.is_none());
    let (together, state) =
        verified(LoopNest::Packed(Blocking::new(micro, 1 << 21)), &shape, &arrays, 16);
    assert!(state.panels.0.is_some() && alone == together);
}

#[test]
fn a_line_that_would_be_flushed_is_multiplied_in_f32_and_a_line_of_zeros_is_not() {
    let shape = ProductShape::new(9, 11, 40, DType::BF16);
    for micro in runnable().filter(|micro| micro.packing.dtype() == DType::BF16) {
        for (factor, falls_back) in [(1e-39, true), (1e-20, true), (1e-9, false), (0.0, false)] {
            for (operand, line) in [(0, (80..120).step_by(1)), (1, (3..440).step_by(11))] {
                let mut arrays = normal(&shape);
                let mut values = arrays[operand].to_f32();
                line.for_each(|at| values[at] *= factor);
                let scaled = Array::from_f32(arrays[operand].shape(), &values).unwrap();
                arrays[operand] = scaled.to_dtype(DType::BF16).unwrap();
                let (_, state) =
                    verified(LoopNest::Packed(Blocking::new(micro, 0)), &shape, &arrays, 1);
                assert_eq!(state.fell_back, falls_back, "{micro:?} {factor} {operand}");
            }
        }
    }
}
