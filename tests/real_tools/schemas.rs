//! GitHub's published schemas, served by one `schemas.cjs` that ends when the tests do.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

use crate::tool;

static CHECKER: LazyLock<Mutex<Child>> = LazyLock::new(|| {
    let checker = Command::new(tool("node"))
        .arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/real_tools/schemas.cjs"
        ))
        .env(
            "NODE_PATH",
            tool("node")
                .parent()
                .unwrap()
                .with_file_name("schemas/node_modules"),
        )
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn();
    Mutex::new(checker.unwrap())
});

/// `schemas.cjs` lists the requests. An error holds what the schemas object to.
pub fn check(request: &Value) -> Result<Value, String> {
    let (mut checker, mut line) = (CHECKER.lock().unwrap(), String::new());
    let sent = checker
        .stdin
        .as_mut()
        .unwrap()
        .write_all(format!("{request}\n").as_bytes());
    let read =
        sent.and_then(|()| BufReader::new(checker.stdout.as_mut().unwrap()).read_line(&mut line));
    let answer: Value =
        serde_json::from_str(&line).map_err(|_| format!("the checker has ended: {read:?}"))?;
    match answer["faults"] == json!([]) {
        true => Ok(answer),
        false => Err(format!("{} in {request}", answer["faults"])),
    }
}

#[test]
#[ignore = "needs node"]
fn the_schemas_refuse_a_wrong_query_or_reply() {
    let graphql = |fields: &str, pull: Value| {
        let query = format!(
            r#"{{ repository(owner: "a", name: "b") {{ pullRequest(number: 1) {{ {fields} }} }} }}"#
        );
        json!({"query": query, "page": 2, "root": {"repository": {"pullRequest": pull}}})
    };
    let rest = |path: &str, status: u16, headers: &[&str]| {
        let path = format!("/repos/a/b/actions/jobs/{path}");
        json!({"method": "GET", "path": path, "status": status, "headers": headers, "body": {"message": 1}})
    };
    check(&graphql("state", json!({"state": "OPEN"}))).unwrap();
    check(&rest("1/logs", 302, &["Location"])).unwrap();
    for (request, fault) in [
        (graphql("status", json!({})), "Cannot query field"),
        (
            graphql("state", json!({"state": "open"})),
            "cannot represent value",
        ),
        (graphql("state", json!({})), "non-nullable field"),
        (
            graphql("reviews(first: 101) { totalCount }", json!({"reviews": []})),
            "from 1 to 100",
        ),
        (
            json!({"query": "query($id: ID!) { node(id: $id) { id } }"}),
            "was not provided",
        ),
        (rest("1/log", 302, &["Location"]), "there is no GET"),
        (rest("one/logs", 302, &["Location"]), "must be integer"),
        (rest("1/logs", 200, &[]), "never answers 200"),
        (rest("1/logs", 302, &[]), "Location is missing"),
        (rest("1/logs", 403, &[]), "must be string"),
    ] {
        crate::harness::assert_says(&check(&request).unwrap_err(), fault);
    }
}

#[test]
#[ignore = "needs gh"]
#[should_panic(expected = "Cannot query field")]
fn a_wrong_field_fails_the_test_that_sent_it() {
    let (project, _github) = crate::on_github();
    project.sh("gh api graphql -f 'query={ viewer { nickname } }' || true");
}
