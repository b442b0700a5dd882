//! The checks that a review must pass before it reads as "nothing blocks".

use super::outline::{Outline, Section};
use super::{Scan, claims};
use crate::review::read::words::{among, plain};
use crate::review::read::{Stated, Unreadable, is_blocking, quoted};
use crate::review::report::{Grade, Severity, Verdict};

impl Scan {
    /// A zero must be what the reviewer said, never what is left when nothing was understood.
    /// `stray` names a finding that stands in no section.
    pub fn check_nothing_blocks(
        &self,
        stated: &Stated,
        stray: Option<&str>,
    ) -> Result<(), Unreadable> {
        let unclear = |cause: String| Err(Unreadable::Unclear(cause));
        let Outline {
            sections, loose, ..
        } = &self.outline;
        let unverified = stated
            .criteria
            .iter()
            .any(|grade| grade.status != Grade::Met);
        match stated.verdict {
            Some(Verdict::RequestChanges) if stated.findings.is_empty() && !unverified => {
                return unclear("it asks for changes, but no finding could be made out".into());
            }
            Some(Verdict::NeedsDiscussion) => return Ok(()),
            _ => {}
        }
        let could_block = |section: &&Section| section.severity.is_none_or(is_blocking);
        for (at, section) in sections
            .iter()
            .enumerate()
            .filter(|(_, section)| could_block(section))
        {
            match (
                section.filled || section.says_none,
                section.prose.is_empty(),
            ) {
                (false, false) => {
                    let label = quoted(&section.label);
                    return unclear(format!(
                        "the text under {label} is neither a list of findings nor \"None\""
                    ));
                }
                (true, false) if section.says_none && claims::says_still(&section.prose) => {
                    return unclear(format!(
                        "it lists nothing blocking, yet says {}",
                        quoted(&section.prose)
                    ));
                }
                (false, true) if at + 1 == sections.len() || stated.verdict.is_none() => {
                    return unclear(format!(
                        "nothing stands under {}; it may be cut off",
                        quoted(&section.label)
                    ));
                }
                _ => {}
            }
        }
        let mut said = (stated.findings.iter())
            .flat_map(|finding| finding.detail.iter().chain([&finding.title]));
        let hint = (self.outline.doubt.as_ref())
            .or_else(|| loose.iter().find(|line| claims::hints_at_blocker(line)))
            .or_else(|| said.find(|text| claims::insists(text) || claims::refuses(text)));
        if let Some(line) = hint {
            return unclear(format!(
                "it lists nothing blocking, yet says {}",
                quoted(line)
            ));
        }
        if let Some(line) = self
            .outline
            .unplaced
            .as_ref()
            .filter(|_| stated.verdict != Some(Verdict::Approve))
        {
            return unclear(format!(
                "it does not approve, and {} has no severity",
                quoted(line)
            ));
        }
        if stated.verdict.is_some() {
            return Ok(());
        }
        let all_clear = loose.iter().any(|line| claims::says_all_clear(line));
        let says_so = all_clear
            || stated
                .findings
                .iter()
                .any(|finding| finding.severity == Severity::Nit)
            || sections
                .iter()
                .filter(could_block)
                .any(|section| section.says_none);
        if !says_so {
            return unclear("it holds no verdict and no findings".into());
        }
        self.check_no_prose(stray.filter(|_| !all_clear))
    }

    /// Where no verdict is stated, any sentence could be the one that turns the change down.
    pub fn check_no_prose(&self, stray: Option<&str>) -> Result<(), Unreadable> {
        let is_title = |line: &str| {
            let is_usual = |word| among(word, "code, review, report, comments");
            plain(line).split(' ').all(is_usual)
        };
        let mut loose = self.outline.loose.iter().map(String::as_str);
        match loose
            .find(|line| !claims::says_none(line) && !is_title(line))
            .or(stray)
        {
            Some(line) => Err(Unreadable::Unclear(format!(
                "it gives no verdict, and says {}",
                quoted(line)
            ))),
            None => Ok(()),
        }
    }
}
