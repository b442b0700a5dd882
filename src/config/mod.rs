//! Settings from the defaults, the user, the repository and flags.
