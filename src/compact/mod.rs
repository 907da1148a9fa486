//! Opening gzip and tar, and rebuilding them exactly.
