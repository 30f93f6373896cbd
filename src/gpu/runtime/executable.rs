//! A program bound to its buffers, ready to be run and timed.

use std::time::Instant;

use wgpu::BufferUsages;

use super::{Buffers, Gpu, Timing};
use crate::Result;
use crate::gpu::kernel::{BufferId, Dispatch, Program, SUBMISSION_SECONDS};

/// Recording takes the host microseconds per dispatch, so a submission is also cut by count.
const DISPATCHES_PER_SUBMISSION: usize = 4096;
/// The widest alignment that any device asks of a uniform binding.
const PARAMETER_BYTES: usize = 256;

struct Bound {
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
    grid: [u32; 3],
    seconds: f64,
}

/// A compiled program with its buffers.
pub struct Executable {
    dispatches: Vec<Bound>,
    tensors: Vec<Buffers>,
    scratch: Vec<wgpu::Buffer>,
    verdicts: Vec<(usize, usize)>,
    /// The last measured time over the planner's estimate.
    pace: f64,
    timestamps: Option<(wgpu::QuerySet, wgpu::Buffer)>,
}

impl Executable {
    /// Compiles and binds `program`. `tensors` are laid out as it says.
    pub fn new(gpu: &Gpu, program: &Program, tensors: Vec<Buffers>) -> Result<Self> {
        let pipelines = program
            .shaders
            .iter()
            .map(|shader| gpu.pipeline(shader))
            .collect::<Result<Vec<_>>>()?;
        // A device has one queue, so chains take turns on it.
        let turns = program.chains.iter().map(Vec::len).max().unwrap_or(0);
        let order: Vec<&Dispatch> = (0..turns)
            .flat_map(|turn| program.chains.iter().filter_map(move |chain| chain.get(turn)))
            .collect();
        let scratch = gpu.allocate_raw(&program.scratch)?;

        let mut words = vec![0; order.len().max(1) * PARAMETER_BYTES / 4];
        for (dispatch, words) in order.iter().zip(words.chunks_mut(PARAMETER_BYTES / 4)) {
            words[..dispatch.parameters.len()].copy_from_slice(&dispatch.parameters);
        }
        let dispatches = gpu.guarded(program.bytes(), || {
            let parameters =
                gpu.buffer(4 * words.len() as u64, BufferUsages::UNIFORM | BufferUsages::COPY_DST);
            gpu.queue.write_buffer(&parameters, 0, bytemuck::cast_slice(&words));
            // Stand-ins for bindings that a dispatch does not touch: read-only, and writable.
            let unused = [(); 2].map(|()| gpu.buffer(16, BufferUsages::STORAGE));
            let bind = |(index, dispatch): (usize, &&Dispatch)| {
                let pipeline = &pipelines[dispatch.shader];
                let (offset, size) = (
                    (index * PARAMETER_BYTES) as u64,
                    wgpu::BufferSize::new(PARAMETER_BYTES as u64),
                );
                let own_parameters = wgpu::BufferBinding { buffer: &parameters, offset, size };
                let mut entries = vec![wgpu::BindGroupEntry {
                    binding: 0,
                    resource: wgpu::BindingResource::Buffer(own_parameters),
                }];
                for (binding, id) in pipeline.bindings.iter().zip(&dispatch.buffers) {
                    let buffer = match *id {
                        Some(BufferId::Piece { slot, piece }) => &tensors[slot].pieces[piece],
                        Some(BufferId::Scratch(index)) => &scratch[index],
                        None => &unused[usize::from(binding.writable)],
                    };
                    entries.push(wgpu::BindGroupEntry {
                        binding: binding.number,
                        resource: buffer.as_entire_binding(),
                    });
                }
                let group = gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
                    label: None,
                    layout: &pipeline.layout,
                    entries: &entries,
                });
                Bound {
                    pipeline: pipeline.pipeline.clone(),
                    group,
                    grid: dispatch.grid,
                    seconds: dispatch.seconds,
                }
            };
            Ok(order.iter().enumerate().map(bind).collect())
        })?;
        Ok(Self {
            dispatches,
            tensors,
            scratch,
            verdicts: program.verdicts.clone(),
            pace: 1.0,
            timestamps: None,
        })
    }

    /// The most runs that fit one submission. In more, the device could wait for the host.
    pub fn most_repeats(&self) -> usize {
        (DISPATCHES_PER_SUBMISSION / self.dispatches.len().max(1)).max(1)
    }

    /// Submits one run and does not wait for it.
    pub fn launch(&self, gpu: &Gpu) -> Result<()> {
        gpu.guarded(0, || self.submit(gpu, 1, None).map(drop))
    }

    /// Runs the program `repeats` times in a row, waits, and returns the time of them all.
    pub fn time(&mut self, gpu: &Gpu, repeats: usize) -> Result<Timing> {
        let timing = gpu.guarded(0, || {
            if self.timestamps.is_none()
                && !self.dispatches.is_empty()
                && gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY)
            {
                let queries = gpu.device.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count: 2,
                });
                self.timestamps = Some((
                    queries,
                    gpu.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC),
                ));
            }
            // Earlier work and deferred uploads stay out of the sample.
            gpu.wait(gpu.queue.submit([]))?;
            let started =
                self.submit(gpu, repeats, self.timestamps.as_ref().map(|(queries, _)| queries))?;
            gpu.wait(None)?;
            let wall = started.elapsed().as_secs_f64();
            let Some((queries, resolved)) = &self.timestamps else { return Ok(Timing::wall(wall)) };
            // Resolved only after the work has finished: macOS gives zeros otherwise.
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            encoder.resolve_query_set(queries, 0..2, resolved, 0);
            gpu.queue.submit([encoder.finish()]);
            let stamps = gpu.read(resolved, 0..16, bytemuck::pod_read_unaligned)?;
            Ok(Timing::checked(wall, stamps, gpu.queue.get_timestamp_period().into()))
        })?;
        let estimate: f64 = self.dispatches.iter().map(|dispatch| dispatch.seconds).sum();
        self.pace = timing.seconds() / (repeats as f64 * estimate).max(1e-9);
        Ok(timing)
    }

    /// Returns when the first submission was made.
    fn submit(
        &self,
        gpu: &Gpu,
        repeats: usize,
        queries: Option<&wgpu::QuerySet>,
    ) -> Result<Instant> {
        let mut remaining = (0..repeats).flat_map(|_| &self.dispatches).peekable();
        let (mut started, mut in_flight) = (None, std::collections::VecDeque::new());
        while remaining.peek().is_some() {
            let (mut batch, mut seconds) = (Vec::new(), 0.0);
            while let Some(next) = remaining.next_if(|next| {
                batch.is_empty()
                    || (batch.len() < DISPATCHES_PER_SUBMISSION
                        && seconds + next.seconds * self.pace <= SUBMISSION_SECONDS)
            }) {
                seconds += next.seconds * self.pace;
                batch.push(next);
            }
            let (first, last) = (started.is_none(), remaining.peek().is_none());
            let timestamp_writes = queries.filter(|_| first || last).map(|query_set| {
                wgpu::ComputePassTimestampWrites {
                    query_set,
                    beginning_of_pass_write_index: first.then_some(0),
                    end_of_pass_write_index: last.then_some(1),
                }
            });
            let mut encoder = gpu.device.create_command_encoder(&Default::default());
            let mut pass = encoder
                .begin_compute_pass(&wgpu::ComputePassDescriptor { label: None, timestamp_writes });
            for Bound { pipeline, group, grid: [x, y, z], .. } in batch {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, group, &[]);
                pass.dispatch_workgroups(*x, *y, *z);
            }
            drop(pass);
            let commands = gpu.receipts.finish(encoder);
            started.get_or_insert_with(Instant::now);
            in_flight.push_back(gpu.receipts.submit(&gpu.queue, commands));
            // Enough to keep the device busy, and few enough for the desktop to get a turn.
            if in_flight.len() > 3 {
                gpu.wait(in_flight.pop_front().flatten())?;
            }
        }
        Ok(started.unwrap_or_else(Instant::now))
    }

    /// Fills the program's own buffers with NaN.
    pub fn poison_scratch(&self, gpu: &Gpu) -> Result<()> {
        gpu.poison_raw(&self.scratch)
    }

    /// Fails if a shader wrote past the end of any buffer.
    pub fn check_guards(&self, gpu: &Gpu) -> Result<()> {
        gpu.check_guards(self.tensors.iter().flat_map(|tensor| &tensor.pieces).chain(&self.scratch))
    }

    /// Whether, in the last run, any bf16 product could not be scaled to f16 safely.
    pub fn fell_back(&self, gpu: &Gpu) -> Result<bool> {
        for &(scratch, count) in &self.verdicts {
            if gpu.read(&self.scratch[scratch], 0..16 * count, |bytes| {
                bytes.iter().any(|&byte| byte != 0)
            })? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
