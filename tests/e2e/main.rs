//! loopdeck as a user runs it: the built binary, real git, real processes and scripted agents.

mod config;
mod crashes;
mod dashboard;
mod demo;
mod harness;
mod intake;
mod limits;
mod looping;
mod methods;
mod processes;
mod pty;
mod steering;
mod stored;
mod surviving;
mod triggers;
mod checkout;
mod hands;
mod harness;
mod landing;
mod looping;
mod shapes;
mod words;
