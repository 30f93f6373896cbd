//! Sums, ReLU by itself, and products that several devices share.

use proptest::prelude::*;
use tilemark::measure::{Bench, Case, Settings};
use tilemark::op::{Add, Matmul, Op, ProductShape};
use tilemark::record::Status;
use tilemark::verify::inputs;
use tilemark::{Array, DType, Device};

use crate::support::{Target, awkward, property, run, tests};

tests! {
    Nothing: a_sum_is_the_rounded_f32_sum,
    Nothing: a_weighted_sum_is_exact_on_small_numbers_and_verifies,
    Nothing: relu_in_a_kernel_of_its_own_gives_the_fused_result,
    Nothing: a_product_shared_with_the_cpu_verifies_as_a_whole,
}

fn a_sum_is_the_rounded_f32_sum(target: &Target) {
    for (dtype, terms, unfused) in
        [(DType::F32, 3, false), (DType::F16, 3, true), (DType::BF16, 2, false)]
    {
        property(8, (awkward(199), awkward(2003)), |(rows, cols)| {
            let op = Op::Add(Add::new(&[rows, cols], terms, dtype).with_unfused(unfused));
            let arrays = inputs(&op, 2).unwrap();
            let sum = |sums: Vec<f32>, term: Vec<f32>| {
                sums.iter()
                    .zip(term)
                    .map(|(sum, value)| dtype.round((sum + value).into()) as f32)
                    .collect()
            };
            let expected = arrays.iter().map(Array::to_f32).reduce(sum).unwrap();
            for device in target.whole_and_cramped() {
                assert!(run(device, &op, "default", &arrays)[0].to_f32() == expected, "{op:?}");
            }
        });
    }
}

fn a_weighted_sum_is_exact_on_small_numbers_and_verifies(target: &Target) {
    let device = target.device();
    let [a, b, c] = [1.5, -4.0, 16.0]
        .map(|value| device.upload(&Array::from_f32(&[], &[value]).unwrap()).unwrap());
    let terms = [(2.0, &a), (-0.25, &b), (3.0, &c)];
    let sums =
        [1, 2, 3].map(|count| device.add(&terms[..count]).unwrap().download().unwrap().to_f32()[0]);
    assert_eq!(sums, [3.0, 4.0, 52.0]);
    for (dtype, unfused) in [(DType::F32, false), (DType::F16, true)] {
        let sum = Add::new(&[67, 301], 3, dtype).with_weights(vec![0.9, -0.013, 7.1]);
        Case::new(sum.with_unfused(unfused).into()).verify(device, 1).unwrap();
    }
}

fn relu_in_a_kernel_of_its_own_gives_the_fused_result(target: &Target) {
    let layer = Matmul::new(ProductShape::new(37, 301, 5, DType::F32)).with_relu(true);
    let arrays = inputs(&Op::Matmul(layer.clone()), 3).unwrap();
    let [fused, apart] = [false, true].map(|unfused| {
        run(target.device(), &Op::Matmul(layer.clone().with_unfused(unfused)), "default", &arrays)
    });
    assert!(fused[0].to_f32() == apart[0].to_f32() && fused[0].count(|value| value == 0.0) > 4000);
}

fn a_product_shared_with_the_cpu_verifies_as_a_whole(target: &Target) {
    let cpu = Device::open("cpu").unwrap();
    let settings = Settings::default().with_sample_time(0.001).with_tune(false);
    property(5, (1..9usize, any::<[bool; 2]>()), |(m, [transpose_a, is_batch])| {
        let batch = if is_batch { vec![3] } else { vec![] };
        let shape =
            ProductShape::new(m, 20, 9, DType::F32).with_batch(batch).with_transpose_a(transpose_a);
        let case = Case::new(Op::Matmul(Matmul::new(shape).with_beta(2.0).with_bias(true)));
        let devices = [cpu.clone(), target.device().clone(), cpu.clone()];
        let row = Bench::new(settings.clone()).measure_split(&devices, &case).unwrap();
        assert_eq!(
            (row.status, row.parts.iter().map(|part| part.rows).sum()),
            (Status::Ok, m),
            "{row:?}"
        );
    });
}
