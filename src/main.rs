mod agent;
mod config;
mod forge;
mod git;
mod intake;
mod process;
mod review;
mod task;
mod text;
mod tui;

fn main() {}
