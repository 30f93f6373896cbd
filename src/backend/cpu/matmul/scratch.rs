//! Memory that products keep from one call to the next.

use std::cell::RefCell;

use super::packing::Word;
use crate::Result;
use crate::tensor::memory::Memory;

thread_local!(pub(super) static SCRATCH: RefCell<Scratch> = RefCell::default());

/// Memory that grows to the largest request.
#[derive(Default)]
pub(super) struct Scratch(pub Option<Memory>);

impl Scratch {
    pub fn words<W: Word>(&mut self, count: usize) -> Result<&mut [W]> {
        self.0.take_if(|memory| memory.as_slice::<W>().len() < count);
        let memory = match self.0.take() {
            Some(memory) => memory,
            None => Memory::zeroed((count * size_of::<W>()).next_multiple_of(8))?,
        };
        Ok(self.0.insert(memory).as_mut_slice())
    }
}
