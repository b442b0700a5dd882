//! Reads a pull request's checks and reviews, and answers its threads.

use color_eyre::eyre::{Result, bail};
use serde_json::{Value, json};

use super::api::Api;
use super::pull::{PullState, state_of};
use crate::task::{AnswerTo, Checks};

const PAGE: &str = "pageInfo { hasNextPage endCursor }";
const COMMENT: &str = "nodes { id body isMinimized viewerDidAuthor author { login } pullRequestReview { state authorCanPushToRepository } }";
/// Hidden in each answer of ours, before the id of what it answers.
const MARK: &str = "<!-- loopdeck answers ";
/// Each list's variable for its cursor, and where it is in an answer.
const LISTS: [(&str, &str); 4] = [
    ("threads", "/reviewThreads"),
    ("reviews", "/reviews"),
    ("talk", "/comments"),
    (
        "checks",
        "/commits/nodes/0/commit/statusCheckRollup/contexts",
    ),
];

pub struct Snapshot {
    id: String,
    pub state: PullState,
    pub head: String,
    pub conflicts: bool,
    pub checks: Checks,
    /// Empty until every check has ended.
    pub failures: Vec<FailedCheck>,
    /// From people with write access, in open threads and in reviews that request changes.
    pub remarks: Vec<Remark>,
    answered: Vec<String>,
}

pub struct FailedCheck {
    pub id: String,
    pub name: String,
    /// What the check says of itself.
    pub summary: String,
    /// Of GitHub Actions.
    pub job: Option<u64>,
}

pub struct Remark {
    /// Of its latest comment, so that a reply makes it new.
    pub id: String,
    pub answer_to: AnswerTo,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Each author with their words, oldest first.
    pub comments: Vec<(String, String)>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn nodes(list: &Value) -> impl Iterator<Item = Value> {
    list["nodes"]
        .as_array()
        .cloned()
        .unwrap_or_default()
        .into_iter()
}

fn cursor(list: &Value) -> Option<Value> {
    (list["pageInfo"]["hasNextPage"] == true).then(|| list["pageInfo"]["endCursor"].clone())
}

/// What a comment of ours answers. The user shares our login, and may quote one.
fn answered_by(comment: &Value) -> Option<String> {
    let body = comment["body"]
        .as_str()
        .filter(|_| comment["viewerDidAuthor"] == true)?;
    let mark = body.trim_end().lines().last()?.strip_prefix(MARK)?;
    mark.strip_suffix(" -->").map(str::to_owned)
}

impl Snapshot {
    pub fn has_answered(&self, id: &str) -> bool {
        self.answered.iter().any(|it| it == id)
    }
}

impl Api<'_> {
    pub fn snapshot(&self) -> Result<Snapshot> {
        let query = format!(
            "query Follow($owner: String!, $name: String!, $number: Int!, $threads: String, $reviews: String, $talk: String, $checks: String) {{
              repository(owner: $owner, name: $name) {{ pullRequest(number: $number) {{
                id state mergeable headRefOid mergeCommit {{ oid }}
                reviewThreads(first: 50, after: $threads) {{ {PAGE} nodes {{ id isResolved path line comments(first: 20) {{ {PAGE} {COMMENT} }} }} }}
                reviews(first: 100, after: $reviews) {{ {PAGE} nodes {{ id state body authorCanPushToRepository author {{ login }} }} }}
                comments(first: 100, after: $talk) {{ {PAGE} nodes {{ body viewerDidAuthor }} }}
                commits(last: 1) {{ nodes {{ commit {{ oid statusCheckRollup {{ contexts(first: 100, after: $checks) {{ {PAGE} nodes {{
                  ... on CheckRun {{ id name status conclusion title summary databaseId checkSuite {{ app {{ slug }} workflowRun {{ databaseId event workflow {{ id }} }} }} }}
                  ... on StatusContext {{ id context state description }}
                }} }} }} }} }} }}
              }} }}
            }}"
        );
        let mut variables = json!({"owner": self.owner, "name": self.name, "number": self.number});
        let (mut lists, mut goes_on, mut pull) =
            ([const { Vec::new() }; 4], [true; 4], Value::Null);
        while goes_on.contains(&true) {
            let page = self.graphql(&query, variables.clone())?["repository"]["pullRequest"].take();
            if !pull.is_null() && page["headRefOid"] != pull["headRefOid"] {
                bail!("it was pushed to while it was being read");
            }
            pull = page;
            for (at, (variable, place)) in LISTS
                .into_iter()
                .enumerate()
                .filter(|it| goes_on[it.0])
                .collect::<Vec<_>>()
            {
                let list = pull.pointer(place).unwrap_or(&Value::Null);
                lists[at].extend(nodes(list));
                let next = cursor(list).filter(|next| *next != variables[variable]);
                goes_on[at] = next.map(|next| variables[variable] = next).is_some();
            }
        }
        let [threads, reviews, talk, checks] = lists;
        let checks = Vec::from_iter(
            checks
                .iter()
                .filter(|it| !is_superseded(it, &checks))
                .cloned(),
        );
        let mut answered = Vec::from_iter(talk.iter().filter_map(answered_by));
        let mut remarks = requests_in(&reviews);
        for thread in threads {
            let comments = self.comments_of(&thread)?;
            answered.extend(comments.iter().filter_map(answered_by));
            let counts = |it: &&Value| {
                let review = &it["pullRequestReview"];
                review["authorCanPushToRepository"] == true
                    && review["state"] != "PENDING"
                    && it["isMinimized"] != true
                    && answered_by(it).is_none()
            };
            let counted = Vec::from_iter(comments.iter().filter(counts));
            remarks.extend(
                counted
                    .last()
                    .filter(|_| thread["isResolved"] == false)
                    .map(|last| Remark {
                        id: text(&last["id"]),
                        answer_to: AnswerTo::Thread(text(&thread["id"])),
                        file: thread["path"].as_str().map(str::to_owned),
                        line: thread["line"].as_u64().and_then(|it| it.try_into().ok()),
                        comments: counted.iter().map(|it| said(it)).collect(),
                    }),
            );
        }
        // Just after a push, the list of commits can still end at the one before.
        let is_of_head = pull["commits"]["nodes"][0]["commit"]["oid"] == pull["headRefOid"];
        let (checks, failures) = verdict_of(if is_of_head { &checks } else { &[] });
        Ok(Snapshot {
            id: text(&pull["id"]),
            state: state_of(&text(&pull["state"]), pull["mergeCommit"]["oid"].as_str())?,
            head: text(&pull["headRefOid"]),
            conflicts: pull["mergeable"] == "CONFLICTING",
            checks,
            failures,
            remarks,
            answered,
        })
    }

    fn comments_of(&self, thread: &Value) -> Result<Vec<Value>> {
        let query = format!(
            "query Thread($id: ID!, $after: String) {{ node(id: $id) {{ ... on PullRequestReviewThread {{
              comments(first: 100, after: $after) {{ {PAGE} {COMMENT} }} }} }} }}"
        );
        let (mut all, mut after) = (
            Vec::from_iter(nodes(&thread["comments"])),
            cursor(&thread["comments"]),
        );
        while let Some(last) = after {
            let page = self.graphql(&query, json!({"id": thread["id"], "after": last}))?;
            all.extend(nodes(&page["node"]["comments"]));
            after = cursor(&page["node"]["comments"]).filter(|next| *next != last);
        }
        Ok(all)
    }

    /// `id` is what it answers.
    pub fn answer(&self, pull: &Snapshot, to: &AnswerTo, id: &str, words: &str) -> Result<()> {
        let (call, subject) = match to {
            AnswerTo::Thread(thread) => (
                "addPullRequestReviewThreadReply(input: {pullRequestReviewThreadId: $id, body: $body})",
                thread,
            ),
            AnswerTo::Conversation => {
                ("addComment(input: {subjectId: $id, body: $body})", &pull.id)
            }
        };
        let query = format!(
            "mutation Answer($id: ID!, $body: String!) {{ {call} {{ clientMutationId }} }}"
        );
        self.graphql(
            &query,
            json!({"id": subject, "body": format!("{words}\n\n{MARK}{id} -->")}),
        )
        .map(drop)
    }
}

/// A workflow can run twice on one commit, as when a label is added, and GitHub lists both runs.
fn is_superseded(check: &Value, all: &[Value]) -> bool {
    let run = &check["checkSuite"]["workflowRun"];
    all.iter().any(|other| {
        let later = &other["checkSuite"]["workflowRun"];
        other["name"] == check["name"]
            && (&later["workflow"], &later["event"]) == (&run["workflow"], &run["event"])
            && later["databaseId"].as_u64() > run["databaseId"].as_u64()
    })
}

fn said(comment: &Value) -> (String, String) {
    let author = comment["author"]["login"].as_str().unwrap_or("ghost");
    (author.to_owned(), text(&comment["body"]))
}

/// A request for changes stands until its author approves, or it is dismissed.
fn requests_in(reviews: &[Value]) -> Vec<Remark> {
    let stands = |(at, review): &(usize, &Value)| {
        let lifts =
            |later: &Value| later["author"] == review["author"] && later["state"] == "APPROVED";
        review["state"] == "CHANGES_REQUESTED"
            && review["authorCanPushToRepository"] == true
            && !text(&review["body"]).trim().is_empty()
            && !reviews[*at..].iter().any(lifts)
    };
    let remark = |(_, review): (usize, &Value)| Remark {
        id: text(&review["id"]),
        answer_to: AnswerTo::Conversation,
        file: None,
        line: None,
        comments: vec![said(review)],
    };
    reviews
        .iter()
        .enumerate()
        .filter(stands)
        .map(remark)
        .collect()
}

fn verdict_of(checks: &[Value]) -> (Checks, Vec<FailedCheck>) {
    let (mut verdict, mut failures) = (Checks::None, Vec::new());
    for check in checks {
        match check["conclusion"].as_str().or(check["state"].as_str()) {
            Some("SUCCESS") if verdict == Checks::None => verdict = Checks::Passed,
            Some("SUCCESS" | "NEUTRAL" | "SKIPPED") => {}
            Some("FAILURE" | "ERROR" | "TIMED_OUT") => failures.push(FailedCheck {
                id: text(&check["id"]),
                name: text(check.get("name").unwrap_or(&check["context"])),
                summary: ["title", "summary", "description"]
                    .map(|it| text(&check[it]))
                    .join("\n")
                    .trim()
                    .to_owned(),
                job: (check["databaseId"].as_u64())
                    .filter(|_| check["checkSuite"]["app"]["slug"] == "github-actions"),
            }),
            // No change to the code mends these, and they are no pass either.
            Some("CANCELLED" | "ACTION_REQUIRED" | "STALE" | "STARTUP_FAILURE") => {
                verdict = Checks::Failed
            }
            _ => return (Checks::Pending, Vec::new()),
        }
    }
    (
        if failures.is_empty() {
            verdict
        } else {
            Checks::Failed
        },
        failures,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_checks_that_have_all_passed_are_green() {
        for (conclusions, verdict, failures) in [
            (json!([]), Checks::None, 0),
            (json!(["SKIPPED"]), Checks::None, 0),
            (json!(["SUCCESS", "SKIPPED"]), Checks::Passed, 0),
            (json!(["FAILURE", null]), Checks::Pending, 0),
            (json!(["CANCELLED", "SUCCESS"]), Checks::Failed, 0),
            (
                json!(["SUCCESS", "TIMED_OUT", "FAILURE"]),
                Checks::Failed,
                2,
            ),
        ] {
            let checks = conclusions
                .as_array()
                .unwrap()
                .iter()
                .map(|it| json!({"conclusion": it}));
            let found = verdict_of(&Vec::from_iter(checks));
            assert_eq!(
                (found.0, found.1.len()),
                (verdict, failures),
                "{conclusions}"
            );
        }
    }

    #[test]
    fn only_a_later_run_of_the_same_workflow_supersedes_a_check() {
        let check = |workflow: &str, run: u64| {
            let run = json!({"databaseId": run, "event": "push", "workflow": {"id": workflow}});
            json!({"name": "test", "checkSuite": {"workflowRun": run}})
        };
        let all = [
            check("ci", 1),
            check("ci", 3),
            check("ci", 3),
            check("docs", 2),
            json!({"name": "test"}),
        ];
        assert_eq!(
            all.each_ref().map(|it| is_superseded(it, &all)),
            [true, false, false, false, false]
        );
    }
}
