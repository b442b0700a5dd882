//! What commands, searches, jumps and the mouse do.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::cells::cells;
use super::layout::around;
use super::marks::NoteKind;
use super::rows::Row;
use super::search::Query;
use super::{DiffView, LoadState, Placement, Side};
use crate::text::one_line;

/// How many hidden lines one request shows at each end of a gap.
const REVEAL: usize = 20;
const WHEEL: isize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    Up,
    Down,
    HalfPageUp,
    HalfPageDown,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Left,
    Right,
    NextHunk,
    PreviousHunk,
    NextFile,
    PreviousFile,
    NextFinding,
    PreviousFinding,
    NextMatch,
    PreviousMatch,
    /// Shows the unchanged lines under the cursor, goes to the file that it is on in the list, or
    /// else folds or unfolds the file.
    Toggle,
    ToggleSplit,
    ToggleWrap,
    ToggleFiles,
}

type Outcome = Result<(), String>;

/// A row among all of a file's rows, folded or not; `None` is the opening.
type Spot = (Option<usize>, usize);

impl DiffView {
    /// The error says why the command cannot act.
    pub fn apply(&mut self, command: Motion) -> Outcome {
        (self.notice, self.pending) = (None, None);
        if self.document.len() == 0 {
            return Err(match &self.state {
                LoadState::Loading => "The diff is still loading".to_owned(),
                LoadState::Loaded => "Nothing has changed".to_owned(),
                LoadState::Failed(reason) => format!("The diff did not load: {reason}"),
            });
        }
        let rows = &self.screen.rows;
        let page = (rows.last().zip(rows.first())).map_or(1, |(last, first)| last - first);
        let page = page.max(1).cast_signed();
        match command {
            Motion::Up => self.step(-1),
            Motion::Down => self.step(1),
            Motion::HalfPageUp => self.scroll(-(page + 1) / 2),
            Motion::HalfPageDown => self.scroll((page + 1) / 2),
            Motion::PageUp => self.scroll(-page),
            Motion::PageDown => self.scroll(page),
            Motion::Top => self.go(0, Placement::Top),
            Motion::Bottom => self.go(self.document.len() - 1, Placement::Visible),
            Motion::Left => self.skip = self.skip.saturating_sub(self.sideways()),
            Motion::Right if self.screen.cut_off => self.skip += self.sideways(),
            Motion::Right => return Err("No line goes on further to the right".to_owned()),
            Motion::NextHunk => return self.hunk(true),
            Motion::PreviousHunk => return self.hunk(false),
            Motion::NextFile => return self.file(true),
            Motion::PreviousFile => return self.file(false),
            Motion::NextFinding => return self.finding(true),
            Motion::PreviousFinding => return self.finding(false),
            Motion::NextMatch => return self.hit(true, false),
            Motion::PreviousMatch => return self.hit(false, false),
            Motion::Toggle => return self.toggle(),
            Motion::ToggleSplit => self.split = Some(!self.document.layout.split),
            Motion::ToggleWrap => (self.wrap, self.skip) = (!self.wrap, 0),
            Motion::ToggleFiles => self.list = Some(self.screen.list.is_empty()),
        }
        Ok(())
    }

    /// Goes to the first match at or after the cursor. An empty query ends the search.
    pub fn search(&mut self, query: &str) -> Outcome {
        self.query = Query::new(query);
        match self.query {
            Some(_) => self.hit(true, true),
            None => Ok(()),
        }
    }

    /// Goes to a line (from 1) of the new file, changed or not. Waits for the file to load.
    pub fn jump(&mut self, path: &str, line: Option<u32>) -> Outcome {
        let found = self.document.file_named(path);
        let waits = match found {
            Some(file) => self.document.files[file].is_loading(),
            None => !self.document.is_listed && self.state == LoadState::Loading,
        };
        if waits {
            self.loader.prefer(found.unwrap_or(0));
            self.pending = Some((path.to_owned(), line));
            return Ok(());
        }
        let file = found.ok_or_else(|| format!("{} is not in this diff", one_line(path)))?;
        let length = self.document.files[file].lines().map_or(0, |d| d.new.len());
        let line = line.and_then(|line| (line as usize).min(length).checked_sub(1));
        let Some(line) = line else {
            self.go_into((Some(file), 0), Placement::Top);
            return Ok(());
        };
        self.edit(|document| document.reveal(file, around(line..line + 1)));
        let shows = |row: &Row| matches!(row, Row::Line(at) if at.on(Side::New) == Some(line));
        let offset = self.document.files[file].rows.iter().position(shows);
        self.go_into((Some(file), offset.unwrap_or(0)), Placement::High);
        Ok(())
    }

    /// True if the event changed anything. Positions are the screen's, as in `render`'s area.
    pub fn mouse(&mut self, event: MouseEvent) -> bool {
        let at = Position::new(event.column, event.row);
        let (in_list, in_body) = (self.screen.list.contains(at), self.screen.body.contains(at));
        if self.document.len() == 0 || !(in_list || in_body) {
            return false;
        }
        match event.kind {
            MouseEventKind::ScrollDown if in_list => return self.file(true).is_ok(),
            MouseEventKind::ScrollUp if in_list => return self.file(false).is_ok(),
            MouseEventKind::ScrollDown => self.scroll(WHEEL),
            MouseEventKind::ScrollUp => self.scroll(-WHEEL),
            MouseEventKind::ScrollLeft => return self.apply(Motion::Left).is_ok(),
            MouseEventKind::ScrollRight => return self.apply(Motion::Right).is_ok(),
            MouseEventKind::Down(MouseButton::Left) if in_list => {
                let file = self.screen.first_listed + usize::from(at.y - self.screen.list.y);
                if file < self.document.files.len() {
                    self.go(self.document.start_of(Some(file)), Placement::Top);
                }
            }
            MouseEventKind::Down(MouseButton::Left) => {
                let line = usize::from(at.y - self.screen.body.y);
                let Some(&row) = self.screen.rows.get(line) else {
                    return false;
                };
                self.go(row, Placement::Visible);
                let row = self.document.row(row);
                if matches!(
                    row,
                    Row::Header | Row::Gap(_) | Row::Listed(_) | Row::Unlisted(_)
                ) {
                    self.toggle().ok();
                }
            }
            _ => return false,
        }
        true
    }

    /// Wrapped lines are cut only after many rows, so they move by nearly that much.
    fn sideways(&self) -> usize {
        let third = usize::from(self.screen.body.width / 3).max(1);
        if self.wrap {
            third * self.most_wraps()
        } else {
            third
        }
    }

    fn go(&mut self, row: usize, placement: Placement) {
        self.cursor = row.min(self.document.len().saturating_sub(1));
        self.placement = placement;
        if *self.document.row(self.cursor) == Row::Blank {
            self.cursor = self.cursor.saturating_sub(1);
        }
    }

    fn go_into(&mut self, (file, offset): Spot, placement: Placement) {
        if let Some(file) = file.filter(|_| offset > 0) {
            self.edit(|document| document.files[file].folded = false);
        }
        self.skip = 0;
        self.go(self.document.start_of(file) + offset, placement);
    }

    fn step(&mut self, by: isize) {
        let row = self.cursor.saturating_add_signed(by);
        let past_blank = by > 0 && *self.document.row(row) == Row::Blank;
        self.go(row + usize::from(past_blank), Placement::Visible);
    }

    fn scroll(&mut self, by: isize) {
        self.top = self.top.saturating_add_signed(by);
        self.step(by);
    }

    fn toggle(&mut self) -> Outcome {
        match (
            self.document.row(self.cursor).clone(),
            self.document.file_at(self.cursor),
        ) {
            (Row::Listed(file), _) => self.go(self.document.start_of(Some(file)), Placement::Top),
            (Row::Unlisted(_), _) => self.list = Some(true),
            (Row::Gap(lines), Some(file)) => self.edit(|document| {
                document.reveal(file, lines.start..lines.end.min(lines.start + REVEAL));
                document.reveal(
                    file,
                    lines.start.max(lines.end.saturating_sub(REVEAL))..lines.end,
                );
            }),
            (_, Some(file)) => self.edit(|document| document.files[file].folded ^= true),
            (_, None) => return Err("There is nothing to fold here".to_owned()),
        }
        Ok(())
    }

    fn hunk(&mut self, forward: bool) -> Outcome {
        let starts = |row: &usize| match self.document.row(*row) {
            Row::Line(line) => line.starts_change,
            // A change that shows no lines must not be stepped over.
            Row::Header => self.document.file_at(*row).is_some_and(|file| {
                let file = &self.document.files[file];
                file.folded || file.lines().is_none_or(|diff| diff.changes.is_empty())
            }),
            _ => false,
        };
        let row = self.beyond(forward, starts, "change")?;
        self.go(row, Placement::High);
        Ok(())
    }

    fn file(&mut self, forward: bool) -> Outcome {
        let is_header = |row: &usize| *self.document.row(*row) == Row::Header;
        let row = self.beyond(forward, is_header, "file")?;
        self.go(row, Placement::Top);
        Ok(())
    }

    fn beyond(
        &self,
        forward: bool,
        wanted: impl Fn(&usize) -> bool,
        what: &str,
    ) -> Result<usize, String> {
        let (found, way) = match forward {
            true => ((self.cursor + 1..self.document.len()).find(wanted), "below"),
            false => ((0..self.cursor).rev().find(wanted), "above"),
        };
        found.ok_or_else(|| format!("There is no {what} {way} this"))
    }

    fn finding(&mut self, forward: bool) -> Outcome {
        let notes = &self.document.notes;
        let found = self.around(forward, false, |_, row| {
            let Row::Note(row) = row else { return None };
            (row.part == 0 && notes[row.note].kind != NoteKind::Comment).then_some(())
        });
        let (spot, ()) = found.ok_or("This diff has no findings")?;
        self.go_into(spot, Placement::High);
        Ok(())
    }

    fn hit(&mut self, forward: bool, from_here: bool) -> Outcome {
        let query = self.query.as_ref().ok_or("Nothing has been searched for")?;
        let found = self.around(forward, from_here, |file, row| {
            let file = file.map(|file| &self.document.files[file]);
            let text = match row {
                Row::Line(line) => {
                    let diff = file?.lines()?;
                    return [Side::New, Side::Old].into_iter().find_map(|side| {
                        let text = side.of(diff).line(line.on(side)?);
                        let before = &text[..query.first(text)?];
                        Some(cells(before).map(|cell| cell.width).sum())
                    });
                }
                Row::Header => &file?.name,
                Row::Note(note) => &note.text,
                _ => return None,
            };
            query.first(text.as_bytes()).map(|_| 0_usize)
        });
        let (spot, column) = found.ok_or_else(|| match self.state {
            LoadState::Loading => format!("No \"{}\" in what has loaded", one_line(&query.text)),
            _ => format!("No \"{}\" in this diff", one_line(&query.text)),
        })?;
        self.go_into(spot, Placement::High);
        if column >= 2 * self.sideways() / if self.document.layout.split { 2 } else { 1 } {
            self.skip = column.saturating_sub(self.sideways() / 2);
        }
        Ok(())
    }

    /// The nearest row that `test` accepts, in folded files too, going round at the ends.
    fn around<T>(
        &self,
        forward: bool,
        from_here: bool,
        test: impl Fn(Option<usize>, &Row) -> Option<T>,
    ) -> Option<(Spot, T)> {
        let document = &self.document;
        let file = document.file_at(self.cursor);
        let here = (file, self.cursor - document.start_of(file));
        let files = document.files.iter().enumerate();
        let parts = [(None, &document.opening)].into_iter();
        let parts = parts.chain(files.map(|(index, file)| (Some(index), &file.rows)));
        let all = parts.flat_map(|(file, rows)| {
            let rows = rows.iter().enumerate();
            rows.map(move |(offset, row)| ((file, offset), row))
        });
        let is_early = |spot: Spot| spot < here || (spot == here && forward && !from_here);
        let late = all.clone().filter(|(spot, _)| !is_early(*spot));
        let mut ring = late.chain(all.filter(|(spot, _)| is_early(*spot)));
        let accept = |(spot, row): (Spot, &Row)| Some((spot, test(spot.0, row)?));
        match forward {
            true => ring.find_map(accept),
            false => ring.rev().find_map(accept),
        }
    }
}
