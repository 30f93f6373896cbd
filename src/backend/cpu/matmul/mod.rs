//! Matrix products: the result is cut into tiles, and threads take them from a queue.

mod epilogue;
mod kernel;
mod micro;
mod operand;
mod output;
mod pack;
mod pack_f64;
mod packed;
mod packing;
mod scratch;
mod shared;
mod skinny;
mod small;
#[cfg(test)]
mod tests;
mod tile;
mod tiles;

use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

use fearless_simd::Level;

pub(super) use self::kernel::LoopNest;
pub(super) use self::micro::{MicroKernel, PEAK_UNIT};
use self::operand::Operand;
use self::output::Output;
use self::packed::{Blocking, Target, TileWork};
use self::packing::Word;
use self::scratch::{SCRATCH, Scratch};
use self::shared::SharedPanels;
use self::tile::OutputTile;
use self::tiles::Tiling;
use crate::Result;
use crate::op::{Product, Slot};
use crate::tensor::convert::FloatsMut;
use crate::tensor::{DType, View};
use crate::workers;

/// Panels that would take more words than this are packed by each thread that needs them.
const MAX_SHARED_WORDS: usize = 64 << 20;

/// What a chain of products keeps from one run to the next.
#[derive(Default)]
pub(super) struct ChainState {
    panels: Scratch,
    /// Whether operands were too small for instructions that flush subnormals.
    pub fell_back: bool,
}

/// One product, as its threads see it.
struct ProductJob<'a, W> {
    level: Level,
    kernel: LoopNest,
    product: &'a Product,
    a: &'a View<'a>,
    b: &'a View<'a>,
    output: &'a Output<'a>,
    /// For each range of columns of each B, or for none.
    shared: Vec<SharedPanels<'a, W>>,
}

pub(super) fn run<'a>(
    level: Level,
    kernel: LoopNest,
    product: &Product,
    read: impl Fn(Slot) -> &'a View<'a>,
    out: FloatsMut,
    state: &mut ChainState,
) -> Result<()> {
    if out.len() == 0 {
        return Ok(());
    }
    let (mut product, mut a, b) = (product, read(product.a), read(product.b));
    let (stacked, stacked_spec, stacked_a);
    if let Cow::Owned(shape) = product.shape.stacked()
        && a.is_dense()
        && !matches!(kernel, LoopNest::Small)
    {
        (stacked_spec, stacked) = (shape.a(), Product { shape, ..product.clone() });
        stacked_a = View::dense(&stacked_spec, a.floats());
        (product, a) = (&stacked, &stacked_a);
    }
    let run = match out.dtype() {
        DType::F64 => run_in::<f64>,
        DType::I32 => run_in::<i32>,
        DType::F32 | DType::F16 | DType::BF16 => run_in::<f32>,
        DType::TF32 | DType::FP8 | DType::I8 | DType::I64 => {
            unreachable!("no product has this result")
        }
    };
    let output = Output::new(level, product, |slot| read(slot).floats(), out);
    if let LoopNest::Small = kernel {
        return small::multiply(level, &product.shape, [a, b], &output);
    }
    run(level, kernel, product, [a, b], &output, state)
}

fn run_in<W: Word>(
    level: Level,
    mut kernel: LoopNest,
    product: &Product,
    [a, b]: [&View; 2],
    output: &Output,
    state: &mut ChainState,
) -> Result<()> {
    let shape = &product.shape;
    let bears_flushing = |matrix| {
        let [a, b] = Operand::pair(shape, a, b, matrix);
        a.bears_flushing(shape.m) && (shape.shared_b && matrix > 0 || b.bears_flushing(shape.n))
    };
    if kernel.flushes_subnormals() && !(0..shape.count()).all(bears_flushing) {
        (kernel, state.fell_back) = (LoopNest::packed(shape), true);
    }
    if let (LoopNest::Swapped(blocking), true) = (kernel, product.symmetric) {
        // A symmetric result is its own transpose.
        kernel = LoopNest::Packed(blocking);
    }
    let is_swapped = matches!(kernel, LoopNest::Swapped(_));
    let tiled =
        if is_swapped { &Product { shape: shape.swapped(), ..product.clone() } } else { product };
    let tiling = Tiling::new(tiled, kernel, rayon::current_num_threads());
    let shared = match kernel.blocking() {
        Some(blocking) if tiling.shares_panels => {
            shared_panels(&blocking, tiled, &tiling, &mut state.panels)
        }
        _ => vec![],
    };
    let job = ProductJob { level, kernel, product, a, b, output, shared };
    let next = AtomicUsize::new(0);
    workers::try_each(0..tiling.threads, |_, _| {
        while let Some(tile) = tiling.tile(next.fetch_add(1, Ordering::Relaxed)) {
            // SAFETY: the queue hands out each tile once, and tiles do not overlap.
            let emit = &mut |row, rows, acc: &mut [W], pitch| unsafe {
                if is_swapped {
                    output.write_transposed(&tile, row..row + rows, acc, pitch)
                } else {
                    output.write(&tile, row..row + rows, acc, pitch)
                }
            };
            if tiling.k_parts > 1 {
                let mut acc = job.multiply_split(&tile, tiling.k_parts)?;
                emit(tile.rows.start, tile.rows.len(), &mut acc, tile.cols.len());
            } else {
                job.multiply(
                    &tile,
                    output.accumulators_in_place(&tile).filter(|_| !is_swapped),
                    emit,
                )?;
            }
        }
        Ok(())
    })
}

/// Sharing only saves time, so there is none if memory is short.
fn shared_panels<'a, W: Word>(
    blocking: &Blocking,
    product: &Product,
    tiling: &Tiling,
    scratch: &'a mut Scratch,
) -> Vec<SharedPanels<'a, W>> {
    let (blocks, kc) = blocking.blocks(product.shape.k);
    let matrices = if product.shape.shared_b { 1 } else { product.shape.count() };
    let sizes = (0..matrices).flat_map(|_| &tiling.columns);
    let sizes = sizes.map(|cols| blocks * kc * cols.len().next_multiple_of(blocking.micro.nr));
    let total = Some(sizes.clone().sum()).filter(|&total| total <= MAX_SHARED_WORDS);
    let Some(mut memory) = total.and_then(|total| scratch.words(total).ok()) else { return vec![] };
    let own = |size| memory.split_off_mut(..size).expect("the sizes add up to the memory");
    sizes.map(own).map(|memory| SharedPanels::new(memory, blocks)).collect()
}

impl<W: Word> ProductJob<'_, W> {
    /// The accumulators go to `emit`, unless the kernel can leave them `in_place`.
    fn multiply(
        &self,
        tile: &OutputTile,
        in_place: Option<*mut W>,
        emit: tile::Emit<W>,
    ) -> Result<()> {
        let (level, shape) = (self.level, &self.product.shape);
        let (mut operands, mut output) =
            (Operand::pair(shape, self.a, self.b, tile.matrix), Some(self.output));
        if let LoopNest::Swapped(_) = self.kernel {
            operands.reverse();
            output = None;
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let Some(blocking) = self.kernel.blocking() else {
                let scratch = scratch.words(skinny::WORKSPACE)?;
                let emit = &mut |row, rows, acc: &mut [f32], pitch| {
                    emit(row, rows, bytemuck::cast_slice_mut(acc), pitch)
                };
                skinny::multiply(level, operands, shape, tile, scratch, emit);
                return Ok(());
            };
            let shared = self.shared.get(tile.panels);
            let work = TileWork {
                level,
                operands,
                symmetric: self.product.symmetric,
                tile,
                shared,
                output,
            };
            let target =
                in_place.map_or(Target::Epilogue(emit), |first| Target::Result(first, shape.n));
            // SAFETY: kernels are listed only for what the CPU has, and the tile is this thread's.
            unsafe { blocking.multiply(&work, scratch.words(blocking.workspace())?, target) };
            Ok(())
        })
    }

    /// Shares a long sum among threads, and adds their parts in a fixed order.
    fn multiply_split(&self, tile: &OutputTile, parts: usize) -> Result<Vec<W>> {
        let (rows, cols) = (tile.rows.len(), tile.cols.len());
        let mut acc = vec![W::zeroed(); parts * rows * cols];
        workers::try_each(acc.chunks_mut(rows * cols), |part, acc| {
            let k = tile.k.end * part / parts..tile.k.end * (part + 1) / parts;
            self.multiply(
                &OutputTile { k, ..tile.clone() },
                None,
                &mut |first, count, band, pitch| {
                    for row in 0..count {
                        acc[(first - tile.rows.start + row) * cols..][..cols]
                            .copy_from_slice(&band[row * pitch..][..cols]);
                    }
                },
            )
        })?;
        let (total, others) = acc.split_at_mut(rows * cols);
        for part in others.chunks_exact(total.len()) {
            total.iter_mut().zip(part).for_each(|(total, &value)| *total += value);
        }
        acc.truncate(rows * cols);
        Ok(acc)
    }
}
