//! Syntax colours, worked out on a thread for the lines on screen only. Lines are drawn plain
//! until their colours arrive.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock};
use std::thread;

use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use super::loader::Loaded;
use super::{Side, Wake};
use crate::git::read::Text;

/// Lines are coloured this many at a time.
const CHUNK: usize = 32;
/// How many chunks are parsed to reach one from a known state. Further in, the state is guessed.
const RUN_UP: usize = 12;
/// Grammars can take seconds over a minified line.
const LONGEST_LINE: usize = 1_000;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);

/// The first that fits a scope decides, and the innermost scope that any fits.
static TOKENS: LazyLock<Vec<(Scope, Token)>> = LazyLock::new(|| {
    let groups = [
        (Token::Comment, "comment"),
        (
            Token::Function,
            "entity.name.tag meta.mapping.key markup.heading entity.name.section",
        ),
        (Token::String, "string markup.raw"),
        (Token::Number, "constant variable.other.constant"),
        (
            Token::Keyword,
            "keyword.operator.word keyword.operator.logical.python",
        ),
        (
            Token::Plain,
            "keyword.operator meta.interpolation meta.template.expression",
        ),
        (Token::Keyword, "keyword storage variable.language"),
        (
            Token::Function,
            "entity.name.function support.function support.macro variable.function",
        ),
        (
            Token::Type,
            "entity.name entity.other support.type support.class markup.underline",
        ),
    ];
    let scopes = |(token, names): (Token, &'static str)| {
        (names.split(' ')).filter_map(move |name| Some((Scope::new(name).ok()?, token)))
    };
    groups.into_iter().flat_map(scopes).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Keyword,
    String,
    Comment,
    Number,
    Function,
    Type,
}

/// Each stretch of a line: the byte that it ends before, and its kind.
pub type Stretches = Vec<(usize, Token)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Chunk {
    file: usize,
    side: Side,
    index: usize,
}

struct Job {
    chunk: Chunk,
    path: PathBuf,
    loaded: Arc<Loaded>,
}

type Coloured = (Chunk, Vec<Stretches>);

pub struct Colours {
    wake: Wake,
    worker: Option<(Sender<Vec<Job>>, Receiver<Coloured>)>,
    done: HashMap<Chunk, Vec<Stretches>>,
    /// What this frame lacked, and what the worker was last asked for.
    lacking: Vec<Job>,
    asked: Vec<Chunk>,
}

impl Colours {
    pub fn new(wake: Wake) -> Self {
        Self {
            wake,
            worker: None,
            done: HashMap::new(),
            lacking: Vec::new(),
            asked: Vec::new(),
        }
    }

    /// A line's colours. If they are not known yet, the next [`Self::ask`] asks for them.
    pub fn of(
        &mut self,
        (file, side, line): (usize, Side, usize),
        path: &Path,
        loaded: &Arc<Loaded>,
    ) -> &[(usize, Token)] {
        let index = line / CHUNK;
        let chunk = Chunk { file, side, index };
        if let Some(lines) = self.done.get(&chunk) {
            return lines.get(line % CHUNK).map_or(&[], Vec::as_slice);
        }
        if !self.lacking.iter().any(|job| job.chunk == chunk) {
            self.lacking.push(Job {
                chunk,
                path: path.to_owned(),
                loaded: loaded.clone(),
            });
        }
        &[]
    }

    /// Call after a frame: what it lacked replaces whatever was asked for before.
    pub fn ask(&mut self) {
        let jobs = std::mem::take(&mut self.lacking);
        if jobs.iter().all(|job| self.asked.contains(&job.chunk)) {
            return;
        }
        self.asked = jobs.iter().map(|job| job.chunk).collect();
        let (requests, _) = self.worker.get_or_insert_with(|| {
            let ((requests, inbox), (outbox, answers)) = (channel(), channel());
            let wake = self.wake.clone();
            // Without a thread the diff is merely plain.
            (thread::Builder::new().spawn(move || work(&inbox, &outbox, &wake))).ok();
            (requests, answers)
        });
        requests.send(jobs).ok();
    }

    pub fn poll(&mut self) -> bool {
        let before = self.done.len();
        if let Some((_, answers)) = &self.worker {
            self.done.extend(answers.try_iter());
        }
        self.done.len() > before
    }
}

type State = (ParseState, ScopeStack);

fn work(inbox: &Receiver<Vec<Job>>, outbox: &Sender<Coloured>, wake: &Wake) {
    let mut states = HashMap::new();
    let mut jobs = Vec::new().into_iter();
    loop {
        if let Some(newest) = inbox.try_iter().last() {
            jobs = newest.into_iter();
        }
        let Some(job) = jobs.next() else {
            let Ok(next) = inbox.recv() else { return };
            jobs = next.into_iter();
            continue;
        };
        let lines = colour(&job, &mut states).unwrap_or_default();
        if outbox.send((job.chunk, lines)).is_err() {
            return;
        }
        wake();
    }
}

/// `states` holds the parser's state at the start of chunks.
fn colour(job: &Job, states: &mut HashMap<Chunk, State>) -> Option<Vec<Stretches>> {
    let text = job.chunk.side.of(job.loaded.text()?);
    let fresh = (
        ParseState::new(grammar(&job.path, text)?),
        ScopeStack::new(),
    );
    let at = |index| Chunk { index, ..job.chunk };
    let wanted = job.chunk.index;
    let nearby = wanted.saturating_sub(RUN_UP);
    let known = (nearby..=wanted).rev().find_map(|index| {
        let state = states.get(&at(index))?;
        Some((index * CHUNK, state.clone()))
    });
    let (start, mut state) = known.unwrap_or_else(|| match nearby {
        0 => (0, fresh),
        _ => (top_level_before(text, wanted * CHUNK), fresh),
    });
    let mut lines = Vec::with_capacity(CHUNK);
    for line in start..text.len().min((wanted + 1) * CHUNK) {
        let stretches = parse(text.line(line), &mut state).unwrap_or_default();
        if line / CHUNK == wanted {
            lines.push(stretches);
        }
        if (line + 1) % CHUNK == 0 {
            states.insert(at((line + 1) / CHUNK), state.clone());
        }
    }
    Some(lines)
}

fn grammar(path: &Path, text: &Text) -> Option<&'static SyntaxReference> {
    let names = [path.file_name(), path.extension()].into_iter().flatten();
    let mut by_name = names.filter_map(|name| GRAMMARS.find_syntax_by_extension(name.to_str()?));
    by_name.next().or_else(|| {
        let first = str::from_utf8(text.line(0)).ok()?;
        (first.starts_with("#!") && first.len() <= LONGEST_LINE)
            .then(|| GRAMMARS.find_syntax_by_first_line(first))?
    })
}

/// A word at the margin after an empty line is most likely outside any string or comment.
fn top_level_before(text: &Text, line: usize) -> usize {
    let begins_item = |line: &usize| {
        let at_margin = text
            .line(*line)
            .first()
            .is_some_and(u8::is_ascii_alphabetic);
        at_margin && text.line(line - 1).trim_ascii().is_empty()
    };
    let earliest = line.saturating_sub(4 * CHUNK).max(1);
    (earliest..=line).rev().find(begins_item).unwrap_or(line)
}

fn parse(line: &[u8], (parser, stack): &mut State) -> Option<Stretches> {
    if line.len() > LONGEST_LINE {
        return None;
    }
    let line = format!("{}\n", str::from_utf8(line).ok()?);
    let operations = parser.parse_line(&line, &GRAMMARS).ok()?;
    let mut stretches = Stretches::new();
    for (range, operation) in ScopeRangeIterator::new(&operations, &line) {
        stack.apply(operation).ok()?;
        let token = token(stack);
        match stretches.last_mut() {
            _ if range.is_empty() => {}
            Some(last) if last.1 == token => last.0 = range.end,
            _ => stretches.push((range.end, token)),
        }
    }
    Some(stretches)
}

fn token(stack: &ScopeStack) -> Token {
    let fitting = |scope: &Scope| TOKENS.iter().find(|(known, _)| known.is_prefix_of(*scope));
    let innermost = stack.as_slice().iter().rev().find_map(fitting);
    innermost.map_or(Token::Plain, |(_, token)| *token)
}
