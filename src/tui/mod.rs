//! The dashboard.

mod theme;
