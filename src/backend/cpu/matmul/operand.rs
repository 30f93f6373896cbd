//! A matrix as the kernels see it: MN×K, read in words. Its rows are those of A or of Bᵀ.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::packing::Packing;
use crate::backend::cpu::vectors::prefetch;
use crate::op::ProductShape;
use crate::tensor::View;
use crate::tensor::convert::Floats;

/// Joins two bf16s that are adjacent in K.
#[inline(always)]
pub(super) fn word_of(even: u16, odd: u16) -> f32 {
    f32::from_bits(u32::from(even) | u32::from(odd) << 16)
}

/// The rows of A, or the columns of B.
#[derive(Clone, Copy)]
pub(super) struct Operand<'a> {
    data: Floats<'a>,
    /// Stored rows are this many elements apart.
    pitch: usize,
    pub k: usize,
    /// Whether the elements of a row are adjacent in memory.
    pub k_major: bool,
    pub packing: Packing,
}

/// Rows that will be read soon.
#[derive(Clone, Copy)]
pub(in crate::backend::cpu) struct Ahead {
    start: *const u8,
    mn: usize,
    row_bytes: usize,
    word_bytes: usize,
}

impl Ahead {
    #[inline(always)]
    pub fn mn(self, mn: Range<usize>) -> Self {
        let start = self.start.wrapping_add(mn.start * self.row_bytes);
        Self { start, mn: mn.len(), ..self }
    }

    /// Asks for a cache line of each, at every sixteenth word.
    #[inline(always)]
    pub fn fetch(&self, word: usize) {
        if word.is_multiple_of(16) {
            let mut address = self.start.wrapping_add(word * self.word_bytes);
            let end = address.wrapping_add(self.mn * self.row_bytes);
            while address < end {
                prefetch(address);
                address = address.wrapping_add(self.row_bytes);
            }
        }
    }
}

impl<'a> Operand<'a> {
    /// A and B of one product of the batch.
    #[inline(always)]
    pub fn pair(shape: &ProductShape, a: &View<'a>, b: &View<'a>, matrix: usize) -> [Self; 2] {
        let operand = |(data, pitch), k_major| Self {
            data,
            pitch,
            k: shape.k,
            k_major,
            packing: Packing::F32,
        };
        let [a_matrix, b_matrix] = shape.operands_of(matrix);
        [
            operand(a.matrix(a_matrix), !shape.transpose_a),
            operand(b.matrix(b_matrix), shape.transpose_b),
        ]
    }

    /// The same memory as K×MN.
    pub fn turned(self, mn: usize) -> Self {
        Self { k: mn, k_major: !self.k_major, ..self }
    }

    /// Its memory and its pitch, if its rows are contiguous and in f32.
    #[inline(always)]
    pub fn f32_rows(self) -> Option<(&'a [f32], usize)> {
        Some((self.data.as_f32().filter(|_| self.k_major)?, self.pitch))
    }

    /// The bytes from one stored row to the next.
    #[inline(always)]
    pub fn pitch_bytes(self) -> usize {
        self.pitch * self.data.start_and_size().1
    }

    /// Views accumulators as an operand, so that they can be transposed.
    pub fn of_accumulators(acc: &'a [f32], pitch: usize) -> Self {
        let data = Floats::new(crate::DType::F32, bytemuck::cast_slice(acc));
        Self { data, pitch, k: pitch, k_major: true, packing: Packing::F32 }
    }

    /// A K range of it, in words of a kind.
    pub fn part(self, k: Range<usize>, packing: Packing) -> Self {
        let data = if k.is_empty() { self.data } else { self.at(0, k.start) };
        Self { data, k: k.len(), packing, ..self }
    }

    /// Gives the operand's memory from one element on.
    #[inline(always)]
    pub fn at(self, mn_at: usize, k: usize) -> Floats<'a> {
        self.data.from(if self.k_major { mn_at * self.pitch + k } else { k * self.pitch + mn_at })
    }

    /// The rows from one on, from a word on. Rows that are not contiguous are not fetched.
    #[inline(always)]
    pub fn ahead(self, mn_at: usize, word: usize) -> Ahead {
        let (start, size) = self.data.start_and_size();
        let k_bytes = if self.k_major { size } else { 0 };
        let (row_bytes, word_bytes) = (self.pitch * k_bytes, k_bytes * self.packing.k_per_word());
        let start = start.wrapping_add(mn_at * row_bytes + word * word_bytes);
        Ahead { start, mn: 0, row_bytes, word_bytes }
    }

    /// Of rows that are not contiguous, asks for the cache lines with a K range of one.
    #[inline(always)]
    pub fn fetch_across<const K: usize>(self, mn_at: usize, k: usize) {
        let (start, size) = self.data.start_and_size();
        let mut address = start.wrapping_add((k * self.pitch + mn_at) * size);
        for _ in 0..K {
            prefetch(address);
            address = address.wrapping_add(self.pitch * size);
        }
    }

    /// Of rows that are not contiguous, the stored rows of some words and their pitch, if in f32.
    #[inline(always)]
    pub fn stored_rows(self, mn_at: usize, words: Range<usize>) -> Option<(&'a [f32], usize)> {
        let values = self.data.as_f32().filter(|_| words.end <= self.k)?;
        Some((&values[words.start * self.pitch + mn_at..], self.pitch))
    }

    /// The first of some words of some rows and the bytes from row to row, if they are stored as words.
    ///
    /// Rows of int8 may run on past the end of K, where B has zeros. Among floats there could be a NaN.
    #[inline(always)]
    pub fn in_place(self, mn: &Range<usize>, words: &Range<usize>) -> Option<(*const f32, usize)> {
        let (per_word, size) = (self.packing.k_per_word(), self.data.start_and_size().1);
        let end = words.end * per_word;
        let runs_on = || size == 1 && end <= self.at(mn.end - 1, 0).stored::<u8>().len();
        let is_stored =
            self.k_major && self.packing.is_as_stored(size) && (end <= self.k || runs_on());
        let first = || self.at(mn.start, words.start * per_word).start_and_size().0.cast();
        is_stored.then(|| (first(), self.pitch * size))
    }

    /// `spare.len()` words in the order in which they are stored: along a row, or else one of each
    /// row. Elements past the end of K are zero.
    #[inline(always)]
    pub fn stored_words<'s>(self, mn_at: usize, word: usize, spare: &'s mut [f32]) -> &'s [f32]
    where
        'a: 's,
    {
        if let Some(words) = self.stored(mn_at, word, spare) {
            return words;
        }
        self.convert(mn_at, word, spare);
        spare
    }

    /// As many words as `like` has, if memory holds them as they are.
    #[inline(always)]
    fn stored(self, mn_at: usize, word: usize, like: &[f32]) -> Option<&'a [f32]> {
        let from = self.whole_words(mn_at, word, like.len())?;
        match self.packing {
            Packing::F32 => from.as_f32().map(|values| &values[..like.len()]),
            Packing::I16Pairs => None,
            _ if self.k_major => {
                bytemuck::try_cast_slice(&from.stored::<u8>()[..4 * like.len()]).ok()
            }
            _ => None,
        }
    }

    /// Memory from a word on, unless some of `length` words run past the end of K.
    #[inline(always)]
    fn whole_words(self, mn_at: usize, word: usize, length: usize) -> Option<Floats<'a>> {
        let per_word = self.packing.k_per_word();
        let end = (word + if self.k_major { length } else { 1 }) * per_word;
        (end <= self.k).then(|| self.at(mn_at, word * per_word))
    }

    #[inline(always)]
    fn convert(self, mn_at: usize, word: usize, to: &mut [f32]) {
        let per_word = self.packing.k_per_word();
        let Some(from) = self.whole_words(mn_at, word, to.len()) else {
            return self.last_words(mn_at, word * per_word, to);
        };
        if self.k_major || self.packing == Packing::F32 {
            return self.convert_run(from, per_word * to.len(), to);
        }
        let (length, rows) = (to.len(), |row: usize| from.from(row * self.pitch));
        match self.packing {
            Packing::Bf16Pairs | Packing::Bf16Quads => {
                let pairs = rows(0).stored().iter().zip(rows(1).stored());
                to.iter_mut()
                    .zip(pairs)
                    .for_each(|(word, (&even, &odd))| *word = word_of(even, odd));
            }
            Packing::I16Pairs => {
                let pairs = rows(0).stored::<i8>().iter().zip(rows(1).stored::<i8>());
                for (word, (&even, &odd)) in to.iter_mut().zip(pairs) {
                    *word = word_of(even as u16, odd as u16);
                }
            }
            _ => {
                let row = |row| &rows(row).stored::<u8>()[..length];
                let (first, second, third, fourth) = (row(0), row(1), row(2), row(3));
                for (at, word) in to.iter_mut().enumerate() {
                    *word = f32::from_le_bytes([first[at], second[at], third[at], fourth[at]]);
                }
            }
        }
    }

    /// Converts `count` elements that are adjacent in memory.
    #[inline(always)]
    fn convert_run(self, from: Floats, count: usize, to: &mut [f32]) {
        match self.packing {
            Packing::F32 => from.widen_into(&mut to[..count]),
            Packing::I16Pairs => {
                let pairs =
                    cast_slice_mut::<_, i16>(to).iter_mut().zip(&from.stored::<i8>()[..count]);
                pairs.for_each(|(wide, &value)| *wide = value.into());
            }
            _ => {
                let bytes = count * from.start_and_size().1;
                cast_slice_mut(to)[..bytes].copy_from_slice(&from.stored::<u8>()[..bytes]);
            }
        }
    }

    /// The same words, always in `to`.
    #[inline(always)]
    pub fn copy_words(self, mn_at: usize, word: usize, to: &mut [f32]) {
        match self.stored(mn_at, word, to) {
            Some(words) => to.copy_from_slice(words),
            None => self.convert(mn_at, word, to),
        }
    }

    #[cold]
    fn last_words(self, mn_at: usize, k: usize, spare: &mut [f32]) {
        spare.fill(0.0);
        let Some(left @ 1..) = self.k.checked_sub(k) else { return };
        if self.k_major {
            return self.convert_run(self.at(mn_at, k), left, spare);
        }
        let part_bytes = 4 / self.packing.k_per_word();
        for (offset, word) in spare.iter_mut().enumerate() {
            for part in 0..left {
                let mut alone = [0.0];
                self.convert_run(self.at(mn_at + offset, k + part), 1, &mut alone);
                *word =
                    f32::from_bits(word.to_bits() | alone[0].to_bits() << (8 * part_bytes * part));
            }
        }
    }

    /// Whether instructions that flush subnormals keep these rows of bf16 within rounding.
    ///
    /// Flushing loses under 2⁻¹²⁶ at a time. Rounding is allowed 2⁻²² of the product of two rows'
    /// norms, which is far more if each has one element of 2⁻⁴⁰. Most rows start with one.
    pub fn bears_flushing(self, mn: usize) -> bool {
        const LARGE_ENOUGH: u16 = (127 - 40) << 7;
        let halves = self.data.stored::<u16>();
        let [row_step, k_step] = if self.k_major { [self.pitch, 1] } else { [1, self.pitch] };
        (0..mn).all(|mn_at| {
            let mut sizes = (0..self.k).map(|k| halves[mn_at * row_step + k * k_step] & 0x7fff);
            sizes.clone().any(|size| size >= LARGE_ENOUGH) || sizes.all(|size| size == 0)
        })
    }
}
