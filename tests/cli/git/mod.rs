//! Charts from git.
