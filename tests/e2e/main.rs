//! loopdeck as a user runs it: the built binary, real git, real processes and scripted agents.

mod dashboard;
mod harness;
mod limits;
mod looping;
mod methods;
mod pty;
mod steering;
mod config;
mod harness;
mod intake;
mod looping;
mod triggers;
