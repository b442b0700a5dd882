//! Turns what a role may know into its prompt. Task text is only ever a value, never a template.

mod given;

use std::sync::LazyLock;

use color_eyre::eyre::{Result, WrapErr, bail, eyre};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde_json::Value;

pub use given::*;

use crate::task::{CustomPrompt, Message, Policy, Role};

const CONTEXT: &str = include_str!("../../../assets/prompts/parts/context.md");
const ANSWER: &str = include_str!("../../../assets/prompts/parts/answer.md");
const STEERING: &str = include_str!("../../../assets/prompts/parts/steering.md");
const AGAIN: &str = include_str!("../../../assets/prompts/parts/again.md");
const RESTATE: &str = include_str!("../../../assets/prompts/parts/restate.md");
const MESSAGES: &str = include_str!("../../../assets/prompts/parts/messages.md");
const TAKEOVER: &str = include_str!("../../../assets/prompts/takeover.md");

/// What each role may be told. Nothing else reaches its prompt, whoever wrote the template.
fn variables(role: Role) -> Vec<&'static str> {
    let own = match role {
        Role::Plan => "task criteria conventions memory plan objections",
        Role::Implement => {
            "task criteria conventions memory may_teach plan rejections gate_commands restart went_wrong proof_files unfinished"
        }
        Role::Review => {
            "task criteria conventions plan diff changed_files files gate_output gate_commands left_out edited_checks base_checks_output findings blocking may_repair focus is_narrowed fixes_diff unreadable restate"
        }
        Role::Verify => "task criteria conventions plan diff findings other_findings gate_commands",
        Role::Fix | Role::Escalate => {
            "task criteria conventions memory may_teach findings earlier_fixes takes_over proof_files unmet gate_commands gate_output passes_only_here left_out provided diff files unfinished"
        }
        Role::Resolve => {
            "task criteria conventions conflicts task_commits base_commits gate_commands unfinished"
        }
        Role::Arbitrate => "task criteria conventions findings earlier_fixes diff",
        Role::Ask => "task criteria conventions plan findings changed_files diff question",
    };
    let of_makers = ["messages", "only_delivers", "unanswered"];
    own.split(' ')
        .chain(of_makers.into_iter().filter(|_| role.is_maker()))
        .chain(["role", "round", "note", "decisions"])
        .collect()
}

fn instructions(role: Role) -> &'static str {
    match role {
        Role::Plan => include_str!("../../../assets/prompts/plan.md"),
        Role::Implement => include_str!("../../../assets/prompts/implement.md"),
        Role::Review => include_str!("../../../assets/prompts/review.md"),
        Role::Verify => include_str!("../../../assets/prompts/verify.md"),
        Role::Arbitrate => include_str!("../../../assets/prompts/arbitrate.md"),
        Role::Fix | Role::Escalate => include_str!("../../../assets/prompts/fix.md"),
        Role::Ask => include_str!("../../../assets/prompts/ask.md"),
        Role::Resolve => include_str!("../../../assets/prompts/resolve.md"),
    }
}

/// In a fence that nothing inside can close.
pub fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_syntax(
        SyntaxConfig::builder()
            .trim_blocks(true)
            .keep_trailing_newline(true)
            .build()
            .expect("the delimiters are the default ones"),
    );
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.add_filter("fenced", fenced);
    environment
}

/// Whether the user's file is a template. One that uses no variable is plain instructions.
fn is_template(role: Role, custom: &CustomPrompt) -> Result<bool> {
    let environment = environment();
    let used = match environment.template_from_str(&custom.text) {
        Ok(template) => template.undeclared_variables(false),
        Err(_) if custom.skill => return Ok(false),
        Err(error) => bail!(
            "{} is not a valid template: {error}; put literal braces between {{% raw %}} and {{% endraw %}}",
            custom.name
        ),
    };
    let known = [variables(role), vec!["context", "answer"]].concat();
    let is_known = |name: &&String| {
        known.contains(&name.as_str()) || environment.globals().any(|(global, _)| global == *name)
    };
    if custom.skill && !used.iter().any(|name| is_known(&name)) {
        return Ok(false);
    }
    match used.iter().filter(|name| !is_known(name)).min() {
        Some(name) => bail!(
            "{} uses `{name}`, which the {} role is not given; it has: {}",
            custom.name,
            role.name(),
            known.join(", ")
        ),
        None => Ok(!used.is_empty() || custom.text.contains("{% raw %}")),
    }
}

/// Finds a wrong template before any work is paid for.
pub fn check(policy: &Policy) -> Result<()> {
    for (role, seat) in policy.roles.all() {
        if let Some(custom) = &seat.prompt {
            is_template(role, custom)?;
        }
    }
    Ok(())
}

type Values = serde_json::Map<String, Value>;

fn fill(template: &str, values: &Values) -> Result<String> {
    static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(environment);
    let filled = ENVIRONMENT.render_str(template, Serde(values));
    filled.map_err(|error| eyre!("{error}"))
}

/// What `role` may know of `given`, for an agent that is told that it is `name`.
fn values(role: Role, name: &str, given: &PromptContext) -> Result<(Values, String)> {
    let Value::Object(mut values) = serde_json::to_value(given)? else {
        bail!("a prompt's context is always an object");
    };
    let allowed = variables(role);
    for (name, value) in &mut values {
        if !allowed.contains(&name.as_str()) {
            *value = Value::Null;
        }
    }
    values.insert("role".to_owned(), name.into());
    let mut steering = fill(STEERING, &values)?;
    if role.is_maker() && !given.messages.is_empty() {
        steering += &fill(MESSAGES, &values)?;
    }
    values.insert("steering".to_owned(), steering.clone().into());
    Ok((values, steering))
}

/// For a maker that is at work.
pub fn interruption(messages: &[Message]) -> Result<String> {
    let given = PromptContext {
        messages: messages.to_vec(),
        ..PromptContext::default()
    };
    Ok(values(Role::Fix, "at work", &given)?.1.trim().to_owned())
}

/// For the program that a person works with in the maker's place.
pub fn brief(given: &PromptContext) -> Result<String> {
    let (mut values, _) = values(Role::Fix, "takeover", given)?;
    values.insert("plan".to_owned(), given.plan.clone().into());
    values.insert("question".to_owned(), given.question.clone().into());
    values.insert(
        "changed_files".to_owned(),
        given.changed_files.clone().into(),
    );
    Ok(fill(TAKEOVER, &values)? + &fill(CONTEXT, &values)?)
}

pub fn render(role: Role, custom: Option<&CustomPrompt>, given: &PromptContext) -> Result<String> {
    let (mut values, steering) = values(role, role.name(), given)?;
    let (context, answer, again) = (
        fill(CONTEXT, &values)?,
        fill(ANSWER, &values)?,
        fill(AGAIN, &values)?,
    );
    let restate = match given.restate.is_empty() {
        true => String::new(),
        false => format!("\n{}", fill(RESTATE, &values)?),
    };
    let body = match custom {
        _ if !restate.is_empty() && !given.may_review_again => String::new(),
        Some(custom) if is_template(role, custom)? => {
            values.insert("context".to_owned(), context.into());
            values.insert("answer".to_owned(), answer.clone().into());
            let text = fill(&custom.text, &values)
                .wrap_err_with(|| format!("cannot fill in {}", custom.name))?;
            // A template may leave the format out, but not once an answer was unreadable.
            let lacks_format = !given.unreadable.is_empty() && !text.contains(&answer);
            // Nor may it keep a decision or a remedy from its agent.
            let steering = if text.contains(&steering) {
                ""
            } else {
                &steering
            };
            text + steering + if lacks_format { &answer } else { "" }
        }
        Some(custom) => format!("{}\n{context}{answer}", custom.text.trim_end()),
        None => fill(instructions(role), &values)? + &context + &answer,
    };
    // Fixed text first: some agents take a leading "/" for a command.
    Ok(format!(
        "# Your role: {}\n\n{body}{again}{restate}",
        role.name()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn custom(text: &str, skill: bool) -> CustomPrompt {
        CustomPrompt {
            name: "mine.md".to_owned(),
            text: text.to_owned(),
            skill,
        }
    }

    fn given() -> PromptContext {
        PromptContext {
            task: "THE-TASK {{ 7 * 7 }}".to_owned(),
            memory: "THE-MEMORY".to_owned(),
            plan: "THE-PLAN".to_owned(),
            ..PromptContext::default()
        }
    }

    #[test]
    fn each_role_is_told_only_its_share() {
        let told = |role| {
            let prompt = render(role, None, &given()).unwrap();
            ["THE-TASK {{ 7 * 7 }}", "THE-MEMORY", "THE-PLAN"].map(|part| prompt.contains(part))
        };
        assert_eq!(told(Role::Implement), [true, true, true]);
        assert_eq!(told(Role::Review), [true, false, true]);
        assert_eq!(told(Role::Fix), [true, true, false]);
        assert_eq!(told(Role::Resolve), [true, false, false]);
    }

    #[test]
    fn a_template_cannot_ask_for_more() {
        let error =
            render(Role::Review, Some(&custom("{{ memory }}", false)), &given()).unwrap_err();
        assert!(
            error.to_string().contains("mine.md uses `memory`"),
            "{error}"
        );
    }

    #[test]
    fn a_template_is_the_whole_prompt_and_a_skill_gets_the_context() {
        let template = render(
            Role::Review,
            Some(&custom("/go {{ plan }}", false)),
            &given(),
        )
        .unwrap();
        assert_eq!(template, "# Your role: review\n\n/go THE-PLAN");
        let skill = render(
            Role::Review,
            Some(&custom("Mind ${{ secrets.X }}.", true)),
            &given(),
        )
        .unwrap();
        assert!(
            skill.contains("Mind ${{ secrets.X }}.")
                && skill.contains("THE-TASK")
                && skill.contains("\"verdict\"")
        );
    }

    #[test]
    fn fenced_text_cannot_close_its_fence() {
        assert_eq!(fenced("a\n````\nb\n"), "`````\na\n````\nb\n`````");
    }
}
