//! The event loop: takes messages to the app, carries out its effects, and draws when it changed.

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{io, thread};

use color_eyre::eyre::Result;
use crossterm::event::{Event, EventStream};
use futures_util::StreamExt;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::app::{App, Banner, Effect, Message, Repositories};
use super::background::{MessageSender, guarded};
use super::commands::on;
use super::external;
use super::feed::{Feed, Hint, note_looks};
use super::live::{Live, Request};
use super::terminal::Screen;
use crate::deck::{Deck, Decks};
use crate::ids::TaskId;
use crate::task::{Stats, Task};

/// How long a frame waits for a newly selected task, rather than flash an empty pane.
const LOAD_WAIT: Duration = Duration::from_millis(100);
/// How long quitting waits for verbs that are under way.
const VERB_WAIT: Duration = Duration::from_secs(5);

/// Keys that follow each other more closely are taken for typing. Nobody reads a question in less.
const PAUSE: Duration = Duration::from_millis(300);

/// The terminal, which stays the same when the repositories on it change.
struct Console {
    screen: Screen,
    /// Absent while another program has the terminal.
    input: Option<EventStream>,
    /// When the terminal last came back from one.
    lent_at: Option<Instant>,
    stops: [Signal; 3],
    /// Each running verb holds a clone.
    verb_running: mpsc::Sender<()>,
}

struct Session<'a> {
    console: &'a mut Console,
    decks: Arc<Decks>,
    app: App,
    feed: Feed,
    live: Live,
    sender: MessageSender,
    inbox: UnboundedReceiver<Message>,
    tick: Option<Instant>,
    /// A key has come since the last frame; and when the keys will have paused.
    has_key: bool,
    pause: Option<Instant>,
    /// What to show in place of `decks`, once this session has ended.
    next: Option<Decks>,
}

pub async fn run(mut decks: Decks, banner: Option<Banner>) -> Result<()> {
    let (verb_running, verbs_done) = mpsc::channel();
    let stops = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
    let mut console = Console {
        screen: Screen::open()?,
        input: None,
        lent_at: None,
        stops,
        verb_running,
    };
    let outcome = loop {
        match show(&mut console, decks, banner).await {
            Ok(Some(next)) => decks = next,
            outcome => break outcome.map(drop),
        }
    };
    drop(console);
    let _ = verbs_done.recv_timeout(VERB_WAIT);
    outcome
}

async fn show(
    console: &mut Console,
    decks: Decks,
    banner: Option<Banner>,
) -> Result<Option<Decks>> {
    let (sender, inbox) = unbounded_channel();
    let waker = sender.clone();
    let wake = Arc::new(move || drop(waker.send(Message::DiffProgress)));
    let mut app = App::new(Repositories::of(&decks), banner, wake, Timestamp::now());
    let (feed, first) = Feed::start(&decks, sender.clone())?;
    for message in first {
        app.update(message, Timestamp::now());
    }
    let mut session = Session {
        console,
        live: Live::start(decks.clone(), sender.clone())?,
        decks: decks.into(),
        app,
        feed,
        sender,
        inbox,
        tick: None,
        has_key: false,
        pause: None,
        next: None,
    };
    session.turn_until_quit().await.map(|()| session.next)
}

/// Under the id that the board has for it.
fn loaded(id: &TaskId, mut task: Task) -> Box<Task> {
    task.spec.id = id.clone();
    Box::new(task)
}

fn stats(decks: &Decks) -> Result<Box<Stats>> {
    let (mut all, mut stats) = (
        decks.all.iter().filter_map(|it| it.deck.as_ref()),
        Stats::default(),
    );
    match decks.here.as_ref().filter(|_| !decks.is_all) {
        Some(deck) => stats = deck.stats()?,
        None => all.try_for_each(|deck| deck.add_to(&mut stats))?,
    }
    Ok(Box::new(stats))
}

impl Session<'_> {
    async fn turn_until_quit(&mut self) -> Result<()> {
        let mut is_first = true;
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
            self.console.screen.draw(|buf| self.app.draw(buf))?;
            self.console.screen.set_title(&self.app.window_title())?;
            self.console.screen.set_mouse(self.app.wants_mouse())?;
            // Only now, so that neither competes with the first frame.
            if std::mem::take(&mut is_first) {
                self.feed.hint(Hint::Begin);
                self.spawn(|_| Message::Zone(TimeZone::system()));
            }
            if !self.act()? || !self.wait().await? {
                break;
            }
        }
        Ok(())
    }

    fn update(&mut self, message: Message) {
        self.has_key |= matches!(message, Message::Input(Event::Key(_)));
        self.app.update(message, Timestamp::now());
    }

    /// Returns when the screen is out of date; false means quit.
    async fn wait(&mut self) -> Result<bool> {
        // A tick that is due stays due, however many other messages come first.
        let wanted = self.app.next_tick().map(|wait| Instant::now() + wait);
        let tick = wanted.map(|wanted| self.tick.map_or(wanted, |due| due.min(wanted)));
        self.tick = tick;
        // Counted from the frame that answered the key, which is when a person can start to read.
        if std::mem::take(&mut self.has_key) {
            self.pause = Some(Instant::now() + PAUSE);
        }
        loop {
            let [interrupt, terminate, hangup] = &mut self.console.stops;
            let message = tokio::select! {
                biased;
                _ = interrupt.recv() => match self.console.lent_at {
                    // That Ctrl-C was meant for the program that had the terminal.
                    Some(at) if at.elapsed() < Duration::from_secs(1) => continue,
                    _ => return Ok(false),
                },
                _ = terminate.recv() => return Ok(false),
                _ = hangup.recv() => return Ok(false),
                event = self.console.input.get_or_insert_default().next() => match event {
                    Some(event) => Message::Input(event?),
                    None => return Ok(false),
                },
                () = sleep_until(self.pause.unwrap_or_else(Instant::now)), if self.pause.is_some() => {
                    self.pause = None;
                    Message::Paused
                }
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
    fn act(&mut self) -> Result<bool> {
        for effect in self.app.effects() {
            match effect {
                Effect::Watch(running) => self.feed.hint(Hint::Watch(running)),
                Effect::Follow(id) => self.live.ask(Request::Follow(id)),
                Effect::Check(ids) => self.live.ask(Request::Check(ids)),
                Effect::Looked(looks) => self.feed.hint(Hint::Looked(looks)),
                Effect::Load(load, id) => self.spawn(move |decks| {
                    Message::Task(
                        load,
                        guarded(|| Ok(loaded(&id, on(decks, &id, Deck::task)?))),
                    )
                }),
                Effect::Theme(name) => self.feed.hint(Hint::Theme(name)),
                Effect::Read(request) => self.spawn(move |_| {
                    let page = guarded(|| Ok(request.read()?));
                    Message::Page(request, page)
                }),
                Effect::Stats => self.spawn(|decks| Message::Stats(guarded(|| stats(decks)))),
                Effect::Remedies(id) => self.spawn(move |decks| {
                    Message::Remedies(guarded(|| {
                        Ok(loaded(&id, on(decks, &id, Deck::as_configured)?))
                    }))
                }),
                Effect::Command(command) => {
                    let running = self.console.verb_running.clone();
                    self.spawn(move |decks| {
                        let done = guarded(|| command.carry_out(decks, running));
                        Message::Done(command, done)
                    });
                }
                Effect::Alert(text) => self.console.screen.alert(&text)?,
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
                Effect::Repaint => self.console.screen.repaint()?,
                Effect::TakeOver(id) => {
                    let decks = self.decks.clone();
                    let take_over =
                        |deck: &Deck, id: &TaskId| deck.take_over(id, |text| println!("{text}"));
                    self.lend(|| {
                        Ok(Message::Told(match on(&decks, &id, take_over)? {
                            true => {
                                format!("{id}: the edits are committed, gated and reviewed next")
                            }
                            false => format!("{id}: nothing was changed"),
                        }))
                    })?;
                }
                Effect::Quit { to_others } => {
                    note_looks(self.decks.all.iter(), &self.app.looks());
                    self.next = match (to_others, self.decks.here.clone()) {
                        (false, _) => None,
                        (true, Some(deck)) if self.decks.is_all => Some(Decks::one(deck)),
                        (true, here) => Some(Decks::all(here)?),
                    };
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn spawn(&self, work: impl FnOnce(&Decks) -> Message + Send + 'static) {
        let (decks, sender) = (self.decks.clone(), self.sender.clone());
        let started = thread::Builder::new().spawn(move || drop(sender.send(work(&decks))));
        if let Err(error) = started {
            let _ = (self.sender).send(Message::Problem(format!("cannot start a thread: {error}")));
        }
    }

    /// Hands the terminal to another program.
    fn lend(&mut self, work: impl FnOnce() -> Result<Message>) -> io::Result<()> {
        self.console.input = None;
        let outcome = self.console.screen.lend(work)?;
        self.console.lent_at = Some(Instant::now());
        let _ = (self.sender)
            .send(outcome.unwrap_or_else(|error| Message::Problem(format!("{error:#}"))));
        Ok(())
    }
}
