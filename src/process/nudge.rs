//! Tells a process that there is news for it, which it then reads where it is kept.

use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use rustix::process::Signal;
use signal_hook::SigId;

use super::ProcessId;

/// It does nothing to a process that is not listening.
const SIGNAL: Signal = Signal::URG;

impl ProcessId {
    pub fn nudge(self) {
        self.signal(SIGNAL);
    }
}

/// Each listener hears every nudge.
pub struct Nudges {
    heard: UnixStream,
    handler: SigId,
}

impl Nudges {
    /// It starts as if nudged, since one may have come just before.
    pub fn listen() -> io::Result<Self> {
        let (heard, mut waker) = UnixStream::pair()?;
        heard.set_nonblocking(true)?;
        io::Write::write_all(&mut waker, b"x")?;
        let handler = signal_hook::low_level::pipe::register(SIGNAL.as_raw(), waker)?;
        Ok(Self { heard, handler })
    }

    /// Readable from a nudge until [`Self::clear`].
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.heard.as_fd()
    }

    pub fn clear(&self) {
        while (&self.heard).read(&mut [0; 64]).is_ok_and(|it| it > 0) {}
    }
}

impl Drop for Nudges {
    fn drop(&mut self) {
        signal_hook::low_level::unregister(self.handler);
    }
}
