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
    Nothing: relu_in_a_kernel_of_its_own_gives_the_fused_result,
    Nothing: a_product_shared_with_the_cpu_verifies_as_a_whole,
}

fn a_sum_is_the_rounded_f32_sum(target: &Target) {
    for (dtype, terms, unfused) in
        [(DType::F32, 3, false), (DType::F16, 3, true), (DType::BF16, 2, false)]
    {
        property(8, (awkward(199), awkward(2003)), |(rows, cols)| {
            let op = Op::Add(Add { unfused, ..Add::new(&[rows, cols], terms, dtype) });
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
    let one = target.device().upload(&Array::from_f32(&[], &[1.5]).unwrap()).unwrap();
    assert_eq!(target.device().add(&[&one; 3]).unwrap().download().unwrap().to_f32(), [4.5]);
}

fn relu_in_a_kernel_of_its_own_gives_the_fused_result(target: &Target) {
    let layer = Matmul { relu: true, ..Matmul::new(ProductShape::new(37, 301, 5, DType::F32)) };
    let arrays = inputs(&Op::Matmul(layer.clone()), 3).unwrap();
    let [fused, apart] = [false, true].map(|unfused| {
        run(target.device(), &Op::Matmul(Matmul { unfused, ..layer.clone() }), "default", &arrays)
    });
    assert!(fused[0].to_f32() == apart[0].to_f32() && fused[0].count(|value| value == 0.0) > 4000);
}

fn a_product_shared_with_the_cpu_verifies_as_a_whole(target: &Target) {
    let cpu = Device::open("cpu").unwrap();
    let mut settings = Settings::default();
    (settings.sample_time, settings.tune) = (0.001, false);
    property(5, (1..9usize, any::<[bool; 2]>()), |(m, [transpose_a, is_batch])| {
        let batch = if is_batch { vec![3] } else { vec![] };
        let shape = ProductShape { batch, transpose_a, ..ProductShape::new(m, 20, 9, DType::F32) };
        let case = Case::new(Op::Matmul(Matmul { beta: 2.0, bias: true, ..Matmul::new(shape) }));
        let devices = [cpu.clone(), target.device().clone(), cpu.clone()];
        let row = Bench::new(settings.clone()).measure_split(&devices, &case).unwrap();
        assert_eq!(
            (row.status, row.parts.iter().map(|part| part.rows).sum()),
            (Status::Ok, m),
            "{row:?}"
        );
    });
}
