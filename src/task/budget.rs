//! What a task may still spend.

use super::{Budget, Task};
use crate::text::dollars;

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

    pub fn usd_left(&self, spent_today: f64) -> Option<f64> {
        let budget = self.policy.budget;
        let for_task = budget
            .task_usd
            .map(|limit| limit - self.usage.cost_usd.unwrap_or(0.0));
        let for_day = budget.day_usd.map(|limit| limit - spent_today);
        for_task.into_iter().chain(for_day).reduce(f64::min)
    }

    pub fn tokens_left(&self) -> Option<u64> {
        Some(
            self.policy
                .budget
                .task_tokens?
                .saturating_sub(self.usage.tokens.unwrap_or(0)),
        )
    }
}
