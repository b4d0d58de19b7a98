//! Makes `record` transparent to signals: those sent to it reach the program, and it ends as the program did.
//! With no child, they only end the recording.

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, c_void, siginfo_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

/// `SIGCHLD` only cuts a sleep short.
const HANDLED: [c_int; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGCHLD];

static CHILD: AtomicI32 = AtomicI32::new(0);

/// What `SIGPIPE` was set to when we were started. Rust overwrites that before `main`, and again in each child.
static ON_PIPE: AtomicUsize = AtomicUsize::new(libc::SIG_DFL);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn remember() {
        // SAFETY: no pointers, and Rust is about to ignore the signal anyway.
        ON_PIPE.store(unsafe { libc::signal(SIGPIPE, libc::SIG_IGN) }, Relaxed);
    }
    remember
};

extern "C" fn pass_on(signal: c_int, info: *mut siginfo_t, _: *mut c_void) {
    let child = CHILD.load(Relaxed);
    // SAFETY: the kernel passes a valid `info`, and `kill` is safe in a handler. The code that we interrupt may be
    // about to read `errno`.
    unsafe {
        // What a terminal sends has reached the program already.
        if signal != SIGCHLD && (*info).si_code <= 0 && child != 0 && (*info).si_pid() != child {
            let errno = *libc::__errno_location();
            libc::kill(child, signal);
            *libc::__errno_location() = errno;
        }
    }
}

pub fn spawn(mut command: Command) -> io::Result<Child> {
    // SAFETY: the sets and actions are plain data, and the closure makes only calls that are safe after a fork.
    unsafe {
        // Signals wait until there is a handler and a child to pass them to. The child starts with the old mask.
        let (mut held, mut before) = std::mem::zeroed();
        HANDLED.iter().for_each(|&signal| _ = libc::sigaddset(&raw mut held, signal));
        libc::sigprocmask(libc::SIG_BLOCK, &raw const held, &raw mut before);
        // With this ignored, the child's status would be thrown away.
        let on_child = libc::signal(SIGCHLD, libc::SIG_DFL);
        command.pre_exec(move || {
            libc::signal(SIGCHLD, on_child);
            libc::signal(SIGPIPE, ON_PIPE.load(Relaxed));
            libc::sigprocmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
            Ok(())
        });
        let child = command.spawn().inspect(|child| {
            CHILD.store(child.id() as i32, Relaxed);
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (pass_on as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            HANDLED.iter().for_each(|&signal| _ = libc::sigaction(signal, &raw const action, std::ptr::null_mut()));
        });
        libc::sigprocmask(libc::SIG_SETMASK, &raw const before, std::ptr::null_mut());
        child
    }
}

/// The child's status, if it has ended. Its ID may then go to another process, so nothing is passed on any more.
pub fn poll(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    // A plain wait would also take the stops that `--overhead` causes, from the thread that is waiting for them.
    // SAFETY: `info` is plain data, which the kernel fills in.
    let code = unsafe {
        let mut info: siginfo_t = std::mem::zeroed();
        if libc::waitid(libc::P_PID, child.id(), &raw mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT) < 0 {
            return Err(io::Error::last_os_error());
        }
        info.si_code
    };
    if ![libc::CLD_EXITED, libc::CLD_KILLED, libc::CLD_DUMPED].contains(&code) {
        return Ok(None);
    }
    Ok(child.try_wait()?.inspect(|_| CHILD.store(0, Relaxed)))
}

/// Dies of the signal that killed the program, or returns its exit code.
pub fn end_like(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // SAFETY: no pointers. A core file of ours would overwrite the program's.
        unsafe {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

static IS_ASKED_TO_END: AtomicBool = AtomicBool::new(false);

/// From here on, the signals that would end this process are only noted. Under `nohup`, a hangup stays ignored.
pub fn catch_requests_to_end() {
    extern "C" fn note(_: c_int) {
        IS_ASKED_TO_END.store(true, Relaxed);
    }
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        // SAFETY: the handler makes one atomic store.
        unsafe {
            if libc::signal(signal, note as *const () as usize) == libc::SIG_IGN && signal == SIGHUP {
                libc::signal(signal, libc::SIG_IGN);
            }
        }
    }
}

pub fn is_asked_to_end() -> bool {
    IS_ASKED_TO_END.load(Relaxed)
}
