//! Rewriting documents to point at the mirror.
