//! The apt source.
