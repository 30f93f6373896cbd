//! A program bound to its buffers, ready to be run and timed.

use super::driver::{Buffer, Commands, DISPATCHES_PER_SUBMISSION};
use super::{Buffers, Gpu, Span, Timing};
use crate::Result;
use crate::gpu::kernel::{BufferId, Program};

/// A compiled program with its buffers.
pub struct Executable {
    commands: Box<dyn Commands>,
    dispatches: usize,
    tensors: Vec<Buffers>,
    scratch: Vec<Buffer>,
    verdicts: Vec<(usize, usize)>,
}

impl Executable {
    /// Compiles and binds `program`.
    ///
    /// # Safety
    /// Shaders run without bounds checks. So `program` must be as the planner made it, and `tensors`
    /// laid out as it says.
    pub unsafe fn new(gpu: &Gpu, program: &Program, tensors: Vec<Buffers>) -> Result<Self> {
        let scratch = gpu.allocate_raw(&program.scratch)?;
        let commands = gpu.0.clone().bind(program, &|id| match id {
            BufferId::Piece { slot, piece } => tensors[slot].pieces[piece].clone(),
            BufferId::Scratch(index) => scratch[index].clone(),
        })?;
        let dispatches = program.chains.iter().map(Vec::len).sum();
        Ok(Self { commands, dispatches, tensors, scratch, verdicts: program.verdicts.clone() })
    }

    /// The most runs that fit one submission. In more, the device could wait for the host.
    pub fn most_repeats(&self) -> usize {
        (DISPATCHES_PER_SUBMISSION / self.dispatches.max(1)).max(1)
    }

    /// The device memory of its tensors and scratch.
    pub fn bytes(&self) -> u64 {
        self.buffers().map(|buffer| buffer.bytes as u64).sum()
    }

    /// Submits one run and does not wait for it.
    pub fn launch(&self) -> Result<()> {
        self.commands.launch()
    }

    /// Runs the program `repeats` times in a row, waits, and returns the time of them all.
    pub fn time(&mut self, repeats: usize) -> Result<Timing> {
        self.commands.time(repeats)
    }

    /// Runs the program once, and times each dispatch.
    pub fn trace(&mut self) -> Result<Vec<Span>> {
        self.commands.trace()
    }

    /// Fills the program's own buffers with NaN.
    pub fn poison_scratch(&self, gpu: &Gpu) -> Result<()> {
        gpu.0.poison(&self.scratch)
    }

    /// Fails if a shader wrote past the end of any buffer.
    pub fn check_guards(&self, gpu: &Gpu) -> Result<()> {
        self.buffers().try_for_each(|buffer| gpu.check_guard(buffer))
    }

    /// Whether, in the last run, any bf16 product could not be scaled to f16 safely.
    pub fn fell_back(&self, gpu: &Gpu) -> Result<bool> {
        for &(scratch, count) in &self.verdicts {
            if !gpu.holds_only(&self.scratch[scratch], 0..16 * count, 0)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.tensors.iter().flat_map(|tensor| &tensor.pieces).chain(&self.scratch)
    }
}
