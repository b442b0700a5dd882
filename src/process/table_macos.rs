//! The process table on macOS.

use std::{io, mem, ptr};

use super::id::{Entry, ProcessId};

/// Orphans always go to launchd, so they are found by their group or their marker.
pub const ADOPTS_ORPHANS: bool = false;

pub fn adopt_orphans() -> io::Result<()> {
    Ok(())
}

/// A process cannot change its name here.
pub fn rename_guard() {}

/// There is no signal for a parent's death here.
pub fn end_with_parent(_: &mut std::process::Command) {}

pub fn pids() -> Vec<i32> {
    // SAFETY: with no buffer it only counts.
    let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    let mut pids = vec![0; count.max(0) as usize + 256];
    let bytes = size_of_val(pids.as_slice()) as i32;
    // SAFETY: the buffer holds `bytes` bytes.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.truncate(count.max(0) as usize);
    pids
}

pub fn entry(pid: i32) -> Option<Entry> {
    let size = size_of::<libc::proc_bsdinfo>() as i32;
    // SAFETY: the struct is plain numbers, and the call writes at most `size` bytes to it.
    let (info, written) = unsafe {
        let mut info: libc::proc_bsdinfo = mem::zeroed();
        // The 1 asks for zombies too.
        let buffer = (&raw mut info).cast();
        let written = libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 1, buffer, size);
        (info, written)
    };
    let started = info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec;
    (written == size).then_some(Entry {
        id: ProcessId { pid, started },
        parent: info.pbi_ppid.cast_signed(),
        is_zombie: info.pbi_status == libc::SZOMB,
    })
}

/// The process's arguments and variables, separated by NUL; empty if they cannot be read.
pub fn environment(pid: i32) -> Vec<u8> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid];
    let mut buffer = Vec::<u8>::with_capacity(1 << 20);
    let mut length = buffer.capacity();
    // SAFETY: the call writes at most `length` bytes, and sets `length` to how many it wrote.
    unsafe {
        let bytes = buffer.as_mut_ptr().cast();
        if libc::sysctl(name.as_mut_ptr(), 3, bytes, &mut length, ptr::null_mut(), 0) == 0 {
            buffer.set_len(length);
        }
    }
    buffer
}
