//! Runs a recipe step by step, with its chains side by side.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::host_array::HostArray;
use super::{matmul, step};
use crate::Result;
use crate::backend::{Executable, Kernel, Span, Storage, Timing};
use crate::locks::unpoisoned;
use crate::op::{Recipe, Step};
use crate::tensor::{Spec, View};
use crate::workers;

pub(super) struct Steps {
    chains: Vec<Vec<(Step, Kernel)>>,
    states: Vec<matmul::ChainState>,
    is_small: bool,
    tensors: Vec<(Spec, Arc<HostArray>)>,
    bytes: u64,
}

impl Steps {
    pub fn new(recipe: &Recipe, kernels: &[Kernel], tensors: &[Arc<dyn Storage>]) -> Self {
        let mut kernels = kernels.iter().cloned();
        let chain = |steps: &Vec<Step>| steps.iter().cloned().zip(&mut kernels).collect();
        Self {
            chains: recipe.chains.iter().map(chain).collect(),
            states: recipe.chains.iter().map(|_| matmul::ChainState::default()).collect(),
            is_small: step::is_small(recipe),
            tensors: recipe
                .tensors
                .iter()
                .cloned()
                .zip(tensors.iter().map(|tensor| tensor.clone().downcast()))
                .collect(),
            bytes: recipe.bytes(),
        }
    }

    /// Calls `done` after each step, with its chain, its name and when it started.
    fn run(&mut self, done: &(dyn Fn(usize, &str, Instant) + Sync)) -> Result<()> {
        let run_chain = |chain, (steps, state): (&Vec<(Step, Kernel)>, &mut matmul::ChainState)| {
            state.fell_back = false;
            steps.iter().try_for_each(|(step, kernel)| {
                let started = Instant::now();
                Self::run_step(&self.tensors, step, kernel, state)?;
                done(chain, step.name(), started);
                Ok(())
            })
        };
        let chains = self.chains.iter().zip(&mut self.states);
        if self.is_small || chains.len() == 1 {
            chains.enumerate().try_for_each(|(index, chain)| run_chain(index, chain))
        } else {
            workers::try_each(chains, run_chain)
        }
    }

    fn run_step(
        tensors: &[(Spec, Arc<HostArray>)],
        step: &Step,
        kernel: &Kernel,
        state: &mut matmul::ChainState,
    ) -> Result<()> {
        let snapshot = |slot: usize| Ok((slot, tensors[slot].1.snapshot()?));
        let snapshots = step.reads().into_iter().map(snapshot).collect::<Result<Vec<_>>>()?;
        let reads = snapshots
            .iter()
            .map(|(slot, own)| (*slot, View::dense(&tensors[*slot].0, own.floats())));
        let loans = step.writes().into_iter().map(|slot| tensors[slot].1.lend());
        let mut loans = loans.collect::<Result<Vec<_>>>()?;
        let writes = loans.iter_mut().map(|loan| Ok(loan.array()?.floats_mut()));
        step::run(step, kernel, &Vec::from_iter(reads), writes.collect::<Result<_>>()?, state)
    }
}

impl Executable for Steps {
    fn time(&mut self, repeats: usize) -> Result<Timing> {
        let started = Instant::now();
        (0..repeats).try_for_each(|_| self.run(&|_, _, _| {}))?;
        Ok(Timing::wall(started.elapsed().as_secs_f64()))
    }

    fn fell_back(&self) -> Result<bool> {
        Ok(self.states.iter().any(|state| state.fell_back))
    }

    fn trace(&mut self) -> Result<Vec<Span>> {
        let (origin, spans) = (Instant::now(), Mutex::new(Vec::new()));
        self.run(&|chain, name, started| {
            let (start, seconds) = (started - origin, started.elapsed());
            let span = Span::new(name, chain, start.as_secs_f64(), seconds.as_secs_f64());
            unpoisoned(spans.lock()).push(span);
        })?;
        Ok(unpoisoned(spans.into_inner()))
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }
}
