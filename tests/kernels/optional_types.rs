//! Products in f64, tf32, fp8 and int8, and the CPU's other work in f64 and in whole numbers.

use tilemark::measure::Case;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Scan};
use tilemark::{Array, DType, DeviceKind, Error, Method, ScanOp};

use crate::matmul::{
    TRANSPOSES, assert_broadcasts, assert_kernel, assert_matches, assert_once, kernels, plain,
    products,
};
use crate::support::{Target, assert_verifies, property, run, tests};

tests! {
    Nothing: a_type_is_offered_only_where_the_device_lists_it,
    Nothing: each_default_is_right_on_awkward_shapes,
    Nothing: every_vector_kernel_is_right,
    OptionalUnits: every_matrix_kernel_is_right,
    OptionalUnits: each_is_right_on_the_units_with_every_transpose_and_in_batches,
    Nothing: int8_is_exact_at_the_ends_of_its_range,
    Fp8: every_fp8_keeps_its_value,
    Cpu: newton_schulz_in_f64_is_right_to_twelve_digits,
    Cpu: scans_are_right_in_f64_and_in_whole_numbers,
}

fn offered(target: &Target) -> Vec<DType> {
    let has =
        |&dtype: &DType| !target.device().kernels(&plain(64, 64, 64, dtype)).unwrap().is_empty();
    DType::OPTIONAL.into_iter().filter(has).collect()
}

fn on_units(target: &Target) -> impl Iterator<Item = DType> {
    let units = &target.info.matrix_units;
    DType::OPTIONAL.into_iter().filter(|&dtype| units.iter().any(|unit| unit.dtype == dtype))
}

fn a_type_is_offered_only_where_the_device_lists_it(target: &Target) {
    assert!(offered(target).contains(&DType::I8));
    for dtype in DType::OPTIONAL {
        let is_listed =
            target.info.vector_dtypes.contains(&dtype) || on_units(target).any(|own| own == dtype);
        match Case::new(plain(5, 6, 7, dtype)).verify(target.device(), 1) {
            Ok(_) => assert!(is_listed, "{dtype}"),
            Err(Error::Unsupported(why)) => assert!(!is_listed && why.contains(&dtype.to_string())),
            Err(other) => panic!("{dtype}: {other}"),
        }
    }
}

fn each_default_is_right_on_awkward_shapes(target: &Target) {
    let on_cpu = target.info.kind == DeviceKind::Cpu;
    let (layouts, cases, most) = if on_cpu { (4, 60, 601) } else { (1, 8, 199) };
    for (turn, dtype) in offered(target).into_iter().enumerate() {
        for transposes in TRANSPOSES.into_iter().cycle().skip(turn + 1).take(layouts) {
            property(cases, products(dtype, transposes, most), |matmul| {
                assert_matches(target.device(), &matmul, "default")
            });
        }
    }
}

/// A run that takes a part of the kernels leaves the others out: they differ from those of f32 and
/// f16, which all run, only in their constants.
fn assert_every_kernel(target: &Target, dtype: DType, wanted: impl Fn(&str) -> bool) {
    let names = kernels(target.device(), dtype, |name| wanted(name) && !name.ends_with("-split"));
    for (index, kernel) in names.iter().enumerate() {
        if target.is_thorough_with(index) {
            for device in target.whole_and_cramped() {
                assert_once(device, kernel, dtype, TRANSPOSES[index % 4]);
            }
        }
    }
}

fn every_vector_kernel_is_right(target: &Target) {
    for &dtype in target.info.vector_dtypes.iter().filter(|own| DType::OPTIONAL.contains(own)) {
        assert_every_kernel(target, dtype, |name| !name.starts_with("matrix"));
    }
}

fn every_matrix_kernel_is_right(target: &Target) {
    for dtype in on_units(target) {
        assert_every_kernel(target, dtype, |name| name.starts_with("matrix"));
    }
}

fn each_is_right_on_the_units_with_every_transpose_and_in_batches(target: &Target) {
    for dtype in on_units(target) {
        let names = target.device().kernels(&plain(64, 32, 64, dtype)).unwrap();
        let kernel = names.iter().find(|name| name.starts_with("matrix")).unwrap();
        for transposes in TRANSPOSES {
            assert_kernel(&target.whole_and_cramped(), kernel, dtype, transposes);
        }
        assert_broadcasts(target.device(), kernel, dtype);
    }
}

/// The default, and the first kernel on matrix units if that is another.
fn default_and_matrix(target: &Target, op: &Op) -> Vec<String> {
    let names = target.device().kernels(op).unwrap();
    let on_units = names.iter().position(|name| name.starts_with("matrix")).filter(|&at| at > 0);
    [0].into_iter().chain(on_units).map(|at| names[at].clone()).collect()
}

/// Instructions that add pairs in 16 bits saturate here, and sums in f32 round.
fn int8_is_exact_at_the_ends_of_its_range(target: &Target) {
    let k = 131_071;
    let rows = [-128.0, 127.0].map(|value| vec![value; k]).concat();
    let operand = Array::from_f32(&[2, k], &rows).unwrap().to_dtype(DType::I8).unwrap();
    let op = Matmul::new(ProductShape::new(2, 2, k, DType::I8).with_transpose_b(true)).into();
    for kernel in default_and_matrix(target, &op) {
        let found =
            run(target.device(), &op, &kernel, &[(); 2].map(|()| operand.try_clone().unwrap()));
        let expected = [16_384.0, -16_256.0, -16_256.0, 16_129.0].map(|term| term * k as f64);
        assert_eq!(
            (found[0].dtype(), found[0].to_f64()),
            (DType::I32, expected.into()),
            "{kernel}"
        );
    }
    let refusal = plain(2, 2, k + 1, DType::I8).recipe().unwrap_err().to_string();
    assert!(refusal.contains("131071"), "{refusal}");
}

/// CDNA 3 reads the same bits as half the value, with a NaN in the place of -0.
fn every_fp8_keeps_its_value(target: &Target) {
    let mut codes = Array::zeros(&[256, 1], DType::FP8).unwrap();
    codes.bytes_mut().iter_mut().zip(0..=255).for_each(|(byte, code)| *byte = code);
    let one = Array::from_f32(&[1, 1], &[1.0]).unwrap().to_dtype(DType::FP8).unwrap();
    let op = plain(256, 1, 1, DType::FP8);
    let found = run(target.device(), &op, "default", &[codes.try_clone().unwrap(), one]).remove(0);
    assert_eq!(found.dtype(), DType::BF16);
    for (found, expected) in found.to_f32().into_iter().zip(codes.to_f32()) {
        assert!(found == expected || found.is_nan() && expected.is_nan(), "{found}, {expected}");
    }
    assert_eq!(target.device().upload(&codes).unwrap().download().unwrap().to_f32()[126], 448.0);
}

fn newton_schulz_in_f64_is_right_to_twelve_digits(target: &Target) {
    for &method in Method::ALL {
        for (rows, cols) in [(70, 133), (133, 70)] {
            let mut iteration = NewtonSchulz::new(rows, cols, DType::F64);
            iteration.options.method = method;
            let error = Case::new(iteration.into()).verify(target.device(), 1).unwrap();
            assert!(error < 1e-12, "{method}: {error:e}");
        }
    }
}

fn scans_are_right_in_f64_and_in_whole_numbers(target: &Target) {
    for &op in ScanOp::ALL {
        let whole = (![ScanOp::LogSumExp, ScanOp::Linear].contains(&op)).then_some(DType::I64);
        for dtype in [DType::F64].into_iter().chain(whole) {
            for (shape, dim) in
                [([3, 5001, 1], 1), ([130, 7, 33], 0), ([5, 1, 9], 1), ([2, 0, 3], 2)]
            {
                for reverse in [false, true] {
                    let scan = Scan::new(op, &shape, dim, dtype).with_reverse(reverse);
                    assert_verifies(target.device(), &scan.into(), "default");
                }
            }
        }
    }
}
