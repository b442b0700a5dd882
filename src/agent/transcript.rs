//! What an agent's events have said so far, and the log of them that people read.

use std::collections::VecDeque;

use serde_json::Value;

use super::{Call, Failure, MESSAGE_BYTES};
use crate::process::Log;
use crate::task::{Price, Usage};
use crate::text::{count, one_line, printable, truncate};

const LINE_COLUMNS: usize = 200;
const RESULT_LINES: usize = 4;
const MAX_REFUSALS: usize = 50;
const MAX_CALLS_AT_ONCE: usize = 100;

/// The arguments that say most about a tool call, best first, in every agent's spelling.
const SUBJECTS: [&str; 9] = [
    "command",
    "file_path",
    "filePath",
    "pattern",
    "path",
    "dir_path",
    "url",
    "query",
    "description",
];

#[derive(Clone, Copy, Debug, Default)]
pub struct Tokens {
    /// Without those read from a cache.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

impl Tokens {
    pub fn add(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.cached = self.cached.saturating_add(more.cached);
        self.output = self.output.saturating_add(more.output);
    }

    pub fn total(self) -> u64 {
        (self.input.saturating_add(self.cached)).saturating_add(self.output)
    }

    fn cost(self, price: Price) -> f64 {
        let cached = self.cached as f64 * price.cached_input.unwrap_or(price.input);
        (self.input as f64 * price.input + cached + self.output as f64 * price.output) / 1e6
    }
}

pub struct Transcript<'a> {
    log: &'a mut Log,
    /// The worktree's path with a final slash, as given and with links resolved.
    roots: [String; 2],
    /// What the agent has said since its last tool call.
    pub message: Vec<u8>,
    /// The start of all that it has said.
    pub words: String,
    pub used_tools: bool,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
    /// What the agent's last event said of the whole call.
    pub end: Option<Result<(), Failure>>,
    /// A reason not to let the agent go on.
    pub stop: Option<Failure>,
    /// The latest tool calls: the id of each, and the call in brief.
    calls: VecDeque<(String, String)>,
    pub refused: Vec<String>,
    call: &'a Call<'a>,
}

impl<'a> Transcript<'a> {
    pub fn new(log: &'a mut Log, call: &'a Call<'a>) -> Self {
        let worktree = call.job.cwd.as_path();
        let resolved = worktree.canonicalize().unwrap_or_else(|_| worktree.into());
        Self {
            log,
            roots: [&resolved, worktree].map(|root| root.join("").display().to_string()),
            message: Vec::new(),
            words: String::new(),
            used_tools: false,
            tokens: None,
            cost_usd: None,
            end: None,
            stop: None,
            calls: VecDeque::new(),
            refused: Vec::new(),
            call,
        }
    }

    /// Logs a whole message.
    pub fn show(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.log.line(printable(text).trim_end());
            self.add_words(&format!("\n{text}\n"));
        }
    }

    /// Logs a piece of a message.
    pub fn show_part(&mut self, text: &str) {
        self.log.write(printable(text).as_bytes());
        self.add_words(text);
    }

    fn add_words(&mut self, text: &str) {
        let room = MESSAGE_BYTES - self.words.len();
        self.words += &text[..text.floor_char_boundary(room)];
    }

    /// Adds to what may turn out to be the final message.
    pub fn keep(&mut self, text: &str) {
        let room = MESSAGE_BYTES - self.message.len();
        (self.message).extend_from_slice(&text.as_bytes()[..text.len().min(room)]);
    }

    /// Logs a retry, a warning or the like.
    pub fn note(&mut self, text: &str) {
        let line = format!("! {}", self.brief(text));
        self.log.line(&line);
    }

    pub fn tool(&mut self, id: &str, name: &str, subject: &str) {
        self.begin_tool();
        self.log_tool(id, name, subject);
    }

    /// What was said before a tool call is no part of the answer.
    pub fn begin_tool(&mut self) {
        self.used_tools = true;
        self.message.clear();
        self.add_words("\n");
    }

    pub fn log_tool(&mut self, id: &str, name: &str, subject: &str) {
        let call = self.brief(&format!("{name} {subject}"));
        self.log.line(&format!("▸ {call}"));
        self.calls.push_front((id.to_owned(), call));
        self.calls.truncate(MAX_CALLS_AT_ONCE);
    }

    /// Notes that a tool call was not allowed.
    pub fn refuse(&mut self, id: &str) {
        let call = self.calls.iter().find(|it| it.0 == id);
        let call = truncate(call.map_or("a tool", |it| &it.1), 60);
        if !self.refused.contains(&call) && self.refused.len() < MAX_REFUSALS {
            self.refused.push(call);
        }
    }

    /// Call it where the agent is about to go on, so that no finished answer is thrown away.
    pub fn stop_if_spent(&mut self) {
        let (spent, call) = (self.usage(), self.call);
        if (call.usd_left.is_some() && spent.cost_usd >= call.usd_left)
            || (call.tokens_left.is_some() && spent.tokens >= call.tokens_left)
        {
            self.stop.get_or_insert(Failure::Budget);
        }
    }

    /// Logs a tool call under the name that every agent's log uses for it, and returns that name.
    pub fn tool_call<'n>(&mut self, id: &str, name: &'n str, input: &Value) -> &'n str {
        let name = match name {
            "bash" | "shell" | "run_shell_command" => "Bash",
            "read" | "read_file" | "read_many_files" => "Read",
            "write" | "write_file" => "Write",
            "edit" | "replace" | "apply_patch" => "Edit",
            "grep" | "grep_search" => "Grep",
            "glob" => "Glob",
            "list" | "list_directory" => "List",
            other => other,
        };
        let subject = SUBJECTS.iter().find_map(|key| input[key].as_str());
        self.tool(id, name, subject.unwrap_or_default());
        name
    }

    /// Logs the end of a tool's output.
    pub fn result(&mut self, output: &str, failed: bool) {
        let lines = output.lines().filter(|line| !line.trim().is_empty());
        let earlier = lines.clone().count().saturating_sub(RESULT_LINES);
        let mut shown: Vec<String> = lines.skip(earlier).map(|line| self.brief(line)).collect();
        if earlier > 0 {
            shown.insert(0, format!("… {}", count(earlier, "earlier line")));
        }
        if failed {
            let last = shown.pop().unwrap_or_else(|| "failed".into());
            shown.push(format!("✗ {last}"));
        }
        for line in shown {
            self.log.line(&format!("    {line}"));
        }
    }

    fn brief(&self, text: &str) -> String {
        let start = &text[..text.floor_char_boundary(16 * LINE_COLUMNS)];
        let [resolved, given] = &self.roots;
        let relative = start.replace(resolved, "").replace(given, "");
        truncate(&one_line(&relative), LINE_COLUMNS)
    }

    pub fn add_tokens(&mut self, more: Tokens) {
        self.tokens.get_or_insert_default().add(more);
    }

    pub fn usage(&self) -> Usage {
        let priced = || Some(self.tokens?.cost(self.call.spec.price?));
        Usage {
            cost_usd: self.cost_usd.filter(|usd| *usd >= 0.0).or_else(priced),
            tokens: self.tokens.map(Tokens::total),
        }
    }
}
