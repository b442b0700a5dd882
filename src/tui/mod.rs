//! The dashboard. [`app::App`] holds the state and draws it; threads of [`feed`] and of this
//! module do all the reading and all the verbs.

mod app;
mod background;
mod board;
mod commands;
mod diff;
mod external;
mod feed;
mod form;
mod keys;
mod lines;
mod live;
mod log;
mod reader;
mod session;
mod settings;
mod slow_refresh;
mod terminal;
mod theme;
mod view;

use color_eyre::eyre::Result;

use crate::deck::Decks;
use app::Banner;
pub use terminal::require_terminal;

/// Runs until the user quits or a signal asks it to. `banner` stays under the header.
pub fn run(decks: Decks, banner: Option<Banner>) -> Result<()> {
    require_terminal()?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    runtime.block_on(session::run(decks, banner))
}

/// What is wrong with the configured theme, keys and other settings of the dashboard.
pub fn settings_problems(checkout: &std::path::Path) -> Vec<String> {
    settings::Settings::load(checkout, None).problems
}
