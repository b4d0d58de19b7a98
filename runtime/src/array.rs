//! Memory for the work at start, with no heap.

use crate::arch::PAGE;
use crate::sys::{Errno, File, Result, populate, reserve, syscall};
use linux_raw_sys::errno::EFBIG;
use linux_raw_sys::general::__NR_munmap;

/// A vector with a fixed capacity, in a mapping of its own.
pub struct Array<T: Copy> {
    start: *mut T,
    len: usize,
    capacity: usize,
}

impl<T: Copy> Array<T> {
    pub fn new(capacity: usize) -> Result<Self> {
        Ok(Self { start: reserve(capacity * size_of::<T>())? as *mut T, len: 0, capacity })
    }

    /// For an array that is going to be full: one call faults its pages in faster than touching each does.
    pub fn to_fill(capacity: usize) -> Result<Self> {
        Self::new(capacity).inspect(|array| _ = populate(array.start as usize, capacity * size_of::<T>()))
    }

    pub fn filled(len: usize, value: T) -> Result<Self> {
        let mut array = Self::to_fill(len)?;
        (0..len).for_each(|_| array.push(value));
        Ok(array)
    }

    pub fn push(&mut self, value: T) {
        assert!(self.len < self.capacity);
        // SAFETY: within the mapping, as just checked.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
    }

    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// # Safety
    /// These are from [`Self::leak`] of a full array, which nothing uses any more.
    pub unsafe fn from_leaked(start: *mut T, len: usize) -> Self {
        Self { start, len, capacity: len }
    }

    pub fn leak(self) -> &'static mut [T] {
        let array = core::mem::ManuallyDrop::new(self);
        // SAFETY: the first `len` are written, and now nothing unmaps them.
        unsafe { core::slice::from_raw_parts_mut(array.start, array.len) }
    }
}

impl Array<u8> {
    /// All that is left of `file`, which may be a pipe.
    pub fn read_from(file: &File, limit: usize) -> Result<Self> {
        let (mut text, mut len) = (Self::filled(PAGE, 0)?, 0);
        while len <= limit {
            if len == text.len() {
                let mut larger = Self::filled(len * 2, 0)?;
                larger[..len].copy_from_slice(&text);
                text = larger;
            }
            match file.read(&mut text[len..])? {
                0 => {
                    text.truncate(len);
                    return Ok(text);
                }
                more => len += more,
            }
        }
        Err(Errno(EFBIG))
    }
}

impl<T: Copy> core::ops::Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` are written.
        unsafe { core::slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T: Copy> core::ops::DerefMut for Array<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: the first `len` are written.
        unsafe { core::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T: Copy> Drop for Array<T> {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours alone.
        let _ = unsafe { syscall!(__NR_munmap, self.start, (self.capacity * size_of::<T>()).max(1)) };
    }
}
