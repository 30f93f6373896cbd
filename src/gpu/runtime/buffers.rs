//! Device memory: allocation, guard regions, and copies to and from the host.

use std::ops::Range;

use wgpu::BufferUsages;

use super::Gpu;
use crate::gpu::kernel::{Layout, Piece};
use crate::tensor::{Array, DType, Spec};
use crate::{Error, Result};

/// Every buffer ends in this many bytes that no shader may change.
pub(super) const GUARD_BYTES: u64 = 1024;
/// Fills guards, padding and poisoned outputs: a NaN in every float type, and no valid index.
const POISON: u8 = 0xff;
/// Copies are staged in pieces, because running out of staging memory loses the device.
const STAGING_BYTES: usize = 16 << 20;

/// A tensor on a device.
#[derive(Clone)]
pub struct Buffers {
    layout: Layout,
    pub(super) pieces: Vec<wgpu::Buffer>,
}

impl Gpu {
    /// Allocates a tensor of zeros.
    pub fn allocate(&self, layout: &Layout) -> Result<Buffers> {
        let sizes: Vec<_> = layout.pieces().map(|piece| layout.bytes(&piece)).collect();
        Ok(Buffers { layout: layout.clone(), pieces: self.allocate_raw(&sizes)? })
    }

    pub(super) fn allocate_raw(&self, sizes: &[u64]) -> Result<Vec<wgpu::Buffer>> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let allocate = |&bytes: &u64| {
            let buffer =
                self.guarded(sizes.iter().sum(), || Ok(self.buffer(bytes + GUARD_BYTES, usage)))?;
            self.guarded(0, || {
                self.queue.write_buffer(&buffer, bytes, &[POISON; GUARD_BYTES as usize]);
                Ok(buffer)
            })
        };
        sizes.iter().map(allocate).collect::<Result<_>>().inspect_err(|_| {
            // Until the next submission, the pending writes keep the earlier buffers allocated.
            let _ = self.guarded(0, || self.wait(self.queue.submit([])));
        })
    }

    pub(super) fn buffer(&self, size: u64, usage: BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
        })
    }

    /// Copies an array to a tensor of its shape and type.
    pub fn upload(&self, array: &Array, tensor: &Buffers) -> Result<()> {
        for (piece, buffer) in tensor.layout.pieces().zip(&tensor.pieces) {
            for range in stages(buffer) {
                let mut staged = vec![POISON; range.len()];
                each_run(&tensor.layout, &piece, range.clone(), |dense, at| {
                    staged[at.clone()].copy_from_slice(&array.bytes()[dense..][..at.len()])
                });
                self.guarded(range.len() as u64, || {
                    self.queue.write_buffer(buffer, range.start as u64, &staged);
                    self.wait(self.queue.submit([]))
                })?;
            }
        }
        Ok(())
    }

    /// Fills a tensor with NaN, so that anything left unwritten shows.
    pub fn poison(&self, tensor: &Buffers) -> Result<()> {
        self.poison_raw(&tensor.pieces)
    }

    /// Copies on the device, which would drop its clocks while it waited for a long upload.
    pub(super) fn poison_raw(&self, buffers: &[wgpu::Buffer]) -> Result<()> {
        let Some(size) = buffers.iter().flat_map(stages).map(|range| range.len()).max() else {
            return Ok(());
        };
        self.guarded(size as u64, || {
            let source = self.buffer(size as u64, BufferUsages::COPY_SRC | BufferUsages::COPY_DST);
            self.queue.write_buffer(&source, 0, &vec![POISON; size]);
            for buffer in buffers {
                let mut encoder = self.device.create_command_encoder(&Default::default());
                stages(buffer).for_each(|range| {
                    encoder.copy_buffer_to_buffer(
                        &source,
                        0,
                        buffer,
                        range.start as u64,
                        range.len() as u64,
                    )
                });
                self.queue.submit([encoder.finish()]);
            }
            Ok(())
        })
    }

    /// Copies a tensor to the host, after all the work submitted so far.
    pub fn download(&self, tensor: &Buffers, spec: &Spec) -> Result<Array> {
        self.check_receipts()?;
        let mut array = Array::zeros(&spec.shape, spec.dtype)?;
        for (piece, buffer) in tensor.layout.pieces().zip(&tensor.pieces) {
            for range in stages(buffer) {
                self.read(buffer, range.clone(), |staged| {
                    each_run(&tensor.layout, &piece, range, |dense, at| {
                        if spec.dtype == DType::I64 {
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
        Ok(array)
    }

    /// Fails if a shader wrote past the end of any of the buffers.
    pub(super) fn check_guards<'a>(
        &self,
        buffers: impl IntoIterator<Item = &'a wgpu::Buffer>,
    ) -> Result<()> {
        for buffer in buffers {
            let guard = (buffer.size() - GUARD_BYTES) as usize..buffer.size() as usize;
            if !self.read(buffer, guard, |bytes| bytes.iter().all(|&byte| byte == POISON))? {
                return Err(Error::WrongResult(
                    "the guard region after a buffer has changed".into(),
                ));
            }
        }
        Ok(())
    }

    pub(super) fn read<T>(
        &self,
        buffer: &wgpu::Buffer,
        range: Range<usize>,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let size = range.len() as u64;
        let failed =
            |cause: String| Error::Device(format!("cannot read the device's memory: {cause}"));
        self.guarded(size, || {
            let staging = self.buffer(size, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(buffer, range.start as u64, &staging, 0, size);
            self.queue.submit([encoder.finish()]);
            let (sender, mapped) = std::sync::mpsc::channel();
            staging.map_async(wgpu::MapMode::Read, .., move |outcome| drop(sender.send(outcome)));
            self.wait(None)?;
            // Another thread's poll may be the one that runs the callback.
            mapped
                .recv()
                .map_err(|error| failed(error.to_string()))?
                .map_err(|error| failed(error.to_string()))?;
            let view = staging.get_mapped_range(..).map_err(|error| failed(error.to_string()))?;
            Ok(look(&view))
        })
    }
}

/// A buffer's bytes, less its guard, in ranges that are staged at a time.
fn stages(buffer: &wgpu::Buffer) -> impl Iterator<Item = Range<usize>> {
    let bytes = (buffer.size() - GUARD_BYTES) as usize;
    (0..bytes).step_by(STAGING_BYTES).map(move |start| start..bytes.min(start + STAGING_BYTES))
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
            copy(
                layout.dense_index(piece, row) * size + start - row * pitch,
                start - range.start..end - range.start,
            );
        }
    }
}
