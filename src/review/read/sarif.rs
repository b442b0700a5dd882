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
        let run = Run::new(run);
        for result in results.iter().filter(|result| is_open(result)) {
            findings.push(finding(result, &run)?);
        }
    }
    if findings.iter().any(|finding| finding.title.is_empty()) {
        return Err(Unreadable::Malformed(
            "a SARIF result has no message".into(),
        ));
    }
    Ok(findings)
}

/// The findings of a run that may have failed, or of a result whose run is lost.
pub fn salvage(part: &Value) -> Vec<Finding> {
    let results = match part["ruleId"].is_string() {
        true => std::slice::from_ref(part),
        false => list(&part["results"]),
    };
    let run = Run::new(part);
    (results.iter())
        .filter(|result| {
            is_open(result) && (result["message"].is_object() || result["level"].is_string())
        })
        .filter_map(|result| finding(result, &run).ok())
        .collect()
}

/// A rule's component (0 is the driver, then the extensions) and its id.
type RuleKey<'a> = (usize, &'a str);

/// A run, with what its results refer to.
struct Run<'a> {
    json: &'a Value,
    components: Vec<&'a Value>,
    /// By name and by guid.
    component_names: HashMap<&'a str, usize>,
    /// By id and by guid, each with its component. `None` stands for any component.
    rules: HashMap<(Option<usize>, &'a str), (usize, &'a Value)>,
    /// What invocations set a rule to: the gravest, and each by its invocation.
    overrides: HashMap<RuleKey<'a>, (Severity, HashMap<u64, Severity>)>,
}

impl<'a> Run<'a> {
    fn new(json: &'a Value) -> Self {
        let tool = &json["tool"];
        let mut run = Self {
            json,
            components: [&tool["driver"]]
                .into_iter()
                .chain(list(&tool["extensions"]))
                .collect(),
            component_names: HashMap::new(),
            rules: HashMap::new(),
            overrides: HashMap::new(),
        };
        let names = |of: &'a Value, key| {
            [&of[key], &of["guid"]]
                .into_iter()
                .filter_map(Value::as_str)
        };
        for (at, component) in run.components.iter().enumerate().rev() {
            run.component_names
                .extend(names(component, "name").map(|name| (name, at)));
            for rule in list(&component["rules"]) {
                let keys = names(rule, "id").flat_map(|name| [(Some(at), name), (None, name)]);
                run.rules.extend(keys.map(|key| (key, (at, rule))));
            }
        }
        for (at, invocation) in (0..).zip(list(&json["invocations"])) {
            for entry in list(&invocation["ruleConfigurationOverrides"]) {
                if let Some(level) = entry["configuration"]["level"].as_str() {
                    let (key, _) = run.rule(&entry["descriptor"], &Value::Null);
                    let set = severity(level).unwrap_or(Severity::Critical);
                    let (gravest, each) = run.overrides.entry(key).or_insert((set, HashMap::new()));
                    *gravest = set.min(*gravest);
                    each.insert(at, set);
                }
            }
        }
        run
    }

    /// The rule that a reference means; a result may hold the id and the index itself.
    fn rule(&self, reference: &'a Value, result: &'a Value) -> (RuleKey<'a>, &'a Value) {
        let owner = &reference["toolComponent"];
        let component = (owner["index"].as_u64())
            .and_then(|index| usize::try_from(index).ok()?.checked_add(1))
            .or_else(|| {
                let name = owner["guid"].as_str().or(owner["name"].as_str())?;
                self.component_names.get(name).copied()
            });
        let at = component.unwrap_or(0);
        let name = [&result["ruleId"], &reference["id"], &reference["guid"]]
            .into_iter()
            .find_map(Value::as_str);
        let named = |name| self.rules.get(&(component, name)).copied();
        let indexed = || {
            let rules = list(&self.components.get(at)?["rules"]);
            Some((
                at,
                nth(rules, &reference["index"]).or(nth(rules, &result["ruleIndex"]))?,
            ))
        };
        let (at, rule) = (name.and_then(named).or_else(indexed))
            // "R1/a" is a case of the rule R1.
            .or_else(|| named(name?.rsplit_once('/')?.0))
            .unwrap_or((at, &Value::Null));
        ((at, rule["id"].as_str().or(name).unwrap_or_default()), rule)
    }

    fn severity(
        &self,
        result: &Value,
        key: RuleKey<'a>,
        rule: &Value,
    ) -> Result<Severity, Unreadable> {
        let undecided = matches!(result["kind"].as_str(), Some("review" | "open"));
        if let Some(level) = result["level"].as_str().or(undecided.then_some("none")) {
            return severity(level);
        }
        let default = rule["defaultConfiguration"]["level"].as_str();
        let default = severity(default.unwrap_or("warning"))?;
        let Some((gravest, each)) = self.overrides.get(&key) else {
            return Ok(default);
        };
        Ok(match result["provenance"]["invocationIndex"].as_u64() {
            Some(invocation) => *each.get(&invocation).unwrap_or(&default),
            // Any invocation may have found it, so the gravest level counts.
            None if each.len() < list(&self.json["invocations"]).len() => default.min(*gravest),
            None => *gravest,
        })
    }

    /// The file at an artifact location, after the bases that it is relative to.
    fn file(&self, location: &Value) -> Option<String> {
        let mut location = match location["uri"].is_string() {
            true => location,
            false => &nth(list(&self.json["artifacts"]), &location["index"])?["location"],
        };
        let mut uri = location["uri"].as_str()?.to_owned();
        // The bounds are for bases that form a circle, or are no paths.
        for _ in 0..8 {
            let id = location["uriBaseId"].as_str().unwrap_or_default();
            location = &self.json["originalUriBaseIds"][id];
            let is_path = |base: &&str| {
                base.len() < 1024 && (base.starts_with("file:") || !base.contains("://"))
            };
            let relative = !uri.starts_with('/') && !uri.starts_with("file:");
            let Some(base) = location["uri"]
                .as_str()
                .filter(is_path)
                .filter(|base| relative && !base.is_empty())
            else {
                break;
            };
            let base = base.strip_suffix('/').unwrap_or(base);
            uri = format!("{base}/{}", uri.trim_start_matches("./"));
        }
        Some(place::from_uri(&uri))
    }
}

fn severity(level: &str) -> Result<Severity, Unreadable> {
    match words::plain(level).as_str() {
        "error" => Ok(Severity::Critical),
        "warning" => Ok(Severity::ShouldFix),
        "note" | "none" => Ok(Severity::Nit),
        other => Err(unknown("SARIF level", other)),
    }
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

fn finding<'a>(result: &'a Value, run: &Run<'a>) -> Result<Finding, Unreadable> {
    let (key, rule) = run.rule(&result["rule"], result);
    let severity = run.severity(result, key, rule)?;
    let id = [&result["ruleId"], &result["rule"]["id"], &rule["id"]]
        .into_iter()
        .find_map(Value::as_str);
    let message = message(&result["message"], rule);
    let (headline, more) = message
        .trim()
        .split_once('\n')
        .unwrap_or((message.trim(), ""));
    let title = match (id, headline) {
        (Some(only), "") | (None, only) => only.to_owned(),
        (Some(id), headline) => format!("{id}: {headline}"),
    };
    let advice = result["fixes"][0]["description"]["text"].as_str();
    let detail = [more, advice.unwrap_or_default()]
        .join("\n")
        .trim()
        .to_owned();
    let location = &result["locations"][0]["physicalLocation"];
    let line = text(&location["region"]["startLine"]);
    Ok(Finding {
        severity,
        title,
        detail: Some(detail).filter(|detail| !detail.is_empty()),
        file: run.file(&location["artifactLocation"]),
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
    let (mut text, mut rest) = (String::new(), template);
    while let Some(at) = rest.find(['{', '}']) {
        let (brace, after) = rest[at..].split_at(1);
        text += &rest[..at];
        let end = after.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = after[..after.len() - end.len()].parse::<usize>().ok();
        let argument = number.and_then(|number| message["arguments"][number].as_str());
        match argument.zip(end.strip_prefix('}')).filter(|_| brace == "{") {
            Some((argument, after)) => {
                text += &crate::text::truncate(argument, 200);
                rest = after;
            }
            // A doubled brace stands for one.
            None => {
                text += brace;
                rest = after.strip_prefix(brace).unwrap_or(after);
            }
        }
    }
    text + rest
}
