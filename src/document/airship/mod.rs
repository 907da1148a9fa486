//! Airship's documents.

mod apt;
pub mod versions;
