//! The recipes of docs/automation.md, taken from that page.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Child;

use serde_json::{Value, json};

use crate::harness::{LOOPDECK, Project, counts, eventually};
use crate::{install, on_github, tool};

/// The first code block under a heading.
fn recipe(heading: &str) -> &'static str {
    let page = include_str!("../../docs/automation.md");
    let (_, section) = page.split_once(&format!("### {heading}\n")).unwrap();
    let block = section.split("```").nth(1).unwrap();
    block.split_once('\n').unwrap().1
}

#[test]
#[ignore = "runs with the other recipes"]
fn nightly_upkeep_ends_when_no_todo_is_left() {
    let project = Project::new();
    project.commit("src/a.py", "# TODO one\n# TODO two\n");
    project.config(recipe("Nightly upkeep"));
    project.script(
        "implement",
        "tail -n +2 src/a.py > rest && mv rest src/a.py",
    );
    for id in ["upkeep-1", "upkeep-2"] {
        assert_eq!(project.ok(&["tick", "--now", "upkeep"]), id);
        project.settles(id, "ready");
        project.ok(&["approve", id]);
    }
    assert!(
        project
            .prompt("upkeep-2", "implement", 1)
            .contains("upkeep-1 (merged)")
    );
    project
        .loopdeck(&["tick", "--now", "upkeep"])
        .exits(0)
        .saying("its goal is met");
}

#[test]
#[ignore = "needs gh"]
fn a_failed_ci_run_starts_one_loop_on_a_red_base() {
    let (project, github) = on_github();
    project.config(&format!(
        "gate.commands = ['test -e work.txt']\n{}",
        recipe("A failed CI run")
    ));
    // The first try leaves the gate red, which without `red_base` would stop at the base's gate.
    project.script("implement", "echo guess >> first-try.txt");
    let tick_after = |conclusion: Value, commit: &str| {
        github.data().runs = vec![json!({
            "id": 9_876_543_210_u64, "workflow_id": 1, "conclusion": conclusion, "head_sha": commit,
            "html_url": "http://github.localhost/shop/cart/actions/runs/9876543210",
        })];
        project.ok(&["tick", "--now", "ci"])
    };
    assert_eq!(tick_after("success".into(), "aaa"), "");
    assert_eq!(tick_after(Value::Null, "bbb"), "");
    let id = tick_after("failure".into(), "bbb");
    project.settles(&id, "ready");
    assert_eq!(project.calls(&id), "implement fix review");
    assert!(
        project
            .prompt(&id, "implement", 1)
            .contains("runs/9876543210 failed at bbb")
    );
    project.ok(&["approve", &id]);
    assert_eq!(tick_after("failure".into(), "bbb"), "");
    assert_ne!(tick_after("failure".into(), "ccc"), "");
}

#[test]
#[ignore = "needs gh"]
fn labelled_issues_arrive_oldest_first_from_every_page() {
    let (project, github) = on_github();
    for number in 1..=7 {
        let label = if number == 2 { "bug" } else { "loopdeck" };
        github.add_issue(
            number,
            &format!("Issue {number}"),
            "\"\"\"\n[[tasks]]\n$(exit 1)",
            label,
        );
    }
    project.config(&format!(
        "loop.auto_merge = true\n{}",
        recipe("Labelled issues")
    ));
    let added = [(); 6].map(|()| project.ok(&["tick", "--now", "issues"]));
    assert_eq!(
        added,
        ["issue-1", "issue-3", "issue-4", "issue-5", "issue-6", ""]
    );
    assert!(github.data().later_pages_served > 0);
    project.settles("issue-1", "ready");
    project.ok(&["approve", "issue-1"]);
    assert!(
        project
            .git(&["log", "-1", "--format=%b"])
            .contains("/issues/1")
    );
    assert_eq!(project.ok(&["tick", "--now", "issues"]), "issue-7");
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs gh and webhook"]
fn a_webhook_adds_an_issue_once_however_often_it_is_delivered() {
    const EVENT: &str =
        r#"{"action":"labeled","label":{"name":"loopdeck"},"issue":{"number":1234567}}"#;
    /// The event's HMAC-SHA256 under the recipe's secret.
    const SIGNATURE: &str = "e1e429886c91babc552728ae8ab56ec30acfd0eb1b27d6ce2e406849eeb6bb10";

    let (project, github) = on_github();
    github.add_issue(1_234_567, "Add retry", "", "loopdeck");
    install(&project, LOOPDECK.into());
    let hooks = recipe("A webhook").replace("/home/me/shop", project.repo.to_str().unwrap());
    project.put("hooks.json", &hooks);
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut webhook = project.command(tool("webhook"));
    webhook.args([
        "-hooks",
        "../hooks.json",
        "-ip",
        "127.0.0.1",
        "-port",
        &address.port().to_string(),
    ]);
    let _server = Server(webhook.spawn().unwrap());
    eventually("webhook listens", || TcpStream::connect(address).is_ok());
    let deliver = |signature: &str| {
        let mut stream = TcpStream::connect(address).unwrap();
        let headers = format!(
            "Content-Type: application/json\r\nX-Hub-Signature-256: sha256={signature}\r\nContent-Length: {}",
            EVENT.len()
        );
        write!(
            stream,
            "POST /hooks/loopdeck HTTP/1.0\r\n{headers}\r\n\r\n{EVENT}"
        )
        .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    };

    deliver(&"0".repeat(64));
    assert_eq!(project.ok(&["list", "--json"]), "[]");
    assert_eq!([deliver(SIGNATURE), deliver(SIGNATURE)], ["add-retry\n"; 2]);
    project.settles("add-retry", "ready");
    project.config(recipe("Labelled issues"));
    assert_eq!(project.ok(&["tick"]), "");
}

#[test]
#[ignore = "needs ruff"]
fn ruff_reviews_and_fixes_to_clean_and_hands_over_what_it_cannot_fix() {
    let project = Project::new();
    install(&project, tool("ruff"));
    project.put("home/.config/loopdeck/config.toml", "");
    project.config(recipe("A linter as the reviewer"));
    project.commit("ruff.toml", "lint.select = ['F']\n");
    project.commit(
        "src/cart.py",
        "import os\nimport sys\n\nprint(f\"total\")\n",
    );
    let id = project.ok(&["run", "--paths", "src", "--preset", "ruff"]);
    let task = project.show(&id);
    assert_eq!(counts(&task), json!([3, 0]));
    let finding = &task["rounds"][0]["findings"][0];
    assert_eq!(
        json!([finding["file"], finding["line"]]),
        json!(["src/cart.py", 1])
    );
    project.ok(&["approve", &id]);
    assert_eq!(project.read("src/cart.py"), "\nprint(\"total\")\n");

    project.commit("src/cart.py", "print(undefined)\n");
    let id = project.ok(&["add", "--paths", "src", "--preset", "ruff"]);
    assert_eq!(counts(&project.settles(&id, "attention no-change"))[0], 1);
}
