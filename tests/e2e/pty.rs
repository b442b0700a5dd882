//! A program on a real pseudo-terminal, and the screen that a person would see.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{LOOPDECK, Project, eventually};

pub struct Terminal {
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty>,
    keyboard: Box<dyn Write + Send>,
    /// The screen, and every byte that made it.
    output: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    modes_at_start: String,
}

fn size(cols: u16, rows: u16) -> PtySize {
    PtySize {
        rows,
        cols,
        ..PtySize::default()
    }
}

impl Terminal {
    /// The dashboard, once it has drawn.
    pub fn dashboard(project: &Project) -> Self {
        let mut terminal = Self::run(project, &[LOOPDECK], &[]);
        terminal.sees("help");
        terminal
    }

    /// At 80x24, in the project's checkout and environment.
    pub fn run(project: &Project, argv: &[&str], env: &[(&str, &str)]) -> Self {
        let pair = native_pty_system().openpty(size(80, 24)).unwrap();
        let modes_at_start = modes(&*pair.master);
        let mut command = CommandBuilder::from_argv(argv.iter().map(Into::into).collect());
        command.env_clear();
        command.cwd(&project.repo);
        command.env("TERM", "xterm-256color");
        for (name, value) in project.environment() {
            command.env(name, value);
        }
        for (name, value) in env {
            command.env(name, value);
        }
        let output = Arc::new(Mutex::new((vt100::Parser::default(), Vec::new())));
        let (mut reader, shared) = (pair.master.try_clone_reader().unwrap(), output.clone());
        thread::spawn(move || {
            let mut bytes = [0; 1 << 16];
            while let Ok(count @ 1..) = reader.read(&mut bytes) {
                let (screen, all) = &mut *shared.lock().unwrap();
                screen.process(&bytes[..count]);
                all.extend(&bytes[..count]);
            }
        });
        Self {
            child: pair.slave.spawn_command(command).unwrap(),
            keyboard: pair.master.take_writer().unwrap(),
            master: pair.master,
            output,
            modes_at_start,
        }
    }

    /// `\r` is Enter. In a form, Esc and the key right after it read as Alt and that key.
    pub fn types(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Keeps the hands still for longer than the dashboard's 300 ms, so that the next key is not typing.
    pub fn pauses(&mut self) -> &mut Self {
        thread::sleep(Duration::from_millis(700));
        self
    }

    /// Says yes to a landing as a person does: after reading, and again if that was too soon.
    pub fn confirms(&mut self) -> &mut Self {
        eventually("a yes to be taken", || {
            self.pauses();
            let asks = self.screen().contents().contains(" cancel ");
            self.types(if asks { "y" } else { "" });
            !asks
        });
        self
    }

    pub fn screen(&self) -> vt100::Screen {
        self.output.lock().unwrap().0.screen().clone()
    }

    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.output.lock().unwrap().1).into_owned()
    }

    #[track_caller]
    pub fn until(&mut self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) -> &mut Self {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !condition(&self.screen()) {
            let screen = self.screen().contents();
            assert!(Instant::now() < deadline, "never saw {what}:\n{screen}");
            thread::sleep(Duration::from_millis(10));
        }
        self
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.until(text, |screen| screen.contents().contains(text))
    }

    pub fn resize(&mut self, cols: u16, rows: u16) -> &mut Self {
        self.output
            .lock()
            .unwrap()
            .0
            .screen_mut()
            .set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.master.resize(size(cols, rows)).unwrap();
        self
    }

    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        let pid = self.child.process_id().unwrap().cast_signed();
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
        self
    }

    /// Waits until the terminal is as a shell expects it.
    #[track_caller]
    pub fn is_restored(&mut self) -> &mut Self {
        self.until("the terminal restored", |screen| {
            !screen.alternate_screen()
                && !screen.hide_cursor()
                && !screen.bracketed_paste()
                && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
        });
        eventually("echo and line editing", || {
            modes(&*self.master) == self.modes_at_start
        });
        self
    }

    #[track_caller]
    pub fn exits(&mut self, code: u32) -> &mut Self {
        eventually("the exit", || self.child.try_wait().unwrap().is_some());
        assert_eq!(
            self.child.wait().unwrap().exit_code(),
            code,
            "{}",
            self.screen().contents()
        );
        self
    }
}

fn modes(master: &dyn MasterPty) -> String {
    format!("{:?}", master.get_termios().unwrap().local_flags)
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}
