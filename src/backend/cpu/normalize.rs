//! Division by the Frobenius norm. The squares are summed in f64, whose range holds any of them.

use fearless_simd::{Level, dispatch};

use crate::tensor::convert::{Floats, FloatsMut};
use crate::workers;

/// Elements that one thread takes at a time.
const SHARE: usize = 1 << 15;
/// Elements that are widened at a time.
const RUN: usize = 1024;

pub(super) fn run(level: Level, epsilon: f32, input: Floats, output: FloatsMut, norms: FloatsMut) {
    if !(input.dtype().fits_f32() && output.dtype().fits_f32()) {
        return in_f64(epsilon.into(), input, output, norms);
    }
    let norms: &mut [f32] = norms.stored();
    let Some(size @ 1..) = input.len().checked_div(norms.len()) else {
        return norms.fill(0.0);
    };
    let normalize = |index: usize, output: FloatsMut, norm: &mut f32| {
        let share = |at: usize| input.from(index * size + at * SHARE);
        // Collected before they are added, so that the sum does not depend on the threads.
        let mut sums = vec![0.0; size.div_ceil(SHARE)];
        workers::each(&mut sums, |at, sum| {
            *sum =
                dispatch!(level, _simd => sum_of_squares(share(at), SHARE.min(size - at * SHARE)))
        });
        let exact = sums.iter().sum::<f64>().sqrt();
        *norm = exact as f32;
        let factor = 1.0 / if exact < f64::from(epsilon) { f64::from(epsilon) } else { exact };
        workers::each(output.chunks(SHARE), |at, output| {
            dispatch!(level, _simd => scale(share(at), factor, output));
        });
    };
    let each = SHARE.div_ceil(size);
    workers::each(
        output.chunks(each * size).zip(norms.chunks_mut(each)),
        |share, (outputs, norms)| {
            for (index, (output, norm)) in (share * each..).zip(outputs.chunks(size).zip(norms)) {
                normalize(index, output, norm);
            }
        },
    );
}

/// An f64 has no wider type for its square, so each matrix is first divided by its largest magnitude.
fn in_f64(epsilon: f64, input: Floats, output: FloatsMut, norms: FloatsMut) {
    let Some(size @ 1..) = input.len().checked_div(norms.len()) else {
        return norms.stored().fill(0u8);
    };
    workers::each(output.chunks(size).zip(norms.chunks(1)), |index, (mut output, mut norm)| {
        let mut values = input.from(index * size).to_f64(size);
        let largest = values.iter().fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let squares: f64 = values.iter().map(|value| (value / largest).powi(2)).sum();
        let exact = largest * squares.sqrt();
        norm.write_f64(0, &[exact]);
        let [first, second] =
            if exact < epsilon { [epsilon, 1.0] } else { [largest, squares.sqrt()] };
        values.iter_mut().for_each(|value| *value = *value / first / second);
        output.write_f64(0, &values);
    });
}

#[inline(always)]
fn sum_of_squares(values: Floats, length: usize) -> f64 {
    let mut spare = [0.0; RUN];
    let mut sums = [0.0f64; 16];
    for start in (0..length).step_by(RUN) {
        let (groups, rest) =
            values.from(start).widened(&mut spare[..RUN.min(length - start)]).as_chunks::<16>();
        for group in groups {
            for lane in 0..16 {
                sums[lane] += f64::from(group[lane]) * f64::from(group[lane]);
            }
        }
        sums[0] += rest.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>();
    }
    sums.iter().sum()
}

#[inline(always)]
fn scale(values: Floats, factor: f64, mut output: FloatsMut) {
    let (mut spare, mut scaled) = ([0.0; RUN], [0.0; RUN]);
    for start in (0..output.len()).step_by(RUN) {
        let length = RUN.min(output.len() - start);
        let values = values.from(start).widened(&mut spare[..length]);
        output.write(
            start,
            &mut scaled[..length],
            #[inline(always)]
            |scaled| {
                for (scaled, &value) in scaled.iter_mut().zip(values) {
                    *scaled = (f64::from(value) * factor) as f32;
                }
            },
        );
    }
}
