//! loopdeck as a user runs it: the built binary, real git, real processes and scripted agents.

mod dashboard;
mod harness;
mod looping;
mod pty;
