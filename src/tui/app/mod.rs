//! The dashboard's state. Messages change it and it asks for effects; it touches no file, process
//! or clock itself, so that a key is answered within a frame.

mod actions;
mod backlog;
mod decide;
mod detail;
mod dialog;
mod drafts;
mod draw;
mod draw_detail;
mod footer;
mod input;
mod navigate;
mod presence;
mod repositories;
mod rescue;
mod steer;
mod talk;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use crossterm::event::Event;
use jiff::{SignedDuration, Timestamp};
use ratatui::layout::Rect;

use super::board::{Board, is_missing, is_moving, is_thrashing, wants_person};
use super::commands::{Command, Done};
use super::diff::{Comment, Wake};
use super::form::Input;
use super::log::{Page, Request};
use super::settings::{Choices, Settings};
use super::view::{Pane, TICK};
use crate::deck::{Activity, Forecast, split_id};
use crate::ids::TaskId;
use crate::store::Place;
use crate::task::{Commit, LastLook, Row, Stats, Status, Task};
use detail::{Detail, Tab};
use dialog::Dialog;
use drafts::Drafts;
use presence::Presence;
pub use repositories::Repositories;

const NOTICE_TIME: SignedDuration = SignedDuration::from_secs(6);

/// Gives the line under the header, by how the tasks stand.
pub type Banner = fn(&[Row]) -> String;

/// What the stores hold when the dashboard opens. The maps are by repository, or by task.
#[derive(Default)]
pub struct Start {
    pub rows: Vec<Row>,
    pub looks: HashMap<String, LastLook>,
    pub spent: HashMap<String, f64>,
    pub comments: HashMap<TaskId, Vec<Comment>>,
}

/// A `String` that comes first is the prefix of a repository.
pub enum Message {
    Input(Event),
    /// No key has come for a moment.
    Paused,
    Start(Box<Start>),
    /// `None` is a task that has gone.
    Changed(Vec<(TaskId, Option<Row>)>),
    /// The answer to the [`Effect::Load`] with this number.
    Task(u64, Result<Box<Task>, String>),
    Activity(Vec<(TaskId, Activity)>),
    /// A task as it is stored, and what its worktree holds beyond that.
    Live(Box<Row>, Option<Commit>),
    Forecast(String, Forecast),
    Spent(String, Option<f64>),
    Settings(Box<Settings>),
    Zone(jiff::tz::TimeZone),
    Choices(String, Choices),
    Page(Request, Result<Page, String>),
    Stats(Result<Box<Stats>, String>),
    /// The answer to [`Effect::Remedies`].
    Remedies(Result<Box<Task>, String>),
    DiffProgress,
    Done(Command, Done),
    Edited(Draft, String),
    Told(String),
    Problem(String),
    /// Time has passed.
    Tick,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The running tasks that are on screen.
    Watch(Vec<TaskId>),
    /// The task whose worktree is to be watched.
    Follow(Option<TaskId>),
    /// Ready tasks, whose worktrees may have been edited.
    Check(Vec<TaskId>),
    Looked(HashMap<String, LastLook>),
    Load(u64, TaskId),
    Read(Request),
    Command(Command),
    Stats,
    /// Loads the task under today's config, to offer its remedies.
    Remedies(TaskId),
    Theme(String),
    Alert(String),
    EditText(Draft, String),
    /// A worktree, and a path inside it.
    Editor(PathBuf, PathBuf),
    Shell(PathBuf),
    Repaint,
    TakeOver(TaskId),
    Suspend,
    /// `to_others` goes from one repository to all, or back.
    Quit {
        to_others: bool,
    },
}

/// What is being written in the user's editor.
#[derive(Clone, Debug, PartialEq)]
pub enum Draft {
    Field,
    Plan(TaskId),
}

enum Overlay {
    Dialog(Box<Dialog>),
    /// Why nothing was done, where the user may be typing. It takes every letter, so that none
    /// runs as a command.
    Refusal(String),
    Help(Pane),
    /// A title, and a line for each task of a bulk landing.
    Outcomes(String, Vec<String>, Pane),
    Actions(actions::Actions),
    Stats(Box<Stats>, Pane),
    /// The line at the bottom that takes a filter or a search.
    Find(Input),
}

struct Notice {
    text: String,
    /// A problem stays until the next key; good news goes by itself.
    until: Option<Timestamp>,
}

/// What the last frame drew where.
#[derive(Default)]
struct Areas {
    table: Rect,
    detail: Rect,
    tabs: Vec<(Tab, Rect)>,
}

/// A key's work; the error says why it cannot act.
type KeyResult = Result<(), String>;

pub struct App {
    repositories: Repositories,
    wake: Wake,
    banner: Option<Banner>,
    settings: Settings,
    presence: Presence,
    now: Timestamp,
    board: Board,
    /// The selected task once it has loaded, or why it did not.
    detail: Option<Detail>,
    unreadable: Option<String>,
    tab: Tab,
    /// The detail fills the screen and takes the keys.
    opened: bool,
    /// The user's choice of the panel beside the diff; until it is made, the width decides.
    panel: Option<bool>,
    shows_panel: bool,
    overlay: Option<Overlay>,
    drafts: Drafts,
    comments: HashMap<TaskId, Vec<Comment>>,
    /// `a` came while the rest of a diff was loading.
    approve_when_loaded: bool,
    /// `a` would have landed at once, but may be the first letter of a word.
    lands_on_pause: bool,
    /// The questions on diffs that are being answered.
    asking: Vec<(TaskId, Place)>,
    last_landed: Option<TaskId>,
    notice: Option<Notice>,
    areas: Areas,
    /// The task that `detail` is for, the number of its latest load, and whether that is due.
    selected: Option<TaskId>,
    load: u64,
    loading: bool,
    watched: Vec<TaskId>,
    /// The task whose worktree is watched, as it was when that was asked for.
    followed: Option<(TaskId, Timestamp)>,
    checked: Vec<TaskId>,
    effects: Vec<Effect>,
}

impl App {
    pub fn new(
        repositories: Repositories,
        banner: Option<Banner>,
        wake: Wake,
        now: Timestamp,
    ) -> Self {
        Self {
            repositories,
            wake,
            banner,
            settings: Settings::default(),
            presence: Presence::default(),
            now,
            board: Board::default(),
            detail: None,
            unreadable: None,
            tab: Tab::Rounds,
            opened: false,
            panel: None,
            shows_panel: false,
            overlay: None,
            drafts: Drafts::default(),
            comments: HashMap::new(),
            approve_when_loaded: false,
            lands_on_pause: false,
            asking: Vec::new(),
            last_landed: None,
            notice: None,
            areas: Areas::default(),
            selected: None,
            load: 0,
            loading: false,
            watched: Vec::new(),
            followed: None,
            checked: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub fn update(&mut self, message: Message, now: Timestamp) {
        self.now = now;
        let ended = |notice: &mut Notice| notice.until.is_some_and(|until| until <= now);
        self.notice.take_if(ended);
        self.note_absence();
        let is_input = matches!(message, Message::Input(Event::Key(_) | Event::Mouse(_)));
        self.note_presence(is_input);
        if let Err(text) = self.take(message) {
            self.notice = Some(Notice { text, until: None });
        }
        self.follow_selection();
        self.note_presence(false);
    }

    fn take(&mut self, message: Message) -> KeyResult {
        match message {
            Message::Input(event) => return self.input(event),
            Message::Paused => return self.paused(),
            Message::Start(start) => {
                (self.board.looks, self.comments) = (start.looks, start.comments);
                (self.repositories.spent, self.presence.has_changes) = (start.spent, true);
                self.board.replace(start.rows);
            }
            Message::Live(row, live) => {
                if let Some(detail) = self.detail.as_mut().filter(|it| *it.task.id() == row.id) {
                    detail.set_live(live.clone(), &row);
                }
                self.board.set_edited(*row, live.is_some());
            }
            Message::Changed(changes) => {
                self.presence.has_changes = true;
                self.alert(changes.iter().filter_map(|(_, row)| row.as_ref()));
                if changes
                    .iter()
                    .any(|(id, _)| Some(id) == self.selected.as_ref())
                {
                    self.load_selected();
                }
                self.board.update(changes);
            }
            Message::Task(load, _) if load != self.load => {}
            Message::Task(_, task) => {
                self.loading = false;
                match (task, &mut self.detail) {
                    (Ok(task), Some(detail)) => detail.update(*task),
                    (Ok(mut task), None) => {
                        task.has_hand_edits =
                            self.board.selected().is_some_and(|it| it.has_hand_edits);
                        let repository = self.repositories.of_task(task.id());
                        self.detail =
                            repository.map(|it| Detail::new(*task, it.common_dir.clone()));
                    }
                    (Err(why), _) => (self.detail, self.unreadable) = (None, Some(why)),
                }
            }
            Message::Activity(lines) => self.board.activity.extend(lines),
            Message::Forecast(prefix, forecast) => {
                if let Some(repository) = self.repositories.all.get_mut(&prefix) {
                    repository.forecast_is_partial = forecast.is_partial;
                }
                let conflicts = forecast.conflicts.into_iter();
                self.board
                    .conflicts
                    .retain(|id, _| split_id(id).0 != prefix);
                (self.board.conflicts)
                    .extend(conflicts.map(|(id, it)| (format!("{prefix}{id}").into(), it)));
            }
            Message::Spent(prefix, usd) => {
                self.repositories.spent.remove(&prefix);
                self.repositories.spent.extend(usd.map(|usd| (prefix, usd)));
            }
            Message::Zone(zone) => self.presence.zone = Some(zone),
            Message::Choices(prefix, choices) => {
                if let Some(repository) = self.repositories.all.get_mut(&prefix) {
                    repository.choices = choices;
                }
            }
            Message::Settings(settings) => {
                let mended = !self.settings.problems.is_empty();
                self.settings = *settings;
                if let Some(detail) = &mut self.detail {
                    detail.forget_sheets();
                }
                self.notice.take_if(|_| mended);
                if !self.settings.problems.is_empty() {
                    return Err(self.settings.problems.join("\n"));
                }
            }
            Message::Page(request, page) => {
                if let Some(log) = self.detail.as_mut().and_then(|it| it.log.as_mut()) {
                    return log.receive(&request, page);
                }
            }
            Message::Stats(stats) => {
                let overlay = Overlay::Stats(stats?, Pane::default());
                self.overlay.get_or_insert(overlay);
            }
            Message::Remedies(task) => return self.offer_remedies(&*task?),
            Message::DiffProgress => return self.diff_progress(),
            Message::Done(command, done) => return self.finish(&command, done),
            Message::Edited(draft, text) => self.edited(draft, text),
            Message::Told(text) => self.tell(text),
            Message::Problem(problem) => return Err(problem),
            Message::Tick => {
                if let Some(detail) = &mut self.detail
                    && let (Some(log), Some(_)) = (&mut detail.log, detail.task.runner)
                {
                    log.refresh();
                }
            }
        }
        Ok(())
    }

    /// Drops whatever belongs to a task that is no longer the selected one.
    fn follow_selection(&mut self) {
        let selected = self.board.selected().map(|row| row.id.clone());
        self.opened &= selected.is_some();
        if selected != self.selected {
            (self.detail, self.unreadable) = (None, None);
            (self.approve_when_loaded, self.lands_on_pause) = (false, false);
            self.selected = selected;
            self.load_selected();
        }
        if self.tab == Tab::Diff {
            self.open_diff();
        } else if let Some(diff) = self.detail.as_mut().and_then(|it| it.diff.as_mut()) {
            diff.seen = false;
        }
    }

    fn load_selected(&mut self) {
        self.load += 1;
        self.loading = self.selected.is_some();
        self.effects
            .retain(|effect| !matches!(effect, Effect::Load(..)));
        (self.effects).extend(self.selected.clone().map(|id| Effect::Load(self.load, id)));
    }

    fn open_diff(&mut self) {
        if let Some(detail) = &mut self.detail {
            let comments = self.comments.get(detail.task.id());
            let comments = comments.map_or(&[][..], Vec::as_slice);
            let hold = detail.diff.as_ref().is_some_and(|diff| diff.seen);
            let asking = self.asking.iter().filter(|it| it.0 == *detail.task.id());
            let asking = Vec::from_iter(asking.map(|it| it.1.clone()));
            detail.show_diff(hold, &self.wake);
            detail.mark_diff(comments, asking);
        }
    }

    /// Rings once for the tasks that have just come to need a person.
    fn alert<'a>(&mut self, changed: impl Iterator<Item = &'a Row>) {
        let news = changed.filter(|row| {
            let before = self.board.get(&row.id);
            let was_at_work = before.is_some_and(|old| old.status.is_busy());
            match is_thrashing(row) {
                true => before.is_some_and(|old| !old.trend.kind.is_thrash()),
                false => was_at_work && wants_person(row),
            }
        });
        let news = news.map(|row| match is_thrashing(row) {
            true => format!("{} is thrashing: {}", row.id, row.trend.reason),
            false => format!("{}: {}", row.id, row.summary),
        });
        let news = news.collect::<Vec<_>>().join("; ");
        if !news.is_empty() && self.settings.bell {
            self.effects.push(Effect::Alert(news));
        }
    }

    fn tell(&mut self, text: impl Into<String>) {
        let (text, until) = (text.into(), self.now.checked_add(NOTICE_TIME).ok());
        self.notice = Some(Notice { text, until });
    }

    /// The selected task, for a key that needs one.
    fn detail(&mut self) -> Result<&mut Detail, String> {
        let why = match (self.board.selected(), &self.unreadable) {
            (None, _) => "There is no task to do that to",
            (Some(row), _) if is_missing(row) => &row.summary,
            (_, Some(why)) => why,
            _ => "The task is still loading",
        };
        self.detail.as_mut().ok_or_else(|| why.to_owned())
    }

    /// The selected task is on its way, and keys should wait for it.
    pub fn is_loading(&self) -> bool {
        self.loading
    }

    /// What must be done now. Call it after drawing too: the layout decides what to load.
    pub fn effects(&mut self) -> Vec<Effect> {
        let running = self.board.on_screen().filter(|row| is_moving(row));
        let running: Vec<_> = running.map(|row| row.id.clone()).collect();
        if running != self.watched {
            self.watched.clone_from(&running);
            self.effects.push(Effect::Watch(running));
        }
        let shows_files = |row: &&Row| {
            !row.status.has_ended() && (self.tab == Tab::Diff || row.status == Status::Ready)
        };
        let followed = self.board.selected().filter(shows_files);
        let followed = followed.map(|row| (row.id.clone(), row.updated_at));
        if followed != self.followed {
            self.effects
                .push(Effect::Follow(followed.clone().map(|it| it.0)));
            self.followed = followed;
        }
        let ready = self
            .board
            .on_screen()
            .filter(|row| row.status == Status::Ready);
        let ready = Vec::from_iter(ready.map(|row| row.id.clone()));
        if ready != self.checked && self.presence.typed == 0 {
            self.checked.clone_from(&ready);
            self.effects.push(Effect::Check(ready));
        }
        let log = self.detail.as_mut().and_then(|detail| detail.log.as_mut());
        (self.effects).extend(log.and_then(|log| log.request()).map(Effect::Read));
        std::mem::take(&mut self.effects)
    }

    /// How long the screen stays true if nothing happens.
    pub fn next_tick(&self) -> Option<Duration> {
        let selected = self.board.selected().filter(|_| self.opened);
        if self.board.on_screen().chain(selected).any(is_moving) {
            return Some(TICK);
        }
        let ages = self
            .board
            .on_screen()
            .next()
            .map(|_| Duration::from_secs(60));
        let notice = self.notice.as_ref().and_then(|notice| notice.until);
        let notice = notice.map(|until| until.duration_since(self.now).unsigned_abs());
        ages.into_iter().chain(notice).min()
    }

    pub fn window_title(&self) -> String {
        self.repositories.header().window_title(self.board.all())
    }

    pub fn wants_mouse(&self) -> bool {
        self.settings.mouse
    }
}
