use std::fs;
use std::io::Write;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::style::Color;
use tempfile::NamedTempFile;

use super::pieces::Pieces;
use super::*;

fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn numbered(count: usize) -> NamedTempFile {
    let lines = (1..=count).map(|n| format!("line \x1b[31m{n}\x1b[0m\n"));
    file(lines.collect::<String>().as_bytes())
}

fn settle(view: &mut LogView) -> (Buffer, Result<(), String>) {
    let area = Rect::new(0, 0, 12, 3);
    view.draw(area, &mut Buffer::empty(area), &Theme::default());
    let mut outcome = Ok(());
    while let Some(request) = view.request() {
        outcome = view.receive(&request, Ok(request.read().unwrap()));
    }
    let mut buf = Buffer::empty(area);
    view.draw(area, &mut buf, &Theme::default());
    (buf, outcome)
}

fn shown(view: &mut LogView) -> Vec<String> {
    let (buf, _) = settle(view);
    let row = |y| (0..12).map(|x| buf[(x, y)].symbol()).collect::<String>();
    (0..3).map(|y| row(y).trim_end().to_owned()).collect()
}

#[test]
fn it_follows_until_scrolled_up_and_again_at_the_end() {
    let log = numbered(50);
    let mut appender = fs::OpenOptions::new().append(true).open(&log).unwrap();
    let mut view = LogView::new(log.path().into(), true);
    assert_eq!(shown(&mut view), ["line 48", "line 49", "line 50"]);
    view.scroll(-2);
    assert_eq!(shown(&mut view)[0], "line 46");
    writeln!(appender, "more").unwrap();
    view.refresh();
    assert_eq!(shown(&mut view)[0], "line 46");
    view.scroll(99);
    assert_eq!(shown(&mut view)[2], "more");
    write!(appender, "last").unwrap();
    view.refresh();
    assert_eq!(shown(&mut view)[2], "last");
}

#[test]
fn a_search_sees_through_colours_and_wraps_round() {
    let log = numbered(300);
    let mut view = LogView::new(log.path().into(), true);
    view.search("LINE 20");
    assert_eq!(shown(&mut view)[0], "line 20");
    view.next_match(true);
    assert_eq!(shown(&mut view)[0], "line 200");
    view.next_match(false);
    assert_eq!(shown(&mut view)[0], "line 20");
    view.next_match(false);
    assert_eq!(shown(&mut view)[0], "line 209");
    view.search("absent");
    assert!(settle(&mut view).1.unwrap_err().contains("not in this log"));
}

#[test]
fn colours_stay_and_other_controls_go() {
    let log = file(b"\x1b[31ma\x1b]0;t\x07b\x1b[2Jc\x08\n10%\r99%\r\n\xff\tx\n");
    let mut view = LogView::new(log.path().into(), false);
    assert_eq!(shown(&mut view), ["abc", "99%", "\u{fffd}    x"]);
    assert_eq!(settle(&mut view).0[(0, 0)].fg, Color::Red);
}

#[test]
fn the_end_of_a_huge_line_is_reached_without_reading_it_all() {
    let log = file(b"");
    log.as_file().set_len(1 << 36).unwrap();
    let mut appender = fs::OpenOptions::new().append(true).open(&log).unwrap();
    write!(appender, "\nend").unwrap();
    assert_eq!(shown(&mut LogView::new(log.path().into(), true))[2], "end");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn both_directions_break_a_file_at_the_same_places(
        lengths in prop::collection::vec(prop_oneof![0..3usize, 4094..4098usize, 0..30_000usize], 1..12),
    ) {
        let lines: Vec<_> = lengths.iter().map(|&length| "x".repeat(length)).collect();
        let log = file(lines.join("\n").as_bytes());
        let mut pieces = Pieces::open(log.path()).unwrap();
        let mut start = 0;
        while start < pieces.len {
            let end = start + pieces.at(start).unwrap().len() as u64;
            prop_assert_eq!(pieces.before(end).unwrap(), start);
            start = end;
        }
    }
}

#[test]
fn a_search_can_be_cancelled_while_it_reads() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "hay\nneedle\n").unwrap();
    let mut log = LogView::new(file.path().into(), false);
    log.size = (20, 5);
    log.search("needle");
    let search = log.request().unwrap();
    assert!(search.read().unwrap().hit.is_some());
    log.search("");
    assert_eq!(search.read().unwrap().hit, None);
    assert_eq!(log.position(false), "");
    assert!(log.request().is_some_and(|it| it.search.is_none()));
    assert_eq!(log.receive(&search, Ok(Page::default())), Ok(()));
}
