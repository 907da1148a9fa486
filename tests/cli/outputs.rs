//! Other people's files are never replaced or deleted.
