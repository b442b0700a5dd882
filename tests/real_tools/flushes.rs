//! What survives a power cut, judged from the system calls that `strace` sees.

use std::collections::HashSet;

use crate::harness::{LOOPDECK, Project};
use crate::tool;

const CALLS: &str = "trace=/^(f(data)?sync|link(at)?|rename(at2?)?|write|execve)$";

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

#[test]
#[ignore = "needs strace"]
fn objects_refs_and_the_journal_are_flushed_before_anything_relies_on_them() {
    let project = Project::new();
    project.config("gate.commands = []");
    project.reviews(&[&[1, 2], &[1], &[]]);
    let mut strace = project.command(tool("strace"));
    strace.args(["-fy", "-s200", "-e", CALLS, "-o", "../trace", LOOPDECK]);
    let ran = strace.args(["run", "Do it", "--id", "t"]).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");

    let trace = project.get("trace");
    let (mut flushed, mut placed, mut agents) = (HashSet::new(), Vec::new(), 0);
    let (mut journal_is_flushed, mut journal_flushes) = (true, 0);
    for line in trace.lines() {
        let Some((call, args)) = line.split_once('(') else {
            continue;
        };
        let open_file = args.split(['<', '>']).nth(1).map_or("", file_name);
        let paths: Vec<&str> = args.split('"').skip(1).step_by(2).collect();
        match call.rsplit(' ').next().unwrap() {
            "write" => journal_is_flushed &= open_file != "journal.jsonl",
            "fsync" | "fdatasync" => {
                journal_is_flushed |= open_file == "journal.jsonl";
                journal_flushes += u32::from(open_file == "journal.jsonl");
                flushed.insert(open_file);
            }
            "execve" if args.contains("/agent.sh") => {
                assert!(journal_is_flushed, "{line}");
                assert!(agents == 0 || journal_flushes == 1, "{line}");
                journal_flushes = 0;
                flushed.clear();
                agents += 1;
            }
            "execve" | "" => {}
            _ if paths.len() == 2
                && ["objects/", "refs/"].iter().any(|it| paths[1].contains(it)) =>
            {
                assert!(flushed.contains(file_name(paths[0])), "{line}");
                placed.push(paths[1]);
            }
            _ => {}
        }
    }
    assert_eq!(agents, 6);
    for kind in ["objects/", "refs/heads/loopdeck/t", "refs/loopdeck/t/step-"] {
        let count = placed.iter().filter(|it| it.contains(kind)).count();
        assert!(count >= 3, "{kind} in {placed:#?}");
    }
}
