//! The iteration against f64, and against a simulation of each method's roundings.

use tilemark::op::{NewtonSchulz, Op};
use tilemark::verify::{Matrix, inputs, reference};
use tilemark::{Array, Coefficients, DType, Device, Method, NewtonSchulzOptions};

use crate::support::{Target, assert_verifies, awkward, property, run, tests};

tests! {
    Nothing: every_method_is_within_twice_its_simulated_error,
    Nothing: low_rank_inputs_keep_their_subspace_and_a_bounded_norm,
    Nothing: awkward_shapes_batches_and_schedules_match_f64,
    Nothing: the_norm_holds_from_tiny_to_huge_entries,
    Nothing: zero_tiny_and_nan_matrices_show_in_their_norms,
    Nothing: sequences_chains_and_batches_agree_and_leave_the_input_alone,
}

const METHODS: [Method; 5] =
    [Method::Original, Method::Polynomial, Method::Symmetric, Method::Gram, Method::Paired];
const ROWS: usize = 48;
const COLS: usize = 160;

fn iteration(input: &Array, dtype: DType, method: Method) -> NewtonSchulz {
    NewtonSchulz::of(input.spec(), dtype, NewtonSchulzOptions::default().with_method(method))
        .unwrap()
}

fn array(matrix: &Matrix) -> Array {
    let (rows, cols) = matrix.size();
    Array::from_f32(
        &[rows, cols],
        &matrix.values().iter().map(|&value| value as f32).collect::<Vec<_>>(),
    )
    .unwrap()
}

fn normal(rows: usize, cols: usize, seed: u64) -> Matrix {
    Matrix::of(&Array::normal(&[rows, cols], DType::F32, seed).unwrap(), 0)
}

/// Orthonormal rows: enough Polar Express steps converge to them.
fn orthonormal(rows: usize, cols: usize, seed: u64) -> Matrix {
    let options =
        NewtonSchulzOptions::default().with_steps(30).with_coefficients(Coefficients::PolarExpress);
    reference::newton_schulz(&normal(rows, cols, seed), &options)
}

fn result(device: &Device, iteration: &NewtonSchulz, input: &Array) -> Matrix {
    Matrix::of(
        &run(device, &Op::NewtonSchulz(iteration.clone()), "default", std::slice::from_ref(input))
            [0],
        0,
    )
}

fn every_method_is_within_twice_its_simulated_error(target: &Target) {
    let falling = Matrix::from_fn(ROWS, ROWS, |row, col| {
        f64::from(row == col) * 1e-5f64.powf(row as f64 / (ROWS - 1) as f64)
    });
    let ill_conditioned =
        orthonormal(ROWS, ROWS, 1).times(&falling).times(&orthonormal(ROWS, COLS, 2));
    let uniform = Array::uniform(&[ROWS, COLS], DType::F32, 4).unwrap();
    for (name, input) in [
        ("normal", array(&normal(ROWS, COLS, 3))),
        ("uniform", uniform),
        ("ill-conditioned", array(&ill_conditioned)),
    ] {
        let exact =
            reference::newton_schulz(&Matrix::of(&input, 0), &NewtonSchulzOptions::default());
        for (dtype, method) in
            DType::FLOATS.into_iter().flat_map(|dtype| METHODS.map(|method| (dtype, method)))
        {
            let iteration = iteration(&input, dtype, method);
            let simulated = reference::simulate(&iteration, &Matrix::of(&input, 0), Some(dtype))
                .unwrap()
                .error_against(&exact);
            let error = result(target.device(), &iteration, &input).error_against(&exact);
            assert!(
                error <= 2.0 * simulated,
                "{name} {dtype} {method}: {error:.2e}, simulated {simulated:.2e}"
            );
        }
    }
}

fn spectral_norm(matrix: &Matrix) -> f64 {
    let gram = matrix.times(&matrix.transposed());
    let mut vector = normal(gram.size().0, 1, 8);
    for _ in 0..300 {
        let length = vector.norm();
        vector = gram.times(&vector.map(|value| value / length));
    }
    vector.norm().sqrt()
}

fn low_rank_inputs_keep_their_subspace_and_a_bounded_norm(target: &Target) {
    let (left, right) = (orthonormal(4, ROWS, 1), orthonormal(4, COLS, 2));
    let input = array(&left.transposed().times(&normal(4, 4, 3)).times(&right));
    let leading = |matrix: &Matrix| left.times(matrix).times(&right.transposed());
    let exact =
        leading(&reference::newton_schulz(&Matrix::of(&input, 0), &NewtonSchulzOptions::default()));
    for (dtype, method) in
        DType::FLOATS.into_iter().flat_map(|dtype| METHODS.map(|method| (dtype, method)))
    {
        let found = result(target.device(), &iteration(&input, dtype, method), &input);
        // What the leading right vectors map to must lie among the leading left ones.
        let image = found.times(&right.transposed());
        let leak = left.transposed().times(&leading(&found)).error_against(&image);
        let (error, norm) = (leading(&found).error_against(&exact), spectral_norm(&found));
        let allowed = (32.0 * dtype.roundoff()).max(1e-4);
        assert!(
            leak < allowed && error < allowed && norm < 1.35,
            "{dtype} {method}: leak {leak:.1e}, error {error:.1e}, norm {norm}"
        );
    }
}

fn awkward_shapes_batches_and_schedules_match_f64(target: &Target) {
    let coefficients = vec![
        Coefficients::Standard,
        Coefficients::PolarExpress,
        Coefficients::Custom(vec![[2.0, -1.5, 0.5], [1.5, -0.5, 0.0]]),
    ];
    let options =
        (0..8usize, proptest::sample::select(Method::ALL), proptest::sample::select(coefficients));
    let batches = proptest::sample::select(vec![vec![], vec![], vec![3], vec![0], vec![2, 2]]);
    for device in target.whole_and_cramped() {
        let strategy = (batches.clone(), awkward(129), awkward(199), options.clone());
        property(
            if target.info.id == "cpu" { 150 } else { 16 },
            strategy,
            |(batch, rows, cols, (steps, method, coefficients))| {
                let options = NewtonSchulzOptions::default()
                    .with_steps(steps)
                    .with_method(method)
                    .with_coefficients(coefficients);
                let op = Op::NewtonSchulz(
                    NewtonSchulz::new(rows, cols, DType::F32)
                        .with_batch(batch.clone())
                        .with_options(options.clone()),
                );
                let arrays =
                    [Array::normal(&[&batch[..], &[rows, cols]].concat(), DType::F32, 1).unwrap()];
                let outputs = run(device, &op, "default", &arrays);
                for index in 0..batch.iter().product() {
                    let input = Matrix::of(&arrays[0], index);
                    let error = Matrix::of(&outputs[0], index)
                        .error_against(&reference::newton_schulz(&input, &options));
                    assert!(error < 3e-4, "{error:e}");
                    assert!(
                        (Matrix::of(&outputs[1], index).at(0, 0) - input.norm()).abs()
                            <= 1e-5 * input.norm()
                    );
                }
            },
        );
        for (rows, cols) in [(1, 1), (1, 300), (300, 1), (0, 5), (150, 97)] {
            for dtype in [DType::F32, DType::BF16] {
                assert_verifies(device, &NewtonSchulz::new(rows, cols, dtype).into(), "default");
            }
        }
    }
}

fn the_norm_holds_from_tiny_to_huge_entries(target: &Target) {
    let base = normal(ROWS, COLS, 1);
    let options = NewtonSchulzOptions::default().with_epsilon(1e-35).with_method(Method::Symmetric);
    let exact = reference::newton_schulz(&base, &options);
    for scale in [1e-30, 1e-20, 9e-13, 1e-3, 1e3, 1.1e12, 1e20, 1e30, 1e36, 1e37] {
        let input = array(&base.clone().map(|value| value * scale));
        let op =
            Op::NewtonSchulz(NewtonSchulz::of(input.spec(), DType::F16, options.clone()).unwrap());
        let outputs = run(target.device(), &op, "default", &[input]);
        // The last norm is beyond f32, and its matrix is still divided rightly.
        let (found, norm) = (outputs[1].to_f32()[0], (scale * base.norm()) as f32);
        assert!(found == norm || (found / norm - 1.0).abs() < 1e-5, "{scale}: {found}");
        assert!(Matrix::of(&outputs[0], 0).error_against(&exact) < 3e-3, "{scale}");
    }
}

fn zero_tiny_and_nan_matrices_show_in_their_norms(target: &Target) {
    let values =
        [[0.0; 4], [3e-12, 0.0, 0.0, 4e-12], [1.0, f32::NAN, 2.0, 3.0], [0.0, 5.0, 0.0, 0.0]];
    let input = target
        .device()
        .upload(&Array::from_f32(&[4, 2, 2], values.as_flattened()).unwrap())
        .unwrap();
    let result = target.device().newton_schulz(&input, NewtonSchulzOptions::default()).unwrap();
    let (found, norms) =
        (result.values.download().unwrap().to_f32(), result.norms.download().unwrap().to_f32());
    assert!(found[..4] == [0.0; 4] && norms[0] == 0.0);
    // Divided by epsilon, not by its norm, and then multiplied by about a⁵.
    assert!(
        (found[4] / (3e-5 * 3.4445f32.powi(5)) - 1.0).abs() < 1e-3
            && (norms[1] / 5e-12 - 1.0).abs() < 1e-5
    );
    assert!(found[8..12].iter().all(|value| value.is_nan()) && norms[2].is_nan());
    assert!((found[13] - 0.6964).abs() < 1e-3 && (norms[3] - 5.0).abs() < 1e-5);
}

fn sequences_chains_and_batches_agree_and_leave_the_input_alone(target: &Target) {
    let (device, single) = (target.device(), NewtonSchulz::new(ROWS, COLS, DType::F32));
    let separate = |chains| Op::NewtonSchulz(single.clone().with_count(5).with_chains(chains));
    let arrays = inputs(&separate(1), 3).unwrap();
    let in_sequence = run(device, &separate(1), "default", &arrays);
    for chains in [2, 3, 9] {
        assert!(
            run(device, &separate(chains), "default", &arrays) == in_sequence,
            "{chains} chains"
        );
    }
    let stacked = Array::from_f32(
        &[5, ROWS, COLS],
        &arrays.iter().flat_map(Array::to_f32).collect::<Vec<_>>(),
    )
    .unwrap();
    let resident = device.upload(&stacked).unwrap();
    let batched = device
        .newton_schulz(&resident, NewtonSchulzOptions::default())
        .unwrap()
        .values
        .download()
        .unwrap();
    for index in 0..5 {
        assert!(
            Matrix::of(&batched, index).error_against(&Matrix::of(&in_sequence[2 * index], 0))
                < 1e-4
        );
    }
    assert!(resident.download().unwrap() == stacked);
}
