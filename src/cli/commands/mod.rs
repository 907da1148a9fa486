//! One file for each command.

mod bundle;
mod diff;
mod generate;
mod inspect;
mod inventory;
mod load;
mod lock;
mod mirror;
mod plan;
mod prune;
mod push;
mod releases;
mod rewrite;
mod serve;
mod sign;
mod validate;
mod verify;

use std::path::Path;

use super::{console::Status, session::Session};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Plan(plan::Plan),
    Lock(lock::Lock),
    Bundle(bundle::Bundle),
    Verify(verify::Verify),
    Inspect(inspect::Inspect),
    Rewrite(rewrite::Rewrite),
    Push(push::Push),
    Serve(serve::Serve),
    Load(load::Load),
    Releases(releases::Releases),
    Mirror(mirror::Mirror),
    Diff(diff::Diff),
    Inventory(inventory::Inventory),
    Sign(sign::Sign),
    Validate(validate::Validate),
    Prune(prune::Prune),
    Generate(generate::Generate),
}

impl Command {
    /// The settings file is looked for beside it.
    pub fn first_document(&self) -> Option<&Path> {
        let documents = match self {
            Self::Plan(command) => &command.documents,
            Self::Lock(command) => &command.documents,
            Self::Bundle(command) => &command.documents,
            Self::Rewrite(command) => &command.documents,
            Self::Mirror(command) => &command.documents,
            Self::Validate(command) => &command.documents,
            _ => return None,
        };
        documents.first().map(AsRef::as_ref)
    }

    pub async fn run(&self, mut session: Session) -> Result<Status> {
        // The file's `lock` is what the other commands read. `lock` itself is there to renew it.
        session.config.lock.take_if(|_| matches!(self, Self::Lock(_)));
        let session = &session;
        match self {
            Self::Plan(command) => command.run(session),
            Self::Lock(command) => command.run(session).await,
            Self::Bundle(command) => command.run(session).await,
            Self::Verify(command) => command.run(session).await,
            Self::Inspect(command) => command.run(session),
            Self::Rewrite(command) => command.run(session),
            Self::Push(command) => command.run(session).await,
            Self::Serve(command) => command.run(session).await,
            Self::Load(command) => command.run(session),
            Self::Releases(command) => command.run(session),
            Self::Mirror(command) => command.run(session).await,
            Self::Diff(command) => command.run(session),
            Self::Inventory(command) => command.run(session),
            Self::Sign(command) => command.run(session),
            Self::Validate(command) => command.run(session),
            Self::Prune(command) => command.run(session),
            Self::Generate(command) => command.run(session),
        }
    }
}
