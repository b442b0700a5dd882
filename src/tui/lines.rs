//! Styled text fitted to columns, and the boxes that it is drawn in.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Clear, Padding, Widget};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme::Theme;
use crate::text::{one_line, printable, truncate};

pub type Text = Line<'static>;

/// Outside text on one line.
pub fn safe(text: &str, style: Style) -> Span<'static> {
    Span::styled(one_line(text), style)
}

/// Outside text, wrapped, with every row indented.
pub fn paragraphs(text: &str, style: Style, indent: usize, width: usize) -> Vec<Text> {
    let text = printable(text).replace('\t', "    ");
    let margin = || Span::raw(" ".repeat(indent));
    let rows = |line: &str| hanging(vec![margin()], Span::styled(line, style).into(), width);
    text.lines().flat_map(rows).collect()
}

/// `body` wrapped to the right of `label`.
pub fn hanging(label: Vec<Span<'static>>, body: Line<'_>, width: usize) -> Vec<Text> {
    let indent: usize = label.iter().map(Span::width).sum();
    let mut label = Some(label);
    let mut rows = wrap(&body, width.saturating_sub(indent));
    for row in &mut rows {
        let blank = || vec![Span::raw(" ".repeat(indent))];
        row.spans.splice(..0, label.take().unwrap_or_else(blank));
    }
    rows
}

/// Breaks between words, and inside a word that is wider than a row. Gives at least one row.
pub fn wrap(line: &Line<'_>, width: usize) -> Vec<Text> {
    let width = width.max(2);
    let mut rows = vec![Text::default()];
    let mut used = 0;
    for span in &line.spans {
        let style = line.style.patch(span.style);
        for word in span.content.split_inclusive(' ') {
            let pieces = match word.trim_end().width() > width {
                true => word.graphemes(true).collect(),
                false => vec![word],
            };
            for piece in pieces {
                let needed = piece.trim_end().width();
                if needed > 0 && used + needed > width {
                    rows.push(Text::default());
                    used = 0;
                }
                used += piece.width();
                let last = rows.len() - 1;
                match rows[last].spans.last_mut() {
                    Some(open) if open.style == style => open.content.to_mut().push_str(piece),
                    _ => rows[last].push_span(Span::styled(piece.to_owned(), style)),
                }
            }
        }
    }
    rows
}

/// Exactly `width` columns: padded, or cut with an ellipsis.
pub fn fit(line: impl Into<Text>, width: usize) -> Text {
    let line = line.into();
    let mut room = width;
    let too_wide = line.width() > width;
    let mut spans = Vec::with_capacity(line.spans.len() + 1);
    for mut span in line.spans {
        let cut = too_wide && span.width() >= room;
        if cut {
            span.content = truncate(&format!("{} ", span.content), room).into();
        }
        room = room.saturating_sub(span.width());
        spans.push(span.patch_style(line.style));
        if cut {
            break;
        }
    }
    spans.push(Span::raw(" ".repeat(room)));
    spans.into()
}

/// `left`, cut if it must be, with `right` against the right edge.
pub fn spread(left: impl Into<Text>, right: impl Into<Text>, width: usize) -> Text {
    let right = right.into();
    let gap = usize::from(right.width() > 0);
    let mut line = fit(left, width.saturating_sub(right.width() + gap));
    line.push_span(" ".repeat(gap));
    line.extend(right.spans);
    line
}

/// Restyles the spans' text wherever it holds `needle`, whatever the case of its ASCII letters.
pub fn mark(line: &Text, needle: &str, style: Style) -> Text {
    let needle = needle.to_ascii_lowercase();
    let whole = line.to_string().to_ascii_lowercase();
    let hits = whole.match_indices(&needle).filter(|_| !needle.is_empty());
    let hits: Vec<_> = hits.map(|(at, hit)| at..at + hit.len()).collect();
    if hits.is_empty() {
        return line.clone();
    }
    let mut at = 0;
    let mut spans = Vec::new();
    for span in &line.spans {
        for grapheme in span.content.graphemes(true) {
            let hit = hits.iter().any(|hit| hit.contains(&at));
            let style = if hit { style } else { span.style };
            spans.push(Span::styled(grapheme.to_owned(), style));
            at += grapheme.len();
        }
    }
    spans.into()
}

pub fn draw<'a>(lines: impl IntoIterator<Item = &'a Text>, area: Rect, buf: &mut Buffer) {
    for (line, row) in lines.into_iter().zip(area.rows()) {
        line.render(row, buf);
    }
}

pub fn frame(focused: bool, theme: &Theme) -> Block<'static> {
    let style = match focused {
        true => theme.border_focused,
        false => theme.border,
    };
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .title_style(Style::reset().patch(theme.text))
}

/// Draws a box in the middle of the screen, with room for `rows` if they fit, and gives its inside.
pub fn popup(
    title: &str,
    hints: Text,
    (columns, rows): (u16, usize),
    buf: &mut Buffer,
    theme: &Theme,
) -> Rect {
    let screen = buf.area;
    let width = popup_width(columns, screen) + 4;
    let height = u16::try_from(rows + 2).unwrap_or(u16::MAX);
    let x = screen.width.saturating_sub(width) / 2;
    let y = screen.height.saturating_sub(height) / 3;
    let area = Rect::new(x, y, width, height).intersection(screen);
    let title = truncate(&one_line(title), usize::from(width).saturating_sub(6));
    let block = frame(true, theme)
        .style(theme.text)
        .padding(Padding::horizontal(1))
        .title(Span::styled(format!(" {title} "), theme.strong))
        .title_bottom(hints);
    let inside = block.inner(area);
    for cell in &mut buf.content {
        cell.set_style(Style::reset().patch(theme.text).patch(theme.border));
    }
    Clear.render(area, buf);
    block.render(area, buf);
    inside
}

/// The columns inside a popup that would like `columns`.
pub fn popup_width(columns: u16, screen: Rect) -> u16 {
    columns.min(screen.width.saturating_sub(8))
}

/// Moves `top` as little as it can to show the rows `wanted`, and no blank rows after `total`.
pub fn reveal(top: usize, wanted: std::ops::Range<usize>, height: usize, total: usize) -> usize {
    let top = top.max(wanted.end.saturating_sub(height)).min(wanted.start);
    top.min(total.saturating_sub(height))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_prefers_spaces_and_counts_columns() {
        let rows = wrap(&"one two 重试上传上".into(), 7);
        let rows: Vec<_> = rows.iter().map(ToString::to_string).collect();
        assert_eq!(rows, ["one two ", "重试上", "传上"]);
    }

    #[test]
    fn a_fitted_line_is_exactly_as_wide_as_asked() {
        let line = || vec![Span::raw("ab"), Span::raw("重试"), Span::raw("c")];
        for width in 0..10 {
            assert_eq!(fit(line(), width).width(), width);
        }
        assert_eq!(fit(line(), 6).to_string(), "ab重… ");
        assert_eq!(fit(line(), 7).to_string(), "ab重试c");
    }
}
