//! Pages that only tell: the welcome, the help and the statistics.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::Span;

use super::{Look, Sheet};
use crate::task::{LoopStats, Stats, Usage};
use crate::text::{count, dollars, short_duration};
use crate::tui::keys::{Action, Binding};
use crate::tui::lines::{Text, fit, hanging, paragraphs, safe};

pub const HELP_COLUMN: usize = 62;

/// `setup` is what a first task would run with, or why it cannot start.
pub fn welcome(setup: &Result<Vec<String>, String>, width: usize, look: &Look) -> Vec<Text> {
    let theme = look.theme;
    let mut rows = vec![Text::styled("No tasks yet", theme.strong), Text::default()];
    let about = "Each task gets a worktree and a loop of its own: one agent makes the change, \
        your tests gate it, and another agent reviews it, until nothing blocks. \
        Then you read the diff and land it.";
    rows.extend(paragraphs(about, theme.muted, 0, width));
    rows.push(Text::default());
    let steps = [
        (look.keys.name(Action::New), "add your first task"),
        (look.keys.name(Action::Help), "see every key"),
        (
            "loopdeck demo".to_owned(),
            "watch scripted loops, at no cost",
        ),
        (
            "loopdeck init".to_owned(),
            "write a config for this project",
        ),
        (
            "loopdeck doctor".to_owned(),
            "check git, the agents and the gate",
        ),
    ];
    for (how, what) in steps {
        let how = Span::styled(format!("{how:<17}"), theme.key);
        rows.extend(hanging(vec![how], what.into(), width));
    }
    rows.push(Text::default());
    match setup {
        Ok(notes) => rows.extend(paragraphs(&notes.join("\n"), theme.muted, 0, width)),
        Err(problem) => rows.extend(paragraphs(problem, theme.warning, 0, width)),
    }
    rows
}

/// In as many columns as fit.
pub fn help(width: usize, look: &Look) -> Vec<Text> {
    let theme = look.theme;
    let all = Vec::from_iter(look.keys.described());
    let group = |bindings: &[(&Binding, String)]| {
        let mut sheet = Sheet::default();
        sheet.heading(bindings[0].0.group, theme);
        let widest = bindings.iter().map(|(_, keys)| keys.len()).max();
        for (binding, keys) in bindings {
            let keys = Span::styled(
                format!(" {keys:<0$}  ", widest.unwrap_or(0).max(8)),
                theme.key,
            );
            (sheet.rows).extend(hanging(
                vec![keys],
                binding.about.into(),
                width.min(HELP_COLUMN),
            ));
        }
        sheet.rows.push(Text::default());
        sheet.rows
    };
    let groups = Vec::from_iter(all.chunk_by(|a, b| a.0.group == b.0.group).map(group));
    let count = (width / HELP_COLUMN).max(1);
    let share = groups.iter().map(Vec::len).sum::<usize>().div_ceil(count);
    let mut columns = vec![Vec::new()];
    for rows in groups {
        let last = columns.len() - 1;
        match columns[last].len() + rows.len() / 2 > share && columns.len() < count {
            true => columns.push(rows),
            false => columns[last].extend(rows),
        }
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(1) - 1;
    let cell = |rows: &Vec<Text>, at| {
        fit(
            rows.get(at).cloned().unwrap_or_default(),
            width.min(HELP_COLUMN),
        )
        .spans
    };
    let row = |at: usize| columns.iter().flat_map(|rows| cell(rows, at)).collect();
    (0..height).map(row).collect()
}

pub fn stats(stats: &Stats, look: &Look) -> Vec<Text> {
    let theme = look.theme;
    let unknown = || "–".to_owned();
    let row = |name: &str, loops: &LoopStats, usage: Usage, seconds: f64| {
        let rounds = loops.rounds_to_clean.map(|mean| format!("{mean:.1}"));
        let thrash = loops
            .thrash_rate
            .map(|rate| format!("{:.0}%", rate * 100.0));
        let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        let cells = [
            loops.tasks.to_string(),
            loops.clean.to_string(),
            rounds.unwrap_or_else(unknown),
            thrash.unwrap_or_else(unknown),
            usage.cost_usd.map_or_else(unknown, dollars),
            short_duration(time),
        ];
        let mut row = fit(vec![" ".into(), safe(name, theme.accent)], 16);
        row.extend(cells.map(|cell| Span::raw(format!("{cell:>8}"))));
        row
    };
    let headings = ["TASKS", "CLEAN", "ROUNDS", "THRASH", "COST", "TIME"];
    let headings = headings.map(|heading| format!("{heading:>8}")).concat();
    let total = &stats.total;
    let mut sheet = Sheet::new(vec![
        Text::styled(format!("{:16}{headings}", ""), theme.muted),
        row("all tasks", total, total.usage, total.seconds),
    ]);
    sheet.heading("By preset", theme);
    let presets = stats.by_preset.iter();
    (sheet.rows).extend(presets.map(|(name, it)| row(name, it, it.usage, it.seconds)));
    for (heading, group) in [("By agent", &stats.by_agent), ("By role", &stats.by_role)] {
        sheet.heading(heading, theme);
        let rows = group
            .iter()
            .map(|(name, it)| row(name, &it.loops, it.usage, it.seconds));
        sheet.rows.extend(rows);
    }
    let line = |name: &str, style, cells: &[String], width: usize| {
        let mut row = fit(vec![" ".into(), safe(name, theme.accent)], 16);
        row.extend(
            cells
                .iter()
                .map(|it| Span::styled(format!("{it:>width$}"), style)),
        );
        row
    };
    if !stats.by_seat.is_empty() {
        sheet.heading("Blockers by seat", theme);
        let headings = ["RAISED", "REFUTED", "ONLY BY IT", "AND REFUTED"].map(str::to_owned);
        sheet.rows.push(line("", theme.muted, &headings, 12));
    }
    for (name, it) in &stats.by_seat {
        let cells = [it.raised, it.refuted, it.alone, it.alone_refuted].map(|it| it.to_string());
        sheet.rows.push(line(name, Style::new(), &cells, 12));
    }
    if !stats.by_remedy.is_empty() {
        sheet.heading("Remedies", theme);
        let headings = ["APPLIED", "HELPED", "DID NOT", "COST"].map(str::to_owned);
        sheet.rows.push(line("", theme.muted, &headings, 12));
    }
    for (kind, it) in &stats.by_remedy {
        let [applied, helped, failed] =
            [it.applied, it.helped, it.did_not_help].map(|it| it.to_string());
        let cells = [
            applied,
            helped,
            failed,
            it.usage.cost_usd.map_or_else(unknown, dollars),
        ];
        sheet.rows.push(line(kind.name(), Style::new(), &cells, 12));
    }
    sheet.heading("Seeded defects", theme);
    if let Some(measured) = &stats.calibration {
        let headings = ["CAUGHT", "RATE", "FALSE ALARMS"].map(str::to_owned);
        sheet.rows.push(line("", theme.muted, &headings, 16));
        for it in measured.rows() {
            let of = |part, whole| format!("{part} of {whole}");
            let cells = [
                of(it.caught, it.seeded),
                it.rate_in_words(),
                of(it.false_alarms, it.controls),
            ];
            sheet.rows.push(line(&it.name, Style::new(), &cells, 16));
        }
    } else {
        sheet.note(
            "`loopdeck calibrate` measures how many your reviewers catch.",
            theme,
        );
    }
    let (ended, bounced) = (stats.repairs.ended_loop, stats.repairs.bounced);
    if ended + bounced > 0 {
        let (ended, bounced) = (
            count(ended as usize, "loop"),
            count(bounced as usize, "round"),
        );
        sheet.heading("Repairs", theme);
        sheet
            .rows
            .push(format!(" A repair ended {ended}; {bounced} went back to the fixer.").into());
    }
    sheet.rows.push(Text::default());
    sheet.note(
        "ROUNDS is the mean number of rounds that a clean task took.",
        theme,
    );
    sheet.rows
}
