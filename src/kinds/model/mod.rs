//! Models from a hub that speaks the Hugging Face protocol, pinned to a commit and served to its stock client.

mod choose;
mod hub;
mod kind;
mod pins;
mod presence;
mod publish;
mod resolve;
mod settings;

pub(crate) use choose::globs;
pub(crate) use pins::Want;

pub struct Models;
