//! The caller's own memory: views, owned vectors, reshapes and casts.

use proptest::prelude::*;
use tilemark::op::{Matmul, NewtonSchulz, Op, ProductShape, Recipe, Scan};
use tilemark::verify::{Verifier, inputs};
use tilemark::{Array, DType, Error, KernelChoice, ScanOp, Spec, View, bf16, f16};

use crate::support::{Target, awkward, cramp, property, tests};

tests! {
    Cpu: products_of_sliced_and_transposed_views_are_right,
    Nothing: every_operation_gives_the_same_bits_on_slices_as_on_tensors,
    Cpu: a_vector_goes_in_and_comes_out_without_a_copy,
    Nothing: reshapes_and_casts_keep_the_order_of_the_elements,
    Gpu: a_cast_crosses_buffers,
    Nothing: memory_that_does_not_fit_is_refused_and_left_alone,
}

/// The matrices of `spec`, inside larger ones that hold other values.
fn inside<'a>(
    room: &'a mut Option<Array>,
    spec: &Spec,
    (transposed, margin): (bool, usize),
) -> View<'a> {
    let (mut shape, rank) = (spec.shape.clone(), spec.shape.len());
    if transposed {
        shape.swap(rank - 2, rank - 1);
    }
    let larger = Vec::from_iter(shape.iter().map(|length| length + 2 * margin));
    let values = Array::normal(&larger, DType::F32, rank as u64).unwrap().to_f32();
    let values = Array::from_vec(&larger, values.into_iter().map(|value| 9.0 * value).collect());
    let mut view = room.insert(values.unwrap().to_dtype(spec.dtype).unwrap()).view();
    for (dim, length) in shape.into_iter().enumerate() {
        view = view.narrow(dim, margin..margin + length).unwrap();
    }
    if transposed { view.transposed().unwrap() } else { view }
}

fn products_of_sliced_and_transposed_views_are_right(target: &Target) {
    let dtype =
        proptest::sample::select(vec![DType::F32, DType::BF16, DType::F16, DType::F64, DType::I8]);
    let layout = || (any::<bool>(), 0..2usize);
    let sizes = [awkward(130), awkward(130), awkward(260)];
    property(
        600,
        (sizes, dtype, [layout(), layout()], 0..3),
        |([m, n, k], dtype, layouts, batch)| {
            let shape = ProductShape::new(m, n, k, dtype).with_batch(if batch > 0 {
                vec![2, 2]
            } else {
                vec![]
            });
            let shape = shape.with_shared_b(batch == 2);
            let (mut of_a, mut of_b) = (None, None);
            let (a, b) = (
                inside(&mut of_a, &shape.a(), layouts[0]),
                inside(&mut of_b, &shape.b(), layouts[1]),
            );
            let mut out = Array::zeros(&shape.out().shape, shape.out().dtype).unwrap();
            out.bytes_mut().fill(0xff);
            target.device().matmul_into(&a, &b, &mut out).unwrap();
            let dense = [a.to_array().unwrap(), b.to_array().unwrap()];
            Verifier::default().check(&Matmul::new(shape).into(), &dense, &[out]).unwrap();
        },
    );
}

fn every_operation_gives_the_same_bits_on_slices_as_on_tensors(target: &Target) {
    let device = target.device();
    let ops: [Op; 4] = [
        Matmul::new(ProductShape::new(33, 70, 9, DType::F32)).with_beta(2.0).with_bias(true).into(),
        Scan::rows(ScanOp::Max, 90, 1100, DType::F32).with_reverse(true).into(),
        Scan::rows(ScanOp::Linear, 2, 10_109, DType::F32).into(),
        NewtonSchulz::new(40, 100, DType::F32).with_count(3).with_chains(2).into(),
    ];
    for op in ops {
        let arrays = inputs(&op, 3).unwrap();
        let tensors = Vec::from_iter(arrays.iter().map(|array| device.upload(array).unwrap()));
        let expected = device.run(&op, &Vec::from_iter(&tensors), &KernelChoice::Auto).unwrap();
        // Every second element, from an address that is aligned only for one.
        let spread = |array: &Array| {
            Vec::from_iter(array.to_f32().into_iter().flat_map(|value| [f32::NAN, value]))
        };
        let spread = Vec::from_iter(arrays.iter().map(spread));
        let views = Vec::from_iter(arrays.iter().zip(&spread).map(|(array, values)| {
            let strides = [2 * array.shape().last().unwrap(), 2];
            View::strided(&values[1..], array.shape(), &strides[2 - array.shape().len()..]).unwrap()
        }));
        for (views, count) in
            [(Vec::from_iter(arrays.iter().map(Array::view)), expected.len()), (views, 1)]
        {
            let mut found = Vec::from_iter(
                expected[..count].iter().map(|own| Array::zeros(own.shape(), own.dtype()).unwrap()),
            );
            device.run_into(&op, &views, found.iter_mut().map(Into::into).collect()).unwrap();
            assert!(
                found.iter().zip(&expected).all(|(found, own)| *found == own.download().unwrap()),
                "{op:?}"
            );
        }
    }
}

fn a_vector_goes_in_and_comes_out_without_a_copy(target: &Target) {
    let values = vec![bf16::ONE; 6];
    let address = values.as_ptr();
    let tensor = target.device().tensor(&[2, 3], values).unwrap().reshape(&[3, 2]).unwrap();
    let values = tensor.into_vec::<bf16>().unwrap();
    assert_eq!(values.as_ptr(), address);

    let tensor = target.device().tensor(&[6], values).unwrap();
    let sums = tensor.scan(ScanOp::Sum, 0).unwrap().values.into_array().unwrap();
    let address = sums.as_slice::<bf16>().unwrap().as_ptr();
    assert_eq!(sums.clone().to_f32(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let sums = sums.into_vec::<bf16>().unwrap();
    assert_eq!(sums.as_ptr(), address);
    // What another tensor still holds is copied.
    assert_eq!(tensor.clone().into_vec::<bf16>().unwrap(), tensor.into_vec::<bf16>().unwrap());
}

fn reshapes_and_casts_keep_the_order_of_the_elements(target: &Target) {
    let device = target.device();
    for from in DType::FLOATS {
        let array = Array::normal(&[7, 5, 9], from, 1).unwrap();
        let tensor = device.upload(&array).unwrap();
        let reshaped = tensor.reshape(&[21, 15]).unwrap();
        for to in DType::FLOATS.into_iter().chain([DType::I8]) {
            assert!(
                tensor.to_dtype(to).unwrap().download().unwrap() == array.to_dtype(to).unwrap(),
                "{from} to {to}"
            );
        }
        tensor.overwrite(&Array::zeros(&[7, 5, 9], from).unwrap()).unwrap();
        assert!(reshaped.into_array().unwrap() == array.reshape(&[21, 15]).unwrap(), "{from}");
    }
    let numbers = Vec::from_iter((0..=u16::MAX).filter(|&bits| !f16::from_bits(bits).is_nan()));
    let all =
        device.tensor(&[numbers.len()], numbers.iter().copied().map(f16::from_bits).collect());
    let found = all.unwrap().reshape(&[numbers.len() / 2, 2]).unwrap().into_vec::<f16>().unwrap();
    assert!(found.into_iter().map(f16::to_bits).eq(numbers));
}

fn a_cast_crosses_buffers(target: &Target) {
    let device = target.with_limits(cramp);
    let shapes: [&[usize]; 5] =
        [&[30_030], &[3, 10_010], &[10_010, 3], &[2, 7, 11, 195], &[33, 910]];
    for (index, (from, to)) in
        shapes.iter().flat_map(|from| shapes.map(|to| (from, to))).enumerate()
    {
        let (own, other) = [(DType::F16, DType::F16), (DType::F32, DType::BF16)][index % 2];
        let array = Array::normal(from, own, 2).unwrap();
        let recipe = Recipe::cast(array.spec().clone(), Spec::new(to, other));
        let found = device.run(&recipe, "default", std::slice::from_ref(&array)).unwrap();
        assert!(
            found[0] == array.to_dtype(other).unwrap().reshape(to).unwrap(),
            "{from:?} to {to:?}"
        );
    }
}

fn memory_that_does_not_fit_is_refused_and_left_alone(target: &Target) {
    let (device, values, mut out) = (target.device(), [1.0f32; 6], [7.0f32; 6]);
    let view = View::new(&values, &[2, 3]).unwrap();
    let tensor = device.upload_view(&view).unwrap();
    let failures = [
        (View::new(&values, &[2, 2]).map(drop), "the data has 6"),
        (View::strided(&values, &[2, 3], &[4, 1]).map(drop), "reaches 7 elements"),
        (View::strided(&values, &[3, 3], &[usize::MAX, usize::MAX]).map(drop), "but there are 6"),
        (View::strided(&values, &[2, 3], &[1]).map(drop), "a stride for each"),
        (View::strided(&values, &[usize::MAX, 2], &[0, 0]).map(drop), "limit"),
        (View::new(&values, &[6]).unwrap().transposed().map(drop), "two dimensions"),
        (view.narrow(1, 2..4).map(drop), "has no 2..4"),
        (view.narrow(2, 0..1).map(drop), "along dimension 2"),
        (device.scan_into(&view, ScanOp::Sum, -1, &mut out[1..]), "needs 6 elements"),
        (device.scan_into(&view, ScanOp::Sum, -1, &mut [0.0f64; 6]), "not 6 of f64"),
        (device.scan_into(&view, ScanOp::Linear, -1, &mut out), "also takes gates"),
        (
            device.linear_scan_into(&view.transposed().unwrap(), &view, -1, &mut out),
            "the gates must be f32 [2, 3]",
        ),
        (device.matmul_into(&view, &view, &mut out), "cannot multiply"),
        (
            device.run_into(
                &Scan::rows(ScanOp::Sum, 2, 3, DType::F32).into(),
                std::slice::from_ref(&view),
                vec![],
            ),
            "0 places",
        ),
        (tensor.reshape(&[4]).map(drop), "cannot reshape"),
        (tensor.copy_to(&mut out[..5]), "not 5 of f32"),
        (tensor.into_vec::<f64>().map(drop), "are f32, not f64"),
        (device.tensor(&[2], vec![0.0f32]).map(drop), "the data has 1"),
    ];
    for (outcome, cause) in failures {
        assert!(
            matches!(&outcome, Err(Error::Invalid(text)) if text.contains(cause)),
            "{cause}: {outcome:?}"
        );
    }
    assert_eq!(out, [7.0; 6]);
}
