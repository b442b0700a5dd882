//! GitHub, through the `gh` program, which holds the user's login and knows their hosts.

mod api;
mod feedback;
mod gh;
mod issue;
mod pull;

pub use api::{Api, RateLimited};
pub use feedback::Snapshot;
pub use issue::issue;
pub use pull::{
    PullRequest, PullState, fork_owner, open_pull_request, pull_request_state, repository,
};
