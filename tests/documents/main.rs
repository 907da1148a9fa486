//! The document readers and the rewriter, through the library.

mod airship;
mod carried;
mod corpus;
mod fixture;
mod fleet;
mod form;
mod groups;
mod inputs;
mod jinja;
mod kubernetes;
mod kwalify;
mod properties;
mod site;
mod tosca;
