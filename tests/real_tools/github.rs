//! As much of GitHub's API as `gh` needs here, on loopback.
//!
//! `gh` speaks plain HTTP to the host `github.localhost`, and is told to use this server as its
//! proxy for every host, so no request leaves the machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

pub const REPOSITORY: &str = "http://github.localhost/shop/cart";
/// Its forks get pull requests only through the REST API.
pub const ORGANISATION: &str = "guild";
pub const TOKEN: &str = "dummy-token";
/// GitHub may answer with fewer entries than were asked for; this makes every list take pages.
const PAGE: usize = 2;

#[derive(Default)]
pub struct Data {
    pub issues: Vec<Value>,
    pub pulls: Vec<Value>,
    pub runs: Vec<Value>,
    /// The next pull request is made, but its answer is a server error.
    pub lose_answer: bool,
    pub refuse_pulls: bool,
    pub later_pages_served: usize,
}

pub struct GitHub {
    port: u16,
    data: Arc<Mutex<Data>>,
}

impl GitHub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let data = Arc::new(Mutex::new(Data::default()));
        let shared = Arc::clone(&data);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let data = Arc::clone(&shared);
                std::thread::spawn(move || serve(stream, &data));
            }
        });
        Self { port, data }
    }

    /// Shell assignments that bind gh to this server.
    pub fn env(&self) -> String {
        let proxy = format!("http://127.0.0.1:{}", self.port);
        format!(
            "GH_HOST=github.localhost GH_TELEMETRY=false HTTP_PROXY={proxy} HTTPS_PROXY={proxy}"
        )
    }

    pub fn data(&self) -> MutexGuard<'_, Data> {
        self.data.lock().unwrap()
    }

    pub fn add_issue(&self, number: u64, title: &str, body: &str, label: &str) {
        let url = format!("{REPOSITORY}/issues/{number}");
        let issue =
            json!({"number": number, "url": url, "title": title, "body": body, "label": label});
        self.data().issues.push(issue);
    }
}

impl Data {
    pub fn add_pull(&mut self, owner: &str, branch: &str, base: &str) -> &mut Value {
        let number = 100 + self.pulls.len();
        self.pulls.push(json!({
            "number": number, "url": format!("{REPOSITORY}/pull/{number}"), "state": "OPEN",
            "headRefName": branch, "baseRefName": base, "mergeCommit": null,
            "headRepositoryOwner": {"login": owner}, "isCrossRepository": owner != "shop",
        }));
        self.pulls.last_mut().unwrap()
    }

    fn graphql(&mut self, request: &Value) -> (u16, Value) {
        let (query, variables) = (request["query"].as_str().unwrap(), &request["variables"]);
        let asks = |name: &str| query.contains(name);
        let data = if asks("IssueByNumber") {
            let mut all = self.issues.iter().chain(&self.pulls);
            let Some(mut found) = all.find(|it| it["number"] == variables["number"]).cloned()
            else {
                let number = &variables["number"];
                let message = format!(
                    "Could not resolve to an issue or pull request with the number of {number}."
                );
                let errors = json!([{"type": "NOT_FOUND", "path": ["repository", "issue"], "message": message}]);
                let data = json!({"repository": {"hasIssuesEnabled": true, "issue": null}});
                return (200, json!({"data": data, "errors": errors}));
            };
            found["__typename"] = "Issue".into();
            json!({"repository": {"hasIssuesEnabled": true, "issue": found}})
        } else if asks("SearchType_enumValues") {
            json!({"SearchType": {"enumValues": [{"name": "ISSUE"}]}})
        } else if asks("IssueSearch") {
            let search = variables["query"].as_str().unwrap();
            let labelled = |issue: &&Value| {
                search.contains(&format!("label:{}", issue["label"].as_str().unwrap()))
            };
            let found = self.issues.iter().rev().filter(labelled).cloned().collect();
            json!({"repository": {"hasIssuesEnabled": true}, "search": self.page(found, &variables["after"])})
        } else if asks("PullRequestList") || asks("PullRequestForBranch") {
            let branch = variables
                .get("headBranch")
                .unwrap_or(&variables["headRefName"]);
            let open = |pull: &&Value| pull["headRefName"] == *branch && pull["state"] == "OPEN";
            let found = self.pulls.iter().filter(open).cloned().collect();
            json!({"repository": {"pullRequests": self.page(found, &variables["endCursor"])}})
        } else if asks("PullRequestByNumber") {
            let pull = self
                .pulls
                .iter()
                .find(|pull| pull["number"] == variables["pr_number"]);
            json!({"repository": {"pullRequest": pull}})
        } else if asks("PullRequestCreate") {
            return self.create_pull(&variables["input"]);
        } else if asks("{nameWithOwner}") {
            json!({"repository": {"nameWithOwner": "shop/cart"}})
        } else if asks("{url}") {
            json!({"repository": {"url": REPOSITORY}})
        } else if asks("RepositoryInfo") {
            json!({"repository": {
                "id": "R", "name": "cart", "owner": {"login": "shop"}, "viewerPermission": "WRITE",
                "hasIssuesEnabled": true, "defaultBranchRef": {"name": "main"},
            }})
        } else {
            return (
                400,
                json!({"message": format!("the mock does not know: {query}")}),
            );
        };
        (200, json!({"data": data}))
    }

    fn create_pull(&mut self, input: &Value) -> (u16, Value) {
        if self.refuse_pulls {
            let errors = json!([{"type": "FORBIDDEN", "message": "Resource not accessible by personal access token"}]);
            return (200, json!({"errors": errors}));
        }
        let head = input["headRefName"].as_str().unwrap();
        if head.starts_with(&format!("{ORGANISATION}:")) {
            return (
                200,
                json!({"errors": [{"message": "Head sha can't be blank"}]}),
            );
        }
        let (owner, branch) = head.split_once(':').unwrap_or(("shop", head));
        let pull = self.add_pull(owner, branch, input["baseRefName"].as_str().unwrap());
        (pull["title"], pull["body"]) = (input["title"].clone(), input["body"].clone());
        let created =
            json!({"createPullRequest": {"pullRequest": {"id": "P", "url": pull["url"]}}});
        if std::mem::take(&mut self.lose_answer) {
            return (502, json!({"message": "Bad Gateway"}));
        }
        (200, json!({"data": created}))
    }

    fn page(&mut self, all: Vec<Value>, cursor: &Value) -> Value {
        let start = cursor.as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let end = all.len().min(start + PAGE);
        self.later_pages_served += usize::from(start > 0);
        json!({
            "nodes": all[start..end], "totalCount": all.len(), "issueCount": all.len(),
            "pageInfo": {"hasNextPage": end < all.len(), "endCursor": end.to_string()},
        })
    }

    fn rest(&mut self, url: &str, body: Value) -> (u16, Value) {
        if url.ends_with("/repos/shop/cart/pulls") {
            let (owner, branch) = body["head"].as_str().unwrap().split_once(':').unwrap();
            let pull = self.add_pull(owner, branch, body["base"].as_str().unwrap());
            (201, json!({"html_url": pull["url"]}))
        } else if url.contains("/actions/runs") {
            (
                200,
                json!({"total_count": self.runs.len(), "workflow_runs": self.runs}),
            )
        } else if url.contains("/actions/workflows") {
            (
                200,
                json!({"total_count": 1, "workflows": [{"id": 1, "name": "CI"}]}),
            )
        } else {
            (404, json!({"message": "Not Found"}))
        }
    }
}

fn serve(mut stream: TcpStream, data: &Mutex<Data>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value)
    };
    let mut body = vec![0; header("content-length").map_or(Some(0), |length| length.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    let url = head.first()?.split(' ').nth(1)?;
    let (status, answer) = if !url.starts_with("http://api.github.localhost/") {
        (403, json!({"message": "this proxy serves one host"}))
    } else if header("authorization") != Some(&format!("token {TOKEN}")) {
        (401, json!({"message": "Bad credentials"}))
    } else if url.ends_with("/graphql") {
        data.lock()
            .unwrap()
            .graphql(&serde_json::from_slice(&body).ok()?)
    } else {
        data.lock()
            .unwrap()
            .rest(url, serde_json::from_slice(&body).unwrap_or_default())
    };
    let answer = answer.to_string();
    let headers = format!(
        "Content-Type: application/json\r\nContent-Length: {}\r\nConnection: close",
        answer.len()
    );
    write!(
        stream,
        "HTTP/1.1 {status} Mock\r\n{headers}\r\n\r\n{answer}"
    )
    .ok()
}
