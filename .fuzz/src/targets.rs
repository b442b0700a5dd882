use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use crate::intake::{self, Backlog};
use crate::remote::link::{self, Broken};
use crate::remote::protocol::{AgentAnswer, Checkup, Message};
use crate::review::{self, FindingId, Severity, Verdict};
use crate::store::{Journal, Store};
use crate::task::{self, Stats};

/// Every reader of an agent's final message.
pub fn review(bytes: &[u8]) {
    let (blocking, criteria) = (Severity::BLOCKING_BY_DEFAULT, ["AC1".to_owned()]);
    let (text, ids) = (String::from_utf8_lossy(bytes), [FindingId(1), FindingId(2)]);
    let _ = (review::read_fixes(&text), review::read_lessons(&text));
    let _ = (
        review::read_rulings(&text, &ids, &ids),
        task::question_in(&text),
    );
    let _ = review::doubtful_prose(bytes, &criteria, &blocking);
    let _ = review::read_restated(bytes, &text, &[], &blocking);
    let clean = review::read(b"Verdict: APPROVE", &[]).unwrap();
    review::dropped_blockers(bytes, &clean, &blocking);
    review::taken_back(&text, &clean, &blocking);
    review::possible_blocker(&text, bytes, &clean, &blocking);
    let Ok(report) = review::read(bytes, &[]) else {
        return;
    };
    let first = review::track(report.clone(), &[], None, FindingId(1));
    let again = review::track(report.clone(), &[&first], None, FindingId(1 << 20));
    assert_eq!(again.findings.len(), first.findings.len());

    // `trend` reads the REVIEW.md that loopdeck wrote, and must not find it cleaner.
    let blockers = |report: &review::Report| {
        let findings = report.findings.iter();
        findings
            .filter(|it| blocking.contains(&it.severity))
            .count()
    };
    if let Ok(reread) = review::read(review::to_markdown(&first).as_bytes(), &[]) {
        assert!(blockers(&reread) >= blockers(&report).min(1));
        assert!(reread.verdict != Verdict::Approve || report.verdict == Verdict::Approve);
    }
}

/// The first byte chooses the file's name.
pub fn task_file(bytes: &[u8]) {
    let names = [
        "stdin",
        "a.md",
        "a.toml",
        "a.json",
        "a.jsonl",
        "task-1 - A.md",
        "task_001.txt",
    ];
    let Some((choice, bytes)) = bytes.split_first() else {
        return;
    };
    let name = names[usize::from(*choice) % names.len()];
    let _ = intake::from_editable(&String::from_utf8_lossy(bytes));
    intake::split_hint(name, bytes);
    if let Ok(drafts) = intake::read_tasks(name, bytes) {
        assert!(!drafts.is_empty());
    }
    for split in [false, true] {
        if let Ok(Some(backlog)) = Backlog::read(name, bytes, split, None) {
            let _ = backlog.plan("place", |_| None);
        }
    }
}

/// A journal that opens can be listed, counted and gone on with.
pub fn journal(bytes: &[u8]) {
    static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
    let (store, id) = (Store::new(FOLDER.path()), "task".into());
    fs::create_dir_all(store.task_dir(&id)).unwrap();
    let path = store.task_dir(&id).join("journal.jsonl");
    let _ = fs::remove_file(&path);
    fs::write(path, bytes).unwrap();
    if let Ok(journal) = Journal::open(&store, &id) {
        let task = journal.task();
        let _ = (task.row(), task.next(), task.advice(), task.offer(None));
        let _ = (
            task.attempt_summaries(),
            task.best_round(),
            task.all_decisions(),
        );
        Stats::default().add(task);
    }
}

/// Whatever comes, the stream ends, and a message that is read can be written and read again.
pub fn protocol(bytes: &[u8]) {
    let from = io::Cursor::new(bytes.to_vec());
    let (incoming, _) = link::open(from, io::sink(), Duration::MAX).unwrap();
    loop {
        let message = match incoming.next() {
            Ok(Some(message)) => message,
            Ok(None) => continue,
            Err(Broken::Noise(line)) => {
                assert!(!line.contains(char::is_control));
                continue;
            }
            Err(_) => return,
        };
        let sent = serde_json::to_string(&message).unwrap();
        serde_json::from_str::<Message>(&sent).unwrap();
        match message {
            Message::Request(request) => drop(request.time_limit()),
            Message::Answer(json) => {
                let _ = serde_json::from_str::<AgentAnswer>(&json);
                let _ = serde_json::from_str::<Checkup>(&json);
            }
            _ => {}
        }
    }
}
