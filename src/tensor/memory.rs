//! Host memory whose allocation can fail without aborting.

use std::any::Any;
use std::panic::{RefUnwindSafe, UnwindSafe};

use bytemuck::{Pod, Zeroable};
use memmap2::MmapMut;

use super::Element;
use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;

/// Smaller requests skip the look at free memory, which costs a system call.
const CHECKED_FROM: u64 = 256 << 20;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

enum Backing {
    Heap(Vec<CacheLine>),
    Mapped(MmapMut),
    /// It can be given back, and is aligned only for its elements.
    Vec(Box<dyn AnyVec>),
}

trait AnyVec: Any + Send + Sync + RefUnwindSafe + UnwindSafe {
    fn bytes(&self) -> &[u8];
    fn bytes_mut(&mut self) -> &mut [u8];
}

impl<T: Pod + Send + Sync + RefUnwindSafe + UnwindSafe> AnyVec for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        bytemuck::cast_slice_mut(self)
    }
}

pub(crate) struct Memory {
    block: Backing,
    bytes: usize,
}

impl Memory {
    /// Zeros that start at a cache line.
    pub fn zeroed(bytes: usize) -> Result<Self> {
        if bytes < HUGE_PAGE / 4 {
            let block = Backing::Heap(vec![CacheLine::zeroed(); bytes.div_ceil(64)]);
            return Ok(Self { block, bytes });
        }
        require_free(bytes as u64)?;
        let map = MmapMut::map_anon(bytes.next_multiple_of(HUGE_PAGE))
            .map_err(|_| Error::OutOfMemory { needed: bytes as u64, place: "host" })?;
        // Only a hint: with small pages, strided walks through a matrix thrash the TLB.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { block: Backing::Mapped(map), bytes })
    }

    pub fn of_vec<T: Element>(values: Vec<T>) -> Self {
        Self { bytes: size_of_val(&values[..]), block: Backing::Vec(Box::new(values)) }
    }

    /// Zeros that [`Memory::into_vec`] can hand over.
    pub fn zeroed_vec<T: Element>(length: usize) -> Result<Self> {
        let needed = (length * size_of::<T>()) as u64;
        require_free(needed)?;
        let values: Vec<T> = bytemuck::allocation::try_zeroed_vec(length)
            .map_err(|()| Error::OutOfMemory { needed, place: "host" })?;
        #[cfg(target_os = "linux")]
        if needed as usize >= 2 * HUGE_PAGE {
            let start = values.as_ptr().cast::<u8>();
            let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
            let first = start.wrapping_add(skipped).cast_mut().cast();
            // SAFETY: this advice changes no contents, and the range lies in the vector.
            unsafe { libc::madvise(first, needed as usize - skipped, libc::MADV_HUGEPAGE) };
        }
        Ok(Self::of_vec(values))
    }

    /// The vector that it was made of, or else a copy.
    pub fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        if let Backing::Vec(values) = &mut self.block
            && let Some(values) = (&mut **values as &mut dyn Any).downcast_mut()
        {
            return Ok(std::mem::take(values));
        }
        let mut copy = Self::zeroed_vec::<T>(self.bytes / size_of::<T>())?;
        copy.as_mut_slice::<u8>().copy_from_slice(self.as_slice());
        copy.into_vec()
    }

    pub fn as_slice<T: Pod>(&self) -> &[T] {
        let all: &[u8] = match &self.block {
            Backing::Heap(lines) => bytemuck::cast_slice(lines),
            Backing::Mapped(map) => map,
            Backing::Vec(values) => values.bytes(),
        };
        bytemuck::cast_slice(&all[..self.bytes])
    }

    pub fn as_mut_slice<T: Pod>(&mut self) -> &mut [T] {
        let all: &mut [u8] = match &mut self.block {
            Backing::Heap(lines) => bytemuck::cast_slice_mut(lines),
            Backing::Mapped(map) => map,
            Backing::Vec(values) => values.bytes_mut(),
        };
        bytemuck::cast_slice_mut(&mut all[..self.bytes])
    }
}

/// Refuses work that would exhaust host memory. Systems that overcommit grant any allocation and
/// kill the process when it is used, so a successful allocation proves nothing.
pub(crate) fn require_free(needed: u64) -> Result<()> {
    if needed < CHECKED_FROM {
        return Ok(());
    }
    if free_bytes().is_none_or(|free| needed <= free) {
        Ok(())
    } else {
        Err(Error::OutOfMemory { needed, place: "host" })
    }
}

/// The host memory that this process can still take, if the system says.
pub(crate) fn free_bytes() -> Option<u64> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // A container's "free" figure counts reclaimable file cache as used, so take its own.
    let container =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    let available = Some(system.available_memory()).filter(|&bytes| bytes > 0);
    [available, container, address_space_left()].into_iter().flatten().min()
}

/// What `ulimit -v` leaves on Linux, where clusters often set it.
pub(crate) fn address_space_left() -> Option<u64> {
    let number_after = |file: &str, label: &str| -> Option<u64> {
        let text = std::fs::read_to_string(file).ok()?;
        text.split_once(label)?.1.split_whitespace().next()?.parse().ok()
    };
    let limit = number_after("/proc/self/limits", "Max address space")?;
    Some(limit.saturating_sub(1024 * number_after("/proc/self/status", "VmSize:")?))
}
