//! The document readers and the rewriter, through the library.

mod airship;
mod corpus;
mod fixture;
