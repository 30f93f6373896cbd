//! The epilogue's arithmetic: what a product adds to its f32 accumulators, a band of rows at a time.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tile::OutputTile;
use crate::backend::cpu::stored::{Bf16, Stored, Widened};
use crate::op::Product;
use crate::tensor::DType;
use crate::tensor::convert::Floats;

/// Elements of an addend that are widened at a time.
const RUN: usize = 256;

/// The accumulators of some rows of a tile.
pub(super) struct Accumulators<'a> {
    pub values: &'a mut [f32],
    pub pitch: usize,
    pub rows: Range<usize>,
    pub tile: &'a OutputTile,
    pub product: &'a Product,
}

impl Accumulators<'_> {
    /// Of one of its rows, the accumulators that belong to the result.
    #[inline(always)]
    pub fn length(&self, index: usize) -> usize {
        let cols = &self.tile.cols;
        let end = if self.product.symmetric { self.rows.start + index + 1 } else { cols.end };
        end.min(cols.end).saturating_sub(cols.start)
    }

    /// The same in whole vectors, where the tile has room. What lies above a diagonal is not used.
    #[inline(always)]
    fn row(&mut self, index: usize) -> &mut [f32] {
        let length = self.length(index).next_multiple_of(16).min(self.tile.cols.len());
        &mut self.values[index * self.pitch..][..length]
    }

    #[inline(always)]
    pub fn scale(&mut self) {
        let alpha = self.product.alpha as f32;
        if alpha == 1.0 {
            return;
        }
        for index in 0..self.rows.len() {
            self.row(index).iter_mut().for_each(|sum| *sum *= alpha);
        }
    }

    /// Multiplies the accumulators by `scale`, and adds a matrix, given with its pitch and its weight.
    #[inline(always)]
    pub fn add<S: Simd>(
        &mut self,
        simd: S,
        scale: f32,
        (addends, pitch, weight): (Floats, usize, f32),
    ) {
        if addends.dtype() == DType::BF16 {
            for index in 0..self.rows.len() {
                add_run(
                    simd,
                    scale,
                    self.row(index),
                    weight,
                    &addends.stored()[index * pitch..],
                    Bf16,
                );
            }
            return;
        }
        let Some(addends) = addends.as_f32() else {
            let mut spare = [0.0; RUN];
            for index in 0..self.rows.len() {
                for (run, acc) in self.row(index).chunks_mut(RUN).enumerate() {
                    addends.from(index * pitch + run * RUN).widen_into(&mut spare[..acc.len()]);
                    add_run(simd, scale, acc, weight, &spare, Widened);
                }
            }
            return;
        };
        for index in 0..self.rows.len() {
            add_run(simd, scale, self.row(index), weight, &addends[index * pitch..], Widened);
        }
    }

    #[inline(always)]
    pub fn add_diagonal_and_rectify(&mut self) {
        let (&Product { diagonal, relu, .. }, cols) = (self.product, &self.tile.cols);
        for row in self.rows.start.max(cols.start)..self.rows.end.min(cols.end) {
            self.values[(row - self.rows.start) * self.pitch + row - cols.start] += diagonal as f32;
        }
        if !relu {
            return;
        }
        for index in 0..self.rows.len() {
            // Not `max`, which would swallow a NaN.
            self.row(index).iter_mut().for_each(|sum| *sum = if *sum < 0.0 { 0.0 } else { *sum });
        }
    }
}

/// The compiler's own vector loop would leave most of a short row to scalar code.
#[inline(always)]
fn add_run<S: Simd, T: Stored>(
    simd: S,
    scale: f32,
    acc: &mut [f32],
    weight: f32,
    addends: &[T::Element],
    stored: T,
) {
    let (lanes, addends) = (S::f32s::LEN, &addends[..acc.len()]);
    let (acc, last_acc) = acc.split_at_mut(acc.len() / lanes * lanes);
    for (sum, &addend) in last_acc.iter_mut().zip(&addends[acc.len()..]) {
        *sum = *sum * scale + stored.value(addend) * weight;
    }
    for (acc, addends) in acc.chunks_exact_mut(lanes).zip(addends.chunks_exact(lanes)) {
        (S::f32s::from_slice(simd, acc) * scale + stored.vector(simd, addends) * weight)
            .store_slice(acc);
    }
}
