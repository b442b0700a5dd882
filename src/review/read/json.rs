//! loopdeck's own review format, and its JSON Schema.

use std::collections::BTreeMap;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::Value;

use super::{Stated, Unreadable, place, quoted, words};
use crate::review::report::{CriterionGrade, Finding, Verdict};
use crate::text::one_line;

// Parsed as structs, not as a `Value`, so that a repeated key is an error and not an overwrite.
#[derive(Deserialize, JsonSchema)]
struct Answer {
    #[schemars(with = "String", extend("enum" = ["APPROVE", "REQUEST_CHANGES", "NEEDS_DISCUSSION"]))]
    verdict: Option<String>,
    /// One grade for each acceptance criterion.
    #[schemars(with = "Vec<Graded>")]
    criteria: Option<Vec<Graded>>,
    /// Defects that are still open.
    findings: Vec<Defect>,
    /// Defects that you mended yourself.
    #[schemars(with = "Vec<Defect>")]
    repairs: Option<Vec<Defect>>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
struct Graded {
    /// Such as AC1.
    #[schemars(with = "String")]
    id: Value,
    #[schemars(extend("enum" = ["met", "partial", "not_addressed", "unverifiable"]))]
    status: String,
    /// Where the code shows it, such as src/a.rs:12.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    evidence: Value,
}

#[derive(Deserialize, JsonSchema)]
struct Defect {
    #[schemars(extend("enum" = ["CRITICAL", "SHOULD-FIX", "NIT", "QUESTION"]))]
    severity: String,
    /// The defect in one line.
    #[schemars(with = "String")]
    title: Option<String>,
    /// What goes wrong, when, and how to mend it.
    detail: Option<String>,
    /// The path from the repository's root.
    file: Option<String>,
    #[serde(default)]
    #[schemars(with = "Option<u32>")]
    line: Value,
    /// The id of the acceptance criterion that this defect breaks.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    criterion: Value,
}

/// The schema of a reviewer's answer, in the subset that strict structured-output APIs accept.
pub fn schema(with_repairs: bool) -> String {
    let strict = move |schema: &mut Schema| {
        for keyword in ["title", "default", "format", "minimum"] {
            schema.remove(keyword);
        }
        if let Some(Value::Object(fields)) = schema.get_mut("properties") {
            fields.retain(|name, _| with_repairs || name != "repairs");
            let names: Value = fields.keys().cloned().collect();
            schema.insert("required".into(), names);
            schema.insert("additionalProperties".into(), false.into());
        }
    };
    let settings = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings
        .with_transform(RecursiveTransform(strict))
        .into_generator();
    generator
        .into_root_schema_for::<Answer>()
        .to_value()
        .to_string()
}

pub fn malformed(error: &serde_json::Error) -> Unreadable {
    let cause = crate::text::truncate(&one_line(&error.to_string()), 200);
    Unreadable::Malformed(format!("its JSON is not valid: {cause}"))
}

/// `None` for the format's own example, whose verdict lists the choices.
pub fn read(source: &str) -> Result<Option<Stated>, Unreadable> {
    let answer: Answer = serde_json::from_str(source).map_err(|error| malformed(&error))?;
    if answer
        .verdict
        .as_ref()
        .is_some_and(|verdict| verdict.matches('|').count() == 2)
    {
        return Ok(None);
    }
    if let Some((key, _)) = answer
        .others
        .iter()
        .find(|(key, value)| holds_findings(key, value))
    {
        let cause = format!(
            "it lists findings under {}, not under \"findings\"",
            quoted(key)
        );
        return Err(Unreadable::Malformed(cause));
    }
    if let Some(error) = answer
        .others
        .get("error")
        .and_then(text)
        .filter(|error| !is_no_error(error))
    {
        return Err(Unreadable::ToolFailed(quoted(&error)));
    }
    let verdict = (answer.verdict.as_deref())
        .map(|said| words::verdict(said).ok_or_else(|| unknown("verdict", said)));
    let all = |defects: Vec<Defect>| defects.into_iter().map(finding).collect::<Result<_, _>>();
    let stated = Stated {
        verdict: verdict.transpose()?,
        criteria: answer
            .criteria
            .into_iter()
            .flatten()
            .map(grade)
            .collect::<Result<_, _>>()?,
        findings: all(answer.findings)?,
        repairs: all(answer.repairs.unwrap_or_default())?,
    };
    // Beside a verdict, only a key that says otherwise matters. With none, any key could be one.
    let odd = (answer.others.iter()).find(|(key, value)| match stated.verdict {
        None => true,
        Some(verdict) => verdict == Verdict::Approve && reports_failure(key, value),
    });
    match odd.filter(|_| !stated.blocks()) {
        Some((key, value)) => Err(Unreadable::Unclear(format!(
            "it lists nothing blocking, and is no plain approval: {} is {}",
            quoted(key),
            quoted(&text(value).unwrap_or_else(|| value.to_string()))
        ))),
        None => Ok(Some(stated)),
    }
}

fn is_no_error(error: &str) -> bool {
    words::among(&words::plain(error), "none, null, no, false, 0, n a")
        || matches!(error, "[]" | "{}")
}

/// `"status": "error"`, `"decision": "reject"` or `"approved": false`.
fn reports_failure(key: &str, value: &Value) -> bool {
    match value {
        Value::String(said) => {
            words::verdict(said).is_some_and(|verdict| verdict != Verdict::Approve)
                || words::among(&words::plain(said), "error, failure, timeout, incomplete")
        }
        Value::Bool(false) => {
            words::verdict(key) == Some(Verdict::Approve) || words::among(key, "ok, success")
        }
        _ => false,
    }
}

/// At any depth, which the JSON parser bounds.
fn holds_findings(key: &str, value: &Value) -> bool {
    let named = words::names_defects(key) || words::severity(key).is_some_and(super::is_blocking);
    match value {
        Value::Array(entries) => entries
            .iter()
            .any(|entry| named || holds_findings("", entry)),
        Value::Object(fields) => {
            fields.contains_key("severity")
                || (named && fields.values().any(Value::is_string))
                || fields.iter().any(|(key, value)| holds_findings(key, value))
        }
        _ => false,
    }
}

pub fn unknown(what: &str, said: &str) -> Unreadable {
    Unreadable::Malformed(format!("{} is not a known {what}", quoted(said)))
}

pub fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Bool(false) => None,
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

fn grade(graded: Graded) -> Result<CriterionGrade, Unreadable> {
    let id =
        text(&graded.id).ok_or_else(|| Unreadable::Malformed("a criterion has no id".into()))?;
    let status = words::grade(&graded.status);
    Ok(CriterionGrade {
        id: words::criterion_id(&id),
        status: status.ok_or_else(|| unknown("criterion status", &graded.status))?,
        evidence: text(&graded.evidence),
    })
}

fn finding(defect: Defect) -> Result<Finding, Unreadable> {
    let filled =
        |text: Option<String>| Some(text?.trim().to_owned()).filter(|text| !text.is_empty());
    let severity = words::severity(&defect.severity);
    let detail = filled(defect.detail);
    let title = filled(defect.title).or_else(|| detail.as_deref().map(words::first_sentence));
    let (file, line_in_file) = filled(defect.file).map(|file| place::split(&file)).unzip();
    let line = text(&defect.line).and_then(|line| place::line_number(&line));
    Ok(Finding {
        severity: severity.ok_or_else(|| unknown("severity", &defect.severity))?,
        title: title.ok_or_else(|| Unreadable::Malformed("a finding has no title".into()))?,
        detail,
        file,
        line: line.or(line_in_file.flatten()),
        criterion: text(&defect.criterion).map(|id| words::criterion_id(&id)),
    })
}
