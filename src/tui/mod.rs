//! The dashboard.

mod diff;
mod theme;
