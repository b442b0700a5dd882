//! The log viewer. It holds one screenful, and says which one it wants next.

mod page;
mod pieces;
#[cfg(test)]
mod tests;

use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::lines::{self, Text};
use super::theme::Theme;
pub use page::{Page, Request};
use page::{Place, Search, Wanted};

const TOOL_CALL: &str = "▸ ";

#[derive(Debug)]
pub struct LogView {
    path: PathBuf,
    /// `None` follows the end.
    top: Option<Place>,
    scroll: isize,
    search: Option<Search>,
    /// Replacing or dropping it cancels the search under way.
    searcher: Arc<()>,
    needle: String,
    hit: Option<u64>,
    size: (usize, usize),
    page: Option<Result<Page, String>>,
    stale: bool,
    /// The read in progress. There is one at a time, and keys pile up meanwhile.
    reading: Option<Request>,
}

impl LogView {
    pub fn new(path: PathBuf, follow: bool) -> Self {
        Self {
            path,
            top: (!follow).then(Place::default),
            scroll: 0,
            search: None,
            searcher: Arc::default(),
            needle: String::new(),
            hit: None,
            size: (0, 0),
            page: None,
            stale: true,
            reading: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_searching(&self) -> bool {
        !self.needle.is_empty()
    }

    pub fn scroll(&mut self, rows: isize) {
        self.scroll += rows;
        self.stale = true;
    }

    pub fn go_to_start(&mut self) {
        (self.top, self.scroll, self.stale) = (Some(Place::default()), 0, true);
    }

    pub fn follow(&mut self) {
        (self.top, self.scroll, self.stale) = (None, 0, true);
    }

    /// The file may have grown.
    pub fn refresh(&mut self) {
        self.stale = true;
    }

    /// Empty text ends the search, even one that is still reading.
    pub fn search(&mut self, text: &str) {
        text.clone_into(&mut self.needle);
        (self.hit, self.searcher) = (None, Arc::default());
        self.reading.take_if(|it| it.search.is_some());
        self.next_match(true);
    }

    pub fn next_match(&mut self, forward: bool) {
        self.search = self.is_searching().then(|| Search {
            text: self.needle.clone(),
            forward,
            after: self.hit,
            wanted: Wanted(Arc::downgrade(&self.searcher)),
        });
        self.stale = true;
    }

    /// The read to start now, if one is due.
    pub fn request(&mut self) -> Option<Request> {
        let (width, height) = self.size;
        if self.reading.is_some() || height == 0 || !mem::take(&mut self.stale) {
            return None;
        }
        self.reading = Some(Request {
            path: self.path.clone(),
            top: self.top,
            scroll: mem::take(&mut self.scroll),
            search: self.search.take(),
            width,
            height,
        });
        self.reading.clone()
    }

    /// Takes a finished read. The error is for a search that found nothing.
    pub fn receive(&mut self, request: &Request, page: Result<Page, String>) -> Result<(), String> {
        if self.reading.take_if(|reading| reading == request).is_none() {
            return Ok(());
        }
        let mut outcome = Ok(());
        if let Ok(page) = &page {
            let moved = request.scroll != 0 || page.hit.is_some();
            // A jump to either end that was made during the read wins over it.
            if moved && self.top == request.top {
                self.top = (!page.at_end || page.hit.is_some()).then_some(page.top);
            }
            if let Some(search) = &request.search {
                self.hit = page.hit;
                if page.hit.is_none() {
                    outcome = Err(format!("{:?} is not in this log", search.text));
                }
            }
        }
        self.page = Some(page);
        outcome
    }

    /// "following", or how far down the screen is.
    pub fn position(&self, live: bool) -> String {
        let searching = self.reading.as_ref().is_some_and(|it| it.search.is_some());
        match &self.page {
            _ if searching || self.search.is_some() => "searching…".to_owned(),
            Some(Ok(_)) if live && self.top.is_none() => "following".to_owned(),
            Some(Ok(page)) if !page.rows.is_empty() => format!("{}%", page.percent),
            _ => String::new(),
        }
    }

    pub fn draw(&mut self, area: Rect, buf: &mut Buffer, theme: &Theme) {
        let size = (usize::from(area.width), usize::from(area.height));
        self.stale |= mem::replace(&mut self.size, size) != size;
        let rows = match &self.page {
            None => Vec::new(),
            Some(Err(error)) => lines::paragraphs(error, theme.bad, 0, size.0),
            Some(Ok(page)) if page.rows.is_empty() => {
                vec![Text::styled("No output.", theme.muted)]
            }
            Some(Ok(page)) => (page.rows.iter())
                .map(|row| lines::mark(&tool_call(row, theme), &self.needle, theme.matched))
                .collect(),
        };
        lines::draw(&rows, area, buf);
    }
}

/// Sets "▸ Edit src/a.rs" apart from an agent's own words.
fn tool_call(row: &Text, theme: &Theme) -> Text {
    let text = row.to_string();
    let Some(call) = text.strip_prefix(TOOL_CALL) else {
        return row.clone();
    };
    let (tool, rest) = call.split_at(call.find(' ').unwrap_or(call.len()));
    Text::from(vec![
        Span::styled(format!("{TOOL_CALL}{tool}"), theme.key),
        Span::styled(rest.to_owned(), theme.muted),
    ])
}
