//! What the fuzzers run. Each function reads its bytes as loopdeck would, uses the result, and
//! panics if a rule is broken.

// loopdeck has no library target, so its modules are compiled in; only a part of each is used.
#![allow(dead_code, unused_imports)]

#[path = "../../src/agent/mod.rs"]
mod agent;
#[path = "../../src/checks/mod.rs"]
mod checks;
#[path = "../../src/config/mod.rs"]
mod config;
#[path = "../../src/git/mod.rs"]
mod git;
#[path = "../../src/ids.rs"]
mod ids;
#[path = "../../src/intake/mod.rs"]
mod intake;
#[path = "../../src/process/mod.rs"]
mod process;
#[path = "../../src/remote/mod.rs"]
mod remote;
#[path = "../../src/review/mod.rs"]
mod review;
#[path = "../../src/seeds/mod.rs"]
mod seeds;
#[path = "../../src/store/mod.rs"]
mod store;
#[path = "../../src/task/mod.rs"]
mod task;
#[path = "../../src/text/mod.rs"]
mod text;
#[path = "../../src/threads.rs"]
mod threads;
#[path = "../../src/workdir/mod.rs"]
mod workdir;

mod targets;

pub use targets::*;
