//! Borrows the threads of PyTorch's OpenMP runtime.
//!
//! GNU's runtime spins on every core for milliseconds after each of PyTorch's operations, and our own threads
//! would get little time there. So a call opens a parallel region, whose threads help the caller.

use std::ffi::{c_int, c_uint, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, PoisonError};
use std::thread::ThreadId;

use libloading::os::unix::Library;
use tilemark::workers::Guests;

type Body = extern "C" fn(*mut c_void);
type Parallel = unsafe extern "C" fn(Body, data: *mut c_void, threads: c_uint, flags: c_uint);
type MostThreads = unsafe extern "C" fn() -> c_int;

struct Region<'a> {
    caller: ThreadId,
    work: Mutex<&'a mut (dyn FnMut() + Send)>,
    guests: Guests,
}

/// Whether this process was forked, and has not run a new program since. The runtime would hang in it.
pub fn is_forked() -> bool {
    const PF_FORKNOEXEC: u32 = 0x40;
    let flags = || {
        let status = std::fs::read_to_string("/proc/self/stat").ok()?;
        status.rsplit_once(')')?.1.split_whitespace().nth(6)?.parse::<u32>().ok()
    };
    flags().is_none_or(|flags| flags & PF_FORKNOEXEC != 0)
}

/// Does `work` on this thread, with the runtime's threads if one is loaded. The process must not be forked.
pub fn helped<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let process = Library::this();
    // SAFETY: every OpenMP runtime for Linux gives these names these types, and none is ever unloaded.
    let found = unsafe {
        (
            process.get::<Parallel>(b"GOMP_parallel\0"),
            process.get::<MostThreads>(b"omp_get_max_threads\0"),
        )
    };
    let (Ok(parallel), Ok(most_threads)) = found else { return work() };
    // SAFETY: it takes nothing.
    let threads = unsafe { most_threads() } as usize;
    if threads.min(rayon::current_num_threads()) < 2 {
        return work();
    }
    let (mut work, mut outcome) = (Some(work), None);
    let mut once = || outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    let region = Region {
        caller: std::thread::current().id(),
        work: Mutex::new(&mut once),
        guests: Guests::expect(threads - 1),
    };
    // SAFETY: the region is shared soundly, and outlives the call, which returns when all its threads have.
    unsafe { parallel(body, std::ptr::from_ref(&region).cast_mut().cast(), 0, 0) };
    drop(region);
    outcome.expect("the caller is in the region").unwrap_or_else(|panic| resume_unwind(panic))
}

extern "C" fn body(data: *mut c_void) {
    // SAFETY: `helped` passes its region.
    let region = unsafe { &*data.cast::<Region>() };
    if std::thread::current().id() != region.caller {
        return region.guests.help();
    }
    region.work.lock().unwrap_or_else(PoisonError::into_inner)();
    region.guests.dismiss();
}
