//! What a task may still spend.

use super::{Budget, Task};
use crate::text::dollars;

/// What one step may spend. `None` is no limit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowance {
    pub usd: Option<f64>,
    pub tokens: Option<u64>,
}

impl Task {
    /// Which budget is used up, in words.
    pub fn exhausted(&self, budget: Budget, spent_today: f64) -> Option<String> {
        let (usd, tokens) = (
            self.usage.cost_usd.unwrap_or(0.0),
            self.usage.tokens.unwrap_or(0),
        );
        if let Some(limit) = budget.task_usd.filter(|limit| usd >= *limit) {
            return Some(format!(
                "{} spent, and task_usd is {}",
                dollars(usd),
                dollars(limit)
            ));
        }
        if let Some(limit) = budget.task_tokens.filter(|limit| tokens >= *limit) {
            return Some(format!("{tokens} tokens used, and task_tokens is {limit}"));
        }
        let limit = budget.day_usd.filter(|limit| spent_today >= *limit)?;
        Some(format!(
            "{} spent today, and day_usd is {}",
            dollars(spent_today),
            dollars(limit)
        ))
    }

    /// For each of `steps` that start together.
    pub fn allowance(&self, spent_today: f64, steps: usize) -> Allowance {
        let (budget, used) = (self.policy.budget, self.usage);
        let for_task = budget.task_usd.map(|it| it - used.cost_usd.unwrap_or(0.0));
        let for_day = budget.day_usd.map(|limit| limit - spent_today);
        let usd = for_task.into_iter().chain(for_day).reduce(f64::min);
        let tokens = budget
            .task_tokens
            .map(|it| it.saturating_sub(used.tokens.unwrap_or(0)));
        Allowance {
            usd: usd.map(|usd| usd / steps as f64),
            tokens: tokens.map(|tokens| tokens.div_ceil(steps as u64)),
        }
    }
}
