//! Each thread's state, and the slow path that all events can take.
//!
//! There is no thread-local storage to be had. Instead a table is indexed by the thread ID that libc keeps in its
//! thread block. A forked child has a new ID, and so misses in the table like a new thread. A `vfork` child shares its
//! parent's block, and records as the parent, which is suspended meanwhile.

use crate::buffers::{self, Owner};
use crate::graph::Scope;
use crate::session::{Session, session};
use crate::sys::{self, SignalsBlocked, syscall};
use crate::writer::{Entry, Writer};
use crate::{arch, clock};
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use elftrace_format::filter::Tracer;
use elftrace_format::ring::{self, CALLER_SLOTS, Event, RingHeader};
use elftrace_format::trace::{CHUNK_SIZE, Counters, MAX_BUFFERS};
use linux_raw_sys::general::{__NR_madvise, MADV_WIPEONFORK};

/// Linux gives out no higher thread ID.
pub const TID_MASK: usize = (1 << 22) - 1;

/// What this module's assembly reads on every event.
#[repr(C, align(64))]
pub struct Globals {
    /// Where the thread ID is in a thread block. While this is 0, every event takes the slow path.
    pub tid_offset: AtomicUsize,
    table: AtomicPtr<Table>,
}

pub static GLOBALS: Globals = Globals { tid_offset: AtomicUsize::new(0), table: AtomicPtr::new(core::ptr::null_mut()) };

impl Globals {
    pub const TABLE: usize = core::mem::offset_of!(Self, table);
}

/// Reads as zeros in a forked child, even one that libc does not know of.
#[repr(C)]
struct Table {
    threads: [AtomicPtr<Thread>; TID_MASK + 1],
    /// The process that this memory belongs to.
    pid: AtomicU32,
}

/// What the assembly needs to append an event. All of it is right whenever `head` points at a zero.
#[repr(C, align(16))]
pub struct Fast {
    pub head: AtomicPtr<u64>,
    /// Follows `head`, so that one instruction can change both.
    pub stack_base: AtomicUsize,
    pub ticks_high: AtomicU32,
    /// Where `head` points while it is closed.
    taken: AtomicU64,
    /// The page's callers, for the `function` tracer.
    pub callers: [AtomicUsize; CALLER_SLOTS],
}

impl Fast {
    /// Sends the next event down the slow path.
    pub fn close(&self) {
        self.taken.store(ring::PAD, Relaxed);
        self.head.store(self.taken.as_ptr(), Relaxed);
    }
}

/// Valid as all zeros. It stays with its buffer when that passes to another thread.
#[repr(C)]
pub struct Thread {
    /// For `profile`: the counts, and how many of them this image may use.
    pub counts: AtomicPtr<u64>,
    pub counted: AtomicU32,
    /// In the slow path. Only a handler of a signal that cannot be blocked finds this set.
    busy: AtomicBool,
    /// The ring takes no more events.
    full: AtomicBool,
    /// Its place in the table, its buffer's place in the directory, and the [`Owner`] that it stands for.
    key: AtomicUsize,
    index: AtomicUsize,
    owner: AtomicU64,
    /// Where its buffer is mapped.
    address: AtomicUsize,
    pub fast: Fast,
    writer: UnsafeCell<Writer>,
    pub scope: Scope,
}

/// The threads of a session.
pub struct Threads {
    table: &'static Table,
    /// The state that goes with each buffer in the directory, once this process has used it.
    by_buffer: &'static [AtomicPtr<Thread>; MAX_BUFFERS],
    /// Stands in for every thread that could get no buffer.
    unrecorded: &'static Thread,
    /// The address space that the table and the buffers take.
    mapped: AtomicU64,
}

impl Threads {
    /// The address space that [`Self::new`] takes, or nearly.
    pub const BYTES: u64 = size_of::<Table>() as u64;

    pub fn new() -> sys::Result<Self> {
        // SAFETY: both are valid as zeros, and the mapping is ours. If the advice fails, a new thread ID still shows a fork.
        let (table, by_buffer) = unsafe {
            let table = sys::zeroed::<Table>()?;
            let _ = syscall!(__NR_madvise, &raw const *table, size_of::<Table>(), MADV_WIPEONFORK);
            (table, sys::zeroed()?)
        };
        table.pid.store(sys::pid(), Relaxed);
        Ok(Self { table, by_buffer, unrecorded: Thread::allocate()?, mapped: Self::BYTES.into() })
    }

    /// Accounts for a buffer that is about to be mapped.
    pub fn afford(&self, bytes: u64) -> sys::Result<()> {
        sys::afford(self.mapped.load(Relaxed) + bytes).inspect(|()| _ = self.mapped.fetch_add(bytes, Relaxed))
    }

    /// Tells this module's assembly where they are.
    pub fn join(&self) {
        GLOBALS.table.store((&raw const *self.table).cast_mut(), Release);
    }
}

fn table() -> &'static Table {
    session().threads.table
}

fn follow(pointer: &AtomicPtr<Thread>) -> Option<&'static Thread> {
    // SAFETY: these pointers are null or from `Thread::allocate`.
    unsafe { pointer.load(Acquire).as_ref() }
}

/// The calling thread's place in the table.
fn key() -> usize {
    // A static program sets its thread block up only after we start. An unknown libc's is never understood.
    static UNKNOWN_LIBC: AtomicBool = AtomicBool::new(false);
    if GLOBALS.tid_offset.load(Relaxed) == 0 && !UNKNOWN_LIBC.load(Relaxed) {
        match arch::find_tid_offset(sys::tid()) {
            Ok(offset) => GLOBALS.tid_offset.store(offset.unwrap_or(0), Relaxed),
            Err(arch::UnknownLibc) => UNKNOWN_LIBC.store(true, Relaxed),
        }
    }
    match GLOBALS.tid_offset.load(Relaxed) {
        0 => sys::tid() as usize & TID_MASK,
        // SAFETY: `find_tid_offset` gave it.
        offset => (unsafe { arch::read_thread_block(offset) }) as usize & TID_MASK,
    }
}

/// The calling thread's state, or `None` if it could get no buffer.
#[inline]
pub fn current() -> Option<&'static Thread> {
    let key = key();
    let thread = known(key).unwrap_or_else(|| attach(key));
    (thread.as_ptr() != session().threads.unrecorded.as_ptr()).then_some(thread)
}

/// Another process may have taken the buffer of an ended thread whose ID has now come round again.
fn known(key: usize) -> Option<&'static Thread> {
    follow(&table().threads[key]).filter(|thread| {
        let owner = thread.owner.load(Relaxed);
        owner == 0 || session().store.directory[thread.index.load(Relaxed)].owner.load(Relaxed) == owner
    })
}

#[cold]
fn attach(key: usize) -> &'static Thread {
    let _blocked = SignalsBlocked::new();
    if let Some(thread) = known(key) {
        // A signal handler got here first.
        return thread;
    }
    let (session, place, unrecorded) = (session(), &table().threads[key], session().threads.unrecorded);
    place.store(unrecorded.as_ptr(), Release);
    let thread = with_buffer(session, key).inspect_err(|&errno| session.store.complain(errno));
    let thread = thread.ok().flatten().unwrap_or(unrecorded);
    place.store(thread.as_ptr(), Release);
    thread
}

fn identify(key: usize) -> Owner {
    let (pid, tid) = (sys::pid(), sys::tid());
    match table().pid.load(Relaxed) {
        parent @ 1.. if parent != pid && key != tid as usize => Owner { pid: parent, tid: key as u32 },
        _ => {
            table().pid.store(pid, Relaxed);
            Owner { pid, tid }
        }
    }
}

fn with_buffer(session: &Session, key: usize) -> sys::Result<Option<&'static Thread>> {
    let (owner, by_buffer) = (identify(key), session.threads.by_buffer);
    let sites_end = session.registry.sites_end.load(Acquire);
    let mapped = |index: usize| follow(&by_buffer[index]).map(|thread| thread.address.load(Relaxed));
    let Some(claim) = buffers::claim(session, owner, &mapped)? else { return Ok(None) };
    let thread = follow(&by_buffer[claim.index]).map_or_else(Thread::allocate, Ok)?;
    let last_place = &table().threads[thread.key.swap(key, Relaxed)];
    let _ = last_place.compare_exchange(thread.as_ptr(), core::ptr::null_mut(), Relaxed, Relaxed);
    thread.index.store(claim.index, Relaxed);
    thread.owner.store(owner.word(), Relaxed);
    thread.address.store(claim.address, Relaxed);
    thread.busy.store(false, Relaxed);
    thread.full.store(false, Relaxed);
    thread.fast.close();
    thread.scope.clear();
    if session.settings.tracer == Tracer::Profile {
        let counters = (claim.address + CHUNK_SIZE as usize) as *mut Counters;
        // SAFETY: the chunk's body starts with it.
        let is_own_image = unsafe { (*counters).image } == session.registry.image;
        let room = (claim.size as usize - size_of::<Counters>()) as u32 / 8;
        thread.counts.store(counters.wrapping_add(1).cast(), Relaxed);
        thread.counted.store(if is_own_image { room } else { sites_end }, Relaxed);
    } else {
        // SAFETY: the last owner has ended, and the new one is not in the table yet.
        unsafe { &mut *thread.writer.get() }.take(session, &claim, owner);
    }
    by_buffer[claim.index].store(thread.as_ptr(), Release);
    Ok(Some(thread))
}

impl Thread {
    fn allocate() -> sys::Result<&'static Self> {
        // SAFETY: it is valid as zeros.
        let thread = unsafe { sys::zeroed::<Self>() }?;
        thread.fast.close();
        Ok(thread)
    }

    fn as_ptr(&self) -> *mut Self {
        (&raw const *self).cast_mut()
    }

    fn ring(&self) -> &RingHeader {
        // SAFETY: the buffer of a thread that appends is a ring, and stays mapped.
        unsafe { &*((self.address.load(Relaxed) + CHUNK_SIZE as usize) as *const RingHeader) }
    }

    fn append(&self, entry: Entry, stack: usize) {
        if self.full.load(Relaxed) || !self.write(entry, stack) {
            self.ring().dropped.fetch_add(1, Relaxed);
        }
    }

    fn write(&self, entry: Entry, stack: usize) -> bool {
        let (_blocked, session) = (SignalsBlocked::new(), session());
        if self.busy.swap(true, Acquire) {
            return false;
        }
        self.fast.close();
        // SAFETY: `busy` keeps all others out.
        let written = unsafe { &mut *self.writer.get() }.write(session, &self.fast, entry, stack as u64);
        self.full.store(written.is_none(), Relaxed);
        written.inspect(|&ticks| clock::calibrate(session.store.header, ticks));
        self.busy.store(false, Release);
        written.is_some()
    }
}

/// Records `entry`, which happened with the stack pointer at `stack`, or counts it as lost.
pub fn append(entry: Entry, stack: usize) {
    match current() {
        Some(thread) => thread.append(entry, stack),
        None => drop(session().store.header.lost.fetch_add(1, Relaxed)),
    }
}

/// For an event that the assembly could not append. `what` is the high half of its word, with no stack bits.
pub extern "C" fn record_slowly(what: u32, stack: usize, caller: usize) {
    let Event { action, site, .. } = Event::from_word(u64::from(what) << 32);
    append(Entry::Function { action, site, caller: caller as u64 }, stack);
}

/// For a call that the assembly could not count.
pub extern "C" fn count_slowly(site: u32) {
    let fits = |thread: &&Thread| site < thread.counted.load(Relaxed);
    let mut thread = current();
    if thread.is_some_and(|thread| !fits(&thread)) {
        // A module has come since the thread got its counters. They stay as they are, and it gets larger ones.
        table().threads[key()].store(core::ptr::null_mut(), Release);
        thread = current();
    }
    match thread.filter(fits) {
        // SAFETY: there is room for the count, and it stays mapped.
        Some(thread) => unsafe { AtomicU64::from_ptr(thread.counts.load(Relaxed).add(site as usize)) },
        None => &session().store.header.lost,
    }
    .fetch_add(1, Relaxed);
}
