//! Planned work as plain data, and the builder that planners write it with.

use std::collections::HashMap;

use super::interface::{BufferId, Call};
use super::layout::Window;
use super::{Layout, Limits, Shader};
use crate::op::{Recipe, ScanStep, Slot, Step};
use crate::tensor::Spec;
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Dispatch {
    /// An index into [`Program::shaders`].
    pub shader: usize,
    /// A buffer for each of the shader's bindings, or none where it will not be touched.
    pub buffers: Vec<Option<BufferId>>,
    pub parameters: Vec<u32>,
    pub grid: [u32; 3],
    /// An estimate, for filling submissions.
    pub seconds: f64,
}

/// Everything that a runtime needs to run a recipe.
#[derive(Clone, Debug, Default)]
pub struct Program {
    /// The layout of each of the recipe's tensors.
    pub layouts: Vec<Layout>,
    /// The bytes of each buffer that only the program uses.
    pub scratch: Vec<u64>,
    pub shaders: Vec<Shader>,
    /// For each of those, the name of the first kernel that runs it.
    pub kernels: Vec<String>,
    /// Sequences of dispatches that share no written buffer.
    pub chains: Vec<Vec<Dispatch>>,
    /// Scratch buffers that start with this many verdicts of `scale_verdict.wgsl`.
    pub verdicts: Vec<(usize, usize)>,
}

impl Program {
    /// The device memory of all tensors and scratch.
    pub fn bytes(&self) -> u64 {
        self.layouts.iter().map(Layout::all_bytes).chain(self.scratch.iter().copied()).sum()
    }
}

pub(super) struct Builder<'a> {
    pub limits: &'a Limits,
    pub specs: &'a [Spec],
    /// The name of the variant that is being planned.
    pub variant: String,
    program: Program,
    /// The current chain's scratch buffers, by purpose.
    reusable: HashMap<&'static str, usize>,
}

impl<'a> Builder<'a> {
    pub fn new(recipe: &'a Recipe, limits: &'a Limits) -> Self {
        let mut layouts: Vec<_> =
            recipe.tensors.iter().map(|spec| Layout::new(spec, limits)).collect();
        for step in recipe.steps() {
            if let Step::Scan(ScanStep { output, indices: Some(indices), .. }) = *step {
                layouts[indices] = layouts[output].of_indices();
            }
        }
        let program = Program { layouts, ..Program::default() };
        Self {
            limits,
            specs: &recipe.tensors,
            variant: String::new(),
            program,
            reusable: HashMap::new(),
        }
    }

    pub fn start_chain(&mut self) {
        self.program.chains.push(vec![]);
        self.reusable.clear();
    }

    pub fn finish(self) -> Program {
        self.program
    }

    pub fn layout(&self, slot: Slot) -> &Layout {
        &self.program.layouts[slot]
    }

    /// The buffer and the window that start at an element of a tensor.
    pub fn window(&self, slot: Slot, matrix: usize, row: usize, col: usize) -> (BufferId, Window) {
        let window = self.layout(slot).window(matrix, row, col);
        (BufferId::Piece { slot, piece: window.piece }, window)
    }

    /// A buffer of at least `bytes`. The chain's next request for the same purpose overwrites it.
    pub fn scratch(&mut self, purpose: &'static str, bytes: usize) -> Result<BufferId> {
        let index = match self.reusable.get(purpose) {
            Some(&index) => index,
            None => self.new_scratch(),
        };
        self.reusable.insert(purpose, index);
        self.grow(index, bytes)
    }

    /// A buffer that starts with `count` verdicts, which are kept to be read after the run.
    pub fn verdict_scratch(&mut self, count: usize, bytes: usize) -> Result<BufferId> {
        let index = self.new_scratch();
        self.program.verdicts.push((index, count));
        self.grow(index, bytes)
    }

    fn new_scratch(&mut self) -> usize {
        self.program.scratch.push(0);
        self.program.scratch.len() - 1
    }

    fn grow(&mut self, index: usize, bytes: usize) -> Result<BufferId> {
        let (bytes, most) = (bytes.next_multiple_of(16) as u64, self.limits.buffer_bytes);
        if bytes > most {
            return Err(Error::Unsupported(format!(
                "needs a scratch buffer of {bytes} bytes, and the device's limit is {most}"
            )));
        }
        self.program.scratch[index] = self.program.scratch[index].max(bytes);
        Ok(BufferId::Scratch(index))
    }

    /// Adds a dispatch of `groups` workgroups to the current chain.
    pub fn dispatch(&mut self, shader: &Shader, groups: usize, call: Call) -> Result<()> {
        if groups == 0 {
            return Ok(());
        }
        let shaders = &mut self.program.shaders;
        let index = shaders.iter().position(|known| known == shader).unwrap_or(shaders.len());
        if index == shaders.len() {
            shaders.push(shader.clone());
            self.program.kernels.push(self.variant.clone());
        }
        let grid = fold(groups, self.limits.grid)?;
        let (buffers, words) = shader.interface()?.fill(&call)?;
        let parameters = [groups as u32].into_iter().chain(grid).chain(words).collect();
        let dispatch = Dispatch { shader: index, buffers, parameters, grid, seconds: call.seconds };
        self.program.chains.last_mut().expect("a chain has been started").push(dispatch);
        Ok(())
    }
}

/// Folds a line of workgroups into a grid with few to spare.
fn fold(groups: usize, most: u32) -> Result<[u32; 3]> {
    let most = most as usize;
    let z = groups.div_ceil(most.saturating_mul(most));
    let y = groups.div_ceil(z).div_ceil(most);
    let x = groups.div_ceil(y * z);
    if z > most || x * y * z > u32::MAX as usize {
        return Err(Error::Unsupported(format!(
            "needs {groups} workgroups, more than the device's grid holds"
        )));
    }
    Ok([x as u32, y as u32, z as u32])
}
