//! Matrix products against the f64 reference.

use proptest::prelude::*;
use tilemark::measure::Case;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape};
use tilemark::tensor::Spec;
use tilemark::verify::{Matrix, Verifier, inputs, reference};
use tilemark::{Array, DType, Method};

use crate::runners::Runner;
use crate::support::{Target, assert_verifies, awkward, property, run, tests};

tests! {
    Nothing: the_default_matches_f64_on_awkward_shapes,
    Nothing: every_vector_kernel_matches_f64,
    Cpu: small_products_match_f64_at_every_size,
    Nothing: every_rounding_to_a_half_type_is_to_nearest_even,
    Nothing: nan_and_infinity_reach_only_their_own_sums,
    Nothing: batches_broadcast_as_in_numpy,
    Nothing: a_long_sum_is_kept_in_f32,
    Nothing: large_an_operand_past_a_128_mib_binding,
}

pub const TRANSPOSES: [(bool, bool); 4] =
    [(false, false), (false, true), (true, false), (true, true)];

pub fn plain(m: usize, n: usize, k: usize, dtype: DType) -> Op {
    Op::Matmul(Matmul::new(ProductShape::new(m, n, k, dtype)))
}

/// Compares every entry, and requires the cheap check to accept what is right.
pub fn assert_matches(device: &dyn Runner, matmul: &Matmul, kernel: &str) {
    let op = Op::Matmul(matmul.clone());
    let arrays = inputs(&op, 5).unwrap();
    let outputs = run(device, &op, kernel, &arrays);
    let ProductShape { k, dtype, .. } = matmul.shape;
    let for_each_term = match dtype {
        DType::I8 => 0.0,
        DType::F64 => 8e-16,
        // NVIDIA's units keep 14 bits of these sums.
        DType::FP8 => 4e-4,
        _ => 4e-7,
    };
    for index in 0..matmul.shape.count() {
        let (found, expected) =
            (Matrix::of(&outputs[0], index), reference::matmul(matmul, &arrays, index));
        for (at, (found, expected)) in found.values().iter().zip(expected.values()).enumerate() {
            let allowed = 1.01 * outputs[0].dtype().roundoff() * expected.abs()
                + for_each_term * (k as f64 + 10.0);
            assert!(
                (found - expected).abs() <= allowed,
                "{kernel}, {matmul:?}: entry {at} of {index} is {found}, not {expected}"
            );
        }
    }
    Verifier::default().check(&op, &arrays, &outputs).unwrap();
}

pub fn products(
    dtype: DType,
    (transpose_a, transpose_b): (bool, bool),
    most: usize,
) -> impl Strategy<Value = Matmul> {
    let batch = proptest::sample::select(vec![vec![], vec![], vec![], vec![3], vec![2, 2]]);
    let weights = if dtype == DType::I8 { (-1.0, 1.0) } else { (-0.5, 1.5) };
    let epilogue = (proptest::sample::select(vec![(1.0, 0.0), weights]), any::<[bool; 3]>());
    (batch, [awkward(most), awkward(most), awkward(4 * most)], epilogue).prop_map(
        move |(batch, [m, n, k], ((alpha, beta), [shared_b, bias, relu]))| {
            Matmul::new(
                ProductShape::new(m, n, k, dtype)
                    .with_batch(batch)
                    .with_transpose_a(transpose_a)
                    .with_transpose_b(transpose_b)
                    .with_shared_b(shared_b),
            )
            .with_alpha(alpha)
            .with_beta(beta)
            .with_bias(bias)
            .with_relu(relu)
        },
    )
}

/// A shape that is sure to have several tiles, ragged edges and split sums.
fn assert_ragged(device: &dyn Runner, kernel: &str, dtype: DType, transposes: (bool, bool)) {
    let (transpose_a, transpose_b) = transposes;
    let [m, n, k] = if kernel.starts_with("skinny") {
        [35, 19, 2051]
    } else {
        // A k-step holds twice as many values of one byte.
        let k = if kernel.ends_with("-split") { 523 } else { 75 };
        [133, 131, if dtype.size() == 1 { 4 * k + 1 } else { k }]
    };
    let shape = ProductShape::new(m, n, k, dtype)
        .with_transpose_a(transpose_a)
        .with_transpose_b(transpose_b);
    let beta = if dtype == DType::I8 { -1.0 } else { 2.0 };
    assert_matches(device, &Matmul::new(shape).with_beta(beta).with_bias(true), kernel);
}

/// A kernel with and without its sums split. In f32 the two share a shader.
pub fn assert_once(device: &dyn Runner, kernel: &str, dtype: DType, transposes: (bool, bool)) {
    for name in kernels(device, dtype, |name| name.trim_end_matches("-split") == kernel) {
        assert_ragged(device, &name, dtype, transposes);
    }
}

/// Products of every type, from thin to large.
fn all_kinds() -> Vec<Op> {
    let shapes = |dtype| [4, 64, 4096].map(|m| plain(m, 4096, 4096, dtype));
    DType::FLOATS.into_iter().flat_map(shapes).collect()
}

pub fn assert_kernel(
    devices: &[&dyn Runner],
    kernel: &str,
    dtype: DType,
    transposes: (bool, bool),
) {
    for &device in devices {
        assert_ragged(device, kernel, dtype, transposes);
        property(4, products(dtype, transposes, 65), |matmul| {
            assert_matches(device, &matmul, kernel)
        });
    }
}

/// Symmetric products, by way of one step of the iteration.
pub fn assert_triangles(device: &dyn Runner, kernel: &str, dtype: DType) {
    let mut iteration =
        NewtonSchulz::new(if kernel.starts_with("skinny") { 21 } else { 137 }, 150, dtype);
    (iteration.options.steps, iteration.options.method) = (1, Method::Symmetric);
    assert_verifies(device, &iteration.into(), kernel);
}

pub fn kernels(device: &dyn Runner, dtype: DType, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let mut names = device.kernels(&plain(64, 64, 65, dtype));
    names.retain(|name| wanted(name));
    names.sort();
    assert!(!names.is_empty());
    names
}

/// Each way in which an operand can repeat, with the matrices of A and B that each product takes.
pub fn assert_broadcasts(device: &dyn Runner, kernel: &str, dtype: DType) {
    type Batch = &'static [usize];
    type Pairing = fn(usize) -> [usize; 2];
    let cases: [(Batch, Batch, Batch, Pairing); 6] = [
        (&[], &[3], &[3], |at| [0, at]),
        (&[3], &[1, 1], &[1, 3], |at| [at, 0]),
        (&[3, 1], &[1, 5], &[3, 5], |at| [at / 5, at % 5]),
        (&[2, 3], &[2, 1], &[2, 3], |at| [at, at / 3]),
        (&[2, 1, 3], &[2, 3], &[2, 2, 3], |at| [at / 6 * 3 + at % 3, at % 6]),
        (&[0, 1], &[2], &[0, 2], |_| unreachable!()),
    ];
    let [m, n, k] = [19, 21, 37];
    for (of_a, of_b, batch, pairing) in cases {
        let [a, b] = [(of_a, [m, k]), (of_b, [k, n])]
            .map(|(batch, sides)| Spec::new(&[batch, &sides].concat(), dtype));
        let shape = ProductShape::of(&a, &b, [false; 2]).unwrap();
        assert_eq!((shape.a(), shape.b(), &shape.batch[..]), (a, b, batch));
        let matmul = Matmul::new(shape);
        let arrays = inputs(&matmul.clone().into(), 5).unwrap();
        for index in 0..matmul.shape.count() {
            let [a, b] = [0, 1].map(|side| Matrix::of(&arrays[side], pairing(index)[side]));
            assert_eq!(reference::matmul(&matmul, &arrays, index).values(), a.times(&b).values());
        }
        assert_matches(device, &matmul, kernel);
    }
}

fn batches_broadcast_as_in_numpy(target: &Target) {
    for device in target.whole_and_cramped() {
        assert_broadcasts(device, "default", DType::F32);
    }
    let spec = |batch| Spec::new(&[batch, 4, 4], DType::F32);
    let refusal = ProductShape::of(&spec(2), &spec(3), [false; 2]).unwrap_err().to_string();
    assert!(refusal.contains("must be equal, or one of them 1"), "{refusal}");
    let changed = ProductShape::of(&spec(1), &spec(3), [false; 2]).unwrap().with_batch(vec![4]);
    assert!(inputs(&Matmul::new(changed).into(), 1).is_err());
}

fn the_default_matches_f64_on_awkward_shapes(target: &Target) {
    let on_cpu = target.info.id == "cpu";
    for (turn, dtype) in DType::FLOATS.into_iter().enumerate() {
        for transposes in TRANSPOSES.into_iter().cycle().skip(turn).take(if on_cpu { 4 } else { 1 })
        {
            let (cases, most) = if on_cpu { (100, 601) } else { (16, 199) };
            property(cases, products(dtype, transposes, most), |matmul| {
                assert_matches(target.device(), &matmul, "default")
            });
        }
    }
    if on_cpu {
        let no_terms = ProductShape::new(47, 127, 0, DType::F32).with_transpose_a(true);
        assert_matches(target.device(), &Matmul::new(no_terms), "default");
    }
    for (m, n, k) in [(0, 3, 3), (3, 0, 3), (3, 3, 0), (1, 1, 1)] {
        for device in target.whole_and_cramped() {
            assert_matches(
                device,
                &Matmul::new(ProductShape::new(m, n, k, DType::F32)).with_bias(true),
                "default",
            );
        }
    }
}

/// Software drivers take seconds to compile each shader, so on a GPU the kernels take turns at the
/// transposes and the types. The code that depends on those is shared.
fn every_vector_kernel_matches_f64(target: &Target) {
    target.assert_covers(
        &all_kinds(),
        |name| !name.starts_with("matrix"),
        || vector_kernels_match(target),
    );
}

fn vector_kernels_match(target: &Target) {
    let devices = target.whole_and_cramped();
    // A CPU may have more kernels for bf16.
    let widest = if target.info.id == "cpu" { DType::BF16 } else { DType::F32 };
    let names = kernels(target.device(), widest, |name| {
        !name.starts_with("matrix") && !name.ends_with("-split")
    });
    for (index, kernel) in names.iter().enumerate() {
        if !target.is_thorough_with(index) {
            assert_once(target.device(), kernel, DType::F32, TRANSPOSES[index % 4]);
            continue;
        }
        let turns = if target.info.id == "cpu" {
            12
        } else if kernel.starts_with("tiled") {
            1
        } else {
            2
        };
        for turn in index * turns..(index + 1) * turns {
            let dtype =
                if kernel.ends_with("-bf16") { DType::BF16 } else { DType::FLOATS[turn % 3] };
            assert_whole_and_split(&devices, kernel, dtype, TRANSPOSES[turn % 4]);
        }
        if ["packed", "swapped", "skinny", "naive", "skinny-4", "tiled-128x32x16-8x4"]
            .contains(&kernel.as_str())
        {
            assert_triangles(target.device(), kernel, DType::F32);
        } else if kernel.ends_with("-bf16") {
            assert_triangles(target.device(), kernel, DType::BF16);
        }
    }
}

pub fn assert_whole_and_split(
    devices: &[&dyn Runner],
    kernel: &str,
    dtype: DType,
    transposes: (bool, bool),
) {
    for name in kernels(devices[0], dtype, |name| name.trim_end_matches("-split") == kernel) {
        assert_kernel(devices, &name, dtype, transposes);
    }
}

fn vector_default(device: &dyn Runner, op: &Op) -> String {
    device.kernels(op).into_iter().find(|name| !name.starts_with("matrix")).unwrap()
}

/// `x·1 + y·1` for half-type x and y is exact in f32, so only the final rounding is seen.
fn every_rounding_to_a_half_type_is_to_nearest_even(target: &Target) {
    for (dtype, least, largest) in
        [(DType::F16, 2f32.powi(-24), 65_504.0), (DType::BF16, 2f32.powi(-100), 3.3895314e38)]
    {
        let gap = 2.0 * dtype.roundoff() as f32;
        let mut pairs =
            vec![[largest, largest], [-largest, -largest], [largest, largest * gap / 8.0]];
        for base in [1.0, 1.0 + gap, -3.0, 1024.0] {
            pairs.extend([0.25, 0.5, 0.75, 1.5, -0.25].map(|part| [base, base * gap * part]));
        }
        pairs.extend([1.0, 2.0, 3.0, 1023.0].map(|count| [count * least, 0.0]));
        let a = Array::from_f32(&[pairs.len(), 2], pairs.as_flattened())
            .unwrap()
            .to_dtype(dtype)
            .unwrap();
        let b = Array::from_f32(&[2, 2], &[1.0, 0.5, 1.0, 0.5]).unwrap().to_dtype(dtype).unwrap();
        let expected = Matrix::of(&a, 0).times(&Matrix::of(&b, 0)).rounded(dtype);
        let op = plain(pairs.len(), 2, 2, dtype);
        assert_eq!(
            Matrix::of(
                &run(target.device(), &op, &vector_default(target.device(), &op), &[a, b])[0],
                0
            ),
            expected,
            "{dtype}"
        );
    }
}

fn nan_and_infinity_reach_only_their_own_sums(target: &Target) {
    for dtype in DType::FLOATS {
        let a = Array::from_f32(
            &[4, 2],
            &[1.0, f32::NAN, 2.0, f32::INFINITY, -f32::INFINITY, 1.0, 3.0, 4.0],
        )
        .unwrap();
        let arrays = [a, Array::from_f32(&[2, 1], &[1.0, 1.0]).unwrap()]
            .map(|array| array.to_dtype(dtype).unwrap());
        let op = Op::Matmul(Matmul::new(ProductShape::new(4, 1, 2, dtype)).with_relu(true));
        let matrix = target
            .device()
            .kernels(&op)
            .unwrap()
            .into_iter()
            .find(|name| name.starts_with("matrix"));
        for kernel in ["default"].into_iter().chain(matrix.as_deref()) {
            let found = run(target.device(), &op, kernel, &arrays)[0].to_f32();
            assert!(
                found[0].is_nan() && found[1..] == [f32::INFINITY, 0.0, 7.0],
                "{dtype} {kernel}: {found:?}"
            );
        }
    }
}

/// Longer than one dispatch takes. Sums rounded to bf16 on the way would stall at 256.
fn a_long_sum_is_kept_in_f32(target: &Target) {
    let k = 98_304;
    let ones = |shape: &[usize]| {
        Array::from_f32(shape, &vec![1.0; 3 * k]).unwrap().to_dtype(DType::BF16).unwrap()
    };
    let found = run(
        target.device(),
        &plain(3, 3, k, DType::BF16),
        "default",
        &[ones(&[3, k]), ones(&[k, 3])],
    );
    assert_eq!(found[0].to_f32(), [k as f32; 9]);
}

fn large_an_operand_past_a_128_mib_binding(target: &Target) {
    for (m, n) in [(5793, 4), (4, 5793)] {
        assert!(
            Case::new(plain(m, n, 5793, DType::F32)).verify(target.device(), 1).unwrap() < 1e-5
        );
    }
}

/// Each width has its own vectors, and each height its own last tile.
fn small_products_match_f64_at_every_size(target: &Target) {
    for (turn, (m, n)) in
        (1..=17).chain([64]).flat_map(|m| (4..=64).map(move |n| (m, n))).enumerate()
    {
        let (transpose_a, transpose_b) = TRANSPOSES[turn % 7 % 4];
        let shape =
            ProductShape::new(m, n, 1 + turn % 64, DType::FLOATS[turn % 5 % 3]).with_batch(vec![2]);
        let shape = shape.with_transpose_a(transpose_a).with_transpose_b(transpose_b);
        assert_matches(target.device(), &Matmul::new(shape).with_bias(turn % 11 == 0), "small");
    }
    let many = ProductShape::new(9, 17, 5, DType::F32).with_batch(vec![1001]).with_shared_b(true);
    assert_matches(target.device(), &Matmul::new(many), "small");
}
