//! Times whole processes, from spawn to exit.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Instant;

/// What a process cost.
pub struct Cost {
    pub seconds: f64,
    /// The most bytes that were resident at once.
    pub memory: u64,
}

/// Runs `command` to its end, which must be a success. The standard library starts it with `posix_spawn`, which does not copy
/// this process's page tables.
pub fn time(command: &mut Command) -> io::Result<Cost> {
    let start = Instant::now();
    let pid = command.spawn()?.id() as libc::pid_t;
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::uninit());
    // SAFETY: both pointers are valid for writes, and nothing else waits for this child.
    if unsafe { libc::wait4(pid, &mut status, 0, usage.as_mut_ptr()) } < 0 {
        return Err(io::Error::last_os_error());
    }
    let seconds = start.elapsed().as_secs_f64();
    // SAFETY: `wait4` succeeded, so it filled `usage`.
    let kibibytes = unsafe { usage.assume_init() }.ru_maxrss as u64;
    match ExitStatus::from_raw(status) {
        status if status.success() => Ok(Cost { seconds, memory: kibibytes * 1024 }),
        status => Err(io::Error::other(format!("({status})"))),
    }
}
