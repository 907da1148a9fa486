//! Every family, from its documents to their plan, their carried copies and their rewritten form.

mod airship;
mod carried;
mod checkout;
mod corpus;
mod fixture;
mod fleet;
mod form;
mod groups;
mod inputs;
mod jinja;
mod kubernetes;
mod kwalify;
mod manifests;
mod properties;
mod rivals;
mod site;
mod stowage;
mod tosca;
