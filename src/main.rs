mod agent;
mod config;
mod demo;
mod forge;
mod git;
mod intake;
mod process;
mod review;
mod task;
mod text;
mod tui;

fn main() -> std::process::ExitCode {
    process::init();
    let mut args = std::env::args_os().skip(1);
    if args
        .next()
        .is_some_and(|word| word == process::GUARD_COMMAND)
    {
        return process::guard_main(args);
    }
    std::process::ExitCode::SUCCESS
}
