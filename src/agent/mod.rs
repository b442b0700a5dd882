//! One call to a coding agent, whichever program it is.
