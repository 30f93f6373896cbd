//! The linear recurrence, on gates that a loop can take and a plain product cannot.

use tilemark::op::{Op, Scan};
use tilemark::{Array, DType, ScanOp};

use crate::support::{Target, assert_verifies, run, tests};

tests! {
    Nothing: a_product_of_gates_out_of_range_spoils_no_result,
    Nothing: the_first_gate_and_other_lines_are_never_used,
    Nothing: a_line_across_many_buffers_keeps_its_order,
}

/// Scans two lines, `line` and zeros, in each direction and layout and with each kernel.
fn each_way(target: &Target, line: &[[f32; 2]], check: impl Fn(&[f32], &[f32], &str)) {
    let length = line.len();
    for (dim, reverse) in [(1, false), (1, true), (0, false), (0, true)] {
        let shape = if dim == 1 { [2, length] } else { [length, 2] };
        let place = |own: usize, step: usize| {
            let index = if reverse { length - 1 - step } else { step };
            if dim == 1 { own * length + index } else { 2 * index + own }
        };
        let first = usize::from(reverse);
        let arrays = [1, 0].map(|part| {
            let mut values = vec![0.0; 2 * length];
            (0..length).for_each(|step| values[place(first, step)] = line[step][part]);
            Array::from_vec(&shape, values).unwrap()
        });
        let op = Op::Scan(Scan::new(ScanOp::Linear, &shape, dim, DType::F32).with_reverse(reverse));
        // The first two have the same shader, and the rest only other sizes.
        for kernel in
            target.device().kernels(&op).unwrap().iter().take(if dim == 1 { 3 } else { 1 })
        {
            let found = run(target.device(), &op, kernel, &arrays)[0].to_f32();
            let [own, other] = [first, 1 - first]
                .map(|own| Vec::from_iter((0..length).map(|step| found[place(own, step)])));
            check(&own, &other, &format!("{kernel} on {op:?}"));
        }
    }
}

fn a_product_of_gates_out_of_range_spoils_no_result(target: &Target) {
    let (huge, tiny) = (2f32.powi(100), 2f32.powi(-100));
    let stretches = [
        // Nothing grows from zero, however large the gates.
        (3000, [3.0, 0.0]),
        (5, [huge, 0.0]),
        // A large result outlasts gates whose product is under f32's range, and comes back.
        (1, [1.0, huge]),
        (2, [tiny, 0.0]),
        (2, [-huge, 0.0]),
        (200, [0.5, 0.0]),
        (200, [-2.0, 0.0]),
        // A zero forgets it, and what underflows stays forgotten.
        (1, [0.0, 1.5]),
        (3000, [0.5, 0.0]),
        (3000, [1e-30, 1.0]),
        (700, [-1.0, 0.25]),
    ];
    let line = Vec::from_iter(stretches.into_iter().flat_map(|(count, step)| vec![step; count]));
    let mut state = 0.0;
    let looped = Vec::from_iter(line.iter().map(|[gate, term]| {
        state = gate * state + term;
        state
    }));
    each_way(target, &line, |found, _, context| {
        for (step, (found, expected)) in found.iter().zip(&looped).enumerate() {
            let allowed = 1e-6 * expected.abs() + 4.0 * f32::MIN_POSITIVE;
            assert!(
                (found - expected).abs() <= allowed,
                "{context}: step {step} is {found}, not {expected}"
            );
        }
    });
}

fn the_first_gate_and_other_lines_are_never_used(target: &Target) {
    let mut line = vec![[1.0, 1.0]; 10_109];
    (line[0][0], line[9000][1]) = (f32::NAN, f32::NAN);
    each_way(target, &line, |found, other, context| {
        assert!(
            found[..9000].iter().zip(1u16..).all(|(&found, count)| found == f32::from(count)),
            "{context}"
        );
        assert!(found[9000..].iter().all(|found| found.is_nan()), "{context}");
        assert!(other.iter().all(|&found| found == 0.0), "{context}");
    });
}

fn a_line_across_many_buffers_keeps_its_order(target: &Target) {
    let device = *target.whole_and_cramped().last().unwrap();
    for (op, reverse) in [(ScanOp::Linear, false), (ScanOp::Linear, true), (ScanOp::Max, true)] {
        for (shape, dim) in [([2, 10_109], 1), ([10_109, 2], 0)] {
            assert_verifies(
                device,
                &Scan::new(op, &shape, dim, DType::F32).with_reverse(reverse).into(),
                "default",
            );
        }
    }
}
