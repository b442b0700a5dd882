//! The repository: the git program writes, git2 reads.
