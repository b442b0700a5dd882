use std::os::unix::fs::{PermissionsExt, symlink};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::sample::Sample;
use super::*;
use crate::ids::CommitId;

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|n| format!("line number {n}\n")).collect()
}

/// One file for each kind of change.
fn every_kind(sample: &Sample) -> (CommitId, CommitId) {
    sample.write("same/kept.txt", "kept\n");
    sample.write("src/edited.txt", "a\nb\nc\n");
    sample.write("src/[old].txt", numbered(0..20));
    sample.write("gone.txt", "gone\n");
    sample.write("run.sh", "true\n");
    sample.write("swap", "a file, then a folder\n");
    let from = sample.commit();
    sample.write("src/edited.txt", "a\nB\nc\nd\n");
    sample.remove("src/[old].txt");
    sample.write("lib/né w.txt", numbered(0..21));
    sample.remove("gone.txt");
    sample.remove("swap");
    sample.write("swap/inner", "1\n2\n");
    sample.write("logo.png", b"\x89PNG\0\0");
    sample.write(".gitattributes", "*.txt -diff\n");
    let executable = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(sample.root().join("run.sh"), executable).unwrap();
    symlink("run.sh", sample.root().join("link")).unwrap();
    sample.submodule("vendor", &from);
    (from, sample.commit())
}

const EVERY_KIND: [&str; 10] = [
    "none -> File .gitattributes: 0..0 to 0..1",
    "File gone.txt -> none: 0..1 to 0..0",
    "File src/[old].txt -> File lib/né w.txt: 20..20 to 20..21",
    "none -> Symlink link: 0..0 to 0..1",
    "none -> File logo.png: Binary(Sizes { old: 0, new: 6 })",
    "File run.sh -> Executable run.sh: ",
    "File src/edited.txt -> File src/edited.txt: 1..2 to 1..2, 3..3 to 3..4",
    "File swap -> none: 0..1 to 0..0",
    "none -> File swap/inner: 0..0 to 0..2",
    "none -> Submodule vendor: 0..0 to 0..1",
];

fn describe(reader: &mut Reader, (from, to): &(CommitId, CommitId)) -> Vec<String> {
    let side = |entry: Option<&Entry>| {
        entry.map_or("none".into(), |e| {
            format!("{:?} {}", e.mode, e.path.display())
        })
    };
    let files = reader.changed_files(from, to).unwrap();
    let describe = |file: &ChangedFile| {
        let content = match reader.load(file).unwrap() {
            Content::Text(diff) => (diff.changes.iter())
                .map(|change| format!("{:?} to {:?}", change.old, change.new))
                .collect::<Vec<_>>()
                .join(", "),
            other => format!("{other:?}"),
        };
        format!(
            "{} -> {}: {content}",
            side(file.before()),
            side(file.after())
        )
    };
    files.iter().map(describe).collect()
}

#[test]
fn libgit2_alone_reads_every_kind_of_change() {
    let sample = Sample::new();
    let commits = every_kind(&sample);
    let mut reader = Reader::open(&sample.common_dir());
    reader.program = Program::new(Path::new("/nonexistent"));
    assert_eq!(describe(&mut reader, &commits), EVERY_KIND);
}

#[test]
fn formats_that_libgit2_refuses_read_the_same() {
    let sha256 = Sample::init(&["--object-format=sha256"]).unwrap();
    // Reftable came with git 2.45.
    let reftable = Sample::init(&["--ref-format=reftable"]);
    for sample in [sha256].into_iter().chain(reftable) {
        let commits = every_kind(&sample);
        let mut reader = Reader::open(&sample.common_dir());
        assert_eq!(describe(&mut reader, &commits), EVERY_KIND);
    }
}

#[test]
fn a_partial_clone_fetches_what_it_lacks() {
    let (origin, clone) = (Sample::new(), Sample::new());
    let commits = every_kind(&origin);
    origin.git(&["config", "uploadpack.allowFilter", "true"]);
    let url = format!("file://{}", origin.root().display());
    clone.git(&["clone", "-q", "--bare", "--filter=blob:none", &url, "thin"]);
    let mut reader = Reader::open(&clone.root().join("thin"));
    assert_eq!(describe(&mut reader, &commits), EVERY_KIND);
}

#[test]
fn missing_objects_are_errors_and_later_files_still_load() {
    let sample = Sample::new();
    let (from, to) = every_kind(&sample);
    let mut reader = Reader::open(&sample.common_dir());
    let error = reader.changed_files(&from, &"1".repeat(40)).unwrap_err();
    assert!(error.to_string().contains("1111111111"), "{error}");

    let files = reader.changed_files(&from, &to).unwrap();
    let mut lost = files[0].after().unwrap().clone();
    lost.id = "2".repeat(40);
    let error = reader.load(&ChangedFile::Added(lost)).unwrap_err();
    assert!(format!("{error:#}").contains(".gitattributes: the repository lacks"));
    assert!(reader.load(&files[1]).is_ok());
}

#[test]
fn written_lines_are_followed_into_a_later_commit() {
    let sample = Sample::new();
    sample.write("a", "1\n2\n3\n");
    let from = sample.commit();
    sample.write("a", "1\nstays\n2\ngoes\n3\n");
    sample.write("b", "untouched since\n");
    let to = sample.commit();
    sample.write("a", "0\n0\n1\nstays\n2\n3\n");
    let later = sample.commit();
    let written = Reader::open(&sample.common_dir()).lines_written(&from, &to, &later);
    let expected = [("a".into(), vec![3]), ("b".into(), vec![0])];
    assert_eq!(written.unwrap(), HashMap::from(expected));
}

#[test]
fn a_preview_agrees_with_the_whole_or_is_not_made() {
    let old = numbered(0..30_000);
    let preview = |new: &str| TextDiff::preview(old.as_bytes(), new.as_bytes());
    let dense = old.replace("0\n", "0, edited\n");
    let whole = TextDiff::between(old.clone().into(), dense.clone().into()).unwrap();
    assert_eq!(
        preview(&dense).unwrap().changes[..100],
        whole.changes[..100]
    );
    assert!(preview(&format!("one edit\n{old}")).is_none());
    assert!(preview(&("inserted\n".repeat(9_000) + &old)).is_none());

    let long = numbered(0..300_000);
    let sparse = long.replace("00\n", "00, edited\n");
    let start = TextDiff::preview(long.as_bytes(), sparse.as_bytes()).unwrap();
    let edited = (1..=100).map(|n| n * 100..n * 100 + 1);
    assert!(
        start.changes[..100]
            .iter()
            .map(|c| c.new.clone())
            .eq(edited)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn lines_outside_the_changes_are_equal(old in "[ab\n\r]{0,40}", new in "[ab\n\r]{0,40}") {
        let diff = TextDiff::between(old.into(), new.into()).unwrap();
        let kept = (0..diff.old.len()).filter_map(|line| Some((line, diff.follow(line)?)));
        let added: usize = diff.changes.iter().map(|change| change.new.len()).sum();
        prop_assert_eq!(kept.clone().count() + added, diff.new.len());
        for (old, new) in kept {
            prop_assert_eq!(diff.old.line(old), diff.new.line(new));
        }
    }
}
