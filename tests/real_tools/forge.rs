//! Issues in and pull requests out, through the real gh.

use serde_json::json;

use crate::github::{self, GitHub, REPOSITORY};
use crate::harness::{Project, says};
use crate::{log_in, on_github, put_script};

const BODY: &str = "<!-- Say what is wrong -->\r\nUploads fail.\r\n\r\n### Acceptance Criteria\r\n\r\n- [ ] Three tries | no more\r\n";

/// A `ready` task `a` that lands as a pull request.
fn ready_task() -> (Project, GitHub) {
    let (project, github) = on_github();
    project.config("merge.strategy = 'pr'");
    project.run("a", "ready");
    (project, github)
}

#[test]
#[ignore = "needs gh"]
fn an_issue_becomes_a_pull_request_and_is_merged_when_github_says_so() {
    let (project, github) = on_github();
    github.add_issue(7, "Add retry 字", BODY, "bug");
    project.config("merge.strategy = 'pr'");
    let graded = json!([{"id": "AC1", "status": "met", "evidence": "work.txt:1"}]);
    project.script(
        "review",
        &says(json!({"verdict": "APPROVE", "criteria": graded, "findings": []})),
    );
    assert!(
        project
            .ok(&["doctor"])
            .contains("pull requests go to shop/cart")
    );
    let main = project.git(&["rev-parse", "main"]);

    project.ok(&[
        "run",
        "--issue",
        &format!("{REPOSITORY}/issues/7#issuecomment-1"),
        "--id",
        "a",
    ]);
    project.ok(&["approve", "a"]);
    project.ok(&["tick"]);
    assert_eq!(project.state("a"), "pr-open");
    assert_eq!(project.git(&["rev-parse", "main"]), main);
    let pushed = project.git(&["-C", "../remote.git", "rev-parse", "loopdeck/a"]);
    assert_eq!(
        project.git(&["show", &format!("{pushed}:work.txt")]),
        "a implement 1"
    );
    let pull = github.data().pulls[0].clone();
    assert_eq!(
        [&pull["title"], &pull["headRefName"], &pull["baseRefName"]],
        ["Add retry 字", "loopdeck/a", "main"]
    );
    let body = pull["body"].as_str().unwrap();
    for part in [
        "| AC1 | Three tries \\| no more | met | work.txt:1 |",
        "| 1 | passed | APPROVE | 0 |",
        &format!("Closes {REPOSITORY}/issues/7"),
    ] {
        assert!(body.contains(part), "{part} is not in {body}");
    }

    project.ok(&["add", "b", "--after", "a"]);
    github.data().pulls[0]["state"] = "MERGED".into();
    github.data().pulls[0]["mergeCommit"] = json!({"oid": pushed});
    project.ok(&["tick"]);
    project.settles("b", "attention dependency");
    assert_eq!(project.state("a"), "merged");
}

#[test]
#[ignore = "needs gh"]
fn a_missing_issue_and_a_missing_login_are_named() {
    let (project, github) = on_github();
    github.add_issue(7, "Add retry", "", "bug");
    github.data().add_pull("shop", "other", "main");
    let add = |number| project.loopdeck(&["add", "--issue", number]).exits(1);
    add("8")
        .saying("cannot read issue 8")
        .saying("no such issue");
    add("100").saying("is a pull request");
    for token in ["", "expired"] {
        log_in(&project, &github, token);
        add("7").saying("gh is not logged in");
    }
    log_in(&project, &github, github::TOKEN);
    project.git(&["remote", "remove", "origin"]);
    add("7").saying("no remote on a GitHub host");
    assert_eq!(project.ok(&["list", "--json"]), "[]");
}

#[test]
#[ignore = "needs gh"]
fn a_rejected_push_or_request_leaves_the_task_ready() {
    let (project, github) = ready_task();
    let refused = |cause| {
        project.loopdeck(&["approve", "a"]).exits(1).saying(cause);
        assert_eq!(project.state("a"), "ready");
        assert!(github.data().pulls.is_empty());
    };
    put_script(
        &project,
        "remote.git/hooks/pre-receive",
        "echo 'pushes are frozen' >&2; exit 1",
    );
    refused("pushes are frozen");
    put_script(&project, "remote.git/hooks/pre-receive", "exit 0");
    github.data().refuse_pulls = true;
    refused("Resource not accessible");
    github.data().refuse_pulls = false;
    log_in(&project, &github, "");
    refused("gh is not logged in");

    log_in(&project, &github, github::TOKEN);
    project.commit("later.txt", "the base has moved\n");
    project.git(&["push", "-q", "origin", "main"]);
    project.ok(&["approve", "a"]);
    assert_eq!(project.state("a"), "pr-open");
}

#[test]
#[ignore = "needs gh"]
fn a_push_replaces_only_our_own_commit() {
    let (project, github) = ready_task();
    let tip = || project.git(&["-C", "../remote.git", "rev-parse", "loopdeck/a"]);
    let push_theirs = || {
        project.sh("c=$(git commit-tree -m theirs -p main main^{tree}); git push -qf origin $c:refs/heads/loopdeck/a; echo $c")
    };
    let delete = || project.git(&["push", "-q", "origin", ":loopdeck/a"]);
    let approve = |cause| {
        // On another base, each try makes a commit that does not follow from the last.
        project.git(&["commit", "-q", "--allow-empty", "-m", "Move on"]);
        project.loopdeck(&["approve", "a"]).exits(1).saying(cause);
    };
    github.data().refuse_pulls = true;
    let theirs = push_theirs();
    approve("could not push");
    assert_eq!(tip(), theirs);

    delete();
    approve("Resource not accessible");
    let ours = tip();
    approve("Resource not accessible");
    assert_ne!(tip(), ours);

    let theirs = push_theirs();
    approve("could not push");
    assert_eq!(tip(), theirs);

    delete();
    github.data().refuse_pulls = false;
    project.ok(&["approve", "a"]);
    assert_eq!(project.state("a"), "pr-open");
}

#[test]
#[ignore = "needs gh"]
fn a_push_that_needs_a_password_asks_for_none() {
    let (project, github) = ready_task();
    put_script(&project, "ask", "touch $T/asked");
    project.sh("git config core.askPass $T/ask");
    let address = format!("{}/shop/cart.git", github.address());
    project.git(&["remote", "set-url", "--push", "origin", &address]);
    project
        .loopdeck(&["approve", "a"])
        .exits(1)
        .saying("could not read Username");
    assert_eq!(project.state("a"), "ready");
    assert!(!project.root.join("asked").exists());
}

#[test]
#[ignore = "needs gh"]
fn a_request_whose_answer_is_lost_is_found_behind_pages_of_strangers_branches() {
    let (project, github) = ready_task();
    for stranger in ["ann", "bob", "cho", "dee", "eli"] {
        github.data().add_pull(stranger, "loopdeck/a", "main");
    }
    github.data().lose_answer = true;
    project.ok(&["approve", "a"]);
    assert!(project.ok(&["show", "a"]).contains("/pull/105"));
    assert_eq!(github.data().pulls.len(), 6);
    assert!(github.data().later_pages_served >= 2);
}

#[test]
#[ignore = "needs gh"]
fn a_fork_gets_the_branch_and_a_closed_request_discards_the_task() {
    let (project, github) = ready_task();
    project.git(&["remote", "add", "upstream", REPOSITORY]);
    project.git(&[
        "remote",
        "set-url",
        "origin",
        &REPOSITORY.replace("shop", "me"),
    ]);
    project.ok(&["approve", "a"]);
    assert_eq!(github.data().pulls[0]["headRepositoryOwner"]["login"], "me");

    log_in(&project, &github, "expired");
    project
        .loopdeck(&["tick"])
        .exits(1)
        .saying("gh is not logged in");
    assert_eq!(project.state("a"), "pr-open");
    log_in(&project, &github, github::TOKEN);
    github.data().pulls[0]["state"] = "CLOSED".into();
    assert_eq!(project.state("a"), "discarded");
}

#[test]
#[ignore = "needs gh"]
fn an_organisations_fork_gets_its_pull_request_too() {
    let (project, github) = ready_task();
    project.git(&["remote", "add", "upstream", REPOSITORY]);
    let fork = REPOSITORY.replace("shop", github::ORGANISATION);
    project.git(&["remote", "set-url", "origin", &fork]);
    project.ok(&["approve", "a"]);
    assert_eq!(project.state("a"), "pr-open");
    assert_eq!(
        github.data().pulls[0]["headRepositoryOwner"]["login"],
        github::ORGANISATION
    );
}
