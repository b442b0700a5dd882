//! loopdeck as a user runs it: the built binary, real git, real processes and scripted agents.

mod checkout;
mod config;
mod crashes;
mod dashboard;
mod demo;
mod guarding;
mod hands;
mod harness;
mod intake;
mod landing;
mod limits;
mod looping;
mod methods;
mod processes;
mod project;
mod pty;
mod shapes;
mod steering;
mod stored;
mod surviving;
mod triggers;
mod words;
