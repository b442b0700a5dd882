//! loopdeck: `docs/architecture.md` says how the modules fit together.

mod agent;
mod calibrate;
mod checks;
mod cli;
mod config;
mod deck;
mod demo;
mod forge;
mod gate;
mod git;
mod ids;
mod intake;
mod landing;
mod process;
mod remote;
mod review;
mod runner;
mod scheduler;
mod seeds;
mod store;
mod task;
mod text;
mod threads;
mod tui;
mod workdir;
mod worker;

use std::process::ExitCode;

fn main() -> ExitCode {
    process::init();
    // loopdeck starts copies of itself, which have no use for the command line's parser.
    let mut args = std::env::args_os().skip(1);
    let ran = match args.next().unwrap_or_default().to_str() {
        Some(process::GUARD_COMMAND) => return process::guard_main(args),
        Some(scheduler::RUN_COMMAND) => scheduler::runner_main(
            &args
                .next()
                .unwrap_or_default()
                .to_string_lossy()
                .as_ref()
                .into(),
        ),
        Some(scheduler::SLEEP_COMMAND) => scheduler::sleeper_main(),
        Some(demo::AGENT_COMMAND) => demo::agent_main(),
        Some(demo::SWEEP_COMMAND) => demo::sweeper_main(),
        _ => {
            // Only a panic, which is our fault and not the user's, gets a report with a backtrace.
            color_eyre::config::HookBuilder::default()
                .into_hooks()
                .0
                .install();
            return cli::main();
        }
    };
    match ran {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
