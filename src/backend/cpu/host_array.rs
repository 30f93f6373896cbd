//! The contents of a tensor on the CPU.
//!
//! No lock is held while a kernel runs. A thread of the pool may take up another operation as it
//! waits for its own, and could then wait for a lock that it holds itself.

use std::sync::{Arc, Mutex};

use crate::backend::Storage;
use crate::locks::unpoisoned;
use crate::tensor::{Array, SliceMut, View};
use crate::{Error, Result};

/// Empty while it is on loan.
pub(super) struct HostArray(Mutex<Option<Arc<Array>>>);

/// The array, for one writer. It goes back when this is dropped.
pub(super) struct Loan<'a> {
    home: &'a HostArray,
    array: Option<Arc<Array>>,
}

impl HostArray {
    pub fn new(array: impl Into<Arc<Array>>) -> Self {
        Self(Mutex::new(Some(array.into())))
    }

    /// The contents as they are now, whatever is written later.
    pub fn snapshot(&self) -> Result<Arc<Array>> {
        unpoisoned(self.0.lock()).clone().ok_or_else(being_written)
    }

    /// Makes a change that does not use the pool. Readers wait for it.
    fn change(&self, change: impl FnOnce(&mut Array)) -> Result<()> {
        let mut place = unpoisoned(self.0.lock());
        unshared(&mut place).map(change)
    }

    pub fn lend(&self) -> Result<Loan<'_>> {
        let array = unpoisoned(self.0.lock()).take().ok_or_else(being_written)?;
        Ok(Loan { home: self, array: Some(array) })
    }
}

impl Storage for HostArray {
    fn write(&self, array: &View) -> Result<()> {
        self.change(|own| own.bytes_mut().copy_from_slice(array.bytes()))
    }

    fn read(&self, mut array: SliceMut) -> Result<()> {
        self.snapshot().map(|own| array.bytes_mut().copy_from_slice(own.bytes()))
    }

    fn poison(&self) -> Result<()> {
        self.change(|own| own.bytes_mut().fill(0xff))
    }
}

impl Loan<'_> {
    pub fn array(&mut self) -> Result<&mut Array> {
        unshared(&mut self.array)
    }
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        *unpoisoned(self.home.0.lock()) = self.array.take();
    }
}

/// Copies the array first if a snapshot of it is in use.
fn unshared(place: &mut Option<Arc<Array>>) -> Result<&mut Array> {
    let array = place.as_mut().ok_or_else(being_written)?;
    if Arc::get_mut(array).is_none() {
        *array = Arc::new(array.try_clone()?);
    }
    Ok(Arc::get_mut(array).expect("nothing else holds it"))
}

fn being_written() -> Error {
    Error::Invalid(
        "another thread is running the operation that writes this tensor; let that run end first"
            .into(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snapshot_outlasts_a_change_and_a_loan_refuses_readers_until_it_ends() {
        let host = HostArray::new(Array::from_f32(&[1], &[1.0]).unwrap());
        let before = host.snapshot().unwrap();
        let mut loan = host.lend().unwrap();
        loan.array().unwrap().bytes_mut().fill(0);
        assert!(host.snapshot().unwrap_err().to_string().contains("another thread"));
        drop(loan);
        assert_eq!([before.to_f32(), host.snapshot().unwrap().to_f32()], [[1.0], [0.0]]);
    }
}
