//! SARIF 2.1, so that a linter can be the reviewer.

use std::collections::HashMap;

use serde_json::Value;

use super::json::{malformed, text, unknown};
use super::{Unreadable, place, quoted, words};
use crate::review::report::{Finding, Severity};

pub fn read(source: &str) -> Result<Vec<Finding>, Unreadable> {
    let log: Value = serde_json::from_str(source).map_err(|error| malformed(&error))?;
    if let Some(version) = log["version"]
        .as_str()
        .filter(|version| !version.starts_with("2."))
    {
        return Err(unknown("SARIF version", version));
    }
    if list(&log["runs"]).is_empty() {
        return Err(Unreadable::ToolFailed("its SARIF holds no run".into()));
    }
    let mut findings = Vec::new();
    for run in list(&log["runs"]) {
        for invocation in list(&run["invocations"]) {
            check_success(invocation, !list(&run["results"]).is_empty())?;
        }
        // SARIF writes "nothing found" as an empty list, and "did not run" as no list.
        let results = (run["results"].as_array())
            .ok_or_else(|| Unreadable::ToolFailed("a SARIF run has no list of results".into()))?;
        let driver_rules = list(&run["tool"]["driver"]["rules"]);
        let rules: HashMap<&str, &Value> = (list(&run["tool"]["extensions"]).iter())
            .flat_map(|extension| list(&extension["rules"]))
            .chain(driver_rules)
            .filter_map(|rule| Some((rule["id"].as_str()?, rule)))
            .collect();
        for result in results.iter().filter(|result| is_open(result)) {
            let id = result["ruleId"].as_str().or(result["rule"]["id"].as_str());
            let rule = (id.and_then(|id| rules.get(id).copied()))
                .or_else(|| nth(driver_rules, &result["ruleIndex"]))
                .unwrap_or(&Value::Null);
            findings.push(finding(result, id.or(rule["id"].as_str()), rule, run)?);
        }
    }
    Ok(findings)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn nth<'a>(values: &'a [Value], index: &Value) -> Option<&'a Value> {
    values.get(usize::try_from(index.as_u64()?).ok()?)
}

fn check_success(invocation: &Value, has_results: bool) -> Result<(), Unreadable> {
    let error = (list(&invocation["toolExecutionNotifications"]).iter())
        .chain(list(&invocation["toolConfigurationNotifications"]))
        .find(|notification| notification["level"] == "error");
    let succeeded = &invocation["executionSuccessful"];
    // Linters also exit with a code, most often 1, to say that they found something.
    let exit_explained = match invocation["exitCode"].as_i64() {
        None | Some(0) => invocation["exitSignalName"].is_null(),
        Some(code) => has_results && (code == 1 || succeeded == true),
    };
    if error.is_none() && succeeded != false && exit_explained {
        return Ok(());
    }
    let message = error.and_then(|error| error["message"]["text"].as_str());
    Err(Unreadable::ToolFailed(message.map_or(
        "its SARIF says that the run failed".into(),
        quoted,
    )))
}

fn is_open(result: &Value) -> bool {
    let suppressions = list(&result["suppressions"]);
    let accepted = |entry: &Value| entry["status"].is_null() || entry["status"] == "accepted";
    let suppressed = !suppressions.is_empty() && suppressions.iter().all(accepted);
    let passed = matches!(
        result["kind"].as_str(),
        Some("pass" | "notApplicable" | "informational")
    );
    !suppressed && !passed && result["baselineState"] != "absent"
}

fn finding(
    result: &Value,
    id: Option<&str>,
    rule: &Value,
    run: &Value,
) -> Result<Finding, Unreadable> {
    let level = result["level"]
        .as_str()
        .or(rule["defaultConfiguration"]["level"].as_str());
    let severity = match words::plain(level.unwrap_or("warning")).as_str() {
        "error" => Severity::Critical,
        "warning" => Severity::ShouldFix,
        "note" | "none" => Severity::Nit,
        other => return Err(unknown("SARIF level", other)),
    };
    let message = message(&result["message"], rule);
    let (headline, more) = message
        .trim()
        .split_once('\n')
        .unwrap_or((message.trim(), ""));
    let title = match (id, headline) {
        (None, "") => {
            return Err(Unreadable::Malformed(
                "a SARIF result has no message".into(),
            ));
        }
        (Some(only), "") | (None, only) => only.to_owned(),
        (Some(id), headline) => format!("{id}: {headline}"),
    };
    let advice = result["fixes"][0]["description"]["text"].as_str();
    let detail = [more, advice.unwrap_or_default()]
        .join("\n")
        .trim()
        .to_owned();
    let location = &result["locations"][0]["physicalLocation"];
    let artifact = &location["artifactLocation"];
    let uri = (artifact["uri"].as_str())
        .or_else(|| nth(list(&run["artifacts"]), &artifact["index"])?["location"]["uri"].as_str());
    let line = text(&location["region"]["startLine"]);
    Ok(Finding {
        severity,
        title,
        detail: Some(detail).filter(|detail| !detail.is_empty()),
        file: uri.map(place::from_uri),
        line: line.and_then(|line| place::line_number(&line)),
        criterion: None,
    })
}

/// A message is given in full, or as one of its rule's templates with arguments.
fn message(message: &Value, rule: &Value) -> String {
    let template = (message["text"].as_str())
        .or_else(|| rule["messageStrings"][message["id"].as_str()?]["text"].as_str())
        .or(rule["shortDescription"]["text"].as_str())
        .unwrap_or_default();
    let mut pieces = template.split('{');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let filled = piece.split_once('}').and_then(|(number, after)| {
            let argument = message["arguments"][number.parse::<usize>().ok()?].as_str()?;
            Some(crate::text::truncate(argument, 200) + after)
        });
        text += &filled.unwrap_or_else(|| format!("{{{piece}"));
    }
    text
}
