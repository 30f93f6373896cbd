//! Shares work between the calling thread and rayon's.
//!
//! A thread that hands all its work to a pool sleeps meanwhile, and waking it costs as much as a small
//! operation. So the caller works too. Threads of the global pool join it if they arrive in time, and it
//! waits for none that has not begun. A caller that is in a pool already uses that pool in the usual way.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::Result;
use crate::locks::unpoisoned;

/// A helper waits this long for the next step or call, which is about what waking it would take.
const LINGER: Duration = Duration::from_micros(100);
/// The caller looks this often for its helpers to end before it gives up its core between looks.
const SPINS: usize = 1000;

type Work<'a> = &'a (dyn Fn(usize) + Sync);

struct Job {
    /// It is valid while a helper can take a seat, and while any is `working`.
    work: Work<'static>,
    /// Whether a helper made it, as part of another job.
    is_nested: bool,
    working: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The seats that no helper has taken yet, with their numbers.
static SEATS: Mutex<Vec<(Arc<Job>, usize)>> = Mutex::new(Vec::new());
/// Their count, which can be watched without the lock.
static FREE_SEATS: AtomicUsize = AtomicUsize::new(0);
/// Helpers that have been called, and have not left.
static HELPERS: AtomicUsize = AtomicUsize::new(0);
thread_local!(static IS_HELPER: Cell<bool> = const { Cell::new(false) });

/// Calls `work` with seat 0, and with any of the other `seats` that a thread takes in time. So the work
/// must be a queue, which one call can finish alone.
pub(crate) fn together(seats: usize, work: Work) {
    if seats <= 1 {
        return work(0);
    }
    if rayon::current_thread_index().is_some() && !IS_HELPER.get() {
        return (0..seats).into_par_iter().with_max_len(1).for_each(work);
    }
    // SAFETY: nothing below unwinds or returns until the seats are withdrawn and no helper is working.
    let lasting = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
    let job = Arc::new(Job {
        work: lasting,
        is_nested: IS_HELPER.get(),
        working: AtomicUsize::new(0),
        panic: Mutex::default(),
    });
    let own = catch_unwind(AssertUnwindSafe(|| {
        let free = change_seats(|all| {
            all.extend((1..seats).rev().map(|seat| (job.clone(), seat)));
            all.len()
        });
        let wanted = free.min(rayon::current_num_threads() - 1);
        call_helpers(wanted.saturating_sub(HELPERS.fetch_max(wanted, SeqCst)));
        work(0)
    }));
    change_seats(|all| all.retain(|(other, _)| !Arc::ptr_eq(other, &job)));
    // What its helpers still do may be a whole chain of steps, each of which is a job.
    for look in (0..).take_while(|_| job.working.load(Acquire) > 0) {
        match take_seat(|job| job.is_nested) {
            true => {}
            false if look < SPINS => std::hint::spin_loop(),
            false => std::thread::yield_now(),
        }
    }
    if let Some(panic) = own.err().or(unpoisoned(job.panic.lock()).take()) {
        resume_unwind(panic);
    }
}

fn change_seats<T>(change: impl FnOnce(&mut Vec<(Arc<Job>, usize)>) -> T) -> T {
    let mut seats = unpoisoned(SEATS.lock());
    let result = change(&mut seats);
    FREE_SEATS.store(seats.len(), SeqCst);
    result
}

/// Waking a thread takes microseconds, so each one that is woken wakes two more.
fn call_helpers(count: usize) {
    let Some(others) = count.checked_sub(1) else { return };
    rayon::spawn(move || {
        [others / 2, others.div_ceil(2)].into_iter().for_each(call_helpers);
        help();
    });
}

/// Does the work of a free seat of a `wanted` job, if there is one.
fn take_seat(wanted: fn(&Job) -> bool) -> bool {
    let take = |all: &mut Vec<(Arc<Job>, usize)>| {
        let taken = all.remove(all.iter().rposition(|(job, _)| wanted(job))?);
        taken.0.working.fetch_add(1, Relaxed);
        Some(taken)
    };
    let seat = (FREE_SEATS.load(Relaxed) > 0).then(|| change_seats(take));
    let Some((job, seat)) = seat.flatten() else { return false };
    if let Err(panic) = catch_unwind(AssertUnwindSafe(|| (job.work)(seat))) {
        *unpoisoned(job.panic.lock()) = Some(panic);
    }
    job.working.fetch_sub(1, Release);
    true
}

fn help() {
    let was_helper = IS_HELPER.replace(true);
    let mut idle_since = Instant::now();
    while idle_since.elapsed() < LINGER {
        if take_seat(|_| true) { idle_since = Instant::now() } else { std::hint::spin_loop() }
    }
    IS_HELPER.set(was_helper);
    HELPERS.fetch_sub(1, SeqCst);
    // A job that came just now counted on this helper.
    if FREE_SEATS.load(SeqCst) > 0 && HELPERS.compare_exchange(0, 1, SeqCst, SeqCst).is_ok() {
        call_helpers(1);
    }
}

/// Threads of another runtime that help in place of rayon's, for as long as this lasts.
pub struct Guests {
    count: usize,
    are_dismissed: AtomicBool,
}

impl Guests {
    pub fn expect(count: usize) -> Self {
        HELPERS.fetch_add(count, SeqCst);
        Self { count, are_dismissed: AtomicBool::new(false) }
    }

    /// Each guest calls this. It returns once they are dismissed.
    pub fn help(&self) {
        let was_helper = IS_HELPER.replace(true);
        while !self.are_dismissed.load(Acquire) {
            if !take_seat(|_| true) {
                std::hint::spin_loop();
            }
        }
        IS_HELPER.set(was_helper);
    }

    pub fn dismiss(&self) {
        self.are_dismissed.store(true, Release);
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        HELPERS.fetch_sub(self.count, SeqCst);
    }
}

/// The next task of one seat's range, alone in its cache line.
#[repr(align(128))]
struct Next(AtomicUsize);

/// Gives each thread that takes part its numbers out of `0..tasks`. It starts on a range of its own, which
/// its cache may still hold, and goes on to what is left of the others. A thread is worth `least` tasks.
pub(crate) fn share(
    tasks: usize,
    least: usize,
    run: &(dyn Fn(&mut dyn Iterator<Item = usize>) + Sync),
) {
    if tasks < 2 * least {
        return run(&mut (0..tasks));
    }
    let seats = rayon::current_num_threads().min(tasks / least);
    let start = |seat: usize| (tasks * seat).div_ceil(seats);
    let next = Vec::from_iter((0..seats).map(|seat| Next(AtomicUsize::new(start(seat)))));
    together(seats, &|own| {
        let range = |seat: usize| {
            let (next, end) = (&next[seat].0, start(seat + 1));
            let firsts = std::iter::repeat_with(move || next.fetch_add(least, Relaxed));
            firsts
                .take_while(move |&first| first < end)
                .flat_map(move |first| first..end.min(first + least))
        };
        run(&mut (own..seats).chain(0..own).flat_map(range))
    });
}

/// Runs each item with its number, and gives the first error of any. Each is worth a thread.
pub(crate) fn try_each<T: Send>(
    items: impl IntoIterator<Item = T>,
    run: impl Fn(usize, T) -> Result<()> + Sync,
) -> Result<()> {
    let items = Vec::from_iter(items.into_iter().map(|item| Mutex::new(Some(item))));
    let outcome = Mutex::new(Ok(()));
    share(items.len(), 1, &|tasks| {
        for task in tasks {
            let item = unpoisoned(items[task].lock()).take().expect("a task is given out once");
            if let Err(error) = run(task, item) {
                *unpoisoned(outcome.lock()) = Err(error);
            }
        }
    });
    unpoisoned(outcome.into_inner())
}

/// The same for work that cannot fail.
pub(crate) fn each<T: Send>(items: impl IntoIterator<Item = T>, run: impl Fn(usize, T) + Sync) {
    let run = |task, item| {
        run(task, item);
        Ok(())
    };
    try_each(items, run).expect("no task fails");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_when_callers_overlap_and_nest() {
        let call = || {
            for tasks in (0..300).map(|round| round % 37) {
                let mut counts = vec![[0; 5]; tasks];
                each(&mut counts, |_, row| each(row, |_, count| *count += 1));
                assert_eq!(counts, vec![[1; 5]; tasks]);
            }
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        std::thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(call));
            pool.install(call);
        });
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller() {
        for failing in 0..8 {
            let slow = |task, _| {
                std::thread::sleep(Duration::from_millis(1));
                assert_ne!(task, failing);
            };
            assert!(catch_unwind(|| each(0..8, slow)).is_err());
        }
    }
}
