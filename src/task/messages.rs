//! What a person tells the makers, what a maker asks back, and what an implementer reports.

use super::decide::Allowed;
use super::*;
use crate::text::{one_line, truncate};

/// For a message, a question or a report. Each is kept in the journal.
pub const MAX_MESSAGE_BYTES: usize = 16 * 1024;
const QUESTION_MARK: &str = "NEEDS_ANSWER";

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Message {
    pub text: String,
    /// The maker's question, if it is the answer to one.
    pub answers: Option<String>,
    /// It is for the maker that was at work, if there was one.
    #[serde(skip)]
    pub is_urgent: bool,
}

/// A person's text as it is stored. `what` names it in a refusal: "a message".
pub fn checked_text(what: &str, text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err(format!("{what} needs a text, and this one is empty")),
        text if text.len() > MAX_MESSAGE_BYTES => Err(format!(
            "{what} may not pass 16 KiB: put the material in a file, and name that"
        )),
        text => Ok(text.replace("\r\n", "\n")),
    }
}

/// A maker's final message, cut at its mark: what it said before, and what it asks.
fn split_at_question(said: &str) -> Option<(&str, &str)> {
    let (mut start, mut is_fenced) = (0, false);
    for line in said.split_inclusive('\n') {
        is_fenced ^= line.starts_with("```") || line.starts_with("~~~");
        // Models like to set it in bold.
        let marked = said[start..]
            .trim_start_matches('*')
            .strip_prefix(QUESTION_MARK);
        let rest = marked.and_then(|rest| rest.trim_start_matches('*').strip_prefix(':'));
        if let Some(rest) = rest.filter(|_| !is_fenced) {
            return Some((
                said[..start].trim(),
                rest.strip_prefix("**").unwrap_or(rest).trim(),
            ));
        }
        start += line.len();
    }
    None
}

/// All from the mark on, or what came before if nothing follows it.
pub fn question_in(said: &str) -> Option<String> {
    let question = match split_at_question(said)? {
        ("", "") => "It did not say what it needs.",
        (question, "") | (_, question) => question,
    };
    Some(question[..question.floor_char_boundary(MAX_MESSAGE_BYTES)].replace("\r\n", "\n"))
}

pub fn without_question(said: &str) -> &str {
    split_at_question(said).map_or(said, |(before, _)| before)
}

/// An implementer's final message as it is stored. A script may print much before that.
pub fn report_of(said: &str) -> Option<String> {
    let said = said.trim();
    match said.ceil_char_boundary(said.len().saturating_sub(MAX_MESSAGE_BYTES)) {
        0 => (!said.is_empty()).then(|| said.to_owned()),
        start => Some(format!("…{}", &said[start..])),
    }
}

impl Task {
    /// The question that it has stopped with.
    pub fn question(&self) -> Option<&str> {
        let asks = self.status == Status::Attention(Reason::Question);
        self.detail.as_deref().filter(|_| asks)
    }

    /// Those that no maker has finished a step with. One that is cut short takes its knowledge with
    /// it, so the next try is given them again.
    pub fn waiting_messages(&self) -> &[Message] {
        &self.messages[self.state.messages_given..]
    }

    pub fn has_maker_at_work(&self) -> bool {
        self.runner.is_some() && self.open_steps().any(|step| step.kind.makes_changes())
    }

    pub fn check_tellable(&self) -> Result<(), String> {
        match self.status.has_ended() || self.approval.is_some() {
            true => Err(self.refusal("no maker will read a message any more")),
            false => Ok(()),
        }
    }

    /// An answer also sends the task on.
    pub fn decide_tell(&self, text: &str, now: bool) -> Allowed {
        self.check_tellable()?;
        let text = checked_text("a message", text)?;
        let resumed = self.question().map(|_| Event::Resumed {
            rounds: None,
            note: None,
        });
        Ok([Event::Told { text, now }]
            .into_iter()
            .chain(resumed)
            .collect())
    }

    pub(super) fn take_message(&mut self, text: String, is_urgent: bool) {
        let answers = self.question().map(str::to_owned);
        if answers.is_some() {
            self.states().for_each(|state| state.question = None);
        }
        self.messages.push(Message {
            text,
            answers,
            is_urgent,
        });
    }

    pub(super) fn take_delivery(&mut self, count: usize) {
        self.state.messages_given = count.min(self.messages.len());
        if self.is_at_last_round()
            && let Some(round) = self.rounds.last_mut()
        {
            round.messages_given = self.state.messages_given;
        }
    }

    /// Work after round `number` is given up, and with it what its makers were told.
    pub(super) fn take_messages_back(&mut self, number: u32) {
        self.state.messages_given = self.round(number).map_or(0, |it| it.messages_given);
    }

    /// A clean task was sent on only so that a maker would get its messages.
    pub fn only_delivers(&self) -> bool {
        self.state.pending_work == Some(Work::Implement)
            && self.state.delivers_after == Some(self.last_round_number())
            && self.is_at_last_round()
    }

    pub(super) fn message_cautions(&self, round: &Round) -> impl Iterator<Item = String> {
        self.messages[round.messages_given..].iter().map(|it| {
            let text = truncate(&one_line(&it.text), 200);
            format!("no maker has acted on your message: {text}")
        })
    }

    /// What the latest implementer says that it did.
    pub fn report(&self) -> Option<&str> {
        self.report_until(u32::MAX)
    }

    /// The same, among those whose work is in round `number` or before.
    pub fn report_until(&self, number: u32) -> Option<&str> {
        let is_own = |step: &&StepRecord| step.attempt.is_none() || step.attempt == self.attempt;
        let steps = self.steps.iter().rev().filter(is_own);
        let mut reports = steps.filter_map(|step| step.report.as_ref());
        let (_, text) = reports.find(|(round, _)| *round <= number)?;
        (!text.is_empty()).then_some(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_starts_a_line_outside_code() {
        for (said, question) in [
            ("NEEDS_ANSWER: Which one?\n", Some("Which one?")),
            (
                "I looked.\r\nNEEDS_ANSWER:A?\r\n\r\n1. a\r\n",
                Some("A?\n\n1. a"),
            ),
            ("**NEEDS_ANSWER:** Bold?", Some("Bold?")),
            ("**NEEDS_ANSWER**: Bold?", Some("Bold?")),
            ("It cannot be.\nNEEDS_ANSWER:", Some("It cannot be.")),
            ("I saw no NEEDS_ANSWER: here", None),
            ("+NEEDS_ANSWER: in a diff", None),
            ("```\nNEEDS_ANSWER: quoted\n```\nDone.", None),
            ("NEEDS_ANSWERS are parsed now", None),
        ] {
            assert_eq!(question_in(said).as_deref(), question, "{said:?}");
        }
    }

    #[test]
    fn a_long_report_keeps_its_end() {
        let report = report_of(&format!("{}the end\n", "é".repeat(20_000))).unwrap();
        assert!(report.starts_with("…é") && report.ends_with("the end"));
        assert!(report.len() <= MAX_MESSAGE_BYTES + "…".len());
        assert_eq!(report_of(" \n"), None);
    }
}
