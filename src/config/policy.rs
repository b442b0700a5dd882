//! From settings to the policy of one task, with what loopdeck had to decide by itself.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use color_eyre::eyre::{Result, eyre};

use super::agents::is_tier;
use super::layer::{read_text, shown};
use super::settings::RoleSettings;
use super::{Config, dirs, project};
use crate::intake::without_front_matter;
use crate::task::{
    AgentKind, AgentSpec, CustomPrompt, GatePolicy, LoopRules, Policy, Role, RolePolicy, Roles,
    Tool, WorktreePolicy,
};
use crate::text::one_line;

impl Config {
    /// The policy for a task in the repository at `common_dir`, and notes for the user.
    pub fn policy(&self, common_dir: &Path) -> Result<(Policy, Vec<String>)> {
        let settings = &self.settings;
        let mut notes = Vec::new();
        let roles = self.roles(&mut notes)?;
        let (commands, gate_notes) = self.gate();
        notes.extend(gate_notes);
        let policy = Policy {
            preset: self.preset.clone(),
            rules: settings.rules.clone(),
            config_files: self.files_behind(&roles),
            roles,
            gate: self.gate_policy(commands),
            max_parallel: self.max_parallel(),
            step_timeout: settings.limits.step_timeout,
            budget: self.budget(),
            worktree: self.worktree_policy(self.worktree_root(common_dir)?),
            merge: settings.merge.clone(),
            memory: settings.memory,
            conventions: settings.conventions.clone(),
            notify: settings
                .notify
                .clone()
                .filter(|command| !command.trim().is_empty()),
            sandbox: self.sandbox(),
            workers: settings.workers.clone(),
        };
        notes.extend(self.agent_notes(&policy.roles));
        Ok((policy, notes.iter().map(|note| one_line(note)).collect()))
    }

    /// `policy` with today's settings for landing, which needs no agent or prompt to be in order.
    pub fn for_landing(&self, policy: &Policy) -> Policy {
        let today = &self.settings.rules;
        // Its roles may name one that is gone.
        let mut workers = policy.workers.clone();
        workers.extend(self.settings.workers.clone());
        Policy {
            workers,
            sandbox: self.sandbox(),
            gate: self.gate_policy(self.gate().0),
            merge: self.settings.merge.clone(),
            worktree: self.worktree_policy(policy.worktree.root.clone()),
            // A task never gains the right to land by itself, and loses it with the config.
            rules: LoopRules {
                auto_merge: policy.rules.auto_merge && today.auto_merge,
                auto_merge_issues: policy.rules.auto_merge_issues && today.auto_merge_issues,
                protected: today.protected.clone(),
                ..policy.rules.clone()
            },
            ..policy.clone()
        }
    }

    fn worktree_policy(&self, root: PathBuf) -> WorktreePolicy {
        let worktree = self.settings.worktree.clone();
        WorktreePolicy {
            root,
            copy: worktree.copy,
            setup: [worktree.setup, self.fetches()].concat(),
            cache: (worktree.cache).unwrap_or_else(|| project::caches(&self.checkout)),
            pool: worktree.pool,
        }
    }

    fn gate_policy(&self, commands: Vec<String>) -> GatePolicy {
        let gate = &self.settings.gate;
        GatePolicy {
            commands,
            retries: gate.retries,
            timeout: gate.timeout,
            max_parallel: gate.max_parallel,
            worker: self.gate_worker(),
        }
    }

    fn files_behind(&self, roles: &Roles) -> Vec<String> {
        let mut named: Vec<String> = self.files().iter().map(|file| shown(file)).collect();
        for (_, role) in roles.all() {
            named.extend(role.prompt.iter().map(|prompt| prompt.name.clone()));
            named.extend(role.agent.command.iter().map(|word| shown(Path::new(word))));
        }
        let root = shown(&self.checkout);
        let inside = named
            .iter()
            .filter_map(|path| Path::new(path).strip_prefix(&root).ok());
        let files: BTreeSet<String> = inside
            .filter(|path| self.checkout.join(path).is_file())
            .map(|path| path.display().to_string())
            .collect();
        files.into_iter().collect()
    }

    fn uses(&self, role: Role) -> bool {
        self.settings.rules.uses(role)
    }

    fn roles(&self, notes: &mut Vec<String>) -> Result<Roles> {
        let (default, note) = self.default_agent().unzip();
        let is_unnamed = |role: &Role| self.role(*role).agent.is_none();
        if [Role::Implement, Role::Review, Role::Fix]
            .iter()
            .any(is_unnamed)
        {
            notes.extend(note.flatten());
        }
        let seat = |role, (key, settings): (String, RoleSettings)| {
            self.role_policy(role, &key, settings, default.as_deref())
        };
        let role = |role: Role| {
            seat(
                role,
                (format!("roles.{}.prompt", role.name()), self.role(role)),
            )
        };
        let implement = role(Role::Implement)?;
        let panel = self.panel().into_iter().map(|it| seat(Role::Review, it));
        let mut panel = panel.collect::<Result<Vec<_>>>()?.into_iter();
        let review = panel.next().map_or_else(|| role(Role::Review), Ok)?;
        let fix = role(Role::Fix)?;
        let escalate = self.understudy(Role::Escalate, &fix, default.as_deref())?;
        Ok(Roles {
            implement,
            escalate: Some(RolePolicy {
                prompt: escalate.prompt.clone().or(fix.prompt.clone()),
                ..escalate
            }),
            arbitrate: Some(self.understudy(Role::Arbitrate, &review, default.as_deref())?),
            review,
            fix,
            resolve: role(Role::Resolve)?,
            plan: role(Role::Plan)?,
            verify: (self.uses(Role::Verify).then(|| role(Role::Verify))).transpose()?,
            more_reviewers: panel.collect(),
        })
    }

    /// Who answers questions about a diff. `reviewer` does, unless the config says otherwise.
    pub fn asked(&self, reviewer: &RolePolicy) -> Result<RolePolicy> {
        self.understudy(Role::Ask, reviewer, None)
    }

    /// A role that is filled like `usual` in whatever it does not set, except that an escalation
    /// takes the `strong` model where there is one.
    fn understudy(
        &self,
        role: Role,
        usual: &RolePolicy,
        default: Option<&str>,
    ) -> Result<RolePolicy> {
        let own = self.role(role);
        let name = own.agent.clone().unwrap_or(usual.agent.name.clone());
        let is_same = name.eq_ignore_ascii_case(&usual.agent.name);
        let inherited = |value: &Option<String>| value.clone().filter(|_| is_same);
        let strong =
            (role == Role::Escalate && self.has_tier(&name, "strong")).then(|| "strong".into());
        let settings = RoleSettings {
            model: own
                .model
                .clone()
                .or(strong)
                .or(inherited(&usual.agent.model)),
            effort: own.effort.clone().or(inherited(&usual.agent.effort)),
            fallback: (own.fallback.clone())
                .or(inherited(&usual.fallback.clone().map(|it| it.name))),
            allow: own.allow.clone().or(Some(usual.agent.allow.clone())),
            permission_mode: (own.permission_mode.clone())
                .or(inherited(&usual.agent.permission_mode)),
            worker: own.worker.clone().or(usual.worker.clone()),
            agent: Some(name),
            ..own
        };
        self.role_policy(
            role,
            &format!("roles.{}.prompt", role.name()),
            settings,
            default,
        )
    }

    /// `key` is that of the prompt in `settings`.
    fn role_policy(
        &self,
        role: Role,
        key: &str,
        settings: RoleSettings,
        default: Option<&str>,
    ) -> Result<RolePolicy> {
        let name = settings.agent.as_deref().or(default).ok_or_else(|| {
            if let Some(own) = self.usable_agents().first() {
                return eyre!("no agent is chosen. Put agent = \"{own}\" at the top of loopdeck.toml");
            }
            eyre!(
                "no coding agent was found. Install claude, codex, gemini or opencode, or name a \
                 program of your own under [agents.NAME] in loopdeck.toml, as command = [\"./my-agent\"], and set agent = \"NAME\""
            )
        })?;
        let worker = self.worker(settings.worker.as_ref());
        let spec = |name: &str| -> Result<AgentSpec> {
            let spec = self.spec(&settings, name)?;
            if self.uses(role) && worker.is_none() {
                self.require_installed(&spec)?;
            }
            Ok(spec)
        };
        let prompt = settings.prompt.as_ref();
        Ok(RolePolicy {
            agent: spec(name)?,
            fallback: settings.fallback.as_deref().map(spec).transpose()?,
            prompt: prompt.map(|path| self.prompt(key, path)).transpose()?,
            name: settings.name.clone(),
            focus: settings.focus.clone(),
            worker,
        })
    }

    /// Reads a template, a skill file, or a skill's folder.
    fn prompt(&self, key: &str, written: &str) -> Result<CustomPrompt> {
        let folder = self.layer_of(key).and_then(|layer| layer.file.parent());
        let mut path = dirs::resolve(written, folder.unwrap_or(&self.checkout));
        if path.is_dir() {
            path.push("SKILL.md");
        }
        let wrong = |why: &str| self.error(key, &format!("the prompt {} {why}", shown(&path)));
        let text = read_text(&path).map_err(|error| self.error(key, &error.to_string()))?;
        let text = text.ok_or_else(|| wrong("does not exist"))?;
        match without_front_matter(&text).trim() {
            "" => Err(wrong("is empty")),
            body => Ok(CustomPrompt {
                name: shown(&path),
                text: body.to_owned(),
                skill: path.ends_with("SKILL.md") || body != text.trim(),
            }),
        }
    }

    /// The gate's commands, and notes if they were not simply configured.
    pub fn gate(&self) -> (Vec<String>, Vec<String>) {
        let mut notes = Vec::new();
        if let Some(commands) = &self.settings.gate.commands {
            if commands.is_empty() {
                notes.push("The gate is switched off, so no tests run before a review.".into());
            }
            return (commands.clone(), notes);
        }
        let Some(project) = project::detect(&self.checkout) else {
            notes.push(
                "No gate is configured and no test command was found, so no tests run before a \
                 review. Set gate.commands in loopdeck.toml."
                    .into(),
            );
            return (Vec::new(), notes);
        };
        let (test, sign) = (project.test, project.sign);
        notes.push(format!(
            "No gate is configured, so loopdeck runs `{test}`, going by {sign}."
        ));
        notes.extend(self.missing_setup());
        (vec![test.to_owned()], notes)
    }

    /// Advice, if the project has dependencies and nothing brings them into a worktree.
    pub fn missing_setup(&self) -> Option<String> {
        let (usual, worktree) = (project::setup(&self.checkout), &self.settings.worktree);
        (!usual.is_empty() && worktree.setup.is_empty()).then(|| {
            format!(
                "A new worktree has no dependencies installed. The usual worktree.setup, which \
                 `loopdeck init` writes, is `{}`.",
                usual.join(" && ")
            )
        })
    }

    fn agent_notes(&self, roles: &Roles) -> BTreeSet<String> {
        let budget = self.budget();
        let mut notes = BTreeSet::new();
        for (role, policy) in roles.all().filter(|(role, _)| self.uses(*role)) {
            let wants_tier = self.role(role).model.is_some_and(|model| is_tier(&model));
            for spec in policy.fallback.iter().chain([&policy.agent]) {
                let (name, is_command) = (&spec.name, spec.kind == AgentKind::Command);
                if budget.task_usd.or(budget.day_usd).is_some() && !spec.has_known_cost() {
                    let advice = if is_command {
                        String::new()
                    } else {
                        format!(" Set agents.{name}.price.")
                    };
                    let why = match spec.kind {
                        AgentKind::Acp => "unless it reports its cost",
                        _ => "which reports no cost",
                    };
                    notes.insert(format!(
                        "The money budget cannot be enforced for {name}, {why}.{advice}"
                    ));
                }
                if budget.task_tokens.is_some() && is_command {
                    notes.insert(format!(
                        "The token budget cannot be enforced for {name}, which reports no tokens."
                    ));
                }
                let loads_no_servers = matches!(spec.kind, AgentKind::Gemini | AgentKind::Opencode);
                if spec.allows(Tool::Mcp) && !role.is_maker() && loads_no_servers {
                    notes.insert(format!(
                        "{name} cannot have MCP servers in the role {}, so it runs without them.",
                        role.name()
                    ));
                }
                if wants_tier && spec.model.is_none() && !is_command {
                    notes.insert(format!("{name} has no strong and cheap models, so it uses its usual one. Set agents.{name}.tiers."));
                }
            }
        }
        if self.uses(Role::Escalate)
            && !roles
                .get(Role::Escalate)
                .agent
                .differs_from(&roles.fix.agent)
        {
            notes.insert(format!(
                "The remedy escalate cannot apply: there is no stronger model than {}. Name one under [roles.escalate].",
                roles.fix.agent.in_words()
            ));
        }
        notes
    }

    /// Two repositories never share a folder, whatever their names and the configured root.
    fn worktree_root(&self, common_dir: &Path) -> Result<PathBuf> {
        let root = match &self.settings.worktree.root {
            Some(root) => dirs::resolve(root, &self.checkout),
            None => dirs::data()?.join("worktrees"),
        };
        let common_dir = common_dir
            .canonicalize()
            .unwrap_or_else(|_| common_dir.to_owned());
        let named = if common_dir.ends_with(".git") {
            common_dir.parent()
        } else {
            None
        };
        let name = named
            .unwrap_or(&common_dir)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let name: String = name
            .trim_end_matches(".git")
            .chars()
            .map(|c| {
                if c.is_ascii_alphanumeric() || c == '_' {
                    c
                } else {
                    '-'
                }
            })
            .take(40)
            .collect();
        let name = Some(name.trim_matches('-')).filter(|name| !name.is_empty());
        let hash = fnv1a(common_dir.as_os_str().as_bytes());
        Ok(root.join(format!(
            "{}-{:012x}",
            name.unwrap_or("repository"),
            hash >> 16
        )))
    }
}

/// Unlike the standard library's hash, this one is the same in every release.
fn fnv1a(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
