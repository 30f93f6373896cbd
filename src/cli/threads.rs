//! Starts the thread pool, with as many threads as the system's limits leave room for.

use std::sync::mpsc;

use rayon::{ThreadBuilder, ThreadPoolBuilder};

use super::print;
use crate::platform::cores;
use crate::tensor::memory::address_space_left;
use crate::{Error, Result};

pub(super) const VARIABLE: &str = "RAYON_NUM_THREADS";
/// A stack, scratch memory, and the 64 MiB that glibc reserves for each thread's heap.
const ADDRESS_SPACE_PER_THREAD: u64 = 72 << 20;

/// Call it before anything uses rayon.
pub fn start() -> Result<()> {
    let asked = std::env::var(VARIABLE).ok().and_then(|text| text.trim().parse().ok());
    let wanted = asked.filter(|&count| count > 0).unwrap_or_else(cores::physical);
    // Half of the address space is kept for data.
    let room = address_space_left().map(|bytes| (bytes / 2 / ADDRESS_SPACE_PER_THREAD) as usize);
    let allowed = wanted.min(room.unwrap_or(wanted)).clamp(1, rayon::max_num_threads());

    // The pool gets only one try, so its threads are started first.
    let mut waiting: Vec<_> = (0..allowed).map_while(|_| waiting_thread()).collect();
    let is_refused = waiting.len() < allowed;
    if is_refused {
        // Worker processes and drivers need threads too.
        waiting.truncate(waiting.len().div_ceil(4).min(cores::physical()));
    }
    let count = waiting.len();
    if count == 0 {
        let cure = "end other programs, or raise `ulimit -u` and `ulimit -v`";
        return Err(Error::Invalid(format!("the system allows no more threads; {cure}")));
    }
    if count < wanted {
        let limit = if is_refused || room.is_none() { "threads" } else { "memory (`ulimit -v`)" };
        print::note(format!(
            "using {count} of {wanted} threads, because of the system's limit on {limit}; \
             raise it, or set {VARIABLE}={count}"
        ));
    }
    let hand_over = |thread: ThreadBuilder| {
        waiting[thread.index()].send(thread).map_err(|_| std::io::ErrorKind::BrokenPipe.into())
    };
    // A program that calls `main` may have a pool already, which then serves.
    let _ = ThreadPoolBuilder::new().num_threads(count).spawn_handler(hand_over).build_global();
    Ok(())
}

/// A thread that joins the pool if it is sent its part, and otherwise ends.
fn waiting_thread() -> Option<mpsc::Sender<ThreadBuilder>> {
    let (sender, receiver) = mpsc::channel();
    let spawned =
        std::thread::Builder::new().spawn(move || receiver.recv().map(ThreadBuilder::run));
    spawned.ok().map(|_| sender)
}
