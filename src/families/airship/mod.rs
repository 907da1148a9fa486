//! Airship's documents: Deckhand's, of which a site is made, and Airship 2's lists of versions.

mod apt;
mod armada;
mod catalogue;
mod deckhand;
mod hosts;
mod layering;
mod path;
mod schema;
mod site;
mod substitution;
mod versions;

pub(crate) use self::{catalogue::Airship2, deckhand::Deckhand};
