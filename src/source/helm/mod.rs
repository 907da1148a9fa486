//! The helm source.
