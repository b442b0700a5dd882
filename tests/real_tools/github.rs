//! As much of GitHub's API as `gh` needs here, on loopback.
//!
//! `gh` speaks plain HTTP to the host `github.localhost`, and is told to use this server as its
//! proxy for every host, so no request leaves the machine.
//!
//! Every GraphQL query is checked against GitHub's schema, and replies about pull requests are made by
//! running the query on it. Job logs and refusals are checked against the OpenAPI description. Whatever
//! they object to fails the test when the mock is dropped.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use crate::harness::eventually;
use crate::schemas;

pub const REPOSITORY: &str = "http://github.localhost/shop/cart";
/// Its forks get pull requests only through the REST API.
pub const ORGANISATION: &str = "guild";
pub const TOKEN: &str = "dummy-token";
/// GitHub may answer with fewer entries than were asked for; this makes every list take pages.
const PAGE: usize = 2;
const API: &str = "http://api.github.localhost";
const LOGS: &str = "http://logs.github.localhost/";

#[derive(Default)]
pub struct Data {
    pub issues: Vec<Value>,
    pub pulls: Vec<Value>,
    pub runs: Vec<Value>,
    /// The next pull request is made, but its answer is a server error.
    pub lose_answer: bool,
    pub refuse_pulls: bool,
    pub later_pages_served: usize,
    /// The bare repository that holds the branches.
    pub remote: PathBuf,
    /// Each with the commit that it ran on, in `on`.
    pub checks: Vec<Value>,
    /// A job's id is its place here.
    pub logs: Vec<String>,
    /// A head that is still shown, although the branch has moved.
    pub stale_head: Option<String>,
    /// An answer to a review is stored at once, but not acknowledged while this is set.
    pub holds_answers: bool,
    /// The reply to every request whose address holds these words.
    pub refusal: Option<(&'static str, Reply)>,
    pub refused: usize,
    /// Connections are closed with no reply.
    pub is_down: bool,
    pub faults: Vec<String>,
}

#[derive(Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    /// A string is sent as plain text.
    pub body: Value,
}

impl From<(u16, Value)> for Reply {
    fn from((status, body): (u16, Value)) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body,
        }
    }
}

impl Reply {
    pub fn with(mut self, header: &'static str, value: impl ToString) -> Self {
        self.headers.push((header, value.to_string()));
        self
    }
}

pub fn user(login: &str) -> Value {
    json!({"__typename": "User", "id": login, "login": login})
}

pub fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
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

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    /// Shell assignments that bind gh to this server.
    pub fn env(&self) -> String {
        let proxy = self.address();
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

impl Drop for GitHub {
    fn drop(&mut self) {
        let faults = self.data.lock().map(|data| data.faults.join("\n"));
        let faults = faults.unwrap_or_else(|_| "the mock panicked".to_owned());
        match std::thread::panicking() {
            true => eprintln!("{faults}"),
            false => assert!(faults.is_empty(), "against GitHub's schemas: {faults}"),
        }
    }
}

impl Data {
    pub fn add_pull(&mut self, owner: &str, branch: &str, base: &str) -> &mut Value {
        let number = 100 + self.pulls.len();
        self.pulls.push(json!({
            "number": number, "url": format!("{REPOSITORY}/pull/{number}"), "state": "OPEN",
            "headRefName": branch, "baseRefName": base, "mergeCommit": null,
            "id": format!("PR_{number}"), "reviewThreads": [], "reviews": [], "comments": [],
            "headRepositoryOwner": user(owner), "isCrossRepository": owner != "shop",
        }));
        self.pulls.last_mut().unwrap()
    }

    fn checked(&mut self, request: &Value) -> Value {
        schemas::check(request).unwrap_or_else(|fault| {
            self.faults.push(fault);
            Value::Null
        })
    }

    /// What the schema makes of `root`: the fields that were asked for, and arrays in pages.
    fn run(&mut self, request: &Value, root: Value) -> (u16, Value) {
        let mut request = request.clone();
        (request["root"], request["page"]) = (root, PAGE.into());
        let ran = self.checked(&request);
        self.later_pages_served += ran["laterPages"].as_u64().unwrap_or(0) as usize;
        (200, json!({"data": ran["data"]}))
    }

    fn git(&self, args: &[&str]) -> Option<String> {
        let ran = Command::new("git")
            .env_remove("GIT_DIR")
            .arg("-C")
            .arg(&self.remote)
            .args(args)
            .output()
            .unwrap();
        ran.status
            .success()
            .then(|| String::from_utf8_lossy(&ran.stdout).trim().to_owned())
    }

    /// With what follows from its branch. One that is deleted keeps its last head.
    fn pull_now(&mut self, number: &Value) -> Value {
        let at = self
            .pulls
            .iter()
            .position(|it| it["number"] == *number)
            .unwrap();
        let branch = self.git(&["rev-parse", self.pulls[at]["headRefName"].as_str().unwrap()]);
        if let Some(head) = self.stale_head.clone().or(branch) {
            self.pulls[at]["headRefOid"] = head.into();
        }
        let mut pull = self.pulls[at].clone();
        let head = pull["headRefOid"].as_str().unwrap().to_owned();
        let merged = self.git(&["merge-tree", "--write-tree", "main", &head]);
        pull["mergeable"] = merged.map_or("CONFLICTING", |_| "MERGEABLE").into();
        let checks = Vec::from_iter(self.checks.iter().filter(|it| it["on"] == head));
        let rollup = (!checks.is_empty()).then(|| json!({"contexts": checks}));
        pull["commits"] = json!([{"commit": {"oid": head, "statusCheckRollup": rollup}}]);
        pull
    }

    fn thread(&mut self, id: &Value) -> &mut Value {
        let pulls = self.pulls.iter_mut();
        let mut threads = pulls.flat_map(|it| it["reviewThreads"].as_array_mut().unwrap());
        threads.find(|it| it["id"] == *id).unwrap()
    }

    fn answer(&mut self, request: &Value) -> (u16, Value) {
        let id = &request["variables"]["id"];
        let is_in_thread = request["query"].as_str().unwrap().contains("ThreadReply");
        let subject = match is_in_thread {
            true => self.thread(id),
            false => self.pulls.iter_mut().find(|it| it["id"] == *id).unwrap(),
        };
        let comment = json!({
            "id": format!("{id}-{}", subject["comments"].as_array().unwrap().len()),
            "body": request["variables"]["body"], "isMinimized": false, "viewerDidAuthor": true, "author": user("me"),
            "pullRequestReview": {"state": "COMMENTED", "authorCanPushToRepository": true},
        });
        push(&mut subject["comments"], comment);
        self.run(
            request,
            json!({"addComment": {}, "addPullRequestReviewThreadReply": {}}),
        )
    }

    fn graphql(&mut self, request: &Value) -> (u16, Value) {
        self.checked(request);
        let (query, variables) = (request["query"].as_str().unwrap(), &request["variables"]);
        let asks = |name: &str| query.contains(name);
        let data = if asks("query Follow(") {
            let pull = self.pull_now(&variables["number"]);
            return self.run(request, json!({"repository": {"pullRequest": pull}}));
        } else if asks("query Thread(") {
            let thread = self.thread(&variables["id"]).clone();
            return self.run(request, json!({"node": thread}));
        } else if asks("mutation Answer(") {
            return self.answer(request);
        } else if asks("IssueByNumber") {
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
            found["comments"].take();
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
            let found = Vec::from_iter(self.pulls.iter().filter(open));
            return self.run(request, json!({"repository": {"pullRequests": found}}));
        } else if asks("PullRequestByNumber") {
            let pull = self
                .pulls
                .iter()
                .find(|pull| pull["number"] == variables["pr_number"]);
            return self.run(request, json!({"repository": {"pullRequest": pull}}));
        } else if asks("PullRequestCreate") {
            return self.create_pull(request);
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

    fn create_pull(&mut self, request: &Value) -> (u16, Value) {
        let input = &request["variables"]["input"];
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
        let created = json!({"createPullRequest": {"pullRequest": pull}});
        if std::mem::take(&mut self.lose_answer) {
            return (502, json!({"message": "Bad Gateway"}));
        }
        self.run(request, created)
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

    fn reply(&mut self, method: &str, url: &str, is_known: bool, body: Value) -> Reply {
        if let Some(job) = url.strip_prefix(LOGS) {
            return (
                200,
                self.logs[job.parse::<usize>().unwrap()].as_str().into(),
            )
                .into();
        }
        let Some(path) = url.strip_prefix(API) else {
            let refusal = Reply::from((401, "git is not served here".into()));
            return refusal.with("WWW-Authenticate", "Basic realm=\"GitHub\"");
        };
        let job = path.strip_prefix("/repos/shop/cart/actions/jobs/");
        let reply = if !is_known {
            (401, json!({"message": "Bad credentials"})).into()
        } else if let Some((_, reply)) = self.refusal.as_ref().filter(|it| path.contains(it.0)) {
            self.refused += 1;
            reply.clone()
        } else if let Some((job, _)) = job.and_then(|it| it.split_once('/')) {
            Reply::from((302, "".into())).with("Location", format!("{LOGS}{job}"))
        } else if path == "/graphql" {
            return self.graphql(&body).into();
        } else {
            return self.rest(url, body).into();
        };
        let headers = Vec::from_iter(reply.headers.iter().map(|it| it.0));
        self.checked(&json!({"method": method, "path": path, "status": reply.status, "headers": headers, "body": reply.body}));
        reply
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
    // gh sends its stdin in chunks.
    while header("transfer-encoding") == Some("chunked") {
        let size = reader.by_ref().lines().next()?.ok()?;
        let size = usize::from_str_radix(&size, 16).ok()?;
        let mut chunk = vec![0; size + "\r\n".len()];
        reader.read_exact(&mut chunk).ok()?;
        body.extend(&chunk[..size]);
        if size == 0 {
            break;
        }
    }
    let (method, url) = head.first()?.rsplit_once(' ')?.0.split_once(' ')?;
    let is_known = header("authorization") == Some(&format!("token {TOKEN}"));
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let is_answer = body["query"]
        .as_str()
        .is_some_and(|it| it.contains("mutation Answer("));
    let mut served = data.lock().ok().filter(|it| !it.is_down)?;
    let Reply {
        status,
        headers,
        body,
    } = served.reply(method, url, is_known, body);
    drop(served);
    eventually("the answer is let go", || {
        !is_answer || !data.lock().unwrap().holds_answers
    });
    let (kind, body) = match body {
        Value::String(text) => ("text/plain", text),
        json => ("application/json", json.to_string()),
    };
    let headers = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"));
    let (headers, length) = (Vec::from_iter(headers).concat(), body.len());
    write!(
        stream,
        "HTTP/1.1 {status} Mock\r\n{headers}Content-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n{body}"
    )
    .ok()
}
