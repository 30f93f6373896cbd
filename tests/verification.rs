//! Verification must be able to fail: faults are planted in right results, in the coarsest type.

use std::sync::LazyLock;

use tilemark::measure::Case;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::verify::{Matrix, Verifier, inputs, reference};
use tilemark::{Array, DType, Device, Error, Method, NewtonSchulzOptions, ScanOp};

/// A case with its inputs and its right outputs.
struct Solved {
    op: Op,
    inputs: Vec<Array>,
    outputs: Vec<Array>,
}

fn outputs_of(op: &Op, inputs: &[Array]) -> Vec<Array> {
    Case::new(op.clone()).outputs(&Device::open("cpu").unwrap(), inputs).unwrap()
}

fn edited(array: &Array, edit: impl FnOnce(&mut [f64])) -> Array {
    let mut values = array.to_f64();
    edit(&mut values);
    Array::from_f64(array.shape(), &values).unwrap().to_dtype(array.dtype()).unwrap()
}

impl Solved {
    fn new(op: Op) -> Self {
        let inputs = inputs(&op, 11).unwrap();
        let outputs = outputs_of(&op, &inputs);
        Verifier::default().check(&op, &inputs, &outputs).unwrap();
        Self { op, inputs, outputs }
    }

    #[track_caller]
    fn assert_caught(&self, edit: impl FnOnce(&mut [f64])) {
        let others = self.outputs[1..].iter().map(|array| array.to_dtype(array.dtype()).unwrap());
        let outputs: Vec<_> = [edited(&self.outputs[0], edit)].into_iter().chain(others).collect();
        let verdict = Verifier::default().check(&self.op, &self.inputs, &outputs);
        assert!(matches!(verdict, Err(Error::WrongResult(_))), "{verdict:?}");
    }
}

const M: usize = 1030;
const N: usize = 2050;
const K: usize = 4096;

static PRODUCT: LazyLock<Solved> =
    LazyLock::new(|| Solved::new(Op::Matmul(Matmul::new(ProductShape::new(M, N, K, DType::BF16)))));

fn copy_tile(
    to: &mut [f64],
    from: &[f64],
    rows: std::ops::Range<usize>,
    cols: std::ops::Range<usize>,
) {
    rows.for_each(|row| {
        to[row * N..][cols.clone()].copy_from_slice(&from[row * N..][cols.clone()])
    });
}

#[test]
fn a_dropped_k_step_is_caught_everywhere_or_in_one_tile() {
    let short_a =
        edited(&PRODUCT.inputs[0], |a| a.chunks_mut(K).for_each(|row| row[K - 16..].fill(0.0)));
    let short = outputs_of(&PRODUCT.op, &[short_a, edited(&PRODUCT.inputs[1], |_| ())])[0].to_f64();
    PRODUCT.assert_caught(|c| c.copy_from_slice(&short));
    PRODUCT.assert_caught(|c| copy_tile(c, &short, 512..544, 640..672));
}

#[test]
fn a_stale_edge_tile_is_caught() {
    let stale = outputs_of(&PRODUCT.op, &inputs(&PRODUCT.op, 12).unwrap())[0].to_f64();
    PRODUCT.assert_caught(|c| copy_tile(c, &stale, 1024..M, 2048..N));
    PRODUCT.assert_caught(|c| copy_tile(c, &stale, 384..512, 2048..N));
}

#[test]
fn one_wrong_element_is_caught() {
    // A typical entry is 64.
    for wrong in [f64::NAN, f64::INFINITY, 1e30, 500.0] {
        PRODUCT.assert_caught(|c| c[333 * N + 777] = wrong);
    }
    PRODUCT.assert_caught(|c| c[333 * N + 777] += 32.0);
}

#[test]
fn an_f32_product_from_f16_operands_is_caught() {
    let solved =
        Solved::new(Op::Matmul(Matmul::new(ProductShape::new(300, 300, 1024, DType::F32))));
    let coarse: Vec<_> = solved
        .inputs
        .iter()
        .map(|array| array.to_dtype(DType::F16).unwrap().to_dtype(DType::F32).unwrap())
        .collect();
    solved.assert_caught(|c| c.copy_from_slice(&outputs_of(&solved.op, &coarse)[0].to_f64()));
}

/// The CPU has no tf32 and no fp8, but f64 holds the values of every type.
fn by_way_of_f64(shape: &ProductShape, operands: &[Array], result: DType) -> Array {
    let wide = Vec::from_iter(operands.iter().map(|own| own.to_dtype(DType::F64).unwrap()));
    let op = Matmul::new(ProductShape::new(shape.m, shape.n, shape.k, DType::F64)).into();
    outputs_of(&op, &wide)[0].to_dtype(result).unwrap()
}

#[test]
fn each_optional_type_is_held_to_its_own_precision() {
    // With a coarser type that must not pass for it, and an error in one entry that must show.
    // A typical entry is 32, and in int8 175,000.
    for (dtype, result, coarser, wild) in [
        (DType::F64, DType::F64, Some(DType::F32), 1e-9),
        (DType::TF32, DType::F32, Some(DType::BF16), 0.1),
        (DType::FP8, DType::BF16, None, 16.0),
        (DType::I8, DType::I32, None, 1.0),
    ] {
        let (n, k) = (300, 1024);
        let shape = ProductShape::new(200, n, k, dtype);
        let op = Op::Matmul(Matmul::new(shape.clone()));
        let inputs = inputs(&op, 11).unwrap();
        let outputs = vec![by_way_of_f64(&shape, &inputs, result)];
        Verifier::default().check(&op, &inputs, &outputs).unwrap();
        let solved = Solved { op, inputs, outputs };
        let with_a =
            |a| by_way_of_f64(&shape, &[a, solved.inputs[1].try_clone().unwrap()], result).to_f64();

        solved.assert_caught(|c| c[77 * n + 123] += wild);
        let short = with_a(edited(&solved.inputs[0], |a| a[64 * k..][..k][k - 32..].fill(0.0)));
        solved.assert_caught(|c| c[64 * n..][32..48].copy_from_slice(&short[64 * n..][32..48]));
        if let Some(coarser) = coarser {
            let coarse = with_a(solved.inputs[0].to_dtype(coarser).unwrap());
            solved.assert_caught(|c| c.copy_from_slice(&coarse));
        }
    }
}

#[test]
fn a_scan_in_f64_or_in_whole_numbers_is_held_to_its_own_precision() {
    let in_f64 = Solved::new(Op::Scan(Scan::rows(ScanOp::Sum, 2, 50_000, DType::F64)));
    in_f64.assert_caught(|y| y.iter_mut().for_each(|sum| *sum = f64::from(*sum as f32)));
    let whole = Solved::new(Op::Scan(Scan::rows(ScanOp::Sum, 2, 50_000, DType::I64)));
    whole.assert_caught(|y| y[77_777] += 1.0);
}

#[test]
fn an_entry_that_relu_should_have_kept_is_caught() {
    let solved = Solved::new(Op::Matmul(
        Matmul::new(ProductShape::new(200, 300, 256, DType::BF16)).with_relu(true),
    ));
    solved.assert_caught(|c| *c[30_000..].iter_mut().find(|value| **value > 1.0).unwrap() = 0.0);
}

#[test]
fn a_lost_scan_carry_is_caught_for_every_operation() {
    let (length, lost_at) = (1 << 21, 3 << 19);
    for (&op, reverse) in ScanOp::ALL.iter().flat_map(|op| [(op, false), (op, true)]) {
        let scan = |length, dtype| Op::Scan(Scan::rows(op, 1, length, dtype).with_reverse(reverse));
        let solved = Solved::new(scan(length, DType::BF16));
        let at = if reverse { length - lost_at - 4096 } else { lost_at };
        let tile =
            |input: &Array| Array::from_f32(&[1, 4096], &input.to_f32()[at..][..4096]).unwrap();
        let alone =
            outputs_of(&scan(4096, DType::F32), &Vec::from_iter(solved.inputs.iter().map(tile)));
        solved.assert_caught(|y| y[at..][..4096].copy_from_slice(&alone[0].to_f64()));
    }
}

#[test]
fn a_scan_in_the_wrong_direction_and_a_gate_out_of_step_are_caught() {
    for (&op, dim) in ScanOp::ALL.iter().flat_map(|op| [(op, 0), (op, 1)]) {
        let scan = Scan::new(op, &[70, 300], dim, DType::BF16);
        let solved = Solved::new(scan.clone().with_reverse(true).into());
        solved.assert_caught(|y| {
            y.copy_from_slice(&outputs_of(&scan.into(), &solved.inputs)[0].to_f64())
        });
    }
    let solved = Solved::new(Scan::rows(ScanOp::Linear, 1, 1 << 22, DType::F32).into());
    let inputs = [
        solved.inputs[0].clone(),
        edited(&solved.inputs[1], |gates| gates[4_000_000..].rotate_left(1)),
    ];
    solved.assert_caught(|y| y.copy_from_slice(&outputs_of(&solved.op, &inputs)[0].to_f64()));
    solved.assert_caught(|y| y[(1 << 22) - 4096..].iter_mut().for_each(|h| *h += 4.0));
}

#[test]
fn a_tile_missing_late_in_a_very_long_sum_is_caught() {
    let solved = Solved::new(Op::Scan(Scan::rows(ScanOp::Sum, 1, 1 << 24, DType::F32)));
    // A tile's total is typically 64.
    solved.assert_caught(|y| y[(1 << 24) - 4096..].iter_mut().for_each(|sum| *sum += 2.0));
}

#[test]
fn a_dropped_step_of_a_very_long_product_is_caught() {
    // Sixteen terms typically add up to 4.
    Solved::new(Op::Matmul(Matmul::new(ProductShape::new(4, 4, 1 << 20, DType::F32))))
        .assert_caught(|c| c[5] += 4.0);
}

#[test]
fn a_wrong_index_is_caught() {
    let mut solved = Solved::new(Op::Scan(Scan::rows(ScanOp::Max, 3, 5000, DType::BF16)));
    solved.outputs[1].bytes_mut()[8 * 9000] ^= 1;
    solved.assert_caught(|_| ());
}

#[test]
fn a_missing_newton_schulz_step_a_stale_tile_and_a_wild_element_are_caught() {
    let iteration = NewtonSchulz::new(512, 2048, DType::BF16);
    let solved = Solved::new(Op::NewtonSchulz(iteration.clone()));
    let options = NewtonSchulzOptions::default().with_steps(4);
    let early =
        outputs_of(&Op::NewtonSchulz(iteration.with_options(options)), &solved.inputs)[0].to_f64();
    solved.assert_caught(|x| x.copy_from_slice(&early));
    solved.assert_caught(|x| (480..512).for_each(|row| x[row * 2048..][1920..2048].fill(0.0)));
    solved.assert_caught(|x| x[70_000] = 0.2);
}

#[test]
fn unrounded_every_method_is_the_reference() {
    for &method in Method::ALL {
        for (shape, steps) in [([9, 31], 5), ([31, 9], 4), ([8, 8], 1), ([5, 20], 9)] {
            let input = Array::normal(&shape, DType::F32, 2).unwrap();
            let options = NewtonSchulzOptions::default().with_steps(steps).with_method(method);
            let exact = reference::newton_schulz(&Matrix::of(&input, 0), &options);
            let iteration = NewtonSchulz::of(input.spec(), DType::F32, options).unwrap();
            // The steps hold their coefficients in f32.
            let error = reference::simulate(&iteration, &Matrix::of(&input, 0), None)
                .unwrap()
                .error_against(&exact);
            assert!(error < 2e-5, "{method} {shape:?}: {error:e}");
        }
    }
}

#[test]
fn simulated_errors_are_the_published_ones() {
    let input = Array::normal(&[256, 1024], DType::F32, 1).unwrap();
    let exact = reference::newton_schulz(&Matrix::of(&input, 0), &NewtonSchulzOptions::default());
    for (dtype, method, published) in [
        (DType::F16, Method::Polynomial, 1.5e-3),
        (DType::BF16, Method::Polynomial, 1.1e-2),
        (DType::BF16, Method::Gram, 1.3e-2),
    ] {
        let iteration = NewtonSchulz::of(
            input.spec(),
            dtype,
            NewtonSchulzOptions::default().with_method(method),
        )
        .unwrap();
        let error = reference::simulate(&iteration, &Matrix::of(&input, 0), Some(dtype))
            .unwrap()
            .error_against(&exact);
        assert!((0.6..1.4).contains(&(error / published)), "{dtype} {method}: {error:e}");
    }
}

#[test]
fn a_sum_with_one_element_off_by_two_roundings_is_caught() {
    let right = Solved::new(Op::Add(tilemark::op::Add::new(&[300, 300], 3, DType::BF16)));
    right.assert_caught(|values| values[89_999] *= 1.02);
    right.assert_caught(|values| values[4096] = f64::INFINITY);
}
