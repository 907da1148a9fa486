//! apt packages.
