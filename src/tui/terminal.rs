//! Takes the terminal over, and hands it back on every way out.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, panic, thread};

use color_eyre::eyre::{Result, WrapErr, bail};
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste};
use crossterm::style::Print;
use crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen, SetTitle};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::buffer::Buffer;

use crate::text::one_line;

/// Clicks and the wheel only: crossterm's own command would also wake us for every movement.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const SAVE_TITLE: &str = "\x1b[22;0t";
const RESTORE_TITLE: &str = "\x1b[23;0t";

static TAKEN: AtomicBool = AtomicBool::new(false);

type Terminal = ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>;

pub struct Screen {
    terminal: Terminal,
    mouse: bool,
    title: String,
}

/// Fails unless there is a terminal to draw on.
pub fn require_terminal() -> Result<()> {
    let dumb = env::var_os("TERM").is_some_and(|name| name == "dumb");
    if dumb || !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        bail!("the dashboard needs a terminal; in a script, use `loopdeck list` or `loopdeck run`");
    }
    Ok(())
}

impl Screen {
    pub fn open() -> Result<Self> {
        let drawing_thread = thread::current().id();
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            // A worker's panic is caught and shown in the dashboard, which goes on.
            if thread::current().id() == drawing_thread {
                release();
            }
            if !TAKEN.load(Ordering::SeqCst) {
                report(info);
            }
        }));
        let mut screen = Self {
            terminal: blank_terminal()?,
            mouse: false,
            title: String::new(),
        };
        screen.take().wrap_err("cannot set up the terminal")?;
        Ok(screen)
    }

    fn take(&mut self) -> io::Result<()> {
        TAKEN.store(true, Ordering::SeqCst);
        terminal::enable_raw_mode()?;
        execute!(
            io::stdout(),
            EnterAlternateScreen,
            EnableBracketedPaste,
            Print(SAVE_TITLE)
        )?;
        self.title.clear();
        self.mouse = false;
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }

    /// Makes the next frame draw every cell.
    pub fn repaint(&mut self) -> io::Result<()> {
        self.terminal = blank_terminal()?;
        execute!(io::stdout(), terminal::Clear(terminal::ClearType::All))
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer)) -> io::Result<()> {
        self.terminal.draw(|frame| paint(frame.buffer_mut()))?;
        Ok(())
    }

    /// Gives the terminal back as it was found, for as long as `work` takes.
    pub fn lend<T>(&mut self, work: impl FnOnce() -> T) -> io::Result<T> {
        release();
        let outcome = work();
        self.take()?;
        self.repaint()?;
        Ok(outcome)
    }

    pub fn set_mouse(&mut self, wanted: bool) -> io::Result<()> {
        if std::mem::replace(&mut self.mouse, wanted) == wanted {
            return Ok(());
        }
        execute!(
            io::stdout(),
            Print(if wanted { MOUSE_ON } else { MOUSE_OFF })
        )
    }

    pub fn set_title(&mut self, title: &str) -> io::Result<()> {
        if self.title == title {
            return Ok(());
        }
        title.clone_into(&mut self.title);
        execute!(io::stdout(), SetTitle(one_line(title)))
    }

    /// A bell, and a desktop notification in terminals that have them (OSC 9).
    pub fn alert(&mut self, message: &str) -> io::Result<()> {
        let mut out = io::stdout();
        write!(out, "\x1b]9;loopdeck: {}\x1b\\\x07", one_line(message))?;
        out.flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        release();
    }
}

fn blank_terminal() -> io::Result<Terminal> {
    let whole_frames = BufWriter::with_capacity(1 << 16, io::stdout());
    Terminal::new(CrosstermBackend::new(whole_frames))
}

/// Errors are dropped: they mean that the terminal has gone.
fn release() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        let _ = execute!(
            io::stdout(),
            Print(MOUSE_OFF),
            Print(RESTORE_TITLE),
            DisableBracketedPaste,
            LeaveAlternateScreen,
            cursor::Show
        );
        let _ = terminal::disable_raw_mode();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use portable_pty::{CommandBuilder, PtySize, native_pty_system};

    use super::*;

    const INSIDE: &str = "LOOPDECK_TEST_PANIC";

    /// Runs itself again on a pseudo-terminal, where it panics.
    #[test]
    fn a_panic_is_reported_on_a_restored_terminal() {
        if env::var_os(INSIDE).is_some() {
            let mut screen = Screen::open().unwrap();
            screen.draw(|_| panic!("the reason")).unwrap();
        }
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new(env::current_exe().unwrap());
        command.args(["--nocapture", "a_panic_is_reported_on_a_restored_terminal"]);
        command.env(INSIDE, "1");
        command.env("RUST_BACKTRACE", "0");
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut written = Vec::new();
        // Linux ends the stream with an error.
        let _ = pair
            .master
            .try_clone_reader()
            .unwrap()
            .read_to_end(&mut written);
        assert!(!child.wait().unwrap().success());
        let mut terminal = vt100::Parser::default();
        terminal.process(&written);
        assert!(!terminal.screen().alternate_screen());
        assert!(terminal.screen().contents().contains("\nthe reason"));
    }
}
