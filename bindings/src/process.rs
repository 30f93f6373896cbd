//! What belongs to one process. A fork copies the engine's state, but none of the threads that it counts on.

use std::sync::{Mutex, OnceLock, PoisonError};

use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tilemark::{DType, Device, Error};

use crate::exception;

pub struct Process {
    id: u32,
    pub cpu: Device,
    /// A forked process has its own, because rayon's global pool cannot be started again.
    pool: Option<ThreadPool>,
    #[cfg(target_os = "linux")]
    is_forked: bool,
}

/// It is locked only with the GIL, which a fork holds.
static CURRENT: Mutex<Option<&'static Process>> = Mutex::new(None);
/// The process that has loaded GPU drivers.
static WITH_DRIVERS: OnceLock<u32> = OnceLock::new();

impl Process {
    pub fn current(_gil: Python) -> PyResult<&'static Self> {
        let (mut current, id) =
            (CURRENT.lock().unwrap_or_else(PoisonError::into_inner), std::process::id());
        let pool = match *current {
            Some(process) if process.id == id => return Ok(process),
            Some(_) => {
                let pool =
                    ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
                let refusal = |error| {
                    Error::Device(format!("cannot start threads: {error}; lower RAYON_NUM_THREADS"))
                };
                pool.map(Some).map_err(refusal)
            }
            None => tilemark::cli::start_threads().map(|()| None),
        };
        let (pool, cpu) = (pool.map_err(exception)?, Device::open("cpu").map_err(exception)?);
        Ok(current.insert(Box::leak(Box::new(Self {
            id,
            cpu,
            pool,
            #[cfg(target_os = "linux")]
            is_forked: crate::openmp::is_forked(),
        }))))
    }

    /// Does `work`, on inputs of this many elements, with the threads that suit it.
    #[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
    pub fn helped<T: Send>(&self, elements: usize, work: impl FnOnce() -> T + Send) -> T {
        // Less is done before a region would open.
        #[cfg(target_os = "linux")]
        if elements >= 1 << 16 && !self.is_forked {
            return crate::openmp::helped(work);
        }
        work()
    }

    /// Does `work` without the GIL.
    pub fn detached<T: Send>(
        &self,
        python: Python,
        work: impl FnOnce() -> tilemark::Result<T> + Send,
    ) -> PyResult<T> {
        let in_pool = || match &self.pool {
            Some(pool) => pool.install(work),
            None => work(),
        };
        python.detach(in_pool).map_err(exception)
    }
}

/// Whether this process may call a GPU's driver. One that was loaded before a fork would hang.
pub fn may_use_drivers() -> bool {
    *WITH_DRIVERS.get_or_init(std::process::id) == std::process::id()
}

/// Whether the CPU multiplies bf16 faster than f32. It goes by the chip, since a race could end differently
/// in each run. Intel's vector instruction for bf16 has half the rate of f32, and Apple's gains nothing.
#[pyfunction]
pub fn has_fast_bf16(python: Python) -> PyResult<bool> {
    let info = Process::current(python)?.cpu.info();
    let is_slow = ["Intel", "Apple"].iter().any(|maker| info.name.contains(maker))
        && !info.driver.starts_with("AMX");
    Ok(info.matrix_units.iter().any(|unit| unit.dtype == DType::BF16) && !is_slow)
}
