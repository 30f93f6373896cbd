//! Where a scan's vectors of results go.

use fearless_simd::prelude::*;
use fearless_simd::{f32x16, u32x8};

use super::operator::{LANES, Operator, State};
use super::streaming;
use crate::backend::cpu::vectors::prefetch;

/// Elements to prefetch ahead. The hardware alone keeps too few lines in flight.
pub(super) const AHEAD: usize = 512;

/// Asks for what lies this many elements further on.
#[inline(always)]
pub(super) fn prefetch_ahead<T, const BACK: bool>(at: *const T, elements: usize) {
    prefetch(if BACK { at.wrapping_sub(elements) } else { at.wrapping_add(elements) });
}

/// `indices` is as long as `values` for max and min, and otherwise unused. If `BACK`, positions count from
/// their ends.
pub(super) struct Sink<'a> {
    pub values: &'a mut [f32],
    pub indices: &'a mut [i64],
    /// The job's: each result is then stored once, and read only after the thread's fence.
    pub streams: bool,
    pub last_index: u32,
}

impl Sink<'_> {
    #[inline(always)]
    pub fn set<O: Operator>(&mut self, at: usize, value: f32, index: i64) {
        self.values[at] = value;
        if O::INDEXED {
            self.indices[at] = index;
        }
    }

    /// Stores sixteen values at `at`, where they must fit.
    #[inline(always)]
    pub fn store_16<S: Simd, const BACK: bool>(&mut self, at: usize, values: f32x16<S>) {
        let (at, values) =
            if BACK { (self.values.len() - at - 16, values.reverse()) } else { (at, values) };
        let whole = self.values[at..].first_chunk_mut().expect("they fit");
        // SAFETY: see `streams`.
        unsafe { streaming::store_if(self.streams, values.simd, whole, values.to_array()) };
        if !self.streams {
            prefetch_ahead::<_, BACK>(whole.as_ptr(), 2 * AHEAD);
        }
    }

    /// Stores eight results at `at`, or as many as fit.
    #[inline(always)]
    pub fn store<S: Simd, O: Operator, const BACK: bool>(
        &mut self,
        simd: S,
        at: usize,
        state: State<S>,
    ) {
        let (mut values, mut indices) = (O::finish(simd, state), state.extra.bitcast::<u32x8<S>>());
        if BACK {
            (values, indices) =
                (values.reverse(), (u32x8::splat(simd, self.last_index) - indices).reverse());
        }
        let (low, high) = indices.widen();
        let left = self.values.len() - at;
        if left < LANES {
            let (to, lanes) = if BACK { (0, LANES - left..LANES) } else { (at, 0..left) };
            let indices: [i64; LANES] = bytemuck::cast([low.to_array(), high.to_array()]);
            store_last(&mut self.values[to..], values.to_array(), lanes.clone());
            return if O::INDEXED {
                store_last(&mut self.indices[to..], indices, lanes)
            };
        }
        let (at, streams) = (if BACK { left - LANES } else { at }, self.streams);
        let whole = self.values[at..].first_chunk_mut().expect("that many are left");
        // SAFETY: see `streams`.
        unsafe { streaming::store_if(streams, simd, whole, values.to_array()) };
        if !streams {
            prefetch_ahead::<_, BACK>(whole.as_ptr(), AHEAD);
        }
        if O::INDEXED {
            let halves: &mut [[u64; 4]] =
                bytemuck::cast_slice_mut(&mut self.indices[at..][..LANES]);
            // SAFETY: as above.
            unsafe {
                streaming::store_if(streams, simd, &mut halves[0], low.to_array());
                streaming::store_if(streams, simd, &mut halves[1], high.to_array());
            }
            if !streams {
                prefetch_ahead::<_, BACK>(halves.as_ptr().cast::<i64>(), AHEAD / 2);
            }
        }
    }
}

#[cold]
fn store_last<T: Copy>(to: &mut [T], vector: [T; LANES], lanes: std::ops::Range<usize>) {
    to[..lanes.len()].copy_from_slice(&vector[lanes]);
}
