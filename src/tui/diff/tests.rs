use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crossterm::event::{KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use insta::assert_snapshot;
use ratatui::buffer::Buffer;
use ratatui::style::Modifier;
use unicode_width::UnicodeWidthStr;

use super::Motion::*;
use super::*;
use crate::git::read::sample::Sample;
use crate::review::{Finding, FindingId, Severity};
use crate::tui::theme::{Depth, Theme};

const BEFORE: &str = r#"use std::time::Duration;

/// Sends one request.
pub fn send(client: &Client, request: Request) -> Result<Response> {
    let timeout = Duration::from_secs(30);
    let response = client.execute(request, timeout)?;
    log::debug!("sent");
    Ok(response)
}

pub fn describe(status: u16) -> &'static str {
    match status {
        200 => "ok",
        301 => "moved",
        400 => "bad request",
        401 => "unauthorised",
        403 => "forbidden",
        404 => "missing",
        _ => "failed",
    }
}
"#;

struct Viewer {
    view: DiffView,
    woken: Receiver<()>,
    theme: Theme,
    sample: Sample,
}

impl Viewer {
    /// Nothing has been polled yet.
    fn opening(sample: Sample, from: CommitId, to: CommitId) -> Self {
        let (wake, woken) = channel();
        let common_dir = sample.common_dir();
        let source = Source {
            merge_bases: None,
            common_dir,
            from,
            to,
        };
        Self {
            view: DiffView::open(source, Arc::new(move || wake.send(()).unwrap_or(()))),
            woken,
            theme: Theme::default(),
            sample,
        }
    }

    fn of(before: impl Fn(&Sample), after: impl Fn(&Sample)) -> Self {
        let sample = Sample::new();
        before(&sample);
        let from = sample.commit();
        after(&sample);
        let to = sample.commit();
        Self::opening(sample, from, to).loaded()
    }

    fn of_file(name: &str, old: impl AsRef<[u8]>, new: impl AsRef<[u8]>) -> Self {
        Self::of(|s| s.write(name, &old), |s| s.write(name, &new))
    }

    fn loaded(mut self) -> Self {
        self.until(|viewer| viewer.view.state != LoadState::Loading);
        self
    }

    /// Polls only after a wake, as the dashboard does.
    fn until(&mut self, done: impl Fn(&mut Self) -> bool) {
        while !done(self) {
            self.woken.recv_timeout(Duration::from_secs(120)).unwrap();
            self.view.poll();
        }
    }

    fn frame(&mut self, width: u16, height: u16) -> Buffer {
        let mut buf = Buffer::empty(Rect::new(0, 0, width, height));
        self.view.render(buf.area, &mut buf, &self.theme);
        self.theme.finish(&mut buf);
        buf
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let buf = self.frame(width, height);
        let line = |y| {
            let mut line = String::new();
            while line.width() < width.into() {
                line += buf[(line.width() as u16, y)].symbol();
            }
            assert_eq!(line.width(), usize::from(width), "{line}");
            line.trim_end().to_owned() + "\n"
        };
        (0..height).map(line).collect()
    }

    fn shows(&mut self, text: &str) -> bool {
        self.screen(80, 24).contains(text)
    }

    fn at(&self) -> String {
        let place = self.view.cursor().unwrap();
        format!(
            "{}:{}{}",
            place.file,
            if place.removed { "-" } else { "" },
            place.line.unwrap()
        )
    }

    fn after(&mut self, command: Motion) -> String {
        self.view.apply(command).unwrap();
        self.at()
    }
}

fn finding(id: u32, severity: Severity, place: (&str, u32), title: &str) -> FindingMark {
    FindingMark {
        id: FindingId(id),
        finding: Finding {
            severity,
            title: title.to_owned(),
            detail: None,
            file: Some(place.0.to_owned()),
            line: Some(place.1),
            criterion: None,
        },
        status: None,
        open: true,
    }
}

fn retry() -> Viewer {
    let before = |sample: &Sample| {
        sample.write("src/send.rs", BEFORE);
        sample.write("Cargo.lock", "version = 3\n");
    };
    let after = |sample: &Sample| {
        let retried = "    // A dropped connection is worth another try.\n    let response = retry(3, || client.execute(request.clone(), timeout)).context(\"sending\")?;";
        let text = BEFORE.replace(
            "    let response = client.execute(request, timeout)?;",
            retried,
        );
        sample.write(
            "src/send.rs",
            text.replace("(30)", "(10)").replace("failed", "error"),
        );
        sample.write("Cargo.lock", "version = 4\n");
        sample.write("src/wait.rs", "pub const PAUSE_MS: u64 = 200;\n");
    };
    let mut viewer = Viewer::of(before, after);
    let mut repeated = finding(
        1,
        Severity::Critical,
        ("./src/send.rs", 7),
        "A POST is sent twice",
    );
    repeated.finding.detail = Some("A request that timed out may have been carried out, so sending it again can charge a card twice.".into());
    repeated.status = Some("returned".into());
    let stray = finding(
        2,
        Severity::Nit,
        ("README.md", 4),
        "Retries are not mentioned",
    );
    viewer.view.jump("src/send.rs", Some(5)).unwrap();
    let comment = Comment {
        kind: crate::store::CommentKind::Change,
        place: viewer.view.cursor().unwrap(),
        text: "Keep 30 seconds".into(),
    };
    viewer.view.set_marks(Marks {
        findings: vec![repeated, stray],
        comments: vec![comment],
        ..Marks::default()
    });
    viewer.view.apply(Top).unwrap();
    viewer
}

fn numbered(lines: usize) -> String {
    (1..=lines).map(|n| format!("line {n}\n")).collect()
}

#[test]
fn a_change_with_findings() {
    let mut viewer = retry();
    assert_snapshot!("unified_80x24", viewer.screen(80, 24));
    assert_snapshot!("unified_160x45", viewer.screen(160, 45));
    viewer.view.apply(ToggleSplit).unwrap();
    assert_snapshot!("split_160x45", viewer.screen(160, 45));
    viewer.view.apply(ToggleWrap).unwrap();
    viewer.view.jump("send.rs", None).unwrap();
    viewer.theme = Theme::standard(Depth::NoColour, true);
    assert_snapshot!("split_ascii_80x24", viewer.screen(80, 24));
}

#[test]
fn files_are_shown_for_what_they_are() {
    let before = |sample: &Sample| {
        sample.write("ci/deploy.sh", "true\n");
        sample.write("docs/old.md", numbered(20));
        sample.write("logo.png", b"\0PNG");
        sample.write("tests/cart.rs", "#[test]\nfn adds() {}\n");
        sample.write("tax.py", "def test_rate(): pass\nRATE = 1\n");
        sample.submodule("vendor", &"a".repeat(40));
    };
    let after = |sample: &Sample| {
        let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
        std::fs::set_permissions(sample.root().join("ci/deploy.sh"), executable).unwrap();
        sample.git(&["mv", "docs/old.md", "docs/new.md"]);
        sample.write("logo.png", [0; 2_400]);
        sample.remove("tests/cart.rs");
        sample.write("tax.py", "RATE = 1");
        sample.write("empty", "");
        std::os::unix::fs::symlink("../secrets", sample.root().join("link")).unwrap();
        sample.submodule("vendor", &"b".repeat(40));
    };
    let mut viewer = Viewer::of(before, after);
    viewer.view.set_marks(Marks {
        protected: vec!["ci/".into()],
        ..Marks::default()
    });
    assert_snapshot!("kinds_80x24", viewer.screen(80, 24));
    assert_snapshot!("kinds_160x45", viewer.screen(160, 45));
}

fn hostile() -> Viewer {
    let mut text = "\x1b]0;title\x07\x1b[2J\nif \u{202e}admin\n\ta\tb\n"
        .as_bytes()
        .to_vec();
    text.extend(b"caf\xe9\nends\r\n");
    text.extend(format!("a{}👩‍💻\n{}needle\n", "字".repeat(40), "x".repeat(1 << 20)).bytes());
    let mut viewer = Viewer::of_file("a\x1b[31m\n.txt", "ends\n", text);
    viewer.view.set_marks(Marks {
        findings: vec![finding(
            1,
            Severity::Nit,
            ("\x1b[2Jb", 1),
            "a\x1b[2J\u{202e}b",
        )],
        ..Marks::default()
    });
    viewer
}

#[test]
fn hostile_text_keeps_the_layout() {
    let mut viewer = hostile();
    assert_snapshot!("hostile_80x24", viewer.screen(80, 24));
    for _ in ["wrapped", "not wrapped"] {
        viewer.view.search("NEEDLE").unwrap_err();
        viewer.view.search("needle").unwrap();
        assert!(viewer.shows("xxneedle") || viewer.shows("↪ needle"));
        viewer.view.apply(ToggleWrap).unwrap();
    }
}

#[test]
fn every_command_is_safe_at_any_size() {
    let commands = [
        Down,
        NextHunk,
        ToggleSplit,
        Right,
        PageDown,
        ToggleFiles,
        NextFinding,
        Toggle,
        Bottom,
        ToggleWrap,
        Right,
        Up,
        Left,
        Toggle,
        HalfPageUp,
        NextFile,
        PreviousHunk,
        Top,
    ];
    for mut viewer in [hostile(), retry()] {
        for (width, height) in [0, 1, 2, 3, 5, 9, 14, 23, 61]
            .map(|w| [0, 1, 2, 7].map(|h| (w, h)))
            .concat()
        {
            for command in commands {
                viewer.view.apply(command).ok();
                let screen = viewer.screen(width, height).replace('\n', "");
                assert!(!screen.contains(|c: char| c.is_control() || c == '\u{202e}'));
            }
        }
    }
}

#[test]
fn moving_by_hunk_file_finding_and_match() {
    let mut viewer = retry();
    viewer.screen(80, 24);
    viewer.view.apply(NextHunk).unwrap();
    assert_eq!(viewer.view.cursor(), None, "the folded lock file is a stop");
    assert_eq!(viewer.after(NextHunk), "src/send.rs:-5");
    assert_eq!(viewer.after(NextHunk), "src/send.rs:-19");
    assert_eq!(viewer.after(NextHunk), "src/wait.rs:1");
    assert_eq!(
        viewer.view.apply(NextHunk).unwrap_err(),
        "There is no change below this"
    );
    assert_eq!(viewer.after(PreviousFinding), "src/send.rs:7");
    viewer.view.apply(ToggleSplit).unwrap();
    viewer.screen(80, 24);
    assert_eq!(viewer.at(), "src/send.rs:7", "a new layout keeps the place");

    viewer.view.search("version").unwrap();
    assert_eq!(viewer.at(), "Cargo.lock:1");
    assert!(viewer.shows("version = 4"), "a match unfolds its file");
}

#[test]
fn findings_and_jumps_reach_unchanged_lines() {
    let mut viewer = Viewer::of_file("a.txt", numbered(200), numbered(201));
    viewer.view.set_marks(Marks {
        findings: vec![
            finding(
                1,
                Severity::Nit,
                ("/tmp/tree/a.txt", 50),
                "Far from the change",
            ),
            finding(2, Severity::Nit, ("a.txt", 999), "Past the end"),
        ],
        ..Marks::default()
    });
    assert!(viewer.shows("line 50\n   ┃ F1 NIT  Far from the change"));
    assert!(viewer.shows("Past the end · a.txt:999"));
    viewer.view.jump("a.txt", Some(120)).unwrap();
    assert_eq!(viewer.view.cursor().unwrap().text, "line 120");
    assert_eq!(
        viewer.view.jump("b.txt", None).unwrap_err(),
        "b.txt is not in this diff"
    );
}

#[test]
fn a_jump_waits_for_its_file_and_a_long_diff_scrolls_to_its_end() {
    let sample = Sample::new();
    let from = sample.commit();
    sample.write("big.txt", numbered(50_000));
    let to = sample.commit();
    let mut viewer = Viewer::opening(sample, from, to);
    assert!(viewer.shows("Loading the diff"));
    viewer.view.jump("big.txt", Some(40_000)).unwrap();
    let mut viewer = viewer.loaded();
    assert!(viewer.shows("40000 + line 40000"));
    assert_eq!(viewer.after(PageDown), "big.txt:40022");
    assert_eq!(viewer.after(Bottom), "big.txt:50000");
    assert!(viewer.screen(80, 24).ends_with("line 50000\n"));
}

#[test]
fn the_mouse_selects_reveals_and_scrolls() {
    let mut viewer = Viewer::of_file("a.txt", numbered(200), numbered(201));
    let mouse = |viewer: &mut Viewer, kind, row| {
        viewer.screen(80, 24);
        let modifiers = KeyModifiers::NONE;
        assert!(viewer.view.mouse(MouseEvent {
            kind,
            column: 9,
            row,
            modifiers
        }));
    };
    assert!(viewer.shows("197 unchanged lines"));
    mouse(&mut viewer, MouseEventKind::Down(MouseButton::Left), 2);
    mouse(&mut viewer, MouseEventKind::Down(MouseButton::Left), 8);
    assert_eq!(viewer.at(), "a.txt:7");
    assert!(viewer.shows("157 unchanged lines") && viewer.shows("line 2\n"));
    mouse(&mut viewer, MouseEventKind::ScrollDown, 8);
    assert!(!viewer.shows("line 2\n"));
}

#[test]
fn colours_follow_the_first_screen() {
    let mut viewer = Viewer::of_file("a.toml", "wait = 30\n", "wait = 10 # seconds\n");
    let first = viewer.frame(80, 24);
    let cell = |buf: &Buffer, symbol: &str| {
        let row = (11..80).map(|x| &buf[(x, 3)]);
        row.clone()
            .find(|cell| cell.symbol() == symbol)
            .unwrap()
            .clone()
    };
    assert!(!cell(&first, "#").modifier.contains(Modifier::ITALIC));
    viewer.until(|v| {
        cell(&v.frame(80, 24), "#")
            .modifier
            .contains(Modifier::ITALIC)
    });

    let mut viewer = Viewer::of_file("a.txt", "wait = 30\n", "wait = 10\n");
    let frame = viewer.frame(80, 24);
    assert!(cell(&frame, "1").modifier.contains(Modifier::REVERSED));
    assert!(!cell(&frame, "w").modifier.contains(Modifier::REVERSED));
}

#[test]
fn the_reviewers_own_lines_are_marked() {
    let sample = Sample::new();
    let base = sample.commit();
    sample.write("a.txt", "made\n");
    let made = sample.commit();
    sample.write("a.txt", "made\nrepaired\n");
    let repaired = sample.commit();
    let mut viewer = Viewer::opening(sample, base, repaired.clone());
    viewer.view.set_marks(Marks {
        reviewer_edits: vec![(made, repaired)],
        ..Marks::default()
    });
    viewer.until(|viewer| viewer.shows("+✎repaired"));
    assert!(viewer.shows("+ made") && viewer.shows("1 line by the reviewer"));
}

#[test]
fn a_diff_with_an_unreadable_part_has_failed() {
    let Viewer { view, sample, .. } = Viewer::of_file("a.txt", "old\n", "new\n");
    let Source { from, to, .. } = view.source().clone();
    let blob = sample.git(&["rev-parse", "HEAD:a.txt"]);
    sample.remove(&format!(".git/objects/{}/{}", &blob[..2], &blob[2..]));
    let mut viewer = Viewer::opening(sample, from.clone(), to).loaded();
    assert!(matches!(viewer.view.load_state(), LoadState::Failed(why) if why.contains("a.txt")));
    assert!(viewer.shows("✗ incomplete"));

    let mut viewer = Viewer::opening(viewer.sample, from, "1".repeat(40).into()).loaded();
    assert!(viewer.shows("The diff did not load"));
}
