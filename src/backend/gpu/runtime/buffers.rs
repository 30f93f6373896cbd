//! Tensors in device memory: allocation, guard regions, and copies to and from the host.

use std::ops::Range;
use std::sync::Arc;

use super::driver::{Buffer, Driver, POISON};
use crate::backend::Storage;
use crate::backend::gpu::kernel::{Layout, Piece};
use crate::tensor::{DType, SliceMut, View, fp8};
use crate::{Error, Result};

#[derive(Clone)]
pub struct Gpu(pub(super) Arc<dyn Driver>);

pub struct Buffers {
    gpu: Gpu,
    layout: Layout,
    pub(super) pieces: Vec<Buffer>,
}

impl Gpu {
    pub fn allocate(&self, layout: &Layout) -> Result<Arc<Buffers>> {
        let sizes: Vec<_> = layout.pieces().map(|piece| layout.bytes(&piece)).collect();
        let pieces = self.allocate_raw(&sizes)?;
        Ok(Arc::new(Buffers { gpu: self.clone(), layout: layout.clone(), pieces }))
    }

    /// The memory that is still free, if the driver says.
    pub fn free_bytes(&self) -> Option<u64> {
        self.0.free_bytes()
    }

    pub(super) fn allocate_raw(&self, sizes: &[u64]) -> Result<Vec<Buffer>> {
        let buffers = sizes.iter().map(|&bytes| self.0.allocate(bytes));
        buffers.collect::<Result<_>>().map_err(|error| error.needing(sizes.iter().sum()))
    }

    /// Fails if a shader wrote past the end of the buffer.
    pub(super) fn check_guard(&self, buffer: &Buffer) -> Result<()> {
        if self.holds_only(buffer, buffer.guard(), POISON)? {
            return Ok(());
        }
        Err(Error::WrongResult("the guard region after a buffer has changed".into()))
    }

    pub(super) fn holds_only(
        &self,
        buffer: &Buffer,
        range: Range<usize>,
        byte: u8,
    ) -> Result<bool> {
        let mut holds = false;
        self.0
            .read(buffer, range, &mut |bytes| holds = bytes.iter().all(|&found| found == byte))?;
        Ok(holds)
    }
}

impl Storage for Buffers {
    fn write(&self, array: &View) -> Result<()> {
        if array.dtype() == DType::I64 {
            return Err(Error::Unsupported(
                "a GPU takes no i64; use the CPU, or convert it".into(),
            ));
        }
        // Kernels read bytes in words, and cannot mask part of one.
        let padding = if array.dtype().size() == 1 { 0 } else { POISON };
        for (piece, buffer) in self.layout.pieces().zip(&self.pieces) {
            for range in buffer.stages() {
                if let Some(start) =
                    self.layout.dense_start(&piece).filter(|_| !self.layout.is_fnuz)
                {
                    self.gpu.0.write(buffer, range.start, &array.bytes()[start..][range])?;
                    continue;
                }
                let mut staged = vec![padding; range.len()];
                each_run(&self.layout, &piece, range.clone(), |dense, at| {
                    staged[at.clone()].copy_from_slice(&array.bytes()[dense..][..at.len()])
                });
                if self.layout.is_fnuz {
                    staged.iter_mut().for_each(|bits| *bits = to_fnuz(*bits));
                }
                self.gpu.0.write(buffer, range.start, &staged)?;
            }
        }
        Ok(())
    }

    fn poison(&self) -> Result<()> {
        self.gpu.0.poison(&self.pieces)
    }

    fn read(&self, mut array: SliceMut) -> Result<()> {
        self.gpu.0.confirm()?;
        for (piece, buffer) in self.layout.pieces().zip(&self.pieces) {
            for range in buffer.stages() {
                self.gpu.0.read(buffer, range.clone(), &mut |staged| {
                    each_run(&self.layout, &piece, range.clone(), |dense, at| {
                        if array.dtype() == DType::I64 {
                            let indices: &mut [i64] =
                                bytemuck::cast_slice_mut(&mut array.bytes_mut()[2 * dense..]);
                            for (index, word) in indices.iter_mut().zip(staged[at].as_chunks().0) {
                                *index = i32::from_le_bytes(*word).into();
                            }
                        } else {
                            array.bytes_mut()[dense..][..at.len()].copy_from_slice(&staged[at]);
                        }
                    });
                })?;
            }
        }
        if self.layout.is_fnuz {
            array
                .bytes_mut()
                .iter_mut()
                .filter(|bits| **bits == FNUZ_NAN)
                .for_each(|bits| *bits = fp8::NAN);
        }
        Ok(())
    }
}

/// FNUZ has its only NaN where OCP has -0.
const FNUZ_NAN: u8 = fp8::SIGN;

/// Any other value keeps its bits, and the product makes up for their meaning half as much.
fn to_fnuz(bits: u8) -> u8 {
    match bits & !fp8::SIGN {
        0 => 0,
        fp8::NAN => FNUZ_NAN,
        _ => bits,
    }
}

/// Calls `copy` for each run of elements in a range of a piece's bytes, with the run's byte offset
/// in the dense tensor and its place within the range.
fn each_run(
    layout: &Layout,
    piece: &Piece,
    range: Range<usize>,
    mut copy: impl FnMut(usize, Range<usize>),
) {
    let size = layout.element_bytes();
    let pitch = piece.pitch * size;
    for row in range.start / pitch..range.end.div_ceil(pitch) {
        let start = range.start.max(row * pitch);
        let end = range.end.min(row * pitch + piece.cols() * size);
        if start < end {
            let dense = layout.dense_index(piece, row) * size + start - row * pitch;
            copy(dense, start - range.start..end - range.start);
        }
    }
}
