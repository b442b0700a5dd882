//! The seats of a review panel.

use color_eyre::eyre::Result;

use super::Config;
use super::agents::is_tier;
use super::settings::RoleSettings;
use crate::task::{ReviewerMode, Role};

/// Of the seat with this number, from 1.
pub fn key(number: usize) -> String {
    format!("roles.review.panel.{number}")
}

impl Config {
    /// Each seat with what it leaves to `roles.review` filled in, and the key of its prompt.
    pub(super) fn panel(&self) -> Vec<(String, RoleSettings)> {
        let role = self.role(Role::Review);
        let usual = (role.agent.clone()).or_else(|| Some(self.default_agent()?.0));
        let fill = |(number, seat): (usize, &RoleSettings)| {
            let agent = seat.agent.clone().or(usual.clone());
            let is_usual = (agent.as_ref().zip(usual.as_ref()))
                .is_some_and(|(agent, usual)| agent.eq_ignore_ascii_case(usual));
            let inherited = |value: &Option<String>| value.clone().filter(|_| is_usual);
            let tier = role.model.clone().filter(|model| is_tier(model));
            let prompt_key = match seat.prompt {
                Some(_) => format!("{}.prompt", key(number)),
                None => "roles.review.prompt".to_owned(),
            };
            let settings = RoleSettings {
                name: seat.name.clone().or(agent.clone()),
                model: seat.model.clone().or(inherited(&role.model)).or(tier),
                effort: seat.effort.clone().or(inherited(&role.effort)),
                fallback: seat.fallback.clone().or(inherited(&role.fallback)),
                allow: seat.allow.clone().or(role.allow.clone()),
                worker: seat.worker.clone().or(role.worker.clone()),
                prompt: seat.prompt.clone().or(role.prompt.clone()),
                agent,
                ..seat.clone()
            };
            (prompt_key, settings)
        };
        (1..).zip(&role.panel).map(fill).collect()
    }

    pub(super) fn check_panel(&self) -> Result<()> {
        let mut names: Vec<String> = Vec::new();
        for (number, (_, seat)) in (1..).zip(self.panel()) {
            let name = seat.name.unwrap_or_default();
            if !name.is_empty() && names.iter().any(|it| it.eq_ignore_ascii_case(&name)) {
                let message = format!(
                    "the panel has a seat called \"{name}\" already; give this one a `name` of its own"
                );
                return Err(self.error(&key(number), &message));
            }
            names.push(name);
        }
        if names.len() > 1 && self.settings.rules.reviewer == ReviewerMode::Repair {
            let message = "a panel cannot repair, since its seats read one worktree at once; set loop.reviewer to \"blind\" or \"informed\", or `panel = []`";
            return Err(self.error("roles.review.panel", message));
        }
        Ok(())
    }
}
