//! The loads that find the CPU's peaks.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::matmul::{MicroKernel, PEAK_UNIT};
use crate::op::{Probe, ProbeKind};
use crate::tensor::DType;
use crate::tensor::convert::{Floats, FloatsMut};
use crate::workers;

/// Rows that one thread sums side by side: a core keeps more loads in flight on several streams.
const STREAMS: usize = 4;
/// Rows that a thread takes at a time.
const SHARE: usize = 4 * STREAMS;

pub(super) fn run(level: Level, probe: &Probe, input: Floats, output: FloatsMut) {
    match probe.kind {
        ProbeKind::MultiplyAdd { rounds, dtype } => {
            let micro = MicroKernel::plain(dtype);
            // A round of int8 is four products, which some rows take in two instructions.
            let each = if dtype.is_float() { 1 } else { 4 / micro.instruction_k };
            peak(micro, rounds, each, input, output);
        }
        ProbeKind::Matrix { rounds, dtype, .. } => {
            let micro = MicroKernel::optional(dtype).expect("any other CPU declines the probe");
            peak(micro, rounds, 1, input, output);
        }
        ProbeKind::Read => {
            let input: &[f32] = input.stored();
            let output: &mut [f32] = output.stored();
            let shares = output.chunks_mut(SHARE).zip(input.chunks(SHARE * Probe::COLS));
            workers::each(shares, |_, (sums, rows)| {
                for (sums, rows) in sums.chunks_mut(STREAMS).zip(rows.chunks(STREAMS * Probe::COLS))
                {
                    dispatch!(level, simd => sum_rows(simd, rows, sums));
                }
            });
        }
        ProbeKind::Copy => {
            let (input, output) = (input.stored::<u8>(), output.stored::<u8>());
            // Large shares let the C library use its stores that bypass the cache.
            let share = input.len().div_ceil(rayon::current_num_threads()).max(1);
            let shares = output.chunks_mut(share).zip(input.chunks(share));
            workers::each(shares, |_, (to, from)| to.copy_from_slice(from));
        }
    }
}

/// Each round takes `each` instructions, whose count is divided again at the end.
fn peak(micro: &MicroKernel, rounds: u32, each: u32, input: Floats, output: FloatsMut) {
    let is_f64 = micro.packing.dtype() == DType::F64;
    let unit = 4 * PEAK_UNIT / micro.packing.word_bytes();
    let outputs = output.stored::<f32>().chunks_mut(unit);
    workers::each(outputs.zip(input.stored::<f32>().chunks(unit)), |_, (output, input)| {
        let mut room = [0f64; PEAK_UNIT / 2];
        if is_f64 {
            room.iter_mut().zip(input).for_each(|(wide, &value)| *wide = value.into());
        } else {
            let words = cast_slice_mut::<_, u32>(&mut room).iter_mut().zip(input);
            words.for_each(|(word, value)| *word = value.to_bits() << each.ilog2());
        }
        // SAFETY: the micro-kernel was chosen for what this CPU has.
        unsafe { (micro.peak)(rounds * each, cast_slice_mut(&mut room)) };
        if is_f64 {
            output.iter_mut().zip(&room).for_each(|(value, &wide)| *value = wide as f32);
        } else {
            let words = output.iter_mut().zip(cast_slice::<_, u32>(&room));
            words.for_each(|(value, word)| *value = f32::from_bits(word >> each.ilog2()));
        }
    });
}

#[inline(always)]
fn sum_rows<S: Simd>(simd: S, rows: &[f32], sums: &mut [f32]) {
    let lanes = S::f32s::LEN;
    let (rows, _) = rows.as_chunks::<{ Probe::COLS }>();
    let rows: [_; STREAMS] = std::array::from_fn(|row| &rows[row.min(rows.len() - 1)]);
    let mut totals = [S::f32s::splat(simd, 0.0); STREAMS];
    for step in 0..Probe::COLS / lanes {
        for (total, row) in totals.iter_mut().zip(rows) {
            *total += S::f32s::from_slice(simd, &row[step * lanes..][..lanes]);
        }
    }
    for (sum, total) in sums.iter_mut().zip(totals) {
        *sum = total.reduce_sum();
    }
}
