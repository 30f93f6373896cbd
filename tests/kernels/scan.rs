//! Scans against the f64 reference.

use proptest::prelude::*;
use tilemark::measure::Case;
use tilemark::op::{Op, Scan};
use tilemark::verify::{Verifier, inputs, reference};
use tilemark::{Array, DType, Device, ScanOp};

use crate::runners::Runner;
use crate::support::{Target, awkward, property, run, tests};

tests! {
    Nothing: every_operation_matches_f64_along_any_dimension,
    Nothing: every_kernel_matches_f64,
    Gpu: a_single_pass_looks_back_over_many_tiles_and_past_gaps,
    Cpu: lines_of_whole_vectors_match_f64_in_every_kernel,
    Cpu: ragged_lines_of_records_match_f64_in_every_kernel,
    Cpu: running_sums_of_half_types_match_f64_at_any_length_in_every_kernel,
    Nothing: special_values_mean_what_they_do_in_pytorch,
    Nothing: a_product_overflows_only_where_its_result_does,
    Nothing: half_types_accumulate_in_f32,
    Nothing: a_sum_of_non_negative_values_never_steps_down,
    Cpu: a_half_type_sum_never_steps_down_where_it_rounds,
    Nothing: the_default_repeats_bit_for_bit,
    Nothing: large_two_long_rows_and_a_million_short_ones,
    Nothing: large_one_row_of_40_million,
    Nothing: large_the_sum_of_2_to_the_25_ones_is_exact,
}

const INF: f32 = f32::INFINITY;
const NAN: f32 = f32::NAN;

/// Seeded input with some values replaced: each special is a place and a value.
fn spiked(scan: &Scan, specials: &[(usize, f32)]) -> Array {
    let mut values = inputs(&Op::Scan(scan.clone()), 9).unwrap()[0].to_f32();
    for &(at, special) in specials {
        if let Some(at) = at.checked_rem(values.len()) {
            values[at] = special;
        }
    }
    Array::from_f32(&scan.shape, &values).unwrap().to_dtype(scan.dtype).unwrap()
}

fn specials() -> impl Strategy<Value = Vec<(usize, f32)>> {
    proptest::collection::vec(
        (0..1usize << 30, proptest::sample::select(vec![NAN, INF, -INF, -INF, 0.0])),
        0..4,
    )
}

fn assert_matches(device: &dyn Runner, scan: &Scan, kernel: &str, input: Array) {
    let op = Op::Scan(scan.clone());
    let gates = (scan.op == ScanOp::Linear).then(|| inputs(&op, 9).unwrap().remove(1));
    let arrays = Vec::from_iter([input].into_iter().chain(gates));
    let outputs = run(device, &op, kernel, &arrays);
    let (values, indices) = reference::scan(scan, &arrays);
    for (at, (found, expected)) in
        outputs[0].to_f32().into_iter().map(f64::from).zip(values).enumerate()
    {
        let close = (found - expected).abs()
            <= (1.01 * scan.dtype.roundoff() + 1e-4) * expected.abs().max(1.0) + 2e-4;
        let same = found == expected || (found.is_nan() && expected.is_nan());
        assert!(
            same || (close && expected.is_finite()),
            "{kernel}, {scan:?}: element {at} is {found}, not {expected}"
        );
    }
    assert_eq!(
        outputs.get(1).and_then(Array::as_i64),
        scan.op.has_indices().then_some(&indices[..]),
        "{kernel}, {scan:?}"
    );
    Verifier::default()
        .check(&op, &arrays, &outputs)
        .unwrap_or_else(|error| panic!("{kernel}, {scan:?}: {error}"));
}

fn every_operation_matches_f64_along_any_dimension(target: &Target) {
    let others =
        || proptest::collection::vec(proptest::sample::select(vec![1, 2, 3, 5, 9, 21]), 0..3);
    // Operations and types take turns, so that the few cases a GPU has time for meet every pair.
    let turn = std::cell::Cell::new(0);
    let shapes = (others(), awkward(2003), others(), specials());
    property(
        if target.info.id == "cpu" { 2400 } else { 24 },
        shapes,
        |(mut outer, length, inner, specials)| {
            let turn = turn.replace(turn.get() + 1);
            outer.truncate(3 - inner.len());
            let shape = [&outer[..], &[length], &inner].concat();
            let (op, dtype) = (ScanOp::ALL[turn % 6], DType::FLOATS[(turn + turn / 6) % 3]);
            let scan =
                Scan::new(op, &shape, outer.len(), dtype).with_reverse((turn + turn / 6) % 2 == 1);
            for device in target.whole_and_cramped() {
                assert_matches(device, &scan, "default", spiked(&scan, &specials));
            }
        },
    );
    for shape in [&[][..], &[0], &[4, 0], &[0, 4]] {
        let scan = Scan::new(ScanOp::Max, shape, 0, DType::F32);
        assert_matches(target.device(), &scan, "default", spiked(&scan, &[]));
    }
}

/// The shapes have several tiles to a line, so every carry, look-back and fallback is taken.
fn every_kernel_matches_f64(target: &Target) {
    for shape in [&[3, 20_483][..], &[2, 1301, 21]] {
        let sum = Scan::new(ScanOp::Sum, shape, 1, DType::F32);
        target.assert_covers(&[sum.clone().into()], |_| true, || kernels_match(target, &sum));
    }
}

fn kernels_match(target: &Target, sum: &Scan) {
    let devices = target.whole_and_cramped();
    let kernels = target.device().kernels(&sum.clone().into()).unwrap();
    for (index, kernel) in kernels.iter().enumerate() {
        if !target.is_thorough_with(index) {
            assert_matches(target.device(), sum, kernel, spiked(sum, &[]));
            continue;
        }
        // Kernels that share a shader share its dtypes, because compiling takes the time.
        let family =
            usize::from(kernel.starts_with("single")) + usize::from(kernel.ends_with("subgroup"));
        for (turn, &op) in ScanOp::ALL.iter().enumerate() {
            if op == ScanOp::Linear && kernel.starts_with("single") {
                continue;
            }
            let scan = Scan::new(op, &sum.shape, sum.dim, DType::FLOATS[(family + turn) % 3]);
            let scan = scan.with_reverse((family + turn + sum.shape.len()) % 2 == 1);
            let device = devices[usize::from(turn == index % 6) % devices.len()];
            assert_matches(device, &scan, kernel, spiked(&scan, &[]));
            property(2, specials(), |specials| {
                assert_matches(device, &scan, kernel, spiked(&scan, &specials))
            });
        }
    }
}

/// The forced form posts a line's total every 150 tiles, and nothing at every hundredth. So looks span
/// several windows, and stop at a gap in any lane. Max shows a post that is joined out of order.
fn a_single_pass_looks_back_over_many_tiles_and_past_gaps(target: &Target) {
    let cases = [
        (ScanOp::Sum, DType::F32, 700_001),
        (ScanOp::Max, DType::F16, 700_001),
        (ScanOp::Sum, DType::BF16, 1_400_003),
        (ScanOp::LogSumExp, DType::F16, 1_400_003),
    ];
    for (index, (op, dtype, length)) in cases.into_iter().enumerate() {
        let scan = Scan::rows(op, 2, length, dtype).with_reverse(index % 2 == 1);
        let kernels = target.device().kernels(&scan.clone().into()).unwrap();
        let forced = kernels.iter().filter(|name| name.starts_with("single-pass-fallback"));
        // Ties, so that only the later of two tiles has the right index.
        let ties = Vec::from_iter((0..2 * length).step_by(9973).map(|at| (at, 8.0)));
        let input = spiked(&scan, if op == ScanOp::Max { &ties } else { &[] });
        for kernel in forced.take(if target.is_thorough_with(index) || index < 2 { 2 } else { 0 }) {
            assert_matches(target.device(), &scan, kernel, input.try_clone().unwrap());
        }
    }
}

/// Only these can be stored past the cache. One row is shared among threads.
fn lines_of_whole_vectors_match_f64_in_every_kernel(target: &Target) {
    for (shape, dim) in [
        ([4100, 8], 1),
        ([70, 1000], 1),
        ([9, 4104], 1),
        ([1, 140_000], 1),
        ([301, 16], 0),
        ([131, 1048], 0),
    ] {
        for (&op, reverse) in ScanOp::ALL.iter().flat_map(|op| [(op, false), (op, true)]) {
            let scan = Scan::new(op, &shape, dim, DType::F32).with_reverse(reverse);
            let kernels = target.device().kernels(&scan.clone().into()).unwrap();
            assert_eq!(kernels.len(), 1 + usize::from(target.info.driver.starts_with("AVX")));
            for kernel in kernels {
                assert_matches(
                    target.device(),
                    &scan,
                    &kernel,
                    spiked(&scan, &[(2000, NAN), (700, -INF)]),
                );
            }
        }
    }
}

/// Their blocks start at a cache line, wherever the line does.
fn ragged_lines_of_records_match_f64_in_every_kernel(target: &Target) {
    for (op, shape) in [(ScanOp::Max, [19, 1027]), (ScanOp::Min, [1, 300_001])] {
        for reverse in [false, true] {
            let scan = Scan::new(op, &shape, 1, DType::F32).with_reverse(reverse);
            for kernel in target.device().kernels(&scan.clone().into()).unwrap() {
                for specials in [&[][..], &[(1027, -INF), (1028, -INF), (2055, NAN), (3080, INF)]] {
                    assert_matches(target.device(), &scan, &kernel, spiked(&scan, specials));
                }
            }
        }
    }
}

fn running_sums_of_half_types_match_f64_at_any_length_in_every_kernel(target: &Target) {
    for shape in [[9, 64], [7, 65], [5, 1039], [3, 4112], [1, 140_000], [1, 140_001]] {
        for dtype in [DType::F16, DType::BF16] {
            let scan = Scan::new(ScanOp::Sum, &shape, 1, dtype);
            for kernel in target.device().kernels(&scan.clone().into()).unwrap() {
                for specials in [&[][..], &[(31, INF), (48, -INF), (130, NAN)]] {
                    assert_matches(target.device(), &scan, &kernel, spiked(&scan, specials));
                }
            }
        }
    }
}

fn special_values_mean_what_they_do_in_pytorch(target: &Target) {
    let ln2 = std::f32::consts::LN_2;
    let cases = [
        (
            ScanOp::Max,
            [-INF, -INF, 2.0, 2.0, NAN, 9.0, NAN],
            [-INF, -INF, 2.0, 2.0, NAN, NAN, NAN],
            [0, 1, 2, 3, 4, 4, 6],
        ),
        (
            ScanOp::Min,
            [INF, 0.0, -0.0, 1.0, -INF, NAN, -INF],
            [INF, 0.0, 0.0, 0.0, -INF, NAN, NAN],
            [0, 1, 2, 2, 4, 5, 5],
        ),
        (
            ScanOp::Sum,
            [1.0, 2.0, INF, 1.0, -INF, 1.0, 1.0],
            [1.0, 3.0, INF, INF, NAN, NAN, NAN],
            [0; 7],
        ),
        (
            ScanOp::Prod,
            [2.0, -3.0, INF, -1.0, 0.0, 1.0, 1.0],
            [2.0, -6.0, -INF, INF, NAN, NAN, NAN],
            [0; 7],
        ),
        (
            ScanOp::LogSumExp,
            [-INF, -INF, 0.0, -INF, 0.0, INF, INF],
            [-INF, -INF, 0.0, 0.0, ln2, INF, INF],
            [0; 7],
        ),
        (
            ScanOp::LogSumExp,
            [-5000.0, 3000.0, -9000.0, 3000.0, INF, NAN, 1.0],
            [-5000.0, 3000.0, 3000.0, 3000.0 + ln2, INF, NAN, NAN],
            [0; 7],
        ),
        (
            ScanOp::LogSumExp,
            [-3.4e38, -INF, 3.4e38, 0.0, -3.4e38, -INF, 1.0],
            [-3.4e38, -3.4e38, 3.4e38, 3.4e38, 3.4e38, 3.4e38, 3.4e38],
            [0; 7],
        ),
    ];
    for (op, input, values, indices) in cases {
        let input = target.device().upload(&Array::from_f32(&[7], &input).unwrap()).unwrap();
        let scanned = target.device().scan(&input, op, -1).unwrap();
        let found = scanned.values.download().unwrap().to_f32();
        let same = |(a, b): (&f32, f32)| {
            *a == b
                || (a.is_nan() && b.is_nan())
                || (b.is_finite() && (a - b).abs() <= 1e-6 * b.abs())
        };
        assert!(found.iter().zip(values).all(same), "{op}: {found:?}");
        assert_eq!(
            scanned.indices.map_or(vec![0; 7], |found| found
                .download()
                .unwrap()
                .as_i64()
                .unwrap()
                .to_vec()),
            indices,
            "{op}"
        );
    }
}

fn a_product_overflows_only_where_its_result_does(target: &Target) {
    let product = |values: &[f32]| {
        let input =
            target.device().upload(&Array::from_f32(&[values.len()], values).unwrap()).unwrap();
        target.device().scan(&input, ScanOp::Prod, 0).unwrap().values.download().unwrap().to_f32()
    };
    assert_eq!(product(&(0..5000u16).map(f32::from).collect::<Vec<_>>()), [0.0; 5000]);
    let (huge, tiny) = (2f32.powi(100), 2f32.powi(-100));
    assert_eq!(
        product(&[tiny, 1.0, huge, huge, huge, tiny, -3.0]),
        [tiny, tiny, 1.0, huge, INF, huge, -3.0 * huge]
    );
    // Past both ends of the range and back, by factors near 1.
    let factors = [(300, 2.0), (700, -0.5), (400, 2.0), (1, 0.0), (500, 8.0)];
    let factors =
        Vec::from_iter(factors.into_iter().flat_map(|(count, factor)| vec![factor; count]));
    let exact = factors.iter().scan(1.0, |product: &mut f64, &factor| {
        *product *= f64::from(factor);
        Some(*product as f32)
    });
    assert!(
        product(&factors)
            .into_iter()
            .zip(exact)
            .all(|(found, exact)| found == exact || exact.is_subnormal() && found == 0.0)
    );
    if target.info.id == "cpu" {
        let least = f32::from_bits(1);
        assert_eq!(
            product(&[least, 1.5 * huge, least, huge]),
            [least, 1.5 * huge * least, 0.0, 1.5 * (huge * least).powi(2)]
        );
    }
}

/// Values of all sizes, many of them zero: a step down shows only where a term is under a rounding.
fn chances(scan: &Scan, seed: u64) -> Array {
    let uniform = Array::uniform(&scan.shape, DType::F32, seed).unwrap().to_f32();
    let skewed = |value: &f32| if *value < 0.2 { -0.0 } else { value.powi(24) };
    let values = Vec::from_iter(uniform.iter().map(skewed));
    Array::from_f32(&scan.shape, &values).unwrap().to_dtype(scan.dtype).unwrap()
}

fn assert_never_steps_down(device: &dyn Runner, scan: &Scan, kernel: &str, input: Array) {
    let (op, arrays) = (Op::Scan(scan.clone()), [input]);
    let outputs = run(device, &op, kernel, &arrays);
    Verifier::default().check(&op, &arrays, &outputs).unwrap();
    let (sums, length) = (outputs[0].to_f32(), scan.shape[scan.dim]);
    let inner: usize = scan.shape[scan.dim + 1..].iter().product();
    let is_step = |&at: &usize| !(at / inner).is_multiple_of(length) && sums[at] < sums[at - inner];
    assert_eq!((0..sums.len()).filter(is_step).count(), 0, "{kernel}, {scan:?}");
}

/// Tuning may make any reproducible kernel the default.
fn a_sum_of_non_negative_values_never_steps_down(target: &Target) {
    let side = || proptest::sample::select(vec![1, 1, 2, 3, 21]);
    let turn = std::cell::Cell::new(0usize);
    let cases = if target.info.id == "cpu" { 90 } else { 6 };
    property(cases, (side(), side(), 0.3..1.0, 0..1u64 << 32), |(outer, inner, part, seed)| {
        let turn = turn.replace(turn.get() + 1);
        let most: f64 = [400_000.0, 100_000.0, 3000.0][turn / 2 % 3];
        let lines = [outer, if turn.is_multiple_of(2) { 1 } else { inner.max(2) }];
        let length = (part * most) as usize / (lines[0] * lines[1]) + 2;
        let shape = &[lines[0], length, lines[1]][..2 + turn % 2];
        let dtype = DType::FLOATS[if turn < 6 { 0 } else { turn / 6 % 3 }];
        let scan = Scan::new(ScanOp::Sum, shape, 1, dtype);
        let is_never_chosen = |name: &str| name.starts_with("single") || name.starts_with("fi");
        let mut kernels = target.device().kernels(&scan.clone().into()).unwrap();
        kernels.retain(|name| !is_never_chosen(name));
        // Short lines only repeat what long ones show, at the price of more shaders.
        kernels.truncate(if most < 1e4 { 1 } else { kernels.len() });
        for kernel in &kernels {
            assert_never_steps_down(target.device(), &scan, kernel, chances(&scan, seed));
        }
        for device in &target.whole_and_cramped()[1..] {
            assert_never_steps_down(*device, &scan, "default", chances(&scan, seed));
        }
    });
}

/// Rounding to a half type hides a step down, unless the sum is at a tie. So each line starts just
/// under one, and goes on with terms about the size of f32's rounding.
fn a_half_type_sum_never_steps_down_where_it_rounds(target: &Target) {
    for (dtype, length) in
        [DType::F16, DType::BF16].into_iter().flat_map(|own| [(own, 77), (own, 2100)])
    {
        let scan = Scan::rows(ScanOp::Sum, 600, length, dtype);
        let mut values = Array::uniform(&scan.shape, DType::F32, 5).unwrap().to_f32();
        let tie = 1024.0 * dtype.roundoff() as f32;
        let halvings =
            std::iter::successors(Some(tie / 2.0), |own| (*own > 1e-3).then_some(own / 2.0));
        let approach = Vec::from_iter([1024.0].into_iter().chain(halvings));
        for (row, line) in values.chunks_mut(length).enumerate() {
            let start = row * 7 % (length - approach.len());
            line.iter_mut().for_each(|value| *value = value.powi(3) / 8192.0);
            line[..start].fill(0.0);
            line[start..][..approach.len()].copy_from_slice(&approach);
        }
        let input = Array::from_f32(&scan.shape, &values).unwrap().to_dtype(dtype).unwrap();
        assert_never_steps_down(target.device(), &scan, "default", input);
    }
}

fn last_sum_of_ones(device: &Device, length: usize, dtype: DType) -> f32 {
    let ones = Array::from_f32(&[length], &vec![1.0; length]).unwrap().to_dtype(dtype).unwrap();
    device
        .scan(&device.upload(&ones).unwrap(), ScanOp::Sum, 0)
        .unwrap()
        .values
        .download()
        .unwrap()
        .to_f32()[length - 1]
}

fn half_types_accumulate_in_f32(target: &Target) {
    for dtype in [DType::F16, DType::BF16] {
        assert_eq!(last_sum_of_ones(target.device(), 32_768, dtype), 32_768.0);
    }
}

fn the_default_repeats_bit_for_bit(target: &Target) {
    let input = target.device().upload(&Array::normal(&[400_003], DType::F32, 4).unwrap()).unwrap();
    let scan = || target.device().scan(&input, ScanOp::Sum, 0).unwrap().values.download().unwrap();
    let first = scan();
    assert!((0..3).all(|_| scan() == first));
    if target.info.id == "cpu" {
        let in_pool = |threads| {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(scan)
        };
        assert!(in_pool(1) == first && in_pool(5) == first);
    }
}

fn assert_verified(device: &Device, op: ScanOp, rows: usize, cols: usize) {
    Case::new(Op::Scan(Scan::rows(op, rows, cols, DType::F32))).verify(device, 1).unwrap();
}

fn large_two_long_rows_and_a_million_short_ones(target: &Target) {
    for &op in ScanOp::ALL {
        assert_verified(target.device(), op, 2, 1_048_576);
        assert_verified(target.device(), op, 1, 300_001);
    }
    assert_verified(target.device(), ScanOp::Sum, 1_048_576, 2);
    assert_verified(target.device(), ScanOp::Max, 1_048_576, 2);
}

fn large_one_row_of_40_million(target: &Target) {
    assert_verified(target.device(), ScanOp::Sum, 1, 40_000_000);
}

fn large_the_sum_of_2_to_the_25_ones_is_exact(target: &Target) {
    assert_eq!(last_sum_of_ones(target.device(), 1 << 25, DType::F32), 33_554_432.0);
}
