//! The event loop: takes messages to the app, carries out its effects, and draws when it changed.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use color_eyre::eyre::Result;
use crossterm::event::EventStream;
use futures_util::StreamExt;
use jiff::Timestamp;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::app::{App, Effect, Message};
use super::background::{MessageSender, guarded};
use super::external;
use super::feed::{Feed, Hint};
use super::terminal::Screen;
use crate::deck::Deck;

/// How long a frame waits for a newly selected task, rather than flash an empty pane.
const LOAD_WAIT: Duration = Duration::from_millis(100);
/// How long quitting waits for verbs that are under way.
const VERB_WAIT: Duration = Duration::from_secs(5);

struct Session {
    deck: Deck,
    app: App,
    screen: Screen,
    feed: Feed,
    sender: MessageSender,
    inbox: UnboundedReceiver<Message>,
    /// Absent while another program has the terminal.
    input: Option<EventStream>,
    /// When the terminal last came back from one.
    lent_at: Option<Instant>,
    tick: Option<Instant>,
    stops: [Signal; 3],
    /// Each running verb holds a clone.
    verb_running: mpsc::Sender<()>,
}

pub async fn run(deck: Deck, banner: Option<String>) -> Result<()> {
    let (sender, inbox) = unbounded_channel();
    let waker = sender.clone();
    let wake = Arc::new(move || drop(waker.send(Message::DiffProgress)));
    let mut app = App::new(deck.common_dir().into(), banner, wake, Timestamp::now());
    let (feed, first) = Feed::start(deck.clone(), sender.clone())?;
    for message in first {
        app.update(message, Timestamp::now());
    }
    let (verb_running, verbs_done) = mpsc::channel();
    let stops = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    let session = Session {
        screen: Screen::open()?,
        deck,
        app,
        feed,
        sender,
        inbox,
        input: None,
        lent_at: None,
        tick: None,
        stops,
        verb_running,
    };
    let outcome = session.turn_until_quit().await;
    let _ = verbs_done.recv_timeout(VERB_WAIT);
    outcome
}

impl Session {
    async fn turn_until_quit(mut self) -> Result<()> {
        while self.act()? {
            let deadline = Instant::now() + LOAD_WAIT;
            while self.app.is_loading()
                && let Ok(Some(message)) = timeout_at(deadline, self.inbox.recv()).await
            {
                self.update(message);
                if !self.act()? {
                    return Ok(());
                }
            }
            self.screen.draw(|buf| self.app.draw(buf))?;
            self.screen.set_title(&self.app.window_title())?;
            self.screen.set_mouse(self.app.wants_mouse())?;
            if !self.act()? || !self.wait().await? {
                break;
            }
        }
        Ok(())
    }

    fn update(&mut self, message: Message) {
        self.app.update(message, Timestamp::now());
    }

    /// Returns when the screen is out of date; false means quit.
    async fn wait(&mut self) -> Result<bool> {
        // A tick that is due stays due, however many other messages come first.
        let wanted = self.app.next_tick().map(|wait| Instant::now() + wait);
        let tick = wanted.map(|wanted| self.tick.map_or(wanted, |due| due.min(wanted)));
        self.tick = tick;
        loop {
            let [interrupt, terminate, hangup] = &mut self.stops;
            let message = tokio::select! {
                biased;
                _ = interrupt.recv() => match self.lent_at {
                    // That Ctrl-C was meant for the program that had the terminal.
                    Some(at) if at.elapsed() < Duration::from_secs(1) => continue,
                    _ => return Ok(false),
                },
                _ = terminate.recv() => return Ok(false),
                _ = hangup.recv() => return Ok(false),
                event = self.input.get_or_insert_default().next() => match event {
                    Some(event) => Message::Input(event?),
                    None => return Ok(false),
                },
                Some(message) = self.inbox.recv() => message,
                () = sleep_until(tick.unwrap_or_else(Instant::now)), if tick.is_some() => break,
            };
            // Activity comes only while there is a tick, which will draw it.
            let urgent = !matches!(message, Message::Activity(_));
            self.update(message);
            if urgent {
                break;
            }
        }
        if self.tick.take_if(|due| *due <= Instant::now()).is_some() {
            self.update(Message::Tick);
        }
        for _ in 0..self.inbox.len() {
            if let Ok(message) = self.inbox.try_recv() {
                self.update(message);
            }
        }
        Ok(true)
    }

    /// Carries out the app's effects; false means quit.
    fn act(&mut self) -> io::Result<bool> {
        for effect in self.app.effects() {
            match effect {
                Effect::Watch(running) => self.feed.hint(Hint::Watch(running)),
                Effect::Load(load, id) => self.spawn(move |deck| {
                    Message::Task(load, guarded(|| deck.task(&id).map(Box::new)))
                }),
                Effect::Theme(name) => self.feed.hint(Hint::Theme(name)),
                Effect::Read(request) => self.spawn(move |_| {
                    let page = guarded(|| Ok(request.read()?));
                    Message::Page(request, page)
                }),
                Effect::Stats => {
                    self.spawn(|deck| Message::Stats(guarded(|| Ok(Box::new(deck.stats()?)))));
                }
                Effect::Remedies(id) => self.spawn(move |deck| {
                    Message::Remedies(guarded(|| deck.as_configured(&id).map(Box::new)))
                }),
                Effect::Command(command) => {
                    let running = self.verb_running.clone();
                    self.spawn(move |deck| {
                        let done = guarded(|| command.carry_out(deck, running));
                        Message::Done(command, done)
                    });
                }
                Effect::Alert(text) => self.screen.alert(&text)?,
                Effect::EditText(draft, text) => self.lend(|| {
                    let edited = external::edit_text(&text)?;
                    let changed = edited.trim() != text.trim();
                    Ok(if changed {
                        Message::Edited(draft, edited)
                    } else {
                        Message::Tick
                    })
                })?,
                Effect::Editor(worktree, file) => {
                    self.lend(|| crate::process::edit(&worktree, &file).map(|()| Message::Tick))?;
                }
                Effect::Shell(worktree) => {
                    self.lend(|| external::shell(&worktree).map(|()| Message::Tick))?;
                }
                Effect::Suspend => self.lend(|| external::suspend().map(|()| Message::Tick))?,
                Effect::Repaint => self.screen.repaint()?,
                Effect::Quit => return Ok(false),
            }
        }
        Ok(true)
    }

    fn spawn(&self, work: impl FnOnce(&Deck) -> Message + Send + 'static) {
        let (deck, sender) = (self.deck.clone(), self.sender.clone());
        let started = thread::Builder::new().spawn(move || drop(sender.send(work(&deck))));
        if let Err(error) = started {
            let _ = (self.sender).send(Message::Problem(format!("cannot start a thread: {error}")));
        }
    }

    /// Hands the terminal to another program.
    fn lend(&mut self, work: impl FnOnce() -> Result<Message>) -> io::Result<()> {
        self.input = None;
        let outcome = self.screen.lend(work)?;
        self.lent_at = Some(Instant::now());
        let _ = (self.sender)
            .send(outcome.unwrap_or_else(|error| Message::Problem(format!("{error:#}"))));
        Ok(())
    }
}
