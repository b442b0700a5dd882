//! The diff viewer. It takes commands, not keys, and does its git work and its syntax colouring
//! on threads of its own: call [`DiffView::poll`] after each wake.

mod cells;
mod code;
mod document;
mod draw;
mod file;
mod flags;
mod labels;
mod layout;
mod loader;
mod marks;
mod navigate;
mod rows;
mod search;
mod syntax;
#[cfg(test)]
mod tests;
mod words;

use crate::ids::CommitId;
use std::path::PathBuf;
use std::sync::Arc;

use ratatui::layout::Rect;

pub use crate::store::{Comment, Place};
use document::Document;
use loader::{Loader, Update};
pub use marks::{FindingMark, Marks};
pub use navigate::Motion;
use rows::Row;
use search::Query;
use syntax::Colours;

/// Called from any thread when [`DiffView::poll`] has something to take in.
pub type Wake = Arc<dyn Fn() + Send + Sync>;

/// The change from one commit to another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub common_dir: PathBuf,
    pub from: CommitId,
    pub to: CommitId,
    /// Those of the two, if they differ. What came from the base in between is left out.
    pub merge_bases: Option<(CommitId, CommitId)>,
}

impl Source {
    /// The commit that has the removed lines, or else the others.
    pub fn holder(&self, removed: bool) -> &CommitId {
        if removed { &self.from } else { &self.to }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoadState {
    Loading,
    /// Every file of the change has been read.
    Loaded,
    /// The list or some file could not be read, so what is on screen is not the whole change.
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Side {
    Old,
    New,
}

/// Where the next frame puts the cursor's row.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Placement {
    /// Scroll no more than it takes to see it.
    Visible,
    /// With room to read on below it.
    High,
    Top,
}

/// What the last frame showed where, for paging and for the mouse.
#[derive(Default)]
struct Screen {
    body: Rect,
    /// The document row on each line of `body`.
    rows: Vec<usize>,
    list: Rect,
    first_listed: usize,
    /// Some line on screen goes on past the right edge.
    cut_off: bool,
}

pub struct DiffView {
    source: Source,
    state: LoadState,
    loader: Loader,
    colours: Colours,
    marks: Marks,
    document: Document,
    /// `cursor` and `top` are rows of the document.
    cursor: usize,
    top: usize,
    placement: Placement,
    /// Columns scrolled off to the left.
    skip: usize,
    wrap: bool,
    /// The user's choices; until they are made, the width decides.
    split: Option<bool>,
    list: Option<bool>,
    query: Option<Query>,
    /// A jump that waits for its file to load.
    pending: Option<(String, Option<u32>)>,
    /// Why a jump that had to wait came to nothing.
    notice: Option<String>,
    screen: Screen,
    /// Takes this one's place once it has loaded.
    next: Option<Box<Self>>,
}

impl DiffView {
    /// Returns at once. Dropping the view stops its work.
    pub fn open(source: Source, wake: Wake) -> Self {
        Self {
            loader: Loader::start(source.clone(), wake.clone()),
            colours: Colours::new(wake),
            source,
            state: LoadState::Loading,
            marks: Marks::default(),
            document: Document::default(),
            cursor: 0,
            top: 0,
            placement: Placement::Visible,
            skip: 0,
            wrap: true,
            split: None,
            list: None,
            query: None,
            pending: None,
            notice: None,
            screen: Screen::default(),
            next: None,
        }
    }

    /// Goes over to a later state of the same change, with no blank frame and at the same place.
    /// A change that moves faster than it loads is shown whenever a load ends.
    pub fn move_to(&mut self, source: Source, wake: &Wake) {
        if self.next.is_none() && source != self.source {
            self.next = Some(Box::new(Self::open(source, wake.clone())));
        }
    }

    fn give_way_to(&mut self, mut next: Self) {
        next.set_marks(self.marks.clone());
        next.edit(|document| document.look_like(&self.document));
        [next.cursor, next.top] =
            [self.cursor, self.top].map(|row| next.document.row_like(row, &self.document));
        (next.skip, next.wrap, next.split, next.list) =
            (self.skip, self.wrap, self.split, self.list);
        (next.query, next.screen) = (self.query.take(), Screen::default());
        *self = next;
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    pub fn load_state(&self) -> &LoadState {
        &self.state
    }

    /// Costs only a comparison when nothing differs.
    pub fn set_marks(&mut self, mut marks: Marks) {
        let standing = marks
            .outdated
            .extract_if(.., |it| self.document.still_has(&it.place));
        marks.comments.extend(standing);
        if marks == self.marks {
            return;
        }
        if marks.reviewer_edits != self.marks.reviewer_edits {
            self.loader.trace(marks.reviewer_edits.clone());
        }
        self.edit(|document| document.mark(&marks));
        self.marks = marks;
    }

    /// Takes in what the threads have finished. True if the screen should be drawn again.
    pub fn poll(&mut self) -> bool {
        if let Some(next) = &mut self.next {
            next.poll();
        }
        if let Some(next) = self.next.take_if(|it| it.state != LoadState::Loading) {
            self.give_way_to(*next);
            return true;
        }
        let coloured = self.colours.poll();
        let news = self.loader.poll();
        if news.is_empty() {
            return coloured;
        }
        let (mut state, marks) = (self.state.clone(), self.marks.clone());
        self.edit(|document| {
            for item in news {
                match item {
                    Update::Listed(files) => document.list(files, &marks),
                    Update::Loaded(index, loaded) => document.load(index, loaded),
                    Update::Traced(edits, lines) if edits == marks.reviewer_edits => {
                        document.attribute(lines);
                    }
                    Update::Traced(..) => {}
                    Update::Ended(end) => state = end,
                }
            }
        });
        self.state = state;
        if let Some((file, line)) = self.pending.take() {
            self.notice = self.jump(&file, line).err();
        }
        true
    }

    /// The line under the cursor, or the one that the note under the cursor is about.
    pub fn cursor(&self) -> Option<Place> {
        self.document.place(self.cursor, &self.source)
    }

    /// What a comment made now is about: the place of the comment under the cursor, the line, or
    /// else the file. `None` only while there is no file.
    pub fn comment_place(&self) -> Option<Place> {
        let document = &self.document;
        let first = document.files.first()?;
        let file = match document.row(self.cursor) {
            Row::Note(row) if self.marks.comment(row.note).is_some() => {
                return self.marks.comment(row.note).map(|it| it.place.clone());
            }
            Row::Listed(file) => Some(*file),
            _ => document.file_at(self.cursor),
        };
        self.cursor().or_else(|| {
            Some(Place {
                file: file.map_or(first, |at| &document.files[at]).name.clone(),
                line: None,
                removed: false,
                text: String::new(),
                commit: self.source.to.clone(),
            })
        })
    }

    /// Changes the document, keeping the cursor and the top of the screen on what they showed.
    fn edit(&mut self, change: impl FnOnce(&mut Document)) {
        let anchors = [self.cursor, self.top].map(|row| {
            // The very start stays the start when rows appear above it.
            self.document.anchor(row).filter(|_| row > 0)
        });
        change(&mut self.document);
        self.document.refresh();
        [self.cursor, self.top] = anchors.map(|at| at.map_or(0, |at| self.document.find(&at)));
    }
}
