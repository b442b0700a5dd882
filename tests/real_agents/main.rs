//! Whole loops on the real agent programs, whose model is a scripted server on loopback.
//!
//! These need Node, Python and the pinned programs, so `cargo test` ignores them. Run them with
//! `.ci/real-agents`.

mod agent;
mod failures;
mod first_day;
mod loops;
mod panels;
mod places;
mod projects;
mod registries;
mod rig;
mod scenario;
mod talking;
mod tools;
