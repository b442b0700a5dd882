//! A task as one text, for a person to change in their editor.

use serde::{Deserialize, Serialize};

use crate::ids::TaskId;
use crate::task::Amendment;

const FENCE: &str = "+++";
const HELP: &str =
    "# Settings, in TOML. The task's text follows them; its first line is the title.";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    priority: Option<i32>,
    after: Option<Vec<TaskId>>,
    criteria: Option<Vec<String>>,
}

pub fn to_editable(task: &Amendment) -> String {
    let Amendment {
        text,
        criteria,
        after,
        priority,
    } = task.clone();
    let settings = toml::to_string_pretty(&Settings {
        priority,
        after,
        criteria,
    });
    let (settings, text) = (settings.unwrap_or_default(), text.unwrap_or_default());
    format!("{FENCE}\n{HELP}\n{settings}{FENCE}\n{text}\n")
}

/// What is left out stays as it was.
pub fn from_editable(document: &str) -> Result<Amendment, String> {
    let mut lines = document.trim_start().split_inclusive('\n');
    if lines.next().map(str::trim_end) != Some(FENCE) {
        let text = Some(document.to_owned());
        return Ok(Amendment {
            text,
            ..Amendment::default()
        });
    }
    let (mut front, mut fault) = ("\n".to_owned(), None);
    while let Some(line) = lines.next() {
        // A criterion of several lines may hold such a line too.
        match (line.trim_end() == FENCE).then(|| toml::from_str(&front)) {
            Some(Ok(Settings {
                priority,
                after,
                criteria,
            })) => {
                let text = Some(lines.collect());
                return Ok(Amendment {
                    text,
                    criteria,
                    after,
                    priority,
                });
            }
            Some(Err(error)) => {
                let number = error
                    .span()
                    .map_or(1, |at| front[..at.start].matches('\n').count() + 1);
                fault.get_or_insert(format!("line {number}: {}", error.message()));
            }
            None => {}
        }
        front += line;
    }
    Err(fault.unwrap_or(format!("the settings have no closing {FENCE} line")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_task_comes_back_as_it_went() {
        let task = Amendment {
            text: Some("+++\n# Title\n+++\npriority = 3".into()),
            criteria: Some(vec!["say \"hi\" \\ '''".into(), "a\n+++\nb".into()]),
            after: Some(vec!["one".into()]),
            priority: Some(-2),
        };
        let read = from_editable(&to_editable(&task)).unwrap();
        assert_eq!(read.beyond(&task), Amendment::default());
    }

    #[test]
    fn a_fault_names_its_line() {
        let fault = |text| from_editable(text).unwrap_err();
        assert!(
            fault("+++\npriority = 1\ncriterion = []\n+++\nT").starts_with("line 3: unknown field")
        );
        assert!(fault("+++\npriority = 1\nT").contains("no closing"));
        assert_eq!(from_editable("Only text\n").unwrap().criteria, None);
    }
}
