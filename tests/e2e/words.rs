//! Text stays text: it reaches no shell, option parser or template as code, and escapes no folder.

use serde_json::json;

use crate::harness::*;

const TEXTS: [&str; 6] = [
    r#"$(touch "$T/ran") `touch "$T/ran"`; touch "$T/ran""#,
    "{{ 7 * 191 }} {% if %} {# x",
    r#"--force 'it' "is" \n %s"#,
    "../../escape/.git",
    "给购物车添加重试",
    "@{-1}..HEAD~1:*.lock",
];

#[test]
fn titles_criteria_and_reasons_arrive_as_written() {
    let project = Project::new();
    let met = |id| json!({"id": id, "status": "met", "evidence": "work.txt:1"});
    for (round, criteria) in [(1, vec![met("AC1")]), (2, vec![met("AC1"), met("AC2")])] {
        let review = json!({"verdict": "APPROVE", "findings": [], "criteria": criteria});
        project.script(&format!("review.{round}"), &says(review));
    }
    project.hook("commit-msg", "true");
    let mut homes = std::collections::HashSet::new();
    for text in TEXTS {
        let title = text.to_owned();
        let id = &project.ok(&["run", &format!("--criterion=c {text}"), "--", &title]);
        project.ok(&["reject", id, &format!("--reason=r {text}")]);
        let task = project.settles(id, "ready");
        assert_eq!(task["title"], title);
        assert_eq!(task["criteria"][0]["text"], format!("c {text}"));
        for role in ["implement", "review"] {
            let prompt = project.prompt(id, role, 2);
            for said in [&title, &format!("c {text}"), &format!("r {text}")] {
                assert!(prompt.contains(said), "{said}: {prompt}");
            }
        }
        homes.insert(project.worktree(id).parent().unwrap().to_owned());
        project.ok(&["approve", id]);
        assert_eq!(project.git(&["log", "-1", "--format=%s"]), title);
    }
    assert_eq!(homes.len(), 1);
    assert!(!project.root.join("ran").exists());
}

#[test]
fn ids_and_branch_names_that_are_no_names_are_refused() {
    let project = Project::new();
    project.run("t", "ready");
    let output = format!("--output={}/ran", project.root.display());
    for name in TEXTS.into_iter().chain(["../tasks/t", "-x", "", &output]) {
        for option in ["--id", "--base", "--branch", "--after"] {
            let ran = project.loopdeck(&["add", "x", &format!("{option}={name}")]);
            assert!([1, 2].contains(&ran.code), "{option}={name}: {}", ran.err);
        }
        for verb in ["show", "approve", "path"] {
            project.loopdeck(&[verb, "--", name]).exits(1);
        }
        let commit = format!("--commit={name}");
        project.loopdeck(&["approve", "t", &commit]).exits(1);
    }
    assert_eq!(project.sh("ls .git/loopdeck/tasks"), "t");
    assert!(!project.root.join("ran").exists());
}

#[test]
fn file_names_are_only_names() {
    let project = Project::new();
    let names = [
        "-rf",
        "$(touch ran)",
        "{{ x }}",
        ":(top)*",
        "a\"b'c",
        "new\nline",
        "日本語",
    ];
    let files = names.map(|name| format!("echo text > './{}'", name.replace('\'', r"'\''")));
    project.script("implement", &files.join("\n"));
    project.put("secret", "outside the repository\n");
    project.commit("link", "");
    project.sh(r#"ln -sf "$T/secret" link; git commit -qam link"#);
    let secret = project.root.join("secret");
    let named = [
        "../secret",
        "../../../../../../secret",
        secret.to_str().unwrap(),
        "link",
    ];
    let findings: Vec<_> = (names.iter().chain(&named).enumerate())
        .map(|(n, file)| json!({"severity": "CRITICAL", "title": defect(n)["title"], "file": file}))
        .collect();
    project.script(
        "review.1",
        &says(json!({"verdict": "REQUEST_CHANGES", "findings": findings})),
    );
    project.run("t", "ready");
    assert!(
        !project
            .prompt("t", "fix", 1)
            .contains("outside the repository")
    );
    project.commit("moved", "");
    project.ok(&["approve", "t"]);
    for name in names {
        assert_eq!(project.read(name), "text\n", "{name}");
    }
    assert_eq!(project.git(&["ls-files"]).lines().count(), names.len() + 4);
}

#[test]
fn copying_stays_inside_the_checkout() {
    let project = Project::new();
    project.put("secret", "outside\n");
    project.sh("ln -s ../secret .env");
    project.config("[worktree]\ncopy = ['.env']\n");
    project.run("t", "ready");
    assert!(!project.worktree("t").join(".env").exists());
    project.config("[worktree]\ncopy = ['../secret']\n");
    let ran = project.loopdeck(&["run", "u"]).saying("../secret");
    assert_ne!(ran.code, 0);
    assert_eq!(project.calls("u"), "");
}
