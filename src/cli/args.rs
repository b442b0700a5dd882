//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, Parser, Subcommand};
use clap_complete::{ArgValueCandidates, CompletionCandidate};

use crate::config::parse_duration;
use crate::ids::TaskId;
use crate::task::{MAX_ATTEMPTS, RemedyKind};

/// Run review-fix-gate loops of coding agents side by side, each in its own git worktree.
///
/// With no command, opens the dashboard: outside a repository, that of all yours. Loops go on when it is closed.
#[derive(Parser)]
#[command(
    name = "loopdeck",
    version,
    max_term_width = 100,
    args_conflicts_with_subcommands = true,
    after_help = "\
These four are enough to begin with:
  loopdeck demo                     see it work, with scripted agents
  loopdeck init                     set up this repository
  loopdeck add \"Retry failed uploads\" --criterion \"at most three tries\"
  loopdeck                          watch, steer and approve

Exit codes: 0 done, 1 error or refusal, 2 usage, 3 a task stopped short, 4 --timeout passed"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// One dashboard for every repository in which you have added a task
    #[arg(long)]
    pub all_repos: bool,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Task(Box<TaskCommand>),
    /// The dashboard on a throw-away project with scripted agents; costs nothing, leaves nothing
    #[command(after_help = "Example:\n  loopdeck demo --speed 3")]
    Demo {
        /// How many times faster than usual the agents work
        #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
        speed: u32,
    },
    /// Counts and trend of review files from anywhere; needs no repository
    #[command(after_help = "Example:\n  loopdeck trend round-1.md round-2.md round-3.sarif")]
    Trend {
        /// JSON, Markdown or SARIF reviews, oldest first
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Take a repository off the list that --all-repos shows; nothing in it is touched
    #[command(after_help = "Example:\n  loopdeck forget ~/old/shop")]
    Forget {
        /// Its folder, which need not exist any more
        path: PathBuf,
    },
    /// Run one step for another machine's loopdeck, over stdin and stdout
    #[command(
        after_help = "Example, in that machine's loopdeck.toml:\n  [workers.box]\n  kind = \"command\"\n  command = [\"docker\", \"run\", \"-i\", \"--rm\", \"IMAGE\", \"loopdeck\", \"worker\"]"
    )]
    Worker {
        /// Where repositories and warm workdirs are kept [default: ~/.local/share/loopdeck/worker]
        #[arg(long, value_name = "FOLDER")]
        cache: Option<PathBuf>,
    },
    /// Print a shell's completion script, which also completes task ids
    #[command(after_help = "Example:\n  echo 'source <(loopdeck completions bash)' >> ~/.bashrc")]
    Completions {
        #[arg(value_parser = ["bash", "elvish", "fish", "powershell", "zsh"])]
        shell: String,
    },
    /// Print the manual page
    #[command(after_help = "Example:\n  loopdeck man > ~/.local/share/man/man1/loopdeck.1")]
    Man,
}

/// The commands that need a repository.
#[derive(Subcommand)]
pub enum TaskCommand {
    /// Ask a few questions, and write a short loopdeck.toml
    #[command(after_help = "Example:\n  loopdeck init && loopdeck doctor")]
    Init {
        /// Write what is found, as it does without a terminal
        #[arg(long)]
        no_questions: bool,
    },
    /// Check git, the config, the agents and their logins, the gate and the triggers
    #[command(
        after_help = "Example:\n  loopdeck doctor --json | jq '.[] | select(.status != \"ok\")'"
    )]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add tasks, print their ids and return at once
    #[command(after_help = "\
Examples:
  loopdeck add \"Retry failed uploads\" --criterion \"at most three tries\"
  loopdeck add --file backlog.toml
  loopdeck add --issue 42 --preset routed
  loopdeck add --branch my-feature --base main
  loopdeck add --from add-retry:F3")]
    Add(New),
    /// Add tasks, then wait for them
    #[command(
        after_help = "Example:\n  id=$(loopdeck run \"Fix the flaky login test\") && loopdeck approve \"$id\""
    )]
    Run {
        #[command(flatten)]
        new: New,
        /// Stop waiting after this long, such as 90s or 2h; the loops go on
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// Wait until no task can go on without a person
    #[command(after_help = "Example:\n  loopdeck wait add-retry --timeout 30m")]
    Wait {
        /// The tasks to wait for [default: all that have not ended]
        #[arg(value_name = "ID", add = task_ids())]
        ids: Vec<TaskId>,
        /// Stop waiting after this long, such as 90s or 2h; the loops go on
        #[arg(long, value_name = "D", value_parser = parse_duration)]
        timeout: Option<Duration>,
    },
    /// List the tasks, with each round's blocking count
    #[command(
        after_help = "Example:\n  loopdeck list --json | jq -r '.[] | select(.state == \"ready\").id'"
    )]
    #[command(aliases = ["ls", "status"])]
    List {
        /// Those of every repository in which you have added a task
        #[arg(long)]
        all_repos: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a task's rounds, findings and criteria
    #[command(
        after_help = "Example:\n  loopdeck show add-retry --json | jq '[.rounds[].blocking]'"
    )]
    Show {
        #[arg(add = task_ids())]
        id: TaskId,
        /// The task as it is in this attempt, in place of the chosen one
        #[arg(long, value_name = "N")]
        attempt: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a task's change
    #[command(
        after_help = "Examples:\n  loopdeck diff add-retry --round 2\n  loopdeck diff add-retry --raw | git apply"
    )]
    Diff(Diff),
    /// Print what a task's agents and gates did
    #[command(
        after_help = "Examples:\n  loopdeck log add-retry --follow\n  loopdeck log add-retry --step 4 --prompt"
    )]
    Log(Log),
    /// Print the folder of a task's worktree
    #[command(after_help = "Example:\n  cd \"$(loopdeck path add-retry)\"")]
    Path {
        #[arg(add = task_ids())]
        id: TaskId,
    },
    /// Print a task's plan, or change one that waits for approval
    #[command(
        after_help = "Example:\n  loopdeck plan add-retry --edit && loopdeck approve add-retry"
    )]
    Plan(Plan),
    /// Send the next maker a message, or answer a maker's question
    #[command(
        after_help = "Examples:\n  loopdeck tell add-retry \"use the backoff helper\" --now\n  loopdeck tell add-retry \"Postgres, not SQLite\""
    )]
    #[command(alias = "answer")]
    Tell {
        #[arg(add = task_ids())]
        id: TaskId,
        /// No reviewer is given it; `decide` is for that
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Reach the maker that is at work, keeping its edits
        #[arg(long)]
        now: bool,
    },
    /// Have a read-only agent answer a question about a task's change
    #[command(
        after_help = "Example:\n  loopdeck ask add-retry \"what happens on the third time-out?\""
    )]
    Ask {
        #[arg(add = task_ids())]
        id: TaskId,
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Change a task's text, criteria, dependencies or priority; with no flag, in your editor
    #[command(
        after_help = "Examples:\n  loopdeck edit add-retry\n  loopdeck edit add-retry --priority 5 --after fix-client"
    )]
    Edit(Edit),
    /// Stop the loop and work with the maker's own program; your edits are then gated and reviewed
    #[command(after_help = "Example:\n  loopdeck takeover add-retry")]
    Takeover {
        #[arg(add = task_ids())]
        id: TaskId,
    },
    /// Land tasks on their base, or approve a plan
    #[command(
        after_help = "Examples:\n  loopdeck approve add-retry --commit 3f9c2ab\n  loopdeck approve csv-export --round 2 --force\n  loopdeck approve add-retry csv-export --resolve"
    )]
    Approve(Approve),
    /// Send a task or its plan back with reasons, or discard it
    #[command(
        after_help = "Examples:\n  loopdeck reject add-retry --reason \"use the existing backoff helper\"\n  loopdeck reject add-retry --discard"
    )]
    Reject(Reject),
    /// Stop tasks, keeping their work; returns when their processes are gone
    #[command(after_help = "Example:\n  loopdeck kill --all")]
    #[command(alias = "stop")]
    Kill(Which),
    /// Let stopped tasks go on, under the current config
    #[command(after_help = "Example:\n  loopdeck resume csv-export --rounds 2")]
    Resume(Resume),
    /// Run one round again; it and later rounds are kept as superseded
    #[command(
        after_help = "Examples:\n  loopdeck rerun csv-export --round 2 --note \"leave the header alone\"\n  loopdeck rerun csv-export --review-only --agent codex"
    )]
    Rerun(Rerun),
    /// Stop a finding or a criterion from blocking, or restore it
    #[command(
        after_help = "Examples:\n  loopdeck dismiss csv-export F3 --reason \"Excel needs the BOM\"\n  loopdeck dismiss csv-export F3 --undo"
    )]
    Dismiss(Dismiss),
    /// Apply the remedy that fits a thrashing loop, and allow two more rounds
    #[command(
        after_help = "Examples:\n  loopdeck rescue csv-export\n  loopdeck rescue csv-export --with restart"
    )]
    Rescue(Rescue),
    /// Record a ruling that every later reviewer and maker is given
    #[command(
        after_help = "Example:\n  loopdeck decide csv-export \"amounts are in cents, never floats\""
    )]
    Decide {
        #[arg(add = task_ids())]
        id: TaskId,
        /// What holds from now on
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Go on from another of a task's attempts
    #[command(
        after_help = "Example:\n  loopdeck diff csv-export --attempt 2 && loopdeck choose csv-export 2"
    )]
    Choose {
        #[arg(add = task_ids())]
        id: TaskId,
        /// Its number, from 1
        attempt: u32,
    },
    /// Take a landing back, while it is the base's tip and not pushed
    #[command(after_help = "Example:\n  loopdeck undo add-retry")]
    Undo {
        #[arg(add = task_ids())]
        id: TaskId,
    },
    /// Bring a discarded task back, with its work
    #[command(after_help = "Example:\n  loopdeck restore add-retry")]
    Restore {
        #[arg(add = task_ids())]
        id: TaskId,
    },
    /// Show the disk used, and remove the logs and worktrees of ended tasks
    #[command(after_help = "Example:\n  loopdeck clean --dry-run")]
    Clean {
        /// Remove nothing
        #[arg(long)]
        dry_run: bool,
        /// Also remove the idle workdirs that are kept warm
        #[arg(long)]
        pool: bool,
    },
    /// Rounds to clean, thrash rate, cost and time by preset, agent and role
    #[command(after_help = "Example:\n  loopdeck stats --json | jq .by_agent")]
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Measure your reviewers on recent commits with seeded defects; asks before it spends
    #[command(after_help = "Example:\n  loopdeck calibrate --preset thorough --cases 12")]
    Calibrate(Calibrate),
    /// Print the repository's lessons, and where to edit them
    #[command(after_help = "Example:\n  loopdeck memory")]
    Memory,
    /// Run the triggers that are due and print their tasks' ids; for cron or a timer
    #[command(after_help = "Examples:\n  loopdeck tick\n  loopdeck tick --now upkeep")]
    Tick {
        /// Run only this trigger, even if it is not due or has ended
        #[arg(long, value_name = "NAME")]
        now: Option<String>,
    },
}

impl TaskCommand {
    /// The tasks that it acts on.
    pub fn ids(&mut self) -> Vec<&mut TaskId> {
        match self {
            Self::Show { id, .. }
            | Self::Diff(Diff { id, .. })
            | Self::Log(Log { id, .. })
            | Self::Path { id }
            | Self::Plan(Plan { id, .. })
            | Self::Tell { id, .. }
            | Self::Ask { id, .. }
            | Self::Edit(Edit { id, .. })
            | Self::Takeover { id }
            | Self::Reject(Reject { id, .. })
            | Self::Rerun(Rerun { id, .. })
            | Self::Dismiss(Dismiss { id, .. })
            | Self::Rescue(Rescue { id, .. })
            | Self::Decide { id, .. }
            | Self::Choose { id, .. }
            | Self::Undo { id }
            | Self::Restore { id } => vec![id],
            Self::Wait { ids, .. }
            | Self::Approve(Approve { ids, .. })
            | Self::Kill(Which { ids, .. })
            | Self::Resume(Resume {
                which: Which { ids, .. },
                ..
            }) => ids.iter_mut().collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true).args(["text", "file", "issue", "branch", "paths", "from"])))]
#[command(group(ArgGroup::new("place").args(["file", "issue", "branch", "paths", "from"])))]
pub struct New {
    /// What to do; the first line is the title. Put `--` before text that starts with a dash
    #[arg(conflicts_with_all = ["file", "issue"])]
    pub text: Option<String>,
    /// A Markdown task, a TOML list of tasks, or a backlog such as prd.json; - is stdin
    #[arg(long, value_name = "F")]
    pub file: Option<PathBuf>,
    /// Make a task of each open item in the file's Markdown list
    #[arg(long, requires = "file")]
    pub split: bool,
    /// Print what would be added, and add nothing
    #[arg(long)]
    pub dry_run: bool,
    /// A GitHub issue's number or address
    #[arg(long, value_name = "N")]
    pub issue: Option<String>,
    /// Review and fix the work on this branch, which is left as it is
    #[arg(long, value_name = "B")]
    pub branch: Option<String>,
    /// Review and fix these files or folders of the base
    #[arg(long, value_name = "P", num_args = 1..)]
    pub paths: Vec<PathBuf>,
    /// Mend this finding of another task, such as add-retry:F3, once that has landed
    #[arg(long, value_name = "ID:FINDING")]
    pub from: Option<String>,
    /// The task's id [default: made from the title]
    #[arg(long)]
    pub id: Option<TaskId>,
    /// Something that must be true when it is done; repeatable
    #[arg(long = "criterion", value_name = "C", allow_hyphen_values = true)]
    pub criteria: Vec<String>,
    /// The branch to start from and land on [default: the one checked out]
    #[arg(long, value_name = "B")]
    pub base: Option<String>,
    /// The review method: default, adversarial, iterative, routed, repair, thorough or your own
    #[arg(long, value_name = "P")]
    pub preset: Option<String>,
    /// Have this many implementers work side by side; the best goes on
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_ATTEMPTS)))]
    pub attempts: Option<u32>,
    /// Start only once this task has merged; repeatable
    #[arg(long, value_name = "ID", add = task_ids())]
    pub after: Vec<TaskId>,
    /// Start from this task's clean commit, without waiting for it to land
    #[arg(long, value_name = "ID", add = task_ids(), conflicts_with = "branch")]
    pub on: Option<TaskId>,
    /// Higher starts first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
    /// Add nothing if a task with this key exists, and print that task's id
    #[arg(long, value_name = "K")]
    pub key: Option<String>,
    /// The task is to mend a failing base, so do not stop when the gate is red without it
    #[arg(long)]
    pub red_base: bool,
}

#[derive(Args)]
pub struct Edit {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// What to do; the first line is the title
    #[arg(long, value_name = "T", allow_hyphen_values = true)]
    pub text: Option<String>,
    /// Replaces all its criteria; repeatable
    #[arg(long = "criterion", value_name = "C", allow_hyphen_values = true)]
    pub criteria: Vec<String>,
    /// Remove all its criteria
    #[arg(long, conflicts_with = "criteria")]
    pub no_criteria: bool,
    /// Replaces the tasks that it waits for; repeatable
    #[arg(long, value_name = "ID", add = task_ids())]
    pub after: Vec<TaskId>,
    /// Let it wait for no task
    #[arg(long, conflicts_with = "after")]
    pub no_after: bool,
    /// Higher starts first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub priority: Option<i32>,
}

#[derive(Args)]
pub struct Diff {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// Only what this round changed
    #[arg(long, value_name = "N")]
    pub round: Option<u32>,
    /// Only what changed since you last rejected it
    #[arg(long, conflicts_with = "round")]
    pub since_rejection: bool,
    /// The change of this attempt, in place of the chosen one's
    #[arg(long, value_name = "N", conflicts_with = "since_rejection")]
    pub attempt: Option<u32>,
    /// Include what a maker has not finished, and edits made by hand
    #[arg(long, conflicts_with = "round")]
    pub live: bool,
    /// The exact bytes, control characters included, for a pipe or a file
    #[arg(long)]
    pub raw: bool,
}

#[derive(Args)]
pub struct Log {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// Go on printing until the task stops
    #[arg(long, short)]
    pub follow: bool,
    /// Only this step, by the number in its heading
    #[arg(long, value_name = "N", conflicts_with = "follow")]
    pub step: Option<u32>,
    /// The exact prompts, in place of the output
    #[arg(long, conflicts_with = "follow")]
    pub prompt: bool,
}

#[derive(Args)]
pub struct Plan {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// Change it in $VISUAL or $EDITOR
    #[arg(long)]
    pub edit: bool,
    /// Replace it with this file; - is stdin
    #[arg(long, value_name = "F", conflicts_with = "edit")]
    pub file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Approve {
    /// Several land in this order, and share a gate as far as merge.batch allows
    #[arg(value_name = "ID", required = true, add = task_ids())]
    pub ids: Vec<TaskId>,
    /// Have a conflict resolved, and land the result if it is clean with no caution
    #[arg(long)]
    pub resolve: bool,
    /// Refuse unless this is the commit that would land
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,
    /// Land this round in place of the last
    #[arg(long, value_name = "N")]
    pub round: Option<u32>,
    /// Land a round that is not clean; the gate must still pass
    #[arg(long)]
    pub force: bool,
    /// The first line of the commit's message [default: the task's title]
    #[arg(long, value_name = "TEXT")]
    pub subject: Option<String>,
    /// Change the commit's whole message in $VISUAL or $EDITOR first
    #[arg(long, conflicts_with = "subject")]
    pub edit: bool,
    /// Admit this proposed lesson, such as L1, to the repository's memory; repeatable
    #[arg(long = "lesson", value_name = "L")]
    pub lessons: Vec<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("how").required(true).args(["reasons", "discard"])))]
pub struct Reject {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// What is wrong; each reason becomes an acceptance criterion
    #[arg(long = "reason", value_name = "TEXT", num_args = 1..)]
    pub reasons: Vec<String>,
    /// End the task; its work stays reachable under a ref
    #[arg(long)]
    pub discard: bool,
    /// With --discard: admit this proposed lesson to the repository's memory; repeatable
    #[arg(long = "lesson", value_name = "L", conflicts_with = "reasons")]
    pub lessons: Vec<String>,
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    #[arg(value_name = "ID", add = task_ids())]
    pub ids: Vec<TaskId>,
    /// Every task that it applies to
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct Resume {
    #[command(flatten)]
    pub which: Which,
    /// Allow this many more rounds [default: up to max_rounds, and at least one]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub rounds: Option<u32>,
    /// Start at once, even past limits.max_parallel; a queued task too
    #[arg(long, conflicts_with = "all")]
    pub now: bool,
    /// Something to tell the next agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
}

#[derive(Args)]
pub struct Rerun {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// The round [default: the last]
    #[arg(long, value_name = "N")]
    pub round: Option<u32>,
    /// Keep the round's commit, and only review it again
    #[arg(long, conflicts_with = "gate_only")]
    pub review_only: bool,
    /// Keep the round's commit, and gate and review it again
    #[arg(long)]
    pub gate_only: bool,
    /// The agent that makes the change or, where the commit is kept, reviews it
    #[arg(long, value_name = "A")]
    pub agent: Option<String>,
    /// Something to tell that agent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub note: Option<String>,
    /// Go on looping after that round
    #[arg(long = "continue")]
    pub keep_going: bool,
}

#[derive(Args)]
#[command(group(ArgGroup::new("how").required(true).args(["reason", "undo"])))]
pub struct Dismiss {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// Its id, such as F3 or AC2
    #[arg(value_name = "FINDING|CRITERION")]
    pub what: String,
    /// Why it does not matter
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// Make it count again
    #[arg(long)]
    pub undo: bool,
}

#[derive(Args)]
pub struct Rescue {
    #[arg(add = task_ids())]
    pub id: TaskId,
    /// The remedy [default: the one that fits the trend]
    #[arg(long, value_name = "REMEDY", value_parser = remedies())]
    pub with: Option<RemedyKind>,
    /// Only say what would be done, and what it would likely cost
    #[arg(long)]
    pub dry_run: bool,
}

fn remedies() -> impl TypedValueParser<Value = RemedyKind> {
    PossibleValuesParser::new(RemedyKind::ALL.map(RemedyKind::name)).try_map(|name| {
        let mut kinds = RemedyKind::ALL.into_iter();
        kinds.find(|it| it.name() == name).ok_or("no such remedy")
    })
}

/// For a shell to complete.
fn task_ids() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let mut ids = super::open_deck()
            .and_then(|deck| deck.ids())
            .unwrap_or_default();
        ids.sort();
        ids.into_iter()
            .map(|id| CompletionCandidate::new(id.as_str()))
            .collect::<Vec<_>>()
    })
}

#[derive(Args)]
pub struct Calibrate {
    /// How many recent commits to replay; a quarter are left untouched [default: up to 20]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=500))]
    pub cases: Option<u16>,
    /// Measure this preset's reviewers
    #[arg(long, value_name = "P")]
    pub preset: Option<String>,
    /// Choose the same defects as an earlier run did [default: at random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Do not ask before spending
    #[arg(long)]
    pub yes: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
