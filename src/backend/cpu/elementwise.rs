//! Element-wise sums, ReLU and casts.

use fearless_simd::{Level, dispatch};

use crate::tensor::convert::{Floats, FloatsMut};
use crate::workers;

/// Elements that one thread takes at a time.
const SHARE: usize = 1 << 16;
/// Elements that are widened at a time. Short runs keep every input's stream in flight.
const RUN: usize = 256;

pub(super) fn run(level: Level, terms: &[(Floats, f32)], relu: bool, output: FloatsMut) {
    if !output.dtype().fits_f32() {
        return sum_in_f64(terms, relu, output);
    }
    workers::each(output.chunks(SHARE), |share, output| {
        let term = |index: usize| (terms[index].0.from(share * SHARE), terms[index].1);
        dispatch!(level, _simd => match terms.len() {
            1 => sum([0].map(term), relu, output),
            2 => sum([0, 1].map(term), relu, output),
            _ => sum([0, 1, 2].map(term), relu, output),
        });
    });
}

pub(super) fn cast(input: Floats, output: FloatsMut) {
    workers::each(output.chunks(SHARE), |share, mut output| {
        output.convert_from(input.from(share * SHARE))
    });
}

fn sum_in_f64(terms: &[(Floats, f32)], relu: bool, output: FloatsMut) {
    workers::each(output.chunks(SHARE), |share, mut output| {
        let (mut sums, mut spare) = ([0.0; RUN], [0.0; RUN]);
        for start in (0..output.len()).step_by(RUN) {
            let sums = &mut sums[..RUN.min(output.len() - start)];
            sums.fill(-0.0);
            for &(term, weight) in terms {
                term.from(share * SHARE + start).read_f64(&mut spare[..sums.len()]);
                sums.iter_mut()
                    .zip(spare)
                    .for_each(|(sum, value)| *sum += f64::from(weight) * value);
            }
            sums.iter_mut().filter(|sum| relu && **sum < 0.0).for_each(|sum| *sum = 0.0);
            output.write_f64(start, sums);
        }
    });
}

#[inline(always)]
fn sum<const TERMS: usize>(terms: [(Floats, f32); TERMS], relu: bool, mut output: FloatsMut) {
    let (mut spares, mut sums) = ([[0.0; RUN]; TERMS], [0.0; RUN]);
    let floor = if relu { 0.0 } else { f32::NEG_INFINITY };
    for start in (0..output.len()).step_by(RUN) {
        let length = RUN.min(output.len() - start);
        let mut values = [&[][..]; TERMS];
        for ((values, (term, _)), spare) in values.iter_mut().zip(terms).zip(&mut spares) {
            *values = term.from(start).widened(&mut spare[..length]);
        }
        output.write(
            start,
            &mut sums[..length],
            #[inline(always)]
            |sums| {
                let values = values.map(|values| &values[..sums.len()]);
                for (at, sum) in sums.iter_mut().enumerate() {
                    let weighted = |term: usize| terms[term].1 * values[term][at];
                    let total = (1..TERMS).fold(weighted(0), |sum, term| sum + weighted(term));
                    // Unlike `max`, this keeps a NaN.
                    *sum = if total < floor { floor } else { total };
                }
            },
        );
    }
}
