//! Messages over a pair of pipes, one JSON value to a line. An empty line is a heartbeat.
//!
//! Each pipe has a thread, so that a dead connection blocks no one who has a step to end.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::protocol::{Bytes, Message};
use crate::text::{one_line, truncate};

const HEARTBEAT: Duration = Duration::from_secs(2);
/// How long a wait goes without a look at what else could end it.
const TICK: Duration = Duration::from_millis(100);
const MAX_LINE_MIB: u64 = 64;
const CHUNK_BYTES: u64 = 192 * 1024;
/// Of a file that is being sent, no more than this waits in memory.
const MAX_UNSENT: usize = 2 << 20;

/// Why nothing more will come.
#[derive(Debug, PartialEq, Eq)]
pub enum Broken {
    Closed,
    Silent(Duration),
    /// A line that is no message. A shell may print some before the worker starts.
    Noise(String),
}

impl std::fmt::Display for Broken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Closed => f.write_str("the connection closed"),
            Self::Silent(time) => write!(f, "nothing came for {} s", time.as_secs()),
            Self::Noise(line) => write!(f, "what came is no message of loopdeck's: {line}"),
        }
    }
}

impl std::error::Error for Broken {}

#[derive(Clone)]
pub struct Outgoing {
    /// `None` closes the pipe.
    lines: Sender<Option<Vec<u8>>>,
    unsent: Arc<AtomicUsize>,
}

pub struct Incoming {
    messages: Receiver<Result<Message, Broken>>,
    last_heard: Arc<Mutex<Instant>>,
    /// The silence that counts as a lost connection.
    pub patience: Duration,
}

pub fn open(
    from: impl Read + Send + 'static,
    to: impl Write + Send + 'static,
    patience: Duration,
) -> io::Result<(Incoming, Outgoing)> {
    let ((heard, messages), (lines, to_write)) = (mpsc::sync_channel(8), mpsc::channel());
    let (last_heard, unsent) = (Arc::new(Mutex::new(Instant::now())), Arc::default());
    let incoming = Incoming {
        messages,
        last_heard: Arc::clone(&last_heard),
        patience,
    };
    let outgoing = Outgoing {
        lines,
        unsent: Arc::clone(&unsent),
    };
    thread::Builder::new().spawn(move || read(Noting(from, last_heard), &heard))?;
    thread::Builder::new().spawn(move || write(to, &to_write, &unsent))?;
    Ok((incoming, outgoing))
}

/// A long line may take longer to arrive than a connection may be silent.
struct Noting<R>(R, Arc<Mutex<Instant>>);

impl<R: Read> Read for Noting<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        *self.1.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
        Ok(length)
    }
}

fn read(from: impl Read, heard: &SyncSender<Result<Message, Broken>>) {
    let mut from = BufReader::with_capacity(64 * 1024, from);
    loop {
        let mut line = Vec::new();
        let length = (&mut from)
            .take(MAX_LINE_MIB << 20)
            .read_until(b'\n', &mut line);
        let message = match length {
            _ if line.len() as u64 == MAX_LINE_MIB << 20 => {
                Err(Broken::Noise(format!("a line of over {MAX_LINE_MIB} MiB")))
            }
            Ok(1..) if line.trim_ascii().is_empty() => continue,
            Ok(1..) if line.ends_with(b"\n") => serde_json::from_slice(&line).map_err(|_| {
                let start = String::from_utf8_lossy(&line[..line.len().min(800)]);
                Broken::Noise(truncate(&one_line(&start), 200))
            }),
            _ => return,
        };
        if heard.send(message).is_err() {
            return;
        }
    }
}

/// After a failure it goes on taking lines, so that nobody waits for it.
fn write(mut to: impl Write, lines: &Receiver<Option<Vec<u8>>>, unsent: &AtomicUsize) {
    loop {
        let line = match lines.recv_timeout(HEARTBEAT) {
            Ok(Some(line)) => line,
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
        };
        let _ = (to.write_all(&[&line, &b"\n"[..]].concat())).and_then(|()| to.flush());
        unsent.fetch_sub(line.len(), Ordering::SeqCst);
    }
}

impl Incoming {
    /// `None` if no message comes for a moment.
    pub fn next(&self) -> Result<Option<Message>, Broken> {
        match self.messages.recv_timeout(TICK) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Disconnected) => Err(Broken::Closed),
            Err(RecvTimeoutError::Timeout) => self.check().map(|()| None),
        }
    }

    pub fn check(&self) -> Result<(), Broken> {
        let last_heard = self
            .last_heard
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        match last_heard.elapsed() > self.patience {
            true => Err(Broken::Silent(self.patience)),
            false => Ok(()),
        }
    }
}

impl Outgoing {
    pub fn send(&self, message: &Message) {
        let line = serde_json::to_vec(message).expect("a message has only text for keys");
        self.unsent.fetch_add(line.len(), Ordering::SeqCst);
        let _ = self.lines.send(Some(line));
    }

    /// `may_go_on` is asked while the other end has yet to take what was sent.
    pub fn send_file<E: From<io::Error>>(
        &self,
        mut file: impl Read,
        may_go_on: impl Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let mut chunk = Vec::new();
            if (&mut file).take(CHUNK_BYTES).read_to_end(&mut chunk)? == 0 {
                self.send(&Message::End);
                return Ok(());
            }
            self.send(&Message::Bytes(Bytes(chunk)));
            self.wait_for_room(MAX_UNSENT, &may_go_on)?;
        }
    }

    /// Returns once no more than `most` bytes are unsent.
    pub fn wait_for_room<E>(
        &self,
        most: usize,
        may_go_on: impl Fn() -> Result<(), E>,
    ) -> Result<(), E> {
        while self.unsent.load(Ordering::SeqCst) > most {
            may_go_on()?;
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    pub fn close(&self) {
        let _ = self.lines.send(None);
    }
}

/// As a step's log.
impl Write for Outgoing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(&Message::Log(Bytes(bytes.to_vec())));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{RngAlgorithm, TestRng, TestRunner};

    use super::*;

    fn until_broken(bytes: Vec<u8>) -> (Vec<Message>, Broken) {
        let (incoming, _) = open(io::Cursor::new(bytes), io::sink(), Duration::MAX).unwrap();
        let mut messages = Vec::new();
        loop {
            match incoming.next() {
                Ok(message) => messages.extend(message),
                Err(broken) => return (messages, broken),
            }
        }
    }

    #[test]
    fn a_stream_that_is_cut_anywhere_gives_only_its_whole_messages() {
        let seeded = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let cases = (any::<Vec<Vec<u8>>>(), any::<prop::sample::Index>());
        let mut runner = TestRunner::new_with_rng(ProptestConfig::with_cases(64), seeded);
        let check = |(logs, cut): (Vec<Vec<u8>>, prop::sample::Index)| {
            let line = |it: &Vec<u8>| serde_json::to_string(&Message::Log(Bytes(it.clone())));
            let text: String = logs.iter().map(|it| line(it).unwrap() + "\r\n\n").collect();
            let kept = &text[..cut.index(text.len() + 1)];
            let (messages, broken) = until_broken(kept.into());
            assert_eq!(
                (messages.len(), broken),
                (kept.matches("\r\n").count(), Broken::Closed)
            );
            for (message, sent) in messages.iter().zip(&logs) {
                assert!(matches!(message, Message::Log(bytes) if bytes.0 == *sent));
            }
            Ok(())
        };
        runner.run(&cases, check).unwrap();
    }

    #[test]
    fn other_text_is_quoted_without_its_control_sequences() {
        let (_, broken) = until_broken(b"\x1b[2JWelcome!\n".into());
        assert_eq!(broken, Broken::Noise("Welcome!".into()));
    }

    #[test]
    fn silence_ends_a_wait() {
        let (from, _open) = io::pipe().unwrap();
        let (incoming, _) = open(from, io::sink(), Duration::ZERO).unwrap();
        assert_eq!(incoming.next().err(), Some(Broken::Silent(Duration::ZERO)));
    }
}
