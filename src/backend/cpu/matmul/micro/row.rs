//! What describes a micro-kernel, and what it is called with.

use crate::backend::cpu::matmul::operand::Ahead;
use crate::backend::cpu::matmul::packing::Packing;
use crate::isa::{Extension, Isa};
use crate::record::MmaKind;

/// The rows of the usual register tile.
pub(super) const MR: usize = 6;
/// The largest register tile of any row.
pub(in crate::backend::cpu) const MAX_ACCUMULATORS: usize = 32 * 32;

#[derive(Clone, Copy, Debug)]
pub(in crate::backend::cpu) struct MicroKernel {
    /// What the CPU must have for any of the functions to be called.
    pub isa: Isa,
    pub extension: Option<Extension>,
    pub packing: Packing,
    /// This is the K of one instruction.
    pub instruction_k: u32,
    pub kind: MmaKind,
    /// Roughly its rate over that of the same chip in f32.
    pub speed: f64,
    /// The rows and columns of the register tile.
    pub mr: usize,
    pub nr: usize,
    /// A block's K in words is a multiple of `kr`, and at most `kc`. It decides the
    /// rounding, so it does not follow the caches, which differ among the cores of one chip.
    pub kr: usize,
    pub kc: usize,
    /// What `kc` may grow to under a narrow result, where reading A takes most of the time.
    pub deepest_kc: usize,
    /// The fewest columns of a block that repay reading A again, whatever the cache.
    pub least_nc: usize,
    /// A thread calls the first before `multiply`, and the second when it is done.
    pub enter_and_leave: Option<[unsafe fn(); 2]>,
    /// Finds a call's `corrections`, if the instruction needs any.
    pub corrections: Option<Corrections>,
    pub multiply: unsafe fn(&MicroCall),
    /// Adds one to each accumulator, `rounds` times, with the instruction that `multiply` uses. They
    /// take the room of [`PEAK_UNIT`] `f32`s, aligned for their own type.
    pub peak: unsafe fn(rounds: u32, values: &mut [f32]),
}

type Corrections = unsafe fn(a_panel: *const f32, a_pitch: usize, kc: usize) -> [i32; MR];

/// A whole number of register tiles for every row.
pub(in crate::backend::cpu) const PEAK_UNIT: usize = 3 * MAX_ACCUMULATORS;

/// The arguments of a micro-kernel. All pitches are in bytes, and the pointers are to words of either size.
pub(in crate::backend::cpu) struct MicroCall {
    /// `mr` rows of `kc` words, which need not be aligned.
    pub a_panel: *const f32,
    pub a_pitch: usize,
    /// `kc` rows of `nr` words.
    pub b_panel: *const f32,
    pub kc: usize,
    /// `mr` rows of `nr` accumulators, of which only the first `rows` and `cols` need be computed.
    pub acc: *mut f32,
    pub acc_pitch: usize,
    pub rows: usize,
    pub cols: usize,
    /// Whether the accumulators already hold an earlier K range.
    pub add: bool,
    /// What each sum of a row lacks.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub corrections: [i32; MR],
    /// The rows of A to fetch meanwhile.
    pub ahead: Ahead,
}

impl MicroCall {
    #[inline(always)]
    pub(super) fn a_row(&self, row: usize) -> *const f32 {
        self.a_panel.wrapping_byte_add(row * self.a_pitch)
    }

    #[inline(always)]
    pub(super) fn acc_row(&self, row: usize) -> *mut f32 {
        self.acc.wrapping_byte_add(row * self.acc_pitch)
    }
}

/// A word of two bf16s, each of which is `value`.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) fn pair_of(value: f32) -> f32 {
    f32::from_bits(value.to_bits() | value.to_bits() >> 16)
}
