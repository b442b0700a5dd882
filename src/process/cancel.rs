//! A request to stop that every wait can watch.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

#[derive(Clone, Debug)]
pub struct Cancel {
    flag: Arc<AtomicBool>,
    /// Never read, so it stays readable from the first signal on.
    wake: Option<Arc<UnixStream>>,
}

impl Cancel {
    /// Set by TERM, INT and HUP, which from now on no longer end this process.
    pub fn on_signals() -> io::Result<Self> {
        let flag = Arc::new(AtomicBool::new(false));
        let (wake, waker) = UnixStream::pair()?;
        for signal in [SIGTERM, SIGINT, SIGHUP] {
            signal_hook::flag::register(signal, Arc::clone(&flag))?;
            signal_hook::low_level::pipe::register(signal, waker.try_clone()?)?;
        }
        let wake = Some(Arc::new(wake));
        Ok(Self { flag, wake })
    }

    pub fn never() -> Self {
        Self {
            flag: Arc::default(),
            wake: None,
        }
    }

    /// A `Cancel`, and the function that sets it.
    #[cfg(test)]
    pub fn by_hand() -> (Self, impl Fn()) {
        use std::io::Write;
        let flag = Arc::new(AtomicBool::new(false));
        let (wake, waker) = UnixStream::pair().unwrap();
        let cancel = Self {
            flag: Arc::clone(&flag),
            wake: Some(Arc::new(wake)),
        };
        (cancel, move || {
            flag.store(true, Ordering::SeqCst);
            (&waker).write_all(b"x").unwrap();
        })
    }

    pub fn is_set(&self) -> bool {
        self.flag.load(Ordering::SeqCst)
    }

    /// Waits for `duration`, or returns true as soon as it is cancelled.
    pub fn sleep(&self, duration: Duration) -> bool {
        let start = Instant::now();
        while !self.is_set() && start.elapsed() < duration {
            readable([self.fd()], duration.saturating_sub(start.elapsed()));
        }
        self.is_set()
    }

    pub(super) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.wake.as_ref().map(AsFd::as_fd)
    }
}

pub fn is_readable(fd: BorrowedFd<'_>) -> bool {
    readable([Some(fd)], Duration::ZERO) == [true]
}

/// Which of `fds` can be read or have hung up. It may return early with none, as on a signal.
pub(super) fn readable<const N: usize>(
    fds: [Option<BorrowedFd<'_>>; N],
    timeout: Duration,
) -> [bool; N] {
    let mut polled: Vec<PollFd> = (fds.iter().flatten())
        .map(|fd| PollFd::new(fd, PollFlags::IN))
        .collect();
    let timeout = Timespec::try_from(timeout.min(Duration::from_secs(3600))).ok();
    if poll(&mut polled, timeout.as_ref()).is_err() {
        return [false; N];
    }
    let mut events = polled.iter().map(|fd| !fd.revents().is_empty());
    fds.map(|fd| fd.is_some() && events.next() == Some(true))
}
